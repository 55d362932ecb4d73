//! The matrix product under every dense layer and convolution.
//!
//! The right side is packed once into panels a few vectors wide. The left side is never copied: a [`Rows`]
//! hands out slices of it. A tile of sums stays in registers for the whole depth, or for fixed blocks of a great
//! one, so each output is summed in the same order however the work is cut.

use std::borrow::Cow;

use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::{ArrayViewMut2, Axis};
use smallvec::smallvec;

use super::epilogue::{Epilogue, Residual};
use super::machine::{l2_bytes, registers};
use super::one_row::{self, RowProduct};
use super::panels::Packed;
pub use super::panels::Panels;
use super::program::{self, Step};
use super::series::{self, Series, SeriesProduct};
use super::{Cpu, DEPTH_BLOCK, MAX_RUNNING_DEPTH, half, load, prefetch, store_all};
use crate::parallel::Threads;

pub const MAX_TILE_ROWS: usize = 8;
/// Four rows keep the multipliers busy at any panel width but the narrowest, so they serve for remainders.
pub(super) const SHORT_TILE_ROWS: usize = 4;
/// The other steps of the epilogue run once this many outputs (8 KB, still in L1) are written.
pub(super) const EPILOGUE_SPAN: usize = 2048;

/// With more rows, waiting for a strip of weights takes little time beside multiplying by it.
const FEW_ROWS: usize = 64;

/// Two vectors of 16 lanes.
pub(super) const MAX_WIDTH: usize = 32;
/// Enough to cover the next tile's rows while the first panel is multiplied.
const AHEAD: usize = MAX_TILE_ROWS;

/// The panels that all rows pass over take this much of the L2 cache. The rows and outputs need the rest.
pub fn block_bytes() -> usize {
    l2_bytes() / 8 * 3
}

/// One stretch of the depth, for each row of a tile. All have the length of the first.
pub type Stretch<'a> = [&'a [f32]; MAX_TILE_ROWS];

/// The left side of a product.
pub trait Rows: Sync {
    /// Appends the runs that make up the rows `first..first + count`. Spare rows may hold anything.
    fn runs<'a>(&'a self, first: usize, count: usize, runs: &mut Vec<Stretch<'a>>);

    /// The rows from `first` on, for as long as they are evenly spaced.
    fn series(&self, _first: usize) -> Option<Series<'_>> {
        None
    }
}

/// A row-major matrix.
pub struct Dense<'a> {
    pub values: &'a [f32],
    pub depth: usize,
}

impl Rows for Dense<'_> {
    fn runs<'a>(&'a self, first: usize, count: usize, runs: &mut Vec<Stretch<'a>>) {
        runs.push(std::array::from_fn(|row| {
            &self.values[(first + row.min(count - 1)) * self.depth..][..self.depth]
        }));
    }

    fn series(&self, first: usize) -> Option<Series<'_>> {
        let (&Self { values, depth }, starts) = (self, smallvec![first * self.depth]);
        Some(Series { values, starts, run_len: depth, step: depth, rows: usize::MAX })
    }
}

pub struct Product<'a> {
    pub rows: &'a dyn Rows,
    pub panels: Panels,
    pub packed: Packed<'a>,
    pub epilogue: &'a Epilogue<'a>,
    /// Where in its tensor the output starts, for the epilogue.
    pub start: usize,
}

/// The part of the output that one task fills.
struct Share<'a> {
    top: usize,
    left: usize,
    /// The channel of the output that is the product's first column.
    first_channel: usize,
    out: ArrayViewMut2<'a, f32>,
}

