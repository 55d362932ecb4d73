//! The elementwise functions, each applied in place to a run of floats.

use fearless_simd::prelude::*;

use super::curves::{erf, exp, sigmoid, sine, tanh};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Abs,
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atanh,
    Ceil,
    Cos,
    Cosh,
    Elu,
    Erf,
    Exp,
    Expm1,
    Floor,
    Log,
    Log1p,
    Neg,
    Reciprocal,
    Round,
    Rsqrt,
    Selu,
    Sigmoid,
    Sign,
    Sin,
    Sinh,
    Softplus,
    Sqrt,
    Square,
    Tan,
    Tanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Mod,
    TruncateDiv,
    TruncateMod,
    Pow,
    Maximum,
    Minimum,
    SquaredDifference,
    Atan2,
    /// `a` where it is not negative, else `a * b`.
    Prelu,
    /// 1 where `a` is positive, else `b`.
    Step,
    /// The gradient `a` through an ELU whose output was `b`.
    EluGrad,
}

const SELU_SCALE: f32 = 1.050_701;
const SELU_ALPHA: f32 = 1.673_263_2;

#[inline(always)]
pub fn unary<S: Simd>(simd: S, op: Unary, values: &mut [f32]) {
    macro_rules! each {
        ($x:ident => $result:expr) => {
            for value in values {
                let $x = *value;
                *value = $result;
            }
        };
    }
    macro_rules! vectors {
        ($x:ident => $result:expr) => {
            map_vectors(
                simd,
                values,
                #[inline(always)]
                |$x| $result,
            )
        };
    }
    match op {
        Unary::Abs => each!(x => x.abs()),
        Unary::Ceil => each!(x => x.ceil()),
        Unary::Floor => each!(x => x.floor()),
        Unary::Neg => each!(x => -x),
        Unary::Reciprocal => each!(x => 1.0 / x),
        Unary::Round => each!(x => x.round_ties_even()),
        Unary::Rsqrt => each!(x => 1.0 / x.sqrt()),
        Unary::Sign => each!(x => f32::from(x > 0.0) - f32::from(x < 0.0)),
        Unary::Sqrt => each!(x => x.sqrt()),
        Unary::Square => each!(x => x * x),
        Unary::Exp => vectors!(x => exp(simd, x)),
        Unary::Sigmoid => vectors!(x => sigmoid(simd, x)),
        Unary::Erf => vectors!(x => erf(simd, x)),
        Unary::Sin => vectors!(x => sine(simd, x, 0, f32::sin)),
        Unary::Cos => vectors!(x => sine(simd, x, 1, f32::cos)),
        Unary::Tanh => vectors!(x => tanh(simd, x)),
        Unary::Elu => vectors!(x => x.simd_ge(0.0).select(x, exp(simd, x) - 1.0)),
        Unary::Selu => {
            vectors!(x => x.simd_ge(0.0).select(x, (exp(simd, x) - 1.0) * SELU_ALPHA) * SELU_SCALE);
        }
        Unary::Acos => scalars(values, f32::acos),
        // libm gives numbers for some negative arguments.
        Unary::Acosh => scalars(values, |x| if x < 1.0 { f32::NAN } else { libm::acoshf(x) }),
        Unary::Asin => scalars(values, f32::asin),
        Unary::Asinh => scalars(values, libm::asinhf),
        Unary::Atan => scalars(values, f32::atan),
        Unary::Atanh => scalars(values, libm::atanhf),
        Unary::Cosh => scalars(values, f32::cosh),
        Unary::Expm1 => scalars(values, f32::exp_m1),
        Unary::Log => scalars(values, f32::ln),
        Unary::Log1p => scalars(values, f32::ln_1p),
        Unary::Sinh => scalars(values, f32::sinh),
        Unary::Softplus => scalars(values, |x| (-x.abs()).exp().ln_1p() + x.max(0.0)),
        Unary::Tan => scalars(values, |x| f64::from(x).tan() as f32),
    }
}

#[inline(never)]
fn scalars(values: &mut [f32], function: fn(f32) -> f32) {
    values.iter_mut().for_each(|value| *value = function(*value));
}

