//! Splits the two sides of a product into their high, middle and low parts, laid out as tiles.

use fearless_simd::{Avx512, f32x16, i32x16, prelude::*};

use crate::kernels::amx::{BLOCK, TILE_LINES};
use crate::kernels::gemm::{MAX_TILE_ROWS, Stretch};
use crate::kernels::prefetch;

/// The depth that one instruction covers. A word holds the values at `k` and at `k + 16`.
pub const CHUNK: usize = 2 * TILE_LINES;
pub const PART_WORDS: usize = BLOCK * TILE_LINES;

/// A chunk of 32 rows, as `[row][word]`, or of 32 columns, as `[word][column]`.
pub type Part = [i32; PART_WORDS];
pub type Parts = [Part; 3];

const UPPER_HALF: i32 = !0xffff;

/// Each part is in the upper half of its lanes. A value that is not finite gives a NaN among them.
#[inline(always)]
fn split(simd: Avx512, values: &[f32]) -> [i32x16<Avx512>; 3] {
    let whole = f32x16::from_slice(simd, &values[..TILE_LINES]);
    // Rounding, unlike cutting, gives the rest either sign, so that the products left out do not add up.
    let high = (whole.bitcast::<i32x16<_>>() + 0x8000) & UPPER_HALF;
    let rest = whole - high.bitcast::<f32x16<_>>();
    let middle = rest.bitcast::<i32x16<_>>() & UPPER_HALF;
    let low = rest - middle.bitcast::<f32x16<_>>();
    [high, middle, low.bitcast::<i32x16<_>>() & UPPER_HALF]
}

#[inline(always)]
fn store_pairs(simd: Avx512, [first, second]: [&[f32]; 2], line: usize, out: &mut Parts) {
    let (first, second) = (split(simd, first), split(simd, second));
    for (part, out) in out.iter_mut().enumerate() {
        let words = (first[part].cast_unsigned() >> 16).cast_signed() | second[part];
        words.store_slice(&mut out[line * TILE_LINES..][..TILE_LINES]);
    }
}

/// Splits some chunks of a panel a few lines at a time, so that the vectors can work while the matrix unit does.
pub struct PanelSplitter<'a> {
    simd: Avx512,
    /// Zeros follow its end.
    panel: &'a [[f32; TILE_LINES]],
    /// The weights after these, which are fetched meanwhile.
    ahead: *const f32,
    out: &'a mut [Parts],
    done: usize,
}

impl<'a> PanelSplitter<'a> {
    #[inline(always)]
    pub fn new(simd: Avx512, panel: &'a [f32], ahead: *const f32, out: &'a mut [Parts]) -> Self {
        let out = &mut out[..panel.len().div_ceil(CHUNK * BLOCK)];
        Self { simd, panel: panel.as_chunks().0, ahead, out, done: 0 }
    }

    #[inline(always)]
    pub fn advance(&mut self, lines: usize) {
        for _ in 0..lines {
            let (chunk, line) = (self.done / BLOCK, self.done % BLOCK);
            let Some(out) = self.out.get_mut(chunk) else { return };
            let source =
                |at: usize| &self.panel.get(2 * BLOCK * chunk + at).unwrap_or(&[0.0; TILE_LINES])[..];
            store_pairs(self.simd, [source(line), source(BLOCK + line)], line, out);
            prefetch(self.simd.level(), self.ahead);
            prefetch(self.simd.level(), self.ahead.wrapping_add(TILE_LINES));
            self.ahead = self.ahead.wrapping_add(2 * TILE_LINES);
            self.done += 1;
        }
    }

    #[inline(always)]
    pub fn finish(mut self) {
        self.advance(usize::MAX);
    }
}

/// Splits eight rows, from `start` in depth on, into the lines from `top` on. Zeros follow their end.
#[inline(always)]
pub fn split_rows(simd: Avx512, runs: &[Stretch], start: usize, top: usize, out: &mut [Parts]) {
    let mut cursor = Cursor { runs, at: start };
    let mut joined;
    for out in out {
        let rows = match cursor.unbroken_chunk() {
            Some(rows) => rows,
            None => {
                joined = cursor.joined_chunk();
                joined.each_ref().map(|row| &row[..])
            }
        };
        for (line, row) in (top..).zip(&rows) {
            store_pairs(simd, [row, &row[TILE_LINES..]], line, out);
        }
    }
}

/// A place in the depth of some rows.
struct Cursor<'a> {
    runs: &'a [Stretch<'a>],
    /// From the start of the first run.
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn current_run(&mut self) -> Option<&'a Stretch<'a>> {
        while let Some(later) = self.at.checked_sub(self.runs.first()?[0].len()) {
            (self.runs, self.at) = (&self.runs[1..], later);
        }
        self.runs.first()
    }

    #[inline(always)]
    fn unbroken_chunk(&mut self) -> Option<Stretch<'a>> {
        let run = self.current_run().filter(|run| self.at + CHUNK <= run[0].len())?;
        let mut rows = *run;
        for row in &mut rows {
            *row = &row[self.at..][..CHUNK];
        }
        self.at += CHUNK;
        Some(rows)
    }

    #[inline(never)]
    fn joined_chunk(&mut self) -> [[f32; CHUNK]; MAX_TILE_ROWS] {
        let (mut rows, mut filled) = ([[0.0; CHUNK]; MAX_TILE_ROWS], 0);
        while let Some(run) = self.current_run().filter(|_| filled < CHUNK) {
            let len = (run[0].len() - self.at).min(CHUNK - filled);
            for (out, row) in rows.iter_mut().zip(run) {
                out[filled..][..len].copy_from_slice(&row[self.at..][..len]);
            }
            filled += len;
            self.at += len;
        }
        rows
    }
}
