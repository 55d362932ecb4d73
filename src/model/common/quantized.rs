//! Integers that stand for `(integer - zero) * scale`, and the way to floats and back.

use super::math::combine;
use super::movement::rearrange;
use crate::error::{Result, ensure};
use crate::kernels::math::{Binary, Unary};
use crate::model::call::Call;
use crate::model::view::View;
use crate::ops::Context;
use crate::ops::cast::{cast, float};
use crate::ops::create::fill;
use crate::ops::elementwise::{clamp, unary};
use crate::ops::quantized::convert::quantize;
use crate::tensor::{DType, Shape, Tensor};

/// How several scales or zero points are shared out among the values.
#[derive(Clone, Copy)]
pub struct Spread {
    pub axis: i64,
    /// With 0, they are a vector along the axis. Otherwise each serves so many neighbours on it.
    pub block: usize,
}

impl Spread {
    pub const fn along(axis: i64) -> Self {
        Self { axis, block: 0 }
    }

    /// `role` names the numbers in an error.
    pub fn check(self, numbers: &View, x: &View, role: &str) -> Result<()> {
        let (given, shape) = (numbers.shape(), x.shape());
        if self.block > 0 {
            let (axis, mut wanted) = (x.axis(self.axis)?, shape.clone());
            wanted[axis] = wanted[axis].div_ceil(self.block);
            ensure!(
                given == wanted,
                Shape,
                "shape {shape:?} in blocks of {} along axis {axis} needs {role} of shape {wanted:?}, not {given:?}",
                self.block
            );
            return Ok(());
        }
        let fits = match given[..] {
            _ if numbers.stored().len() == 1 => true,
            [len] => len == shape[x.axis(self.axis)?],
            _ => {
                let mut pairs = given.iter().rev().zip(shape.iter().rev());
                given.len() <= shape.len() && pairs.all(|(&own, &size)| own == size || own == 1)
            }
        };
        ensure!(fits, Shape, "{role} of shape {given:?} do not suit axis {} of shape {shape:?}", self.axis);
        Ok(())
    }

    /// Numbers that have been checked, in a shape that broadcasts to that of `x`.
    pub fn expand(self, cx: &dyn Context, numbers: &View, x: &View) -> Result<View> {
        if numbers.stored().len() == 1 {
            return Ok(numbers.stored().reshape(&[])?.into());
        }
        if self.block > 0 {
            let axis = x.axis(self.axis)?;
            return rearrange(cx, numbers, axis, x.shape()[axis], |at| at / self.block);
        }
        if numbers.rank() > 1 {
            return Ok(numbers.clone());
        }
        let mut shape = Shape::from_elem(1, x.rank() - x.axis(self.axis)?);
        shape[0] = numbers.stored().len();
        Ok(numbers.stored().reshape(&shape)?.into())
    }
}

#[derive(Clone)]
pub struct Scaling {
    pub scale: View,
    /// It has the type of the integers.
    pub zero: View,
    pub spread: Spread,
}

/// Input number `index` of a node, or else a zero of the type.
pub fn zero_point(c: &Call, index: usize, dtype: DType) -> Result<View> {
    let Some(zero) = c.optional(index, Call::view)? else { return Ok(fill(c.cx, &[], dtype, 0.0)?.into()) };
    ensure!(zero.dtype() == dtype, DType, "{dtype} values cannot have {} zero points", zero.dtype());
    Ok(zero.clone())
}

impl Scaling {
    /// From the inputs with these numbers, for integers of `dtype`.
    pub fn of(c: &Call, [scale, zero]: [usize; 2], spread: Spread, dtype: DType) -> Result<Self> {
        ensure!(dtype.is_integer() && dtype != DType::Bool, DType, "quantised values cannot be {dtype}");
        let scale = c.view(scale)?.clone();
        let is_float = matches!(scale.dtype(), DType::F16 | DType::F32 | DType::F64);
        ensure!(is_float, DType, "the scales cannot be {}", scale.dtype());
        Ok(Self { scale, zero: zero_point(c, zero, dtype)?, spread })
    }

    /// [`Self::of`] for a node that only converts `x`. It has a zero point for each scale, or at most one.
    pub fn of_conversion(c: &Call, first: usize, spread: Spread, x: &View, dtype: DType) -> Result<Self> {
        // Some quantisers leave the axis of a bias at its default, which onnxruntime lets pass.
        let spread = if (x.rank(), spread.axis) == (1, 1) { Spread { axis: 0, ..spread } } else { spread };
        let scaling = Self::of(c, [first, first + 1], spread, dtype)?;
        spread.check(&scaling.scale, x, "scales")?;
        if c.has(first + 1) {
            spread.check(&scaling.zero, x, "zero points")?;
            let [scales, zeros] = [&scaling.scale, &scaling.zero].map(|numbers| numbers.stored().len());
            ensure!(
                zeros == scales || zeros == 1,
                Shape,
                "there are {scales} scales, and {zeros} zero points"
            );
        }
        Ok(scaling)
    }

