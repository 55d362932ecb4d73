//! Ops that pick slices by index.

use super::cast::{cast, integers};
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
    let (given, indices) = (indices, integers(cx, indices, "the indices")?);
    if let Some(at) = cx.read(&indices)?.of::<i32>().iter().position(|&index| index as usize >= len) {
        let index = cx.read(&cast(cx, given, DType::I64)?)?.of::<i64>()[at];
        bail!(OutOfRange, "the index value {index} is not in [0, {}]", len as isize - 1);
    }
    take(cx, x, &indices, axis, batch_axes)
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
    let dtype = x.dtype();
    cx.defer(&[x, indices], &shape, dtype, move |cpu, inputs, out| {
        with_element!(dtype, T => cpu.threads.for_rows(out.of_mut::<T>(), inner, inner / 2 + 6, |first, out| {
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
    })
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
