//! Projective transforms and rotation of images.

use super::prelude::*;
use super::resize::image_dims;
use crate::tensor::Buffer;

/// What lies beyond the edge of an image.
#[derive(Clone, Copy)]
pub enum Border {
    Constant,
    Reflect,
    Wrap,
    Nearest,
}

impl Border {
    fn bring_inside(self, at: f64, len: usize) -> f64 {
        let (len, last) = (len as f64, len as f64 - 1.0);
        let moved = match self {
            Self::Constant => return at,
            _ if (0.0..=last).contains(&at) => return at,
            Self::Nearest => at,
            Self::Reflect => match at % (2.0 * len) {
                at if at < -len => at + 2.0 * len,
                at if at.is_sign_negative() => -at - 1.0,
                at if at >= len => 2.0 * len - at - 1.0,
                at => at,
            },
            // TensorFlow counts the periods by the last coordinate, not by the length.
            Self::Wrap if at < 0.0 => at + len * ((-at / last).trunc() + 1.0),
            Self::Wrap => at - len * (at / last).trunc(),
        };
        moved.max(0.0).min(last)
    }
}

/// Samples each output pixel at the `[x, y]` that `locate` gives for its image and its own `[x, y]`.
fn warp(
    cx: &dyn Context,
    inputs: &[&Tensor],
    [rows, columns]: [usize; 2],
    interpolate: bool,
    background: Vec<f32>,
    locate: impl Fn(&[&Buffer], usize, [f64; 2]) -> Option<[f64; 2]> + Send + Sync + 'static,
) -> Result<Tensor> {
    let [batch, height, width, channels] = image_dims(inputs[0])?;
    cx.defer(inputs, &[batch, rows, columns, channels], DType::F32, move |cpu, inputs, out| {
        let values = inputs[0].of::<f32>();
        let pixel = |image: usize, x: f64, y: f64| {
            let inside = (0.0..width as f64).contains(&x) && (0.0..height as f64).contains(&y);
            if inside {
                &values[((image * height + y as usize) * width + x as usize) * channels..]
            } else {
                &background
            }
        };
        cpu.threads.for_rows(
            out.of_mut::<f32>(),
            columns * channels,
            columns * (40 + channels),
            |first, out| {
                for (row, out) in (first..).zip(out.chunks_exact_mut(columns * channels)) {
                    let (image, row) = (row / rows, (row % rows) as f64);
                    for (column, out) in out.chunks_exact_mut(channels).enumerate() {
                        let Some([x, y]) = locate(inputs, image, [column as f64, row]) else {
                            out.copy_from_slice(&background);
                            continue;
                        };
                        if !interpolate {
                            out.iter_mut()
                                .zip(pixel(image, floor(x + 0.5), floor(y + 0.5)))
                                .for_each(|(out, x)| *out = *x);
                            continue;
                        }
                        let (left, top) = (floor(x), floor(y));
                        let corners =
                            [top, top + 1.0].map(|y| [left, left + 1.0].map(|x| pixel(image, x, y)));
                        let mix = |[a, b]: [f32; 2], share: f64| a * (1.0 - share as f32) + b * share as f32;
                        for (channel, out) in out.iter_mut().enumerate() {
                            *out = mix(
                                corners.map(|pair| mix(pair.map(|pixel| pixel[channel]), x - left)),
                                y - top,
                            );
                        }
                    }
                }
            },
        );
    })
}

/// `f64::floor` is a library call without SSE4.1. A NaN stays outside every image.
fn floor(x: f64) -> f64 {
    let truncated = x as i64 as f64;
    if truncated <= x { truncated } else { truncated - 1.0 }
}

/// `transforms` has the first eight entries of a 3 by 3 matrix, for each image or once for all.
pub fn transform(
    cx: &dyn Context,
    [x, transforms]: [&Tensor; 2],
    size: [usize; 2],
    interpolate: bool,
    border: Border,
    fill: f64,
) -> Result<Tensor> {
    let [batch, height, width, channels] = image_dims(x)?;
    let fits = matches!(*transforms.shape(), [count, 8] if count == 1 || count == batch);
    ensure!(fits, Shape, "transforms of shape {:?} do not suit shape {:?}", transforms.shape(), x.shape());
    let background = vec![fill as f32; channels.min(x.len())];
    warp(
        cx,
        &[&float(cx, x)?, &float(cx, transforms)?],
        size,
        interpolate,
        background,
        move |inputs, image, [x, y]| {
            let matrices = inputs[1].of::<[f32; 8]>();
            let m = matrices[image.min(matrices.len() - 1)].map(f64::from);
            let scale = Some(m[6] * x + m[7] * y + 1.0).filter(|&scale| scale != 0.0)?;
            let (x, y) = ((m[0] * x + m[1] * y + m[2]) / scale, (m[3] * x + m[4] * y + m[5]) / scale);
            Some([border.bring_inside(x, width), border.bring_inside(y, height)])
        },
    )
}

/// Rotates about `center`, an `[x, y]` in pixels. `fill` is one value, or a colour whose alpha is opaque.
pub fn rotate(cx: &dyn Context, x: &Tensor, radians: f64, center: [f64; 2], fill: &[f64]) -> Result<Tensor> {
    let [_, height, width, channels] = image_dims(x)?;
    let colour =
        |channel: usize| *fill.get(if fill.len() == 1 { 0 } else { channel }).unwrap_or(&255.0) as f32;
    let background = (0..channels.min(x.len())).map(colour).collect();
    let (sin, cos) = radians.sin_cos();
    warp(cx, &[&float(cx, x)?], [height, width], false, background, move |_, _, [x, y]| {
        let (x, y) = (x - center[0], y - center[1]);
        Some([x * cos - y * sin + center[0], x * sin + y * cos + center[1]])
    })
}
