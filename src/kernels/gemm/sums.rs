//! The loop that keeps a tile of sums in registers.

use fearless_simd::prelude::*;

use super::{MAX_WIDTH, Stretch};
use crate::kernels::ahead::Ahead;
use crate::kernels::{DEPTH_BLOCK, load, prefetch_near, store_all};

const UNROLL: usize = 4;
/// So many steps of the widest tile take about as long as a line from memory.
const STEPS_AHEAD: usize = 24;

/// How many steps in depth a tile takes for each prefetch. One on two panels has time for more of those.
pub const fn steps_per_fetch(vectors: usize, panel_vectors: usize) -> usize {
    if vectors > panel_vectors { UNROLL / 2 } else { UNROLL }
}

/// The forms of the loop. All give the same sums.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Plain,
    /// With one counter for the rows and the weights, so that a wide tile's pointers fit the registers. If the compiler
    /// can see that the rows are evenly spaced, it loads too many of them at once in this form.
    Lean,
    /// Lean, and it prefetches each weight just before its use, in case that is missing from the L2 cache. Only the
    /// widest tile has the time. Where no weight is missing, that costs about 2%.
    Wary,
}

/// Reads the weights under a tile from the top down. A panel is `PANEL` vectors wide, and a tile may span two.
#[derive(Clone, Copy)]
pub struct Reader<'a, const PANEL: usize> {
    panels: [&'a [f32]; 2],
    ahead: Ahead,
}

impl<'a, const PANEL: usize> Reader<'a, PANEL> {
    /// `packed` starts at the tile's first panel.
    #[inline(always)]
    pub fn new(packed: &'a [f32], panel_len: usize, ahead: Ahead) -> Self {
        Self { panels: [packed, packed.get(panel_len..).unwrap_or_default()], ahead }
    }

