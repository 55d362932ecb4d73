//! Where the left side is not zero.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use crate::kernels::gemm::{MAX_TILE_ROWS, Rows, Stretch};
use crate::kernels::{LINE, load, prefetch, vector_starts};

/// The terms in a block are the bits of one word.
pub const MAX_DEPTH: usize = u64::BITS as usize;
/// The density is judged by one tile in so many rows, up to a few.
const ROWS_PER_SAMPLE: usize = 24;
const MAX_SAMPLES: usize = 6;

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

    /// Each block of a tile, as a run and a stretch of it.
    fn of_tile<'r>(&self, runs: &'r [Stretch<'a>]) -> impl Iterator<Item = (&'r Stretch<'a>, Range<usize>)> {
        let &Self { channels, per_tap, .. } = self;
        // Blocks are of nearly equal depths, so that none is shorter than a vector.
        let (depth, deeper) = (channels / per_tap, channels % per_tap);
        let edge = move |block: usize| block * depth + block.min(deeper);
        let taps =
            runs.iter().flat_map(move |run| (0..run[0].len()).step_by(channels).map(move |tap| (run, tap)));
        taps.flat_map(move |(run, tap)| {
            (0..per_tap).map(move |block| (run, tap + edge(block)..tap + edge(block + 1)))
        })
    }

    /// The terms of each pair of rows in the first block, then in the second, and so on.
    /// A last row without a partner is paired with itself.
    pub fn terms(&self, level: Level, rows: Range<usize>) -> Vec<Terms<'a>> {
        let pairs = rows.len().div_ceil(2);
        let mut terms = vec![Terms::default(); self.count() * pairs];
        let mut runs = Vec::new();
        for first in (0..rows.len()).step_by(MAX_TILE_ROWS) {
            let count = MAX_TILE_ROWS.min(rows.len() - first);
            runs.clear();
            self.source.runs(rows.start + first, count, &mut runs);
            let blocks = self.of_tile(&runs).zip(terms.chunks_exact_mut(pairs));
            dispatch!(level, simd => for ((run, stretch), block) in blocks {
                find_terms(simd, &run[..count], stretch, &mut block[first / 2..]);
            });
        }
        terms
    }

    /// The share of the terms that are left, judged by some tiles. There must be a tile of rows.
    pub fn density(&self, level: Level, rows: usize) -> f32 {
        let (tiles, depth) = ((rows / ROWS_PER_SAMPLE).clamp(1, MAX_SAMPLES), self.taps * self.channels);
        let first_row = |tile: usize| (rows - MAX_TILE_ROWS) * (2 * tile + 1) / (2 * tiles);
        let sample = |tiles: Range<usize>| {
            let mut runs = Vec::new();
            tiles.for_each(|tile| self.source.runs(first_row(tile), MAX_TILE_ROWS, &mut runs));
            self.count_terms(level, &runs)
        };
        // A tile without a zero has not been through a ReLU. The last is the likeliest to be in this core's cache.
        let last = sample(tiles - 1..tiles);
        if last == depth {
            return 1.0;
        }
        (last + sample(0..tiles - 1)) as f32 / (tiles * depth) as f32
    }

    /// In one pair of rows of each block.
    fn count_terms(&self, level: Level, runs: &[Stretch<'a>]) -> usize {
        let mut terms = 0;
        dispatch!(level, simd => for (number, (run, stretch)) in self.of_tile(runs).enumerate() {
            let row = 2 * number % MAX_TILE_ROWS;
            terms += Terms::of(simd, [run[row], run[row + 1]], stretch).bits.count_ones() as usize;
        });
        terms
    }
}

/// For each pair of a tile's rows.
#[inline(always)]
fn find_terms<'a, S: Simd>(simd: S, rows: &[&'a [f32]], stretch: Range<usize>, out: &mut [Terms<'a>]) {
    // The next tile's rows most likely follow these at the same spacing.
    let spacing =
        rows.get(1).map_or(0, |second| second.as_ptr().addr().wrapping_sub(rows[0].as_ptr().addr()));
    let to_next_tile = spacing.wrapping_mul(MAX_TILE_ROWS);
    for (terms, pair) in out.iter_mut().zip(rows.chunks(2)) {
        *terms = Terms::of(simd, [pair[0], pair[pair.len() - 1]], stretch.clone());
        terms.lines().for_each(|line| prefetch(simd.level(), line.wrapping_byte_add(to_next_tile)));
    }
}
