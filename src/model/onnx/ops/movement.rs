//! Ops that make, reshape, cut or join tensors.

use super::prelude::*;
use crate::model::call::{size, sizes};
use crate::model::common::math::axes_of;
use crate::model::common::movement::*;
use crate::model::graph::OpClass;
use crate::model::lowering::{constant, identity};
use crate::model::view::{channels_last, plain_order};
use crate::ops::create::fill;
use crate::ops::elementwise::broadcast_shapes;
use crate::ops::view::{broadcast, tile};

pub const OPS: &[TableLine] = &[
    ("Identity", |_| identity().class(OpClass::Identity)),
    ("Constant", literal),
    ("ConstantOfShape", |s| {
        let value = s.tensor("value");
        let dtype = value.as_ref().map_or(DType::F32, Tensor::dtype);
        op(move |cx, c| fill_with(cx, &c.sizes(0)?, &value.clone().map_or_else(|| cx.scalar(0.0), Ok)?))
            .typed([dtype])
    }),
    ("EyeLike", |s| {
        let offset = s.int("k", 0);
        let eye = op(move |cx, c| {
            keep_band(cx, &fill(cx, &c.view(0)?.shape(), DType::Bool, 1.0)?, offset..=offset)
        });
        eye.typed([type_attribute(s, "dtype").or(s.input(0))])
    }),
    ("Shape", |s| {
        let (start, end) = (s.maybe_int("start"), s.maybe_int("end"));
        let lowered = op(move |cx, c| {
            let shape = c.view(0)?.shape();
            let span = Span::between(shape.len(), start, end, 1)?;
            int_vector(cx, &shape[span.begin as usize..][..span.len])
        });
        lowered.typed([DType::I64]).class(OpClass::Shape)
    }),
    ("Size", |_| op(|cx, c| int_tensor(cx, &[], [c.view(0)?.stored().len()])).typed([DType::I64])),
    ("Reshape", |s| {
        let zero_copies = !s.flag("allowzero", false);
        op(move |cx, c| {
            let (old, mut new) = (c.view(0)?.shape(), c.ints(1)?);
            new.iter_mut()
                .zip(&old)
                .filter(|(new, _)| zero_copies && **new == 0)
                .for_each(|(new, &old)| *new = old as i64);
            c.view(0)?.reshaped(cx, &infer_shape(&old, &new)?)
        })
    }),
    ("Flatten", |s| {
        let axis = s.int("axis", 1);
        op(move |cx, c| {
            let (x, shape) = (c.view(0)?, c.view(0)?.shape());
            let (outer, inner) =
                shape.split_at(if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? });
            x.reshaped(cx, &[outer.iter().product(), inner.iter().product()])
        })
    }),
    ("Squeeze", |s| change_rank(s, squeeze)),
    ("Unsqueeze", |s| change_rank(s, unsqueeze)),
    ("Transpose", |s| {
        let axes = s.sizes("perm");
        op(move |_, c| {
            let x = c.view(0)?;
            x.transposed(&axes.clone().unwrap_or_else(|| (0..x.rank()).rev().collect()))
        })
    }),
    ("Concat", |s| {
        let axis = s.int("axis", 1);
        op(move |cx, c| {
            // onnxruntime leaves out what is empty, whatever its shape.
            let mut parts = c.all_views()?;
            if parts.iter().any(|part| !part.stored().is_empty()) {
                parts.retain(|part| !part.stored().is_empty());
            }
            concat(cx, &parts, axis)
        })
    }),
    ("Split", |s| {
        let (axis, given, count) = (s.int("axis", 0), int_list(s, "split", 1), s.outputs);
        s.require(s.size("num_outputs", count) == count, || {
            "num_outputs is not the number of outputs".into()
        });
        let lowered = op(move |cx, c| {
            let (x, axis) = (c.view(0)?, c.view(0)?.axis(axis)?);
            let (len, share) = (x.shape()[axis], x.shape()[axis].div_ceil(count));
            let equal = || Ok((0..count).map(|part| len.saturating_sub(part * share).min(share)).collect());
            split(
                cx,
                x,
                axis,
                &given(c)?.filter(|given| !given.is_empty()).map_or_else(equal, |given| sizes(&given))?,
            )
        });
        lowered.typed(vec![s.input(0); count])
    }),
    ("Slice", |s| {
        let lists =
            [("starts", 1), ("ends", 2), ("axes", 3), ("steps", 4)].map(|(name, at)| int_list(s, name, at));
        op(move |cx, c| {
            let (x, starts, ends) =
                (c.view(0)?, lists[0](c)?.unwrap_or_default(), lists[1](c)?.unwrap_or_default());
            let axes = axes_of(x, &lists[2](c)?.unwrap_or_else(|| (0..starts.len() as i64).collect()))?;
            let (steps, mut spans) = (lists[3](c)?.unwrap_or_else(|| vec![1; starts.len()]), Span::whole(x));
            ensure!(
                [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
                Shape,
                "starts, ends, axes and steps differ in length"
            );
            for (at, &axis) in axes.iter().enumerate() {
                let len = x.shape()[axis];
                // Exporters write the largest integer for an open end, whichever way they step.
                let end = Some(ends[at]).filter(|&end| end != i64::MAX && end != i32::MAX.into());
                // Unlike in Python, a start before the first element is the first element, backwards too.
                spans[axis] = Span::between(len, Some(starts[at].max(-(len as i64))), end, steps[at])?;
            }
            take_spans(cx, x, &spans)
        })
    }),
    ("Pad", padding),
    ("CenterCropPad", |s| {
        let axes = s.ints("axes");
        op(move |cx, c| {
            let (x, targets) = (c.view(0)?, c.sizes(1)?);
            let mut amounts = vec![[0, 0]; x.rank()];
            for (axis, target) in chosen_axes(x, axes.as_deref())?.into_iter().zip(targets) {
                let growth = target as i64 - x.shape()[axis] as i64;
                amounts[axis] = [growth / 2, growth - growth / 2];
            }
            pad_or_crop(cx, x, &amounts, None)
        })
    }),
    ("Tile", |_| {
        op(|cx, c| {
            let repeats = c.view(0)?.to_stored(&c.sizes(1)?)?;
            c.view(0)?.map(|x| tile(cx, x, &repeats))
        })
    }),
    ("Expand", |_| {
        op(|cx, c| broadcast(cx, &c.tensor(0)?, &broadcast_shapes(&c.view(0)?.shape(), &c.sizes(1)?)?))
    }),
    ("SpaceToDepth", |s| {
        let block = s.size("blocksize", 0);
        op(move |cx, c| c.view(0)?.map_in(cx, &channels_last(4), |x| space_to_depth(cx, x, block)))
    }),
    ("DepthToSpace", |s| {
        let (block, is_channel_major) =
            (s.size("blocksize", 0), s.choice("mode", &[("DCR", false), ("CRD", true)]));
        op(move |cx, c| {
            c.view(0)?.map_in(cx, &channels_last(4), |x| {
                let [batch, height, width, depth] = x.dims("the input")?;
                let (area, channels) = (block * block, depth / (block * block).max(1));
                let blocks = View::from(x.reshape(&[batch * height * width, channels, area])?);
                let x =
                    if is_channel_major { &blocks.in_order(cx, &[0, 2, 1])?.reshape(x.shape())? } else { x };
                crate::ops::view::depth_to_space(cx, x, block)
            })
        })
    }),
    ("Trilu", |s| {
        let is_upper = s.flag("upper", true);
        op(move |cx, c| {
            let offset = c.optional(1, Call::int)?.unwrap_or(0);
            keep_band(cx, &c.tensor(0)?, if is_upper { offset..=i64::MAX } else { i64::MIN..=offset })
        })
    }),
    ("ReverseSequence", |s| {
        let (batch_axis, time_axis) = (s.int("batch_axis", 1), s.int("time_axis", 0));
        op(move |cx, c| reverse_sequences(cx, c.view(0)?, &c.sizes(1)?, batch_axis, time_axis))
    }),
];

