//! Batch normalisation, softmax and local response normalisation.

use super::elementwise::{binary, unary, with_scalar};
use super::prelude::*;
use crate::kernels::math::{Binary, Unary};
use crate::kernels::softmax as kernel;

/// The statistics fold into one factor and one shift, which a convolution can then apply in registers.
pub fn batch_norm(
    g: &dyn Graph,
    x: &Tensor,
    [mean, variance]: [&Tensor; 2],
    [scale, offset]: [Option<&Tensor>; 2],
    epsilon: f64,
) -> Result<Tensor> {
    let mut factor = unary(g, Unary::Rsqrt, &with_scalar(g, Binary::Add, variance, epsilon)?)?;
    if let Some(scale) = scale {
        factor = binary(g, Binary::Mul, &factor, scale)?;
    }
    let scaled_mean = binary(g, Binary::Mul, mean, &factor)?;
    let shift = match offset {
        Some(offset) => binary(g, Binary::Sub, offset, &scaled_mean)?,
        None => unary(g, Unary::Neg, &scaled_mean)?,
    };
    binary(g, Binary::Add, &binary(g, Binary::Mul, x, &factor)?, &shift)
}

/// Along the last axis.
pub fn softmax(g: &dyn Graph, x: &Tensor) -> Result<Tensor> {
    let len = x.shape().last().copied().unwrap_or(1);
    g.defer(&[&float(g, x)?], x.shape(), DType::F32, move |cpu, inputs, out| {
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
    fn neighbourhood_sum(&self, g: &dyn Graph, x: &Tensor) -> Result<Tensor> {
        let ([_, channels, _], radius) = (x.around(x.rank().saturating_sub(1))?, self.radius);
        g.defer(&[x], x.shape(), DType::F32, move |cpu, inputs, out| {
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

    fn base(&self, g: &dyn Graph, x: &Tensor) -> Result<Tensor> {
        let squares = self.neighbourhood_sum(g, &unary(g, Unary::Square, &float(g, x)?)?)?;
        with_scalar(g, Binary::Add, &with_scalar(g, Binary::Mul, &squares, self.alpha)?, self.bias)
    }

    pub fn apply(&self, g: &dyn Graph, x: &Tensor) -> Result<Tensor> {
        binary(g, Binary::Mul, x, &with_scalar(g, Binary::Pow, &self.base(g, x)?, -self.beta)?)
    }

    pub fn gradient(&self, g: &dyn Graph, x: &Tensor, y: &Tensor, dy: &Tensor) -> Result<Tensor> {
        let base = self.base(g, x)?;
        let direct = binary(g, Binary::Mul, dy, &with_scalar(g, Binary::Pow, &base, -self.beta)?)?;
        let shares = binary(g, Binary::Div, &float(g, &binary(g, Binary::Mul, dy, y)?)?, &base)?;
        let through_base = binary(g, Binary::Mul, x, &self.neighbourhood_sum(g, &shares)?)?;
        binary(
            g,
            Binary::Add,
            &direct,
            &with_scalar(g, Binary::Mul, &through_base, -2.0 * self.alpha * self.beta)?,
        )
    }
}
