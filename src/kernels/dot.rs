//! Products whose right side has too few columns to fill a vector. Each output is the dot product of two rows.

use fearless_simd::dispatch;

use super::Cpu;
use super::DEPTH_BLOCK;

/// Independent sums: enough for two vectors at any level.
const LANES: usize = 32;

/// `locate` gives the row of each side that an output comes from.
pub fn dot_rows(
    cpu: &Cpu,
    depth: usize,
    sides: [&[f32]; 2],
    locate: impl Fn(usize) -> [usize; 2] + Sync,
    out: &mut [f32],
) {
    cpu.threads.for_rows(out, 1, depth / 4 + 20, |first, out| {
        dispatch!(cpu.level, _simd => for (at, out) in (first..).zip(out) {
            let [left, right] = locate(at);
            *out = dot(&sides[0][left * depth..][..depth], &sides[1][right * depth..][..depth]);
        });
    });
}

#[inline(always)]
fn dot(left: &[f32], right: &[f32]) -> f32 {
    let mut total = 0.0;
    for (left, right) in left.chunks(DEPTH_BLOCK).zip(right.chunks(DEPTH_BLOCK)) {
        let ((left, left_rest), (right, right_rest)) =
            (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
        if !left.is_empty() {
            let mut sums = [0.0; LANES];
            for (left, right) in left.iter().zip(right) {
                for lane in 0..LANES {
                    sums[lane] += left[lane] * right[lane];
                }
            }
            total += f64::from(sums.iter().sum::<f32>());
        }
        total += f64::from(left_rest.iter().zip(right_rest).map(|(left, right)| left * right).sum::<f32>());
    }
    total as f32
}
