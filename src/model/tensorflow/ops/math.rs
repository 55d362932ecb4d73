//! Elementwise ops, reductions, products and random numbers.

use super::prelude::*;
use crate::kernels::math::{Binary, Unary};
use crate::model::common::equation::einsum;
use crate::model::common::math::*;
use crate::model::common::movement::{narrow, pad};
use crate::model::lowering::same_names;
use crate::ops::cast::cast;
use crate::ops::compare::{self, Comparison, Logic, Predicate, select};
use crate::ops::elementwise::{binary, broadcast_shapes, unary, with_scalar};
use crate::ops::integer::Bitwise;
use crate::ops::reduce::Reduction;
use crate::ops::{complex, create};

pub const UNARY_OPS: &[TableLine] = same_names!(unary_op(Unary::{
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Expm1 Floor Log Log1p Neg Reciprocal Round
    Rsqrt Selu Sigmoid Sin Sinh Softplus Sqrt Square Tan Tanh
}));

pub const BINARY_OPS: &[TableLine] = same_names!(binary_op(Binary::{
    Atan2 EluGrad FloorDiv Maximum Minimum Mul Pow SquaredDifference Sub TruncateDiv TruncateMod
}));

pub const OPS: &[TableLine] = &[
    ("Inv", |_| unary_op(Unary::Reciprocal)),
    ("Rint", |_| unary_op(Unary::Round)),
    ("Erfc", |_| map(crate::ops::elementwise::erfc)),
    ("Sign", |_| map(sign)),
    ("Softsign", |_| map(softsign)),
    ("Relu", |_| clamp_op(0.0, f64::INFINITY)),
    ("Relu6", |_| clamp_op(0.0, 6.0)),
    ("LeakyRelu", |s| {
        let alpha = s.real("alpha", 0.2);
        map(move |cx, x| with_scalar(cx, Binary::Prelu, x, alpha))
    }),
    ("ClipByValue", |_| op(|cx, c| clip(cx, c.view(0)?, [Some(c.view(1)?), Some(c.view(2)?)]))),
    ("Cast", |s| {
        let dtype = type_attribute(s, "DstT", None).unwrap_or(DType::F32);
        let loses_bits = matches!(
            (s.input(0), dtype),
            (Some(DType::F64), DType::F32) | (Some(DType::F64 | DType::F32), DType::F16)
        );
        s.require(!(s.flag("Truncate", false) && loses_bits), || "Truncate".into());
        cast_op(dtype)
    }),
    ("Add AddV2", |s| {
        if s.input(0) == Some(DType::String) {
            super::text::join(String::new())
        } else {
            binary_op(Binary::Add)
        }
    }),
    ("FloorMod", |_| binary_op(Binary::Mod)),
    ("Mod", |_| binary_op(Binary::TruncateMod)),
    ("Div RealDiv", |s| {
        binary_op(if s.input(0).is_some_and(DType::is_integer) { Binary::TruncateDiv } else { Binary::Div })
    }),
    ("DivNoNan", |_| zero_where_zero(1, Binary::Div, None)),
    ("MulNoNan", |_| zero_where_zero(1, Binary::Mul, None)),
    ("Xdivy", |_| zero_where_zero(0, Binary::Div, None)),
    ("Xlogy", |_| zero_where_zero(0, Binary::Mul, Some(Unary::Log))),
    ("AddN", |_| op(|cx, c| combine_all(cx, Binary::Add, &c.all_views()?))),
    ("Equal", |s| equality(s, Comparison::Equal)),
    ("NotEqual", |s| equality(s, Comparison::NotEqual)),
    ("Less", |_| comparison_op(Comparison::Less)),
    ("LessEqual", |_| comparison_op(Comparison::LessEqual)),
    ("Greater", |_| comparison_op(Comparison::Greater)),
    ("GreaterEqual", |_| comparison_op(Comparison::GreaterEqual)),
    ("LogicalAnd", |_| logic_op(Logic::And)),
    ("LogicalOr", |_| logic_op(Logic::Or)),
    ("IsFinite", |_| predicate_op(Predicate::IsFinite)),
    ("IsInf", |_| predicate_op(Predicate::IsInf)),
    ("IsNan", |_| predicate_op(Predicate::IsNan)),
    ("LogicalNot", |_| predicate_op(Predicate::IsZero)),
    ("BitwiseAnd", |_| bitwise_op(Bitwise::And)),
    ("BitwiseOr", |_| bitwise_op(Bitwise::Or)),
    ("BitwiseXor", |_| bitwise_op(Bitwise::Xor)),
    ("LeftShift", |_| bitwise_op(Bitwise::ShiftLeft)),
    ("RightShift", |_| bitwise_op(Bitwise::ShiftRight)),
    ("Invert", |_| map(invert_bits)),
    ("SelectV2", |s| zip(|cx, [condition, a, b]| select(cx, condition, a, b)).typed([s.input(1)])),
    ("Select", |s| {
        // A vector of conditions chooses whole rows.
        let choose = |cx: &dyn Context, c: &mut Call| {
            let (condition, then) = (c.tensor(0)?, c.tensor(1)?);
            let mut shape = Shape::from(condition.shape());
            shape.resize(then.rank().max(shape.len()), 1);
            select(cx, &condition.reshape(&shape)?, &then, &c.tensor(2)?)
        };
        op(choose).typed([s.input(1)])
    }),
    ("All", |s| reduction(s, Reduction::All)),
    ("Any", |s| reduction(s, Reduction::Any)),
    ("Max", |s| reduction(s, Reduction::Max)),
    ("Mean", |s| reduction(s, Reduction::Mean)),
    ("Min", |s| reduction(s, Reduction::Min)),
    ("Prod", |s| reduction(s, Reduction::Prod)),
    ("Sum", |s| reduction(s, Reduction::Sum)),
    ("EuclideanNorm", |s| {
        let keep = s.flag("keep_dims", false);
        op(move |cx, c| {
            let axes = axes_of(c.view(0)?, &c.ints(1)?)?;
            sum_between(cx, [Some(Unary::Square), Some(Unary::Sqrt)], c.view(0)?, &axes)?.squeezed(if keep {
                &[]
            } else {
                &axes
            })
        })
    }),
    ("ArgMax", |s| place_of(s, Reduction::Max)),
    ("ArgMin", |s| place_of(s, Reduction::Min)),
    ("Cumsum", |s| cumulative(s, Reduction::Sum)),
    ("Cumprod", |s| cumulative(s, Reduction::Prod)),
    ("Softmax", |_| op(|cx, c| softmax(cx, c.view(0)?, c.view(0)?.axis(-1)?))),
    ("LogSoftmax", |_| op(|cx, c| log_softmax(cx, c.view(0)?, c.view(0)?.axis(-1)?))),
    ("MatMul", |s| product(s, ["transpose_a", "transpose_b"])),
    ("BatchMatMul BatchMatMulV2 BatchMatMulV3", |s| product(s, ["adj_x", "adj_y"])),
    ("Einsum", |s| {
        let equation = s.text("equation", "");
        op(move |cx, c| einsum(cx, &equation, &c.all_tensors()?))
    }),
    ("Range", |_| op(|_, c| range(c, true))),
    ("LinSpace", |_| {
        op(|cx, c| {
            let (start, stop, count) = (c.real(0)?, c.real(1)?, c.size(2)?);
            create::sequence(cx, count, DType::F64, start, (stop - start) / (count.max(2) - 1) as f64)
        })
    }),
    ("Complex", |_| {
        zip(|cx, [real, imaginary]| complex::complex(cx, real, imaginary)).typed([DType::Complex64])
    }),
    ("Real", |_| map(complex::real).typed([DType::F32])),
    ("Imag", |_| map(complex::imaginary).typed([DType::F32])),
    ("ComplexAbs", |_| unary_op(Unary::Abs).typed([DType::F32])),
    ("Conj", |_| {
        map(|cx, x| {
            complex::complex(cx, &complex::real(cx, x)?, &unary(cx, Unary::Neg, &complex::imaginary(cx, x)?)?)
        })
    }),
    ("FFT", |_| op(|cx, c| complex::fft(cx, &c.tensor(0)?, false))),
    ("IFFT", |_| op(|cx, c| complex::fft(cx, &c.tensor(0)?, true))),
    ("RFFT", |s| op(real_fft).typed([type_attribute(s, "Tcomplex", Some(DType::Complex64))])),
    ("IRFFT", |s| op(inverse_real_fft).typed([type_attribute(s, "Treal", Some(DType::F32))])),
    ("CheckNumerics", |s| {
        let message = s.text("message", "");
        op(move |cx, c| {
            let finite = compare::test(cx, Predicate::IsFinite, c.view(0)?.stored())?;
            ensure!(
                !cx.read(&finite)?.of::<u8>().contains(&0),
                InvalidArgument,
                "{message}: a value is not finite"
            );
            c.view(0).cloned()
        })
    }),
];

