//! The int32 forms of the elementwise functions. Overflow wraps, and dividing by zero gives zero.

use super::cast::integers;
use super::elementwise::{Zipped, zip, zipped};
use super::prelude::*;
use crate::kernels::math::{Binary, Unary};

/// `None` where the result is a float.
pub(super) fn unary(op: Unary) -> Option<fn(i32) -> i32> {
    Some(match op {
        Unary::Abs => i32::wrapping_abs,
        Unary::Neg => i32::wrapping_neg,
        Unary::Sign => i32::signum,
        Unary::Square => |x| x.wrapping_mul(x),
        Unary::Ceil | Unary::Floor | Unary::Round => |x| x,
        _ => return None,
    })
}

pub(super) fn binary(op: Binary) -> Option<Zipped<i32, i32>> {
    Some(match op {
        Binary::Add => zipped!(i32::wrapping_add),
        Binary::Sub => zipped!(i32::wrapping_sub),
        Binary::Mul => zipped!(i32::wrapping_mul),
        Binary::Maximum => zipped!(i32::max),
        Binary::Minimum => zipped!(i32::min),
        Binary::SquaredDifference => zipped!(|a: i32, b| a.wrapping_sub(b).wrapping_pow(2)),
        Binary::FloorDiv => zipped!(|a, b| floor_div_mod(a, b).0),
        Binary::Mod => zipped!(|a, b| floor_div_mod(a, b).1),
        Binary::Pow => zipped!(power),
        _ => return None,
    })
}

fn floor_div_mod(a: i32, b: i32) -> (i32, i32) {
    if b == 0 {
        return (0, 0);
    }
    match (a.wrapping_div(b), a.wrapping_rem(b)) {
        (quotient, rest) if rest != 0 && (rest < 0) != (b < 0) => (quotient - 1, rest + b),
        exact => exact,
    }
}

fn power(base: i32, exponent: i32) -> i32 {
    if exponent >= 0 || base.unsigned_abs() == 1 { base.wrapping_pow(exponent.unsigned_abs()) } else { 0 }
}

pub fn bitwise_and(g: &dyn Graph, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (a, b) = (integers(g, a, "an operand")?, integers(g, b, "an operand")?);
    zip::<i32, i32>(g, &a, &b, DType::I32, zipped!(|a, b| a & b))
}
