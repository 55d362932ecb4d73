//! Elementwise ops, products and random numbers.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::prelude::*;
use crate::model::common::equation::einsum;
use crate::model::common::math::*;
use crate::model::common::movement::unsqueeze;
use crate::model::graph::Kind;
use crate::model::lowering::same_names;
use crate::model::view::plain_order;
use crate::ops::compare::{self, Comparison, Logic, Predicate, select};
use crate::ops::create::fill;
use crate::ops::elementwise::clamp;
use crate::ops::integer::{Bitwise, bitwise};

pub const UNARY_OPS: &[TableLine] = same_names!(unary_op(Unary::{
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Neg Reciprocal Round
    Sigmoid Sin Sinh Softplus Sqrt Tan Tanh
}));

pub const OPS: &[TableLine] = &[
    ("Sign", |_| map(sign)),
    ("Softsign", |_| map(softsign)),
    ("Relu", |_| clamp_op(0.0, f64::INFINITY)),
    ("PRelu", |s| {
        s.require(s.opset >= 7, || format!("opset {}, where it broadcasts another way", s.opset));
        binary_op(Binary::Prelu)
    }),
    ("LeakyRelu", |s| {
        let alpha = s.real("alpha", 0.01);
        map(move |cx, x| with_scalar(cx, Binary::Prelu, x, alpha))
    }),
    ("Elu", |s| exponential_unit(1.0, s.real("alpha", 1.0), 1.0)),
    ("Selu", |s| exponential_unit(1.0, s.real("alpha", 1.673_263_2), s.real("gamma", 1.050_701))),
    ("Celu", |s| exponential_unit(s.real("alpha", 1.0).recip(), 1.0, s.real("alpha", 1.0))),
    ("HardSigmoid", |s| {
        let (alpha, beta) = (s.real("alpha", 0.2), s.real("beta", 0.5));
        map(move |cx, x| hard_sigmoid(cx, x, alpha, beta))
    }),
    ("HardSwish", |_| gated(|cx, x| hard_sigmoid(cx, x, 1.0 / 6.0, 0.5))),
    ("Mish", |_| gated(|cx, x| unary(cx, Unary::Tanh, &unary(cx, Unary::Softplus, x)?))),
    ("Swish", |s| swish(s.real("alpha", 1.0))),
    ("Gelu", |s| {
        let curve = s.choice("approximate", &[("none", GeluCurve::Erf), ("tanh", GeluCurve::Tanh)]);
        map(move |cx, x| gelu(cx, x, curve))
    }),
    ("ThresholdedRelu", |s| {
        let alpha = s.real("alpha", 1.0);
        map(move |cx, x| where_above(cx, x, alpha, x))
    }),
    ("Shrink", |s| {
        let (bias, bound) = (s.real("bias", 0.0), s.real("lambd", 0.5));
        map(move |cx, x| {
            let shrunk = binary(cx, Binary::Sub, x, &with_scalar(cx, Binary::Mul, &sign(cx, x)?, bias)?)?;
            where_above(cx, &unary(cx, Unary::Abs, x)?, bound, &shrunk)
        })
    }),
    ("Clip", |s| match s.opset {
        ..11 => clamp_op(s.real("min", f32::MIN), s.real("max", f32::MAX)),
        _ => op(|cx, c| clip(cx, c.view(0)?, [c.optional(1, Call::view)?, c.optional(2, Call::view)?])),
    }),
    ("Add", |_| binary_op(Binary::Add)),
    ("Mul", |_| binary_op(Binary::Mul)),
    ("Sub", |_| binary_op(Binary::Sub)),
    ("Div", |s| {
        binary_op(if s.input(0).is_some_and(DType::is_integer) { Binary::TruncateDiv } else { Binary::Div })
    }),
    ("Mod", |s| binary_op(if s.flag("fmod", false) { Binary::TruncateMod } else { Binary::Mod })),
    ("Pow", |_| zip(power)),
    ("Max", |_| variadic(Binary::Maximum)),
    ("Min", |_| variadic(Binary::Minimum)),
    ("Sum", |_| variadic(Binary::Add)),
    ("Mean", |_| {
        op(|cx, c| {
            combine_all(cx, Binary::Add, &c.all_views()?)?
                .map(|x| with_scalar(cx, Binary::Div, x, c.args.len() as f64))
        })
    }),
    ("Equal", |_| comparison_op(Comparison::Equal)),
    ("Less", |_| comparison_op(Comparison::Less)),
    ("LessOrEqual", |_| comparison_op(Comparison::LessEqual)),
    ("Greater", |_| comparison_op(Comparison::Greater)),
    ("GreaterOrEqual", |_| comparison_op(Comparison::GreaterEqual)),
    ("And", |_| logic_op(Logic::And)),
    ("Or", |_| logic_op(Logic::Or)),
    ("Xor", |_| comparison_op(Comparison::NotEqual)),
    ("Not", |_| predicate_op(Predicate::IsZero)),
    ("IsNaN", |_| predicate_op(Predicate::IsNan)),
    ("IsInf", |s| {
        let side = |name: &str, infinity: f64| if s.flag(name, true) { infinity } else { 0.0 };
        let (low, high) =
            (side("detect_negative", f64::NEG_INFINITY), side("detect_positive", f64::INFINITY));
        map(move |cx, x| compare::test(cx, Predicate::IsInf, &clamp(cx, x, low, high)?)).typed([DType::Bool])
    }),
    ("BitwiseAnd", |_| bitwise_op(Bitwise::And)),
    ("BitwiseOr", |_| bitwise_op(Bitwise::Or)),
    ("BitwiseXor", |_| bitwise_op(Bitwise::Xor)),
    ("BitShift", shift),
    ("BitwiseNot", |_| map(invert_bits)),
    ("Where", |s| zip(|cx, [condition, a, b]| select(cx, condition, a, b)).typed([s.input(1)])),
    ("Cast CastLike", |s| {
        s.ignore(&["saturate", "round_mode"]);
        let dtype = type_attribute(s, "to").or(s.input(1));
        s.require(dtype.is_some() || s.has("to") || s.inputs.len() == 2, || "no type".into());
        let [from, to] = [s.input(0), dtype].map(|dtype| dtype == Some(DType::String));
        s.require(from == to, || "to or from strings".into());
        cast_op(dtype.unwrap_or(DType::F32))
    }),
    ("MatMul", |_| op(|cx, c| numpy_matmul(cx, c.view(0)?, c.view(1)?))),
    ("Gemm", |s| {
        let (flags, alpha, beta) =
            (["transA", "transB"].map(|name| s.flag(name, false)), s.real("alpha", 1.0), s.real("beta", 1.0));
        op(move |cx, c| {
            let side = |at: usize| {
                let (x, mut axes) = (c.view(at)?, plain_order(c.view(at)?.rank()));
                axes[x.rank().saturating_sub(if flags[at] { 2 } else { 1 })..].reverse();
                x.transposed(&axes)
            };
            let product = scaled(cx, &numpy_matmul(cx, &side(0)?, &side(1)?)?.plain(cx)?, alpha)?;
            let bias = c.optional(2, Call::tensor)?.filter(|_| beta != 0.0);
            bias.map_or(Ok(product.clone()), |bias| {
                binary(cx, Binary::Add, &product, &scaled(cx, &bias, beta)?)
            })
        })
    }),
    ("Einsum", |s| {
        let equation = s.text("equation", "");
        op(move |cx, c| einsum(cx, &equation, &c.all_tensors()?))
    }),
    ("Range", |s| {
        s.ignore(&["stash_type"]);
        op(|_, c| range(c, false))
    }),
    ("RandomNormal RandomNormalLike", |s| random(s, Distribution::Normal)),
    ("RandomUniform RandomUniformLike", |s| random(s, Distribution::Uniform)),
];

