//! Ops that only move elements. They work on every dtype, bit for bit.

use crate::error::{Result, bail, ensure};
use crate::model::call::size;
use crate::model::item::List;
use crate::model::view::{View, align, resolve_axis};
use crate::ops::cast::cast;
use crate::ops::compare::select;
use crate::ops::create::fill;
use crate::ops::view::{broadcast, slice, strided_slice};
use crate::ops::{Context, concat as joining, pad as padding};
use crate::tensor::{DType, Shape, Tensor, element_count};

pub fn int_tensor(
    cx: &dyn Context,
    shape: &[usize],
    values: impl IntoIterator<Item = usize>,
) -> Result<Tensor> {
    cx.constant(shape, DType::I64, &values.into_iter().map(|value| value as i64).collect::<Vec<_>>())
}

pub fn int_vector(cx: &dyn Context, values: &[usize]) -> Result<Tensor> {
    int_tensor(cx, &[values.len()], values.iter().copied())
}

/// One size may be -1, for whatever the others leave.
pub fn infer_shape(old: &[usize], sizes: &[i64]) -> Result<Shape> {
    let known = sizes.iter().map(|&each| if each == -1 { Ok(1) } else { size(each) });
    let mut shape = known.collect::<Result<Shape>>()?;
    let (count, len) = (element_count(&shape)?, element_count(old)?);
    let unknown: Shape = (0..sizes.len()).filter(|&axis| sizes[axis] == -1).collect();
    match unknown[..] {
        [] if count == len => {}
        [axis] if count > 0 && len.is_multiple_of(count) => shape[axis] = len / count,
        [axis] if len == 0 => {
            let nonzero = |sizes: &[usize]| sizes.iter().map(|&size| size.max(1)).product::<usize>();
            shape[axis] = nonzero(old) / nonzero(&shape);
        }
        _ => bail!(Shape, "cannot reshape {old:?} to {sizes:?}"),
    }
    Ok(shape)
}

/// Adds axes of size 1 at these places of the result.
pub fn unsqueeze(x: &View, axes: &[i64]) -> Result<View> {
    let rank = x.rank() + axes.len();
    element_count(&Shape::from_elem(1, rank))?;
    let added = axes.iter().map(|&axis| resolve_axis(axis, rank)).collect::<Result<Shape>>()?;
    let kept: Shape = (0..rank).filter(|axis| !added.contains(axis)).collect();
    ensure!(kept.len() == x.rank(), InvalidArgument, "the axes {axes:?} repeat");
    let mut order: Shape = x.order().iter().map(|&axis| kept[axis]).collect();
    let mut shape = Shape::from(x.stored().shape());
    // Each goes before the next spatial axis, which keeps a plain tensor plain and a channels-last one so.
    for axis in (0..rank).filter(|axis| added.contains(axis)) {
        let after_lower = order.iter().rposition(|&other| other < axis).map_or(0, |at| at + 1);
        let at = if order.is_sorted() { after_lower } else { after_lower.min(order.len() - 1) };
        order.insert(at, axis);
        shape.insert(at, 1);
    }
    Ok(View::new(x.stored().reshape(&shape)?, &order))
}

/// Drops the given axes, or all of size 1.
pub fn squeeze(x: &View, axes: &[i64]) -> Result<View> {
    let ones = || x.shape().iter().zip(0..).filter(|(size, _)| **size == 1).map(|(_, axis)| axis).collect();
    x.squeezed(&if axes.is_empty() { ones() } else { super::math::axes_of(x, axes)? })
}

/// The elements that a slice takes along one axis.
#[derive(Clone, Copy)]
pub struct Span {
    pub begin: isize,
    pub len: usize,
    pub step: isize,
}

impl Span {
    pub fn new(begin: usize, len: usize) -> Self {
        Self { begin: begin as isize, len, step: 1 }
    }

    /// Python's `begin:end:step` on an axis of `len`.
    pub fn between(len: usize, begin: Option<i64>, end: Option<i64>, step: i64) -> Result<Self> {
        ensure!(step != 0, InvalidArgument, "the step of a slice cannot be 0");
        let len = len as i64;
        let (step, [low, high]) =
            (step.clamp(-len - 1, len + 1), if step > 0 { [0, len] } else { [-1, len - 1] });
        let place = |at: i64| (if at < 0 { at + len } else { at }).clamp(low, high);
        let (first, last) = if step > 0 { (low, high) } else { (high, low) };
        let (begin, end) = (begin.map_or(first, place), end.map_or(last, place));
        let count = ((end - begin + step - step.signum()) / step).max(0);
        Ok(Self { begin: begin as isize, len: count as usize, step: step as isize })
    }

