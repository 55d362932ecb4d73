//! The integer forms of the elementwise functions. Overflow wraps, and dividing by zero gives zero.

use num_traits::{PrimInt, WrappingSub};

use super::cast::widen_both;
use super::number::Number;
use super::pointwise::{Zipped, apply_to_pair, zip_elements, zipped};
use super::prelude::*;
use crate::kernels::math::{Binary, Unary};

pub(super) trait Integer: Number + PrimInt + WrappingSub {}

impl<T: Number + PrimInt + WrappingSub> Integer for T {}

/// Evaluates `$body` with `$T` as the integer that arithmetic on the dtype is done in.
macro_rules! with_integer {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::tensor::with_type!($dtype.widened(), { DType::I64 => i64, DType::U64 => u64, _ => i32 }, $T => $body)
    };
}

pub(super) use with_integer;

fn negate<T: Integer>(x: T) -> T {
    T::ZERO.wrapping_sub(&x)
}

/// `None` where the result is a float.
pub(super) fn unary<T: Integer>(op: Unary) -> Option<fn(T) -> T> {
    Some(match op {
        Unary::Abs => |x| if x < T::ZERO { negate(x) } else { x },
        Unary::Neg => negate,
        Unary::Sign => |x| if x < T::ZERO { negate(T::ONE) } else { x.min(T::ONE) },
        Unary::Square => |x| x.times(x),
        Unary::Ceil | Unary::Floor | Unary::Round => |x| x,
        _ => return None,
    })
}

pub(super) fn binary<T: Integer>(op: Binary) -> Option<Zipped<T, T>> {
    Some(match op {
        Binary::Add => zipped!(T::plus),
        Binary::Sub => zipped!(|a: T, b| a.wrapping_sub(&b)),
        Binary::Mul => zipped!(T::times),
        Binary::Maximum => zipped!(T::max),
        Binary::Minimum => zipped!(T::min),
        Binary::SquaredDifference => zipped!(|a: T, b| a.wrapping_sub(&b).times(a.wrapping_sub(&b))),
        Binary::FloorDiv => zipped!(|a, b| floor_div_mod(a, b).0),
        Binary::Mod => zipped!(|a, b| floor_div_mod(a, b).1),
        Binary::TruncateDiv => zipped!(|a, b| div_mod(a, b).0),
        Binary::TruncateMod => zipped!(|a, b| div_mod(a, b).1),
        Binary::Pow => zipped!(power),
        _ => return None,
    })
}

fn div_mod<T: Integer>(a: T, b: T) -> (T, T) {
    match a.checked_div(&b) {
        Some(quotient) => (quotient, a - quotient * b),
        None if b == T::ZERO => (b, b),
        None => (a, T::ZERO),
    }
}

fn floor_div_mod<T: Integer>(a: T, b: T) -> (T, T) {
    match div_mod(a, b) {
        (quotient, rest) if rest != T::ZERO && (rest < T::ZERO) != (b < T::ZERO) => {
            (quotient - T::ONE, rest + b)
        }
        exact => exact,
    }
}

fn power<T: Integer>(mut base: T, mut exponent: T) -> T {
    if exponent < T::ZERO {
        if base != T::ONE && base != negate(T::ONE) {
            return T::ZERO;
        }
        exponent = exponent & T::ONE;
    }
    let mut result = T::ONE;
    while exponent > T::ZERO {
        if exponent & T::ONE == T::ONE {
            result = result.times(base);
        }
        (base, exponent) = (base.times(base), exponent >> 1);
    }
    result
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bitwise {
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

pub fn bitwise(cx: &dyn Context, op: Bitwise, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let dtype = a.dtype().max(b.dtype());
    ensure!(dtype.is_integer(), DType, "an operand must be int32, not {dtype}");
    apply_to_pair(cx, op, widen_both(cx, a, b)?.each_ref(), dtype.widened())
}

impl Op for Bitwise {
    fn run(&self, work: Work) -> Result<()> {
        fn distance<T: Integer>(bits: T) -> usize {
            bits.to_usize().unwrap_or(0).min(8 * size_of::<T>() - 1)
        }
        fn function<T: Integer>(op: Bitwise) -> Zipped<T, T> {
            match op {
                Bitwise::And => zipped!(|a, b| a & b),
                Bitwise::Or => zipped!(|a, b| a | b),
                Bitwise::Xor => zipped!(|a, b| a ^ b),
                Bitwise::ShiftLeft => zipped!(|a, b| a << distance(b)),
                Bitwise::ShiftRight => zipped!(|a, b| a >> distance(b)),
            }
        }
        with_integer!(work.out.dtype, T => zip_elements(work, function::<T>(*self)))
    }
}
