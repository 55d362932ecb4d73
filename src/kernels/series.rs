//! Many tiles of a shallow product in one loop.
//!
//! With a depth of a few dozen, finding a tile's rows takes as long as multiplying them. Rows that are evenly
//! spaced need to be found only once.

use std::hint::black_box;
use std::ops::Range;

use fearless_simd::prelude::*;
use smallvec::SmallVec;

use super::ahead::{Ahead, Fetching, Region};
use super::epilogue::{Epilogue, Residual};
use super::gemm::{MAX_TILE_ROWS, Manner, Reader, Shape, block_bytes, steps_per_fetch, zeros};
use super::machine::has_32_registers;
use super::panels::Panels;
use super::{LINE, prefetch, store_all};

/// Beyond this, the time that a series saves is not worth measuring.
pub const MAX_DEPTH: usize = 256;
/// So many tiles pass over the same weights, before the next columns have their turn.
const BAND_TILES: usize = 8;

/// Rows of the left side that lie `step` apart, and are each made of some runs of `run_len` values.
pub struct Series<'a> {
    pub values: &'a [f32],
    /// Where the runs of the first row start.
    pub starts: SmallVec<[usize; 8]>,
    pub run_len: usize,
    pub step: usize,
    pub rows: usize,
}

pub struct SeriesProduct<'a> {
    pub series: &'a Series<'a>,
    pub panels: Panels,
    pub shape: Shape,
    pub packed: &'a [f32],
    pub epilogue: &'a Epilogue<'a>,
    /// The channel of the first column, for the epilogue.
    pub channel: usize,
    pub residual: Option<Residual<'a>>,
}

/// Some tiles, one below the other.
struct Stack<'a> {
    tiles: Range<usize>,
    left: usize,
    /// Whether they prefetch the rows below them, and not `later`.
    fetches_rows: bool,
    /// The next weights, or the outputs of the next band.
    later: &'a mut Option<Ahead>,
    /// Whether each tile must prefetch the outputs below it, all at once.
    fetches_outputs: bool,
    out: &'a mut [f32],
}

