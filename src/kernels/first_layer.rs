//! A convolution of an image with three channels, as a model's first layer is.
//!
//! Its sums are so short that the general product spends as long on finding their inputs. Here the distance between
//! two pixels is a constant, so one address serves a whole tile. The bits are the same.

use fearless_simd::{Level, dispatch, prelude::*};

use super::epilogue::Epilogue;
use super::gemm::{MAX_WIDTH, Panels};
use super::machine::registers;
use super::scratch::Scratch;
use super::window::{Axis, Window};
use super::{load, program, store_all};

const CHANNELS: usize = 3;
/// The most pixels in a tile.
const MAX_PIXELS: usize = 14;

pub struct FirstLayer<'a> {
    pub window: Window,
    pub input: &'a [f32],
    pub panels: Panels,
    pub packed: &'a [f32],
    pub epilogue: &'a Epilogue<'a>,
}

impl FirstLayer<'_> {
    pub fn suits(window: &Window, channels: usize) -> bool {
        let [depth, height, width] = window.axes;
        let is_usual = matches!(width.stride, 1 | 2 | 4)
            && width.dilation == 1
            && width.before >= 0
            && !window.is_pointwise();
        channels == CHANNELS
            && depth == Axis::UNIT
            && is_usual
            && height.size.max(width.size) <= 11
            && (MAX_PIXELS..=8192).contains(&width.output)
    }

    /// Fills whole rows, from number `first` of the batch on.
    pub fn fill_rows(&self, level: Level, first: usize, out: &mut [f32]) {
        let [_, height, width] = self.window.axes;
        let row_len = width.output * self.panels.columns;
        let mut lines = Scratch::<f32>::new(height.size * self.padded_len());
        lines.fill(0.0);
        for (row, out) in (first..).zip(out.chunks_exact_mut(row_len)) {
            self.copy_lines(row, &mut lines);
            dispatch!(level, simd => match width.stride {
                1 => self.fill_row::<_, CHANNELS>(simd, &lines, out),
                2 => self.fill_row::<_, { 2 * CHANNELS }>(simd, &lines, out),
                _ => self.fill_row::<_, { 4 * CHANNELS }>(simd, &lines, out),
            });
            program::apply(level, self.epilogue.rest, row * row_len, out);
        }
    }

    fn padded_len(&self) -> usize {
        let width = self.window.axes[2];
        ((width.output - 1) * width.stride + width.size) * CHANNELS
    }

    /// With the padding written out, no tile is at an edge.
    fn copy_lines(&self, row: usize, lines: &mut [f32]) {
        let [_, height, width] = self.window.axes;
        let (image, line_len) = (row / height.output, width.input * CHANNELS);
        for (tap, line) in lines.chunks_exact_mut(self.padded_len()).enumerate() {
            let inner = line.get_mut(width.before as usize * CHANNELS..).unwrap_or_default();
            let len = inner.len().min(line_len);
            match height.at(row % height.output, tap) {
                y if y < height.input => {
                    inner[..len].copy_from_slice(&self.input[(image * height.input + y) * line_len..][..len]);
                }
                _ => inner.fill(0.0),
            }
        }
    }

    #[inline(always)]
    fn fill_row<S: Simd, const STEP: usize>(&self, simd: S, lines: &[f32], out: &mut [f32]) {
        match self.panels.vectors {
            1 => self.tiles::<S, STEP, MAX_PIXELS, 1>(simd, lines, out),
            _ if const { registers(S::f32s::LEN) == 32 } => {
                self.tiles::<S, STEP, MAX_PIXELS, 2>(simd, lines, out)
            }
            _ => self.tiles::<S, STEP, 6, 2>(simd, lines, out),
        }
    }

    #[inline(never)]
    fn tiles<S: Simd, const STEP: usize, const PIXELS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        lines: &[f32],
        out: &mut [f32],
    ) {
        let (Panels { depth, columns, .. }, width) = (self.panels, VECTORS * S::f32s::LEN);
        let (Axis { size, output, .. }, line_len) = (self.window.axes[2], self.padded_len());
        simd.vectorize(
            #[inline(always)]
            || {
                for first in super::vector_starts(output, PIXELS) {
                    // The last panel comes first, so that the others write over what it spills.
                    for left in (0..columns.div_ceil(width)).rev().map(|panel| panel * width) {
                        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; PIXELS];
                        let (mut at, mut tap) = (first * STEP, 0);
                        for weights in
                            self.packed[left * depth..][..depth * width].chunks_exact(CHANNELS * width)
                        {
                            add_tap::<S, STEP, PIXELS, VECTORS>(simd, &lines[at..], weights, &mut sums);
                            (at, tap) = match tap + 1 < size {
                                true => (at + CHANNELS, tap + 1),
                                false => (at + line_len - tap * CHANNELS, 0),
                            };
                        }
                        self.epilogue.in_registers(simd, left, &mut sums);
                        let out = &mut out[first * columns + left..];
                        if out.len() >= (PIXELS - 1) * columns + width {
                            for (pixel, &sums) in sums.iter().enumerate() {
                                store_all::<S, VECTORS>(sums, &mut out[pixel * columns..][..width]);
                            }
                        } else {
                            let mut staged = [[0.0; MAX_WIDTH]; PIXELS];
                            for (out, &sums) in staged.iter_mut().zip(&sums) {
                                store_all::<S, VECTORS>(sums, out);
                            }
                            store_partly(&staged, columns - left, columns, out);
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn add_tap<S: Simd, const STEP: usize, const PIXELS: usize, const VECTORS: usize>(
    simd: S,
    values: &[f32],
    weights: &[f32],
    sums: &mut [[S::f32s; VECTORS]; PIXELS],
) {
    let values = &values[..(PIXELS - 1) * STEP + CHANNELS];
    for channel in 0..CHANNELS {
        for (pixel, sums) in sums.iter_mut().enumerate() {
            let value = S::f32s::splat(simd, values[pixel * STEP + channel]);
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = value.mul_add(load(simd, weights, (channel * VECTORS + vector) * S::f32s::LEN), *sum);
            }
        }
    }
}

#[inline(never)]
fn store_partly(staged: &[[f32; MAX_WIDTH]], len: usize, columns: usize, out: &mut [f32]) {
    for (values, out) in staged.iter().zip(out.chunks_mut(columns)) {
        out[..len].copy_from_slice(&values[..len]);
    }
}
