//! The matrix product under every dense layer and convolution.
//!
//! The right side is packed once into panels a few vectors wide. The left side is never copied: a [`Rows`]
//! hands out slices of it. A tile of sums stays in registers for the whole depth, so each output is one
//! sum in depth order, however the work is cut.

use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::{ArrayViewMut2, Axis};

use super::epilogue::Epilogue;
use super::program::{self, Step};
use super::{Cpu, load, store};

pub const MAX_TILE_ROWS: usize = 8;
/// Four rows keep the multipliers busy at any panel width but the narrowest, so they serve for remainders.
const SHORT_TILE_ROWS: usize = 4;
/// The panels that all rows pass over take this much of a 512 KB L2 cache; the rows and outputs need the rest.
const BLOCK_BYTES: usize = 192 << 10;
/// The other steps of the epilogue run once this many outputs (8 KB, still in L1) are written.
const EPILOGUE_SPAN: usize = 2048;

/// One stretch of the depth, for each row of a tile. All have the length of the first.
pub type Run<'a> = [&'a [f32]; MAX_TILE_ROWS];

/// The left side of a product.
pub trait Rows: Sync {
    /// Appends the runs that make up the rows `first..first + count`. Spare rows may hold anything.
    fn runs<'a>(&'a self, first: usize, count: usize, runs: &mut Vec<Run<'a>>);
}

/// A row-major matrix.
pub struct Dense<'a> {
    pub values: &'a [f32],
    pub depth: usize,
}

impl Rows for Dense<'_> {
    fn runs<'a>(&'a self, first: usize, count: usize, runs: &mut Vec<Run<'a>>) {
        runs.push(std::array::from_fn(|row| {
            &self.values[(first + row.min(count - 1)) * self.depth..][..self.depth]
        }));
    }
}

/// The shape of a packed right side: `[panels, depth, width]`, with zeros after the last column.
#[derive(Clone, Copy)]
pub struct Panels {
    pub depth: usize,
    pub columns: usize,
    vectors: usize,
    lanes: usize,
}

impl Panels {
    pub fn new(cpu: &Cpu, depth: usize, columns: usize) -> Self {
        let lanes = cpu.lanes();
        // Padded columns, weighted by how far each tile falls short of the multipliers' peak.
        let cost = |&(vectors, weight): &(usize, usize)| columns.next_multiple_of(vectors * lanes) * weight;
        let (vectors, _) = [(2, 100), (3, 103), (1, 120)].into_iter().min_by_key(cost).unwrap_or_default();
        Self { depth, columns, vectors, lanes }
    }

    pub fn width(&self) -> usize {
        self.vectors * self.lanes
    }

    pub fn shape(&self) -> [usize; 3] {
        [self.columns.div_ceil(self.width()), self.depth, self.width()]
    }

    pub fn packed_len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Twelve sums and their operands fill 16 registers. A single vector is limited by the row pointers.
    fn tile_rows(&self) -> usize {
        (12 / self.vectors).min(MAX_TILE_ROWS)
    }

    /// About how many cycles a product with this many rows takes.
    pub fn cost(&self, rows: usize) -> usize {
        let vectors = self.columns.div_ceil(self.lanes) * rows.max(SHORT_TILE_ROWS);
        vectors.saturating_mul(self.depth / 2 + 4)
    }

    /// Packs matrices whose row `k` starts at `row_start(matrix, k)` and has its columns `step` apart.
    pub fn pack(
        &self,
        cpu: &Cpu,
        source: &[f32],
        row_start: impl Fn(usize, usize) -> usize + Sync,
        step: usize,
        out: &mut [f32],
    ) {
        let [panels, depth, width] = self.shape();
        cpu.threads.for_rows(out, depth * width, depth * width, |first, out| {
            for (index, panel) in (first..).zip(out.chunks_exact_mut(depth * width)) {
                let (matrix, left) = (index / panels, index % panels * width);
                for (k, row) in panel.chunks_exact_mut(width).enumerate() {
                    let values = &source[row_start(matrix, k) + left * step..];
                    let (row, padding) = row.split_at_mut(width.min(self.columns - left));
                    match step {
                        1 => row.copy_from_slice(&values[..row.len()]),
                        _ => row.iter_mut().enumerate().for_each(|(x, out)| *out = values[x * step]),
                    }
                    if !padding.is_empty() {
                        padding.fill(0.0);
                    }
                }
            }
        });
    }
}