fn change_rank(s: &Site, function: fn(&View, &[i64]) -> Result<View>) -> Lowered {
    let axes = int_list(s, "axes", 1);
    op(move |_, c| function(c.view(0)?, &axes(c)?.unwrap_or_default()))
}

/// All of them by default.
pub fn chosen_axes(x: &View, axes: Option<&[i64]>) -> Result<Shape> {
    axes.map_or(Ok(plain_order(x.rank())), |axes| axes_of(x, axes))
}

fn literal(s: &Site) -> Lowered {
    if let Some(tensor) = s.tensor("value") {
        return constant(tensor);
    }
    let name = s.attributes.keys().next().copied().unwrap_or_default();
    let shape = |len: usize| Shape::from_elem(len, usize::from(name.ends_with('s') || len != 1));
    match name {
        "value_int" | "value_ints" => {
            let values = s.ints(name).unwrap_or_default();
            let shape = shape(values.len());
            op(move |cx, _| cx.constant(&shape, DType::I64, &values)).typed([DType::I64])
        }
        "value_string" | "value_strings" => {
            let values = s.texts(name).unwrap_or_default();
            let shape = shape(values.len());
            op(move |cx, c| c.strings.tensor(cx, &shape, &values)).typed([DType::String])
        }
        _ => {
            let values = s.reals("value_float").or_else(|| s.reals("value_floats")).unwrap_or_default();
            let shape = shape(values.len());
            op(move |cx, _| cx.constant(&shape, DType::F32, &values)).typed([DType::F32])
        }
    }
}

