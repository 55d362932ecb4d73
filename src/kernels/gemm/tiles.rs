//! A few rows of a block, across all of its panels.

use std::cell::OnceCell;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::shape::{MAX_TILE_VECTORS, Shape};
use super::sums::{Manner, Reader, zeros};
use super::{MAX_TILE_ROWS, Product, SHORT_TILE_ROWS, Stretch};
use crate::kernels::ahead::{Ahead, Fetching};
use crate::kernels::epilogue::Residual;
use crate::kernels::machine::has_32_registers;
use crate::kernels::panels::Panels;
use crate::kernels::{LINE, MAX_RUNNING_DEPTH, load, prefetch, store_all};

const MAX_TILE_WIDTH: usize = MAX_TILE_VECTORS * 16;

pub struct Tiles<'a> {
    pub product: &'a Product<'a>,
    pub shape: Shape,
    pub runs: &'a [Stretch<'a>],
    pub packed: &'a [f32],
    /// The part of the depth that the runs cover. The rows hold the sums of what is above it.
    pub slab: Range<usize>,
    pub fetching: &'a mut Fetching,
    /// The channel of the block's first column.
    pub channel: usize,
    pub residual: Option<Residual<'a>>,
    /// Spare rows are empty.
    pub rows: [&'a mut [f32]; MAX_TILE_ROWS],
}

