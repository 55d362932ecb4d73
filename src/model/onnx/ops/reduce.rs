//! Ops that sum up, rank or score along axes.

use super::prelude::*;
use super::select::gather_elements;
use crate::model::common::math::{
    arg_extreme, axes_of, combine, cumulative, invert_bits, log_softmax, number_like, reduce, softmax,
    sum_between,
};
use crate::model::common::movement::one_hot;
use crate::model::view::{axis_last, plain_order};
use crate::ops::compare::{Comparison, Predicate, compare, select, test};
use crate::ops::gather::{gather, take};
use crate::ops::reduce::Reduction;
use crate::ops::search::top_k;
use crate::ops::view::reverse;

pub const OPS: &[TableLine] = &[
    ("ReduceSum", |s| reduction(s, Reduction::Sum)),
    ("ReduceMean", |s| reduction(s, Reduction::Mean)),
    ("ReduceProd", |s| reduction(s, Reduction::Prod)),
    ("ReduceMax", |s| reduction(s, Reduction::Max)),
    ("ReduceMin", |s| reduction(s, Reduction::Min)),
    ("ReduceL1", |s| over_axes(s, |cx, x, axes| sum_between(cx, [Some(Unary::Abs), None], x, axes))),
    ("ReduceL2", |s| {
        over_axes(s, |cx, x, axes| sum_between(cx, [Some(Unary::Square), Some(Unary::Sqrt)], x, axes))
    }),
    ("ReduceSumSquare", |s| {
        over_axes(s, |cx, x, axes| sum_between(cx, [Some(Unary::Square), None], x, axes))
    }),
    ("ReduceLogSum", |s| over_axes(s, |cx, x, axes| sum_between(cx, [None, Some(Unary::Log)], x, axes))),
    ("ReduceLogSumExp", |s| {
        over_axes(s, |cx, x, axes| {
            let finite = |top: &Tensor| {
                select(cx, &test(cx, Predicate::IsFinite, top)?, top, &number_like(cx, top, 0.0)?)
            };
            let top = reduce(cx, Reduction::Max, x, axes, true)?.map(finite)?;
            let rest = sum_between(
                cx,
                [Some(Unary::Exp), Some(Unary::Log)],
                &combine(cx, Binary::Sub, x, &top)?,
                axes,
            )?;
            combine(cx, Binary::Add, &rest, &top)
        })
    }),
    ("ArgMax", |s| place_of(s, Reduction::Max)),
    ("ArgMin", |s| place_of(s, Reduction::Min)),
    ("CumSum", |s| cumulative(s, Reduction::Sum)),
    ("CumProd", |s| cumulative(s, Reduction::Prod)),
    ("Softmax", |s| along_axis(s, softmax)),
    ("LogSoftmax", |s| along_axis(s, log_softmax)),
    ("Hardmax", |s| along_axis(s, hardmax)),
    ("TopK", |s| {
        s.ignore(&["sorted"]);
        let (axis, largest, k) = (s.int("axis", -1), s.flag("largest", true), s.size("k", 0));
        let best = move |cx: &dyn Context, c: &mut Call| {
            let order = axis_last(c.view(0)?.rank(), c.view(0)?.axis(axis)?);
            let (x, last) = (c.view(0)?.in_order(cx, &order)?, order.len() - 1);
            let keys = match (largest, x.dtype().is_integer()) {
                (true, _) => x.clone(),
                (false, true) => invert_bits(cx, &x)?,
                (false, false) => unary(cx, Unary::Neg, &x)?,
            };
            let [_, indices] = top_k(cx, &keys, c.optional(1, Call::size)?.unwrap_or(k))?;
            Ok([take(cx, &x, &indices, last, last)?, indices].map(|result| View::new(result, &order)))
        };
        op(best).typed([s.input(0), Some(DType::I64)])
    }),
    ("NegativeLogLikelihoodLoss", |s| loss(s, Scores::LogProbabilities)),
    ("SoftmaxCrossEntropyLoss", |s| loss(s, Scores::Logits)),
];

fn along_axis(s: &Site, function: fn(&dyn Context, &View, usize) -> Result<View>) -> Lowered {
    // They once worked on all the axes from the given one on.
    let flattens = s.opset < 13;
    let axis = s.int("axis", if flattens { 1 } else { -1 });
    op(move |cx, c| {
        let (x, axis) = (c.view(0)?, c.view(0)?.axis(axis)?);
        if !flattens || x.shape()[axis + 1..].iter().all(|&size| size == 1) {
            return function(cx, x, axis);
        }
        let [outer, len, inner] = c.tensor(0)?.around(axis)?;
        let rows = function(cx, &c.tensor(0)?.reshape(&[outer, len * inner])?.into(), 1)?;
        Ok(rows.plain(cx)?.reshape(&x.shape())?.into())
    })
}

