//! The gradients of a convolution, both by way of the tuned product. The first is transposed convolution.

use super::conv::{convolve, filter_window};
use super::matmul::matmul;
use super::pack::Order;
use super::pad::pad;
use super::prelude::*;
use super::view::{slice, transpose};
use super::window::{Sliding, gradient, output_shape, spread};
use crate::kernels::window::{Axis, Window};

pub fn conv_input_grad(
    cx: &dyn Context,
    dy: &Tensor,
    filter: &Tensor,
    input: &[usize],
    sliding: &Sliding,
) -> Result<Tensor> {
    let (window, [channels, columns]) = filter_window(input, filter.shape(), sliding)?;
    // TF.js lets a transposed convolution be asked for less than its input would give, and ignores the excess.
    let used = output_shape(&window, input.len(), columns);
    let is_larger = dy.rank() == used.len() && dy.shape().iter().zip(&used).all(|(size, used)| size >= used);
    let dy = if is_larger && dy.shape().last() == used.last() {
        &slice(cx, dy, &vec![0; used.len()], &used)?
    } else {
        dy
    };
    let (dy, filter) = (gradient(cx, dy, &window, input.len(), columns)?, float(cx, filter)?);
    let taps = window.tap_count();
    if window.axes.iter().all(|axis| axis.stride == 1) {
        let axes = window.axes.map(|axis| {
            let before = ((axis.size - 1) * axis.dilation) as isize - axis.before;
            Axis { input: axis.output, output: axis.input, before, ..axis }
        });
        return convolve(cx, &dy, &filter, Order::Flipped { taps }, Window { axes, ..window }, channels);
    }
    // With a stride, most of that convolution would be zeros. Instead, each output gives a patch to add in.
    let rows = dy.reshape(&[window.batch * window.output_pixels(), columns])?;
    let patches = matmul(cx, &rows, &filter.reshape(&[taps * channels, columns])?, false, true)?;
    let tiles_exactly =
        |a: &Axis| (a.stride, a.dilation, a.before, a.input) == (a.size, 1, 0, a.output * a.size);
    if window.axes.iter().all(tiles_exactly) {
        let [outputs, sizes] = [window.axes.map(|axis| axis.output), window.axes.map(|axis| axis.size)];
        let blocks = patches.reshape(&[&[window.batch][..], &outputs, &sizes, &[channels]].concat())?;
        return transpose(cx, &blocks, &[0, 1, 4, 2, 5, 3, 6, 7])?.reshape(input);
    }
    cx.apply(SpreadPatches { window, channels }, &[&patches], input, DType::F32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SpreadPatches {
    window: Window,
    channels: usize,
}

impl Op for SpreadPatches {
    fn run(&self, work: Work) -> Result<()> {
        let (patches, taps) = (work.inputs[0].of::<f32>(), self.window.tap_count());
        spread(work, &self.window, |pixel, tap, out| {
            let values = &patches[(pixel * taps + tap) * self.channels..];
            out.iter_mut().zip(values).for_each(|(out, value)| *out += value);
        })
    }
}

/// A convolution of the input by the gradient, where batch and channels, and stride and dilation, swap roles.
pub fn conv_filter_grad(
    cx: &dyn Context,
    x: &Tensor,
    dy: &Tensor,
    filter: &[usize],
    sliding: &Sliding,
) -> Result<Tensor> {
    let (window, [channels, columns]) = filter_window(x.shape(), filter, sliding)?;
    let dy = gradient(cx, dy, &window, x.rank(), columns)?;
    if dy.is_empty() {
        return super::create::fill(cx, filter, DType::F32, 0.0);
    }
    let last = x.rank() - 1;
    let swap: Shape = [last].into_iter().chain(1..last).chain([0]).collect();
    let first_axis_inwards: Shape = (1..last).chain([0, last]).collect();

    // Windows as large as the image would all touch padding, so here it is made real.
    let mut amounts = vec![[0, 0]; x.rank()];
    let mut axes = window.axes;
    for (axis, amount) in axes[4 - last..].iter_mut().zip(&mut amounts[1..]) {
        let Axis { input, output, size, stride, dilation, before } = *axis;
        let reach = (output - 1) * stride + (size - 1) * dilation + 1;
        *amount = [before as usize, reach.saturating_sub(input + before as usize)];
        let input = amount[0] + input + amount[1];
        *axis = Axis { input, output: size, size: output, stride: dilation, dilation: stride, before: 0 };
    }
    let images = pad(cx, &transpose(cx, &float(cx, x)?, &swap)?, &amounts, 0.0)?;
    let weights = transpose(cx, &dy, &first_axis_inwards)?;
    let result = convolve(cx, &images, &weights, Order::RowMajor, Window { batch: channels, axes }, columns)?;
    transpose(cx, &result, &first_axis_inwards)
}
