use bytemuck::Pod;

use super::cast::cast;
use super::pad::pad;
use super::prelude::*;
use super::view::broadcast;
use crate::kernels::Cpu;
use crate::kernels::program::MAX_PERIOD;
use crate::tensor::with_element;

pub fn concat(cx: &dyn Context, parts: &[Tensor], axis: usize) -> Result<Tensor> {
    let Some(first) = parts.first() else { bail!(InvalidArgument, "there is nothing to join") };
    first.around(axis)?;
    let mut shape = Shape::from(first.shape());
    shape[axis] = 0;
    for part in parts {
        let fits =
            part.rank() == first.rank() && (0..part.rank()).all(|a| a == axis || part.shape()[a] == shape[a]);
        ensure!(fits, Shape, "shapes {:?} and {:?} differ outside axis {axis}", first.shape(), part.shape());
        shape[axis] += part.shape()[axis];
    }
    let dtype = parts.iter().map(Tensor::dtype).fold(DType::Bool, DType::max);
    let parts: Vec<_> = parts.iter().filter(|part| !part.is_empty()).collect();
    if let Some((part, amount, value)) = as_padding(&parts, axis, dtype) {
        let mut amounts = vec![[0, 0]; shape.len()];
        amounts[axis] = amount;
        return pad(cx, &cast(cx, part, dtype)?, &amounts, value);
    }

    if axis + 1 == shape.len()
        && !parts.is_empty()
        && let Some(row) = uniform_row(cx, &parts, dtype)?
    {
        return broadcast(cx, &row, &shape);
    }

    let parts = parts.into_iter().map(|part| cast(cx, part, dtype)).collect::<Result<Vec<_>>>()?;
    let rows: usize = shape[..axis].iter().product();
    cx.apply(Concat { rows }, &parts.iter().collect::<Vec<_>>(), &shape, dtype)
}

/// Each row of the output is a row of every part. With one row, a plan may have had parts written in place.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Concat {
    pub rows: usize,
}

impl Op for Concat {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        with_element!(out.dtype, T => join::<T>(cpu, self.rows, inputs, out.of()));
        Ok(())
    }
}

fn join<T: Pod + Send + Sync>(cpu: &Cpu, rows: usize, parts: &[Input], out: &mut [T]) {
    /// Calling `memcpy` takes longer than moving this many elements one by one.
    const SHORT: usize = 4;
    /// Short runs are copied a column at a time, over a band that stays in L1.
    const BAND: usize = 4096;
    let row_len = out.len() / rows;
    let band_rows = BAND.div_ceil(row_len);
    cpu.threads.for_rows(out, row_len, row_len / 2 + 2 * parts.len(), |first, out| {
        for (top, band) in (first..).step_by(band_rows).zip(out.chunks_mut(band_rows * row_len)) {
            let mut left = 0;
            for part in parts {
                let len = part.shape.iter().product::<usize>() / rows;
                if part.bytes.is_none() {
                    left += len;
                    continue;
                }
                let runs = part.of::<T>()[top * len..].chunks_exact(len);
                if len <= SHORT {
                    for column in 0..len {
                        band.chunks_exact_mut(row_len)
                            .zip(runs.clone())
                            .for_each(|(row, run)| row[left + column] = run[column]);
                    }
                } else {
                    band.chunks_exact_mut(row_len)
                        .zip(runs)
                        .for_each(|(row, run)| row[left..][..len].copy_from_slice(run));
                }
                left += len;
            }
        }
    });
}

/// Joining one tensor with constants is padding it, which can fuse into what follows.
fn as_padding<'a>(parts: &[&'a Tensor], axis: usize, dtype: DType) -> Option<(&'a Tensor, [usize; 2], f64)> {
    let middle = parts.iter().position(|part| part.value().uniform().is_none())?;
    let sides = [&parts[..middle], &parts[middle + 1..]];
    let mut others = sides.into_iter().flatten();
    let value = others.clone().next().map_or(Some(0.0), |part| part.value().uniform())?;
    let is_padding = |part: &&Tensor| {
        part.dtype() == dtype && part.value().uniform().map(f64::to_bits) == Some(value.to_bits())
    };
    let amount = sides.map(|side| side.iter().map(|part| part.shape()[axis]).sum());
    others.all(is_padding).then_some((parts[middle], amount, value))
}

/// What every row is, if the parts are floats with one value each. An op on it need not read the others.
fn uniform_row(cx: &dyn Context, parts: &[&Tensor], dtype: DType) -> Result<Option<Tensor>> {
    let runs = parts.iter().map(|part| {
        let value = part.value().uniform().filter(|_| part.dtype() == DType::F32 && dtype == DType::F32)?;
        Some(std::iter::repeat_n(value as f32, *part.shape().last().filter(|&&len| len <= MAX_PERIOD)?))
    });
    let Some(runs) = runs.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let row: Vec<_> = runs.into_iter().flatten().collect();
    cx.constant(&[row.len()], dtype, &row).map(Some)
}

/// Joins along a new axis.
pub fn stack(cx: &dyn Context, parts: &[Tensor], axis: usize) -> Result<Tensor> {
    let expand = |part: &Tensor| {
        let Some((before, after)) = part.shape().split_at_checked(axis) else {
            bail!(InvalidArgument, "shape {:?} has no place for axis {axis}", part.shape());
        };
        part.reshape(&[before, &[1], after].concat())
    };
    concat(cx, &parts.iter().map(expand).collect::<Result<Vec<_>>>()?, axis)
}
