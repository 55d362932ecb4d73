//! A convolution of an image with three channels, as a model's first layer is.

use fearless_simd::{Level, dispatch, prelude::*};

use super::{SHORT, TALL, Tile};
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::Panels;
use crate::kernels::machine::{has_32_registers, registers};
use crate::kernels::scratch::Scratch;
use crate::kernels::window::{Axis, Window};
use crate::kernels::{Cpu, program, vector_starts};

const CHANNELS: usize = 3;
/// These bound the padded lines that a thread holds.
const MAX_SIZE: usize = 11;
const MAX_ROW_PIXELS: usize = 8192;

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
        let is_usual = matches!(width.stride, 1 | 2 | 4) && width.dilation == 1 && width.before >= 0;
        let fits = height.size.max(width.size) <= MAX_SIZE && (TALL..=MAX_ROW_PIXELS).contains(&width.output);
        channels == CHANNELS && depth == Axis::UNIT && !window.is_pointwise() && is_usual && fits
    }

    /// Fills whole rows, from number `first` of the batch on.
    pub fn run(&self, cpu: &Cpu, first: usize, out: &mut [f32]) {
        let pixels = self.window.axes[2].output;
        let row_len = pixels * self.panels.columns;
        let cost = self.panels.cost(pixels) + program::cost(self.epilogue.rest) * row_len / 8;
        cpu.threads.for_rows(out, row_len, cost, |row, out| self.fill_rows(cpu.level, first + row, out));
    }

    fn fill_rows(&self, level: Level, first: usize, out: &mut [f32]) {
        let ([_, height, width], line_len) = (self.window.axes, self.padded_len());
        let row_len = width.output * self.panels.columns;
        let run_len = if self.shares_loads() { 3 } else { 1 };
        let taps = (0..height.size)
            .flat_map(|y| (0..width.size).step_by(run_len).map(move |x| y * line_len + x * CHANNELS));
        let (taps, mut lines): (Vec<_>, _) = (taps.collect(), Scratch::<f32>::new(height.size * line_len));
        lines.fill(0.0);
        for (row, out) in (first..).zip(out.chunks_exact_mut(row_len)) {
            self.copy_lines(row, &mut lines);
            dispatch!(level, simd => match width.stride {
                1 => self.fill_row::<_, CHANNELS>(simd, &lines, &taps, out),
                2 => self.fill_row::<_, { 2 * CHANNELS }>(simd, &lines, &taps, out),
                _ => self.fill_row::<_, { 4 * CHANNELS }>(simd, &lines, &taps, out),
            });
            program::apply(level, self.epilogue.rest, row * row_len, out);
        }
    }

    /// Whether a tile takes a line of the window as one run, which overlaps its neighbour's.
    fn shares_loads(&self) -> bool {
        let Axis { size, stride, .. } = self.window.axes[2];
        self.panels.vectors == 1 && size == 3 && may_share_loads(self.panels.lanes, stride)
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
    fn fill_row<S: Simd, const STEP: usize>(&self, simd: S, lines: &[f32], taps: &[usize], out: &mut [f32]) {
        match self.panels.vectors {
            1 if const { may_share_loads(S::f32s::LEN, STEP / CHANNELS) } && self.shares_loads() => {
                self.tiles::<S, STEP, { 3 * CHANNELS }, TALL, 1>(simd, lines, taps, out);
            }
            1 => self.tiles::<S, STEP, CHANNELS, TALL, 1>(simd, lines, taps, out),
            _ if const { has_32_registers::<S>() } => {
                self.tiles::<S, STEP, CHANNELS, TALL, 2>(simd, lines, taps, out)
            }
            _ => self.tiles::<S, STEP, CHANNELS, SHORT, 2>(simd, lines, taps, out),
        }
    }

    #[inline(never)]
    fn tiles<S: Simd, const STEP: usize, const RUN: usize, const PIXELS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        lines: &[f32],
        taps: &[usize],
        out: &mut [f32],
    ) {
        let tile = Tile { panels: self.panels, packed: self.packed, epilogue: self.epilogue };
        simd.vectorize(
            #[inline(always)]
            || {
                for first in vector_starts(self.window.axes[2].output, PIXELS) {
                    let (values, out) = (&lines[first * STEP..], &mut out[first * tile.panels.columns..]);
                    tile.fill::<S, STEP, RUN, PIXELS, VECTORS>(simd, values, taps, None, out);
                }
            },
        );
    }
}

/// What [`FirstLayer::shares_loads`] asks of the constants, so that the compiler leaves out tiles that never run.
const fn may_share_loads(lanes: usize, stride: usize) -> bool {
    registers(lanes) == 32 && stride < 3
}
