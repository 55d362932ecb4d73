//! What becomes of the sums of an integer layer: the zero points and the bias go in, and then the epilogue.

use fearless_simd::{Level, dispatch, prelude::*};

use super::quads::VECTORS;
use crate::kernels::epilogue::{Epilogue, OVERHANG};
use crate::kernels::quantize::Quantizer;
use crate::kernels::{load, program};

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Integers,
    Floats(&'a Epilogue<'a>),
    /// The epilogue must be one that runs in registers.
    Bytes(&'a Epilogue<'a>, Quantizer),
}

pub struct Ending<'a> {
    target: Target<'a>,
    /// Empty if there is none.
    bias: Vec<i32>,
    /// Between two quantised layers, the sums are usually just multiplied by these and rounded.
    shrinking: Option<&'a [f32]>,
}

/// A panel's width of sums for each of some rows.
pub struct Sums<'a> {
    pub values: &'a [i32],
    /// The channel of the first column.
    pub channel: usize,
    /// What each sum is too high by. Each term is a vector over the columns times a number.
    pub per_column: (&'a [i32], i32),
    /// Here there is a number for each row.
    pub per_row: Option<(&'a [i32], &'a [i32])>,
}

impl<'a> Ending<'a> {
    pub fn new(target: Target<'a>, bias: Option<&[i32]>) -> Self {
        let shrinking = match target {
            Target::Bytes(epilogue, quantizer) if quantizer.scale == 1.0 => epilogue.as_shrinking(),
            _ => None,
        };
        Self { target, bias: bias.map_or_else(Vec::new, |bias| [bias, &[0; OVERHANG]].concat()), shrinking }
    }

    /// In bytes.
    pub fn element_size(&self) -> usize {
        if matches!(self.target, Target::Bytes(..)) { 1 } else { 4 }
    }

    /// About how many cycles it takes for 8 sums.
    pub fn cost(&self) -> usize {
        4 + if let Target::Floats(epilogue) = self.target { program::cost(epilogue.rest) } else { 0 }
    }

    /// Writes to `rows` from column `left` on, as far as they go.
    pub fn finish_panel(&self, level: Level, sums: &Sums, left: usize, rows: &mut [&mut [u8]]) {
        dispatch!(level, simd => self.finish_with(simd, sums, left, rows));
    }

    pub fn has_later_steps(&self) -> bool {
        matches!(self.target, Target::Floats(epilogue) if !epilogue.rest.is_empty())
    }

    /// Runs the steps that do not run in registers, on the outputs from number `start` on.
    pub fn finish_stretch(&self, level: Level, start: usize, out: &mut [u8]) {
        if let Target::Floats(epilogue) = self.target {
            program::apply(level, epilogue.rest, start, bytemuck::cast_slice_mut(out));
        }
    }

    #[inline(always)]
    fn finish_with<S: Simd>(&self, simd: S, sums: &Sums, left: usize, rows: &mut [&mut [u8]]) {
        let (lanes, corrector) = (S::i32s::LEN, Corrector::new(simd, sums, &self.bias));
        let (Target::Floats(epilogue) | Target::Bytes(epilogue, _)) = self.target else {
            return corrector.write_words(
                left,
                rows,
                #[inline(always)]
                |_, sums| sums.bitcast(),
            );
        };
        let finishes =
            [epilogue.for_vector(simd, sums.channel), epilogue.for_vector(simd, sums.channel + lanes)];
        match (self.target, self.shrinking) {
            (Target::Bytes(_, quantizer), Some(factors)) => {
                let [a, b] = [load(simd, factors, sums.channel), load(simd, factors, sums.channel + lanes)];
                let rounder = quantizer.rounder(simd);
                corrector.write_bytes(
                    left,
                    rows,
                    #[inline(always)]
                    |[p, q, r, s]| rounder.narrow_moderate([p * a, q * b, r * a, s * b]),
                );
            }
            (Target::Bytes(_, quantizer), None) => {
                let ([a, b], rounder, scale) = (&finishes, quantizer.rounder(simd), quantizer.scale);
                corrector.write_bytes(
                    left,
                    rows,
                    #[inline(always)]
                    |[p, q, r, s]| {
                        rounder.narrow([
                            a.apply(p) / scale,
                            b.apply(q) / scale,
                            a.apply(r) / scale,
                            b.apply(s) / scale,
                        ])
                    },
                );
            }
            _ => corrector.write_words(
                left,
                rows,
                #[inline(always)]
                |vector, sums| finishes[vector].apply(sums.to_float()).bitcast(),
            ),
        }
    }
}