/// The tail goes through the same vector code, so a value's result does not depend on its place.
#[inline(always)]
pub fn map_vectors<S: Simd>(simd: S, values: &mut [f32], function: impl Fn(S::f32s) -> S::f32s) {
    let mut vectors = values.chunks_exact_mut(S::f32s::LEN);
    for vector in &mut vectors {
        function(S::f32s::from_slice(simd, vector)).store_slice(vector);
    }
    let tail = vectors.into_remainder();
    if !tail.is_empty() {
        let mut padded = S::f32s::splat(simd, 0.0);
        padded.as_mut_slice()[..tail.len()].copy_from_slice(tail);
        tail.copy_from_slice(&function(padded).as_slice()[..tail.len()]);
    }
}

/// The other side of a binary function.
#[derive(Clone, Copy)]
pub enum Other<'a> {
    Scalar(f32),
    Slice(&'a [f32]),
}

/// Sets each value to `op(value, other)`, or to `op(other, value)` if `reversed`.
#[inline(always)]
pub fn binary(op: Binary, reversed: bool, values: &mut [f32], other: Other) {
    macro_rules! each {
        ($function:expr) => {
            match reversed {
                false => zip(values, other, $function),
                true => zip(values, other, |a, b| $function(b, a)),
            }
        };
    }
    let function: fn(f32, f32) -> f32 = match op {
        Binary::Add => return zip(values, other, |a, b| a + b),
        Binary::Mul => return zip(values, other, |a, b| a * b),
        Binary::SquaredDifference => return zip(values, other, |a, b| (a - b) * (a - b)),
        Binary::Sub => return each!(|a: f32, b: f32| a - b),
        Binary::Div => return each!(|a: f32, b: f32| a / b),
        Binary::Maximum => return each!(maximum),
        Binary::Minimum => return each!(minimum),
        Binary::Prelu => return each!(|a: f32, b: f32| a * if a < 0.0 { b } else { 1.0 }),
        Binary::Step => {
            return each!(|a: f32, b: f32| match a > 0.0 {
                true => 1.0,
                false if a.is_nan() => a,
                false => b,
            });
        }
        Binary::Pow if !reversed && matches!(other, Other::Scalar(2.0)) => {
            return zip(values, other, |a, _| a * a);
        }
        Binary::Pow => f32::powf,
        Binary::Atan2 => f32::atan2,
        Binary::FloorDiv => |a, b| (a / b).floor(),
        Binary::Mod => |a, b| match a % b {
            rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        },
        Binary::TruncateDiv => |a, b| (a / b).trunc(),
        Binary::TruncateMod => |a, b| a % b,
        Binary::EluGrad => |a, b| if b >= 0.0 { a } else { a * (b + 1.0) },
    };
    each!(function);
}

#[inline(always)]
fn zip(values: &mut [f32], other: Other, function: impl Fn(f32, f32) -> f32) {
    match other {
        Other::Scalar(b) => values.iter_mut().for_each(|a| *a = function(*a, b)),
        Other::Slice(others) => values.iter_mut().zip(others).for_each(|(a, &b)| *a = function(*a, b)),
    }
}

/// Unlike `f32::max`, this hands a NaN on.
#[inline(always)]
pub fn maximum(a: f32, b: f32) -> f32 {
    or_nan_of(a, if a > b { a } else { b })
}

#[inline(always)]
pub fn minimum(a: f32, b: f32) -> f32 {
    or_nan_of(a, if a < b { a } else { b })
}

/// A plain choice of `a` or `result`, stored where `a` was, compiles to a masked store. AMD's CPUs are very slow at those.
#[inline(always)]
fn or_nan_of(a: f32, result: f32) -> f32 {
    let nan = if a.is_nan() { f32::NAN } else { 0.0 };
    f32::from_bits(result.to_bits() | nan.to_bits())
}

/// Keeps a NaN, and never panics.
#[inline(always)]
pub fn clamp(x: f32, [low, high]: [f32; 2]) -> f32 {
    let raised = if low > x { low } else { x };
    if high < raised { high } else { raised }
}

/// [`clamp`] on vectors, bit for bit.
#[inline(always)]
pub fn clamp_vector<S: Simd>(x: S::f32s, low: S::f32s, high: S::f32s) -> S::f32s {
    if cfg!(target_arch = "x86_64") {
        // These instructions return their second operand on a NaN or a tie, which is the definition above.
        return high.min(low.max(x));
    }
    let raised = low.simd_gt(x).select(low, x);
    high.simd_lt(raised).select(high, raised)
}
