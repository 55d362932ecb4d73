//! Rows of bytes times one panel, on the matrix unit. A panel's quads are already in the order that it reads.

use super::quads::Panel;
use super::tile::Band;
use crate::kernels::amx::{Amx, BLOCK, TILE_LINES, Tiles};
use crate::kernels::prefetch;

/// The weights of the steps that one instruction covers.
const CHUNK_WORDS: usize = TILE_LINES * BLOCK;

pub struct MatrixUnit {
    amx: Amx,
    tiles: Tiles,
}

impl MatrixUnit {
    /// `None` for a band that does not fill a tile.
    pub fn for_band(amx: Amx, band: Band) -> Option<Self> {
        (band.rows.min(band.steps) >= TILE_LINES).then(|| Self { amx, tiles: amx.tiles() })
    }

    /// The last rows, and the last steps, overlap those before them.
    pub fn multiply(&mut self, Band { quads, steps, rows }: Band, panel: &Panel, sums: &mut [i32]) {
        let (tiles, level) = (&mut self.tiles, fearless_simd::Simd::level(self.amx.simd()));
        let (whole_chunks, rest) = panel.weights.as_chunks::<CHUNK_WORDS>();
        let mut padded;
        let last_chunk = if rest.is_empty() {
            None
        } else {
            padded = [0; CHUNK_WORDS];
            padded[CHUNK_WORDS - rest.len()..].copy_from_slice(rest);
            Some((steps - TILE_LINES, &padded))
        };
        let mut ahead = panel.weights.as_ptr_range().end;
        let lines_ahead = BLOCK.div_ceil(rows.div_ceil(BLOCK));

        for top in (0..rows).step_by(BLOCK) {
            let [upper, lower] = [top, top + TILE_LINES].map(|row| row.min(rows - TILE_LINES));
            let is_tall = lower > upper;
            tiles.clear_sums::<0>();
            tiles.clear_sums::<1>();
            for (step, weights) in (0..).step_by(TILE_LINES).zip(whole_chunks).chain(last_chunk) {
                tiles.set_right(weights);
                tiles.set_left::<0>(&quads[upper * steps + step..], steps);
                tiles.add_byte_products::<0>();
                if is_tall {
                    tiles.set_left::<1>(&quads[lower * steps + step..], steps);
                    tiles.add_byte_products::<1>();
                }
                for _ in 0..lines_ahead {
                    prefetch(level, ahead);
                    ahead = ahead.wrapping_add(TILE_LINES);
                }
            }
            tiles.store_sums::<0>(&mut sums[upper * BLOCK..]);
            if is_tall {
                tiles.store_sums::<1>(&mut sums[lower * BLOCK..]);
            }
        }
    }
}
