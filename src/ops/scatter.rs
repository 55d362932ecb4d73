//! Ops that write or add slices by index.

use super::cast::{cast, integers};
use super::compare::{Comparison, compare, select};
use super::create::{fill, sequence};
use super::gather::locate_rows;
use super::number::Number;
use super::prelude::*;
use super::reduce::{MAX_FLOAT_TERMS, Reduction};
use crate::tensor::{with_element, with_number};

/// A copy of `base` whose row `rows[i]` is set to `updates[i]`, or combined with it. Other indices are skipped.
pub fn scatter_rows(
    cx: &dyn Context,
    base: &Tensor,
    rows: &Tensor,
    updates: &Tensor,
    combine: Option<Reduction>,
) -> Result<Tensor> {
    let [_, row_count, len] = base.around(0)?;
    ensure!(
        updates.len() == rows.len() * len,
        Shape,
        "updates of shape {:?} are not {} slices of shape {:?}",
        updates.shape(),
        rows.len(),
        &base.shape()[1..]
    );
    let dtype = match (base.dtype().max(updates.dtype()), combine) {
        (dtype, None) | (dtype @ (DType::Bool | DType::Complex64), Some(Reduction::Sum)) => dtype,
        (dtype @ (DType::Complex64 | DType::String), _) => bail!(DType, "{dtype} updates cannot be combined"),
        (dtype, _) => dtype.widened(),
    };
    if (dtype, combine) == (DType::F32, Some(Reduction::Sum)) && rows.len() > MAX_FLOAT_TERMS.max(row_count) {
        return cast(cx, &scatter_rows(cx, &cast(cx, base, DType::F64)?, rows, updates, combine)?, dtype);
    }
    cx.apply(
        Scatter { len, combine },
        &[&cast(cx, base, dtype)?, rows, &cast(cx, updates, dtype)?],
        base.shape(),
        dtype,
    )
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Scatter {
    /// Of a row.
    len: usize,
    combine: Option<Reduction>,
}

impl Op for Scatter {
    fn run(&self, Work { inputs, out, .. }: Work) -> Result<()> {
        fn apply<T: bytemuck::Pod>(inputs: &[Input], len: usize, out: &mut [T], combine: impl Fn(T, T) -> T) {
            let row_count = out.len() / len;
            for (&row, update) in inputs[1].of::<i32>().iter().zip(inputs[2].of::<T>().chunks_exact(len)) {
                if (row as usize) < row_count {
                    let out = &mut out[row as usize * len..][..len];
                    out.iter_mut().zip(update).for_each(|(out, &value)| *out = combine(*out, value));
                }
            }
        }
        let (&Self { len, combine }, dtype) = (self, out.dtype);
        out.bytes.copy_from_slice(inputs[0].of());
        match (dtype, combine) {
            (_, None) => with_element!(dtype, T => apply::<T>(inputs, len, out.of(), |_, new| new)),
            (DType::Bool, _) => apply::<u8>(inputs, len, out.of(), |a, b| a | b),
            (DType::Complex64, _) => apply(inputs, 2 * len, out.of(), f32::plus),
            (_, Some(op)) => with_number!(dtype, T => match op {
                Reduction::Prod => apply(inputs, len, out.of(), T::times),
                Reduction::Max => apply(inputs, len, out.of(), T::larger),
                Reduction::Min => apply(inputs, len, out.of(), T::smaller),
                _ => apply(inputs, len, out.of(), T::plus),
            }),
        }
        Ok(())
    }
}

/// Sums `updates` into zeros.
pub(super) fn sum_rows(cx: &dyn Context, shape: &[usize], rows: &Tensor, updates: &Tensor) -> Result<Tensor> {
    scatter_rows(cx, &fill(cx, shape, updates.dtype(), 0.0)?, rows, updates, Some(Reduction::Sum))
}

pub fn scatter_nd(cx: &dyn Context, indices: &Tensor, updates: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let (rows, as_rows) = locate_rows(cx, indices, shape)?;
    sum_rows(cx, &as_rows, &rows, updates)?.reshape(shape)
}

pub fn scatter_update(
    cx: &dyn Context,
    base: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    combine: Option<Reduction>,
) -> Result<Tensor> {
    let (rows, as_rows) = locate_rows(cx, indices, base.shape())?;
    scatter_rows(cx, &base.reshape(&as_rows)?, &rows, updates, combine)?.reshape(base.shape())
}

/// Sums the slices of `x` that have the same id. Ids outside `0..segments` are dropped.
pub fn segment_sum(cx: &dyn Context, x: &Tensor, ids: &Tensor, segments: usize) -> Result<Tensor> {
    let Some(inner) = x.shape().strip_prefix(ids.shape()) else {
        bail!(Shape, "segment ids of shape {:?} do not suit shape {:?}", ids.shape(), x.shape());
    };
    sum_rows(cx, &[&[segments], inner].concat(), &integers(cx, ids, "the segment ids")?, &widen(cx, x)?)
}

/// Counts each value below `bins` along the last axis: by its weight if there are any, or once if `binary`.
pub fn bincount(cx: &dyn Context, x: &Tensor, weights: &Tensor, bins: usize, binary: bool) -> Result<Tensor> {
    let last = x.rank().saturating_sub(1);
    let [rows, len, _] = x.around(last)?;
    let flat = [crate::tensor::element_count(&[rows, bins])?];
    let x = integers(cx, x, "the values")?;
    let values = cx.read(&x)?.of::<i32>();
    ensure!(values.iter().all(|&value| value >= 0), OutOfRange, "Input x must be non-negative!");
    let places = cx.build(&[x.len()], DType::I32, |places| {
        for (index, (place, &value)) in places.iter_mut().zip(values).enumerate() {
            *place = if (value as usize) < bins { (index / len * bins) as i32 + value } else { -1 };
        }
        Ok(())
    })?;
    let dtype = weights.dtype().widened();
    let weights = if binary || weights.is_empty() { &fill(cx, x.shape(), dtype, 1.0)? } else { weights };
    let counts = scatter_rows(
        cx,
        &fill(cx, &flat, dtype, 0.0)?,
        &places,
        weights,
        (!binary).then_some(Reduction::Sum),
    )?;
    counts.reshape(&[&x.shape()[..last], &[bins]].concat())
}

/// A tensor with `x` on its diagonal, and twice its rank.
pub fn diagonal(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    let zeros = fill(cx, &[x.len() * x.len()], x.dtype(), 0.0)?;
    let places = sequence(cx, x.len(), DType::I32, 0.0, x.len() as f64 + 1.0)?;
    scatter_rows(cx, &zeros, &places, x, None)?.reshape(&x.shape().repeat(2))
}

pub fn one_hot(
    cx: &dyn Context,
    indices: &Tensor,
    depth: usize,
    dtype: DType,
    on: f64,
    off: f64,
) -> Result<Tensor> {
    let column = integers(cx, indices, "the indices")?.reshape(&[indices.shape(), &[1]].concat())?;
    let is_on = compare(cx, Comparison::Equal, &column, &sequence(cx, depth, DType::I32, 0.0, 1.0)?)?;
    select(cx, &is_on, &fill(cx, &[], dtype, on)?, &fill(cx, &[], dtype, off)?)
}