impl Product<'_> {
    pub fn run(&self, cpu: &Cpu, out: &mut [f32]) {
        if out.is_empty() {
            return;
        }
        let Panels { depth, columns, .. } = self.panels;
        let rows = out.len() / columns;
        let [panels, _, width] = self.panels.shape();
        if rows == 1 && one_row::suits(self.panels) {
            match self.packed {
                Packed::Floats(packed) => return self.run_one_row(cpu, packed, out),
                Packed::Halves(packed) => return self.run_one_row(cpu, packed, out),
                Packed::Compact(_) => {}
            }
        }
        let tile_rows = self.panels.tile_rows();
        let cost = self.panels.cost(rows).saturating_add(program::cost(self.epilogue.rest) * out.len() / 8);
        let tasks = cpu.threads.task_count(cost);

        // Threads divide the rows, as the ops before and after do, unless the weights dwarf the rest.
        // Weights that must be expanded count for more, since every band of rows does that again.
        let weights = depth * columns * if matches!(self.packed, Packed::Floats(_)) { 1 } else { 8 };
        let by_columns = weights / 2 > rows * (depth + columns) || rows < 2 * tile_rows;
        let threads = cpu.threads.count().min(tasks);
        let mut strips = panels.div_ceil((block_bytes() / (depth * width * 4).max(1)).max(1));
        if by_columns {
            strips = strips.max(tasks / 2).next_multiple_of(threads).min(panels);
        }
        let strip_width = panels.div_ceil(strips) * width;
        let bands = match tasks.div_ceil(columns.div_ceil(strip_width)) {
            bands if by_columns => bands / 2,
            bands => bands.next_multiple_of(threads),
        };
        let (tiles, bands) = (rows.div_ceil(tile_rows), bands.clamp(1, (rows / tile_rows).max(1)));
        // A sliver at the end stays with the tile before it, so that the two can share their rows evenly.
        let whole_tiles = if (1..SHORT_TILE_ROWS).contains(&(rows % tile_rows)) { tiles - 1 } else { tiles };
        let band_end =
            |band: usize| if band == bands { rows } else { whole_tiles * band / bands * tile_rows };

        let mut matrix = ArrayViewMut2::from_shape((rows, columns), out).expect("whole rows");
        let mut blocks = Vec::new();
        for (strip, mut rest) in matrix.axis_chunks_iter_mut(Axis(1), strip_width).enumerate() {
            for band in 0..bands {
                let top = band_end(band);
                let out;
                (out, rest) = rest.split_at(Axis(0), band_end(band + 1) - top);
                blocks.push(Share { top, left: strip * strip_width, first_channel: 0, out });
            }
        }
        if !by_columns {
            blocks.sort_by_key(|block| block.top);
        }
        // Strips that are there only for the cache's sake are not worth waking a helper for.
        let team = if tasks > 1 { &cpu.threads } else { &Threads::SERIAL };
        let run =
            if by_columns && rows <= FEW_ROWS && strips > 1 { Self::run_by_panels } else { Self::run_block };
        team.for_each(blocks.into_iter(), |block| run(self, cpu.level, block));
    }

    fn run_one_row(&self, cpu: &Cpu, packed: &[impl half::Weight], out: &mut [f32]) {
        let mut runs = Vec::new();
        self.rows.runs(0, 1, &mut runs);
        let row = match &runs[..] {
            [whole] => Cow::Borrowed(whole[0]),
            parts => parts.iter().map(|part| part[0]).collect::<Vec<_>>().concat().into(),
        };
        RowProduct { row: &row, terms: None, packed, epilogue: self.epilogue, start: self.start }
            .run(cpu, out);
    }

    /// Fills the rows from `top` on, as the channels from `first_channel` on of a wider output, on this thread.
    /// The epilogue must be one that runs in registers.
    pub fn run_part(&self, level: Level, top: usize, first_channel: usize, out: ArrayViewMut2<f32>) {
        self.run_block(level, Share { top, left: 0, first_channel, out });
    }

    fn run_block(&self, level: Level, block: Share) {
        self.run_with_steps(level, block, self.epilogue.split_residual().1);
    }

    fn run_with_steps(&self, level: Level, block: Share, steps: &[Step]) {
        let mut expanded = None;
        let packed = self.packed.floats(level, self.panels, block.left, block.out.ncols(), &mut expanded);
        dispatch!(level, simd => self.block(simd, block, packed, steps));
    }

    /// For few rows, whose weights come from far away. Each panel is fetched while they pass over the one before.
    fn run_by_panels(&self, level: Level, Share { top, left, first_channel, mut out }: Share) {
        let width = self.panels.width();
        for (left, out) in (left..).step_by(width).zip(out.axis_chunks_iter_mut(Axis(1), width)) {
            self.run_with_steps(level, Share { top, left, first_channel, out }, &[]);
        }
        self.finish(level, self.epilogue.split_residual().1, top, left, out);
    }

    /// `packed` starts at the share's first panel.
    #[inline(always)]
    fn block<S: Simd>(&self, simd: S, share: Share, packed: &[f32], steps: &[Step]) {
        let Share { top, left, first_channel, mut out } = share;
        let (height, tile_rows) = (out.nrows(), self.panels.tile_rows());
        let strip_len = out.ncols().next_multiple_of(self.panels.width()) * self.panels.depth;
        let next_strip =
            &mut packed.get(strip_len..).map_or(&[][..], |rest| &rest[..strip_len.min(rest.len())]);
        let mut runs = Vec::new();
        let (mut done, mut finished) = (0, 0);
        let has_series = self.panels.depth <= series::MAX_DEPTH && out.ncols() == self.panels.columns;
        let most = if steps.is_empty() { height } else { EPILOGUE_SPAN.div_ceil(out.ncols()).max(tile_rows) };
        while done < height {
            let rest =
                out.as_slice_mut().filter(|_| has_series).map(|all| &mut all[done * self.panels.columns..]);
            if let Some(count) =
                rest.and_then(|rest| self.run_series(simd, [top + done, most], packed, first_channel, rest))
            {
                done += count;
            } else {
                let count = next_height(height - done, tile_rows);
                runs.clear();
                self.rows.runs(top + done, count, &mut runs);
                let mut band = out.view_mut().split_at(Axis(0), done).1;
                let mut rows = band.outer_iter_mut().take(count).filter_map(|row| row.into_slice());
                let rows = std::array::from_fn(|_| rows.next().unwrap_or_default());
                let residual = self.residual_at(top + done, left);
                Tiles {
                    product: self,
                    runs: &runs,
                    packed,
                    next_strip,
                    left: first_channel + left,
                    residual,
                    rows,
                }
                .run_shape(simd, count);
                done += count;
            }
            let due = done == height || (done - finished) * out.ncols() >= EPILOGUE_SPAN;
            if due && !steps.is_empty() {
                let written = out.slice_axis_mut(Axis(0), (finished..done).into());
                self.finish(simd.level(), steps, top + finished, left, written);
                finished = done;
            }
        }
    }

    /// Fills as many tiles from row `first` on as are evenly spaced, up to about `most` rows. Gives the rows' count.
    #[inline(always)]
    fn run_series<S: Simd>(
        &self,
        simd: S,
        [first, most]: [usize; 2],
        packed: &[f32],
        channel: usize,
        out: &mut [f32],
    ) -> Option<usize> {
        let (panels, tile_rows) = (self.panels, self.panels.tile_rows());
        let spill = panels.columns.next_multiple_of(panels.width()) - panels.columns;
        let mut room = out.len().saturating_sub(spill) / panels.columns;
        // A sliver at the end stays with the tile before it, as in `next_height`.
        if (1..SHORT_TILE_ROWS - 1).contains(&(room % tile_rows)) {
            room = room.saturating_sub(tile_rows);
        }
        let series = &self.rows.series(first)?;
        let tiles = (series.rows.min(room) / tile_rows).min(most.div_ceil(tile_rows));
        let residual = self.residual_at(first, 0);
        let product = SeriesProduct { series, panels, packed, epilogue: self.epilogue, channel, residual };
        match panels.vectors {
            _ if tiles == 0 => return None,
            1 => product.run::<S, 8, 1>(simd, tiles, out),
            _ if const { registers(S::f32s::LEN) == 32 } => product.run::<S, 8, 2>(simd, tiles, out),
            _ => product.run::<S, 6, 2>(simd, tiles, out),
        }
        Some(tiles * tile_rows)
    }

    #[inline(always)]
    fn residual_at(&self, row: usize, column: usize) -> Option<Residual<'_>> {
        Some(self.epilogue.split_residual().0?.from(self.start + row * self.panels.columns + column))
    }

    pub(super) fn finish(
        &self,
        level: Level,
        steps: &[Step],
        top: usize,
        left: usize,
        mut out: ArrayViewMut2<f32>,
    ) {
        let start = |row: usize| self.start + row * self.panels.columns + left;
        if let Some(whole_rows) = out.as_slice_mut() {
            return program::apply(level, steps, start(top), whole_rows);
        }
        for (row, values) in (top..).zip(out.outer_iter_mut().filter_map(|row| row.into_slice())) {
            program::apply(level, steps, start(row), values);
        }
    }
}

