//! The float64 forms of the elementwise functions. Only models have that type, and rarely, so they are scalar.

use super::number::Number;
use super::pointwise::{Zipped, zipped};
use crate::kernels::math::{Binary, Unary};

/// `None` for an activation that float32 serves.
pub(super) fn unary(op: Unary) -> Option<fn(f64) -> f64> {
    Some(match op {
        Unary::Abs => f64::abs,
        Unary::Acos => f64::acos,
        Unary::Acosh => f64::acosh,
        Unary::Asin => f64::asin,
        Unary::Asinh => f64::asinh,
        Unary::Atan => f64::atan,
        Unary::Atanh => f64::atanh,
        Unary::Ceil => f64::ceil,
        Unary::Cos => f64::cos,
        Unary::Cosh => f64::cosh,
        Unary::Erf => libm::erf,
        Unary::Exp => f64::exp,
        Unary::Expm1 => f64::exp_m1,
        Unary::Floor => f64::floor,
        Unary::Log => f64::ln,
        Unary::Log1p => f64::ln_1p,
        Unary::Neg => |x| -x,
        Unary::Reciprocal => f64::recip,
        Unary::Round => f64::round_ties_even,
        Unary::Rsqrt => |x| x.sqrt().recip(),
        Unary::Sigmoid => |x| (1.0 + (-x).exp()).recip(),
        Unary::Sign => |x| f64::from(x > 0.0) - f64::from(x < 0.0),
        Unary::Sin => f64::sin,
        Unary::Sinh => f64::sinh,
        Unary::Sqrt => f64::sqrt,
        Unary::Square => |x| x * x,
        Unary::Tan => f64::tan,
        Unary::Tanh => f64::tanh,
        Unary::Elu | Unary::Selu | Unary::Softplus => return None,
    })
}

pub(super) fn binary(op: Binary) -> Option<Zipped<f64, f64>> {
    Some(match op {
        Binary::Add => zipped!(|a, b| a + b),
        Binary::Sub => zipped!(|a, b| a - b),
        Binary::Mul => zipped!(|a, b| a * b),
        Binary::Div => zipped!(|a, b| a / b),
        Binary::FloorDiv => zipped!(|a: f64, b: f64| (a / b).floor()),
        Binary::TruncateDiv => zipped!(|a: f64, b: f64| (a / b).trunc()),
        Binary::Mod => zipped!(|a: f64, b: f64| match a % b {
            rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        }),
        Binary::TruncateMod => zipped!(|a, b| a % b),
        Binary::Pow => zipped!(f64::powf),
        Binary::Maximum => zipped!(f64::larger),
        Binary::Minimum => zipped!(f64::smaller),
        Binary::SquaredDifference => zipped!(|a, b| (a - b) * (a - b)),
        Binary::Atan2 => zipped!(f64::atan2),
        Binary::Prelu | Binary::Step | Binary::EluGrad => return None,
    })
}
