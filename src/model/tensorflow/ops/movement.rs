//! Ops that describe, make or rearrange tensors.

use super::prelude::*;
use crate::model::call::{size, sizes};
use crate::model::common::math::axes_of;
use crate::model::common::movement::*;
use crate::model::lowering::identity;
use crate::model::tensorflow::values::UNKNOWN_RANK;
use crate::model::view::resolve_axis;
use crate::ops::concat::stack;
use crate::ops::create::{broadcast_args, fill};
use crate::ops::pad::mirror_pad;
use crate::ops::view::{batch_to_space, broadcast, depth_to_space, reverse, space_to_batch, tile};

pub const OPS: &[TableLine] = &[
    ("StopGradient PreventGradient Snapshot PlaceholderWithDefault", |_| identity()),
    ("EnsureShape", ensure_shape),
    ("IdentityN", |s| identity().typed(s.inputs.clone())),
    ("NoOp PrintV2 DisableCopyOnRead", |_| op(|_, _| Ok(())).typed::<DType>([])),
    ("Assert", |_| op(assert).kind(Kind::Effect).typed::<DType>([])),
    ("Shape", |s| {
        op(|cx, c| int_vector(cx, &c.view(0)?.shape())).typed(index_type(s, "out_type", DType::I32))
    }),
    ("ShapeN", |s| {
        let shapes =
            op(|cx, c| c.all_views()?.iter().map(|x| int_vector(cx, &x.shape())).collect::<Result<Vec<_>>>());
        shapes.typed(index_type(s, "out_type", DType::I32).repeat(s.inputs.len()))
    }),
    ("Size", |s| {
        op(|cx, c| int_tensor(cx, &[], [c.view(0)?.stored().len()])).typed(index_type(
            s,
            "out_type",
            DType::I32,
        ))
    }),
    ("Rank", |_| op(|cx, c| int_tensor(cx, &[], [c.view(0)?.rank()])).typed([DType::I32])),
    ("BroadcastArgs", |_| op(|cx, c| broadcast_args(cx, &c.tensor(0)?, &c.tensor(1)?))),
    ("Fill", |s| op(|cx, c| fill_with(cx, &c.sizes(0)?, &c.tensor(1)?)).typed([s.input(1)])),
    ("ZerosLike", |_| fill_like(0.0)),
    ("OnesLike", |_| fill_like(1.0)),
    ("Reshape", |_| op(|cx, c| c.view(0)?.reshaped(cx, &infer_shape(&c.view(0)?.shape(), &c.ints(1)?)?))),
    ("ExpandDims", |_| op(|_, c| unsqueeze(c.view(0)?, &[c.int(1)?]))),
    ("Squeeze", |s| {
        let axes = s.ints("squeeze_dims").unwrap_or_default();
        op(move |_, c| squeeze(c.view(0)?, &axes))
    }),
    ("Transpose", |_| op(|_, c| c.view(0)?.transposed(&axes_of(c.view(0)?, &c.ints(1)?)?))),
    ("BroadcastTo", |_| op(|cx, c| broadcast(cx, &c.tensor(0)?, &c.sizes(1)?))),
    ("Tile", |_| op(|cx, c| tile(cx, &c.tensor(0)?, &c.sizes(1)?))),
    ("ReverseV2", |_| op(|cx, c| reverse(cx, &c.tensor(0)?, &axes_of(c.view(0)?, &c.ints(1)?)?))),
    ("ReverseSequence", |s| {
        let (batch, time) = (s.int("batch_dim", 0), s.int("seq_dim", 1));
        op(move |cx, c| reverse_sequences(cx, c.view(0)?, &c.sizes(1)?, batch, time))
    }),
    ("Roll", |_| op(roll)),
    ("ConcatV2", |_| {
        op(|cx, c| {
            let last = c.args.len().saturating_sub(1);
            concat(cx, &c.views(0..last)?, c.int(last)?)
        })
    }),
    ("Concat", |s| op(|cx, c| concat(cx, &c.views(1..c.args.len())?, c.int(0)?)).typed([s.input(1)])),
    ("Pack", |s| {
        let axis = s.int("axis", 0);
        op(move |cx, c| stack(cx, &c.all_tensors()?, resolve_axis(axis, c.view(0)?.rank() + 1)?))
    }),
    ("Unpack", |s| {
        let (axis, types) = (s.int("axis", 0), counted(s, "num", 0));
        let count = types.len();
        let unpack = move |cx: &dyn Context, c: &mut Call| {
            let (x, axis) = (c.view(0)?, c.view(0)?.axis(axis)?);
            ensure!(
                x.shape()[axis] == count,
                Shape,
                "axis {axis} of shape {:?} is not {count} long",
                x.shape()
            );
            unstack(cx, x, axis)
        };
        op(unpack).typed(types)
    }),
    ("Split", |s| {
        let types = counted(s, "num_split", 1);
        let count = types.len().max(1);
        let cut = move |cx: &dyn Context, c: &mut Call| {
            let (x, axis) = (c.view(1)?, c.view(1)?.axis(c.int(0)?)?);
            split(cx, x, axis, &vec![x.shape()[axis] / count; count])
        };
        op(cut).typed(types)
    }),
    ("SplitV", |s| op(split_by_sizes).typed(counted(s, "num_split", 0))),
    ("Slice", |_| op(slice)),
    ("StridedSlice", strided_slice),
    ("Pad PadV2", |_| op(|cx, c| pad(cx, c.view(0)?, &c.margins(1)?, c.optional(2, Call::tensor)?))),
    ("MirrorPad", |s| {
        let symmetric = s.choice("mode", &[("REFLECT", false), ("SYMMETRIC", true)]);
        op(move |cx, c| mirror_pad(cx, &c.tensor(0)?, &c.margins(1)?, symmetric))
    }),
    ("SpaceToBatchND", |_| op(|cx, c| space_to_batch(cx, &c.tensor(0)?, &c.sizes(1)?, &c.margins(2)?))),
    ("BatchToSpaceND", |_| op(|cx, c| batch_to_space(cx, &c.tensor(0)?, &c.sizes(1)?, &c.margins(2)?))),
    ("DepthToSpace", |s| move_blocks(s, depth_to_space)),
    ("SpaceToDepth", |s| move_blocks(s, space_to_depth)),
    ("MatrixBandPart", |_| {
        op(|cx, c| {
            let [below, above] = [c.int(1)?, c.int(2)?].map(|width| if width < 0 { i64::MAX } else { width });
            keep_band(cx, &c.tensor(0)?, -below..=above)
        })
    }),
    ("MatrixDiag MatrixDiagV2 MatrixDiagV3", |_| op(matrix_diagonal)),
    ("Bitcast", bitcast),
];

