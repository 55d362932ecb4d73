//! The matrix product under every dense layer and convolution.
//!
//! The right side is packed once into panels a few vectors wide. The left side is never copied: a [`Rows`]
//! hands out slices of it. Each output is one running sum down the whole depth, or down fixed blocks of a great
//! one, so its bits are the same however the work is cut.

mod shape;
mod shares;
mod slabs;
mod sums;
mod tiles;

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::{ArrayViewMut2, Axis};
use smallvec::smallvec;

use super::ahead::{Ahead, Fetching, Region};
use super::epilogue::{Epilogue, Residual};
use super::machine::l2_bytes;
use super::one_row::{self, RowProduct};
use super::panels::Packed;
pub use super::panels::Panels;
use super::program::{self, Step};
use super::series::{self, Series, SeriesProduct};
use super::{Cpu, half};
use crate::parallel::Threads;
use shape::MAX_TILE_VECTORS;
pub(super) use shape::{Shape, next_height};
use shares::Share;
pub(super) use sums::{Manner, Reader, add_products, steps_per_fetch, zeros};
use tiles::Tiles;

pub const MAX_TILE_ROWS: usize = 8;
/// Four rows keep the multipliers busy at any panel width but the narrowest, so they serve for remainders.
pub(super) const SHORT_TILE_ROWS: usize = 4;
/// The other steps of the epilogue run once this many outputs (8 KB, still in L1) are written.
pub(super) const EPILOGUE_SPAN: usize = 2048;

/// With more rows, waiting for a strip of weights takes little time beside multiplying by it.
const FEW_ROWS: usize = 64;

/// Of a panel: two vectors of 16 lanes.
pub(super) const MAX_WIDTH: usize = 32;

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

    /// [`Self::runs`], which may leave out those that lie outside a slab of the depth. Gives the depth of the first.
    fn runs_around<'a>(
        &'a self,
        first: usize,
        count: usize,
        _slab: &Range<usize>,
        runs: &mut Vec<Stretch<'a>>,
    ) -> usize {
        self.runs(first, count, runs);
        0
    }

    /// The rows from `first` on, for as long as they are evenly spaced.
    fn series(&self, _first: usize) -> Option<Series<'_>> {
        None
    }

    fn first_row(&self) -> Cow<'_, [f32]> {
        let mut runs = Vec::new();
        self.runs(0, 1, &mut runs);
        match &runs[..] {
            [whole] => Cow::Borrowed(whole[0]),
            parts => parts.iter().map(|part| part[0]).collect::<Vec<_>>().concat().into(),
        }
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

