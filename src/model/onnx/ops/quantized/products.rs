//! What all quantised convolutions and products come down to: exact sums, which are then scaled.

use super::super::math::{numpy_matmul, with_vectors_lifted};
use super::super::network::Convolution;
use super::super::prelude::*;
use crate::model::common::math::{combine, matrices};
use crate::model::common::quantized::{Quantized, Scaling, Spread};
use crate::model::view::plain_order;
use crate::ops::quantized::layer::{self, Side, Stack};

#[expect(clippy::large_enum_variant, reason = "there is one for each layer")]
pub enum Product {
    Conv(Convolution),
    MatMul,
}

/// Integers, and the zero points that they are counted from.
#[derive(Clone, Copy)]
pub struct Offset<'a> {
    pub values: &'a View,
    pub zero: &'a View,
}

impl<'a> From<&'a Quantized> for Offset<'a> {
    fn from(quantized: &'a Quantized) -> Self {
        Self { values: &quantized.values, zero: &quantized.scaling.zero }
    }
}

pub enum Bias {
    /// In the units of the sums.
    Whole(Tensor),
    Float(Tensor),
}

impl Product {
    /// The axis of each side along which scales and zero points may differ.
    pub fn axes(&self) -> [i64; 2] {
        match self {
            Self::Conv(_) => [0, 0],
            Self::MatMul => [-2, -1],
        }
    }

    /// The int32 sums.
    pub fn sums(&self, cx: &dyn Context, [left, right]: [Offset; 2], bias: Option<&Tensor>) -> Result<View> {
        let Self::Conv(conv) = self else { return matrix_sums(cx, [left, right], bias) };
        conv.apply_with(cx, left.values, right.values, |x, filter, sliding| {
            let x = Side { values: x, zero: left.zero.stored() };
            layer::conv(cx, [x, Side { values: filter, zero: right.zero.stored() }], sliding, bias)
        })
    }

    /// Whether no sum mixes terms of different scales.
    pub fn has_common_scales(&self, sides: [&Quantized; 2]) -> bool {
        let is_outer = |(side, axis): (&Quantized, i64)| {
            let Quantized { values, scaling: Scaling { scale, spread, .. } } = side;
            let is_along = values.rank() > 1 && values.axis(spread.axis).ok() == values.axis(axis).ok();
            side.scaling.is_single() || (spread.block == 0 && scale.rank() <= 1 && is_along)
        };
        let is_left_fit = matches!(self, Self::MatMul) || sides[0].scaling.is_single();
        is_left_fit && sides.into_iter().zip(self.axes()).all(is_outer)
    }

    /// What one of a sum stands for, in a shape that broadcasts to that of the stored sums.
    pub fn unit(&self, cx: &dyn Context, [left, right]: [&Quantized; 2]) -> Result<Tensor> {
        let scale =
            |side: &Quantized| side.scaling.spread.expand(cx, &side.scaling.scale, &side.values)?.plain(cx);
        let unit = binary(cx, Binary::Mul, &scale(left)?, &scale(right)?)?;
        match self {
            Self::Conv(_) if unit.len() > 1 => unit.reshape(&[unit.len()]),
            _ => Ok(unit),
        }
    }

    /// `factor` times the product, plus the bias: as floats, or quantised with the target's one scale.
    pub fn scaled(
        &self,
        cx: &dyn Context,
        sides: [&Quantized; 2],
        factor: f64,
        bias: Option<Bias>,
        target: Option<&Scaling>,
    ) -> Result<View> {
        let is_left_fit = matches!(self, Self::MatMul) || sides[0].scaling.is_single();
        ensure!(is_left_fit, Shape, "the input must have one scale and one zero point");
        let (whole_bias, float_bias) = match bias {
            Some(Bias::Whole(bias)) => (Some(bias), None),
            Some(Bias::Float(bias)) => (None, Some(bias)),
            None => (None, None),
        };
        // The target's scale joins the others, which saves a division for each output.
        let in_steps = |x: &Tensor| match target {
            Some(target) => binary(cx, Binary::Div, x, &target.scale.stored().reshape(&[])?),
            None => Ok(x.clone()),
        };
        let unit = in_steps(&scaled(cx, &self.unit(cx, sides)?, factor)?)?;
        let sums = self.sums(cx, sides.map(Offset::from), whole_bias.as_ref())?;
        let mut result = keeping_shape(cx, Binary::Mul, &sums.map(|sums| float(cx, sums))?, &unit)?;
        if let Some(bias) = float_bias {
            result = keeping_shape(cx, Binary::Add, &result, &in_steps(&bias)?)?;
        }
        match target {
            Some(target) => Scaling { scale: cx.scalar(1.0)?.into(), ..target.clone() }.quantize(cx, &result),
            None => Ok(result),
        }
    }
}

/// `other` broadcasts to the stored shape of `x`.
pub fn keeping_shape(cx: &dyn Context, function: Binary, x: &View, other: &Tensor) -> Result<View> {
    let result = binary(cx, function, x.stored(), other)?;
    let fits = result.shape() == x.stored().shape();
    ensure!(
        fits,
        Shape,
        "a scale or a bias of shape {:?} does not suit a result of shape {:?}",
        other.shape(),
        x.shape()
    );
    Ok(View::new(result, x.order()))
}

fn matrix_sums(cx: &dyn Context, [left, right]: [Offset; 2], bias: Option<&Tensor>) -> Result<View> {
    let columns = if right.values.rank() > 1 { right.values.shape()[right.values.rank() - 1] } else { 1 };
    let is_per_column = |x: &Tensor| x.len() == columns && x.shape().last() == Some(&columns);
    let zeros = [left.zero.stored(), right.zero.stored()];
    let is_usual = zeros[0].len() == 1 && (zeros[1].len() == 1 || is_per_column(zeros[1]));

    let fused_bias = bias.filter(|bias| is_usual && is_per_column(bias));
    let sums = if is_usual {
        with_vectors_lifted([left.values, right.values], |a, b| {
            let (b, is_transposed) = matrices(cx, b)?;
            let stack = if is_transposed { Stack::Transposed } else { Stack::Upright };
            let a = Side { values: &a.in_order(cx, &plain_order(a.rank()))?, zero: zeros[0] };
            layer::product(cx, [a, Side { values: &b, zero: zeros[1] }], stack, fused_bias)
        })?
    } else {
        numpy_matmul(cx, &centred(cx, left, -2)?, &centred(cx, right, -1)?)?
    };
    match (bias, fused_bias) {
        (Some(bias), None) => keeping_shape(cx, Binary::Add, &sums, bias),
        _ => Ok(sums),
    }
}

/// For zero points that differ between rows or batches, which no quantiser writes.
fn centred(cx: &dyn Context, Offset { values, zero }: Offset, axis: i64) -> Result<View> {
    Spread::along(axis).check(zero, values, "zero points")?;
    combine(cx, Binary::Sub, values, &Spread::along(axis).expand(cx, zero, values)?)
}
