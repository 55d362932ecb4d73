//! Ops that pick or place by index. A negative index counts from the end.

use super::prelude::*;
use crate::model::common::movement::{gather_nd, int_tensor, int_vector, one_hot};
use crate::model::graph::OpClass;
use crate::model::item::List;
use crate::ops::cast::integers;
use crate::ops::gather::{checked, gather, locate_elements, take};
use crate::ops::nms::Suppression;
use crate::ops::reduce::Reduction;
use crate::ops::scatter::{scatter_rows, scatter_update};
use crate::ops::search::{nonzero, unique};
use crate::ops::view::transpose;

pub const OPS: &[TableLine] = &[
    ("Gather", |s| {
        let axis = s.int("axis", 0);
        op(move |cx, c| {
            let (x, axis) = (c.view(0)?, c.view(0)?.axis(axis)?);
            let indices = checked(cx, &c.tensor(1)?, x.shape()[axis], true)?;
            if indices.rank() > 1 {
                return Ok(take(cx, &x.plain(cx)?, &indices, axis, 0)?.into());
            }
            let picked = x.map(|stored| {
                take(cx, stored, &indices.reshape(&[indices.len()])?, x.stored_axis(axis), 0)
            })?;
            if indices.rank() == 0 { picked.squeezed(&[axis]) } else { Ok(picked) }
        })
    }),
    ("GatherElements", |s| {
        let axis = s.int("axis", 0);
        op(move |cx, c| gather_elements(cx, &c.tensor(0)?, &c.tensor(1)?, c.view(0)?.axis(axis)?))
            .class(OpClass::Indexing)
    }),
    ("GatherND", |s| {
        let batch_axes = s.size("batch_dims", 0);
        op(move |cx, c| gather_nd(cx, &c.tensor(0)?, &coordinates(c, batch_axes)?, batch_axes))
            .class(OpClass::Indexing)
    }),
    ("Scatter", scatter_elements),
    ("ScatterElements", |s| scatter_elements(s).class(OpClass::Indexing)),
    ("ScatterND", |s| {
        let combine = reduction(s);
        op(move |cx, c| scatter_update(cx, &c.tensor(0)?, &coordinates(c, 0)?, &c.tensor(2)?, combine))
            .class(OpClass::Indexing)
    }),
    ("OneHot", |s| {
        let axis = s.int("axis", -1);
        let lowered = op(move |cx, c| {
            let (depth, values) = (c.size(1)?, c.tensor(2)?);
            let indices = from_start(cx, &cast(cx, &c.tensor(0)?, DType::I64)?, &[depth])?;
            let value = |at| crate::model::common::movement::element(cx, &values, at);
            one_hot(cx, &indices, depth, axis, [&value(0)?, &value(1)?])
        });
        lowered.typed([s.input(2)])
    }),
    ("NonZero", |_| op(|cx, c| Ok(View::new(nonzero(cx, &c.tensor(0)?)?, &[1, 0]))).typed([DType::I64])),
    ("Compress", |s| {
        let axis = s.maybe_int("axis");
        op(move |cx, c| {
            let (x, chosen) = (c.tensor(0)?, nonzero(cx, &c.tensor(1)?)?);
            let x = if axis.is_some() { x } else { x.reshape(&[x.len()])? };
            gather(
                cx,
                &x,
                &chosen.reshape(&[chosen.len()])?,
                axis.map_or(Ok(0), |axis| c.view(0)?.axis(axis))?,
                0,
            )
        })
    }),
    ("Unique", |s| {
        let (axis, sorts) = (s.maybe_int("axis"), s.flag("sorted", true));
        op(move |_, c| distinct(c, axis, sorts)).typed([s.input(0)].into_iter().chain([Some(DType::I64); 3]))
    }),
    ("NonMaxSuppression", |s| {
        let is_centred = s.flag("center_point_box", false);
        op(move |cx, c| suppress(cx, c, is_centred)).typed([DType::I64])
    }),
];

fn scatter_elements(s: &Site) -> Lowered {
    let (axis, combine) = (s.int("axis", 0), reduction(s));
    op(move |cx, c| {
        let (x, axis) = (c.tensor(0)?, c.view(0)?.axis(axis)?);
        let places =
            locate_elements(cx, &from_start(cx, &c.tensor(1)?, &[x.shape()[axis]])?, x.shape(), axis)?;
        scatter_rows(cx, &x.reshape(&[x.len()])?, &places, &c.tensor(2)?, combine)?.reshape(x.shape())
    })
}

fn reduction(s: &Site) -> Option<Reduction> {
    use Reduction::{Max, Min, Prod, Sum};
    s.choice(
        "reduction",
        &[("none", None), ("add", Some(Sum)), ("mul", Some(Prod)), ("max", Some(Max)), ("min", Some(Min))],
    )
}

