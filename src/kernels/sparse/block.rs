//! One block of weights, and the rows that pass over it.

use fearless_simd::prelude::*;

use super::Weights;
use super::terms::{MAX_DEPTH, Terms};
use crate::kernels::machine::registers;
use crate::kernels::{load, prefetch, prefetch_near, store, store_all};

/// The fewest and the most vectors across a strip.
pub const MIN_VECTORS: usize = 3;
pub const MAX_VECTORS: usize = 8;
/// How many pairs of rows ahead the values are fetched.
const AHEAD: usize = 2;

/// Two rows of sums must fit the registers.
pub const fn widest_strip(lanes: usize) -> usize {
    if registers(lanes) == 32 { MAX_VECTORS } else { 6 }
}

pub struct Block<'a> {
    pub weights: Weights<'a>,
    /// Its corner among the weights.
    pub top: usize,
    pub left: usize,
    /// What it multiplies of each pair of rows.
    pub pairs: &'a [Terms<'a>],
    pub keeps_zeros: bool,
}

impl Block<'_> {
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.pairs[0].values[0].len()
    }

    /// `room` is [`MAX_DEPTH`] rows of the strip, and `sums` has as wide a row for each of the left side.
    #[inline(always)]
    pub fn add_to<S: Simd>(&self, simd: S, room: &mut [f32], sums: &mut [f32]) {
        match room.len() / MAX_DEPTH / S::f32s::LEN {
            3 => self.add_vectors::<S, 3>(simd, room, sums),
            4 => self.add_vectors::<S, 4>(simd, room, sums),
            5 => self.add_vectors::<S, 5>(simd, room, sums),
            6 => self.add_vectors::<S, 6>(simd, room, sums),
            7 if const { widest_strip(S::f32s::LEN) >= 7 } => self.add_vectors::<S, 7>(simd, room, sums),
            8 if const { widest_strip(S::f32s::LEN) >= 8 } => self.add_vectors::<S, 8>(simd, room, sums),
            other => unreachable!("a strip of {other} vectors"),
        }
    }

    #[inline(never)]
    fn add_vectors<S: Simd, const VECTORS: usize>(&self, simd: S, room: &mut [f32], all_sums: &mut [f32]) {
        simd.vectorize(
            #[inline(always)]
            || {
                let (lanes, depth) = (S::f32s::LEN, self.depth());
                let room = &mut room[..MAX_DEPTH * VECTORS * lanes];
                let sources = self.sources::<VECTORS>(lanes);
                // Zero times a NaN or an infinity is a NaN, so such a block keeps all its terms.
                let is_finite = self.copy(simd, sources, &mut room[..depth * VECTORS * lanes]);
                let forced = if is_finite && !self.keeps_zeros { 0 } else { u64::MAX >> (MAX_DEPTH - depth) };

                let (step, mut next_block) = (self.weights.width, depth..2 * depth);
                let fetches_per_pair = depth.div_ceil(self.pairs.len());
                let pairs = self.pairs.iter().zip(all_sums.chunks_exact_mut(2 * VECTORS * lanes));
                for (pair, (&Terms { bits, values }, sums)) in pairs.enumerate() {
                    for k in next_block.by_ref().take(fetches_per_pair) {
                        for source in sources {
                            prefetch(simd.level(), source.as_ptr().wrapping_add(k * step));
                        }
                    }
                    if let Some(later) = self.pairs.get(pair + AHEAD) {
                        later.lines().for_each(|line| prefetch_near(simd.level(), line));
                    }
                    if bits | forced != 0 {
                        add_terms::<S, VECTORS>(simd, Terms { bits: bits | forced, values }, room, sums);
                    }
                }
            },
        );
    }

    /// The weights from the top of each of the block's vectors on.
    #[inline(always)]
    fn sources<const VECTORS: usize>(&self, lanes: usize) -> [&[f32]; VECTORS] {
        let Weights { values, depth, width, .. } = self.weights;
        let (mut panel, mut column) = (self.left / width, self.left % width);
        std::array::from_fn(|_| {
            let source = &values[(panel * depth + self.top) * width + column..];
            column += lanes;
            if column == width {
                (panel, column) = (panel + 1, 0);
            }
            source
        })
    }

    /// Returns whether all the weights are finite.
    #[inline(always)]
    fn copy<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        sources: [&[f32]; VECTORS],
        room: &mut [f32],
    ) -> bool {
        let zero = S::f32s::splat(simd, 0.0);
        let mut zeros = [zero; VECTORS];
        for (k, row) in room.chunks_exact_mut(VECTORS * S::f32s::LEN).enumerate() {
            for (vector, (source, sum)) in sources.iter().zip(&mut zeros).enumerate() {
                let weights = load(simd, source, k * self.weights.width);
                store::<S>(weights, row, vector * S::f32s::LEN);
                *sum = weights.mul_add(zero, *sum);
            }
        }
        let mut total = zero;
        for sum in zeros {
            total += sum;
        }
        total.simd_eq(zero).all_true()
    }
}

#[inline(always)]
fn add_terms<S: Simd, const VECTORS: usize>(simd: S, terms: Terms, weights: &[f32], stored: &mut [f32]) {
    let (Terms { mut bits, values: [first, second] }, width) = (terms, VECTORS * S::f32s::LEN);
    // One bounds check then serves both.
    let rows = [first, &second[..first.len()]];
    let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; 2];
    for (vector, sum) in sums.as_flattened_mut().iter_mut().enumerate() {
        *sum = load(simd, stored, vector * S::f32s::LEN);
    }
    while bits != 0 {
        let k = bits.trailing_zeros() as usize;
        let values = [S::f32s::splat(simd, rows[0][k]), S::f32s::splat(simd, rows[1][k])];
        let weights = &weights[k * width..][..width];
        // Row by row, all the weights would need a register at once.
        unrolled!(vector < VECTORS => {
            let weights = load(simd, weights, vector * S::f32s::LEN);
            sums[0][vector] = values[0].mul_add(weights, sums[0][vector]);
            sums[1][vector] = values[1].mul_add(weights, sums[1][vector]);
        });
        bits &= bits - 1;
    }
    store_all::<S, VECTORS>(sums[0], stored);
    store_all::<S, VECTORS>(sums[1], &mut stored[width..]);
}
