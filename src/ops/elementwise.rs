//! Arithmetic with broadcasting. Float work becomes [`Map`]s, which fuse.

use super::cast::{cast, readable, widen_both};
use super::chain::Map;
use super::create::fill;
use super::integer::with_integer;
pub use super::pointwise::broadcast_shapes;
use super::pointwise::{apply_to_pair, map_elements, zip_elements};
use super::prelude::*;
use super::{complex, double, integer};
use crate::kernels::math::{Binary, Unary};

/// Integers stay integers where the function allows it.
pub fn unary(cx: &dyn Context, function: Unary, x: &Tensor) -> Result<Tensor> {
    let dtype = x.dtype().widened();
    let is_exact = match dtype {
        DType::Complex64 => return complex::unary(cx, function, x),
        DType::F32 | DType::String => false,
        DType::F64 => double::unary(function).is_some(),
        _ => integer::unary::<i32>(function).is_some(),
    };
    if is_exact {
        return cx.apply(ExactUnary(function), &[&widen(cx, x)?], x.shape(), dtype);
    }
    cx.apply(Map::Unary(function), &[&readable(cx, x)?], x.shape(), DType::F32)
}

pub fn binary(cx: &dyn Context, function: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let dtype = a.dtype().max(b.dtype());
    let is_exact = match dtype.widened() {
        DType::Complex64 => return complex::binary(cx, function, a, b),
        DType::F32 | DType::String => false,
        DType::F64 => double::binary(function).is_some(),
        _ => integer::binary::<i32>(function).is_some(),
    };
    if !is_exact {
        return apply_to_pair(cx, Map::Binary(function), [&readable(cx, a)?, &readable(cx, b)?], DType::F32);
    }
    let result = apply_to_pair(cx, ExactBinary(function), widen_both(cx, a, b)?.each_ref(), dtype.widened())?;
    if dtype == DType::Bool { cast(cx, &result, DType::Bool) } else { Ok(result) }
}

const CHECKED: &str = "checked at the call";

/// A function of integers or doubles.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ExactUnary(Unary);

impl Op for ExactUnary {
    fn run(&self, work: Work) -> Result<()> {
        match work.out.dtype {
            DType::F64 => map_elements(work, double::unary(self.0).expect(CHECKED)),
            dtype => {
                with_integer!(dtype, T => map_elements(work, integer::unary::<T>(self.0).expect(CHECKED)))
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ExactBinary(Binary);

impl Op for ExactBinary {
    fn run(&self, work: Work) -> Result<()> {
        match work.out.dtype {
            DType::F64 => zip_elements(work, double::binary(self.0).expect(CHECKED)),
            dtype => {
                with_integer!(dtype, T => zip_elements(work, integer::binary::<T>(self.0).expect(CHECKED)))
            }
        }
    }
}

/// The complementary error function, in doubles.
pub fn erfc(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    cx.apply(Erfc, &[&cast(cx, x, DType::F64)?], x.shape(), DType::F64)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Erfc;

impl Op for Erfc {
    fn run(&self, work: Work) -> Result<()> {
        map_elements(work, libm::erfc)
    }
}

/// [`binary`] with a float constant on the right.
pub fn with_scalar(cx: &dyn Context, op: Binary, x: &Tensor, scalar: f64) -> Result<Tensor> {
    binary(cx, op, x, &cx.scalar(scalar as f32)?)
}

/// Also ReLU and ReLU6. A NaN stays one.
pub fn clamp(cx: &dyn Context, x: &Tensor, low: f64, high: f64) -> Result<Tensor> {
    ensure!(low <= high, InvalidArgument, "the bounds {low} and {high} are not in order");
    let x = widen(cx, x)?;
    if x.dtype() == DType::F32 {
        let range = [low, high].map(|bound| Real::new(bound as f32));
        return cx.apply(Map::Clamp(range), &[&x], x.shape(), DType::F32);
    }
    let raised = binary(cx, Binary::Maximum, &x, &fill(cx, &[], x.dtype(), low)?)?;
    binary(cx, Binary::Minimum, &raised, &fill(cx, &[], x.dtype(), high)?)
}
