use fearless_simd::{dispatch, prelude::*};
use smallvec::SmallVec;

use super::curves::exp_of_negative;
use super::math::map_vectors;
use super::{Cpu, DEPTH_BLOCK, load, store};

/// A group of rows stays in L1.
const GROUP_VALUES: usize = 2048;
pub(super) const GROUP_ROWS: usize = 16;

/// Each step of a short row would wait for the one before. So a group of rows takes each step together.
pub(super) fn group_rows(len: usize) -> usize {
    (GROUP_VALUES / len).clamp(1, GROUP_ROWS)
}

/// The softmax of each row of `len` values.
pub fn softmax(cpu: &Cpu, len: usize, input: &[f32], out: &mut [f32]) {
    cpu.threads.for_rows(out, len, 2 * len + 50, |first, out| {
        dispatch!(cpu.level, simd => rows(simd, len, &input[first * len..], out));
    });
}

#[inline(always)]
fn rows<S: Simd>(simd: S, len: usize, input: &[f32], out: &mut [f32]) {
    if len >= S::f32s::LEN {
        let group_len = len * group_rows(len);
        for (input, out) in input.chunks(group_len).zip(out.chunks_mut(group_len)) {
            out.copy_from_slice(&input[..out.len()]);
            let mut rows: SmallVec<[_; GROUP_ROWS]> = out.chunks_exact_mut(len).collect();
            softmax_group(simd, &mut rows, None, false);
        }
        return;
    }
    // The same arithmetic, with vectors that span several rows.
    for (row, out) in input.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        let largest = largest(simd, row);
        out.iter_mut().zip(row).for_each(|(out, x)| *out = x - largest);
    }
    map_vectors(
        simd,
        out,
        #[inline(always)]
        |x| exp_of_negative(simd, x),
    );
    for row in out.chunks_exact_mut(len) {
        divide(row, sum_few(row));
    }
}

/// In place. `sink` is one more value of each row, which gets no output. If it `spares_blind` rows, one that is all
/// minus infinity gives zeros.
#[inline(always)]
pub(super) fn softmax_group<S: Simd>(
    simd: S,
    rows: &mut [&mut [f32]],
    sink: Option<f32>,
    spares_blind: bool,
) {
    let (mut peaks, mut sums) = ([0.0; GROUP_ROWS], [0.0; GROUP_ROWS]);
    for (peak, row) in peaks.iter_mut().zip(&*rows) {
        *peak = largest(simd, row).max(sink.unwrap_or(f32::NEG_INFINITY));
    }
    for ((sum, row), &peak) in sums.iter_mut().zip(&mut *rows).zip(&peaks) {
        if peak == f32::NEG_INFINITY && spares_blind && !row.iter().any(|score| score.is_nan()) {
            // An empty row is left in its place, so that the zeros are not divided.
            std::mem::take(row).fill(0.0);
            continue;
        }
        *sum = exponentiate(simd, row, peak) + sink.map_or(0.0, |sink| f64::from(sink - peak).exp());
    }
    for (row, &sum) in rows.iter_mut().zip(&sums) {
        divide(row, sum);
    }
}

/// A NaN may be passed over, since it reaches the whole row through the sum.
#[inline(always)]
fn largest<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let lanes = S::f32s::LEN;
    let Some(last) = row.len().checked_sub(lanes) else {
        return row.iter().fold(f32::NEG_INFINITY, |most, &x| if x > most { x } else { most });
    };
    let mut most = load(simd, row, last);
    for vector in row.chunks_exact(lanes) {
        most = most.max(S::f32s::from_slice(simd, vector));
    }
    most.reduce_max()
}

/// Replaces each value by `exp(value - largest)`, and gives the sum of those.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, row: &mut [f32], largest: f32) -> f64 {
    let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    let Some(last_start) = row.len().checked_sub(lanes) else {
        map_vectors(
            simd,
            row,
            #[inline(always)]
            |x| exp_of_negative(simd, x - largest),
        );
        return sum_few(row);
    };
    // The last vector overlaps the one before it, and counts only for the lanes that are its own.
    let (last, whole) =
        (exp_of_negative(simd, load(simd, row, last_start) - largest), last_start.next_multiple_of(lanes));
    let is_own = S::f32s::from_fn(simd, |lane| lane as f32).simd_ge((whole - last_start) as f32);
    let (mut total, mut sums) = (0.0, is_own.select(last, zero));
    for (number, block) in row[..whole].chunks_mut(DEPTH_BLOCK).enumerate() {
        if number > 0 {
            total += f64::from(std::mem::replace(&mut sums, zero).reduce_sum());
        }
        for vector in block.chunks_exact_mut(lanes) {
            let power = exp_of_negative(simd, S::f32s::from_slice(simd, vector) - largest);
            power.store_slice(vector);
            sums += power;
        }
    }
    store::<S>(last, row, last_start);
    total + f64::from(sums.reduce_sum())
}

#[inline(always)]
fn sum_few(row: &[f32]) -> f64 {
    row.iter().sum::<f32>().into()
}

#[inline(always)]
fn divide(row: &mut [f32], sum: f64) {
    let factor = (sum as f32).recip();
    row.iter_mut().for_each(|x| *x *= factor);
}
