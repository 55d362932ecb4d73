//! Which convolutions take this way, with which tiles, and the filter in the form that those need.

use super::transforms;
use crate::kernels::Cpu;
use crate::kernels::MAX_RUNNING_DEPTH;
use crate::kernels::gemm::Panels;
use crate::kernels::window::{Axis, Window};

const SMALL_TILE: [usize; 2] = [4, 4];
/// Each block of small tiles transforms the filter for itself, and so should have this many.
pub const MIN_SMALL_TILES: usize = 32;
/// A panel is this many vectors wide.
pub const VECTORS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Winograd {
    /// The height and width of a tile of inputs, and of the outputs that it gives.
    pub(super) tile: [usize; 2],
    pub(super) step: [usize; 2],
    pub(super) channels: usize,
    pub(super) columns: usize,
    pub(super) width: usize,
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
        let transformed = plan.cost(window, lanes) as f64 + plan.positions() as f64 * weights;
        if !(16..=MAX_RUNNING_DEPTH).contains(&channels) || transformed >= 0.85 * direct {
            return None;
        }
        if step != [4, 4] || Panels::new(cpu, channels, columns).width() != plan.width {
            return Some(plan);
        }
        let small = Self { tile: SMALL_TILE, step: [2, 2], ..plan };
        let blocks = small.tile_count(window).div_ceil(MIN_SMALL_TILES).max(2);
        let per_weight = window.tap_count() as f64 + (20 * blocks) as f64 / lanes as f64;
        Some(if small.cost(window, lanes) as f64 + per_weight * weights < transformed { small } else { plan })
    }

    /// Small tiles read the filter as the direct product packs it. Each of their outputs is made only of its own
    /// window's inputs, so they have no outliers.
    pub fn has_small_tiles(&self) -> bool {
        self.tile == SMALL_TILE
    }

    pub(super) fn tile_count(&self, window: &Window) -> usize {
        window.batch * self.grid(window).iter().product::<usize>()
    }

    pub(super) fn positions(&self) -> usize {
        self.tile[0] * self.tile[1]
    }

    /// How many tiles cover an image, down and across.
    pub(super) fn grid(&self, window: &Window) -> [usize; 2] {
        [0, 1].map(|axis| window.axes[axis + 1].output.div_ceil(self.step[axis]))
    }

    pub(super) fn cost(&self, window: &Window, lanes: usize) -> usize {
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
}