/// A few rows of a block, across all of its panels.
struct Tiles<'a, 'w> {
    product: &'a Product<'a>,
    runs: &'a [Stretch<'a>],
    packed: &'a [f32],
    /// What is left to prefetch of the panels that this thread will probably take next.
    next_strip: &'a mut &'w [f32],
    left: usize,
    residual: Option<Residual<'a>>,
    /// Spare rows are empty.
    rows: [&'a mut [f32]; MAX_TILE_ROWS],
}

impl Tiles<'_, '_> {
    #[inline(always)]
    fn run_shape<S: Simd>(self, simd: S, height: usize) {
        match (self.product.panels.vectors, height) {
            (1, ..=SHORT_TILE_ROWS) => self.run::<S, 4, 1>(simd),
            (1, _) => self.run::<S, 8, 1>(simd),
            (_, ..=SHORT_TILE_ROWS) => self.run::<S, 4, 2>(simd),
            (_, 7..) if const { registers(S::f32s::LEN) == 32 } => self.run::<S, 8, 2>(simd),
            _ => self.run::<S, 6, 2>(simd),
        }
    }

    #[inline(always)]
    fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(self, simd: S) {
        // Deciding this inside the loop would move its sums from registers to memory, and halve its speed.
        match self.product.panels.depth > MAX_RUNNING_DEPTH {
            false => self.run_panels::<S, ROWS, VECTORS, false>(simd),
            true => self.run_panels::<S, ROWS, VECTORS, true>(simd),
        }
    }

