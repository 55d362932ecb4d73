//! Projective transforms and rotation of images.

use super::prelude::*;
use super::resize::image_dims;

/// What lies beyond the edge of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

/// Samples each output pixel where its motion says.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Warp {
    motion: Motion,
    interpolate: bool,
    background: Vec<Real>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Motion {
    /// By the matrices in the second input.
    Projection(Border),
    Rotation {
        sin: Real,
        cos: Real,
        center: [Real; 2],
    },
}

impl Motion {
    /// The `[x, y]` in the input that an image's own `[x, y]` comes from.
    fn locate(&self, inputs: &[Input], image: usize, [x, y]: [f64; 2]) -> Option<[f64; 2]> {
        match self {
            Self::Projection(border) => {
                let (matrices, shape) = (inputs[1].of::<[f32; 8]>(), inputs[0].shape);
                let m = matrices[image.min(matrices.len() - 1)].map(f64::from);
                let scale = Some(m[6] * x + m[7] * y + 1.0).filter(|&scale| scale != 0.0)?;
                let (x, y) = ((m[0] * x + m[1] * y + m[2]) / scale, (m[3] * x + m[4] * y + m[5]) / scale);
                Some([border.bring_inside(x, shape[2]), border.bring_inside(y, shape[1])])
            }
            Self::Rotation { sin, cos, center } => {
                let (sin, cos, center) = (sin.double(), cos.double(), center.map(Real::double));
                let (x, y) = (x - center[0], y - center[1]);
                Some([x * cos - y * sin + center[0], x * sin + y * cos + center[1]])
            }
        }
    }
}

impl Op for Warp {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let (height, width) = (inputs[0].shape[1], inputs[0].shape[2]);
        let (rows, columns, channels) = (out.shape[1], out.shape[2], out.shape[3]);
        let background: Vec<_> = self.background.iter().map(|value| value.single()).collect();
        let values = inputs[0].of::<f32>();
        let pixel = |image: usize, x: f64, y: f64| {
            let inside = (0.0..width as f64).contains(&x) && (0.0..height as f64).contains(&y);
            if inside {
                &values[((image * height + y as usize) * width + x as usize) * channels..]
            } else {
                &background
            }
        };
        cpu.threads.for_rows(out.of::<f32>(), columns * channels, columns * (40 + channels), |first, out| {
            for (row, out) in (first..).zip(out.chunks_exact_mut(columns * channels)) {
                let (image, row) = (row / rows, (row % rows) as f64);
                for (column, out) in out.chunks_exact_mut(channels).enumerate() {
                    let Some([x, y]) = self.motion.locate(inputs, image, [column as f64, row]) else {
                        out.copy_from_slice(&background);
                        continue;
                    };
                    if !self.interpolate {
                        out.iter_mut()
                            .zip(pixel(image, floor(x + 0.5), floor(y + 0.5)))
                            .for_each(|(out, x)| *out = *x);
                        continue;
                    }
                    let (left, top) = (floor(x), floor(y));
                    let corners = [top, top + 1.0].map(|y| [left, left + 1.0].map(|x| pixel(image, x, y)));
                    let mix = |[a, b]: [f32; 2], share: f64| a * (1.0 - share as f32) + b * share as f32;
                    for (channel, out) in out.iter_mut().enumerate() {
                        *out =
                            mix(corners.map(|pair| mix(pair.map(|pixel| pixel[channel]), x - left)), y - top);
                    }
                }
            }
        });
        Ok(())
    }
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
    let [batch, .., channels] = image_dims(x)?;
    let fits = matches!(*transforms.shape(), [count, 8] if count == 1 || count == batch);
    ensure!(fits, Shape, "transforms of shape {:?} do not suit shape {:?}", transforms.shape(), x.shape());
    let background = vec![Real::new(fill); channels.min(x.len())];
    let warp = Warp { motion: Motion::Projection(border), interpolate, background };
    cx.apply(
        warp,
        &[&float(cx, x)?, &float(cx, transforms)?],
        &[batch, size[0], size[1], channels],
        DType::F32,
    )
}

/// Rotates about `center`, an `[x, y]` in pixels. `fill` is one value, or a colour whose alpha is opaque.
pub fn rotate(cx: &dyn Context, x: &Tensor, radians: f64, center: [f64; 2], fill: &[f64]) -> Result<Tensor> {
    let [.., channels] = image_dims(x)?;
    let colour =
        |channel: usize| Real::new(*fill.get(if fill.len() == 1 { 0 } else { channel }).unwrap_or(&255.0));
    let background = (0..channels.min(x.len())).map(colour).collect();
    let (sin, cos) = radians.sin_cos();
    let motion = Motion::Rotation { sin: Real::new(sin), cos: Real::new(cos), center: center.map(Real::new) };
    cx.apply(Warp { motion, interpolate: false, background }, &[&float(cx, x)?], x.shape(), DType::F32)
}
