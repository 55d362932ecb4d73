//! Products whose sums are so short that the general kernel spends as long on finding their inputs.
//!
//! Here the distance between two rows is a constant. So one address serves a whole tile, which can then be taller.
//! The bits are those of the general kernel.

mod first_layer;
mod pointwise;

use fearless_simd::prelude::*;

use super::epilogue::{Epilogue, Residual};
use super::gemm::{MAX_WIDTH, Panels};
use super::machine::registers;
use super::{load, store_all};
pub use first_layer::FirstLayer;
pub use pointwise::Pointwise;

/// The sums fill all but three of 32 registers, or with one vector all but two of 16.
const TALL: usize = 14;
const SHORT: usize = 6;

fn tile_rows(panels: Panels) -> usize {
    if panels.vectors == 1 || registers(panels.width() / panels.vectors) == 32 { TALL } else { SHORT }
}

struct Tile<'a> {
    panels: Panels,
    packed: &'a [f32],
    epilogue: &'a Epilogue<'a>,
}

impl Tile<'_> {
    /// A row is a run of `RUN` values at each of `starts`, and the next lies `STEP` further on. A last panel that is
    /// not full spills into what follows the tile in `out`.
    #[inline(always)]
    fn fill<S: Simd, const STEP: usize, const RUN: usize, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        values: &[f32],
        starts: &[usize],
        residual: Option<Residual>,
        out: &mut [f32],
    ) {
        let (Panels { depth, columns, .. }, width) = (self.panels, VECTORS * S::f32s::LEN);
        // The last panel comes first, so that the others write over what it spills.
        for panel in (0..columns.div_ceil(width)).rev() {
            let (left, mut sums) = (panel * width, [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS]);
            for (&start, weights) in starts.iter().zip(self.packed[left * depth..].chunks_exact(RUN * width))
            {
                let values = &values[start..];
                if const { RUN > STEP } {
                    add_overlapping_runs::<S, STEP, RUN, ROWS, VECTORS>(simd, values, weights, &mut sums);
                    continue;
                }
                // The second vector of a last panel may be all padding.
                match VECTORS == 2 && columns - left <= S::f32s::LEN {
                    true => add_run::<S, STEP, RUN, ROWS, VECTORS, 1>(simd, values, weights, &mut sums),
                    false => {
                        add_run::<S, STEP, RUN, ROWS, VECTORS, VECTORS>(simd, values, weights, &mut sums)
                    }
                }
            }
            self.epilogue.in_registers(simd, left, &mut sums);

            let (out, len) = (&mut out[left..], (ROWS - 1) * columns + width);
            let residual = residual.map(|residual| residual.from(left));
            if out.len() < len {
                let mut staged = [[0.0; MAX_WIDTH]; ROWS];
                for (out, &sums) in staged.iter_mut().zip(&sums) {
                    store_all::<S, VECTORS>(sums, out);
                }
                store_partly(&staged, residual, columns - left, columns, out);
                continue;
            }
            if let Some(residual) = residual {
                for (row, sums) in sums.iter_mut().enumerate() {
                    residual.add_to_vectors(simd, row * columns, sums);
                }
            }
            for (row, &sums) in sums.iter().enumerate() {
                store_all::<S, VECTORS>(sums, &mut out[row * columns..][..width]);
            }
        }
    }
}

/// Adds to the first `USED` vectors of each row.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "with iterators, the compiler keeps so many sums in memory")]
fn add_run<
    S: Simd,
    const STEP: usize,
    const RUN: usize,
    const ROWS: usize,
    const VECTORS: usize,
    const USED: usize,
>(
    simd: S,
    values: &[f32],
    weights: &[f32],
    sums: &mut [[S::f32s; VECTORS]; ROWS],
) {
    let values = &values[..(ROWS - 1) * STEP + RUN];
    for k in 0..RUN {
        for row in 0..ROWS {
            let value = S::f32s::splat(simd, values[row * STEP + k]);
            for vector in 0..USED {
                let weight = load(simd, weights, (k * VECTORS + vector) * S::f32s::LEN);
                sums[row][vector] = value.mul_add(weight, sums[row][vector]);
            }
        }
    }
}

/// For a tile of one vector, which waits for its loads. It walks along the values, and gives each to all the rows that
/// have it. It does so in both halves of the tile at once, or each sum would wait for itself.
#[inline(always)]
fn add_overlapping_runs<
    S: Simd,
    const STEP: usize,
    const RUN: usize,
    const ROWS: usize,
    const VECTORS: usize,
>(
    simd: S,
    values: &[f32],
    weights: &[f32],
    sums: &mut [[S::f32s; VECTORS]; ROWS],
) {
    let values = &values[..(ROWS - 1) * STEP + RUN];
    let weights: [_; RUN] = std::array::from_fn(
        #[inline(always)]
        |k| load(simd, weights, k * S::f32s::LEN),
    );
    const { assert!(RUN <= STEP || (VECTORS == 1 && (ROWS / 2 - 1) * STEP + RUN <= 6 * 8)) };
    unrolled!(high < 6 => {
        unrolled!(low < 8 => {
            for row in 0..ROWS {
                let k = (8 * high + low).wrapping_sub(row % (ROWS / 2) * STEP);
                if k < RUN {
                    let value = S::f32s::splat(simd, values[row * STEP + k]);
                    sums[row][0] = value.mul_add(weights[k], sums[row][0]);
                }
            }
        });
    });
}

/// Stores the first `len` values of each row.
#[inline(never)]
fn store_partly(
    staged: &[[f32; MAX_WIDTH]],
    residual: Option<Residual>,
    len: usize,
    columns: usize,
    out: &mut [f32],
) {
    for (row, sums) in staged.iter().enumerate() {
        let out = &mut out[row * columns..][..len];
        out.copy_from_slice(&sums[..len]);
        if let Some(residual) = residual {
            residual.add_to(row * columns, out);
        }
    }
}