impl Product<'_> {
    pub fn run(&self, cpu: &Cpu, out: &mut [f32]) {
        if out.is_empty() {
            return;
        }
        let rows = out.len() / self.panels.columns;
        if rows == 1 && one_row::suits(self.panels) {
            match self.packed {
                Packed::Floats(packed) => return self.run_one_row(cpu, packed, out),
                Packed::Halves(packed) => return self.run_one_row(cpu, packed, out),
                Packed::Compact(_) => {}
            }
        }
        let cost = self.panels.cost(rows).saturating_add(program::cost(self.epilogue.rest) * out.len() / 8);
        let tasks = cpu.threads.task_count(cost);
        let shares = self.shares([tasks, cpu.threads.count().min(tasks)], cpu.next_weights, out);
        // Strips that are there only for the cache's sake are not worth waking a helper for.
        let team = if tasks > 1 { &cpu.threads } else { &Threads::SERIAL };
        let has_few_rows = rows <= FEW_ROWS && shares.len() > 1 && self.is_cut_by_columns(rows);
        let run = if has_few_rows { Self::run_by_tiles } else { Self::run_block };
        team.for_each(shares.into_iter(), |share| run(self, cpu.level, share));
    }

    /// Of a tile that has all the columns before it.
    fn shape(&self) -> Shape {
        Shape::new(self.panels, self.panels.columns)
    }

    fn run_one_row(&self, cpu: &Cpu, packed: &[impl half::Weight], out: &mut [f32]) {
        let row = self.rows.first_row();
        RowProduct { row: &row, terms: None, packed, epilogue: self.epilogue, start: self.start }
            .run(cpu, out);
    }

    /// Fills the rows from `top` on, as the channels from `first_channel` on of a wider output, on this thread.
    /// The epilogue must be one that runs in registers.
    pub fn run_part(&self, level: Level, top: usize, first_channel: usize, out: ArrayViewMut2<f32>) {
        self.run_block(level, Share { top, left: 0, first_channel, next: Region::NONE, is_wary: false, out });
    }

    fn run_block(&self, level: Level, block: Share) {
        self.run_with_steps(level, block, self.epilogue.split_residual().1);
    }

    fn run_with_steps(&self, level: Level, mut share: Share, steps: &[Step]) {
        let left = share.left;
        let mut expanded = None;
        let packed = self.packed.floats(level, self.panels, left, share.out.ncols(), &mut expanded);
        let mut slab = self.slab(0);
        while slab.end < self.panels.depth {
            let (next_slab, out) = (self.slab(slab.end), share.out.view_mut());
            let next = self.weights_of(left, out.ncols(), next_slab.clone());
            let unfinished = Product { epilogue: &Epilogue::new(&[], 0), ..*self };
            unfinished.run_slab(level, Share { next, out, ..share }, packed, slab, &[]);
            slab = next_slab;
        }
        self.run_slab(level, share, packed, slab, steps);
    }

    #[inline(never)]
    fn run_slab(&self, level: Level, share: Share, packed: &[f32], slab: Range<usize>, steps: &[Step]) {
        dispatch!(level, simd => self.block(simd, share, packed, slab, steps));
    }

    /// For few rows, whose weights come from far away. A tile's are fetched while they pass over the one before.
    fn run_by_tiles(&self, level: Level, share: Share) {
        let Share { top, left, next, mut out, .. } = share;
        let width = Shape::new(self.panels, out.ncols()).width(self.panels);
        let right = left + out.ncols();
        for (left, out) in (left..).step_by(width).zip(out.axis_chunks_iter_mut(Axis(1), width)) {
            let next = match right - left - out.ncols() {
                0 => next,
                rest => self.weights_of(left + width, rest.min(width), self.slab(0)),
            };
            self.run_with_steps(level, Share { left, next, out, ..share }, &[]);
        }
        self.finish(level, self.epilogue.split_residual().1, top, left, out);
    }

    /// `packed` starts at the share's first panel.
    #[inline(always)]
    fn block<S: Simd>(&self, simd: S, share: Share, packed: &[f32], slab: Range<usize>, steps: &[Step]) {
        let (height, shape) = (share.out.nrows(), Shape::new(self.panels, share.out.ncols()));
        let fetching = &mut self.fetching(&share, shape, slab.len());
        let Share { top, left, first_channel, mut out, .. } = share;
        let mut runs = Vec::new();
        let (mut done, mut finished) = (0, 0);
        let has_series = self.panels.depth <= series::MAX_DEPTH && out.ncols() == self.panels.columns;
        let most =
            if steps.is_empty() { height } else { EPILOGUE_SPAN.div_ceil(out.ncols()).max(shape.rows) };
        while done < height {
            let rest =
                out.as_slice_mut().filter(|_| has_series).map(|all| &mut all[done * self.panels.columns..]);
            if let Some(count) = rest.and_then(|rest| {
                self.run_series(simd, [top + done, most], packed, first_channel, fetching, rest)
            }) {
                done += count;
            } else {
                let count = shape.next_height(height - done);
                runs.clear();
                let reached = self.rows.runs_around(top + done, count, &slab, &mut runs);
                if slab.len() < self.panels.depth {
                    slabs::clip(&mut runs, reached, &slab);
                }
                let mut band = out.view_mut().split_at(Axis(0), done).1;
                let mut rows = band.outer_iter_mut().take(count).filter_map(|row| row.into_slice());
                let rows = std::array::from_fn(|_| rows.next().unwrap_or_default());
                let residual = self.residual_at(top + done, left);
                Tiles {
                    product: self,
                    shape,
                    runs: &runs,
                    packed,
                    slab: slab.clone(),
                    fetching,
                    channel: first_channel + left,
                    residual,
                    rows,
                }
                .run(simd, count);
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

    /// Spreads the prefetching of the next weights over a share's tiles, or of as much as they have time for.
    fn fetching(&self, share: &Share, shape: Shape, depth: usize) -> Fetching {
        let (&Share { next, is_wary, .. }, (rows, columns)) = (share, share.out.dim());
        let tile_width = shape.width(self.panels);
        let across = columns.div_ceil(tile_width).saturating_sub(1).max(1);
        let steps = rows.div_ceil(shape.rows) * across * depth;
        let own_bytes = columns.next_multiple_of(self.panels.width()) * depth * size_of::<f32>();
        let next =
            next.up_to(own_bytes.max(self.spare_bytes(rows * columns.min(across * tile_width), depth)));
        let is_wary = is_wary && shape.vectors == MAX_TILE_VECTORS;
        let next_weights = if is_wary { Ahead::in_leaps(next, steps) } else { Ahead::over(next, steps) };
        Fetching { next_weights, is_wary }
    }

    /// Fills as many tiles from row `first` on as are evenly spaced, up to about `most` rows. Gives the rows' count.
    #[inline(always)]
    fn run_series<S: Simd>(
        &self,
        simd: S,
        [first, most]: [usize; 2],
        packed: &[f32],
        channel: usize,
        fetching: &mut Fetching,
        out: &mut [f32],
    ) -> Option<usize> {
        let (panels, shape) = (self.panels, self.shape());
        let (tile_rows, spill) = (shape.rows, panels.columns.next_multiple_of(panels.lanes) - panels.columns);
        let mut room = out.len().saturating_sub(spill) / panels.columns;
        // A sliver at the end stays with the tile before it, as in `next_height`.
        if (1..SHORT_TILE_ROWS - 1).contains(&(room % tile_rows)) {
            room = room.saturating_sub(tile_rows);
        }
        let series = &self.rows.series(first)?;
        let tiles = (series.rows.min(room) / tile_rows).min(most.div_ceil(tile_rows));
        let residual = self.residual_at(first, 0);
        if tiles == 0 {
            return None;
        }
        SeriesProduct { series, panels, shape, packed, epilogue: self.epilogue, channel, residual }
            .run(simd, tiles, fetching, out);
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
        out: ArrayViewMut2<f32>,
    ) {
        let columns = self.panels.columns;
        program::apply_to_block(level, steps, self.start + top * columns + left, columns, out);
    }
}
