//! Blocked weights times rows that are rounded to bytes first, with a scale for each block.

use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::{ArrayViewMut2, Axis};

use super::codes::VECTORS;
use super::floats::{AHEAD, finish};
use super::{Panel, Weights};
use crate::kernels::epilogue::Epilogue;
use crate::kernels::integer::dots::{Dot, Words, with_dot};
use crate::kernels::{Cpu, ROUNDER, load, prefetch, program, rows_of};

const TILE_ROWS: usize = 4;
/// So many rounded rows pass over a panel before the next. At a depth of 4,096, they take 320 KB of the L2 cache.
const BAND_ROWS: usize = 64;
const NIBBLES: i32 = 0x0f0f_0f0f;

/// `QUADS` times four values of a row, within one block. Their products with nibbles are summed as integers.
#[derive(Clone, Copy)]
struct Run<const QUADS: usize> {
    /// For 4-bit codes, in the order in which masks take those from a word: four even ones, then four odd ones.
    quads: [[i8; 4]; QUADS],
    scale: f32,
    negated_sum: f32,
}

/// The blocks must be multiples of 16, and so must the codes' depth.
pub fn multiply_as_bytes(cpu: &Cpu, rows: &[f32], weights: &Weights, epilogue: &Epilogue, out: &mut [f32]) {
    match weights.block % 32 {
        0 => Product::<8>::new(cpu, rows, weights, epilogue).run(cpu, out),
        _ => Product::<4>::new(cpu, rows, weights, epilogue).run(cpu, out),
    }
}

struct Product<'a, const QUADS: usize> {
    runs: Vec<Run<QUADS>>,
    runs_per_row: usize,
    weights: &'a Weights<'a>,
    epilogue: &'a Epilogue<'a>,
}

impl<'a, const QUADS: usize> Product<'a, QUADS> {
    fn new(cpu: &Cpu, rows: &[f32], weights: &'a Weights, epilogue: &'a Epilogue) -> Self {
        let (depth, runs_per_row) = (weights.depth, weights.depth.div_ceil(4 * QUADS));
        let zeros = Run { quads: [[0; 4]; QUADS], scale: 0.0, negated_sum: 0.0 };
        let mut runs = vec![zeros; rows.len() / depth * runs_per_row];
        cpu.threads.for_rows(&mut runs, runs_per_row, 2 * depth, |first, runs| {
            for (row, runs) in rows.chunks(depth).skip(first).zip(runs.chunks_mut(runs_per_row)) {
                let blocks = row.chunks(weights.block).zip(runs.chunks_mut(weights.block / (4 * QUADS)));
                dispatch!(cpu.level, _simd => for (block, runs) in blocks {
                    round(block, weights.codes.bits, runs);
                });
            }
        });
        Self { runs, runs_per_row, weights, epilogue }
    }

    /// Threads divide the columns, so that each weight is fetched once.
    fn run(&self, cpu: &Cpu, out: &mut [f32]) {
        let codes = self.weights.codes;
        let (rows, panels) = (out.len() / codes.columns, codes.shape()[0]);
        let tasks = cpu.threads.task_count((codes.depth * codes.columns / 32).saturating_mul(rows + 2));
        let strip = panels.div_ceil(tasks) * codes.width;
        let mut matrix = ArrayViewMut2::from_shape((rows, codes.columns), out).expect("whole rows");
        let strips = matrix.axis_chunks_iter_mut(Axis(1), strip).zip((0..).step_by(strip));
        cpu.threads.for_each(strips, |(mut out, left)| {
            let mut rows = rows_of(&mut out);
            for (top, band) in (0..).step_by(BAND_ROWS).zip(rows.chunks_mut(BAND_ROWS)) {
                self.fill(cpu, top, left, band);
                self.finish(cpu.level, top, left, band);
            }
        });
    }

    fn fill(&self, cpu: &Cpu, top: usize, left: usize, band: &mut [&mut [f32]]) {
        let width = self.weights.codes.width;
        let panels = left / width..(left + band[0].len()).div_ceil(width);
        self.weights.for_panels(cpu.level, panels, |number, panel| {
            let place = Place { top, channel: number * width, column: number * width - left };
            with_dot!(cpu.dots, dot => match self.weights.codes.bits {
                4 => self.fill_panel::<_, 4>(dot, panel, place, band),
                _ => self.fill_panel::<_, 8>(dot, panel, place, band),
            });
        });
    }

    fn finish(&self, level: Level, top: usize, left: usize, band: &mut [&mut [f32]]) {
        for (number, row) in (top..).zip(band) {
            program::apply(level, self.epilogue.rest, number * self.weights.codes.columns + left, row);
        }
    }

    fn fill_panel<D: Dot, const BITS: usize>(
        &self,
        dot: D,
        panel: &Panel,
        place: Place,
        band: &mut [&mut [f32]],
    ) {
        let (tiles, rest) = band.as_chunks_mut::<TILE_ROWS>();
        let below = Place { top: place.top + tiles.len() * TILE_ROWS, ..place };
        self.fill_tiles::<D, BITS, TILE_ROWS>(dot, panel, place, tiles);
        self.fill_tiles::<D, BITS, 1>(dot, panel, below, rest.as_chunks_mut().0);
    }

