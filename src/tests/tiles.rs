//! Each way to cut a product into shares, slabs and tiles. Small whole numbers make every sum exact.

use fastrand::Rng;

use super::pick;
use crate::kernels::ahead::NextWeights;
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::{Dense, Panels, Product, Rows, Stretch};
use crate::kernels::math::Binary;
use crate::kernels::panels::Packed;
use crate::kernels::program::{Operand, Step};
use crate::kernels::{Cpu, simd_levels};
use crate::parallel::Threads;

/// A matrix that comes in runs, as a convolution's patches do.
struct InRuns<'a> {
    matrix: Dense<'a>,
    run_len: usize,
}

impl Rows for InRuns<'_> {
    fn runs<'a>(&'a self, first: usize, count: usize, runs: &mut Vec<Stretch<'a>>) {
        let mut whole = Vec::new();
        self.matrix.runs(first, count, &mut whole);
        for start in (0..self.matrix.depth).step_by(self.run_len) {
            runs.push(whole[0].map(|row| &row[start..row.len().min(start + self.run_len)]));
        }
    }
}

/// Computes `2 * (left × right + residual)`.
fn check(cpu: &Cpu, rng: &mut Rng, [rows, depth, columns]: [usize; 3], context: &str) {
    let [left, right, residual] = [rows * depth, depth * columns, rows * columns]
        .map(|len| (0..len).map(|_| f32::from(rng.i8(-4..=4))).collect::<Vec<_>>());
    let mut expected = residual.clone();
    for (row, sums) in left.chunks(depth).zip(expected.chunks_mut(columns)) {
        for (value, weights) in row.iter().zip(right.chunks(columns)) {
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += value * weight);
        }
    }
    expected.iter_mut().for_each(|sum| *sum *= 2.0);

    let panels = Panels::new(cpu, depth, columns);
    let mut packed = vec![0.0; panels.packed_len()];
    panels.pack(cpu, &right, |_, k| k * columns, 1, &mut packed);
    let steps = [(Binary::Add, Operand::Dense(&residual)), (Binary::Mul, Operand::Scalar(2.0))]
        .map(|(op, other)| Step::Binary { op, other, reversed: false });
    let in_runs = InRuns { matrix: Dense { values: &left, depth }, run_len: pick(rng, &[3, 100, 1500]) };
    let next_weights = NextWeights::new(bytemuck::cast_slice(&right), rows);
    let cpu = &Cpu { next_weights, ..cpu.clone() };
    for source in [&in_runs.matrix as &dyn Rows, &in_runs] {
        let (packed, epilogue) = (Packed::Floats(&packed), &Epilogue::new(&steps, columns));
        let mut actual = vec![f32::NAN; rows * columns];
        Product { rows: source, panels, packed, epilogue, start: 0 }.run(cpu, &mut actual);
        assert!(actual == expected, "{rows} × {depth} × {columns} on {context}");
    }
}

#[test]
fn every_height_and_width() {
    for (name, level) in simd_levels() {
        let (cpu, rng) = (&Cpu::new(level, Threads::SERIAL), &mut Rng::with_seed(1));
        for rows in 1..=27 {
            for vectors in 1..=10 {
                let columns = vectors * cpu.lanes() - pick(rng, &[0, 0, 1, 3]);
                let depth = pick(rng, &[1, 7, 300]);
                check(cpu, rng, [rows, depth, columns], name);
            }
        }
    }
}

#[test]
fn weights_that_pass_the_cache() {
    for (name, level) in simd_levels() {
        for seed in 0..16 {
            let rng = &mut Rng::with_seed(seed);
            let cpu = &Cpu::new(level, Threads::exactly(pick(rng, &[1, 2, 3, 16])));
            let (rows, depth) = (pick(rng, &[2, 7, 16, 49, 70]), pick(rng, &[2304, 4609, 8192, 8193]));
            let columns = pick(rng, &[5, 24, 47, 80, 96, 161]);
            check(cpu, rng, [rows, depth, columns], &format!("{name}, seed {seed}"));
        }
    }
}

/// Threads divide these by rows, and so share the weights.
#[test]
fn tall_products_on_several_threads() {
    for (name, level) in simd_levels() {
        for seed in 0..12 {
            let rng = &mut Rng::with_seed(seed);
            let cpu = &Cpu::new(level, Threads::exactly(pick(rng, &[2, 3, 16])));
            let (rows, depth) = (rng.usize(190..300), pick(rng, &[127, 130, 256, 301]));
            let columns = pick(rng, &[64, 100, 176]);
            check(cpu, rng, [rows, depth, columns], &format!("{name}, seed {seed}"));
        }
    }
}
