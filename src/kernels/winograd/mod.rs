//! Winograd convolution, for stride 1: 4 times fewer multiplies at 3×3, 2.8 at 5×5, and 1.75 at 1×7 and 7×1.
//!
//! Input tiles and the filter are transformed so that each position in a tile is one plain matrix product.
//! A thread takes a block of tiles through all three phases while the block is in its L2 cache.
//!
//! A small image does not repay fetching a filter that has grown fourfold. There a 3×3 window gets small tiles,
//! with 2.25 times fewer multiplies, and the filter is transformed as it is read.

mod block;
mod outliers;
mod transforms;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::dispatch;

use super::epilogue::Epilogue;
use super::gemm::{MAX_RUNNING_DEPTH, Panels};
use super::window::{Axis, Window};
use super::{Cpu, program};
use block::{Block, Span};
pub use outliers::channel_weights;

/// A block's transformed inputs take about half of a 512 KB L2 cache.
const BLOCK_BYTES: usize = 256 << 10;
/// The fewest tiles that repay streaming the filter past them, and the most that it helps to take.
const BLOCK_TILES: (usize, usize) = (18, 48);
const SMALL_TILE: [usize; 2] = [4, 4];
/// Each block of small tiles transforms the filter for itself, and so should have this many.
const MIN_SMALL_TILES: usize = 32;
/// A panel is this many vectors wide.
const VECTORS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Winograd {
    /// The height and width of a tile of inputs, and of the outputs that it gives.
    tile: [usize; 2],
    step: [usize; 2],
    channels: usize,
    columns: usize,
    width: usize,
}

impl Winograd {
    /// `None` where the direct product is faster. Padding has no say in this, so folding it changes no bit.
    pub fn choose(cpu: &Cpu, window: &Window, channels: usize, columns: usize) -> Option<Self> {
        let [depth, height, width] = window.axes;
        let is_plain = |axis: &Axis| axis.stride == 1 && axis.dilation == 1;
        if (depth.size, depth.output) != (1, 1) || depth.before != 0 || !window.axes.iter().all(is_plain) {
            return None;
        }
        let (tile, step) = match (height.size, width.size) {
            (3, 3) => ([6, 6], [4, 4]),
            (5, 5) => ([6, 6], [2, 2]),
            (1, 7) => ([1, 8], [1, 2]),
            (7, 1) => ([8, 1], [2, 1]),
            _ => return None,
        };
        let lanes = cpu.lanes();
        let plan = Self { tile, step, channels, columns, width: VECTORS * lanes };
        // In cycles. A weight costs about one to fetch from memory, and small layers are bound by that.
        let (weights, pixels) = ((channels * columns) as f64, (window.batch * window.output_pixels()) as f64);
        let direct = window.tap_count() as f64 * weights * (pixels / (2 * lanes) as f64 + 1.0);
        let mut best = (plan, plan.cost(window, lanes) as f64 + plan.positions() as f64 * weights);
        if step == [4, 4] && Panels::new(cpu, channels, columns).width() == plan.width {
            let small = Self { tile: SMALL_TILE, step: [2, 2], ..plan };
            let blocks = small.tile_count(window).div_ceil(MIN_SMALL_TILES).max(2);
            let per_weight = window.tap_count() as f64 + (20 * blocks) as f64 / lanes as f64;
            let cost = small.cost(window, lanes) as f64 + per_weight * weights;
            best = if cost < best.1 { (small, cost) } else { best };
        }
        ((16..=MAX_RUNNING_DEPTH).contains(&channels) && best.1 < 0.85 * direct).then_some(best.0)
    }

    /// Small tiles read the filter as the direct product packs it. Each of their outputs is made only of its own
    /// window's inputs, so they have no outliers.
    pub fn has_small_tiles(&self) -> bool {
        self.tile == SMALL_TILE
    }

    fn tile_count(&self, window: &Window) -> usize {
        window.batch * self.grid(window).iter().product::<usize>()
    }

    fn positions(&self) -> usize {
        self.tile[0] * self.tile[1]
    }

    /// How many tiles cover an image, down and across.
    fn grid(&self, window: &Window) -> [usize; 2] {
        [0, 1].map(|axis| window.axes[axis + 1].output.div_ceil(self.step[axis]))
    }

    fn cost(&self, window: &Window, lanes: usize) -> usize {
        let columns = self.columns.next_multiple_of(self.width);
        let per_position = ((self.channels + 8) * columns / 2 + 4 * (self.channels + columns)) / lanes;
        self.tile_count(window).saturating_mul(self.positions() * per_position)
    }

    /// The shape of the transformed filter.
    pub fn shape(&self) -> [usize; 4] {
        [self.columns.div_ceil(self.width), self.positions(), self.channels, self.width]
    }

    pub fn sizes(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.tile[axis] + 1 - self.step[axis])
    }

    pub fn pack(&self, cpu: &Cpu, filter: &[f32], out: &mut [f32]) {
        let &Self { tile, channels, columns, width, .. } = self;
        let sizes = self.sizes();
        let share =
            |axis: usize, at: usize, tap: usize| transforms::filter_weight(tile[axis], sizes[axis], at, tap);
        cpu.threads.for_rows(out, channels * width, 8 * channels * width, |first, out| {
            let mut sums = vec![0f64; channels * width];
            for (index, out) in (first..).zip(out.chunks_exact_mut(channels * width)) {
                let (left, position) = (index / self.positions() * width, index % self.positions());
                sums.fill(0.0);
                for (tap, weights) in filter.chunks_exact(channels * columns).enumerate() {
                    let share = share(0, position / tile[1], tap / sizes[1])
                        * share(1, position % tile[1], tap % sizes[1]);
                    for (sums, row) in sums.chunks_exact_mut(width).zip(weights.chunks_exact(columns)) {
                        sums.iter_mut()
                            .zip(&row[left..])
                            .for_each(|(sum, &weight)| *sum += share * f64::from(weight));
                    }
                }
                out.iter_mut().zip(&sums).for_each(|(out, &sum)| *out = sum as f32);
            }
        });
    }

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
        let is_blank = |axis: &Axis| axis.taps(0).is_empty() || axis.taps(axis.output - 1).is_empty();
        let has_blank_windows = window.axes.iter().any(is_blank);
        let threads =
            if cpu.threads.task_count(self.cost(window, cpu.lanes())) > 1 { cpu } else { &cpu.serial() };
        threads.threads.for_each(
            self.blocks(window, threads.threads.count(), out).into_iter(),
            |mut spans| {
                let block = Block {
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
        let fitting = (BLOCK_BYTES / (4 * self.positions() * self.channels)).clamp(fewest, BLOCK_TILES.1);
        let count = tiles.div_ceil(fitting).next_multiple_of(threads);
        let block_tiles = tiles.div_ceil(count).next_multiple_of(2);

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