/// A negative amount cuts off.
pub fn pad_or_crop(cx: &dyn Context, x: &View, amounts: &[[i64; 2]], value: Option<Tensor>) -> Result<View> {
    let added = amounts
        .iter()
        .map(|ends| Ok([size(ends[0].max(0))?, size(ends[1].max(0))?]))
        .collect::<Result<Vec<_>>>()?;
    let mut result = pad(cx, x, &added, value)?;
    for (axis, ends) in amounts.iter().enumerate().filter(|(_, ends)| ends.iter().any(|&end| end < 0)) {
        let [before, after] =
            [size(ends[0].min(0).saturating_neg())?, size(ends[1].min(0).saturating_neg())?];
        let Some(len) = result.shape()[axis].checked_sub(before + after) else {
            bail!(Shape, "the pads {amounts:?} cut off more than shape {:?} has", x.shape());
        };
        result = narrow(cx, &result, axis, before, len)?;
    }
    Ok(result)
}

fn padding(s: &Site) -> Lowered {
    /// The element that stands for a place outside an axis of some length.
    type Rule = fn(i64, i64) -> i64;
    let rules: [(_, Option<Rule>); 4] = [
        ("constant", None),
        ("edge", Some(|at, len| at.clamp(0, len - 1))),
        ("wrap", Some(|at, len| at.rem_euclid(len))),
        ("reflect", Some(|at, len| len - 1 - (at.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs())),
    ];
    let (rule, pads, value) =
        (s.choice("mode", &rules), int_list(s, "pads", 1), s.has("value").then(|| s.real("value", 0.0)));
    op(move |cx, c| {
        let (x, pads) = (c.view(0)?, pads(c)?.unwrap_or_default());
        let (axes, mut amounts) =
            (chosen_axes(x, c.optional(3, Call::ints)?.as_deref())?, vec![[0, 0]; x.rank()]);
        ensure!(pads.len() == 2 * axes.len(), Shape, "the pads {pads:?} do not suit shape {:?}", x.shape());
        axes.iter().enumerate().for_each(|(at, &axis)| amounts[axis] = [pads[at], pads[axes.len() + at]]);
        let Some(rule) = rule else {
            let given = c.optional(2, Call::tensor)?.filter(|given| !given.is_empty());
            return pad_or_crop(
                cx,
                x,
                &amounts,
                value.map(|value| cx.scalar(value as f32)).transpose()?.or(given),
            );
        };
        let cuts: Vec<_> = amounts.iter().map(|ends| ends.map(|end| end.min(0))).collect();
        let mut result = pad_or_crop(cx, x, &cuts, None)?;
        for (axis, ends) in amounts.iter().enumerate().filter(|(_, ends)| ends.iter().any(|&end| end > 0)) {
            let (len, before, after) = (result.shape()[axis], size(ends[0].max(0))?, size(ends[1].max(0))?);
            result = rearrange(cx, &result, axis, before + len + after, |at| {
                rule(at as i64 - before as i64, len as i64) as usize
            })?;
        }
        Ok(result)
    })
}
