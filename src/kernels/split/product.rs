//! Cuts a product into shares. Each splits its rows once, and then one panel after another.

use fearless_simd::{Avx512, f32x16, prelude::*};
use ndarray::{ArrayViewMut2, Axis};

use super::parts::{CHUNK, PART_WORDS, PanelSplitter, Part, Parts, split_rows};
use super::{Cut, MAX_SHARE_COLUMNS};
use crate::kernels::ahead::Ahead;
use crate::kernels::amx::{Amx, BLOCK, TILE_LINES, Tiles};
use crate::kernels::gemm::{self, MAX_TILE_ROWS, Product, block_bytes};
use crate::kernels::panels::Packed;
use crate::kernels::scratch::Scratch;
use crate::kernels::{Cpu, load, pieces, program, rows_of, store_all};
use crate::parallel::Threads;

/// A greater depth goes in stages, between which the sums wait in the cache.
const MAX_STAGE_CHUNKS: usize = 16;
/// The sums of half a block.
const HALF_SUMS: usize = TILE_LINES * BLOCK;
/// Which part of the left goes with which of the right. From one pair to the next, one side stays in its tiles.
const PAIRS: [[usize; 2]; 6] = [[0, 2], [0, 1], [1, 1], [1, 0], [0, 0], [2, 0]];

/// Fills the rows from `top` on.
pub fn run(amx: Amx, product: &Product, cpu: &Cpu, top: usize, out: ArrayViewMut2<f32>) {
    let (depth, (rows, columns)) = (product.panels.depth, out.dim());
    if rows == 0 {
        return;
    }
    let cost = product.panels.cost(rows) / 2 + program::cost(product.epilogue.rest) * out.len() / 8;
    let threads = cpu.threads.count().min(cpu.threads.task_count(cost));
    let most_columns = match product.packed {
        Packed::Floats(_) => MAX_SHARE_COLUMNS,
        _ => (block_bytes() / (4 * depth)).clamp(BLOCK, MAX_SHARE_COLUMNS),
    };
    let Cut { bands, strips, .. } = Cut::best(rows, columns, most_columns, threads);

    let shares = pieces(out, Axis(0), TILE_LINES, bands).flat_map(|(done, band)| {
        let top = top + done;
        pieces(band, Axis(1), BLOCK, strips).map(move |(left, out)| (Share { amx, product, top, left }, out))
    });
    let team = if threads > 1 { &cpu.threads } else { &Threads::SERIAL };
    team.for_each(shares, |(share, out)| share.fill(out));
}

/// The order in which a share takes its weights. A turn is one stage of one panel.
struct Turns<'a> {
    packed: &'a [f32],
    depth: usize,
    panels: usize,
    stages: usize,
    stage_chunks: usize,
}

impl<'a> Turns<'a> {
    fn new(packed: &'a [f32], depth: usize, columns: usize) -> Self {
        let stages = depth.div_ceil(MAX_STAGE_CHUNKS * CHUNK);
        let stage_chunks = depth.div_ceil(stages * CHUNK);
        Self { packed, depth, panels: columns.div_ceil(BLOCK), stages, stage_chunks }
    }

    fn panel(&self, number: usize) -> &'a [f32] {
        &self.packed[number * self.depth * BLOCK..][..self.depth * BLOCK]
    }

    /// Empty after the last turn.
    fn weights(&self, turn: usize) -> &'a [f32] {
        let mut stages = self.panel(turn % self.panels).chunks(self.stage_chunks * CHUNK * BLOCK);
        stages.nth(turn / self.panels).unwrap_or_default()
    }

    fn splitter(&self, simd: Avx512, turn: usize, out: &'a mut [Parts]) -> PanelSplitter<'a> {
        PanelSplitter::new(simd, self.weights(turn), self.weights(turn + 1).as_ptr(), out)
    }
}

struct Share<'a> {
    amx: Amx,
    product: &'a Product<'a>,
    top: usize,
    left: usize,
}

