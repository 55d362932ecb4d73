//! Keeps a huge input from spoiling the outputs that do not depend on it.
//!
//! The transforms mix a whole tile, so each output's rounding error is in proportion to the tile's largest
//! input, whether or not that lies in its window. Outputs whose own window is far weaker than their tile are
//! therefore computed again, directly. Strength is energy: the sum of squares, with each channel weighted by
//! how much the filter makes of it.

use fearless_simd::prelude::*;

use super::block::{Span, TileBlock, first_column, store_clipped};
use super::plan::{MAX_TILE_PIXELS, SEGMENT_TAPS};
use crate::kernels::window::Axis;
use crate::kernels::{load, vector_starts};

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

impl TileBlock<'_> {
    #[inline(always)]
    pub(super) fn energy<S: Simd>(&self, simd: S, pixels: &[&[f32]]) -> f32 {
        let zero = S::f32s::splat(simd, 0.0);
        let mut total = zero;
        for channel in vector_starts(self.plan.channels, S::f32s::LEN) {
            // Four sums hide the latency of one.
            let mut squares = [zero; 4];
            let (groups, rest) = pixels.as_chunks::<4>();
            for group in groups {
                for (sum, pixel) in squares.iter_mut().zip(group) {
                    let values = load::<S>(simd, pixel, channel);
                    *sum = values.mul_add(values, *sum);
                }
            }
            for pixel in rest {
                let values = load::<S>(simd, pixel, channel);
                squares[0] = values.mul_add(values, squares[0]);
            }
            let sum = (squares[0] + squares[1]) + (squares[2] + squares[3]);
            total = sum.mul_add(load::<S>(simd, self.channel_weights, channel), total);
        }
        total.reduce_sum()
    }

    /// A quick proof that no window of a tile is weak: each covers one of the pixels in the tile's middle.
    /// `pixels` are those of its first segment, and `energy` is the sum over all.
    #[inline(always)]
    pub(super) fn is_even<S: Simd, const TY: usize, const TX: usize>(
        &self,
        simd: S,
        corner: [usize; 2],
        pixels: &[[&[f32]; TX]; TY],
        energy: f32,
    ) -> bool {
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
                is_even &= self.energy(simd, &[pixels[y][x]]) >= needed;
            }
        }
        is_even
    }

    /// Computes again the outputs of one tile whose windows are weak.
    #[inline(never)]
    pub(super) fn redo_weak_outputs<S: Simd>(&self, simd: S, span: &mut Span, tile: usize, zeros: &[f32]) {
        let ([tile_height, segment_width], [height, width]) = (self.plan.tile, self.plan.sizes);
        let tile_width = segment_width + (self.plan.segments() - 1) * SEGMENT_TAPS;
        let (columns, image, corner) = (self.plan.columns, span.image, span.corner_of(tile, self.plan));
        simd.vectorize(
            #[inline(always)]
            || {
                let pixel = |y: usize, x: usize| self.pixel(image, corner, y, x).unwrap_or(zeros);
                let mut energies = [0.0; MAX_TILE_PIXELS];
                for (at, energy) in energies.iter_mut().enumerate().take(tile_height * tile_width) {
                    *energy = self.energy(simd, &[pixel(at / tile_width, at % tile_width)]);
                }
                let needed = energies.iter().sum::<f32>() / MAX_ENERGY_RATIO;
                for (y, row) in span.rows.iter_mut().enumerate() {
                    let outputs = row.chunks_exact_mut(columns).skip(first_column(tile, self.plan));
                    for (x, out) in outputs.step_by(self.plan.dilation).take(self.plan.step[1]).enumerate() {
                        let taps = (0..height * width).map(|tap| (y + tap / width, x + tap % width));
                        let own: f32 = taps.clone().map(|(y, x)| energies[y * tile_width + x]).sum();
                        if !needed.is_finite() || own < needed {
                            self.convolve(simd, taps.map(|(y, x)| pixel(y, x)), out);
                        }
                    }
                }
            },
        );
    }

    /// One pixel's outputs. The filter is finite, or the whole layer would be done directly.
    #[inline(always)]
    fn convolve<'p, S: Simd>(&self, simd: S, window: impl Iterator<Item = &'p [f32]>, out: &mut [f32]) {
        let (channels, columns) = (self.plan.channels, self.plan.columns);
        let mut sums = vec![0.0; columns.next_multiple_of(S::f32s::LEN)];
        for (pixel, tap) in window.zip(self.filter.chunks_exact(channels * columns)) {
            for (&value, weights) in pixel.iter().zip(tap.chunks_exact(columns)) {
                if value != 0.0 {
                    sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += value * weight);
                }
            }
        }
        for column in (0..columns).step_by(S::f32s::LEN) {
            let mut vector = [load::<S>(simd, &sums, column)];
            self.epilogue.on_vectors(simd, column, &mut vector);
            store_clipped::<S>(vector[0], out, column);
        }
    }
}
