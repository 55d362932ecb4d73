//! Ops that pick slices by index.

use super::cast::integers;
use super::integer::with_integer;
use super::prelude::*;
use crate::kernels::layout::{Layout, dense_strides};
use crate::tensor::with_element;

/// Picks along `axis`. The first `batch_axes` axes of `x` and `indices` go together.
pub fn gather(
    cx: &dyn Context,
    x: &Tensor,
    indices: &Tensor,
    axis: usize,
    batch_axes: usize,
) -> Result<Tensor> {
    let [_, len, _] = x.around(axis)?;
    let fits = batch_axes <= axis && indices.shape().starts_with(&x.shape()[..batch_axes]);
    ensure!(
        fits,
        Shape,
        "shapes {:?} and {:?} do not share {batch_axes} batch axes",
        x.shape(),
        indices.shape()
    );
    take(cx, x, &checked(cx, indices, len, false)?, axis, batch_axes)
}

/// Indices into an axis of `len` as int32, or a failure. Negative ones count from the end if they `may_wrap`.
pub fn checked(cx: &dyn Context, indices: &Tensor, len: usize, may_wrap: bool) -> Result<Tensor> {
    ensure!(indices.dtype().is_integer(), DType, "the indices must be int32, not {}", indices.dtype());
    let checked =
        cx.apply(CheckIndices { len, may_wrap }, &[&widen(cx, indices)?], indices.shape(), DType::I32)?;
    cx.confirm(&checked)?;
    Ok(checked)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckIndices {
    len: usize,
    may_wrap: bool,
}

impl CheckIndices {
    fn resolve<T: Copy + Into<i128>>(&self, indices: &[T], out: &mut [i32]) -> Result<()> {
        let len = self.len as i128;
        let allowed = if self.may_wrap { -len..len } else { 0..len };
        for (out, &index) in out.iter_mut().zip(indices) {
            let index: i128 = index.into();
            ensure!(
                allowed.contains(&index),
                OutOfRange,
                "the index value {index} is not in [0, {}]",
                len - 1
            );
            *out = if index < 0 { index + len } else { index } as i32;
        }
        Ok(())
    }
}

impl Op for CheckIndices {
    fn run(&self, Work { inputs, out, .. }: Work) -> Result<()> {
        with_integer!(inputs[0].dtype, T => self.resolve::<T>(inputs[0].of(), out.of()))
    }
}

/// [`gather`] for int32 indices that an op has made itself. One out of range gives zeros.
pub fn take(
    cx: &dyn Context,
    x: &Tensor,
    indices: &Tensor,
    axis: usize,
    batch_axes: usize,
) -> Result<Tensor> {
    let [_, len, inner] = x.around(axis)?;
    let picked = &indices.shape()[batch_axes..];
    let shape = [&x.shape()[..axis], picked, &x.shape()[axis + 1..]].concat();
    let (picks, groups): (usize, usize) =
        (picked.iter().product(), x.shape()[batch_axes..axis].iter().product());
    cx.apply(Take { len, inner, picks, groups }, &[x, indices], &shape, x.dtype())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Take {
    /// How many slices there are to pick from, and the length of each.
    len: usize,
    inner: usize,
    /// How many indices a batch has, and how often they are used.
    picks: usize,
    groups: usize,
}

impl Op for Take {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let &Self { len, inner, picks, groups } = self;
        with_element!(out.dtype, T => cpu.threads.for_rows(out.of::<T>(), inner, inner / 2 + 6, |first, out| {
            let (values, indices) = (inputs[0].of::<T>(), inputs[1].of::<i32>());
            let (mut slices, mut skip) = (out.chunks_exact_mut(inner), first % picks);
            let mut group = first / picks;
            while slices.len() > 0 {
                let values = &values[group * len * inner..][..len * inner];
                for (&index, out) in indices[group / groups * picks..][skip..picks].iter().zip(&mut slices) {
                    match index as usize {
                        index if index >= len => out.fill(0),
                        index if inner == 1 => out[0] = values[index],
                        index => out.copy_from_slice(&values[index * inner..][..inner]),
                    }
                }
                (group, skip) = (group + 1, 0);
            }
        }));
        Ok(())
    }
}

/// Turns coordinates (the last axis of `indices`) into row numbers, and gives the shape of those rows.
pub fn locate_rows(cx: &dyn Context, indices: &Tensor, shape: &[usize]) -> Result<(Tensor, Shape)> {
    crate::tensor::element_count(shape)?;
    let Some((&depth, outer)) = indices.shape().split_last().filter(|(depth, _)| **depth <= shape.len())
    else {
        bail!(Shape, "indices of shape {:?} cannot index into shape {shape:?}", indices.shape());
    };
    let indices = integers(cx, indices, "the indices")?;
    let coordinates = cx.read(&indices)?.of::<i32>();
    let rows = cx.build(outer, DType::I32, |rows: &mut [i32]| {
        for (number, row) in rows.iter_mut().enumerate() {
            let at = &coordinates[number * depth..][..depth];
            let inside = at.iter().zip(shape).all(|(&at, &size)| (at as usize) < size);
            ensure!(inside, OutOfRange, "Invalid indices: {at:?} does not index into {shape:?}");
            *row = at.iter().zip(shape).fold(0, |row, (at, &size)| row * size as i32 + at);
        }
        Ok(())
    })?;
    Ok((rows, [shape[..depth].iter().product()].into_iter().chain(shape[depth..].iter().copied()).collect()))
}

pub fn gather_nd(cx: &dyn Context, x: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let (rows, shape) = locate_rows(cx, indices, x.shape())?;
    take(cx, &x.reshape(&shape)?, &rows, 0, 0)
}

/// The flat place in `shape` of each element of `indices`, with its own coordinate along `axis` replaced by it.
pub fn locate_elements(cx: &dyn Context, indices: &Tensor, shape: &[usize], axis: usize) -> Result<Tensor> {
    let fits = |at: usize| at == axis || indices.shape()[at] <= shape[at];
    ensure!(
        indices.rank() == shape.len() && axis < shape.len() && (0..shape.len()).all(fits),
        Shape,
        "indices of shape {:?} cannot index into axis {axis} of shape {shape:?}",
        indices.shape()
    );
    let (indices, mut strides) = (integers(cx, indices, "the indices")?, dense_strides(shape));
    let step = std::mem::take(&mut strides[axis]) as usize;
    let (others, values) = (Layout::new(0, indices.shape(), &strides), cx.read(&indices)?.of::<i32>());
    cx.build(indices.shape(), DType::I32, |places: &mut [i32]| {
        for (number, (place, &index)) in places.iter_mut().zip(values).enumerate() {
            ensure!(
                (index as usize) < shape[axis],
                OutOfRange,
                "index {index} is outside axis {axis} of {shape:?}"
            );
            *place = (others.position(number) + index as usize * step) as i32;
        }
        Ok(())
    })
}
