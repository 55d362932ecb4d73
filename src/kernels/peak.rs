//! The rate of bare multiply-adds, which the benchmark holds the kernels against.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::{dispatch, prelude::*};

use super::Cpu;

/// More independent sums than the multipliers have pipeline stages.
const SUMS: usize = 12;
const ROUNDS: usize = 1 << 17;

/// GFLOP/s over all the threads of `cpu`, for a run of some 50 ms.
pub fn measure(cpu: &Cpu) -> f64 {
    let tasks = 256 * cpu.threads.count();
    let start = Instant::now();
    cpu.threads.for_each(0..tasks, |_| dispatch!(cpu.level, simd => spin(simd)));
    (tasks * ROUNDS * SUMS * cpu.lanes() * 2) as f64 / start.elapsed().as_secs_f64() / 1e9
}

#[inline(always)]
fn spin<S: Simd>(simd: S) {
    let factor = S::f32s::splat(simd, black_box(0.5));
    let mut sums = black_box([factor; SUMS]);
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    for sum in sums {
        black_box(sum);
    }
}