fn place_of(s: &Site, extreme: Reduction) -> Lowered {
    let (largest, axis) = (extreme == Reduction::Max, s.int("axis", 0));
    let (keep, takes_last) = (s.flag("keepdims", true), s.flag("select_last_index", false));
    let find = move |cx: &dyn Context, c: &mut Call| {
        let (x, axis) = (c.view(0)?, c.view(0)?.axis(axis)?);
        let found = if takes_last {
            let from_end = arg_extreme(
                cx,
                &x.map(|stored| reverse(cx, stored, &[x.stored_axis(axis)]))?,
                axis,
                largest,
            )?;
            from_end
                .map(|at| binary(cx, Binary::Sub, &number_like(cx, at, x.shape()[axis] as f64 - 1.0)?, at))?
        } else {
            arg_extreme(cx, x, axis, largest)?
        };
        if keep { Ok(found) } else { found.squeezed(&[axis]) }
    };
    op(find).typed([DType::I64])
}

fn reduction(s: &Site, kind: Reduction) -> Lowered {
    over_axes(s, move |cx, x, axes| reduce(cx, kind, x, axes, true))
}

/// `function` keeps the axes that it reduces.
fn over_axes(
    s: &Site,
    function: impl Fn(&dyn Context, &View, &[usize]) -> Result<View> + Send + Sync + 'static,
) -> Lowered {
    let (axes, keep, none_is_none) =
        (int_list(s, "axes", 1), s.flag("keepdims", true), s.flag("noop_with_empty_axes", false));
    op(move |cx, c| {
        let (x, axes) = (c.view(0)?, axes(c)?.unwrap_or_default());
        let axes = if axes.is_empty() && !none_is_none { plain_order(x.rank()) } else { axes_of(x, &axes)? };
        let result = function(cx, x, &axes)?;
        if keep { Ok(result) } else { result.squeezed(&axes) }
    })
}

fn hardmax(cx: &dyn Context, x: &View, axis: usize) -> Result<View> {
    let winners = arg_extreme(cx, x, axis, true)?.squeezed(&[axis])?.plain(cx)?;
    one_hot(cx, &winners, x.shape()[axis], axis as i64, [&cx.scalar(0.0)?, &cx.scalar(1.0)?])
}

#[derive(PartialEq)]
enum Scores {
    Logits,
    LogProbabilities,
}

fn loss(s: &Site, given: Scores) -> Lowered {
    let (takes_logits, ignored) = (given == Scores::Logits, s.maybe_int("ignore_index"));
    let summary = s.choice("reduction", &[("mean", Some(true)), ("sum", Some(false)), ("none", None)]);
    let lowered = op(move |cx, c| {
        let classes = c.view(0)?.axis(1)?;
        let scores = if takes_logits { log_softmax(cx, c.view(0)?, classes)? } else { c.view(0)?.clone() };
        let (labels, zero) = (cast(cx, &c.tensor(1)?, DType::I64)?, number_like(cx, scores.stored(), 0.0)?);
        let counts = compare(
            cx,
            Comparison::NotEqual,
            &labels,
            &cx.constant(&[], DType::I64, &[ignored.unwrap_or(i64::MIN)])?,
        )?;
        let labels = binary(cx, Binary::Mul, &labels, &counts)?;
        let weights = c.optional(2, |c, at| gather(cx, &c.tensor(at)?, &labels, 0, 0))?;
        let weights = select(cx, &counts, &weights.map_or_else(|| cx.scalar(1.0), Ok)?, &zero)?;
        let places = crate::model::common::movement::unsqueeze(&labels.clone().into(), &[1])?.plain(cx)?;
        let picked = gather_elements(cx, &scores.plain(cx)?, &places, classes)?.reshape(labels.shape())?;
        let losses = select(
            cx,
            &counts,
            &binary(cx, Binary::Mul, &unary(cx, Unary::Neg, &picked)?, &weights)?,
            &zero,
        )?;
        let total = |x: Tensor| reduce(cx, Reduction::Sum, &x.into(), &plain_order(labels.rank()), false);
        let loss = match summary {
            Some(true) => combine(cx, Binary::Div, &total(losses)?, &total(weights)?)?,
            Some(false) => total(losses)?,
            None => losses.into(),
        };
        Ok([loss, scores])
    });
    lowered.typed([s.input(0); 2])
}
