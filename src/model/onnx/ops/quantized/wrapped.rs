//! The ops that are a float op between dequantising and quantising. Elementwise ones fuse into one pass over bytes.

use super::super::find;
use super::super::prelude::*;
use crate::model::common::math::combine;
use crate::model::common::movement::concat;
use crate::model::common::quantized::{Quantized, Scaling};
use crate::model::graph::Kernel;
use crate::model::lowering::Attribute;
use crate::model::view::{align, channels_last, plain_order};
use crate::ops::quantized::convert::add;

pub const OPS: &[TableLine] = &[
    ("com.microsoft.QLinearAdd", |s| {
        let dtype = s.input(0).unwrap_or(DType::U8);
        let lowered = op(move |cx, c| {
            let (terms, target) = ([&single(c, 0)?, &single(c, 3)?], Scaling::single(c, 6, dtype)?);
            sum(cx, terms, &target)
        });
        lowered.typed([dtype])
    }),
    ("com.microsoft.QLinearMul", |s| wrapped(s, float_op(s, "Mul"), 0, 2)),
    ("com.microsoft.QLinearWhere", |s| wrapped(s, float_op(s, "Where"), 1, 2)),
    ("com.microsoft.QLinearLeakyRelu", |s| wrapped(s, float_op(s, "LeakyRelu"), 0, 1)),
    ("com.microsoft.QLinearSigmoid", |s| wrapped(s, float_op(s, "Sigmoid"), 0, 1)),
    ("com.microsoft.QLinearReduceMean", |s| wrapped(s, float_op(s, "ReduceMean"), 0, 1)),
    ("com.microsoft.QLinearAveragePool", |s| wrapped(s, pool(s, "AveragePool"), 0, 1)),
    ("com.microsoft.QLinearGlobalAveragePool", |s| wrapped(s, pool(s, "GlobalAveragePool"), 0, 1)),
    ("com.microsoft.QLinearSoftmax", |s| {
        let attributes = [("axis", Attribute::Ints(vec![s.int("axis", -1)]))].into();
        let site = Site { attributes, opset: s.int("opset", 13), ..Site::default() };
        wrapped(s, float_op(&site, "Softmax"), 0, 1)
    }),
    ("com.microsoft.QLinearConcat", |s| {
        let (axis, dtype) = (s.int("axis", 0), s.input(1).unwrap_or(DType::U8));
        let lowered = op(move |cx, c| {
            let target = Scaling::single(c, 0, dtype)?;
            let parts = (2..c.args.len())
                .step_by(3)
                .map(|first| target.quantize(cx, &single(c, first)?.dequantize(cx)?));
            concat(cx, &parts.collect::<Result<Vec<_>>>()?.iter().collect::<Vec<_>>(), axis)
        });
        lowered.typed([dtype])
    }),
];

trait FloatOp: Fn(&mut Call) -> Result<View> + Send + Sync + 'static {}

impl<F: Fn(&mut Call) -> Result<View> + Send + Sync + 'static> FloatOp for F {}

/// The standard's op of that name, with the node's attributes.
fn float_op(s: &Site, name: &str) -> impl FloatOp + use<> {
    let Some(Kernel::Op(_, translate)) = find(name).map(|lower| lower(s).kernel) else {
        unreachable!("{name} is in the table")
    };
    move |c: &mut Call| {
        c.args = translate(c)?;
        c.view(0).cloned()
    }
}

fn pool(s: &Site, name: &str) -> impl FloatOp + use<> {
    let (pool, is_channels_last) = (float_op(s, name), s.flag("channels_last", false));
    move |c: &mut Call| {
        if !is_channels_last {
            return pool(c);
        }
        let (x, order) = (c.view(0)?, channels_last(c.view(0)?.rank()));
        c.args = vec![View::new(x.in_order(c.cx, &plain_order(x.rank()))?, &order).into()];
        pool(c)?.transposed(&order)
    }
}

/// An input that its scale and its zero point follow.
fn single(c: &Call, first: usize) -> Result<Quantized> {
    let values = c.view(first)?.clone();
    Ok(Quantized { scaling: Scaling::single(c, first + 1, values.dtype())?, values })
}

/// The residual sums of a network, whose terms have one shape, have a kernel of their own.
pub fn sum(cx: &dyn Context, [a, b]: [&Quantized; 2], target: &Scaling) -> Result<View> {
    let (scalings, dtype) = ([&a.scaling, &b.scaling, target], a.values.dtype());
    let is_usual = scalings.iter().all(|scaling| scaling.is_single() && scaling.zero.dtype() == dtype);
    if !is_usual || !matches!(dtype, DType::U8 | DType::I8) || a.values.shape() != b.values.shape() {
        return target.quantize(cx, &combine(cx, Binary::Add, &a.dequantize(cx)?, &b.dequantize(cx)?)?);
    }
    let (terms, order) = align(cx, &[&a.values, &b.values])?;
    let scalings = scalings.map(|scaling| [scaling.scale.stored(), scaling.zero.stored()]);
    Ok(View::new(add(cx, [&terms[0], &terms[1]], scalings)?, &order))
}

/// The node has `plain` inputs as they are, then `count` quantised ones, and then its result's scale and zero point.
fn wrapped(s: &Site, float_op: impl FloatOp, plain: usize, count: usize) -> Lowered {
    let (dtype, end) = (s.input(plain).unwrap_or(DType::U8), plain + 3 * count);
    let lowered = op(move |cx, c| {
        let target = Scaling::single(c, end, dtype)?;
        let floats = (plain..end)
            .step_by(3)
            .map(|first| single(c, first)?.dequantize(cx))
            .collect::<Result<Vec<_>>>()?;
        c.args.truncate(plain);
        c.args.extend(floats.into_iter().map(View::into));
        target.quantize(cx, &float_op(c)?)
    });
    lowered.typed([dtype])
}