/// Gives the true sums of each row.
struct Corrector<'a, S: Simd> {
    simd: S,
    values: &'a [i32],
    offsets: [S::i32s; VECTORS],
    row_factors: [S::i32s; VECTORS],
    /// Empty if there is no such term.
    row_numbers: &'a [i32],
}

impl<'a, S: Simd> Corrector<'a, S> {
    #[inline(always)]
    fn new(simd: S, sums: &Sums<'a>, bias: &[i32]) -> Self {
        let zeros = [S::i32s::splat(simd, 0); VECTORS];
        let (mut offsets, mut row_factors) = (zeros, zeros);
        let (column_factors, number) = sums.per_column;
        for vector in 0..VECTORS {
            let column = vector * S::i32s::LEN;
            offsets[vector] -= load_words(simd, column_factors, column) * number;
            if !bias.is_empty() {
                offsets[vector] += load_words(simd, bias, sums.channel + column);
            }
            if let Some((factors, _)) = sums.per_row {
                row_factors[vector] = load_words(simd, factors, column);
            }
        }
        Self {
            simd,
            values: sums.values,
            offsets,
            row_factors,
            row_numbers: sums.per_row.map_or(&[], |(_, numbers)| numbers),
        }
    }

    #[inline(always)]
    fn apply(&self, row: usize, values: &[i32]) -> [S::i32s; VECTORS] {
        let mut sums = self.offsets;
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum += load_words(self.simd, values, vector * S::i32s::LEN);
        }
        if let Some(&number) = self.row_numbers.get(row) {
            for (sum, &factors) in sums.iter_mut().zip(&self.row_factors) {
                *sum -= factors * number;
            }
        }
        sums
    }

    /// `convert` gets the number of a vector in the panel, and its sums.
    #[inline(always)]
    fn write_words(&self, left: usize, rows: &mut [&mut [u8]], convert: impl Fn(usize, S::i32s) -> S::u8s) {
        for (number, (out, sums)) in
            rows.iter_mut().zip(self.values.chunks_exact(VECTORS * S::i32s::LEN)).enumerate()
        {
            let ([first, second], out) = (self.apply(number, sums), &mut out[4 * left..]);
            store_some(convert(0, first).as_slice(), out);
            if let Some(rest) = out.get_mut(S::u8s::LEN..) {
                store_some(convert(1, second).as_slice(), rest);
            }
        }
    }

    /// Two rows fill a vector of bytes. `convert` gets their sums as floats.
    #[inline(always)]
    fn write_bytes(&self, left: usize, rows: &mut [&mut [u8]], convert: impl Fn([S::f32s; 4]) -> S::u8s) {
        let width = VECTORS * S::i32s::LEN;
        let (pairs, last) = rows.as_chunks_mut::<2>();
        for (pair, ([upper, lower], sums)) in
            pairs.iter_mut().zip(self.values.chunks_exact(2 * width)).enumerate()
        {
            let ([a, b], [c, d]) = (self.apply(2 * pair, sums), self.apply(2 * pair + 1, &sums[width..]));
            let bytes = convert([a.to_float(), b.to_float(), c.to_float(), d.to_float()]);
            store_some(&bytes.as_slice()[..width], &mut upper[left..]);
            store_some(&bytes.as_slice()[width..], &mut lower[left..]);
        }
        if let [out] = last {
            let [a, b] = self.apply(2 * pairs.len(), &self.values[2 * pairs.len() * width..]);
            let bytes = convert([a.to_float(), b.to_float(), a.to_float(), b.to_float()]);
            store_some(&bytes.as_slice()[..width], &mut out[left..]);
        }
    }
}

#[inline(always)]
fn load_words<S: Simd>(simd: S, words: &[i32], at: usize) -> S::i32s {
    S::i32s::from_slice(simd, &words[at..][..S::i32s::LEN])
}

/// Stores as many of the bytes as fit. The usual lengths are constants, so that they take no call.
#[inline(always)]
fn store_some(bytes: &[u8], out: &mut [u8]) {
    let half = bytes.len() / 2;
    if out.len() >= bytes.len() {
        out[..bytes.len()].copy_from_slice(bytes);
    } else if out.len() == half {
        out[..half].copy_from_slice(&bytes[..half]);
    } else {
        let mut staged = [0; 64];
        staged[..bytes.len()].copy_from_slice(bytes);
        store_few(&staged, out);
    }
}

#[inline(never)]
fn store_few(bytes: &[u8], out: &mut [u8]) {
    out.copy_from_slice(&bytes[..out.len()]);
}
