//! Elementwise ops, reductions, products and random numbers.

use super::prelude::*;
use crate::kernels::math::{Binary, Unary};
use crate::model::common::equation::einsum;
use crate::model::common::math::*;
use crate::model::common::movement::{narrow, pad};
use crate::ops::cast::cast;
use crate::ops::compare::{self, Comparison, Logic, Predicate, select};
use crate::ops::elementwise::{binary, broadcast_shapes, unary, with_scalar};
use crate::ops::integer::{Bitwise, bitwise};
use crate::ops::reduce::Reduction;
use crate::ops::{complex, create};

pub const OPS: &[Entry] = &[
    (
        "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Expm1 Floor Log Log1p Neg Reciprocal Round \
         Rsqrt Selu Sigmoid Sin Sinh Softplus Sqrt Tan Tanh",
        |s| unary_op(s.namesake(&UNARY).expect("listed in both places")),
    ),
    ("Inv Rint Square", |s| {
        unary_op(s.variant(&[("Inv", Unary::Reciprocal), ("Rint", Unary::Round), ("", Unary::Square)]))
    }),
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
    ("Atan2 EluGrad Maximum Minimum Mul Pow SquaredDifference Sub FloorDiv TruncateDiv TruncateMod", |s| {
        use Binary::*;
        let all = [
            Atan2,
            EluGrad,
            Maximum,
            Minimum,
            Mul,
            Pow,
            SquaredDifference,
            Sub,
            FloorDiv,
            TruncateDiv,
            TruncateMod,
        ];
        binary_op(s.namesake(&all).expect("listed in both places"))
    }),
    ("Add AddV2", |s| {
        if s.input(0) == Some(DType::String) {
            super::text::join(String::new())
        } else {
            binary_op(Binary::Add)
        }
    }),
    ("FloorMod Mod", |s| binary_op(s.variant(&[("Floor", Binary::Mod), ("", Binary::TruncateMod)]))),
    ("Div RealDiv", |s| {
        binary_op(if s.input(0).is_some_and(DType::is_integer) { Binary::TruncateDiv } else { Binary::Div })
    }),
    ("DivNoNan MulNoNan Xdivy Xlogy", zero_where_zero),
    ("AddN", |_| op(|cx, c| combine_all(cx, Binary::Add, &c.all_views()?))),
    ("Equal NotEqual", equality),
    ("Less LessEqual Greater GreaterEqual", |s| {
        use Comparison::*;
        comparison_op(s.namesake(&[Less, LessEqual, Greater, GreaterEqual]).expect("listed in both places"))
    }),
    ("LogicalAnd LogicalOr", |s| {
        let logic = s.variant(&[("And", Logic::And), ("Or", Logic::Or)]);
        zip(move |cx, [a, b]| compare::logical(cx, logic, a, b))
    }),
    ("IsFinite IsInf IsNan LogicalNot", |s| {
        use Predicate::*;
        let predicate = s.namesake(&[IsFinite, IsInf, IsNan]).unwrap_or(IsZero);
        map(move |cx, x| compare::test(cx, predicate, x)).typed([DType::Bool])
    }),
    ("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", |s| {
        use Bitwise::*;
        let kind =
            s.variant(&[("And", And), ("Or", Or), ("Xor", Xor), ("Left", ShiftLeft), ("Right", ShiftRight)]);
        zip(move |cx, [a, b]| bitwise(cx, kind, a, b))
    }),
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
    ("All Any Max Mean Min Prod Sum", |s| {
        use Reduction::*;
        let kind = s.namesake(&[All, Any, Max, Mean, Min, Prod, Sum]).expect("listed in both places");
        let keep = s.flag("keep_dims", false);
        op(move |cx, c| reduce(cx, kind, c.view(0)?, &axes_of(c.view(0)?, &c.ints(1)?)?, keep))
    }),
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
    ("ArgMax ArgMin", |s| {
        let largest = s.op == "ArgMax";
        let find = move |cx: &dyn Context, c: &mut Call| {
            let axis = c.view(0)?.axis(c.int(1)?)?;
            arg_extreme(cx, c.view(0)?, axis, largest)?.squeezed(&[axis])
        };
        op(find).typed(index_type(s, "output_type", DType::I64))
    }),
    ("Cumsum Cumprod", |s| cumulative(s, s.variant(&[("sum", Reduction::Sum), ("", Reduction::Prod)]))),
    ("Softmax", |_| op(|cx, c| softmax(cx, c.view(0)?, c.view(0)?.axis(-1)?))),
    ("LogSoftmax", |_| op(|cx, c| log_softmax(cx, c.view(0)?, c.view(0)?.axis(-1)?))),
    ("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", |s| {
        let flags = if s.op == "MatMul" { ["transpose_a", "transpose_b"] } else { ["adj_x", "adj_y"] }
            .map(|name| s.flag(name, false));
        op(move |cx, c| matmul(cx, [c.view(0)?, c.view(1)?], flags)).typed([type_attribute(
            s,
            "Tout",
            s.input(0),
        )])
    }),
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
    ("FFT IFFT", |s| {
        let inverse = s.op == "IFFT";
        op(move |cx, c| complex::fft(cx, &c.tensor(0)?, inverse))
    }),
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

/// Python's `==` asks for a plain answer where the shapes do not broadcast.
fn equality(s: &Site) -> Lowered {
    let (is_equal, is_strict) = (s.op == "Equal", s.flag("incompatible_shape_error", true));
    let lowered = zip(move |cx, [a, b]| {
        if !is_strict && broadcast_shapes(a.shape(), b.shape()).is_err() {
            return create::fill(cx, &[], DType::Bool, u8::from(!is_equal).into());
        }
        compare::compare(cx, if is_equal { Comparison::Equal } else { Comparison::NotEqual }, a, b)
    });
    lowered.typed([DType::Bool])
}

/// The ops that give zero wherever one of their inputs is zero, whatever the other is.
fn zero_where_zero(s: &Site) -> Lowered {
    let (decider, takes_log) = (usize::from(!s.op.starts_with('X')), s.op == "Xlogy");
    let function = s.variant(&[("Div", Binary::Div), ("div", Binary::Div), ("", Binary::Mul)]);
    zip(move |cx, sides: &[Tensor; 2]| {
        let right = if takes_log { &unary(cx, Unary::Log, &sides[1])? } else { &sides[1] };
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
