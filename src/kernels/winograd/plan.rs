//! Which convolutions take this way, with which tiles, and the filter in the form that those need.

use super::{LINE, products, transforms};
use crate::kernels::Cpu;
use crate::kernels::MAX_RUNNING_DEPTH;
use crate::kernels::gemm::Panels;
use crate::kernels::split::Unit;
use crate::kernels::window::Window;

pub const SMALL_TILE: [usize; 2] = [4, 4];
/// A long filter along a line is cut into segments of so many taps, whose products are summed.
pub const SEGMENT_TAPS: usize = 4;
/// The most pixels that a tile reads, with all its segments.
pub const MAX_TILE_PIXELS: usize = 36;
const MAX_DILATION: usize = 16;
/// So many small tiles take longer to multiply than their transformed filter takes to come from memory.
const MIN_TILES_TO_STORE: usize = 32;
/// A panel is this many vectors wide.
pub const VECTORS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Winograd {
    /// The height and width of a tile of inputs, and of the outputs that it gives.
    pub(super) tile: [usize; 2],
    pub(super) step: [usize; 2],
    /// The height and width of the filter.
    pub(super) sizes: [usize; 2],
    /// Along the width. So many tiles interleave, each with its own phase of the pixels.
    pub(super) dilation: usize,
    pub(super) channels: usize,
    pub(super) columns: usize,
    pub(super) width: usize,
    /// Whether the filter is transformed once and kept. Small tiles can also transform it as they read it.
    pub stores_filter: bool,
}

impl Winograd {
    /// `None` where the direct product is faster. Padding has no say in this, so folding it changes no bit.
    pub fn choose(cpu: &Cpu, window: &Window, channels: usize, columns: usize) -> Option<Self> {
        let [depth, height, width] = window.axes;
        let is_flat = (depth.size, depth.output, depth.before) == (1, 1, 0);
        if !is_flat || height.dilation != 1 || window.axes.iter().any(|axis| axis.stride != 1) {
            return None;
        }
        // Such as sound. There the transformed filter is small beside the values that it passes over.
        let is_long_line = width.output / 4 >= channels && width.dilation <= MAX_DILATION;
        let (tile, step) = match (height.size, width.size) {
            (1, SEGMENT_TAPS..=32) if is_long_line => ([1, 8], [1, 5]),
            _ if width.dilation != 1 => return None,
            (3, 3) => ([6, 6], [4, 4]),
            (5, 5) => ([6, 6], [2, 2]),
            (1, 7) => ([1, 8], [1, 2]),
            (7, 1) => ([8, 1], [2, 1]),
            _ => return None,
        };
        let lanes = cpu.lanes();
        let (sizes, dilation) = ([height.size, width.size], width.dilation);
        let plan = Self {
            tile,
            step,
            sizes,
            dilation,
            channels,
            columns,
            width: VECTORS * lanes,
            stores_filter: true,
        };
        if channels < LINE
            || plan.depth() > MAX_RUNNING_DEPTH
            || columns == 0
            || window.batch * window.output_pixels() == 0
        {
            return None;
        }
        // In cycles. A weight costs about one to fetch from memory, and small layers are bound by that.
        let (weights, pixels) = ((channels * columns) as f64, window.batch * window.output_pixels());
        let panels = Panels::new(cpu, window.tap_count() * channels, columns);
        let multiplying = Unit::best_time(cpu, pixels, panels) * pixels as f64 / (2 * lanes) as f64;
        let direct = window.tap_count() as f64 * weights * (multiplying + 1.0);
        let with_large_tiles =
            plan.cost(window, lanes) as f64 + (plan.positions() * plan.segments()) as f64 * weights;
        let mut small = Self { tile: SMALL_TILE, step: [2, 2], ..plan };
        small.stores_filter = small.tile_count(window) >= MIN_TILES_TO_STORE;
        // Each block of small tiles transforms the filter for itself, or fetches it anew.
        let blocks = small.tile_count(window).div_ceil(small.cut(window, 1)[0]);
        let per_weight = window.tap_count() as f64 + (40 * blocks) as f64 / lanes as f64;
        let with_small_tiles = small.cost(window, lanes) as f64 + per_weight * weights;
        let may_be_small = step == [4, 4] && panels.width() == plan.width;
        let (plan, transformed) = match may_be_small && with_small_tiles < with_large_tiles {
            true => (small, with_small_tiles),
            false => (plan, with_large_tiles),
        };
        (transformed < 0.85 * direct).then_some(plan)
    }

    /// Small tiles start from the filter as the direct product packs it. Each of their outputs is made only of its own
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

    pub(super) fn segments(&self) -> usize {
        self.sizes[1].div_ceil(self.segment_sizes()[1])
    }

    /// The height and width of the part of the filter that one transform covers.
    fn segment_sizes(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.tile[axis] + 1 - self.step[axis])
    }

    /// The length of each position's sums. A segment's channels follow those of the one before.
    pub(super) fn depth(&self) -> usize {
        self.segments() * self.channels
    }

    /// The room for one tile's products with a panel. A spare line keeps tiles out of each other's cache sets.
    pub(super) fn tile_products(&self) -> usize {
        self.positions() * self.width + LINE
    }

    /// How many tiles cover an image, down and across.
    pub(super) fn grid(&self, window: &Window) -> [usize; 2] {
        let [_, height, width] = window.axes;
        let groups = width.output.div_ceil(self.step[1] * self.dilation);
        [height.output.div_ceil(self.step[0]), groups * self.dilation]
    }

    pub fn cost(&self, window: &Window, lanes: usize) -> usize {
        let columns = self.columns.next_multiple_of(self.width);
        let per_position = ((self.depth() + 8) * columns / 2 + 4 * (self.depth() + columns)) / lanes;
        self.tile_count(window).saturating_mul(self.positions() * per_position)
    }

    /// The shape of the transformed filter.
    pub fn shape(&self) -> [usize; 4] {
        [self.columns.div_ceil(self.width), self.positions(), self.depth(), self.width]
    }

    pub fn sizes(&self) -> [usize; 2] {
        self.sizes
    }

    /// `filter` is row-major, or for small tiles as the direct product packs it.
    pub fn pack(&self, cpu: &Cpu, filter: &[f32], out: &mut [f32]) {
        if self.has_small_tiles() {
            return products::transform_panels(cpu, self, filter, out);
        }
        let &Self { tile, channels, columns, width, .. } = self;
        let (sizes, len) = (self.segment_sizes(), self.depth() * width);
        let share =
            |axis: usize, at: usize, tap: usize| transforms::filter_weight(tile[axis], sizes[axis], at, tap);
        cpu.threads.for_rows(out, len, 8 * len, |first, out| {
            let mut sums = vec![0f64; len];
            for (index, out) in (first..).zip(out.chunks_exact_mut(len)) {
                let (left, position) = (index / self.positions() * width, index % self.positions());
                sums.fill(0.0);
                for (tap, weights) in filter.chunks_exact(channels * columns).enumerate() {
                    let (y, x) = (tap / self.sizes[1], tap % self.sizes[1]);
                    let share = share(0, position / tile[1], y) * share(1, position % tile[1], x % sizes[1]);
                    let sums = &mut sums[x / sizes[1] * channels * width..];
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
