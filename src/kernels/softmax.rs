use fearless_simd::{Simd, dispatch};

use super::Cpu;
use super::math::{exp, map_vectors};
use super::reduce::{Fold, fold_row};

/// The softmax of each row of `len` values.
pub fn softmax(cpu: &Cpu, len: usize, input: &[f32], out: &mut [f32]) {
    cpu.threads.for_rows(out, len, 3 * len + 50, |first, out| {
        dispatch!(cpu.level, simd => rows(simd, len, &input[first * len..], out));
    });
}

#[inline(always)]
fn rows<S: Simd>(simd: S, len: usize, input: &[f32], out: &mut [f32]) {
    for (row, out) in input.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        let largest = fold_row(&Fold::new(f32::NEG_INFINITY, |x| x, super::math::maximum), row);
        out.iter_mut().zip(row).for_each(|(out, x)| *out = x - largest);
    }
    // One pass over all rows, since they may be shorter than a vector.
    map_vectors(
        simd,
        out,
        #[inline(always)]
        |x| exp(simd, x),
    );
    for out in out.chunks_exact_mut(len) {
        let sum = fold_row(&Fold::new(0.0, f64::from, |a, b| a + b), out) as f32;
        out.iter_mut().for_each(|out| *out /= sum);
    }
}
