//! The shapes of tiles.
//!
//! A step in depth loads a value for each row and a vector for each column. Intel's cores with AVX-512 can do little
//! more than one such load for two multiply-adds, so the squarest tile that fits the registers is the quickest.

use super::{MAX_TILE_ROWS, Panels};
use crate::kernels::MAX_RUNNING_DEPTH;
use crate::kernels::machine::registers;

/// Two panels.
pub const MAX_TILE_VECTORS: usize = 4;

/// The largest tile for some columns of a product. Those at the edges are smaller.
#[derive(Clone, Copy)]
pub struct Shape {
    pub rows: usize,
    pub vectors: usize,
}

impl Shape {
    pub fn new(panels: Panels, columns: usize) -> Self {
        let registers = registers(panels.lanes);
        let spans_two = registers == 32
            && panels.vectors == 2
            && columns > panels.width()
            && panels.depth <= MAX_RUNNING_DEPTH;
        let vectors = if spans_two { MAX_TILE_VECTORS } else { panels.vectors };
        // The sums take three quarters of the registers, and their operands the rest. Beyond eight rows, their
        // pointers would not fit the general registers.
        Self { rows: (registers * 3 / 4 / vectors).min(MAX_TILE_ROWS), vectors }
    }

    /// In columns.
    pub fn width(self, panels: Panels) -> usize {
        self.vectors * panels.lanes
    }

    /// Of the weights under a tile.
    pub fn weight_bytes(self, panels: Panels) -> usize {
        panels.depth * self.width(panels) * size_of::<f32>()
    }

    /// [`next_height`]. The widest tiles may also be five rows high, since with four they wait for their loads.
    #[inline(always)]
    pub fn next_height(self, rows: usize) -> usize {
        match self.vectors == MAX_TILE_VECTORS && rows <= 5 * self.rows {
            true => rows.div_ceil(rows.div_ceil(self.rows)),
            false => next_height(rows, self.rows),
        }
    }

    /// The width of the next tile, when so many vectors of a row are left. A tile of one vector is slow.
    #[inline(always)]
    pub fn next_width(self, vectors: usize) -> usize {
        if vectors == MAX_TILE_VECTORS + 1 { self.vectors.min(2) } else { self.vectors.min(vectors) }
    }
}

/// The height of the next tile. The last few share their rows evenly, which is quicker than a nearly empty one.
#[inline(always)]
pub fn next_height(rows: usize, full: usize) -> usize {
    if rows > 3 * full {
        return full;
    }
    rows.div_ceil(rows.div_ceil(full)).next_multiple_of(2).min(rows)
}