fn variadic(function: Binary) -> Lowered {
    op(move |cx, c| combine_all(cx, function, &c.all_views()?))
}

/// A distance that is negative, or too large for the type, leaves only the sign of a right shift.
fn shift(s: &Site) -> Lowered {
    let kind = s.choice("direction", &[("LEFT", Bitwise::ShiftLeft), ("RIGHT", Bitwise::ShiftRight)]);
    zip(move |cx, [x, distance]| {
        let fits = compare::compare(
            cx,
            Comparison::Less,
            &cast(cx, distance, DType::U64)?,
            &fill(cx, &[], DType::U64, 8.0 * x.dtype().size() as f64)?,
        )?;
        let zero = number_like(cx, x, 0.0)?;
        let rest = match kind {
            Bitwise::ShiftRight => {
                binary(cx, Binary::Sub, &zero, &compare::compare(cx, Comparison::Less, x, &zero)?)?
            }
            _ => zero,
        };
        select(cx, &fits, &bitwise(cx, kind, x, distance)?, &rest)
    })
}

/// `x` times a function of it.
fn gated(gate: impl Fn(&dyn Context, &Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Lowered {
    map(move |cx, x| binary(cx, Binary::Mul, x, &gate(cx, x)?))
}

pub fn hard_sigmoid(cx: &dyn Context, x: &Tensor, alpha: f64, beta: f64) -> Result<Tensor> {
    clamp(cx, &with_scalar(cx, Binary::Add, &scaled(cx, x, alpha)?, beta)?, 0.0, 1.0)
}

/// An ELU with factors on its input, its negative outputs, and all its outputs.
fn exponential_unit(input: f64, negative: f64, output: f64) -> Lowered {
    map(move |cx, x| {
        scaled(
            cx,
            &with_scalar(cx, Binary::Prelu, &unary(cx, Unary::Elu, &scaled(cx, x, input)?)?, negative)?,
            output,
        )
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum GeluCurve {
    Erf,
    Tanh,
}

pub fn gelu(cx: &dyn Context, x: &Tensor, curve: GeluCurve) -> Result<Tensor> {
    let curve = if curve == GeluCurve::Tanh {
        let growth =
            with_scalar(cx, Binary::Add, &scaled(cx, &unary(cx, Unary::Square, x)?, 0.044_715)?, 1.0)?;
        unary(cx, Unary::Tanh, &scaled(cx, &binary(cx, Binary::Mul, &growth, x)?, FRAC_2_PI.sqrt())?)?
    } else {
        unary(cx, Unary::Erf, &scaled(cx, x, FRAC_1_SQRT_2)?)?
    };
    binary(cx, Binary::Mul, x, &with_scalar(cx, Binary::Add, &scaled(cx, &curve, 0.5)?, 0.5)?)
}

pub fn swish(alpha: f64) -> Lowered {
    gated(move |cx, x| unary(cx, Unary::Sigmoid, &scaled(cx, x, alpha)?))
}

fn where_above(cx: &dyn Context, x: &Tensor, bound: f64, value: &Tensor) -> Result<Tensor> {
    let is_above = compare::compare(cx, Comparison::Greater, x, &cx.scalar(bound as f32)?)?;
    select(cx, &is_above, value, &fill(cx, &[], value.dtype(), 0.0)?)
}

/// Exporters write the squares of a layer norm and the cubes of a GELU as powers.
fn power(cx: &dyn Context, [x, exponent]: &[Tensor; 2]) -> Result<Tensor> {
    if exponent.len() == 1 && exponent.rank() <= x.rank() {
        match cx.read(&cast(cx, exponent, DType::F64)?)?.of::<f64>()[0] {
            2.0 => return unary(cx, Unary::Square, x),
            3.0 => return binary(cx, Binary::Mul, &unary(cx, Unary::Square, x)?, x),
            _ => {}
        }
    }
    let is_mixed = x.dtype().is_integer() && !exponent.dtype().is_integer();
    binary(cx, Binary::Pow, &if is_mixed { cast(cx, x, DType::F64)? } else { x.clone() }, exponent)
}

pub fn numpy_matmul(cx: &dyn Context, a: &View, b: &View) -> Result<View> {
    with_vectors_lifted([a, b], |a, b| matmul(cx, [a, b], [false; 2]))
}

/// A vector is a row on the left and a column on the right.
pub fn with_vectors_lifted(
    [a, b]: [&View; 2],
    multiply: impl FnOnce(&View, &View) -> Result<Tensor>,
) -> Result<View> {
    let lift = |x: &View, axis: i64| if x.rank() == 1 { unsqueeze(x, &[axis]) } else { Ok(x.clone()) };
    let product = View::from(multiply(&lift(a, 0)?, &lift(b, 1)?)?);
    let added = [(a, 2), (b, 1)].into_iter().filter(|(side, _)| side.rank() == 1);
    product.squeezed(&added.map(|(_, from_end)| product.rank() - from_end).collect::<Shape>())
}

fn random(s: &Site, distribution: Distribution) -> Lowered {
    s.ignore(&["seed"]);
    let (shape, is_normal) = (s.sizes("shape"), distribution == Distribution::Normal);
    let shift = s.real(if is_normal { "mean" } else { "low" }, 0.0);
    let scale = if is_normal { s.real("scale", 1.0) } else { s.real("high", 1.0) - shift };
    let lowered = op(move |cx, c| {
        let shape = shape.clone().map_or_else(|| c.view(0).map(View::shape), Ok)?;
        with_scalar(cx, Binary::Add, &scaled(cx, &noise(cx, &shape, is_normal)?, scale)?, shift)
    });
    lowered.kind(Kind::Effect).typed([type_attribute(s, "dtype").or(s.input(0)).unwrap_or(DType::F32)])
}
