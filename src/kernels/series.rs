//! Many tiles of a shallow product in one loop.
//!
//! With a depth of a few dozen, finding a tile's rows takes as long as multiplying them. Rows that are evenly
//! spaced need to be found only once.

use fearless_simd::prelude::*;
use smallvec::SmallVec;

use super::ahead::Ahead;
use super::epilogue::{Epilogue, Residual};
use super::gemm::{MAX_TILE_ROWS, Reader, Shape};
use super::machine::has_room;
use super::panels::Panels;
use super::{LINE, prefetch, store_all};

/// Beyond this, the time that a series saves is not worth measuring.
pub const MAX_DEPTH: usize = 256;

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

impl SeriesProduct<'_> {
    /// Fills `tiles` rows of whole tiles. A last vector that is not full spills into what follows, so `out` must go
    /// on for that much.
    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, tiles: usize, next_weights: &mut Option<Ahead>, out: &mut [f32]) {
        match (self.panels.vectors, self.shape.rows) {
            (1, _) => self.run_rows::<S, 8, 1>(simd, tiles, next_weights, out),
            (_, 8) if const { has_room::<S>() } => self.run_rows::<S, 8, 2>(simd, tiles, next_weights, out),
            _ => self.run_rows::<S, 6, 2>(simd, tiles, next_weights, out),
        }
    }

    #[inline(never)]
    fn run_rows<S: Simd, const ROWS: usize, const PANEL: usize>(
        &self,
        simd: S,
        tiles: usize,
        next_weights: &mut Option<Ahead>,
        out: &mut [f32],
    ) {
        let (mut spans, mut left) = (SmallVec::<[_; 16]>::new(), 0);
        while left < self.panels.columns {
            let vectors = self.shape.next_width((self.panels.columns - left).div_ceil(S::f32s::LEN));
            spans.push((left, vectors));
            left += vectors * S::f32s::LEN;
        }
        simd.vectorize(
            #[inline(always)]
            || {
                for top in (0..tiles).map(|tile| tile * ROWS) {
                    // The last tile comes first, so that the others write over what it spills.
                    for (number, &(left, vectors)) in spans.iter().rev().enumerate() {
                        let ahead = match next_weights {
                            _ if number == 0 => self.rows_from(top + ROWS, ROWS),
                            Some(next) => next.take(self.panels.depth),
                            None => Ahead::nothing(self.packed),
                        };
                        match vectors {
                            4 if const { has_room::<S>() && ROWS == 6 } => {
                                self.tile::<S, ROWS, 4, PANEL>(simd, [top, left], ahead, out)
                            }
                            3 if const { has_room::<S>() && ROWS == 6 } => {
                                self.tile::<S, ROWS, 3, PANEL>(simd, [top, left], ahead, out)
                            }
                            1 if const { PANEL == 2 } => {
                                self.tile::<S, ROWS, 1, PANEL>(simd, [top, left], ahead, out)
                            }
                            _ => self.tile::<S, ROWS, PANEL, PANEL>(simd, [top, left], ahead, out),
                        }
                    }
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
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize, const PANEL: usize>(
        &self,
        simd: S,
        [top, left]: [usize; 2],
        ahead: Ahead,
        out: &mut [f32],
    ) {
        let Panels { depth, columns, .. } = self.panels;
        let &Series { values, ref starts, run_len, step, .. } = self.series;
        let (values, width) = (&values[top * step..], VECTORS * S::f32s::LEN);
        let mut reader =
            Reader::<PANEL>::new(&self.packed[left * depth..], PANEL * S::f32s::LEN * depth, ahead);
        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
        for &start in starts {
            let mut run = [&values[start..][..run_len]; MAX_TILE_ROWS];
            for (row, run) in run[..ROWS].iter_mut().enumerate().skip(1) {
                *run = &values[start + row * step..][..run_len];
            }
            reader.add_run(simd, &run, &mut sums);
        }
        self.epilogue.in_registers(simd, self.channel + left, &mut sums);
        let prefetch_below = |row: &[f32]| {
            for line in (0..width).step_by(LINE) {
                prefetch(simd.level(), row.as_ptr().wrapping_add(ROWS * columns + line));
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
