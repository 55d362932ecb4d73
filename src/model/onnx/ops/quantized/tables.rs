//! Gathering from a quantised table, of which only what is picked becomes floats.

use super::super::prelude::*;
use super::blocked::as_blocked;
use crate::model::common::quantized::{Quantized, Scaling, Spread};
use crate::ops::create::fill;
use crate::ops::gather::{checked, take};
use crate::ops::quantized::blocked::gather_columns;

pub fn gather(cx: &dyn Context, table: &Quantized, indices: &Tensor, axis: i64) -> Result<Tensor> {
    let (shape, axis) = (table.values.shape(), table.values.axis(axis)?);
    let picks = checked(cx, indices, shape[axis], true)?.reshape(&[indices.len()])?;
    let picked = match packed_rows(cx, table, &picks, axis)? {
        Some(rows) => rows,
        None => picked_with_scales(cx, table, &picks, axis)?.plain(cx)?,
    };
    picked.reshape(&[&shape[..axis], indices.shape(), &shape[axis + 1..]].concat())
}

/// The rows of a 4-bit matrix are read from its packed form, which takes half a byte for each.
fn packed_rows(cx: &dyn Context, table: &Quantized, picks: &Tensor, axis: usize) -> Result<Option<Tensor>> {
    if !matches!(table.values.dtype(), DType::U4 | DType::I4) || (table.values.rank(), axis) != (2, 0) {
        return Ok(None);
    }
    let matrix = as_blocked(cx, &table.transposed(cx, &[1, 0])?)?;
    matrix.map(|matrix| gather_columns(cx, &matrix, picks, 1)).transpose()
}

fn picked_with_scales(cx: &dyn Context, table: &Quantized, picks: &Tensor, axis: usize) -> Result<View> {
    let Quantized { values, scaling: Scaling { scale, zero, spread } } = table;
    let along = |x: &View, axis: usize, picks: &Tensor| {
        x.map(|stored| take(cx, stored, picks, x.stored_axis(axis), 0))
    };
    let is_across_blocks =
        !table.scaling.is_single() && spread.block > 0 && values.axis(spread.axis)? == axis;
    let own = |numbers: &View| {
        if is_across_blocks && numbers.stored().len() > 1 {
            let blocks =
                binary(cx, Binary::FloorDiv, picks, &fill(cx, &[], DType::I32, spread.block as f64)?)?;
            return along(numbers, axis, &blocks);
        }
        let numbers = if spread.block > 0 { numbers.clone() } else { spread.expand(cx, numbers, values)? };
        match (axis + numbers.rank()).checked_sub(values.rank()) {
            Some(own_axis) if numbers.shape()[own_axis] > 1 => along(&numbers, own_axis, picks),
            _ => Ok(numbers),
        }
    };
    // What has been expanded, or picked block by block, now broadcasts as it is.
    let spread = if spread.block > 0 && !is_across_blocks { *spread } else { Spread::along(-1) };
    Scaling { scale: own(scale)?, zero: own(zero)?, spread }.dequantize(cx, &along(values, axis, picks)?)
}
