//! Ops that pick, place, sort or count by index.

use super::prelude::*;
use crate::kernels::math::{Binary, Unary};
use crate::model::common::math::number_like;
use crate::model::common::movement::one_hot;
use crate::model::view::resolve_axis;
use crate::ops::cast::{cast, integers};
use crate::ops::compare::{Comparison, compare, select};
use crate::ops::concat::concat;
use crate::ops::create::fill;
use crate::ops::elementwise::{binary, unary};
use crate::ops::gather::{gather, gather_nd};
use crate::ops::reduce::Reduction;
use crate::ops::scatter::{bincount, diagonal, scatter_nd, scatter_rows, scatter_update};
use crate::ops::search::{nonzero, search_sorted, top_k, unique};

pub const OPS: &[TableLine] = &[
    ("Gather GatherV2", |s| {
        let batch_axes = s.int("batch_dims", 0);
        op(move |cx, c| {
            let (axis, indices) = (c.view(0)?.axis(c.optional(2, Call::int)?.unwrap_or(0))?, c.tensor(1)?);
            let batch_axes = resolve_axis(batch_axes, indices.rank() + usize::from(batch_axes >= 0))?;
            gather(cx, &c.tensor(0)?, &indices, axis, batch_axes)
        })
    }),
    ("GatherNd", |s| {
        check_index_policy(s);
        op(|cx, c| gather_nd(cx, &c.tensor(0)?, &c.tensor(1)?))
    }),
    ("ScatterNd", |s| {
        check_index_policy(s);
        op(|cx, c| scatter_nd(cx, &c.tensor(0)?, &c.tensor(1)?, &c.sizes(2)?)).typed([s.input(1)])
    }),
    ("TensorScatterUpdate", |s| scatter_into(s, None, None)),
    ("TensorScatterAdd", |s| scatter_into(s, Some(Reduction::Sum), None)),
    ("TensorScatterSub", |s| scatter_into(s, Some(Reduction::Sum), Some(Unary::Neg))),
    ("TensorScatterMax", |s| scatter_into(s, Some(Reduction::Max), None)),
    ("TensorScatterMin", |s| scatter_into(s, Some(Reduction::Min), None)),
    ("SparseToDense", |s| {
        let scatter = |cx: &dyn Context, c: &mut Call| {
            let (indices, shape) = (c.tensor(0)?, c.sizes(1)?);
            let count = indices.shape().first().copied().unwrap_or(1);
            let base = crate::model::common::movement::fill_with(cx, &shape, &c.tensor(3)?)?;
            let values = crate::ops::view::broadcast(cx, &c.tensor(2)?, &[count])?;
            scatter_update(cx, &base, &indices.reshape(&[count, shape.len()])?, &values, None)
        };
        op(scatter).typed([s.input(2)])
    }),
    ("SegmentSum UnsortedSegmentSum", |_| op(|cx, c| segments(cx, c, Reduction::Sum))),
    ("SegmentMean", |_| op(|cx, c| segments(cx, c, Reduction::Mean))),
    ("SegmentProd UnsortedSegmentProd", |_| op(|cx, c| segments(cx, c, Reduction::Prod))),
    ("SegmentMax UnsortedSegmentMax", |_| op(|cx, c| segments(cx, c, Reduction::Max))),
    ("SegmentMin UnsortedSegmentMin", |_| op(|cx, c| segments(cx, c, Reduction::Min))),
    ("DynamicPartition", |s| {
        let types = counted(s, "num_partitions", 0);
        let count = types.len();
        let partition = move |cx: &dyn Context, c: &mut Call| {
            let (x, ids) = (c.tensor(0)?, c.tensor(1)?);
            let part = |id| {
                gather_nd(
                    cx,
                    &x,
                    &nonzero(cx, &compare(cx, Comparison::Equal, &ids, &number_like(cx, &ids, id as f64)?)?)?,
                )
            };
            (0..count).map(part).collect::<Result<Vec<_>>>()
        };
        op(partition).typed(types)
    }),
    ("DynamicStitch ParallelDynamicStitch", |s| op(stitch).typed([s.input(s.inputs.len() / 2)])),
    ("OneHot", |s| {
        let axis = s.int("axis", -1);
        op(move |cx, c| one_hot(cx, &c.tensor(0)?, c.size(1)?, axis, [&c.tensor(3)?, &c.tensor(2)?]))
            .typed([s.input(2)])
    }),
    ("Diag", |_| op(|cx, c| diagonal(cx, &c.tensor(0)?))),
    ("Where", |_| op(|cx, c| nonzero(cx, &c.tensor(0)?)).typed([DType::I64])),
    ("TopKV2", |s| {
        op(|cx, c| top_k(cx, &c.tensor(0)?, c.size(1)?))
            .typed([s.input(0), index_type(s, "index_type", DType::I32)[0]])
    }),
    ("Unique UniqueV2", |s| distinct_values(s, 2)),
    ("UniqueWithCounts UniqueWithCountsV2", |s| distinct_values(s, 3)),
    ("LowerBound", |s| bound(s, Side::Left)),
    ("UpperBound", |s| bound(s, Side::Right)),
    ("Bucketize", |s| {
        let bounds = s.reals("boundaries").unwrap_or_default();
        let find = move |cx: &dyn Context, c: &mut Call| {
            let (x, bounds) = (c.tensor(0)?, cx.constant(&[1, bounds.len()], DType::F32, &bounds)?);
            search_sorted(cx, &bounds, &x.reshape(&[1, x.len()])?, true)?.reshape(x.shape())
        };
        op(find).typed([DType::I32])
    }),
    ("Bincount", |s| count_values(s, Counted::Together)),
    ("DenseBincount", |s| count_values(s, Counted::ByRow)),
];

