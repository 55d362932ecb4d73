//! Winograd convolution, for stride 1: 4 times fewer multiplies at 3×3, 2.8 at 5×5, and 1.75 at 1×7 and 7×1.
//!
//! Input tiles and the filter are transformed so that each position in a tile is one plain matrix product.
//! A thread takes a block of tiles through all three phases while the block is in its L2 cache.
//!
//! A small image does not repay fetching a filter that has grown fourfold. There a 3×3 window gets small tiles,
//! with 2.25 times fewer multiplies, and the filter is transformed as it is read.
//!
//! Along a long line, a filter of up to 32 taps is cut into segments of 4, with 2.5 times fewer multiplies each.

mod block;
mod outliers;
mod plan;
mod transforms;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::dispatch;

use super::epilogue::Epilogue;
use super::window::{Axis, Window};
use super::{Cpu, program};
use block::{Span, TileBlock};
pub use outliers::channel_weights;
use plan::MIN_SMALL_TILES;
pub use plan::Winograd;

/// A block's transformed inputs take about half of a 512 KB L2 cache.
const BLOCK_BYTES: usize = 256 << 10;
/// The fewest tiles that repay streaming the filter past them, and the most that it helps to take.
const BLOCK_TILES: (usize, usize) = (18, 48);

impl Winograd {
    /// Returns whether all sums were finite. If not, the transforms have spread a NaN or an infinity to
    /// outputs that do not depend on it, and the caller must convolve directly instead.
    #[must_use]
    pub fn run(
        &self,
        cpu: &Cpu,
        window: &Window,
        [input, packed, filter, channel_weights]: [&[f32]; 4],
        epilogue: &Epilogue,
        out: &mut [f32],
    ) -> bool {
        let is_finite = AtomicBool::new(true);
        let is_blank = |axis: &Axis| {
            axis.input < axis.dilation || axis.taps(0).is_empty() || axis.taps(axis.output - 1).is_empty()
        };
        let has_blank_windows = window.axes.iter().any(is_blank);
        let threads =
            if cpu.threads.task_count(self.cost(window, cpu.lanes())) > 1 { cpu } else { &cpu.serial() };
        threads.threads.for_each(
            self.blocks(window, threads.threads.count(), out).into_iter(),
            |mut spans| {
                let block = TileBlock {
                    plan: self,
                    window,
                    input,
                    packed,
                    filter,
                    channel_weights,
                    has_blank_windows,
                    epilogue,
                };
                is_finite.fetch_and(dispatch!(cpu.level, simd => block.run(simd, &mut spans)), Relaxed);
                for Span { rows, start, .. } in spans {
                    for (y, row) in rows.into_iter().enumerate() {
                        program::apply(
                            cpu.level,
                            epilogue.rest,
                            start + y * window.axes[2].output * self.columns,
                            row,
                        );
                    }
                }
            },
        );
        is_finite.into_inner()
    }

    /// Deals the tiles, in reading order, into blocks of nearly equal size.
    fn blocks<'a>(&self, window: &Window, threads: usize, out: &'a mut [f32]) -> Vec<Vec<Span<'a>>> {
        let ([_, across], tiles) = (self.grid(window), self.tile_count(window));
        let fewest = if self.has_small_tiles() { MIN_SMALL_TILES } else { BLOCK_TILES.0 };
        let fitting = (BLOCK_BYTES / (4 * self.positions() * self.depth())).clamp(fewest, BLOCK_TILES.1);
        let count = tiles.div_ceil(fitting).next_multiple_of(threads);
        let block_tiles = tiles.div_ceil(count).next_multiple_of(self.dilation.max(2));

        let row_len = window.axes[2].output * self.columns;
        let image_len = window.axes[1].output * row_len;
        let mut blocks: Vec<Vec<Span>> = Vec::new();
        let mut dealt = 0;
        for (image, out) in out.chunks_exact_mut(image_len).enumerate() {
            for (band, out) in out.chunks_mut(self.step[0] * row_len).enumerate() {
                let mut rows = out.chunks_exact_mut(row_len);
                let mut rest: [&mut [f32]; 4] = std::array::from_fn(|_| rows.next().unwrap_or_default());
                let mut done = 0;
                while done < across {
                    if dealt % block_tiles == 0 {
                        blocks.push(Vec::new());
                    }
                    let tiles = (across - done).min(block_tiles - dealt % block_tiles);
                    let len = tiles * self.step[1] * self.columns;
                    let rows = rest
                        .each_mut()
                        .map(|row| row.split_off_mut(..len.min(row.len())).unwrap_or_default());
                    let corner = [band * self.step[0], done * self.step[1]];
                    let start = image * image_len + corner[0] * row_len + corner[1] * self.columns;
                    blocks[dealt / block_tiles].push(Span { image, corner, tiles, start, rows });
                    (done, dealt) = (done + tiles, dealt + tiles);
                }
            }
        }
        blocks
    }
}