    /// [`Self::of`] for inputs that must be one scale and one zero point.
    pub fn single(c: &Call, first: usize, dtype: DType) -> Result<Self> {
        let scaling = Self::of(c, [first, first + 1], Spread::along(0), dtype)?;
        ensure!(
            scaling.is_single(),
            Shape,
            "inputs {first} and {} must be one scale and one zero point",
            first + 1
        );
        Ok(scaling)
    }

    pub fn is_single(&self) -> bool {
        self.scale.stored().len() == 1 && self.zero.stored().len() == 1
    }

    pub fn dequantize(&self, cx: &dyn Context, x: &View) -> Result<View> {
        // Floats first, so that the two steps fuse with each other and with what follows.
        let zero = self.spread.expand(cx, &self.zero.map(|zero| float(cx, zero))?, x)?;
        let centred = combine(cx, Binary::Sub, x, &zero)?;
        combine(cx, Binary::Mul, &centred, &self.spread.expand(cx, &self.scale, x)?)
    }

    pub fn quantize(&self, cx: &dyn Context, x: &View) -> Result<View> {
        let dtype = self.zero.dtype();
        if self.is_single() && dtype.size() == 1 {
            return x.map(|x| quantize(cx, x, self.scale.stored(), self.zero.stored()));
        }
        let steps = combine(cx, Binary::Div, x, &self.spread.expand(cx, &self.scale, x)?)?;
        let rounded = steps.map(|steps| unary(cx, Unary::Round, steps))?;
        let shifted = combine(cx, Binary::Add, &rounded, &self.spread.expand(cx, &self.zero, x)?)?;
        shifted.map(|x| saturate(cx, x, dtype))
    }
}

fn saturate(cx: &dyn Context, whole: &Tensor, dtype: DType) -> Result<Tensor> {
    if dtype.size() == 1 {
        return quantize(cx, whole, &cx.scalar(1.0)?, &fill(cx, &[], dtype, 0.0)?);
    }
    let [low, high] = dtype.integer_range();
    cast(cx, &clamp(cx, whole, low, high)?, dtype)
}

#[derive(Clone)]
pub struct Quantized {
    pub values: View,
    pub scaling: Scaling,
}

impl Quantized {
    /// From the inputs with these numbers: the values, the scales and the zero points. Vectors go along `axis`.
    pub fn of(c: &Call, [values, scale, zero]: [usize; 3], axis: i64) -> Result<Self> {
        let (values, spread) = (c.view(values)?.clone(), Spread::along(axis));
        let scaling = Scaling::of(c, [scale, zero], spread, values.dtype())?;
        spread.check(&scaling.scale, &values, "scales")?;
        spread.check(&scaling.zero, &values, "zero points")?;
        Ok(Self { values, scaling })
    }

    /// The three inputs of a dequantising node, from number `first` on.
    pub fn of_conversion(c: &Call, first: usize, spread: Spread) -> Result<Self> {
        let values = c.view(first)?.clone();
        Ok(Self { scaling: Scaling::of_conversion(c, first + 1, spread, &values, values.dtype())?, values })
    }

    pub fn dequantize(&self, cx: &dyn Context) -> Result<View> {
        self.scaling.dequantize(cx, &self.values)
    }

    /// Axis `i` of the result is axis `axes[i]` of this.
    pub fn transposed(&self, cx: &dyn Context, axes: &[usize]) -> Result<Self> {
        let (values, Scaling { scale, zero, spread }) = (self.values.transposed(axes)?, &self.scaling);
        if self.scaling.is_single() {
            let scaling = Scaling { spread: Spread::along(0), ..self.scaling.clone() };
            return Ok(Self { values, scaling });
        }
        let follow = |numbers: &View| match numbers.rank() {
            0 | 1 => Ok(numbers.clone()),
            rank => {
                let ones = Shape::from_elem(1, axes.len().saturating_sub(rank));
                numbers.reshaped(cx, &[ones, numbers.shape()].concat())?.transposed(axes)
            }
        };
        let old = self.values.axis(spread.axis)?;
        let axis = axes.iter().position(|&axis| axis == old).expect("an order of all the axes") as i64;
        let scaling =
            Scaling { scale: follow(scale)?, zero: follow(zero)?, spread: Spread { axis, ..*spread } };
        Ok(Self { values, scaling })
    }
}

/// An input of a layer.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "it lasts only while a node is translated")]
pub enum Operand {
    Float(View),
    Quantized(Quantized),
}

impl Operand {
    pub fn floats(&self, cx: &dyn Context) -> Result<View> {
        match self {
            Self::Float(view) => Ok(view.clone()),
            Self::Quantized(quantized) => quantized.dequantize(cx),
        }
    }
}

/// What a convolution or a product works on, without the nodes that convert on either side of it.
pub struct Operands {
    pub left: Operand,
    pub right: Quantized,
    pub bias: Option<Operand>,
    /// How its result is quantised.
    pub target: Option<Scaling>,
}

/// Gathers from a table, by indices.
pub type QuantizedGather = dyn Fn(&dyn Context, &Quantized, &Tensor) -> Result<Tensor> + Send + Sync;

/// Gives `None` where it has no better way than the floats.
pub type QuantizedLayer = dyn Fn(&dyn Context, &Operands) -> Result<Option<View>> + Send + Sync;
