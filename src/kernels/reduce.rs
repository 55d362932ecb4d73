//! Reduces the middle axis of an `[outer, len, inner]` array.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::Cpu;

/// Independent partial results along a row. Fixed, so that the order is the same at every SIMD level.
const LANES: usize = 16;
/// How many columns are carried down the rows at once.
const STRIP: usize = 256;
/// Many rows with few results, as in the mean of an image, are cut into so many bands, whatever the threads.
const BANDS: usize = 8;
const MIN_BANDED_ROWS: usize = 16 * BANDS;
const MAX_BANDED_RESULTS: usize = 4096;

/// An associative way to combine values, in an accumulator that may be wider than they are.
pub struct Fold<A, Widen, Combine> {
    identity: A,
    widen: Widen,
    combine: Combine,
}

impl<A, Widen, Combine> Fold<A, Widen, Combine> {
    #[inline(always)]
    pub fn new<T>(identity: A, widen: Widen, combine: Combine) -> Self
    where
        Widen: Fn(T) -> A,
        Combine: Fn(A, A) -> A,
    {
        Self { identity, widen, combine }
    }
}

#[inline(always)]
pub fn fold_row<T: Copy, A: Copy>(fold: &Fold<A, impl Fn(T) -> A, impl Fn(A, A) -> A>, row: &[T]) -> A {
    let Fold { identity, widen, combine } = fold;
    let (groups, tail) = row.as_chunks::<LANES>();
    let mut result = *identity;
    if !groups.is_empty() {
        let mut partial = [*identity; LANES];
        for group in groups {
            for (partial, &value) in partial.iter_mut().zip(group) {
                *partial = combine(*partial, widen(value));
            }
        }
        result = partial.into_iter().fold(result, combine);
    }
    tail.iter().fold(result, |result, &value| combine(result, widen(value)))
}

pub fn reduce<T: Copy + Send + Sync, A: Copy + Send + Sync>(
    cpu: &Cpu,
    [_, len, inner]: [usize; 3],
    allows_bands: bool,
    fold: &Fold<A, impl Fn(T) -> A + Sync, impl Fn(A, A) -> A + Sync>,
    finish: impl Fn(A) -> T + Sync,
    input: &[T],
    out: &mut [T],
) {
    if inner == 1 {
        return cpu.threads.for_rows(out, 1, len / 4 + 4, |first, out| {
            dispatch!(cpu.level, _simd => for (row, out) in (first..).zip(out) {
                *out = finish(fold_row(fold, &input[row * len..][..len]));
            });
        });
    }
    if allows_bands && len >= MIN_BANDED_ROWS && out.len() <= MAX_BANDED_RESULTS {
        // Each thread reads the rows that it has just written, where by columns it would read everyone's.
        let mut partials = vec![fold.identity; BANDS * out.len()];
        cpu.threads.for_rows(&mut partials, inner, len / BANDS * inner / 4, |first, partials| {
            for (band, results) in (first..).zip(partials.chunks_exact_mut(inner)) {
                let rows = band * len / BANDS..(band + 1) * len / BANDS;
                fold_columns(cpu.level, fold, input, inner, rows, results);
            }
        });
        for (bands, out) in partials.chunks_exact_mut(BANDS * inner).zip(out.chunks_exact_mut(inner)) {
            let (totals, others) = bands.split_at_mut(inner);
            for band in others.chunks_exact(inner) {
                totals.iter_mut().zip(band).for_each(|(total, &part)| *total = (fold.combine)(*total, part));
            }
            out.iter_mut().zip(totals).for_each(|(out, total)| *out = finish(*total));
        }
        return;
    }
    cpu.threads.for_rows(out, LANES, len * LANES / 4 + LANES, |first, mut rest| {
        let mut position = first * LANES;
        while !rest.is_empty() {
            let (outer, column) = (position / inner, position % inner);
            let out;
            (out, rest) = rest.split_at_mut(STRIP.min(inner - column).min(rest.len()));
            let results = &mut [fold.identity; STRIP][..out.len()];
            // With no rows, there is no input.
            let columns = input.get(column..).unwrap_or_default();
            fold_columns(cpu.level, fold, columns, inner, outer * len..(outer + 1) * len, results);
            out.iter_mut().zip(results).for_each(|(out, result)| *out = finish(*result));
            position += out.len();
        }
    });
}

/// Combines the start of each of some rows with `results`.
#[inline(never)]
fn fold_columns<T: Copy, A: Copy>(
    level: Level,
    fold: &Fold<A, impl Fn(T) -> A, impl Fn(A, A) -> A>,
    input: &[T],
    row_len: usize,
    rows: Range<usize>,
    results: &mut [A],
) {
    let add = |result, value| (fold.combine)(result, (fold.widen)(value));
    let len = results.len();
    let row = |number: usize| &input[number * row_len..][..len];
    // Four rows at a time load and store the results a quarter as often, in the same order of work.
    let rest = rows.end - rows.len() % 4;
    dispatch!(level, _simd => {
        for first in (rows.start..rest).step_by(4) {
            let pairs = |first: usize| row(first).iter().zip(row(first + 1));
            for (result, ((&a, &b), (&c, &d))) in results.iter_mut().zip(pairs(first).zip(pairs(first + 2))) {
                *result = add(add(add(add(*result, a), b), c), d);
            }
        }
        for number in rest..rows.end {
            results.iter_mut().zip(row(number)).for_each(|(result, &value)| *result = add(*result, value));
        }
    });
}
