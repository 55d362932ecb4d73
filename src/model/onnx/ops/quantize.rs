//! Quantised models. Their products run on the float kernels.

use super::math::numpy_matmul;
use super::network::Convolution;
use super::prelude::*;
use crate::model::common::math::{combine, reduce};
use crate::model::common::movement::rearrange;
use crate::model::view::plain_order;
use crate::ops::create::fill;
use crate::ops::elementwise::clamp;
use crate::ops::reduce::Reduction;

pub const OPS: &[TableLine] = &[
    ("QuantizeLinear", |s| {
        s.ignore(&["saturate"]);
        let (spread, dtype) = (spreader(s), s.input(2).or(output_type(s)).unwrap_or(DType::U8));
        op(move |cx, c| quantize(cx, c.view(0)?, &spread(c, 1)?, &spread(c, 2)?, dtype)).typed([dtype])
    }),
    ("DequantizeLinear", |s| {
        let spread = spreader(s);
        op(move |cx, c| combine(cx, Binary::Mul, &centred(cx, c.view(0)?, &spread(c, 2)?)?, &spread(c, 1)?))
            .typed([output_type(s).or(s.input(1))])
    }),
    ("DynamicQuantizeLinear", |_| {
        let lowered = op(|cx, c| {
            let (x, zero) = (c.view(0)?, View::from(cx.scalar(0.0)?));
            let extreme = |kind, function| {
                combine(cx, function, &reduce(cx, kind, x, &plain_order(x.rank()), false)?, &zero)
            };
            let (low, high) =
                (extreme(Reduction::Min, Binary::Minimum)?, extreme(Reduction::Max, Binary::Maximum)?);
            let scale = combine(cx, Binary::Sub, &high, &low)?
                .map(|range| with_scalar(cx, Binary::Div, range, 255.0))?;
            let scale =
                if cx.read(scale.stored())?.of::<f32>() == [0.0] { cx.scalar(1.0)?.into() } else { scale };
            let offset = quantize(cx, &combine(cx, Binary::Sub, &zero, &low)?, &scale, &zero, DType::U8)?;
            Ok([quantize(cx, x, &scale, &offset, DType::U8)?, scale, offset])
        });
        lowered.typed([DType::U8, DType::F32, DType::U8])
    }),
    ("MatMulInteger", |_| {
        op(|cx, c| integer_product(cx, &operand(c, 0, 2, -2)?, &operand(c, 1, 3, -1)?)).typed([DType::I32])
    }),
    ("QLinearMatMul", |s| {
        let dtype = s.input(7).unwrap_or(DType::U8);
        let lowered = op(move |cx, c| {
            let scale = combine(
                cx,
                Binary::Mul,
                &parameter(c, 1, c.view(0)?, -2)?,
                &parameter(c, 4, c.view(3)?, -1)?,
            )?;
            requantize(
                c,
                &integer_product(cx, &operand(c, 0, 2, -2)?, &operand(c, 3, 5, -1)?)?,
                &scale,
                dtype,
            )
        });
        lowered.typed([dtype])
    }),
    ("ConvInteger", |s| {
        let conv = Convolution::of(s);
        let lowered = op(move |cx, c| {
            conv.apply(cx, &operand(c, 0, 2, 1)?, &operand(c, 1, 3, 0)?, None)?
                .map(|x| unary(cx, Unary::Round, x))
        });
        lowered.typed([DType::I32])
    }),
    ("QLinearConv", |s| {
        let (conv, dtype) = (Convolution::of(s), s.input(7).unwrap_or(DType::U8));
        let lowered = op(move |cx, c| {
            let sums =
                conv.apply(cx, &operand(c, 0, 2, 1)?, &operand(c, 3, 5, 0)?, c.optional(8, Call::tensor)?)?;
            requantize(c, &sums, &combine(cx, Binary::Mul, c.view(1)?, &parameter(c, 4, &sums, 1)?)?, dtype)
        });
        lowered.typed([dtype])
    }),
];