/// `flags` names the attributes that transpose the two sides.
fn product(s: &Site, flags: [&str; 2]) -> Lowered {
    let flags = flags.map(|name| s.flag(name, false));
    op(move |cx, c| matmul(cx, [c.view(0)?, c.view(1)?], flags)).typed([type_attribute(
        s,
        "Tout",
        s.input(0),
    )])
}

fn place_of(s: &Site, extreme: Reduction) -> Lowered {
    let largest = extreme == Reduction::Max;
    let find = move |cx: &dyn Context, c: &mut Call| {
        let axis = c.view(0)?.axis(c.int(1)?)?;
        arg_extreme(cx, c.view(0)?, axis, largest)?.squeezed(&[axis])
    };
    op(find).typed(index_type(s, "output_type", DType::I64))
}

fn reduction(s: &Site, kind: Reduction) -> Lowered {
    let keep = s.flag("keep_dims", false);
    op(move |cx, c| reduce(cx, kind, c.view(0)?, &axes_of(c.view(0)?, &c.ints(1)?)?, keep))
}

/// Python's `==` asks for a plain answer where the shapes do not broadcast.
fn equality(s: &Site, comparison: Comparison) -> Lowered {
    let is_strict = s.flag("incompatible_shape_error", true);
    let lowered = zip(move |cx, [a, b]| {
        if !is_strict && broadcast_shapes(a.shape(), b.shape()).is_err() {
            return create::fill(cx, &[], DType::Bool, u8::from(comparison == Comparison::NotEqual).into());
        }
        compare::compare(cx, comparison, a, b)
    });
    lowered.typed([DType::Bool])
}

