//! Keeps a huge input from spoiling the outputs that do not depend on it.
//!
//! The transforms mix a whole tile, so each output's rounding error is in proportion to the tile's largest
//! input, whether or not that lies in its window. Outputs whose own window is far weaker than their tile are
//! therefore computed again, directly. Strength is energy: the sum of squares, with each channel weighted by
//! how much the filter makes of it.

use fearless_simd::prelude::*;

use super::Convolution;
use super::plan::{MAX_TILE_PIXELS, SEGMENT_TAPS};
use super::tiles::Tile;
use crate::kernels::window::Axis;
use crate::kernels::{load, store_clipped, vector_starts};

/// An ordinary tile has up to 4 times the energy of a window. At this limit, errors are 32 to 64 times the ordinary.
const MAX_ENERGY_RATIO: f32 = 4096.0;

/// The weight of each channel: the filter's energy on it, as a share of the largest.
pub fn channel_weights(filter: &[f32], columns: usize, out: &mut [f32]) {
    let mut energies = vec![0f64; out.len()];
    for (row, weights) in filter.chunks_exact(columns).enumerate() {
        energies[row % out.len()] += weights.iter().map(|&weight| f64::from(weight).powi(2)).sum::<f64>();
    }
    let largest = energies.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    out.iter_mut().zip(energies).for_each(|(out, energy)| *out = (energy / largest) as f32);
}

impl Convolution<'_> {
    /// The channels of a pixel under a tile. In the padding there are none.
    #[inline(always)]
    fn pixel(&self, &Tile { image, corner, .. }: &Tile, y: usize, x: usize) -> &[f32] {
        let ([_, height, width], channels) = (&self.window.axes, self.plan.channels);
        let (y, x) = (height.at(corner[0], y), width.at(corner[1], x));
        if y >= height.input || x >= width.input {
            return &[];
        }
        &self.input[((image * height.input + y) * width.input + x) * channels..][..channels]
    }

    #[inline(always)]
    fn energy<S: Simd>(&self, simd: S, pixel: &[f32]) -> f32 {
        let mut total = S::f32s::splat(simd, 0.0);
        for channel in vector_starts(pixel.len(), S::f32s::LEN) {
            let values = load::<S>(simd, pixel, channel);
            total = (values * values).mul_add(load::<S>(simd, self.channel_weights, channel), total);
        }
        total.reduce_sum()
    }

    /// A quick proof that no window of a tile is weak: each covers one of the pixels in the middle of the tile's
    /// first segment. `energy` is at least that of the whole tile.
    #[inline(always)]
    pub(super) fn is_even<S: Simd, const TY: usize, const TX: usize>(
        &self,
        simd: S,
        tile: &Tile,
        energy: f32,
    ) -> bool {
        let corner = tile.corner;
        // A window that covers padding in the middle covers the nearest pixel too, if it covers any.
        let middle = |axis: usize, tile: usize| {
            let inside = Axis { size: tile, ..self.window.axes[axis + 1] }.taps(corner[axis]);
            [(tile - 1) / 2, tile / 2]
                .map(|at| at.min(inside.end.saturating_sub(1)).max(inside.start).min(tile - 1))
        };
        // Half the limit leaves the decision to `redo_weak_outputs` wherever rounding could matter.
        let needed = energy / (MAX_ENERGY_RATIO / 2.0);
        let mut is_even = needed.is_finite() && !self.has_blank_windows;
        for y in middle(0, TY) {
            for x in middle(1, TX) {
                is_even &= self.energy(simd, self.pixel(tile, y, x)) >= needed;
            }
        }
        is_even
    }

    /// Computes again the outputs of one tile whose windows are weak. They start at column `left`.
    #[inline(never)]
    pub(super) fn redo_weak_outputs<S: Simd>(&self, simd: S, tile: &mut Tile, left: usize) {
        let ([tile_height, segment_width], [height, width]) = (self.plan.tile, self.plan.sizes);
        let (tile_width, step) =
            (segment_width + (self.plan.segments() - 1) * SEGMENT_TAPS, self.plan.step[1]);
        simd.vectorize(
            #[inline(always)]
            || {
                let (mut pixels, mut energies) = ([&[][..]; MAX_TILE_PIXELS], [0.0; MAX_TILE_PIXELS]);
                for at in 0..tile_height * tile_width {
                    pixels[at] = self.pixel(tile, at / tile_width, at % tile_width);
                    energies[at] = self.energy(simd, pixels[at]);
                }
                let needed = energies.iter().sum::<f32>() / MAX_ENERGY_RATIO;
                for (at, out) in tile.outputs.iter_mut().enumerate().filter(|(_, out)| !out.is_empty()) {
                    let corner = at / step * tile_width + at % step;
                    let taps = (0..height * width).map(|tap| corner + tap / width * tile_width + tap % width);
                    let own: f32 = taps.clone().map(|tap| energies[tap]).sum();
                    if !needed.is_finite() || own < needed {
                        self.convolve(simd, taps.map(|tap| pixels[tap]), left, out);
                    }
                }
            },
        );
    }

    /// One pixel's outputs. The filter is finite, or the whole layer would be done directly.
    #[inline(always)]
    fn convolve<'p, S: Simd>(
        &self,
        simd: S,
        window: impl Iterator<Item = &'p [f32]>,
        left: usize,
        out: &mut [f32],
    ) {
        let (channels, columns) = (self.plan.channels, self.plan.columns);
        let mut sums = vec![0.0; out.len().next_multiple_of(S::f32s::LEN)];
        for (pixel, tap) in window.zip(self.filter.chunks_exact(channels * columns)) {
            for (&value, weights) in pixel.iter().zip(tap.chunks_exact(columns)) {
                if value != 0.0 {
                    sums.iter_mut().zip(&weights[left..]).for_each(|(sum, weight)| *sum += value * weight);
                }
            }
        }
        for column in (0..out.len()).step_by(S::f32s::LEN) {
            let mut vector = [load::<S>(simd, &sums, column)];
            self.epilogue.on_vectors(simd, left + column, &mut vector);
            store_clipped::<S>(vector[0], out, column);
        }
    }
}