fn output_type(s: &Site) -> Option<DType> {
    (s.int("output_dtype", 0) != 0).then(|| type_attribute(s, "output_dtype")).flatten()
}

/// A scale or a zero point, to broadcast against `x`. A vector goes along `axis`, and a missing one is zero.
fn parameter(c: &Call, index: usize, x: &View, axis: i64) -> Result<View> {
    match c.optional(index, Call::tensor)? {
        None => Ok(fill(c.cx, &[], DType::U8, 0.0)?.into()),
        Some(one) if one.len() == 1 => Ok(one.reshape(&[])?.into()),
        Some(vector) if vector.rank() == 1 => along(&vector, x.axis(axis)?, x.rank()),
        Some(full) => Ok(full.into()),
    }
}

/// [`parameter`] for the first input, with the node's axis and blocks.
fn spreader(s: &Site) -> impl Fn(&Call, usize) -> Result<View> + use<> {
    let (axis, block) = (s.int("axis", 1), s.size("block_size", 0));
    move |c, index| {
        let x = c.view(0)?;
        if block == 0 || !c.has(index) {
            return parameter(c, index, x, axis);
        }
        let (axis, blocks) = (x.axis(axis)?, c.view(index)?);
        let fits = blocks.rank() == x.rank() && blocks.shape()[axis] == x.shape()[axis].div_ceil(block);
        ensure!(fits, Shape, "shape {:?} does not have {:?} blocks of {block}", x.shape(), blocks.shape());
        rearrange(c.cx, blocks, axis, x.shape()[axis], |at| at / block)
    }
}

/// The values less their zero point, as floats.
fn centred(cx: &dyn Context, x: &View, zero: &View) -> Result<View> {
    combine(cx, Binary::Sub, &x.map(|x| float(cx, x))?, zero)
}

fn operand(c: &Call, index: usize, zero: usize, axis: i64) -> Result<View> {
    centred(c.cx, c.view(index)?, &parameter(c, zero, c.view(index)?, axis)?)
}

fn quantize(cx: &dyn Context, x: &View, scale: &View, zero: &View, dtype: DType) -> Result<View> {
    let [low, high] = dtype.integer_range();
    let steps = combine(cx, Binary::Div, x, scale)?.map(|x| unary(cx, Unary::Round, x))?;
    combine(cx, Binary::Add, &steps, zero)?.map(|x| cast(cx, &clamp(cx, x, low, high)?, dtype))
}

/// Sums in units of `scale`, in the scale and zero point of inputs 6 and 7.
fn requantize(c: &Call, sums: &View, scale: &View, dtype: DType) -> Result<View> {
    let scaled = combine(c.cx, Binary::Mul, sums, &combine(c.cx, Binary::Div, scale, c.view(6)?)?)?;
    quantize(c.cx, &scaled, &c.cx.scalar(1.0)?.into(), c.view(7)?, dtype)
}

/// The exact product of floats that hold differences of bytes.
fn integer_product(cx: &dyn Context, a: &View, b: &View) -> Result<View> {
    /// So many products of such numbers sum to less than 2^24.
    const EXACT_DEPTH: usize = 256;
    let integers = |x: &View| x.map(|x| cast(cx, x, DType::I32));
    let (shape, depth) = (a.shape(), a.shape()[a.axis(-1)?]);
    match b.shape()[..] {
        _ if depth <= EXACT_DEPTH => integers(&numpy_matmul(cx, a, b)?),
        [rows, columns] if rows == depth => {
            let part = (1..=EXACT_DEPTH).rfind(|part| depth % part == 0).unwrap_or(1);
            let left =
                a.reshaped(cx, &[a.stored().len() / depth, depth / part, part])?.transposed(&[1, 0, 2])?;
            let parts =
                integers(&numpy_matmul(cx, &left, &b.reshaped(cx, &[depth / part, part, columns])?)?)?;
            reduce(cx, Reduction::Sum, &parts, &[0], false)?
                .reshaped(cx, &[&shape[..shape.len() - 1], &[columns]].concat())
        }
        _ => numpy_matmul(cx, &integers(a)?, &integers(b)?),
    }
}