    #[inline(always)]
    fn fill_tiles<D: Dot, const BITS: usize, const ROWS: usize>(
        &self,
        dot: D,
        panel: &Panel,
        place: Place,
        tiles: &mut [[&mut [f32]; ROWS]],
    ) {
        dot.vectorize(
            #[inline(always)]
            || {
                for (top, tile) in (place.top..).step_by(ROWS).zip(tiles) {
                    let totals = self.multiply::<D, BITS, ROWS>(dot, panel, top);
                    let rows = tile.each_mut().map(|row| &mut row[place.column..]);
                    finish(dot.simd(), self.epilogue, place.channel, totals, rows);
                }
            },
        );
    }

    #[inline(always)]
    fn multiply<D: Dot, const BITS: usize, const ROWS: usize>(
        &self,
        dot: D,
        panel: &Panel,
        top: usize,
    ) -> [[<D::S as Simd>::f32s; VECTORS]; ROWS] {
        let (simd, lanes, count) = (dot.simd(), Words::<D>::LEN, self.runs_per_row);
        let (width, block_shift) = (VECTORS * lanes, (self.weights.block / (4 * QUADS)).ilog2());
        let mut rows = [&self.runs[..]; ROWS];
        for (number, row) in (top..).zip(&mut rows) {
            *row = &self.runs[number * count..][..count];
        }
        let mut totals = [[<D::S as Simd>::f32s::splat(simd, 0.0); VECTORS]; ROWS];
        for (index, words) in (0..count).zip(panel.words.chunks_exact(QUADS * BITS / 8 * width)) {
            let mut runs = [&rows[0][index]; ROWS];
            for (run, row) in runs.iter_mut().zip(rows) {
                *run = &row[index];
            }
            let sums = sum_run::<D, BITS, ROWS, QUADS>(dot, words, runs);
            let block = (index >> block_shift) * width;
            let (scales, zeros) = (&panel.scales[block..][..width], &panel.zeros[block..][..width]);
            prefetch(simd.level(), scales.as_ptr().wrapping_add(AHEAD / 4));
            for ((totals, sums), run) in totals.iter_mut().zip(&sums).zip(runs) {
                for (vector, (total, sum)) in totals.iter_mut().zip(sums).enumerate() {
                    let sum: <D::S as Simd>::f32s = sum.to_float();
                    let centred = load(simd, zeros, vector * lanes).mul_add(run.negated_sum, sum);
                    *total = centred.mul_add(load(simd, scales, vector * lanes) * run.scale, *total);
                }
            }
        }
        totals
    }
}

/// Where a panel's tiles go.
#[derive(Clone, Copy)]
struct Place {
    top: usize,
    channel: usize,
    /// In the rows of the task.
    column: usize,
}

/// An 8-bit code is multiplied as two nibbles, with which no level saturates.
#[inline(always)]
fn sum_run<D: Dot, const BITS: usize, const ROWS: usize, const QUADS: usize>(
    dot: D,
    words: &[u32],
    runs: [&Run<QUADS>; ROWS],
) -> [[Words<D>; VECTORS]; ROWS] {
    let (simd, lanes) = (dot.simd(), Words::<D>::LEN);
    let zeros = [[Words::<D>::splat(simd, 0); VECTORS]; ROWS];
    let mut sums = zeros;
    for plane in (0..BITS / 4).rev() {
        let mut partials = zeros;
        for quad in 0..QUADS {
            let (word, nibble) = if BITS == 4 { (quad / 2, quad % 2) } else { (quad, plane) };
            let words = &words[word * VECTORS * lanes..][..VECTORS * lanes];
            if nibble == 0 {
                prefetch(simd.level(), words.as_ptr().wrapping_add(AHEAD));
            }
            for (partials, run) in partials.iter_mut().zip(runs) {
                let values = Words::<D>::splat(simd, bytemuck::cast(run.quads[quad]));
                for (partial, words) in partials.iter_mut().zip(words.chunks_exact(lanes)) {
                    let codes = <D::S as Simd>::u32s::from_slice(simd, words) >> (4 * nibble as u32);
                    *partial = dot.add_small(*partial, codes.cast_signed() & NIBBLES, values);
                }
            }
        }
        for (sum, partial) in sums.as_flattened_mut().iter_mut().zip(partials.as_flattened()) {
            *sum = (*sum << 4) + dot.total(*partial);
        }
    }
    sums
}

/// Rounds one block, so that its largest value becomes 127 or -127. The runs start out as zeros.
#[inline(always)]
fn round<const QUADS: usize>(block: &[f32], bits: usize, runs: &mut [Run<QUADS>]) {
    // The bits of magnitudes are in the order of their values, and those of a NaN come last.
    let largest = f32::from_bits(block.iter().fold(0, |most, value| value.abs().to_bits().max(most)));
    let factor = if largest > 0.0 { (127.0 / largest).min(f32::MAX) } else { 0.0 };
    for (values, run) in block.chunks(4 * QUADS).zip(runs) {
        let mut padded = [[0.0; 4]; QUADS];
        padded.as_flattened_mut()[..values.len()].copy_from_slice(values);
        let mut bytes = [[0; 4]; QUADS];
        for (byte, value) in bytes.as_flattened_mut().iter_mut().zip(padded.as_flattened()) {
            *byte = (value * factor + ROUNDER).to_bits() as i8;
        }
        run.scale = largest / 127.0;
        run.negated_sum = -bytes.as_flattened().iter().map(|&byte| i32::from(byte)).sum::<i32>() as f32;
        if bits == 4 {
            for pair in bytes.as_chunks_mut::<2>().0 {
                let [[a, b, c, d], [e, f, g, h]] = *pair;
                *pair = [[a, c, e, g], [b, d, f, h]];
            }
        }
        run.quads = bytes;
    }
}