    pub fn whole(x: &View) -> Vec<Self> {
        x.shape().iter().map(|&len| Self::new(0, len)).collect()
    }
}

pub fn take_spans(cx: &dyn Context, x: &View, spans: &[Span]) -> Result<View> {
    let spans = x.to_stored(spans)?;
    let (begins, steps): (Vec<_>, Vec<_>) = spans.iter().map(|span| (span.begin, span.step)).unzip();
    x.map(|x| strided_slice(cx, x, &begins, &spans.iter().map(|span| span.len).collect::<Shape>(), &steps))
}

pub fn narrow(cx: &dyn Context, x: &View, axis: usize, begin: usize, len: usize) -> Result<View> {
    let mut spans = Span::whole(x);
    spans[axis] = Span::new(begin, len);
    take_spans(cx, x, &spans)
}

pub fn split(cx: &dyn Context, x: &View, axis: usize, sizes: &[usize]) -> Result<Vec<View>> {
    let (shape, mut end) = (x.shape(), 0);
    ensure!(
        sizes.iter().sum::<usize>() == shape[axis],
        Shape,
        "cannot split axis {axis} of shape {shape:?} into {sizes:?}"
    );
    let part = |&len: &usize| {
        end += len;
        narrow(cx, x, axis, end - len, len)
    };
    sizes.iter().map(part).collect()
}

pub fn unstack(cx: &dyn Context, x: &View, axis: usize) -> Result<Vec<Tensor>> {
    let len = x.shape()[axis];
    List::check_len(len)?;
    (0..len).map(|index| narrow(cx, x, axis, index, 1)?.squeezed(&[axis])?.plain(cx)).collect()
}

pub fn concat(cx: &dyn Context, parts: &[&View], axis: i64) -> Result<View> {
    let Some(first) = parts.first() else { bail!(InvalidArgument, "there is nothing to join") };
    let shapes = || parts.iter().map(|part| part.shape()).collect::<Vec<_>>();
    ensure!(
        parts.iter().all(|part| part.rank() == first.rank()),
        Shape,
        "shapes {:?} differ in rank",
        shapes()
    );
    let (axis, (tensors, order)) = (first.axis(axis)?, align(cx, parts)?);
    let stored_axis = order.iter().position(|&own| own == axis).expect("an axis below the rank");
    Ok(View::new(joining::concat(cx, &tensors, stored_axis)?, &order))
}

/// The one element of `value` as a number, unless that would change a bit of it.
fn as_number(cx: &dyn Context, value: &Tensor) -> Result<Option<f64>> {
    ensure!(value.len() == 1, Shape, "a fill value cannot have shape {:?}", value.shape());
    let element = cx.read(value)?;
    Ok(match value.dtype() {
        DType::F32 => Some(element.of::<f32>()[0].into()).filter(|number: &f64| !number.is_nan()),
        _ => element.of::<u8>().iter().all(|&byte| byte == 0).then_some(0.0),
    })
}

pub fn fill_with(cx: &dyn Context, shape: &[usize], value: &Tensor) -> Result<Tensor> {
    match as_number(cx, value)? {
        Some(number) => fill(cx, shape, value.dtype(), number),
        None => broadcast(cx, &value.reshape(&[])?, shape),
    }
}

pub fn pad(cx: &dyn Context, x: &View, amounts: &[[usize; 2]], value: Option<Tensor>) -> Result<View> {
    let amounts = x.to_stored(amounts)?;
    x.map(|x| {
        let Some(value) = value.map(|value| cast(cx, &value, x.dtype())).transpose()? else {
            return padding::pad(cx, x, &amounts, 0.0);
        };
        if let Some(number) = as_number(cx, &value)? {
            return padding::pad(cx, x, &amounts, number);
        }
        let is_inside = padding::pad(cx, &fill(cx, x.shape(), DType::Bool, 1.0)?, &amounts, 0.0)?;
        select(cx, &is_inside, &padding::pad(cx, x, &amounts, 0.0)?, &value.reshape(&[])?)
    })
}

/// Picks along an axis by a rule, which must stay in range.
pub fn rearrange(
    cx: &dyn Context,
    x: &View,
    axis: usize,
    len: usize,
    source: impl Fn(usize) -> usize,
) -> Result<View> {
    ensure!(len == 0 || x.shape()[axis] > 0, Shape, "axis {axis} of shape {:?} is empty", x.shape());
    let indices = cx.build(&[len], DType::I32, |out: &mut [i32]| {
        out.iter_mut().enumerate().for_each(|(at, out)| *out = source(at) as i32);
        Ok(())
    })?;
    x.map(|stored| crate::ops::gather::take(cx, stored, &indices, x.stored_axis(axis), 0))
}

