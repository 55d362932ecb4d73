//! The shape rule that convolutions and pools share, and the loop that their gradients share.

use fearless_simd::dispatch;

use super::prelude::*;
use crate::kernels::window::{Axis, Window};
use crate::tensor::element_count;

/// What becomes of a last window that fits only in part.
#[derive(Clone, Copy)]
pub enum Rounding {
    Floor,
    Round,
    Ceil,
}

/// How a window moves, with one entry for each spatial axis.
#[derive(Clone)]
pub struct Sliding {
    pub strides: Shape,
    pub dilations: Shape,
    /// Before and after. `None` is TensorFlow's "same": as much as it takes for one output per stride.
    pub padding: Option<Vec<[usize; 2]>>,
    pub rounding: Rounding,
}

impl Sliding {
    /// A window of `sizes` over a channels-last tensor of shape `input`.
    pub(super) fn over(&self, input: &[usize], sizes: &[usize]) -> Result<Window> {
        let Self { strides, dilations, padding, rounding } = self;
        let spatial = sizes.len();
        let ranks = [
            input.len().saturating_sub(2),
            strides.len(),
            dilations.len(),
            padding.as_ref().map_or(spatial, Vec::len),
        ];
        ensure!(
            (1..=3).contains(&spatial) && ranks == [spatial; 4],
            Shape,
            "a window of {sizes:?} with strides {strides:?} does not suit shape {input:?}"
        );
        ensure!(
            !sizes.contains(&0) && !strides.contains(&0) && !dilations.contains(&0),
            InvalidArgument,
            "sizes {sizes:?}, strides {strides:?} and dilations {dilations:?} must be positive"
        );
        element_count(input)?;
        element_count(sizes)?;

        let mut axes = [Axis::UNIT; 3];
        for (index, axis) in axes[3 - spatial..].iter_mut().enumerate() {
            let (len, size, stride, dilation) =
                (input[index + 1], sizes[index], strides[index], dilations[index]);
            let span = element_count(&[(size - 1) * dilation + 1])?;
            let (output, before) = if let Some(padding) = padding {
                let [before, after] = padding[index];
                // TF.js gives a volume that is smaller than its window no outputs, and refuses such an image.
                let room = (before + len + after + stride).checked_sub(span);
                let Some(room) = room.or((spatial == 3).then_some(0)) else {
                    bail!(
                        Shape,
                        "a window of {sizes:?} with dilations {dilations:?} exceeds shape {input:?}"
                    );
                };
                let slack = match rounding {
                    Rounding::Floor => 0,
                    Rounding::Round => stride / 2,
                    Rounding::Ceil => stride - 1,
                };
                ((room + slack) / stride, before)
            } else {
                let output = len.div_ceil(stride);
                (output, (output.saturating_sub(1) * stride + span).saturating_sub(len) / 2)
            };
            *axis = Axis { input: len, output, size, stride, dilation, before: before as isize };
        }
        let window = Window { batch: input[0], axes };
        element_count(&output_shape(&window, input.len(), 1))?;
        Ok(window)
    }
}

/// The shape, of the given rank, that the window's outputs form.
pub(super) fn output_shape(window: &Window, rank: usize, channels: usize) -> Shape {
    let spatial = window.axes[5 - rank..].iter().map(|axis| axis.output);
    [window.batch].into_iter().chain(spatial).chain([channels]).collect()
}

/// The gradient `dy` as floats, if it has the shape of the window's outputs.
pub(super) fn gradient(
    cx: &dyn Context,
    dy: &Tensor,
    window: &Window,
    rank: usize,
    channels: usize,
) -> Result<Tensor> {
    let expected = output_shape(window, rank, channels);
    ensure!(dy.shape() == &expected[..], Shape, "the gradient has shape {:?}, not {expected:?}", dy.shape());
    float(cx, dy)
}

/// Runs a window backwards, into zeros. `add` is called for each tap off the padding, with the numbers of the
/// window's output pixel and of the tap, and the pixel to add to.
pub(super) fn spread(
    Work { cpu, out, .. }: Work,
    window: &Window,
    add: impl Fn(usize, usize, &mut [f32]) + Sync,
) -> Result<()> {
    let channels = out.shape[out.shape.len() - 1];
    let (pixels, image_len) = (window.output_pixels(), window.input_pixels() * channels);
    let cost = (pixels * window.tap_count()).saturating_mul(channels / 4 + 10);
    cpu.threads.for_rows(out.of::<f32>(), image_len, cost, |first, out| {
        out.fill(0.0);
        if pixels == 0 {
            return;
        }
        let numbers = first * pixels..(first + out.len() / image_len) * pixels;
        dispatch!(cpu.level, _simd => for (number, pixel) in numbers.zip(window.pixels_from(first * pixels)) {
            window.for_taps(pixel, |tap, at| {
                add(number, tap, &mut out[at * channels - first * image_len..][..channels]);
            });
        });
    });
    Ok(())
}
