//! Batch normalisation, softmax and local response normalisation.

use super::create::fill;
use super::elementwise::{binary, broadcast_shapes, unary, with_scalar};
use super::prelude::*;
use super::view::broadcast;
use crate::kernels::math::{Binary, Unary};
use crate::kernels::softmax as kernel;

/// The statistics fold into one factor and one shift, which a convolution can then apply in registers.
pub fn batch_norm(
    cx: &dyn Context,
    x: &Tensor,
    [mean, variance]: [&Tensor; 2],
    [scale, offset]: [Option<&Tensor>; 2],
    epsilon: f64,
) -> Result<Tensor> {
    let given = [Some(mean), Some(variance), scale, offset];
    let shape =
        given.iter().flatten().try_fold(Shape::new(), |shape, x| broadcast_shapes(&shape, x.shape()))?;
    let full = |x: Option<&Tensor>, default: f64| match x {
        Some(x) => broadcast(cx, &float(cx, x)?, &shape),
        None => fill(cx, &shape, DType::F32, default),
    };
    let inputs = [&full(scale, 1.0)?, &full(Some(variance), 1.0)?];
    let factor = cx.apply(NormFactor { epsilon: Real::new(epsilon) }, &inputs, &shape, DType::F32)?;
    let inputs = [&full(offset, 0.0)?, &full(Some(mean), 0.0)?, &factor];
    let shift = cx.apply(NormShift, &inputs, &shape, DType::F32)?;
    binary(cx, Binary::Add, &binary(cx, Binary::Mul, x, &factor)?, &shift)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct NormFactor {
    epsilon: Real,
}

impl Op for NormFactor {
    fn run(&self, Work { inputs, out, .. }: Work) -> Result<()> {
        let [scales, variances] = [0, 1].map(|at| inputs[at].of::<f32>());
        for (at, out) in out.of::<f32>().iter_mut().enumerate() {
            *out = scales[at] / (variances[at] + self.epsilon.single()).sqrt();
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct NormShift;

impl Op for NormShift {
    fn run(&self, Work { inputs, out, .. }: Work) -> Result<()> {
        let [offsets, means, factors] = [0, 1, 2].map(|at| inputs[at].of::<f32>());
        for (at, out) in out.of::<f32>().iter_mut().enumerate() {
            *out = offsets[at] - means[at] * factors[at];
        }
        Ok(())
    }
}

/// Along the last axis.
pub fn softmax(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    cx.apply(Softmax, &[&float(cx, x)?], x.shape(), DType::F32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Softmax;

impl Op for Softmax {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let len = out.shape.last().copied().unwrap_or(1);
        kernel::softmax(cpu, len, inputs[0].of(), out.of());
        Ok(())
    }
}

/// Divides each value by `(bias + alpha * sum of squares within radius channels) ^ beta`.
#[derive(Clone, Copy)]
pub struct LocalResponse {
    pub radius: usize,
    pub bias: f64,
    pub alpha: f64,
    pub beta: f64,
}

impl LocalResponse {
    /// Sums each value's neighbours along the last axis.
    fn neighbourhood_sum(&self, cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
        let [_, channels, _] = x.around(x.rank().saturating_sub(1))?;
        cx.apply(NeighbourhoodSum { channels, radius: self.radius }, &[x], x.shape(), DType::F32)
    }

    fn base(&self, cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
        let squares = self.neighbourhood_sum(cx, &unary(cx, Unary::Square, &float(cx, x)?)?)?;
        with_scalar(cx, Binary::Add, &with_scalar(cx, Binary::Mul, &squares, self.alpha)?, self.bias)
    }

    pub fn apply(&self, cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
        binary(cx, Binary::Mul, x, &with_scalar(cx, Binary::Pow, &self.base(cx, x)?, -self.beta)?)
    }

    pub fn gradient(&self, cx: &dyn Context, x: &Tensor, y: &Tensor, dy: &Tensor) -> Result<Tensor> {
        let base = self.base(cx, x)?;
        let direct = binary(cx, Binary::Mul, dy, &with_scalar(cx, Binary::Pow, &base, -self.beta)?)?;
        let shares = binary(cx, Binary::Div, &float(cx, &binary(cx, Binary::Mul, dy, y)?)?, &base)?;
        let through_base = binary(cx, Binary::Mul, x, &self.neighbourhood_sum(cx, &shares)?)?;
        binary(
            cx,
            Binary::Add,
            &direct,
            &with_scalar(cx, Binary::Mul, &through_base, -2.0 * self.alpha * self.beta)?,
        )
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct NeighbourhoodSum {
    channels: usize,
    radius: usize,
}

impl Op for NeighbourhoodSum {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let &Self { channels, radius } = self;
        let cost = channels * channels.min(2 * radius + 1);
        cpu.threads.for_rows(out.of::<f32>(), channels, cost, |first, out| {
            let pixels = inputs[0].of::<f32>().chunks_exact(channels).skip(first);
            for (out, pixel) in out.chunks_exact_mut(channels).zip(pixels) {
                for (channel, out) in out.iter_mut().enumerate() {
                    *out = pixel[channel.saturating_sub(radius)..channels.min(channel + radius + 1)]
                        .iter()
                        .sum();
                }
            }
        });
        Ok(())
    }
}