    /// A function of its own for each tile shape, which leaves the register allocator nothing else to hold.
    #[inline(never)]
    fn run_panels<S: Simd, const ROWS: usize, const VECTORS: usize, const IS_DEEP: bool>(mut self, simd: S) {
        simd.vectorize(
            #[inline(always)]
            || {
                let (lanes, len) = (S::f32s::LEN, self.rows[0].len());
                let Panels { depth, columns, .. } = self.product.panels;
                for left in (0..len).step_by(VECTORS * lanes) {
                    // The hardware does not foresee rows that are read side by side, nor outputs written so.
                    let ahead = match self.runs.last() {
                        Some(run) if left == 0 && (len > VECTORS * lanes || self.next_strip.is_empty()) => {
                            run[ROWS - 1].as_ptr_range().end
                        }
                        _ => self
                            .next_strip
                            .split_off(..(depth * AHEAD).min(self.next_strip.len()))
                            .unwrap_or_default()
                            .as_ptr(),
                    };
                    for row in &self.rows[..ROWS] {
                        prefetch(simd.level(), row.as_ptr().wrapping_add(ROWS * columns + left));
                    }
                    if let Some(residual) = self.residual {
                        for row in 0..ROWS {
                            prefetch(
                                simd.level(),
                                residual.values.as_ptr().wrapping_add(row * columns + left),
                            );
                        }
                    }
                    let panel = &self.packed[left * depth..];
                    let mut sums = match IS_DEEP {
                        false => multiply::<S, ROWS, VECTORS>(simd, self.runs, panel, ahead),
                        true => multiply_in_blocks::<S, ROWS, VECTORS>(simd, self.runs, panel, ahead),
                    };
                    self.product.epilogue.in_registers(simd, self.left + left, &mut sums);
                    if left + VECTORS * lanes <= len {
                        if let Some(residual) = self.residual {
                            for (row, sums) in sums.iter_mut().enumerate() {
                                if !self.rows[row].is_empty() {
                                    residual.add_to_vectors(simd, row * columns + left, sums);
                                }
                            }
                        }
                        for (row, &sums) in self.rows.iter_mut().zip(&sums) {
                            if let Some(out) = row.get_mut(left..left + VECTORS * lanes) {
                                store_all::<S, VECTORS>(sums, out);
                            }
                        }
                    } else {
                        let mut staged = [[0.0; MAX_WIDTH]; ROWS];
                        for (out, &sums) in staged.iter_mut().zip(&sums) {
                            store_all::<S, VECTORS>(sums, out);
                        }
                        store_last_panel(&staged, self.residual, [left, columns], &mut self.rows);
                    }
                }
            },
        );
    }
}

