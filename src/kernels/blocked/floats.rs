//! Blocked weights times rows that stay floats.

use fearless_simd::{Level, dispatch, prelude::*};

use super::codes::VECTORS;
use super::{Panel, Weights};
use crate::kernels::epilogue::Epilogue;
use crate::kernels::panels::Compact;
use crate::kernels::{Cpu, load, prefetch, program, store, store_all};

/// With more, it pays to unpack each weight once, for the float kernel.
pub const MAX_FEW_ROWS: usize = 3;
/// How many words ahead the codes are fetched.
pub(super) const AHEAD: usize = 512;

impl Compact for Weights<'_> {
    fn expand(&self, level: Level, first_panel: usize, out: &mut [f32]) {
        let (width, bits) = (self.codes.width, self.codes.bits);
        let panel_len = self.depth * width;
        self.for_panels(level, first_panel..first_panel + out.len() / panel_len, |number, panel| {
            let out = &mut out[(number - first_panel) * panel_len..][..panel_len];
            let words = panel.words.chunks(self.block / self.codes.per_word() * width);
            dispatch!(level, simd => for (block, (words, out)) in words.zip(out.chunks_mut(self.block * width)).enumerate() {
                let [zeros, scales] = [&panel.zeros[block * width..], &panel.scales[block * width..]];
                unpack(simd, bits, words, Some([zeros, scales]), out);
            });
        });
    }
}

/// Fills `out` with rows of a panel's codes, less the zeros and times the scales if there are any.
#[inline(always)]
pub(super) fn unpack<S: Simd>(
    simd: S,
    bits: usize,
    words: &[u32],
    scaling: Option<[&[f32]; 2]>,
    out: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    let (width, mask) = (VECTORS * lanes, (1 << bits) - 1);
    for vector in 0..VECTORS {
        let (zero, scale) = match scaling {
            Some([zeros, scales]) => (load(simd, zeros, vector * lanes), load(simd, scales, vector * lanes)),
            None => (S::f32s::splat(simd, 0.0), S::f32s::splat(simd, 1.0)),
        };
        for (words, rows) in words.chunks_exact(width).zip(out.chunks_mut(32 / bits * width)) {
            let mut word = S::u32s::from_slice(simd, &words[vector * lanes..][..lanes]);
            for row in rows.chunks_exact_mut(width) {
                let code: S::f32s = (word & mask).cast_signed().to_float();
                store::<S>((code - zero) * scale, row, vector * lanes);
                word >>= bits as u32;
            }
        }
    }
}

/// Multiplies each row by itself.
pub fn multiply_few_rows(cpu: &Cpu, rows: &[f32], weights: &Weights, epilogue: &Epilogue, out: &mut [f32]) {
    let (codes, width) = (weights.codes, weights.codes.width);
    for (number, (row, out)) in rows.chunks(weights.depth).zip(out.chunks_mut(codes.columns)).enumerate() {
        let mut values = row.to_vec();
        values.resize(codes.depth.next_multiple_of(codes.per_word()), 0.0);
        let block_sums: Vec<f32> = values.chunks(weights.block).map(sum).collect();
        let row = Row { values: &values, block: weights.block, block_sums: &block_sums, epilogue };
        cpu.threads.for_rows(out, width, codes.depth * width / 8, |first, out| {
            weights.for_panels(cpu.level, first..first + out.len().div_ceil(width), |number, panel| {
                let out = out[(number - first) * width..].chunks_mut(width).next().unwrap_or_default();
                dispatch!(cpu.level, simd => match codes.bits {
                    4 => row.multiply::<_, 4>(simd, panel, number * width, out),
                    _ => row.multiply::<_, 2>(simd, panel, number * width, out),
                });
            });
            program::apply(cpu.level, epilogue.rest, number * codes.columns + first * width, out);
        });
    }
}

/// In four parts, which do not wait for each other. A block is whole words, and so a multiple of four.
fn sum(block: &[f32]) -> f32 {
    let mut parts = [0.0; 4];
    for group in block.as_chunks::<4>().0 {
        parts.iter_mut().zip(group).for_each(|(part, value)| *part += value);
    }
    parts.iter().sum()
}

struct Row<'a> {
    /// Padded to whole words.
    values: &'a [f32],
    block: usize,
    block_sums: &'a [f32],
    epilogue: &'a Epilogue<'a>,
}

impl Row<'_> {
    /// Half a word has `PLACES` codes. They are masked where they lie, without a shift, so each place has its own
    /// sum, which is scaled down at the end of the block.
    #[inline(always)]
    fn multiply<S: Simd, const PLACES: usize>(
        &self,
        simd: S,
        panel: &Panel,
        channel: usize,
        out: &mut [f32],
    ) {
        let (lanes, bits) = (S::f32s::LEN, 16 / PLACES);
        let (width, zero) = (VECTORS * lanes, S::f32s::splat(simd, 0.0));
        let (mut totals, mut words) = ([[zero; VECTORS]], panel.words.chunks_exact(width));
        let parameters = panel.scales.chunks_exact(width).zip(panel.zeros.chunks_exact(width));
        for ((values, &block_sum), (scales, zeros)) in
            self.values.chunks(self.block).zip(self.block_sums).zip(parameters)
        {
            let mut sums = [[zero; PLACES]; VECTORS];
            for (values, words) in values.chunks_exact(2 * PLACES).zip(&mut words) {
                prefetch(simd.level(), words.as_ptr().wrapping_add(AHEAD));
                for (at, &value) in values.iter().enumerate() {
                    let (half, place, value) = (at / PLACES, at % PLACES, S::f32s::splat(simd, value));
                    for (vector, sums) in sums.iter_mut().enumerate() {
                        let word = S::u32s::from_slice(simd, &words[vector * lanes..][..lanes])
                            >> (16 * half as u32);
                        let code: S::f32s =
                            (word & (((1 << bits) - 1) << (place * bits))).cast_signed().to_float();
                        sums[place] = code.mul_add(value, sums[place]);
                    }
                }
            }
            for (vector, (total, sums)) in totals[0].iter_mut().zip(&sums).enumerate() {
                let mut sum = sums[PLACES - 1];
                for lower in sums[..PLACES - 1].iter().rev() {
                    sum = sum.mul_add(1.0 / (1 << bits) as f32, *lower);
                }
                let centred = load(simd, zeros, vector * lanes).mul_add(-block_sum, sum);
                *total = centred.mul_add(load(simd, scales, vector * lanes), *total);
            }
        }
        finish(simd, self.epilogue, channel, totals, [out]);
    }
}

/// Stores a panel's totals in each row, as far as that goes.
#[inline(always)]
pub(super) fn finish<S: Simd, const ROWS: usize>(
    simd: S,
    epilogue: &Epilogue,
    channel: usize,
    mut totals: [[S::f32s; VECTORS]; ROWS],
    rows: [&mut [f32]; ROWS],
) {
    let width = VECTORS * S::f32s::LEN;
    epilogue.in_registers(simd, channel, &mut totals);
    for (&totals, row) in totals.iter().zip(rows) {
        if row.len() >= width {
            store_all::<S, VECTORS>(totals, row);
        } else {
            let mut staged = [0.0; VECTORS * 16];
            store_all::<S, VECTORS>(totals, &mut staged);
            row.copy_from_slice(&staged[..row.len()]);
        }
    }
}