fn fill_like(value: f64) -> Lowered {
    op(move |cx, c| c.view(0)?.map(|x| fill(cx, x.shape(), x.dtype(), value)))
}

fn move_blocks(s: &Site, rearrange: fn(&dyn Context, &Tensor, usize) -> Result<Tensor>) -> Lowered {
    let order = s.choice("data_format", &[("NHWC", [0, 1, 2, 3]), ("NCHW", [0, 2, 3, 1])]);
    let block = s.size("block_size", 0);
    op(move |cx, c| c.view(0)?.map_in(cx, &order, |x| rearrange(cx, x, block)))
}

fn assert(_: &dyn Context, c: &mut Call) -> Result<()> {
    if c.flag(0)? {
        return Ok(());
    }
    let texts = (1..c.args.len()).filter_map(|index| c.text(index).ok());
    bail!(
        InvalidArgument,
        "assertion failed: {}",
        String::from_utf8_lossy(&texts.collect::<Vec<_>>().join(&b' '))
    )
}

fn matrix_diagonal(cx: &dyn Context, c: &mut Call) -> Result<Tensor> {
    let (x, last) = (c.view(0)?, c.view(0)?.axis(-1)?);
    let (offset, len) = (c.optional(1, Call::int)?.unwrap_or(0), x.shape()[last]);
    let [above, left] = [size(offset.saturating_neg().max(0))?, size(offset.max(0))?];
    let given =
        [c.optional(2, Call::int)?, c.optional(3, Call::int)?].map(|side| side.filter(|&side| side >= 0));
    let least = if given == [None; 2] { [len + above + left; 2] } else { [len + above, len + left] };
    let [rows, columns] = [given[0].map_or(Ok(least[0]), size)?, given[1].map_or(Ok(least[1]), size)?];
    let by_row =
        unsqueeze(&rearrange(cx, x, last, rows, |row| row.saturating_sub(above).min(len - 1))?, &[-1])?;
    let is_diagonal = keep_band(cx, &fill(cx, &[rows, columns], DType::Bool, 1.0)?, offset..=offset)?;
    let rest = c.optional(4, Call::tensor)?.map_or_else(|| fill(cx, &[], x.dtype(), 0.0), Ok)?;
    crate::ops::compare::select(cx, &is_diagonal, &by_row.plain(cx)?, &rest)
}

fn roll(cx: &dyn Context, c: &mut Call) -> Result<View> {
    c.ints(1)?.into_iter().zip(c.ints(2)?).try_fold(c.view(0)?.clone(), |x, (shift, axis)| {
        let axis = x.axis(axis)?;
        let len = x.shape()[axis];
        rearrange(cx, &x, axis, len, |at| (at + len - shift.rem_euclid(len as i64) as usize) % len)
    })
}