    /// Adds the products of all the runs to `sums`.
    #[inline(always)]
    pub fn multiply<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        runs: &[Stretch],
        manner: Manner,
        mut sums: [[S::f32s; VECTORS]; ROWS],
    ) -> [[S::f32s; VECTORS]; ROWS] {
        for run in runs {
            self.add_run(simd, run, manner, &mut sums);
        }
        sums
    }

    /// Adds the products of one run, and moves on past it. `manner` must be a constant.
    #[inline(always)]
    pub fn add_run<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        run: &Stretch,
        manner: Manner,
        sums: &mut [[S::f32s; VECTORS]; ROWS],
    ) {
        let (len, width) = (run[0].len(), PANEL * S::f32s::LEN);
        // A bounds check among the products would move sums to memory. Slicing all to the loop's length removes them.
        let mut rows = [run[0].as_chunks::<UNROLL>(); ROWS];
        for (row, whole) in rows.iter_mut().zip(run) {
            *row = whole[..len].as_chunks();
        }
        let [first, second] = self.take::<VECTORS>(len / UNROLL * UNROLL * width);
        let groups = first.chunks_exact(UNROLL * width).zip(second.chunks_exact(UNROLL * width));
        let (count, grouped_rows) = match manner {
            Manner::Plain => (len / UNROLL, std::array::from_fn::<_, ROWS, _>(|row| rows[row].0)),
            _ => (groups.len(), std::array::from_fn(|row| &rows[row].0[..groups.len()])),
        };
        let steps_per_fetch = const { steps_per_fetch(VECTORS, PANEL) };
        let mut ahead = self.ahead;
        for (group, (first, second)) in (0..count).zip(groups) {
            let values: [_; ROWS] = std::array::from_fn(|row| &grouped_rows[row][group]);
            unrolled!(k < UNROLL => {
                if k.is_multiple_of(steps_per_fetch) {
                    ahead.fetch(simd, steps_per_fetch);
                    if manner == Manner::Wary {
                        ahead.leap();
                    }
                }
                if manner == Manner::Wary {
                    Self::fetch_step::<S, VECTORS>(simd, [first, second], (k + STEPS_AHEAD) * width);
                }
                Self::add_step(simd, |row| values[row][k], [first, second], k * width, sums);
            });
        }
        self.ahead = ahead;
        for k in 0..len % UNROLL {
            Self::add_step(simd, |row| rows[row].1[k], self.take::<VECTORS>(width), 0, sums);
        }
    }

    #[inline(always)]
    fn fetch_step<S: Simd, const VECTORS: usize>(simd: S, panels: [&[f32]; 2], at: usize) {
        for vector in 0..VECTORS {
            let weights = panels[vector / PANEL].as_ptr();
            prefetch_near(simd.level(), weights.wrapping_add(at + vector % PANEL * S::f32s::LEN));
        }
    }

    /// The next weights of both panels. A tile on one panel gets its own twice.
    #[inline(always)]
    fn take<const VECTORS: usize>(&mut self, len: usize) -> [&'a [f32]; 2] {
        let mut take = |panel: usize| self.panels[panel].split_off(..len).expect("as deep as the rows");
        let first = take(0);
        [first, if VECTORS > PANEL { take(1) } else { first }]
    }

    #[inline(always)]
    pub fn add_step<S: Simd, const ROWS: usize, const VECTORS: usize>(
        simd: S,
        value_of: impl Fn(usize) -> f32,
        panels: [&[f32]; 2],
        at: usize,
        sums: &mut [[S::f32s; VECTORS]; ROWS],
    ) {
        for (row, sums) in sums.iter_mut().enumerate() {
            let value = S::f32s::splat(simd, value_of(row));
            for (vector, sum) in sums.iter_mut().enumerate() {
                let weights = load(simd, panels[vector / PANEL], at + vector % PANEL * S::f32s::LEN);
                *sum = value.mul_add(weights, *sum);
            }
        }
    }

    /// [`Self::multiply`] for a great depth, and a tile on one panel. A block may end inside a run.
    #[inline(never)]
    pub fn multiply_in_blocks<S: Simd, const ROWS: usize, const VECTORS: usize>(
        mut self,
        simd: S,
        runs: &[Stretch],
    ) -> [[S::f32s; VECTORS]; ROWS] {
        simd.vectorize(
            #[inline(always)]
            move || {
                let (lanes, mut totals) = (S::f32s::LEN, [[0f64; MAX_WIDTH]; ROWS]);
                let (mut block, mut block_start, mut reached) = (Vec::new(), 0, 0);
                let depth: usize = runs.iter().map(|run| run[0].len()).sum();
                for mut run in runs.iter().copied() {
                    while !run[0].is_empty() {
                        let len = run[0].len().min(block_start + DEPTH_BLOCK - reached);
                        block.push(run.each_mut().map(|row| row.split_off(..len).unwrap_or_default()));
                        reached += len;
                        if reached < depth.min(block_start + DEPTH_BLOCK) {
                            continue;
                        }
                        let sums =
                            self.multiply::<S, ROWS, VECTORS>(simd, &block, Manner::Plain, zeros(simd));
                        for (totals, &sums) in totals.iter_mut().zip(&sums) {
                            let mut staged = [0.0; MAX_WIDTH];
                            store_all::<S, VECTORS>(sums, &mut staged);
                            totals.iter_mut().zip(staged).for_each(|(total, sum)| *total += f64::from(sum));
                        }
                        block.clear();
                        block_start = reached;
                    }
                }
                let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
                for (sums, totals) in sums.iter_mut().zip(totals) {
                    for (vector, sum) in sums.iter_mut().enumerate() {
                        *sum = load(simd, &totals.map(|total| total as f32), vector * lanes);
                    }
                }
                sums
            },
        )
    }
}

#[inline(always)]
pub fn zeros<S: Simd, const ROWS: usize, const VECTORS: usize>(simd: S) -> [[S::f32s; VECTORS]; ROWS] {
    [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS]
}

/// One step in depth, for weights that lie side by side.
#[inline(always)]
pub fn add_products<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    value_of: impl Fn(usize) -> f32,
    weights: &[f32],
    sums: &mut [[S::f32s; VECTORS]; ROWS],
) {
    Reader::<VECTORS>::add_step(simd, value_of, [weights, &[]], 0, sums);
}