impl Share<'_> {
    fn fill(&self, mut out: ArrayViewMut2<f32>) {
        let (simd, product) = (self.amx.simd(), self.product);
        let mut expanded = None;
        let packed =
            product.packed.floats(simd.level(), product.panels, self.left, out.ncols(), &mut expanded);
        let turns = Turns::new(packed, product.panels.depth, out.ncols());
        let mut rows = rows_of(&mut out);
        simd.vectorize(
            #[inline(always)]
            || self.fill_rows(simd, &turns, &mut rows),
        );
        product.finish(simd.level(), product.epilogue.rest, self.top, self.left, out);
    }

    #[inline(always)]
    fn fill_rows(&self, simd: Avx512, turns: &Turns, out: &mut [&mut [f32]]) {
        let &Turns { panels, stages, stage_chunks, .. } = turns;
        let (blocks, panel_sums) = (out.len().div_ceil(BLOCK), out.len().div_ceil(TILE_LINES) * HALF_SUMS);
        let kept_panels = if stages == 1 { 1 } else { panels };
        let mut sums = Scratch::<f32>::new(kept_panels * panel_sums);
        let mut rights = Scratch::<Parts>::new(2 * stage_chunks);
        let mut lefts = Scratch::<Parts>::new(blocks * stage_chunks);
        let (mut right, mut next_right) = rights.split_at_mut(stage_chunks);

        turns.splitter(simd, 0, right).finish();
        let mut tiles = self.amx.tiles();
        for turn in 0..stages * panels {
            let (stage, panel) = (turn / panels, turn % panels);
            let chunks = turns.weights(turn).len().div_ceil(CHUNK * BLOCK);
            let lefts = &mut lefts[..blocks * chunks];
            if panel == 0 {
                self.split_left(simd, out.len(), stage * stage_chunks * CHUNK, lefts);
            }
            let sums = &mut sums[panel % kept_panels * panel_sums..][..panel_sums];
            let next = turns.splitter(simd, turn + 1, next_right);
            add_stage(&mut tiles, lefts, &right[..chunks], stage == 0, next, sums);
            if stage + 1 == stages {
                let sums = &mut sums[..out.len() * BLOCK];
                if !self.write_sums(simd, sums, panel * BLOCK, out) {
                    self.repair(simd, turns.panel(panel), sums);
                    self.write_sums(simd, sums, panel * BLOCK, out);
                }
            }
            (right, next_right) = (next_right, right);
        }
    }

    /// Spare lines keep what they held. Their sums are never read.
    #[inline(always)]
    fn split_left(&self, simd: Avx512, rows: usize, start: usize, out: &mut [Parts]) {
        let (mut runs, chunks) = (Vec::new(), out.len() / rows.div_ceil(BLOCK));
        for row in (0..rows).step_by(MAX_TILE_ROWS) {
            runs.clear();
            self.product.rows.runs(self.top + row, MAX_TILE_ROWS.min(rows - row), &mut runs);
            split_rows(simd, &runs, start, row % BLOCK, &mut out[row / BLOCK * chunks..][..chunks]);
        }
    }

    /// Returns whether all were finite.
    #[inline(always)]
    fn write_sums(&self, simd: Avx512, sums: &[f32], left: usize, out: &mut [&mut [f32]]) -> bool {
        let (epilogue, channel) = (self.product.epilogue, self.left + left);
        let finishes = [epilogue.for_vector(simd, channel), epilogue.for_vector(simd, channel + TILE_LINES)];
        let zero = f32x16::splat(simd, 0.0);
        let mut probe = zero;
        for (sums, out) in sums.chunks_exact(BLOCK).zip(out) {
            let (first, second) = (load(simd, sums, 0), load(simd, sums, TILE_LINES));
            // Times zero, only a finite number gives zero.
            probe += first.mul_add(zero, second * zero);
            let values = [finishes[0].apply(first), finishes[1].apply(second)];
            match &mut out[left..] {
                out if out.len() >= BLOCK => store_all::<Avx512, 2>(values, out),
                out => {
                    let mut staged = [0.0; BLOCK];
                    store_all::<Avx512, 2>(values, &mut staged);
                    out.copy_from_slice(&staged[..out.len()]);
                }
            }
        }
        probe.reduce_sum() == 0.0
    }

    /// An infinity has no parts. So the vectors compute again each sum that is not finite, and only those.
    #[cold]
    fn repair(&self, simd: Avx512, panel: &[f32], sums: &mut [f32]) {
        let tiles = (self.top..).step_by(MAX_TILE_ROWS).zip(sums.chunks_mut(MAX_TILE_ROWS * BLOCK));
        for (top, sums) in tiles.filter(|(_, sums)| sums.iter().any(|sum| !sum.is_finite())) {
            let mut runs = Vec::new();
            self.product.rows.runs(top, sums.len() / BLOCK, &mut runs);
            let mut reader = gemm::Reader::<2>::new(panel, 0, Ahead::nothing(panel));
            let tile = simd.vectorize(
                #[inline(always)]
                || {
                    reader.multiply::<_, MAX_TILE_ROWS, 2>(
                        simd,
                        &runs,
                        gemm::Manner::Plain,
                        gemm::zeros(simd),
                    )
                },
            );
            let values = tile.as_flattened().iter().flat_map(|vector| vector.as_slice());
            for (sum, &value) in sums.iter_mut().zip(values).filter(|(sum, _)| !sum.is_finite()) {
                *sum = value;
            }
        }
    }
}

/// Adds one stage to a panel's sums, a block at a time. The last block may have only its upper half.
#[inline(always)]
fn add_stage(
    tiles: &mut Tiles,
    lefts: &[Parts],
    right: &[Parts],
    is_first: bool,
    mut next: PanelSplitter,
    sums: &mut [f32],
) {
    let lines_per_pair = BLOCK.div_ceil(lefts.len() / right.len() * PAIRS.len());
    for (left, sums) in lefts.chunks_exact(right.len()).zip(sums.chunks_mut(2 * HALF_SUMS)) {
        let (upper, lower) = sums.split_at_mut(HALF_SUMS);
        let is_tall = !lower.is_empty();
        if is_first {
            tiles.clear_sums::<0>();
            tiles.clear_sums::<1>();
        } else {
            tiles.load_sums::<0>(upper);
            if is_tall {
                tiles.load_sums::<1>(lower);
            }
        }
        for (left, right) in left.iter().zip(right) {
            let mut held = [usize::MAX; 2];
            for pair @ [of_left, of_right] in PAIRS {
                let left = (of_left != held[0]).then(|| &left[of_left]);
                let right = (of_right != held[1]).then(|| &right[of_right]);
                add_pair(tiles, left, right, is_tall);
                next.advance(lines_per_pair);
                held = pair;
            }
        }
        tiles.store_sums::<0>(upper);
        if is_tall {
            tiles.store_sums::<1>(lower);
        }
    }
    next.finish();
}

/// A side that is `None` is in its tiles already.
#[inline(always)]
fn add_pair(tiles: &mut Tiles, left: Option<&Part>, right: Option<&Part>, is_tall: bool) {
    if let Some(right) = right {
        tiles.set_right(right);
    }
    if let Some(left) = left {
        tiles.set_left::<0>(left, TILE_LINES);
    }
    tiles.add_bfloat_products::<0>();
    if is_tall {
        if let Some(left) = left {
            tiles.set_left::<1>(&left[PART_WORDS / 2..], TILE_LINES);
        }
        tiles.add_bfloat_products::<1>();
    }
}