impl SeriesProduct<'_> {
    /// Fills `tiles` rows of whole tiles. A last vector that is not full spills into what follows, so `out` must go
    /// on for that much.
    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, tiles: usize, fetching: &mut Fetching, out: &mut [f32]) {
        let &mut Fetching { ref mut next_weights, is_wary } = fetching;
        let (mut spans, mut left) = (SmallVec::<[_; 16]>::new(), 0);
        while left < self.panels.columns {
            let vectors = self.shape.next_width((self.panels.columns - left).div_ceil(S::f32s::LEN));
            spans.push((left, vectors));
            left += vectors * S::f32s::LEN;
        }
        let band = if spans.len() == 1 { tiles } else { BAND_TILES };
        for first in (0..tiles).step_by(band) {
            let tiles = first..tiles.min(first + band);
            // Weights that came before so many outputs would not stay in the cache.
            let is_early = size_of_val(&out[first * self.shape.rows * self.panels.columns..]) > block_bytes();
            let is_free = is_early || next_weights.is_none();
            let mut outputs = is_free.then(|| self.outputs_below(&tiles, spans.len() - 1, out)).flatten();
            let fetches_outputs = outputs.is_none();
            let later = if fetches_outputs { &mut *next_weights } else { &mut outputs };
            // The last tiles come first, so that the others write over what they spill.
            for (number, &(left, vectors)) in spans.iter().rev().enumerate() {
                let (tiles, fetches_rows) = (tiles.clone(), number == 0);
                let stack = Stack { tiles, left, fetches_rows, later, fetches_outputs, out };
                match (self.panels.vectors, vectors, self.shape.rows) {
                    (1, ..) => self.fill::<S, 8, 1, 1, false>(simd, stack),
                    (_, 1, 8) if const { has_32_registers::<S>() } => {
                        self.fill::<S, 8, 1, 2, false>(simd, stack)
                    }
                    (_, _, 8) if const { has_32_registers::<S>() } => {
                        self.fill::<S, 8, 2, 2, false>(simd, stack)
                    }
                    (_, 4, _) if const { has_32_registers::<S>() } && is_wary => {
                        self.fill::<S, 6, 4, 2, true>(simd, stack)
                    }
                    (_, 4, _) if const { has_32_registers::<S>() } => {
                        self.fill::<S, 6, 4, 2, false>(simd, stack)
                    }
                    (_, 3, _) if const { has_32_registers::<S>() } => {
                        self.fill::<S, 6, 3, 2, false>(simd, stack)
                    }
                    (_, 1, _) => self.fill::<S, 6, 1, 2, false>(simd, stack),
                    _ => self.fill::<S, 6, 2, 2, false>(simd, stack),
                }
            }
        }
    }

    /// The outputs and the residual of the next band, if so many stacks have the time to prefetch them at an even pace.
    fn outputs_below(&self, tiles: &Range<usize>, stacks: usize, out: &[f32]) -> Option<Ahead> {
        let tile_len = self.shape.rows * self.panels.columns;
        let (start, len) = (tiles.end * tile_len, tiles.len() * tile_len);
        let outputs = out.as_ptr().wrapping_add(start);
        let region = match self.residual {
            Some(residual) => Region::both(outputs, residual.values.as_ptr().wrapping_add(start), len),
            None => Region::at(outputs, len),
        };
        let steps = stacks * tiles.len() * self.panels.depth;
        let fetches = steps / steps_per_fetch(self.shape.vectors, self.panels.vectors);
        Ahead::over(region, steps).filter(|_| region.lines_each() <= fetches)
    }

    /// A function of its own for each shape. Together, the compiler would keep some of their sums in memory.
    #[inline(never)]
    fn fill<S: Simd, const ROWS: usize, const VECTORS: usize, const PANEL: usize, const IS_WARY: bool>(
        &self,
        simd: S,
        stack: Stack,
    ) {
        let Stack { tiles, left, fetches_rows, later, fetches_outputs, out } = stack;
        simd.vectorize(
            #[inline(always)]
            move || {
                let (depth, packed) = (self.panels.depth, &self.packed[left * self.panels.depth..]);
                for top in tiles.map(|tile| tile * ROWS) {
                    let ahead = match later {
                        _ if fetches_rows => self.rows_from(top + ROWS, ROWS),
                        Some(later) => later.take(depth),
                        None => Ahead::nothing(self.packed),
                    };
                    let reader = Reader::<PANEL>::new(packed, PANEL * S::f32s::LEN * depth, ahead);
                    self.tile::<S, ROWS, VECTORS, PANEL, IS_WARY>(
                        simd,
                        [top, left],
                        reader,
                        fetches_outputs,
                        out,
                    );
                }
            },
        );
    }

    /// Their last runs, which the rows before have not read.
    #[inline(always)]
    fn rows_from(&self, first: usize, count: usize) -> Ahead {
        let &Series { values, ref starts, step, .. } = self.series;
        Ahead::rows(values.as_ptr().wrapping_add(starts[starts.len() - 1] + first * step), count, step)
    }

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize, const PANEL: usize, const IS_WARY: bool>(
        &self,
        simd: S,
        [top, left]: [usize; 2],
        mut reader: Reader<PANEL>,
        fetches_outputs: bool,
        out: &mut [f32],
    ) {
        let columns = self.panels.columns;
        let &Series { values, ref starts, run_len, step, .. } = self.series;
        let (values, width) = (&values[top * step..], VECTORS * S::f32s::LEN);
        let mut sums = zeros::<S, ROWS, VECTORS>(simd);
        for &start in starts {
            let mut run = [&values[start..][..run_len]; MAX_TILE_ROWS];
            for (row, run) in run[..ROWS].iter_mut().enumerate().skip(1) {
                *run = &values[start + row * step..][..run_len];
            }
            // If it sees that the rows are evenly spaced, the compiler loads more at once than the registers hold.
            let is_tight = const { IS_WARY || (VECTORS == 1 && !has_32_registers::<S>()) };
            let manner = const { if IS_WARY { Manner::Wary } else { Manner::Plain } };
            reader.add_run(simd, if is_tight { black_box(&run) } else { &run }, manner, &mut sums);
        }
        self.epilogue.in_registers(simd, self.channel + left, &mut sums);
        let prefetch_below = |row: &[f32]| {
            if fetches_outputs {
                for line in (0..width).step_by(LINE) {
                    prefetch(simd.level(), row.as_ptr().wrapping_add(ROWS * columns + line));
                }
            }
        };
        if let Some(residual) = self.residual {
            for (row, sums) in sums.iter_mut().enumerate() {
                let residual = residual.from((top + row) * columns + left);
                prefetch_below(residual.values);
                residual.add_to_vectors(simd, 0, sums);
            }
        }
        for (row, &sums) in sums.iter().enumerate() {
            let out = &mut out[(top + row) * columns + left..][..width];
            prefetch_below(out);
            store_all::<S, VECTORS>(sums, out);
        }
    }
}
