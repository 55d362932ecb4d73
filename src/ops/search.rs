//! Ops that sort, look up or deduplicate.

use std::collections::HashMap;

use super::cast::widen_both;
use super::elementwise::with_scalar;
use super::gather::take;
use super::number::Number;
use super::prelude::*;
use super::view::transpose;
use crate::kernels::math::Binary;
use crate::tensor::with_number;

/// The `k` largest values along the last axis, in order, and their indices. Ties go to the lower index.
pub fn top_k(cx: &dyn Context, x: &Tensor, k: usize) -> Result<[Tensor; 2]> {
    let last = x.rank().saturating_sub(1);
    let [_, len, _] = x.around(last)?;
    ensure!(k <= len, InvalidArgument, "shape {:?} has no {k} largest values", x.shape());
    let shape = [&x.shape()[..last], &[k]].concat();
    let indices = cx.apply(TopK { len, k }, &[&widen(cx, x)?], &shape, DType::I32)?;
    Ok([take(cx, x, &indices, last, last)?, indices])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct TopK {
    len: usize,
    k: usize,
}

impl Op for TopK {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let &Self { len, k } = self;
        if inputs[0].dtype.size() == 8 {
            with_number!(inputs[0].dtype, T => sort_rows::<T>(inputs[0].of(), len, k, out.of()));
            return Ok(());
        }
        let is_float = inputs[0].dtype == DType::F32;
        cpu.threads.for_rows(out.of::<i32>(), k, 8 * len, |first, out| {
            let (mut keys, rows) = (Vec::new(), inputs[0].of::<i32>().chunks_exact(len).skip(first));
            for (out, row) in out.chunks_exact_mut(k).zip(rows) {
                keys.clear();
                collect_candidates(row, is_float, k, &mut keys);
                keys.select_nth_unstable(k - 1);
                keys[..k].sort_unstable();
                out.iter_mut().zip(&keys).for_each(|(out, &key)| *out = key as i32);
            }
        });
        Ok(())
    }
}

/// Gathers keys among which the `k` lowest are those of the largest values. A key's lower half is an index.
fn collect_candidates(row: &[i32], is_float: bool, k: usize, keys: &mut Vec<i64>) {
    const GROUP: usize = 32;
    // As integers, floats are in order once the negative ones are flipped. Zeros must tie.
    let rank = |bits: i32| !if is_float && bits < 0 { i32::MIN - bits } else { bits };
    // Pruning now and then gives a bar that most groups of a long row fail together.
    let mut bar = None;
    for (group, first) in row.chunks(GROUP).zip((0..).step_by(GROUP)) {
        if bar.is_some_and(|bar| group.iter().fold(true, |all, &bits| all & (rank(bits) >= bar))) {
            continue;
        }
        for (rank, index) in group.iter().map(|&bits| rank(bits)).zip(first..) {
            if bar.is_none_or(|bar| rank < bar) {
                keys.push(i64::from(rank) << 32 | index);
            }
        }
        if keys.len() > 2 * k + 256 {
            bar = Some((*keys.select_nth_unstable(k).1 >> 32) as i32);
            keys.truncate(k);
        }
    }
}

/// [`top_k`] for values that leave no room for an index in a 64-bit key.
fn sort_rows<T: Number>(values: &[T], len: usize, k: usize, out: &mut [i32]) {
    for (out, row) in out.chunks_exact_mut(k).zip(values.chunks_exact(len)) {
        let mut order: Vec<_> = row.iter().zip(0..).collect();
        order.sort_by(|(a, _), (b, _)| b.partial_cmp(a).unwrap_or(b.is_unordered().cmp(&a.is_unordered())));
        out.iter_mut().zip(order).for_each(|(out, (_, index))| *out = index);
    }
}

/// Where each value would go in its row of `sorted`: before its equals, or after them if `right`.
pub fn search_sorted(cx: &dyn Context, sorted: &Tensor, values: &Tensor, right: bool) -> Result<Tensor> {
    let ([rows, len], [value_rows, count]) = (sorted.dims("the sequences")?, values.dims("the values")?);
    ensure!(rows == value_rows, Shape, "shapes {:?} and {:?} differ in rows", sorted.shape(), values.shape());
    let [sorted, values] = widen_both(cx, sorted, values)?;
    cx.apply(SearchSorted { len, count, right }, &[&sorted, &values], values.shape(), DType::I32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SearchSorted {
    len: usize,
    count: usize,
    right: bool,
}

impl Op for SearchSorted {
    fn run(&self, Work { inputs, out, .. }: Work) -> Result<()> {
        let (&Self { len, count, right }, dtype) = (self, inputs[0].dtype);
        with_number!(dtype, T => for (at, (out, value)) in out.of::<i32>().iter_mut().zip(inputs[1].of::<T>()).enumerate() {
            let row = &inputs[0].of::<T>()[at / count * len..][..len];
            *out = row.partition_point(|entry| if right { entry <= value } else { entry < value }) as i32;
        });
        Ok(())
    }
}

/// The distinct slices along an axis, in order of first appearance, and which of them each slice is.
pub fn unique(cx: &dyn Context, x: &Tensor, axis: usize) -> Result<[Tensor; 2]> {
    let sizes @ [outer, len, inner] = x.around(axis)?;
    // Slices are compared by their bytes. Adding zero gives both zeros the same ones.
    let comparable = if x.dtype() == DType::F32 { &with_scalar(cx, Binary::Add, x, 0.0)? } else { x };
    let slices = transpose(cx, &comparable.reshape(&sizes)?, &[1, 0, 2])?;
    let (bytes, slice_len) = (cx.read(&slices)?.of::<u8>(), outer * inner * x.dtype().size());
    let (mut numbers, mut firsts) = (HashMap::new(), Vec::new());
    let which = cx.build(&[len], DType::I32, |which| {
        for (index, which) in which.iter_mut().enumerate() {
            *which = *numbers.entry(&bytes[index * slice_len..][..slice_len]).or_insert_with(|| {
                firsts.push(index as i32);
                firsts.len() as i32 - 1
            });
        }
        Ok(())
    })?;
    Ok([take(cx, x, &cx.constant(&[firsts.len()], DType::I32, &firsts)?, axis, 0)?, which])
}

/// The coordinates of the elements that are not zero, one to a row.
pub fn nonzero(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    let flags = super::cast::cast(cx, x, DType::Bool)?;
    let places = cx.read(&flags)?.of::<u8>().iter().enumerate().filter(|(_, flag)| **flag != 0);
    cx.build(&[places.clone().count(), x.rank()], DType::I32, |out: &mut [i32]| {
        for (row, (mut place, _)) in out.chunks_exact_mut(x.rank().max(1)).zip(places) {
            for (out, size) in row.iter_mut().zip(x.shape()).rev() {
                (*out, place) = ((place % size) as i32, place / size);
            }
        }
        Ok(())
    })
}
