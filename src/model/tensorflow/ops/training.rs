//! Ops from training that stay in exports: losses, and simulated quantisation.

use super::prelude::*;
use crate::kernels::math::{Binary, Unary};
use crate::model::common::math::{combine, log_softmax, reduce, sum_between};
use crate::model::common::movement::one_hot;
use crate::model::view::plain_order;
use crate::ops::elementwise::{binary, unary, with_scalar};
use crate::ops::reduce::Reduction;

pub const OPS: &[TableLine] = &[
    ("L2Loss", |_| {
        op(|cx, c| {
            let squares =
                sum_between(cx, [Some(Unary::Square), None], c.view(0)?, &plain_order(c.view(0)?.rank()))?;
            with_scalar(cx, Binary::Mul, &squares.stored().reshape(&[])?, 0.5)
        })
    }),
    ("SoftmaxCrossEntropyWithLogits", |s| cross_entropy(s, Labels::Probabilities)),
    ("SparseSoftmaxCrossEntropyWithLogits", |s| cross_entropy(s, Labels::Classes)),
    ("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", fake_quantize),
];

#[derive(PartialEq)]
enum Labels {
    Probabilities,
    Classes,
}

fn cross_entropy(s: &Site, given: Labels) -> Lowered {
    let is_sparse = given == Labels::Classes;
    let lowered = op(move |cx, c| {
        let (logs, [_, classes]) =
            (log_softmax(cx, c.view(0)?, c.view(0)?.axis(1)?)?, c.tensor(0)?.dims("the logits")?);
        let labels = if is_sparse {
            &one_hot(cx, &c.tensor(1)?, classes, -1, [&cx.scalar(0.0)?, &cx.scalar(1.0)?])?
        } else {
            c.view(1)?
        };
        let total = reduce(cx, Reduction::Sum, &combine(cx, Binary::Mul, &logs, labels)?, &[1], false)?;
        Ok([
            total.map(|x| unary(cx, Unary::Neg, x))?,
            combine(cx, Binary::Sub, &logs.map(|x| unary(cx, Unary::Exp, x))?, labels)?,
        ])
    });
    lowered.typed([s.input(0); 2])
}

fn fake_quantize(s: &Site) -> Lowered {
    let (first, last) =
        (f32::from(s.flag("narrow_range", false)), 2f32.powi(s.size("num_bits", 8).min(16) as i32) - 1.0);
    let defaults = [s.real("min", -6.0), s.real("max", 6.0)];
    op(move |cx, c| {
        let bound = |end: usize| {
            c.optional(1 + end, Call::reals).map(|given| given.unwrap_or_else(|| vec![defaults[end]]))
        };
        // The range moves a little, so that zero is one of its steps.
        let nudge = |(min, max): (f64, f64)| {
            let step = (max as f32 - min as f32) / (last - first);
            let zero = (first - min as f32 / step).round().max(first).min(last);
            [(first - zero) * step, (last - zero) * step, step]
        };
        let ranges: Vec<_> = bound(0)?.into_iter().zip(bound(1)?).map(nudge).collect();
        let shape = Shape::from_elem(ranges.len(), usize::from(ranges.len() != 1));
        let column = |at: usize| {
            cx.constant(&shape, DType::F32, &ranges.iter().map(|range| range[at]).collect::<Vec<_>>())
        };
        let (low, step, half) = (column(0)?, column(2)?, cx.scalar(0.5)?);
        let apply = |x: Tensor, steps: &[(Binary, &Tensor)]| {
            steps.iter().try_fold(x, |x, (function, by)| binary(cx, *function, &x, by))
        };
        let to_steps = [
            (Binary::Maximum, &low),
            (Binary::Minimum, &column(1)?),
            (Binary::Sub, &low),
            (Binary::Div, &step),
            (Binary::Add, &half),
        ];
        apply(
            unary(cx, Unary::Floor, &apply(c.tensor(0)?, &to_steps)?)?,
            &[(Binary::Mul, &step), (Binary::Add, &low)],
        )
    })
}