pub struct Product<'a> {
    pub rows: &'a dyn Rows,
    pub panels: Panels,
    pub packed: &'a [f32],
    pub epilogue: &'a Epilogue<'a>,
    /// Where in its tensor the output starts, for the epilogue.
    pub start: usize,
}

/// The part of the output that one task fills.
struct Block<'a> {
    top: usize,
    left: usize,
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
        let tile_rows = self.panels.tile_rows();
        let cost = self.panels.cost(rows).saturating_add(program::cost(self.epilogue.rest) * out.len() / 8);
        let tasks = cpu.threads.task_count(cost);

        // Threads divide the larger side between them, and each reads all of the smaller.
        let by_columns = columns > rows;
        let fitting = (BLOCK_BYTES / (depth * width * 4).max(1)).max(1);
        let mut strips = panels.div_ceil(fitting);
        if by_columns {
            strips = strips.max(tasks.min(4 * cpu.threads.count())).min(panels);
        }
        let strip_width = panels.div_ceil(strips) * width;
        let strips = columns.div_ceil(strip_width);
        let band_height = rows.div_ceil(tasks.div_ceil(strips)).next_multiple_of(tile_rows);

        let mut matrix = ArrayViewMut2::from_shape((rows, columns), out).expect("whole rows");
        let mut blocks = Vec::new();
        for (strip, mut rest) in matrix.axis_chunks_iter_mut(Axis(1), strip_width).enumerate() {
            while rest.nrows() > 0 {
                let top = rows - rest.nrows();
                // A sliver joins the last band, whose tiles can then share it out evenly.
                let height = if rest.nrows() < band_height + tile_rows { rest.nrows() } else { band_height };
                let out;
                (out, rest) = rest.split_at(Axis(0), height);
                blocks.push(Block { top, left: strip * strip_width, out });
            }
        }
        if !by_columns {
            blocks.sort_by_key(|block| block.top);
        }
        cpu.threads.for_each(blocks.into_iter(), |block| {
            dispatch!(cpu.level, simd => self.block(simd, block));
        });
    }

    #[inline(always)]
    fn block<S: Simd>(&self, simd: S, Block { top, left, mut out }: Block) {
        let (height, tile_rows) = (out.nrows(), self.panels.tile_rows());
        let packed = &self.packed[left * self.panels.depth..];
        let mut runs = Vec::new();
        let mut finished = 0;
        for (done, count) in tile_heights(height, tile_rows) {
            runs.clear();
            self.rows.runs(top + done, count, &mut runs);
            let mut band = out.view_mut().split_at(Axis(0), done).1;
            let mut rows = band.outer_iter_mut().take(count).filter_map(|row| row.into_slice());
            let rows = std::array::from_fn(|_| rows.next().unwrap_or_default());
            let tiles = Tiles { product: self, runs: &runs, packed, left, rows };
            match (self.panels.vectors, count <= SHORT_TILE_ROWS) {
                (1, false) => tiles.run::<S, 8, 1>(simd),
                (1, true) => tiles.run::<S, 4, 1>(simd),
                (2, false) => tiles.run::<S, 6, 2>(simd),
                (2, true) => tiles.run::<S, 4, 2>(simd),
                _ => tiles.run::<S, 4, 3>(simd),
            }
            let done = done + count;
            let due = done == height || (done - finished) * out.ncols() >= EPILOGUE_SPAN;
            if due && !self.epilogue.rest.is_empty() {
                let written = out.slice_axis_mut(Axis(0), (finished..done).into());
                self.finish(simd.level(), self.epilogue.rest, top + finished, left, written);
                finished = done;
            }
        }
    }

    fn finish(&self, level: Level, steps: &[Step], top: usize, left: usize, mut out: ArrayViewMut2<f32>) {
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
struct Tiles<'a> {
    product: &'a Product<'a>,
    runs: &'a [Run<'a>],
    packed: &'a [f32],
    left: usize,
    /// Spare rows are empty.
    rows: [&'a mut [f32]; MAX_TILE_ROWS],
}