/// One size may be -1, for the rest.
fn split_by_sizes(cx: &dyn Context, c: &mut Call) -> Result<Vec<View>> {
    let (x, axis, listed) = (c.view(0)?, c.view(0)?.axis(c.int(2)?)?, c.ints(1)?);
    let mut parts = sizes(&listed.iter().map(|&size| if size == -1 { 0 } else { size }).collect::<Vec<_>>())?;
    if let Some(rest) = listed.iter().position(|&size| size == -1) {
        parts[rest] = x.shape()[axis].saturating_sub(parts.iter().sum());
    }
    split(cx, x, axis, &parts)
}

fn slice(cx: &dyn Context, c: &mut Call) -> Result<View> {
    let (x, begins, lens) = (c.view(0)?, c.sizes(1)?, c.ints(2)?);
    let span = |((&begin, len), whole): ((&usize, i64), usize)| {
        Ok(Span::new(begin, if len == -1 { whole.saturating_sub(begin) } else { size(len)? }))
    };
    take_spans(cx, x, &begins.iter().zip(lens).zip(x.shape()).map(span).collect::<Result<Vec<_>>>()?)
}

fn strided_slice(s: &Site) -> Lowered {
    let masks = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]
        .map(|name| s.int(name, 0));
    op(move |cx, c| {
        let (x, begins, ends, steps) = (c.view(0)?, c.ints(1)?, c.ints(2)?, c.ints(3)?);
        let (shape, count) = (x.shape(), begins.len());
        let fits = ends.len() == count && steps.len() == count && count < 64;
        ensure!(fits, InvalidArgument, "{begins:?}, {ends:?} and {steps:?} are not a slice");
        let flags = |index: usize| masks.map(|mask| mask >> index & 1 == 1);
        let (mut spans, mut result) = (Span::whole(x), Shape::new());
        let mut axis = 0;
        for index in 0..count {
            let [open_begin, open_end, is_ellipsis, is_new, is_dropped] = flags(index);
            if is_ellipsis {
                let later = (index + 1..count).filter(|&later| !flags(later)[3]).count();
                let skipped = shape.len().saturating_sub(axis + later);
                result.extend_from_slice(&shape[axis..axis + skipped]);
                axis += skipped;
                continue;
            }
            if is_new {
                result.push(1);
                continue;
            }
            ensure!(axis < shape.len(), Shape, "a slice of {count} axes does not suit shape {shape:?}");
            spans[axis] = if is_dropped {
                let Ok(at) = resolve_axis(begins[index], shape[axis]) else {
                    bail!(OutOfRange, "index {} is outside axis {axis} of shape {shape:?}", begins[index]);
                };
                Span::new(at, 1)
            } else {
                let bound = |is_open: bool, at: i64| (!is_open).then_some(at);
                Span::between(
                    shape[axis],
                    bound(open_begin, begins[index]),
                    bound(open_end, ends[index]),
                    steps[index],
                )?
            };
            result.extend((!is_dropped).then_some(spans[axis].len));
            axis += 1;
        }
        result.extend_from_slice(&shape[axis..]);
        take_spans(cx, x, &spans)?.plain(cx)?.reshape(&result)
    })
}

/// A narrower type adds an axis, and a wider one takes the last away.
fn bitcast(s: &Site) -> Lowered {
    let [from, to] =
        [s.input(0), type_attribute(s, "type", None)].map(|dtype| dtype.unwrap_or(DType::String));
    s.require(from != DType::String && !matches!(to, DType::String | DType::Bool), || {
        format!("{from} to {to}")
    });
    let reinterpret = move |cx: &dyn Context, c: &mut Call| {
        let x = crate::ops::cast::cast(cx, &c.tensor(0)?, from)?;
        let mut shape = Shape::from(x.shape());
        shape.truncate(x.rank().saturating_sub(usize::from(to.size() > from.size())));
        shape.extend((to.size() < from.size()).then(|| from.size() / to.size()));
        let fits = crate::tensor::element_count(&shape)? * to.size() == x.value().bytes();
        ensure!(fits, Model, "a {from} tensor of shape {:?} is not made of whole {to} values", x.shape());
        cx.constant::<u8>(&shape, to, cx.read(&x)?.of())
    };
    op(reinterpret).typed([to])
}

fn ensure_shape(s: &Site) -> Lowered {
    let Some(wanted) = s.ints("shape").filter(|wanted| *wanted != [UNKNOWN_RANK]) else { return identity() };
    op(move |_, c| {
        let shape = c.view(0)?.shape();
        let fits = shape.len() == wanted.len()
            && shape.iter().zip(&wanted).all(|(&size, &wanted)| wanted < 0 || wanted == size as i64);
        ensure!(fits, Shape, "shape {shape:?} is not compatible with the expected shape {wanted:?}");
        c.view(0).cloned()
    })
}
