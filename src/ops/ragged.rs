//! Ragged tensors: flat values and, for each ragged axis, a partition of its items into rows.

use super::cast::integers;
use super::concat::concat;
use super::gather::take;
use super::prelude::*;
use super::view::broadcast;
use crate::tensor::element_count;

pub struct Partition {
    pub numbers: Tensor,
    /// Whether they say where each row starts, and not which row each item is in.
    pub are_splits: bool,
}

/// For each of the items that `splits` cuts up, its row. One that is in none gets -1.
pub fn rows_of_splits(cx: &dyn Context, splits: &Tensor) -> Result<Tensor> {
    let splits = integers(cx, splits, "the row splits")?;
    let splits = cx.read(&splits)?.of::<i32>();
    let is_valid = splits.first().is_some_and(|&first| first >= 0) && splits.is_sorted();
    ensure!(is_valid, InvalidArgument, "row splits must start at 0 or more, and never fall");
    cx.build(&[splits[splits.len() - 1] as usize], DType::I32, |rows: &mut [i32]| {
        rows.fill(-1);
        splits.windows(2).zip(0..).for_each(|(ends, row)| rows[ends[0] as usize..ends[1] as usize].fill(row));
        Ok(())
    })
}

/// For each item, its place within its row.
fn columns(rows: &[i32]) -> impl Iterator<Item = usize> {
    rows.chunk_by(i32::eq).flat_map(|row| 0..row.len())
}

/// Pads each row with `filler`, or cuts it, to `sizes`. A negative size, or none, is that of the longest.
pub fn to_dense(
    cx: &dyn Context,
    [values, filler]: [&Tensor; 2],
    row_count: usize,
    partitions: &[Partition],
    sizes: &[isize],
) -> Result<Tensor> {
    let [_, value_count, _] = values.around(0)?;
    let row_ids = |Partition { numbers, are_splits }: &Partition| match are_splits {
        true => rows_of_splits(cx, numbers),
        false => integers(cx, numbers, "the row ids"),
    };
    let levels = partitions.iter().map(row_ids).collect::<Result<Vec<_>>>()?;
    let levels = levels.iter().map(|rows| Ok(cx.read(rows)?.of::<i32>())).collect::<Result<Vec<_>>>()?;
    let needed = levels.iter().map(|rows| columns(rows).max().map_or(0, |last| last + 1));
    let size = |(axis, needed): (usize, usize)| {
        sizes.get(axis).and_then(|&size| size.try_into().ok()).unwrap_or(needed)
    };
    let outer: Shape = [row_count].into_iter().chain(needed).enumerate().map(size).collect();
    element_count(&outer)?;
    let item_count = levels.last().map_or(row_count, |rows| rows.len());
    ensure!(
        item_count <= value_count,
        Shape,
        "the partitions hold {item_count} items, and there are {value_count}"
    );

    // Where each item goes among those of its depth, or -1 if it is cut off.
    let mut places = super::create::sequence(cx, row_count.min(outer[0]), DType::I32, 0.0, 1.0)?;
    for (rows, &width) in levels.iter().zip(&outer[1..]) {
        let above = cx.read(&places)?.of::<i32>();
        places = cx.build(&[rows.len()], DType::I32, |places: &mut [i32]| {
            for ((place, &row), column) in places.iter_mut().zip(*rows).zip(columns(rows)) {
                let start = above.get(row as usize).filter(|&&start| start >= 0 && column < width);
                *place = start.map_or(-1, |start| start * width as i32 + column as i32);
            }
            Ok(())
        })?;
    }
    let places = cx.read(&places)?.of::<i32>();
    let sources = cx.build(&outer, DType::I32, |sources: &mut [i32]| {
        sources.fill(value_count as i32);
        places
            .iter()
            .zip(0..)
            .filter(|(place, _)| **place >= 0)
            .for_each(|(&place, item)| sources[place as usize] = item);
        Ok(())
    })?;
    let filler = broadcast(cx, filler, &[&[1], &values.shape()[1..]].concat())?;
    take(cx, &concat(cx, &[values.clone(), filler], 0)?, &sources, 0, 0)
}