#[inline(never)]
fn store_last_panel(
    staged: &[[f32; MAX_WIDTH]],
    residual: Option<Residual>,
    [left, columns]: [usize; 2],
    rows: &mut [&mut [f32]],
) {
    for (row, (values, out)) in staged.iter().zip(rows).enumerate().filter(|(_, (_, out))| !out.is_empty()) {
        let out = &mut out[left..];
        out.copy_from_slice(&values[..out.len()]);
        if let Some(residual) = residual {
            residual.add_to(row * columns + left, out);
        }
    }
}

/// The height of the next tile. The last few share their rows evenly, which is quicker than a nearly empty one.
#[inline(always)]
fn next_height(rows: usize, full: usize) -> usize {
    if rows > 3 * full {
        return full;
    }
    rows.div_ceil(rows.div_ceil(full)).next_multiple_of(2).min(rows)
}

/// One tile's sums. Meanwhile it prefetches [`AHEAD`] floats from `ahead` on for each step in depth.
#[inline(always)]
pub(super) fn multiply<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    runs: &[Stretch],
    mut panel: &[f32],
    mut ahead: *const f32,
) -> [[S::f32s; VECTORS]; ROWS] {
    let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
    for run in runs {
        add_run(simd, run, &mut panel, &mut ahead, &mut sums);
    }
    sums
}

/// Adds the products of one run, and moves `panel` and `ahead` on past it.
#[inline(always)]
pub(super) fn add_run<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    run: &Stretch,
    panel: &mut &[f32],
    ahead: &mut *const f32,
    sums: &mut [[S::f32s; VECTORS]; ROWS],
) {
    const UNROLL: usize = 4;
    let width = VECTORS * S::f32s::LEN;
    // Slicing every row to the loop's length first is what removes the bounds checks from the loop.
    let len = run[0].len();
    let mut rows = [run[0].as_chunks::<UNROLL>(); ROWS];
    for (row, whole) in rows.iter_mut().zip(run) {
        *row = whole[..len].as_chunks();
    }
    let mut group = 0;
    while group < len / UNROLL {
        let weights;
        (weights, *panel) = panel.split_at(UNROLL * width);
        for k in 0..UNROLL {
            if k % 2 == 0 {
                prefetch(simd.level(), ahead.wrapping_add(k * AHEAD));
            }
            add_products(simd, |row| rows[row].0[group][k], &weights[k * width..], sums);
        }
        (group, *ahead) = (group + 1, ahead.wrapping_add(UNROLL * AHEAD));
    }
    for k in 0..len % UNROLL {
        let weights;
        (weights, *panel) = panel.split_at(width);
        add_products(simd, |row| rows[row].1[k], weights, sums);
    }
}

/// [`multiply`] for a great depth. A block may end inside a run.
#[inline(never)]
fn multiply_in_blocks<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    runs: &[Stretch],
    panel: &[f32],
    ahead: *const f32,
) -> [[S::f32s; VECTORS]; ROWS] {
    simd.vectorize(
        #[inline(always)]
        || {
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
                    let (panel, ahead) =
                        (&panel[block_start * VECTORS * lanes..], ahead.wrapping_add(block_start * AHEAD));
                    let sums = multiply::<S, ROWS, VECTORS>(simd, &block, panel, ahead);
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

#[inline(always)]
pub(super) fn add_products<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    value_of: impl Fn(usize) -> f32,
    weights: &[f32],
    sums: &mut [[S::f32s; VECTORS]; ROWS],
) {
    for (row, sums) in sums.iter_mut().enumerate() {
        let value = S::f32s::splat(simd, value_of(row));
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = value.mul_add(load(simd, weights, vector * S::f32s::LEN), *sum);
        }
    }
}
