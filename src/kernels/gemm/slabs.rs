//! Where the weights under one tile would not fit the cache, a share takes them a slab of their depth at a time.
//!
//! Its sums wait in the output meanwhile, so they keep their order and their bits.

use std::ops::Range;

use super::{Product, Stretch, block_bytes};
use crate::kernels::MAX_RUNNING_DEPTH;
use crate::kernels::ahead::Region;
use crate::kernels::panels::Packed;

impl Product<'_> {
    /// The slab that starts at this depth. Most products have only one.
    pub(super) fn slab(&self, top: usize) -> Range<usize> {
        let depth = self.panels.depth;
        let tile_bytes = self.shape().weight_bytes(self.panels);
        if tile_bytes <= block_bytes() || depth > MAX_RUNNING_DEPTH {
            return 0..depth;
        }
        // The next slab is in the cache too.
        let count = tile_bytes.div_ceil(block_bytes() * 5 / 8);
        top..depth.min(top + depth.div_ceil(count).next_multiple_of(16))
    }

    /// What these columns have of a slab. Weights that must be expanded are left to the hardware to foresee.
    pub(super) fn weights_of(&self, left: usize, columns: usize, slab: Range<usize>) -> Region {
        let (Packed::Floats(all), [_, depth, width]) = (self.packed, self.panels.shape()) else {
            return Region::NONE;
        };
        let start = left * depth + slab.start * width;
        match columns.div_ceil(width) {
            2 => {
                Region::both(all[start..].as_ptr(), all[start + depth * width..].as_ptr(), slab.len() * width)
            }
            panels => Region::of(&all[start..][..panels * slab.len() * width]),
        }
    }
}

/// Cuts the runs of a tile, which start at depth `top`, down to a slab.
pub fn clip(runs: &mut Vec<Stretch>, mut top: usize, slab: &Range<usize>) {
    runs.retain_mut(|run| {
        let len = run[0].len();
        let [start, end] = [slab.start, slab.end].map(|edge| edge.saturating_sub(top).min(len));
        top += len;
        if end - start < len {
            run.iter_mut().for_each(|row| *row = &row[start..end]);
        }
        start < end
    });
}
