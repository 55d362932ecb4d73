//! Normalisation layers, and dropout.

use super::movement::chosen_axes;
use super::prelude::*;
use crate::model::common::math::{combine, normalize_channels, reduce, sum_between};
use crate::model::view::channels_last;
use crate::ops::create::fill;
use crate::ops::elementwise::clamp;
use crate::ops::normalize::LocalResponse;
use crate::ops::reduce::Reduction;

pub const OPS: &[TableLine] = &[
    ("BatchNormalization", |s| {
        s.ignore(&["momentum", "is_test"]);
        s.require(!s.flag("training_mode", false), || "training_mode".into());
        s.require(s.flag("spatial", true), || "spatial = 0".into());
        let epsilon = s.real("epsilon", 1e-5);
        op(move |cx, c| {
            let (x, statistics) = (c.view(0)?, [&c.tensor(3)?, &c.tensor(4)?, &c.tensor(1)?, &c.tensor(2)?]);
            x.map_in(cx, &channels_last(x.rank()), |x| normalize_channels(cx, x, statistics, epsilon))
        })
    }),
    ("InstanceNormalization GroupNormalization", groups),
    ("LayerNormalization", |s| layer(s, Centre::Mean)),
    ("RMSNormalization SimplifiedLayerNormalization", |s| layer(s, Centre::Zero)),
    ("MeanVarianceNormalization", |s| {
        let (axes, epsilon) = (s.ints("axes").unwrap_or_else(|| vec![0, 2, 3]), s.real("epsilon", 1e-9));
        op(move |cx, c| {
            let x = c.view(0)?;
            let [centred, _, variance] =
                moments(cx, x, &chosen_axes(x, Some(&axes[..]).filter(|axes| !axes.is_empty()))?, true)?;
            combine(
                cx,
                Binary::Div,
                &centred,
                &variance.map(|x| with_scalar(cx, Binary::Add, &unary(cx, Unary::Sqrt, x)?, epsilon))?,
            )
        })
    }),
    ("LpNormalization", |s| {
        let (axis, p) = (s.int("axis", -1), s.int("p", 2));
        s.require(matches!(p, 1 | 2), || format!("p = {p}"));
        let functions =
            if p == 1 { [Some(Unary::Abs), None] } else { [Some(Unary::Square), Some(Unary::Sqrt)] };
        op(move |cx, c| {
            let norm = sum_between(cx, functions, c.view(0)?, &[c.view(0)?.axis(axis)?])?;
            combine(
                cx,
                Binary::Div,
                c.view(0)?,
                &norm.map(|norm| clamp(cx, norm, f32::MIN_POSITIVE.into(), f64::INFINITY))?,
            )
        })
    }),
    ("LRN", |s| {
        let size = s.size("size", 0);
        s.require(size % 2 == 1, || format!("size = {size}"));
        let alpha = s.real("alpha", 1e-4) / size as f64;
        let rule =
            LocalResponse { radius: size / 2, bias: s.real("bias", 1.0), alpha, beta: s.real("beta", 0.75) };
        op(move |cx, c| c.view(0)?.map_in(cx, &channels_last(c.view(0)?.rank()), |x| rule.apply(cx, x)))
    }),
    ("Dropout", |s| {
        s.ignore(&["ratio", "seed", "is_test"]);
        let mask = if s.opset < 10 { s.input(0) } else { Some(DType::Bool) };
        let lowered = op(|cx, c| {
            let drops = c.optional(2, Call::flag)? == Some(true) && c.optional(1, Call::real)? != Some(0.0);
            ensure!(!drops, Unsupported, "Dropout (training_mode) is not supported");
            Ok([c.view(0)?.clone(), fill(cx, &c.view(0)?.shape(), DType::Bool, 1.0)?.into()])
        });
        lowered.typed([s.input(0), mask])
    }),
];

/// What a normalisation measures the spread from.
#[derive(Clone, Copy, PartialEq)]
pub enum Centre {
    Mean,
    Zero,
}

fn layer(s: &Site, centre: Centre) -> Lowered {
    let (axis, epsilon) = (s.int("axis", -1), s.real("epsilon", 1e-5));
    let statistic = type_attribute(s, "stash_type").or(Some(DType::F32));
    let lowered = op(move |cx, c| {
        let weights = (c.view(1)?, c.optional(2, Call::view)?);
        let [y, mean, factor] = layer_norm(cx, c.view(0)?, weights, axis, epsilon, centre)?;
        Ok(if centre == Centre::Mean { vec![y, mean, factor] } else { vec![y, factor] })
    });
    lowered.typed([s.input(1), statistic, statistic])
}

/// Over the axes from `axis` on: the scaled and shifted result, the mean, and the reciprocal of the deviation.
pub fn layer_norm(
    cx: &dyn Context,
    x: &View,
    (scale, shift): (&View, Option<&View>),
    axis: i64,
    epsilon: f64,
    centre: Centre,
) -> Result<[View; 3]> {
    let axes: Shape = (x.axis(axis)?..x.rank()).collect();
    let [standard, mean, factor] = standardize(cx, x, &axes, epsilon, centre == Centre::Mean)?;
    let scaled = combine(cx, Binary::Mul, &standard, scale)?;
    Ok([shift.map_or(Ok(scaled.clone()), |shift| combine(cx, Binary::Add, &scaled, shift))?, mean, factor])
}

/// Along some axes: the values, less their mean if `centres`; that mean; and the mean of their squares.
fn moments(cx: &dyn Context, x: &View, axes: &[usize], centres: bool) -> Result<[View; 3]> {
    let mean = reduce(cx, Reduction::Mean, x, axes, true)?;
    let centred = if centres { combine(cx, Binary::Sub, x, &mean)? } else { x.clone() };
    let variance = reduce(cx, Reduction::Mean, &centred.map(|x| unary(cx, Unary::Square, x))?, axes, true)?;
    Ok([centred, mean, variance])
}

/// The standard scores along some axes, the mean, and the reciprocal of the deviation.
fn standardize(cx: &dyn Context, x: &View, axes: &[usize], epsilon: f64, centres: bool) -> Result<[View; 3]> {
    let [centred, mean, variance] = moments(cx, x, axes, centres)?;
    let factor = variance
        .map(|variance| unary(cx, Unary::Rsqrt, &with_scalar(cx, Binary::Add, variance, epsilon)?))?;
    Ok([combine(cx, Binary::Mul, &centred, &factor)?, mean, factor])
}

fn groups(s: &Site) -> Lowered {
    s.ignore(&["stash_type"]);
    let (epsilon, count) = (s.real("epsilon", 1e-5), s.has("num_groups").then(|| s.size("num_groups", 0)));
    op(move |cx, c| {
        let x = c.view(0)?;
        let (shape, order) = (x.shape(), channels_last(x.rank()));
        let (channels, pixels) = (shape[x.axis(1)?], shape[2..].iter().product());
        let count = count.unwrap_or(channels);
        ensure!(count > 0 && channels % count == 0, Shape, "shape {shape:?} does not have {count} groups");
        x.map_in(cx, &order, |stored| {
            let grouped = stored.reshape(&[shape[0], pixels, count, channels / count])?;
            let standard = standardize(cx, &grouped.into(), &[1, 3], epsilon, true)?[0].plain(cx)?;
            // Before opset 21 there was one for each group, and since then one for each channel.
            let weights = |at: usize| c.tensor(at)?.reshape(&[count, c.view(at)?.stored().len() / count]);
            binary(cx, Binary::Add, &binary(cx, Binary::Mul, &standard, &weights(1)?)?, &weights(2)?)?
                .reshape(stored.shape())
        })
    })
}
