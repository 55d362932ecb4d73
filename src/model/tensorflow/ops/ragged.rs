//! Ragged tensors, as far as text layers use them.

use super::prelude::*;
use crate::kernels::math::Binary;
use crate::model::call::size;
use crate::ops::cast::integers;
use crate::ops::compare::{Comparison, compare, select};
use crate::ops::create::fill;
use crate::ops::elementwise::binary;
use crate::ops::ragged::{Partition, rows_of_splits, to_dense};
use crate::ops::scatter::bincount;

pub const OPS: &[TableLine] = &[
    ("RaggedTensorToTensor", |s| {
        s.ignore(&["num_row_partition_tensors"]);
        let kinds = s.texts("row_partition_types").unwrap_or_default();
        let is_counted = kinds.first().is_some_and(|first| first == "FIRST_DIM_SIZE");
        let ragged = &kinds[usize::from(is_counted)..];
        let is_known = ragged.iter().all(|kind| kind == "ROW_SPLITS" || kind == "VALUE_ROWIDS");
        let can_count = is_counted || ragged.first().is_some_and(|first| first == "ROW_SPLITS");
        s.require(is_known && can_count, || format!("row_partition_types = {kinds:?}"));
        let are_splits: Vec<_> = ragged.iter().map(|kind| kind == "ROW_SPLITS").collect();
        op(move |cx, c| dense(cx, c, is_counted, &are_splits)).typed([s.input(1)])
    }),
    ("RaggedBincount", |s| {
        let is_binary = s.flag("binary_output", false);
        op(move |cx, c| count_in_rows(cx, c, is_binary)).typed([s.input(3)])
    }),
];

fn dense(cx: &dyn Context, c: &Call, is_counted: bool, are_splits: &[bool]) -> Result<Tensor> {
    const FIRST_PARTITION: usize = 3;

    let row_count = if is_counted {
        c.size(FIRST_PARTITION)?
    } else {
        c.tensor(FIRST_PARTITION)?.len().saturating_sub(1)
    };
    let partition = |(at, &are_splits)| Ok(Partition { numbers: c.tensor(at)?, are_splits });
    let partitions = (FIRST_PARTITION + usize::from(is_counted)..).zip(are_splits).map(partition);
    let size = |wanted: i64| if wanted < 0 { Ok(-1) } else { size(wanted).map(|size| size as isize) };
    let sizes = c.ints(0)?.into_iter().map(size).collect::<Result<Vec<_>>>()?;
    to_dense(cx, [&c.tensor(1)?, &c.tensor(2)?], row_count, &partitions.collect::<Result<Vec<_>>>()?, &sizes)
}

/// Each row gets a stretch of one long list of bins.
fn count_in_rows(cx: &dyn Context, c: &Call, is_binary: bool) -> Result<Tensor> {
    let (rows, values, bins) =
        (rows_of_splits(cx, &c.tensor(0)?)?, integers(cx, &c.tensor(1)?, "the values")?, c.size(2)?);
    let shape = [c.tensor(0)?.len() - 1, bins];
    let [total, bins] =
        [crate::tensor::element_count(&shape)?, bins].map(|count| fill(cx, &[], DType::I32, count as f64));
    let (total, bins) = (total?, bins?);
    let places = binary(cx, Binary::Add, &binary(cx, Binary::Mul, &rows, &bins)?, &values)?;
    let places = select(cx, &compare(cx, Comparison::Less, &values, &bins)?, &places, &total)?;
    bincount(cx, &places, &c.tensor(3)?, shape[0] * shape[1], is_binary)?.reshape(&shape)
}
