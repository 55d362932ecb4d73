//! Cuts the output into tasks: a block of tiles, for all the columns or a strip of them.

use std::ops::Range;

use ndarray::{ArrayViewMut3, Axis};

use super::plan::{VECTORS, Winograd};
use crate::kernels::machine::{l2_bytes, registers};
use crate::kernels::window::Window;

/// The fewest tiles that repay streaming the filter past them, and the most that it helps to take.
const BLOCK_TILES: (usize, usize) = (18, 64);
/// The most tiles in a block when they are one pixel thick, and so have few positions.
const MAX_LINE_TILES: usize = 96;
/// The most large tiles with 32 registers, where a block may take two panels at once, and so hold twice the products.
const MAX_TILES_ON_TWO_PANELS: usize = 42;
/// The most that a block's transformed inputs take, unless it has the fewest tiles.
const MAX_BLOCK_BYTES: usize = 1280 << 10;
const MAX_TILE_OUTPUTS: usize = 16;

pub struct Task<'a> {
    /// The tasks of one block follow each other.
    pub block: usize,
    pub columns: Range<usize>,
    pub spans: Vec<Span<'a>>,
}

/// Tiles that lie side by side.
pub struct Span<'a> {
    pub image: usize,
    /// The row and column of the first output.
    pub corner: [usize; 2],
    tiles: usize,
    pub out: ArrayViewMut3<'a, f32>,
}

pub struct Tile<'a> {
    pub image: usize,
    pub corner: [usize; 2],
    /// The task's columns of each output, in reading order. One that the image does not have is empty.
    pub outputs: [&'a mut [f32]; MAX_TILE_OUTPUTS],
}

impl Task<'_> {
    pub fn tiles(&mut self, plan: &Winograd) -> Vec<Tile<'_>> {
        let &Winograd { step: [_, step], dilation, .. } = plan;
        let mut tiles = Vec::with_capacity(self.spans.iter().map(|span| span.tiles).sum());
        for Span { image, corner: [top, left], tiles: count, out } in &mut self.spans {
            let first = tiles.len();
            // So many tiles as the dilation interleave.
            let lefts = (*left..).step_by(step * dilation).flat_map(|left| left..left + dilation);
            let tile = |left| Tile { image: *image, corner: [*top, left], outputs: Default::default() };
            tiles.extend(lefts.take(*count).map(tile));
            for (y, row) in out.outer_iter_mut().enumerate() {
                let mut pixels = row.into_outer_iter_mut().filter_map(|pixel| pixel.into_slice());
                for group in tiles[first..].chunks_mut(dilation) {
                    for x in 0..step {
                        for tile in &mut *group {
                            tile.outputs[y * step + x] = pixels.next().unwrap_or_default();
                        }
                    }
                }
            }
        }
        tiles
    }
}

impl Winograd {
    /// How many tiles a block has, and how many columns a strip.
    pub(super) fn cut(&self, window: &Window, threads: usize) -> [usize; 2] {
        // The larger the filter, the more it is worth to pass over it less often.
        let room = (2 * self.shape().iter().product::<usize>()).min(MAX_BLOCK_BYTES).max(l2_bytes() / 2);
        let most = match registers(self.width / VECTORS) {
            _ if self.tile.contains(&1) => MAX_LINE_TILES,
            32 if !self.has_small_tiles() => MAX_TILES_ON_TWO_PANELS,
            _ => BLOCK_TILES.1,
        };
        let fitting = (room / (4 * self.positions() * self.depth())).clamp(BLOCK_TILES.0, most);
        let (tiles, panels) = (self.tile_count(window), self.columns.div_ceil(self.width));
        let blocks = tiles.div_ceil(fitting);
        // Threads that share a block each transform all its inputs, but read only their own part of the filter.
        let has_strips = tiles < threads * BLOCK_TILES.0 && blocks * panels >= 2 * threads;
        let blocks = if has_strips { blocks } else { blocks.next_multiple_of(threads) };
        let block_tiles = tiles.div_ceil(blocks).next_multiple_of(self.dilation.max(2));
        [block_tiles, if has_strips { self.width } else { self.columns }]
    }

    /// Deals the tiles in reading order.
    pub(super) fn tasks<'a>(
        &self,
        window: &Window,
        [block_tiles, strip]: [usize; 2],
        out: &'a mut [f32],
    ) -> Vec<Task<'a>> {
        let (&Self { step, columns, .. }, [_, height, width]) = (self, window.axes);
        let (across, strips) = (self.grid(window)[1], columns.div_ceil(strip));
        let mut tasks = Vec::new();
        for block in 0..self.tile_count(window).div_ceil(block_tiles) {
            let ranges = (0..columns).step_by(strip).map(|left| left..columns.min(left + strip));
            tasks.extend(ranges.map(|columns| Task { block, columns, spans: Vec::new() }));
        }
        let (row_len, mut dealt) = (width.output * columns, 0);
        for (image, out) in out.chunks_exact_mut(height.output * row_len).enumerate() {
            for (top, band) in (0..).step_by(step[0]).zip(out.chunks_mut(step[0] * row_len)) {
                let shape = (band.len() / row_len, width.output, columns);
                let (mut rest, mut done) = (ArrayViewMut3::from_shape(shape, band).expect("whole rows"), 0);
                while done < across {
                    let tiles = (across - done).min(block_tiles - dealt % block_tiles);
                    let pixels = (tiles * step[1]).min(rest.len_of(Axis(1)));
                    let mut own;
                    (own, rest) = rest.split_at(Axis(1), pixels);
                    for task in &mut tasks[dealt / block_tiles * strips..][..strips] {
                        let out;
                        (out, own) = own.split_at(Axis(2), task.columns.len());
                        task.spans.push(Span { image, corner: [top, done * step[1]], tiles, out });
                    }
                    (done, dealt) = (done + tiles, dealt + tiles);
                }
            }
        }
        tasks
    }
}
