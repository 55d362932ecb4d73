//! Depthwise convolution and its gradients. A filter is `[height, width, channels, multiplier]`.

use std::sync::Arc;

use super::conv::{convolve_groups, filter_window};
use super::op::{Outline, Producer, Streamable};
use super::prelude::*;
use super::reduce::{Reduction, reduce};
use super::view::broadcast;
use super::window::{Sliding, gradient, output_shape, spread};
use crate::kernels::depthwise as kernel;
use crate::kernels::epilogue::Epilogue;
use crate::kernels::program::Step;
use crate::kernels::stream::Fill;
use crate::kernels::window::Window;
use crate::kernels::{Cpu, DEPTH_BLOCK, MAX_RUNNING_DEPTH};

fn image_window(input: &[usize], filter: &[usize], sliding: &Sliding) -> Result<(Window, [usize; 2])> {
    ensure!(input.len() == 4, Shape, "the input must have rank 4, but has shape {input:?}");
    filter_window(input, filter, sliding)
}

/// Repeats each channel, after which every multiplier is 1.
fn repeat_channels(cx: &dyn Context, x: &Tensor, times: usize) -> Result<Tensor> {
    let [batch, height, width, channels] = x.dims("the input")?;
    let column = float(cx, x)?.reshape(&[x.len(), 1])?;
    broadcast(cx, &column, &[x.len(), times])?.reshape(&[batch, height, width, channels * times])
}

pub fn depthwise(cx: &dyn Context, x: &Tensor, filter: &Tensor, sliding: &Sliding) -> Result<Tensor> {
    let (window, [channels, multiplier]) = image_window(x.shape(), filter.shape(), sliding)?;
    if window.tap_count() > MAX_RUNNING_DEPTH && !filter.is_empty() {
        // The product sums in blocks, and the depthwise kernel does not.
        return convolve_groups(cx, x, &float(cx, filter)?, window, [channels, 1, multiplier]);
    }
    let channels = channels * multiplier;
    let inputs = [&repeat_channels(cx, x, multiplier)?, &float(cx, filter)?];
    cx.apply(Depthwise { window, channels }, &inputs, &output_shape(&window, 4, channels), DType::F32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Depthwise {
    window: Window,
    channels: usize,
}

impl Producer for Depthwise {
    fn produce(&self, Work { cpu, inputs, out, .. }: Work, steps: &[Step]) -> Result<()> {
        let input = inputs[0].of::<f32>();
        self.kernel(inputs[1], steps, input.len()).run(cpu, input, out.of());
        Ok(())
    }

    fn with_window(&self, change: &dyn Fn(Window) -> Window) -> Option<Arc<dyn Op>> {
        Some(Arc::new(Self { window: change(self.window), ..*self }))
    }

    fn as_streamable(&self) -> Option<&dyn Streamable> {
        Some(self)
    }
}

impl Streamable for Depthwise {
    fn outline(&self) -> Outline {
        let &Self { window, channels } = self;
        Outline {
            window,
            channels: [channels; 2],
            weight_bytes: 4 * window.tap_count() * channels,
            reads_ring: true,
        }
    }

    fn streamed<'a>(&'a self, cpu: &'a Cpu, weights: &'a [Input<'a>], steps: &'a [Step]) -> Box<Fill<'a>> {
        let kernel = self.kernel(weights[0], steps, usize::MAX);
        Box::new(move |input, row, out| kernel.fill_rows(cpu, input, row, out))
    }
}

impl Depthwise {
    fn kernel<'a>(&self, weights: Input<'a>, steps: &'a [Step], input_len: usize) -> kernel::Depthwise<'a> {
        let &Self { window, channels } = self;
        let zeros = vec![0.0; input_len.min(window.axes[2].input * channels)];
        kernel::Depthwise {
            weights: weights.of(),
            window,
            channels,
            zeros,
            epilogue: Epilogue::new(steps, channels),
        }
    }
}

#[inline(always)]
fn add_products(out: &mut [f32], a: &[f32], b: &[f32]) {
    out.iter_mut().zip(a.iter().zip(b)).for_each(|(out, (a, b))| *out += a * b);
}

pub fn depthwise_input_grad(
    cx: &dyn Context,
    dy: &Tensor,
    filter: &Tensor,
    input: &[usize],
    sliding: &Sliding,
) -> Result<Tensor> {
    let (window, [channels, multiplier]) = image_window(input, filter.shape(), sliding)?;
    let wide = channels * multiplier;
    let inputs = [&gradient(cx, dy, &window, 4, wide)?, &float(cx, filter)?];
    let repeated =
        cx.apply(SpreadProducts { window, wide }, &inputs, &[&input[..3], &[wide]].concat(), DType::F32)?;
    reduce(cx, Reduction::Sum, &repeated.reshape(&[input, &[multiplier]].concat())?, &[4], false)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SpreadProducts {
    window: Window,
    wide: usize,
}

impl Op for SpreadProducts {
    fn run(&self, work: Work) -> Result<()> {
        let [dy, filter] = [0, 1].map(|at| work.inputs[at].of::<f32>());
        spread(work, &self.window, |pixel, tap, out| {
            add_products(out, &dy[pixel * self.wide..], &filter[tap * self.wide..]);
        })
    }
}

pub fn depthwise_filter_grad(
    cx: &dyn Context,
    x: &Tensor,
    dy: &Tensor,
    filter: &[usize],
    sliding: &Sliding,
) -> Result<Tensor> {
    let (window, [channels, multiplier]) = image_window(x.shape(), filter, sliding)?;
    let wide = channels * multiplier;
    let inputs = [&repeat_channels(cx, x, multiplier)?, &gradient(cx, dy, &window, 4, wide)?];
    let pixels = window.batch * window.output_pixels();
    // Each block of pixels has sums of its own, which keeps them short and gives the threads their shares.
    let shape = [&[pixels.div_ceil(DEPTH_BLOCK)], filter].concat();
    let per_block = cx.apply(SumProducts { window, wide }, &inputs, &shape, DType::F32)?;
    reduce(cx, Reduction::Sum, &per_block, &[0], false)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SumProducts {
    window: Window,
    wide: usize,
}

impl Op for SumProducts {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let &Self { window, wide } = self;
        let (pixels, filter_len) = (window.batch * window.output_pixels(), window.tap_count() * wide);
        let (x, dy) = (inputs[0].of::<f32>(), inputs[1].of::<f32>());
        cpu.threads.for_rows(out.of::<f32>(), filter_len, DEPTH_BLOCK * filter_len / 2, |first, out| {
            out.fill(0.0);
            for (block, out) in (first..).zip(out.chunks_exact_mut(filter_len)) {
                let start = block * DEPTH_BLOCK;
                for (number, pixel) in (start..pixels).take(DEPTH_BLOCK).zip(window.pixels_from(start)) {
                    window.for_taps(pixel, |tap, at| {
                        add_products(&mut out[tap * wide..][..wide], &x[at * wide..], &dy[number * wide..]);
                    });
                }
            }
        });
        Ok(())
    }
}