/// Resolves negative indices into axes of these sizes, taken in turn. One that is out of range stays as it is.
fn from_start(cx: &dyn Context, indices: &Tensor, sizes: &[usize]) -> Result<Tensor> {
    let (given, indices) = (indices, integers(cx, indices, "the indices")?);
    let values = cx.read(&indices)?.of::<i32>();
    if values.iter().all(|&index| index >= 0) || sizes.is_empty() {
        return Ok(given.clone());
    }
    cx.build(indices.shape(), DType::I32, |out: &mut [i32]| {
        for ((out, &index), &size) in out.iter_mut().zip(values).zip(sizes.iter().cycle()) {
            *out = if (-(size as i32)..0).contains(&index) { index + size as i32 } else { index };
        }
        Ok(())
    })
}

/// The second input, as places in the first after its batch axes.
fn coordinates(c: &Call, batch_axes: usize) -> Result<Tensor> {
    let (shape, indices) = (c.view(0)?.shape(), c.tensor(1)?);
    let depth = indices.shape().last().copied().unwrap_or(0);
    from_start(c.cx, &indices, shape.get(batch_axes..batch_axes + depth).unwrap_or_default())
}

pub fn gather_elements(cx: &dyn Context, x: &Tensor, indices: &Tensor, axis: usize) -> Result<Tensor> {
    let places = locate_elements(cx, &from_start(cx, indices, &[x.shape()[axis]])?, x.shape(), axis)?;
    take(cx, &x.reshape(&[x.len()])?, &places, 0, 0)
}

/// The distinct slices, where each is first, which of them each slice is, and how often each occurs.
fn distinct(c: &Call, axis: Option<i64>, sorts: bool) -> Result<[Tensor; 4]> {
    let (cx, x) = (c.cx, c.tensor(0)?);
    let (x, axis) = match axis {
        Some(axis) => (x, c.view(0)?.axis(axis)?),
        None => (x.reshape(&[x.len()])?, 0),
    };
    List::check_len(x.len().max(x.shape()[axis]))?;
    let [slices, which] = unique(cx, &x, axis)?;
    let (which, count) = (cx.read(&which)?.of::<i32>(), slices.shape()[axis]);
    let mut order: Vec<_> = (0..count).collect();
    if sorts && !x.is_empty() {
        let rows = transpose(cx, &slices.reshape(&slices.around(axis)?)?, &[1, 0, 2])?;
        let len = rows.len() / count;
        if x.dtype() == DType::String {
            let texts = c.strings.read(cx, &rows)?;
            order.sort_by_key(|&row| &texts[row * len..][..len]);
        } else {
            let keys = sort_keys(cx, &rows)?;
            order.sort_by_key(|&row| &keys[row * len..][..len]);
        }
    }
    let (mut ranks, mut firsts, mut counts) = (vec![0; count], vec![0; count], vec![0; count]);
    order.iter().enumerate().for_each(|(rank, &slice)| ranks[slice] = rank);
    let which: Vec<_> = which.iter().map(|&slice| ranks[slice as usize]).collect();
    for (place, &rank) in which.iter().enumerate().rev() {
        firsts[rank] = place;
        counts[rank] += 1;
    }
    let firsts = int_vector(cx, &firsts)?;
    Ok([gather(cx, &x, &firsts, axis, 0)?, firsts, int_vector(cx, &which)?, int_vector(cx, &counts)?])
}

/// Integers that are in the order of the numbers.
fn sort_keys(cx: &dyn Context, x: &Tensor) -> Result<Vec<i64>> {
    if x.dtype().is_integer() {
        return Ok(cx.read(&cast(cx, x, DType::I64)?)?.of().to_vec());
    }
    let ordered = |&bits: &i64| if bits < 0 { i64::MIN - bits } else { bits };
    Ok(cx.read(&cast(cx, x, DType::F64)?)?.of().iter().map(ordered).collect())
}

/// A row of image, class and box for each box that remains.
fn suppress(cx: &dyn Context, c: &Call, is_centred: bool) -> Result<Tensor> {
    let (boxes, scores) = (float(cx, &c.tensor(0)?)?, float(cx, &c.tensor(1)?)?);
    let [batch, classes, count] = scores.dims("the scores")?;
    ensure!(
        boxes.shape() == [batch, count, 4],
        Shape,
        "boxes of shape {:?} do not suit scores of shape {:?}",
        boxes.shape(),
        scores.shape()
    );
    let rule = Suppression {
        max_boxes: c.optional(2, Call::int)?.unwrap_or(0).clamp(0, count as i64) as usize,
        max_overlap: c.optional(3, Call::real)?.unwrap_or(0.0),
        min_score: c.optional(4, Call::real)?.unwrap_or(f64::NEG_INFINITY),
        sigma: 0.0,
    };
    let corners = |&[x, y, width, height]: &[f32; 4]| match is_centred {
        true => [y - height / 2.0, x - width / 2.0, y + height / 2.0, x + width / 2.0],
        false => [x, y, width, height],
    };
    let (boxes, mut rows) = (cx.read(&boxes)?.of().iter().map(corners).collect::<Vec<_>>(), Vec::new());
    for (at, scores) in cx.read(&scores)?.of::<f32>().chunks_exact(count.max(1)).enumerate() {
        let (chosen, _) = rule.choose(&boxes[at / classes * count..][..count], scores);
        rows.extend(chosen.into_iter().flat_map(|index| [at / classes, at % classes, index as usize]));
    }
    int_tensor(cx, &[rows.len() / 3, 3], rows)
}