/// `of_updates` applies first.
fn scatter_into(s: &Site, combine: Option<Reduction>, of_updates: Option<Unary>) -> Lowered {
    check_index_policy(s);

    op(move |cx, c| {
        let updates = match of_updates {
            Some(first) => unary(cx, first, &c.tensor(2)?)?,
            None => c.tensor(2)?,
        };
        scatter_update(cx, &c.tensor(0)?, &c.tensor(1)?, &updates, combine)
    })
}

/// The first `outputs` of the values, their places and their counts.
fn distinct_values(s: &Site, outputs: usize) -> Lowered {
    let distinct = |cx: &dyn Context, c: &mut Call| {
        let axis = c
            .view(0)?
            .axis(c.optional(1, Call::ints)?.and_then(|axes| axes.first().copied()).unwrap_or(0))?;
        let [values, places] = unique(cx, &c.tensor(0)?, axis)?;
        let counts = bincount(cx, &places, &fill(cx, &[0], DType::I32, 0.0)?, values.shape()[axis], false)?;
        Ok([values, places, counts])
    };
    let [index] = index_type(s, "out_idx", DType::I32);
    op(distinct).typed([s.input(0), index, index].into_iter().take(outputs))
}

#[derive(PartialEq)]
enum Side {
    Left,
    Right,
}

fn bound(s: &Site, side: Side) -> Lowered {
    let right = side == Side::Right;
    op(move |cx, c| search_sorted(cx, &c.tensor(0)?, &c.tensor(1)?, right)).typed(index_type(
        s,
        "out_type",
        DType::I32,
    ))
}

#[derive(PartialEq)]
enum Counted {
    Together,
    ByRow,
}

fn count_values(s: &Site, how: Counted) -> Lowered {
    let (is_dense, is_binary) = (how == Counted::ByRow, s.flag("binary_output", false));
    let count = move |cx: &dyn Context, c: &mut Call| {
        let x = c.tensor(0)?;
        bincount(cx, &if is_dense { x } else { x.reshape(&[x.len()])? }, &c.tensor(2)?, c.size(1)?, is_binary)
    };
    op(count).typed([s.input(2)])
}

fn count_after(cx: &dyn Context, ids: &Tensor) -> Result<usize> {
    Ok(cx.read(ids)?.of::<i32>().iter().map(|&id| i64::from(id) + 1).fold(0, i64::max) as usize)
}

/// Without a count of segments, the ids are sorted, and an empty segment's extreme is zero.
fn segments(cx: &dyn Context, c: &Call, kind: Reduction) -> Result<Tensor> {
    let (x, ids) = (c.tensor(0)?, integers(cx, &c.tensor(1)?, "the segment ids")?);
    let Some(inner) = x.shape().strip_prefix(ids.shape()) else {
        bail!(Shape, "segment ids of shape {:?} do not suit shape {:?}", ids.shape(), x.shape());
    };
    let shape = [&[c.optional(2, Call::size)?.map_or_else(|| count_after(cx, &ids), Ok)?], inner].concat();
    let [lowest, highest] = match x.dtype() {
        dtype if dtype.is_integer() => dtype.integer_range(),
        DType::F64 => [f64::MIN, f64::MAX],
        _ => [f32::MIN.into(), f32::MAX.into()],
    };
    let start = match kind {
        Reduction::Prod => 1.0,
        Reduction::Max => lowest,
        Reduction::Min => highest,
        _ => 0.0,
    };
    let combined = scatter_rows(
        cx,
        &fill(cx, &shape, x.dtype(), start)?,
        &ids,
        &x,
        Some(if kind == Reduction::Mean { Reduction::Sum } else { kind }),
    )?;
    if c.has(2) || matches!(kind, Reduction::Sum | Reduction::Prod) {
        return Ok(combined);
    }
    let zeros = fill(cx, &shape, combined.dtype(), 0.0)?;
    let counts =
        scatter_rows(cx, &zeros, &ids, &fill(cx, x.shape(), combined.dtype(), 1.0)?, Some(Reduction::Sum))?;
    let divide = if x.dtype().is_integer() { Binary::TruncateDiv } else { Binary::Div };
    let divisors = binary(cx, Binary::Maximum, &counts, &number_like(cx, &counts, 1.0)?)?;
    let result = if kind == Reduction::Mean { binary(cx, divide, &combined, &divisors)? } else { combined };
    select(cx, &cast(cx, &counts, DType::Bool)?, &result, &zeros)
}

/// The first half of the inputs are places, and the second the slices that go there.
fn stitch(cx: &dyn Context, c: &mut Call) -> Result<Tensor> {
    let all = c.all_tensors()?;
    let (indices, parts) = all.split_at(all.len() / 2);
    let inner = parts[0].shape().get(indices.first().map_or(0, Tensor::rank)..).unwrap_or_default();
    let flat = |tensors: &[Tensor]| {
        concat(cx, &tensors.iter().map(|x| x.reshape(&[x.len()])).collect::<Result<Vec<_>>>()?, 0)
    };
    let rows = integers(cx, &flat(indices)?, "the indices")?;
    let base = fill(cx, &[&[count_after(cx, &rows)?], inner].concat(), parts[0].dtype(), 0.0)?;
    scatter_rows(cx, &base, &rows, &flat(parts)?, None)
}