/// Gives zero wherever input number `decider` is zero, whatever the other is. `of_right` applies first.
fn zero_where_zero(decider: usize, function: Binary, of_right: Option<Unary>) -> Lowered {
    zip(move |cx, sides: &[Tensor; 2]| {
        let right = match of_right {
            Some(first) => &unary(cx, first, &sides[1])?,
            None => &sides[1],
        };
        let result = binary(cx, function, &sides[0], right)?;
        select(cx, &cast(cx, &sides[decider], DType::Bool)?, &result, &number_like(cx, &result, 0.0)?)
    })
}

/// The first input, cut or padded to `len` along its last axis.
fn fitted(c: &Call, len: usize) -> Result<Tensor> {
    let x = c.view(0)?;
    let (last, mut amounts) = (x.axis(-1)?, vec![[0, 0]; x.rank()]);
    amounts[last][1] = len.saturating_sub(x.shape()[last]);
    narrow(c.cx, &pad(c.cx, x, &amounts, None)?, last, 0, len)?.plain(c.cx)
}

fn real_fft(cx: &dyn Context, c: &mut Call) -> Result<View> {
    let (len, last) = (c.size(1)?, c.view(0)?.axis(-1)?);
    narrow(cx, &complex::fft(cx, &fitted(c, len)?, false)?.into(), last, 0, len / 2 + 1)
}

/// The bins that are left out mirror the others, so those that have a mirror image count twice.
fn inverse_real_fft(cx: &dyn Context, c: &mut Call) -> Result<Tensor> {
    let len = c.size(1)?;
    let counts = cx.build(&[len], DType::F32, |out: &mut [f32]| {
        out.iter_mut().enumerate().for_each(|(bin, out)| {
            *out = f32::from(2 * bin <= len) + f32::from((1..len).contains(&(2 * bin)))
        });
        Ok(())
    })?;
    complex::real(cx, &complex::fft(cx, &binary(cx, Binary::Mul, &fitted(c, len)?, &counts)?, true)?)
}
