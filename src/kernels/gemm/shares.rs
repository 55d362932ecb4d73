//! Cuts a product's output into tasks: bands of rows, for strips of columns whose weights fit the cache.

use std::ops::Range;

use ndarray::{ArrayViewMut2, Axis};

use super::{Product, SHORT_TILE_ROWS, block_bytes};
use crate::kernels::ahead::{NextWeights, Region};
use crate::kernels::panels::{Packed, Panels};

/// What a tile can prefetch in a step in depth, for each of its vectors, without being held up.
const SPARE_BYTES_PER_STEP: usize = 5;
/// So few rows multiply weights quicker than memory gives them.
const MAX_STARVED_ROWS: usize = 32;
/// A shallower tile uses its few weights again so soon that hardly any go missing.
const MIN_EXPOSED_DEPTH: usize = 128;

/// The part of the output that one task fills.
pub struct Share<'a> {
    pub top: usize,
    pub left: usize,
    /// The channel of the output that is the product's first column.
    pub first_channel: usize,
    /// The weights that the same thread will probably read next.
    pub next: Region,
    /// Whether its weights [may be missing](Product::may_miss_weights) from the cache.
    pub is_wary: bool,
    pub out: ArrayViewMut2<'a, f32>,
}

impl Product<'_> {
    /// Threads divide the rows, as the ops before and after do, unless the weights dwarf the rest.
    pub(super) fn is_cut_by_columns(&self, rows: usize) -> bool {
        let Panels { depth, columns, .. } = self.panels;
        // Weights that must be expanded count for more, since every band of rows does that again.
        let weights = depth * columns * if matches!(self.packed, Packed::Floats(_)) { 1 } else { 8 };
        weights / 2 > rows * (depth + columns) || rows < 2 * self.shape().rows
    }

    /// About so many tasks, in the order in which the threads divide them.
    pub(super) fn shares<'o>(
        &self,
        [tasks, threads]: [usize; 2],
        next_weights: NextWeights,
        out: &'o mut [f32],
    ) -> Vec<Share<'o>> {
        let (columns, width) = (self.panels.columns, self.panels.width());
        let (rows, tile_rows) = (out.len() / columns, self.shape().rows);
        let by_columns = self.is_cut_by_columns(rows);
        let strips = if by_columns { self.strips(threads, tasks / 2) } else { self.strips(1, 1) };
        let bands = match tasks.div_ceil(strips.len()) {
            bands if by_columns => bands / 2,
            bands => bands.next_multiple_of(threads),
        };
        let (tiles, bands) = (rows.div_ceil(tile_rows), bands.clamp(1, (rows / tile_rows).max(1)));
        // A sliver at the end stays with the tile before it, so that the two can share their rows evenly.
        let whole_tiles = if (1..SHORT_TILE_ROWS).contains(&(rows % tile_rows)) { tiles - 1 } else { tiles };
        let band_end =
            |band: usize| if band == bands { rows } else { whole_tiles * band / bands * tile_rows };

        let is_wary = self.may_miss_weights(rows, threads > 1 && !by_columns);
        let mut matrix = ArrayViewMut2::from_shape((rows, columns), out).expect("whole rows");
        let mut shares = Vec::with_capacity(strips.len() * bands);
        for panels in strips {
            let left = panels.start * width;
            let mut strip;
            (strip, matrix) = matrix.split_at(Axis(1), columns.min(panels.end * width) - left);
            for band in 0..bands {
                let top = band_end(band);
                let out;
                (out, strip) = strip.split_at(Axis(0), band_end(band + 1) - top);
                shares.push(Share { top, left, first_channel: 0, next: Region::NONE, is_wary, out });
            }
        }
        if !by_columns {
            shares.sort_by_key(|share| share.top);
        }
        self.link(&mut shares, threads, next_weights);
        shares
    }

    /// The panels of each strip. The panels are dealt to `parts` first, and make about `fewest` strips or more.
    fn strips(&self, parts: usize, fewest: usize) -> Vec<Range<usize>> {
        let [panels, depth, width] = self.panels.shape();
        let panel_bytes = (depth * width * size_of::<f32>()).max(1);
        let tile_panels = self.shape().vectors / self.panels.vectors;
        // Weights that are not floats are expanded for their whole depth at once, so slabs do not make them fit.
        let has_room = matches!(self.packed, Packed::Floats(_)) || tile_panels * panel_bytes <= block_bytes();
        let unit = if has_room { tile_panels } else { 1 };
        let fitting = (block_bytes() / (unit * panel_bytes)).max(1);
        let (parts, mut strips) = (parts.min(panels), Vec::new());
        for part in 0..parts {
            let (start, end) = (panels * part / parts, panels * (part + 1) / parts);
            let units = (end - start).div_ceil(unit);
            let len = units.div_ceil(units.div_ceil(fitting).max(fewest.div_ceil(parts))) * unit;
            strips.extend((start..end).step_by(len).map(|first| first..end.min(first + len)));
        }
        strips
    }

    /// Tells each share what its thread reads after it.
    fn link(&self, shares: &mut [Share], threads: usize, next_weights: NextWeights) {
        for at in 1..shares.len() {
            let Share { left, ref out, .. } = shares[at];
            if left != shares[at - 1].left {
                shares[at - 1].next = self.weights_of(left, out.ncols(), self.slab(0));
            }
        }
        for thread in 0..threads {
            let own = shares.len() * thread / threads..shares.len() * (thread + 1) / threads;
            self.end_with(&mut shares[own], next_weights.first_read_by(thread, threads));
        }
    }

    /// Deals the next op's weights to as many of a thread's last shares as they need.
    fn end_with(&self, shares: &mut [Share], next: Region) {
        let Some((last, earlier)) = shares.split_last() else { return };
        let (mut outputs, mut count) = (last.out.len(), 1);
        // The first band has this op's own weights to fetch, and a product of one tile's width its own rows.
        let is_wide = self.panels.columns > self.shape().width(self.panels);
        let has_time = |share: &&Share| is_wide && share.top > shares[0].top;
        for share in earlier.iter().rev().take_while(has_time) {
            // Many outputs would push the weights out of the cache again.
            if self.spare_bytes(outputs, self.panels.depth) >= next.bytes().min(block_bytes())
                || (outputs + share.out.len()) * size_of::<f32>() > block_bytes() / 3
            {
                break;
            }
            outputs += share.out.len();
            count += 1;
        }
        let next = if count > 1 { next.up_to(self.spare_bytes(outputs, self.panels.depth)) } else { next };
        let first = shares.len() - count;
        for (part, share) in shares[first..].iter_mut().enumerate() {
            share.next = next.part(part, count);
        }
    }

    /// How much tiles can prefetch without being held up, while they make so many sums of this depth.
    pub(super) fn spare_bytes(&self, sums: usize, depth: usize) -> usize {
        let vector_steps = sums / self.panels.lanes * depth / self.shape().rows;
        (vector_steps * SPARE_BYTES_PER_STEP).min(block_bytes())
    }

    /// Whether weights may be missing from the L2 cache when a tile needs them, although they were prefetched.
    ///
    /// With very few rows, that prefetching lags. And on Ice Lake, a line that two cores hold is measured to last
    /// only a millisecond or two, however much they use it. Most likely the L3 cache takes it back as it ages there.
    fn may_miss_weights(&self, rows: usize, are_shared: bool) -> bool {
        rows <= MAX_STARVED_ROWS || (are_shared && self.panels.depth >= MIN_EXPOSED_DEPTH)
    }
}
