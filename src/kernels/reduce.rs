//! Reduces the middle axis of an `[outer, len, inner]` array.

use fearless_simd::dispatch;

use super::Cpu;

/// Independent partial results along a row. Fixed, so that the order is the same at every SIMD level.
const LANES: usize = 16;
/// How many columns are carried down the rows at once.
const STRIP: usize = 256;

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

pub fn reduce<T: Copy + Send + Sync, A: Copy + Sync>(
    cpu: &Cpu,
    [_, len, inner]: [usize; 3],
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
    cpu.threads.for_rows(out, LANES, len * LANES / 4 + LANES, |first, mut rest| {
        let mut position = first * LANES;
        while !rest.is_empty() {
            let (outer, column) = (position / inner, position % inner);
            let out;
            (out, rest) = rest.split_at_mut(STRIP.min(inner - column).min(rest.len()));
            let results = &mut [fold.identity; STRIP][..out.len()];
            dispatch!(cpu.level, _simd => for row in outer * len..(outer + 1) * len {
                for (result, &value) in results.iter_mut().zip(&input[row * inner + column..]) {
                    *result = (fold.combine)(*result, (fold.widen)(value));
                }
            });
            out.iter_mut().zip(results).for_each(|(out, result)| *out = finish(*result));
            position += out.len();
        }
    });
}