impl Tiles<'_> {
    /// A function of its own for each tile shape, which leaves the register allocator nothing else to hold.
    #[inline(never)]
    fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(mut self, simd: S) {
        simd.vectorize(
            #[inline(always)]
            || {
                let lanes = S::f32s::LEN;
                let depth = self.product.panels.depth;
                for left in (0..self.rows[0].len()).step_by(VECTORS * lanes) {
                    let mut sums =
                        multiply::<S, ROWS, VECTORS>(simd, self.runs, &self.packed[left * depth..]);
                    for (vector, sums) in sums.iter_mut().enumerate() {
                        let column = left + vector * lanes;
                        self.product.epilogue.in_registers(simd, self.left + column, sums);
                        for (row, &sum) in self.rows.iter_mut().zip(&*sums) {
                            store_clipped::<S>(sum, row, column);
                        }
                    }
                }
            },
        );
    }
}

/// Stores as much of the vector as the row has room for from `at` on.
#[inline(always)]
pub(super) fn store_clipped<S: Simd>(vector: S::f32s, row: &mut [f32], at: usize) {
    #[cold]
    #[inline(never)]
    fn copy(from: &[f32], to: &mut [f32]) {
        to.copy_from_slice(&from[..to.len()]);
    }
    match row.get_mut(at..) {
        Some(rest) if rest.len() >= S::f32s::LEN => store::<S>(vector, rest, 0),
        Some(rest) => copy(vector.as_slice(), rest),
        None => {}
    }
}

/// The first row and the height of each tile. Two short ones are quicker than a full and a nearly empty one.
#[inline(always)]
pub(super) fn tile_heights(rows: usize, full: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut top = 0;
    std::iter::from_fn(move || {
        let rest = rows - top;
        let height =
            if rest > full && rest <= 2 * SHORT_TILE_ROWS { SHORT_TILE_ROWS } else { rest.min(full) };
        top += height;
        (height > 0).then_some((top - height, height))
    })
}

#[inline(always)]
pub(super) fn multiply<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    runs: &[Run],
    mut panel: &[f32],
) -> [[S::f32s; ROWS]; VECTORS] {
    let lanes = S::f32s::LEN;
    let zero = S::f32s::splat(simd, 0.0);
    let mut sums = [[zero; ROWS]; VECTORS];
    for run in runs {
        // Slicing every row to the loop's length first is what removes the bounds checks from the loop.
        let len = run[0].len();
        let mut rows = [run[0]; ROWS];
        for (row, whole) in rows.iter_mut().zip(run) {
            *row = &whole[..len];
        }
        let weights;
        (weights, panel) = panel.split_at(len * VECTORS * lanes);
        for (k, weights) in (0..len).zip(weights.chunks_exact(VECTORS * lanes)) {
            let mut columns = [zero; VECTORS];
            for (vector, column) in columns.iter_mut().enumerate() {
                *column = load(simd, weights, vector * lanes);
            }
            for row in 0..ROWS {
                let value = S::f32s::splat(simd, rows[row][k]);
                for vector in 0..VECTORS {
                    sums[vector][row] = value.mul_add(columns[vector], sums[vector][row]);
                }
            }
        }
    }
    sums
}