/// Zeroes the matrices in the last two axes, except where column minus row is within `band`.
pub fn keep_band(cx: &dyn Context, x: &Tensor, band: std::ops::RangeInclusive<i64>) -> Result<Tensor> {
    let Some(&[rows, columns]) = x.shape().last_chunk() else {
        bail!(Shape, "shape {:?} holds no matrix", x.shape())
    };
    let mask = cx.build(&[rows, columns], DType::Bool, |out: &mut [u8]| {
        let offsets = (0..rows as i64).flat_map(|row| -row..columns as i64 - row);
        out.iter_mut().zip(offsets).for_each(|(out, offset)| *out = band.contains(&offset).into());
        Ok(())
    })?;
    select(cx, &mask, x, &fill(cx, &[], x.dtype(), 0.0)?)
}

/// `on` where an index is the position along a new last axis of `depth`, and `off` elsewhere.
pub fn one_hot(
    cx: &dyn Context,
    indices: &Tensor,
    depth: usize,
    axis: i64,
    [off, on]: [&Tensor; 2],
) -> Result<View> {
    let is_on = crate::ops::scatter::one_hot(cx, indices, depth, DType::Bool, 1.0, 0.0)?;
    let result = select(cx, &is_on, &on.reshape(&[])?, &off.reshape(&[])?)?;
    let order = crate::model::view::axis_last(result.rank(), resolve_axis(axis, result.rank())?);
    Ok(View::new(result, &order))
}

/// Channels-last, with the block's row and column outermost in the new channels.
pub fn space_to_depth(cx: &dyn Context, x: &Tensor, block: usize) -> Result<Tensor> {
    let [batch, height, width, depth] = x.dims("the input")?;
    let divides = block > 0 && height % block == 0 && width % block == 0;
    ensure!(divides, Shape, "shape {:?} is not made of {block} by {block} blocks", x.shape());
    let blocks = x.reshape(&[batch, height / block, block, width / block, block, depth])?;
    let moved = crate::ops::view::transpose(cx, &blocks, &[0, 1, 3, 2, 4, 5])?;
    moved.reshape(&[batch, height / block, width / block, block * block * depth])
}

/// Reverses the first `lengths[i]` steps of each member `i` of the batch.
pub fn reverse_sequences(
    cx: &dyn Context,
    x: &View,
    lengths: &[usize],
    batch_axis: i64,
    time_axis: i64,
) -> Result<View> {
    let leading = [x.axis(batch_axis)?, x.axis(time_axis)?];
    let [batch, steps] = leading.map(|axis| x.shape()[axis]);
    let fits = leading[0] != leading[1] && lengths.len() == batch && lengths.iter().all(|&len| len <= steps);
    ensure!(
        fits,
        InvalidArgument,
        "the lengths {lengths:?} do not suit axes {leading:?} of shape {:?}",
        x.shape()
    );
    let indices = cx.build(&[batch, steps], DType::I32, |out: &mut [i32]| {
        let order = lengths.iter().flat_map(|&len| (0..len).rev().chain(len..steps));
        out.iter_mut().zip(order).for_each(|(out, index)| *out = index as i32);
        Ok(())
    })?;
    let order: Shape =
        leading.into_iter().chain((0..x.rank()).filter(|axis| !leading.contains(axis))).collect();
    x.map_in(cx, &order, |x| crate::ops::gather::take(cx, x, &indices, 1, 1))
}

/// `gather_nd` where the first `batch_axes` axes of both go together.
pub fn gather_nd(cx: &dyn Context, x: &Tensor, indices: &Tensor, batch_axes: usize) -> Result<Tensor> {
    let fits = batch_axes < indices.rank() && x.shape().starts_with(&indices.shape()[..batch_axes]);
    ensure!(
        fits,
        Shape,
        "shapes {:?} and {:?} do not share {batch_axes} batch axes",
        x.shape(),
        indices.shape()
    );
    let (rows, as_rows) = crate::ops::gather::locate_rows(cx, indices, &x.shape()[batch_axes..])?;
    let table = x.reshape(&[&x.shape()[..batch_axes], &as_rows].concat())?;
    crate::ops::gather::take(cx, &table, &rows, batch_axes, batch_axes)
}

/// The elements of a short vector, each as a scalar.
pub fn element(cx: &dyn Context, vector: &Tensor, index: usize) -> Result<Tensor> {
    slice(cx, &vector.reshape(&[vector.len()])?, &[index as isize], &[1])?.reshape(&[])
}
