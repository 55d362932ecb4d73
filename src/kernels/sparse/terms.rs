//! Where the left side is not zero.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use crate::kernels::gemm::{MAX_TILE_ROWS, Rows};
use crate::kernels::{load, prefetch, vector_starts};

/// The terms in a block are the bits of one word.
pub const MAX_DEPTH: usize = u64::BITS as usize;
/// A sample is as large as two rows.
const MAX_SAMPLES: usize = 6;
const ROWS_PER_SAMPLE: usize = 24;

/// A stretch of two rows, with a bit for each place at which either is not zero.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    pub bits: u64,
    pub values: [&'a [f32]; 2],
}

impl<'a> Terms<'a> {
    /// The stretch must be at least a vector long.
    #[inline(always)]
    fn of<S: Simd>(simd: S, [first, second]: [&'a [f32]; 2], stretch: Range<usize>) -> Self {
        let (len, values) = (stretch.len(), [&first[stretch.clone()], &second[stretch]]);
        let mut zeros = 0;
        if len == MAX_DEPTH {
            for at in (0..MAX_DEPTH).step_by(S::f32s::LEN) {
                zeros |= common_zeros(simd, values, at);
            }
        } else {
            for at in vector_starts(len, S::f32s::LEN) {
                zeros |= common_zeros(simd, values, at);
            }
        }
        Self { bits: !zeros & (u64::MAX >> (MAX_DEPTH - len)), values }
    }

    /// An address in each cache line of a whole block.
    #[inline(always)]
    pub fn lines(&self) -> impl Iterator<Item = *const f32> {
        const LINE: usize = 16;
        let rows = self.values.map(<[f32]>::as_ptr);
        (0..2 * MAX_DEPTH / LINE).map(move |line| rows[line % 2].wrapping_add(line / 2 * LINE))
    }
}

#[inline(always)]
fn common_zeros<S: Simd>(simd: S, [first, second]: [&[f32]; 2], at: usize) -> u64 {
    (load(simd, first, at).simd_eq(0.0) & load(simd, second, at).simd_eq(0.0)).to_bitmask() << at
}

/// The left side, cut into blocks. None reaches from one tap of a window into the next.
pub struct Blocks<'a> {
    source: &'a dyn Rows,
    taps: usize,
    channels: usize,
    per_tap: usize,
}

impl<'a> Blocks<'a> {
    /// Each run of the rows must be a multiple of `channels` long.
    pub fn new(source: &'a dyn Rows, depth: usize, channels: usize, most_depth: usize) -> Self {
        Self { source, taps: depth / channels, channels, per_tap: channels.div_ceil(most_depth) }
    }

    pub fn count(&self) -> usize {
        self.taps * self.per_tap
    }

    /// Blocks are of even depths, so that none is shorter than a vector.
    fn edges(&self) -> Vec<usize> {
        (0..=self.per_tap).map(|block| self.channels * block / self.per_tap).collect()
    }

    /// The terms of each pair of rows in the first block, then in the second, and so on. An odd row counts twice.
    pub fn terms(&self, level: Level, rows: Range<usize>) -> Vec<Terms<'a>> {
        let (edges, pairs) = (self.edges(), rows.len().div_ceil(2));
        let mut terms = vec![Terms::default(); self.count() * pairs];
        let mut runs = Vec::new();
        for first in (0..rows.len()).step_by(MAX_TILE_ROWS) {
            let count = MAX_TILE_ROWS.min(rows.len() - first);
            runs.clear();
            self.source.runs(rows.start + first, count, &mut runs);
            let mut blocks = terms.chunks_exact_mut(pairs);
            dispatch!(level, simd => for run in &runs {
                            // The next tile's rows most likely follow these at the same spacing.
                            let spacing = run[1].as_ptr().addr().wrapping_sub(run[0].as_ptr().addr());
            let to_next_tile = spacing.wrapping_mul(MAX_TILE_ROWS);
                            for tap in (0..run[0].len()).step_by(self.channels) {
                                for (edges, block) in edges.windows(2).zip(&mut blocks) {
                                    for (terms, pair) in block[first / 2..].iter_mut().zip(run[..count].chunks(2)) {
                                        *terms = Terms::of(simd, [pair[0], pair[pair.len() - 1]], tap + edges[0]..tap + edges[1]);
                                        terms.lines().for_each(|line| prefetch(simd.level(), line.wrapping_byte_add(to_next_tile)));
                                    }
                                }
                            }
                        });
        }
        terms
    }

    /// The share of the terms that are left, judged by some tiles. There must be a tile of rows.
    pub fn density(&self, level: Level, rows: usize) -> f32 {
        let (tiles, mut runs) = ((rows / ROWS_PER_SAMPLE).clamp(1, MAX_SAMPLES), Vec::new());
        for tile in 0..tiles {
            self.source.runs((rows - MAX_TILE_ROWS) * (2 * tile + 1) / (2 * tiles), MAX_TILE_ROWS, &mut runs);
        }
        let (edges, mut row, mut terms) = (self.edges(), 0, 0);
        dispatch!(level, simd => for run in &runs {
            for tap in (0..run[0].len()).step_by(self.channels) {
                for edges in edges.windows(2) {
                    row = (row + 2) % MAX_TILE_ROWS;
                    terms += Terms::of(simd, [run[row], run[row + 1]], tap + edges[0]..tap + edges[1]).bits.count_ones();
                }
            }
        });
        terms as f32 / (tiles * self.taps * self.channels) as f32
    }
}