impl Tiles<'_> {
    #[inline(always)]
    pub fn run<S: Simd>(mut self, simd: S, height: usize) {
        let mut left = 0;
        while left < self.rows[0].len() {
            left = match (self.product.panels.vectors, self.width_at::<S>(left), height) {
                (1, _, ..=SHORT_TILE_ROWS) => self.run_narrow::<S, 4, 1, 1>(simd, left),
                (1, _, _) => self.run_narrow::<S, 8, 1, 1>(simd, left),
                (_, 1, ..=6) => self.run_narrow::<S, 6, 1, 2>(simd, left),
                (_, 1, _) if const { has_32_registers::<S>() } => self.run_narrow::<S, 8, 1, 2>(simd, left),
                (_, 3, ..=SHORT_TILE_ROWS) if const { has_32_registers::<S>() } => {
                    self.run_columns::<S, 4, 3, 2, false>(simd, left)
                }
                (_, 3, 5) if const { has_32_registers::<S>() } => {
                    self.run_columns::<S, 5, 3, 2, false>(simd, left)
                }
                (_, 3, _) if const { has_32_registers::<S>() } => {
                    self.run_columns::<S, 6, 3, 2, false>(simd, left)
                }
                (_, 4, ..=SHORT_TILE_ROWS) if const { has_32_registers::<S>() } => {
                    self.run_columns::<S, 4, 4, 2, false>(simd, left)
                }
                (_, 4, 5) if const { has_32_registers::<S>() } => {
                    self.run_columns::<S, 5, 4, 2, false>(simd, left)
                }
                (_, 4, _) if const { has_32_registers::<S>() } => {
                    self.run_columns::<S, 6, 4, 2, false>(simd, left)
                }
                (_, _, ..=SHORT_TILE_ROWS) => self.run_narrow::<S, 4, 2, 2>(simd, left),
                (_, _, 5) if const { has_32_registers::<S>() } => self.run_narrow::<S, 5, 2, 2>(simd, left),
                (_, _, 7..) if const { has_32_registers::<S>() } => self.run_narrow::<S, 8, 2, 2>(simd, left),
                _ => self.run_narrow::<S, 6, 2, 2>(simd, left),
            };
        }
    }

    /// The vectors across the tile that starts at this column.
    #[inline(always)]
    fn width_at<S: Simd>(&self, left: usize) -> usize {
        self.shape.next_width(self.rows[0].len().saturating_sub(left).div_ceil(S::f32s::LEN))
    }

    /// For a tile on one panel, which may be of any depth.
    #[inline(always)]
    fn run_narrow<S: Simd, const ROWS: usize, const VECTORS: usize, const PANEL: usize>(
        &mut self,
        simd: S,
        left: usize,
    ) -> usize {
        // Deciding this inside the loop would move its sums from registers to memory, and halve its speed.
        match self.product.panels.depth > MAX_RUNNING_DEPTH {
            false => self.run_columns::<S, ROWS, VECTORS, PANEL, false>(simd, left),
            true => self.run_columns::<S, ROWS, VECTORS, PANEL, true>(simd, left),
        }
    }

    /// Fills tiles from column `left` on for as long as they have this width, and gives the column after them.
    ///
    /// A function of its own for each shape, which leaves the register allocator nothing else to hold.
    #[inline(never)]
    fn run_columns<
        S: Simd,
        const ROWS: usize,
        const VECTORS: usize,
        const PANEL: usize,
        const IS_DEEP: bool,
    >(
        &mut self,
        simd: S,
        mut left: usize,
    ) -> usize {
        simd.vectorize(
            #[inline(always)]
            move || {
                let (depth, width) = (self.product.panels.depth, VECTORS * S::f32s::LEN);
                while self.width_at::<S>(left) == VECTORS {
                    self.prefetch_outputs::<S, ROWS>(simd, left, width);
                    let (panel_width, ahead) = (PANEL * S::f32s::LEN, self.ahead::<ROWS>(left, width));
                    let packed = &self.packed[left * depth + self.slab.start * panel_width..];
                    let reader = Reader::<PANEL>::new(packed, panel_width * depth, ahead);
                    let mut sums = match IS_DEEP {
                        false => self.add_slab::<S, ROWS, VECTORS, PANEL>(simd, reader, left),
                        true => reader.multiply_in_blocks::<S, ROWS, VECTORS>(simd, self.runs),
                    };
                    self.product.epilogue.in_registers(simd, self.channel + left, &mut sums);
                    self.write(simd, left, &mut sums);
                    left += width;
                }
                left
            },
        )
    }

    #[inline(always)]
    fn add_slab<S: Simd, const ROWS: usize, const VECTORS: usize, const PANEL: usize>(
        &self,
        simd: S,
        mut reader: Reader<PANEL>,
        left: usize,
    ) -> [[S::f32s; VECTORS]; ROWS] {
        let sums = self.sums_so_far(simd, left);
        if const { VECTORS <= PANEL } {
            reader.multiply(simd, self.runs, Manner::Plain, sums)
        } else if const { VECTORS == MAX_TILE_VECTORS } && self.fetching.is_wary {
            reader.multiply(simd, self.runs, Manner::Wary, sums)
        } else {
            reader.multiply(simd, self.runs, Manner::Lean, sums)
        }
    }

    /// The hardware does not foresee rows that are read side by side. So the first tile fetches the rows below it,
    /// and the others the next weights.
    #[inline(always)]
    fn ahead<const ROWS: usize>(&mut self, left: usize, width: usize) -> Ahead {
        match (self.runs.last(), &mut self.fetching.next_weights) {
            (_, Some(next)) if left > 0 || self.rows[0].len() <= width => next.take(self.slab.len()),
            (Some(run), _) if left == 0 => Ahead::rows(
                run[ROWS - 1].as_ptr_range().end,
                ROWS.next_multiple_of(2),
                self.product.panels.depth,
            ),
            _ => Ahead::nothing(self.packed),
        }
    }

    /// The outputs of the tile below, and this tile's residual.
    #[inline(always)]
    fn prefetch_outputs<S: Simd, const ROWS: usize>(&self, simd: S, left: usize, width: usize) {
        let Panels { columns, .. } = self.product.panels;
        for left in (0..width).step_by(LINE).map(|line| left + line) {
            for row in &self.rows[..ROWS] {
                prefetch(simd.level(), row.as_ptr().wrapping_add(ROWS * columns + left));
            }
            if let Some(residual) = self.residual {
                for row in 0..ROWS {
                    prefetch(simd.level(), residual.values.as_ptr().wrapping_add(row * columns + left));
                }
            }
        }
    }

    #[inline(always)]
    fn sums_so_far<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        left: usize,
    ) -> [[S::f32s; VECTORS]; ROWS] {
        let mut sums = zeros(simd);
        if self.slab.start > 0 {
            let (right, staged) = (left + VECTORS * S::f32s::LEN, OnceCell::new());
            let mut rows = [&[][..]; ROWS];
            for (number, row) in rows.iter_mut().enumerate() {
                *row = match self.rows[number].get(left..right) {
                    Some(whole) => whole,
                    None => &staged.get_or_init(|| stage_outputs(&self.rows, left))[number],
                };
            }
            for (sums, row) in sums.iter_mut().zip(rows) {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = load(simd, row, vector * S::f32s::LEN);
                }
            }
        }
        sums
    }

    #[inline(always)]
    fn write<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        left: usize,
        sums: &mut [[S::f32s; VECTORS]; ROWS],
    ) {
        let (columns, right) = (self.product.panels.columns, left + VECTORS * S::f32s::LEN);
        if right > self.rows[0].len() {
            let mut staged = [[0.0; MAX_TILE_WIDTH]; ROWS];
            for (out, &sums) in staged.iter_mut().zip(&*sums) {
                store_all::<S, VECTORS>(sums, out);
            }
            return store_last_tile(&staged, self.residual, [left, columns], &mut self.rows);
        }
        if let Some(residual) = self.residual {
            for (row, sums) in sums.iter_mut().enumerate() {
                if !self.rows[row].is_empty() {
                    residual.add_to_vectors(simd, row * columns + left, sums);
                }
            }
        }
        for (row, &sums) in self.rows.iter_mut().zip(&*sums) {
            if let Some(out) = row.get_mut(left..right) {
                store_all::<S, VECTORS>(sums, out);
            }
        }
    }
}

#[inline(never)]
fn stage_outputs(rows: &[&mut [f32]], left: usize) -> [[f32; MAX_TILE_WIDTH]; MAX_TILE_ROWS] {
    let mut staged = [[0.0; MAX_TILE_WIDTH]; MAX_TILE_ROWS];
    for (staged, row) in staged.iter_mut().zip(rows).filter(|(_, row)| !row.is_empty()) {
        let len = MAX_TILE_WIDTH.min(row.len() - left);
        staged[..len].copy_from_slice(&row[left..][..len]);
    }
    staged
}

#[inline(never)]
fn store_last_tile(
    staged: &[[f32; MAX_TILE_WIDTH]],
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
