//! Copies a view whose rows are columns of its source, using all of each cache line that it touches.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::{Level, dispatch, prelude::*, u32x4};
use ndarray::{ArrayViewMut2, Axis};

use super::layout::Layout;
use super::{Cpu, rows_of, vector_starts};
use crate::parallel::Threads;

/// So many rows are filled together.
pub const BAND: usize = 8;
/// The side of a square of 32-bit elements, which is turned in registers.
const SIDE: usize = 4;
/// Colour planes become pixels this many at a time, which stay in L1 between the planes.
const NARROW_BAND: usize = 512;
/// Pixels become planes this many at a time.
const STRIP: usize = 256;

pub struct Transposition<'a, T> {
    pub layout: &'a Layout,
    pub source: &'a [T],
    /// So many rows in a row start at neighbouring elements of the source.
    pub rows: usize,
    pub row_len: usize,
    /// How far apart the elements of a row are.
    pub step: usize,
}

impl<T: Pod + Send + Sync> Transposition<'_, T> {
    pub fn run(&self, cpu: &Cpu, out: &mut [T]) {
        if out.is_empty() {
            return;
        }
        let (len, height) = (self.row_len, out.len() / self.row_len);
        if len < BAND {
            return cpu.threads.for_rows(out, len, len, |top, out| self.interleave(cpu.level, top, out));
        }
        let tasks = cpu.threads.task_count(out.len());
        let team = if tasks > 1 { &cpu.threads } else { &Threads::SERIAL };
        let mut matrix = ArrayViewMut2::from_shape((height, len), out).expect("whole rows");
        // With a few long rows, each share of them would pass over the whole source.
        if len > STRIP.max(height) {
            let strips = matrix.axis_chunks_iter_mut(Axis(1), STRIP).enumerate();
            team.for_each(strips, |(strip, out)| self.fill(cpu.level, [0, strip * STRIP], out));
        } else {
            let share = height.div_ceil(tasks).next_multiple_of(BAND);
            let bands = matrix.axis_chunks_iter_mut(Axis(0), share).enumerate();
            team.for_each(bands, |(band, out)| self.fill(cpu.level, [band * share, 0], out));
        }
    }

    /// Cuts `count` rows from `top` on into bands of neighbours. Gives each one's start in the source, and its height.
    fn bands(&self, mut top: usize, count: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
        let end = top + count;
        std::iter::from_fn(move || {
            let height = most.min(self.rows - top % self.rows).min(end - top);
            let band = (height > 0).then(|| (self.layout.position(top * self.row_len), height));
            top += height;
            band
        })
    }

    fn interleave(&self, level: Level, top: usize, mut out: &mut [T]) {
        let len = self.row_len;
        for (corner, height) in self.bands(top, out.len() / len, NARROW_BAND) {
            let band = out.split_off_mut(..height * len).expect("room for every band");
            if len == 3 && size_of::<T>() == 4 {
                let planes = [0, 1, 2].map(|x| cast_slice(&self.source[corner + x * self.step..][..height]));
                join_colours(level, planes, cast_slice_mut(band));
                continue;
            }
            for x in 0..len {
                let column = &self.source[corner + x * self.step..][..height];
                band.chunks_exact_mut(len).zip(column).for_each(|(out, &value)| out[x] = value);
            }
        }
    }

    fn fill(&self, level: Level, [top, left]: [usize; 2], mut out: ArrayViewMut2<T>) {
        let mut rest = &mut rows_of(&mut out)[..];
        for (corner, height) in self.bands(top, rest.len(), BAND) {
            let band = rest.split_off_mut(..height).expect("a row for each");
            fill_band(level, &self.source[corner + left * self.step..], self.step, band);
        }
    }
}

/// With the number of planes known, the compiler makes shuffles of this.
fn join_colours(level: Level, [red, green, blue]: [&[u32]; 3], out: &mut [u32]) {
    let colours = red.iter().zip(green).zip(blue);
    dispatch!(level, _ => for (pixel, ((&red, &green), &blue)) in out.as_chunks_mut().0.iter_mut().zip(colours) {
        *pixel = [red, green, blue];
    });
}

/// Fills rows that start at neighbouring elements of the source, and have their own `step` apart.
pub(super) fn fill_band<T: Pod>(level: Level, source: &[T], step: usize, band: &mut [&mut [T]]) {
    let done = match size_of::<T>() == 4 && band.len() >= SIDE {
        true => fill_squares(level, cast_slice(source), step, band),
        false => 0,
    };
    for (y, row) in band.iter_mut().enumerate() {
        for (x, out) in row.iter_mut().enumerate().skip(done) {
            *out = source[y + x * step];
        }
    }
}

/// Fills as many columns as whole squares cover, and gives their number. The last rows may be written twice.
fn fill_squares<T: Pod>(level: Level, source: &[u32], step: usize, band: &mut [&mut [T]]) -> usize {
    let columns = band[0].len() / SIDE * SIDE;
    for top in vector_starts(band.len(), SIDE) {
        let rows: &mut [_; SIDE] = band[top..].first_chunk_mut().expect("a whole square");
        let rows = rows.each_mut().map(|row| cast_slice_mut(&mut row[..columns]));
        dispatch!(level, simd => fill_rows(simd, &source[top..], step, rows));
    }
    columns
}

#[inline(always)]
fn fill_rows<S: Simd>(simd: S, source: &[u32], step: usize, mut rows: [&mut [u32]; SIDE]) {
    for left in (0..rows[0].len()).step_by(SIDE) {
        let mut columns = [u32x4::splat(simd, 0); SIDE];
        for (x, column) in (left..).zip(&mut columns) {
            *column = u32x4::from_slice(simd, &source[x * step..x * step + SIDE]);
        }
        // Zipping the first half with the second, twice over, transposes four vectors.
        for _ in 0..2 {
            let [a, b, c, d] = columns;
            columns = [a.zip_low(c), a.zip_high(c), b.zip_low(d), b.zip_high(d)];
        }
        for (row, values) in rows.iter_mut().zip(columns) {
            values.store_slice(&mut row[left..left + SIDE]);
        }
    }
}
