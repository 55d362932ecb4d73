//! Pooling, greyscale dilation, and their gradients.

use std::sync::Arc;

use fearless_simd::dispatch;

use super::cast::cast;
use super::create::sequence;
use super::elementwise::binary;
use super::gather::take;
use super::op::{Outline, Producer, Streamable};
use super::prelude::*;
use super::scatter::sum_rows;
use super::window::{Sliding, gradient, output_shape, spread};
use crate::kernels::Cpu;
use crate::kernels::math::Binary;
use crate::kernels::pool::{self as kernel, Pooling};
use crate::kernels::program::{self, Step};
use crate::kernels::stream::{Fill, Lines};
use crate::kernels::window::Window;
use crate::tensor::with_type;

fn channels_of(x: &Tensor) -> usize {
    x.shape().last().copied().unwrap_or(1)
}

/// The result has the dtype of the input.
pub fn pool(
    cx: &dyn Context,
    kind: Pooling,
    x: &Tensor,
    sizes: &[usize],
    sliding: &Sliding,
) -> Result<Tensor> {
    let (window, channels) = (sliding.over(x.shape(), sizes)?, channels_of(x));
    let shape = output_shape(&window, x.rank(), channels);
    if kind == Pooling::Max && matches!(x.dtype(), DType::U8 | DType::I8 | DType::I32) {
        // Floats would take four times the room of bytes, and round what is above 2^24.
        return cx.apply(IntegerMaxPool { window, channels }, &[x], &shape, x.dtype());
    }
    let pooled = cx.apply(Pool { kind, window, channels }, &[&float(cx, x)?], &shape, DType::F32)?;
    cast(cx, &pooled, x.dtype())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct IntegerMaxPool {
    window: Window,
    channels: usize,
}

impl Op for IntegerMaxPool {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        with_type!(out.dtype, { DType::U8 => u8, DType::I8 => i8, _ => i32 }, T => {
            kernel::largest_integers::<T>(cpu, &self.window, self.channels, inputs[0].of(), out.of());
        });
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Pool {
    kind: Pooling,
    window: Window,
    channels: usize,
}

impl Producer for Pool {
    fn produce(&self, Work { cpu, inputs, out, .. }: Work, steps: &[Step]) -> Result<()> {
        let cost = kernel::cost(&self.window, self.channels)
            .saturating_add(program::cost(steps) * self.channels / 8);
        cpu.threads.for_rows(out.of(), self.channels, cost, |first, out| {
            self.fill(cpu, Lines::whole(inputs[0].of()), steps, first, out);
        });
        Ok(())
    }

    fn with_window(&self, change: &dyn Fn(Window) -> Window) -> Option<Arc<dyn Op>> {
        (self.kind == Pooling::Max).then(|| Arc::new(Self { window: change(self.window), ..*self }) as _)
    }

    fn padding(&self) -> f64 {
        f64::NEG_INFINITY
    }

    fn as_streamable(&self) -> Option<&dyn Streamable> {
        Some(self)
    }
}

impl Streamable for Pool {
    fn outline(&self) -> Outline {
        Outline { window: self.window, channels: [self.channels; 2], weight_bytes: 0, reads_ring: true }
    }

    fn streamed<'a>(&'a self, cpu: &'a Cpu, _: &'a [Input<'a>], steps: &'a [Step]) -> Box<Fill<'a>> {
        Box::new(move |input, row, out| self.fill(cpu, input, steps, row * self.window.axes[2].output, out))
    }
}

impl Pool {
    fn fill(&self, cpu: &Cpu, input: Lines, steps: &[Step], first_pixel: usize, out: &mut [f32]) {
        kernel::pool(cpu, self.kind, &self.window, self.channels, input, first_pixel, out);
        program::apply(cpu.level, steps, first_pixel * self.channels, out);
    }
}

/// Each window's pixels, side by side in the channels. Padding gives zeros.
pub fn patches(cx: &dyn Context, x: &Tensor, sizes: &[usize], sliding: &Sliding) -> Result<Tensor> {
    let (window, channels) = (sliding.over(x.shape(), sizes)?, channels_of(x));
    let pixels =
        cx.build(&output_shape(&window, x.rank(), window.tap_count()), DType::I32, |out: &mut [i32]| {
            out.fill(-1);
            for (out, pixel) in out.chunks_exact_mut(window.tap_count()).zip(window.pixels_from(0)) {
                window.for_taps(pixel, |tap, at| out[tap] = at as i32);
            }
            Ok(())
        })?;
    let table = x.reshape(&[window.batch * window.input_pixels(), channels])?;
    take(cx, &table, &pixels, 0, 0)?.reshape(&output_shape(&window, x.rank(), window.tap_count() * channels))
}

pub fn pool_grad(
    cx: &dyn Context,
    kind: Pooling,
    x: &Tensor,
    dy: &Tensor,
    sizes: &[usize],
    sliding: &Sliding,
) -> Result<Tensor> {
    let (window, channels) = (sliding.over(x.shape(), sizes)?, channels_of(x));
    let dy = gradient(cx, dy, &window, x.rank(), channels)?;
    if kind == Pooling::Max {
        return route(cx, &dy, &winners(cx, x, None, window, Place::Input)?, x);
    }
    // TF.js's specs have explicit padding take its share of the gradient, though it had none in the average.
    let whole_window = sliding.padding.is_some();
    let counts =
        cx.apply(CountTaps { window, whole_window }, &[], &output_shape(&window, x.rank(), 1), DType::F32)?;
    let shares = binary(cx, Binary::Div, &dy, &counts)?;
    cx.apply(SpreadShares { window, channels }, &[&shares], x.shape(), DType::F32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CountTaps {
    window: Window,
    whole_window: bool,
}

impl Op for CountTaps {
    fn run(&self, Work { out, .. }: Work) -> Result<()> {
        let &Self { window, whole_window } = self;
        for (out, (_, at)) in out.of::<f32>().iter_mut().zip(window.pixels_from(0)) {
            let inside = window.axes.iter().zip(at).map(|(axis, at)| axis.taps(at).len());
            *out = if whole_window { window.tap_count() } else { inside.product() } as f32;
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SpreadShares {
    window: Window,
    channels: usize,
}

impl Op for SpreadShares {
    fn run(&self, work: Work) -> Result<()> {
        let shares = work.inputs[0].of::<f32>();
        spread(work, &self.window, |pixel, _, out| {
            out.iter_mut().zip(&shares[pixel * self.channels..]).for_each(|(out, share)| *out += share);
        })
    }
}

/// Where each window's maximum is, as a flat index into its image or, if `count_batch`, into all of `x`.
pub fn pool_argmax(
    cx: &dyn Context,
    x: &Tensor,
    sizes: &[usize],
    sliding: &Sliding,
    count_batch: bool,
) -> Result<Tensor> {
    let window = sliding.over(x.shape(), sizes)?;
    let indices = winners(cx, x, None, window, Place::Input)?;
    if count_batch {
        return Ok(indices);
    }
    let image_starts = sequence(cx, window.batch, DType::I32, 0.0, x.around(0)?[2] as f64)?;
    let mut shape = Shape::from_elem(1, x.rank());
    shape[0] = window.batch;
    binary(cx, Binary::Sub, &indices, &image_starts.reshape(&shape)?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Input,
    Filter,
}

/// For each output, the flat index of the first largest `x + filter` in its window; -1 if that is all padding.
fn winners(
    cx: &dyn Context,
    x: &Tensor,
    filter: Option<&Tensor>,
    window: Window,
    place: Place,
) -> Result<Tensor> {
    let channels = channels_of(x);
    let filter = filter
        .map_or_else(|| super::create::fill(cx, &[channels], DType::F32, 0.0), |filter| float(cx, filter))?;
    let tap_step = if filter.rank() == 1 { 0 } else { channels };
    let shape = output_shape(&window, x.rank(), channels);
    cx.apply(Winners { window, channels, tap_step, place }, &[&float(cx, x)?, &filter], &shape, DType::I32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Winners {
    window: Window,
    channels: usize,
    tap_step: usize,
    place: Place,
}

impl Op for Winners {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let &Self { window, channels, tap_step, place } = self;
        let (x, filter) = (inputs[0].of::<f32>(), inputs[1].of::<f32>());
        let cost = window.tap_count().saturating_mul(channels / 2 + 10);
        cpu.threads.for_rows(out.of::<i32>(), channels, cost, |first, out| {
            let mut best = vec![0.0; channels];
            dispatch!(cpu.level, _simd => for (pixel, out) in window.pixels_from(first).zip(out.chunks_exact_mut(channels)) {
                best.fill(f32::NEG_INFINITY);
                out.fill(-1);
                window.for_taps(pixel, #[inline(always)] |tap, at| {
                    let start = channels * if let Place::Input = place { at } else { tap };
                    let values = x[at * channels..].iter().zip(&filter[tap * tap_step..]);
                    for (channel, ((winner, best), (x, weight))) in out.iter_mut().zip(&mut best).zip(values).enumerate() {
                        let wins = x + weight > *best;
                        *winner = if wins | (*winner < 0) { (start + channel) as i32 } else { *winner };
                        *best = if wins { x + weight } else { *best };
                    }
                });
            });
        });
        Ok(())
    }
}

/// Adds each value of `dy` to its winner's place in zeros shaped like `target`.
fn route(cx: &dyn Context, dy: &Tensor, winners: &Tensor, target: &Tensor) -> Result<Tensor> {
    sum_rows(cx, &[target.len()], winners, dy)?.reshape(target.shape())
}

fn dilation_window(x: &Tensor, filter: &Tensor, sliding: &Sliding) -> Result<Window> {
    let [height, width, channels] = filter.dims("the filter")?;
    let shapes = (filter.shape(), x.shape());
    ensure!(channels == channels_of(x), Shape, "the filter and the input differ in depth: {shapes:?}");
    sliding.over(x.shape(), &[height, width])
}

/// The largest sum of input and filter in each window.
pub fn dilate(cx: &dyn Context, x: &Tensor, filter: &Tensor, sliding: &Sliding) -> Result<Tensor> {
    let window = dilation_window(x, filter, sliding)?;
    let term = |source: &Tensor, place| {
        take(cx, &source.reshape(&[source.len()])?, &winners(cx, x, Some(filter), window, place)?, 0, 0)
    };
    binary(cx, Binary::Add, &term(x, Place::Input)?, &term(filter, Place::Filter)?)
}

pub fn dilate_grad(
    cx: &dyn Context,
    of: Place,
    [x, filter, dy]: [&Tensor; 3],
    sliding: &Sliding,
) -> Result<Tensor> {
    let window = dilation_window(x, filter, sliding)?;
    let dy = gradient(cx, dy, &window, x.rank(), channels_of(x))?;
    route(cx, &dy, &winners(cx, x, Some(filter), window, of)?, if let Place::Input = of { x } else { filter })
}
