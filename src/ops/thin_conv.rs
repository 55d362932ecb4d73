//! A convolution with so few outputs that they would leave most of a vector empty, as in the last layer of a model
//! that makes an image or a mask.
//!
//! One 1×1 layer multiplies each pixel by all the taps, which fill its vectors. An output then sums its window's products.

use super::conv::convolve;
use super::pack::Order;
use super::prelude::*;
use super::view::transpose;
use super::window::output_shape;
use crate::kernels::window::{Axis, Window};

const MAX_COLUMNS: usize = 4;

/// A stride would leave products unused. They must also take no more room than the image does.
pub(super) fn suits(window: &Window, channels: usize, columns: usize) -> bool {
    let is_dense = window.axes.iter().all(|axis| axis.stride == 1);
    let taps = window.tap_count();
    is_dense && taps > 2 && (1..=MAX_COLUMNS).contains(&columns) && taps <= channels / columns
}

pub(super) fn thin_conv(
    cx: &dyn Context,
    x: &Tensor,
    filter: &Tensor,
    window: Window,
    [channels, columns]: [usize; 2],
) -> Result<Tensor> {
    let taps = window.tap_count();
    let matrix = transpose(cx, &filter.reshape(&[taps, channels, columns])?, &[1, 0, 2])?;
    let axes = window.axes.map(|Axis { input, .. }| Axis { input, output: input, ..Axis::UNIT });
    let products = convolve(cx, x, &matrix, Order::RowMajor, Window { axes, ..window }, taps * columns)?;
    cx.apply(SumTaps { window, columns }, &[&products], &output_shape(&window, x.rank(), columns), DType::F32)
}

/// Each pixel of its input is `[taps, columns]`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct SumTaps {
    window: Window,
    columns: usize,
}

impl Op for SumTaps {
    fn run(&self, work: Work) -> Result<()> {
        match self.columns {
            1 => self.sum::<1>(work),
            2 => self.sum::<2>(work),
            3 => self.sum::<3>(work),
            _ => self.sum::<MAX_COLUMNS>(work),
        }
        Ok(())
    }
}

impl SumTaps {
    fn sum<const COLUMNS: usize>(&self, Work { cpu, inputs, out, .. }: Work) {
        let (products, _) = inputs[0].of::<f32>().as_chunks::<COLUMNS>();
        let taps = self.window.tap_count();
        cpu.threads.for_rows(out.of::<f32>(), COLUMNS, 4 * taps, |first, out| {
            for (out, pixel) in out.as_chunks_mut().0.iter_mut().zip(self.window.pixels_from(first)) {
                let mut sums = [0.0; COLUMNS];
                self.window.for_taps(pixel, |tap, at| {
                    sums.iter_mut().zip(products[at * taps + tap]).for_each(|(sum, product)| *sum += product);
                });
                *out = sums;
            }
        });
    }
}
