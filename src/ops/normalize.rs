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
    let factor = cx.defer(
        &[&full(scale, 1.0)?, &full(Some(variance), 1.0)?],
        &shape,
        DType::F32,
        move |_, inputs, out| {
            for ((out, scale), variance) in
                out.of_mut::<f32>().iter_mut().zip(inputs[0].of::<f32>()).zip(inputs[1].of::<f32>())
            {
                *out = scale / (variance + epsilon as f32).sqrt();
            }
        },
    )?;
    let shift = cx.defer(
        &[&full(offset, 0.0)?, &full(Some(mean), 0.0)?, &factor],
        &shape,
        DType::F32,
        |_, inputs, out| {
            let [offsets, means, factors] = [0, 1, 2].map(|input| inputs[input].of::<f32>());
            for ((out, offset), (mean, factor)) in
                out.of_mut::<f32>().iter_mut().zip(offsets).zip(means.iter().zip(factors))
            {
                *out = offset - mean * factor;
            }
        },
    )?;
    binary(cx, Binary::Add, &binary(cx, Binary::Mul, x, &factor)?, &shift)
}

/// Along the last axis.
pub fn softmax(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    let len = x.shape().last().copied().unwrap_or(1);
    cx.defer(&[&float(cx, x)?], x.shape(), DType::F32, move |cpu, inputs, out| {
        kernel::softmax(cpu, len, inputs[0].of(), out.of_mut());
    })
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
        let ([_, channels, _], radius) = (x.around(x.rank().saturating_sub(1))?, self.radius);
        cx.defer(&[x], x.shape(), DType::F32, move |cpu, inputs, out| {
            let cost = channels * channels.min(2 * radius + 1);
            cpu.threads.for_rows(out.of_mut::<f32>(), channels, cost, |first, out| {
                let pixels = inputs[0].of::<f32>().chunks_exact(channels).skip(first);
                for (out, pixel) in out.chunks_exact_mut(channels).zip(pixels) {
                    for (channel, out) in out.iter_mut().enumerate() {
                        *out = pixel[channel.saturating_sub(radius)..channels.min(channel + radius + 1)]
                            .iter()
                            .sum();
                    }
                }
            });
        })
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
