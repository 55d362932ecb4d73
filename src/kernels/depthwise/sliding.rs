//! Square windows of 3 and 5. One vector of channels slides along a few rows at once, and loads each input once.

use fearless_simd::prelude::*;

use super::Depthwise;
use crate::kernels::machine::has_32_registers;
use crate::kernels::{load, prefetch, store, vector_starts};

/// Each vector of channels passes over this many floats of a row, so that the next finds them in L1.
const STRETCH: usize = 1536;
/// A shorter stretch would spend too long on loading its taps and its first columns.
const MIN_STRETCH_PIXELS: usize = 14;

/// The line under a tap of the first row's window. The taps may go on below it.
type Line<'f, 'l> = &'f dyn Fn(usize) -> &'l [f32];

impl Depthwise<'_> {
    /// Fills the first rows of `out`, and gives their number. `None` for another kind of window.
    #[inline(always)]
    pub(super) fn slide<S: Simd>(&self, simd: S, line: Line, out: &mut [f32]) -> Option<usize> {
        let [_, height, width] = self.window.axes;
        let is_square = height.size == width.size && width.dilation == 1;
        if !is_square || self.channels < S::f32s::LEN || width.input == 0 {
            return None;
        }
        let shares_lines = height.stride == width.stride && height.dilation == 1;
        let rows = if shares_lines { out.len() / (width.output * self.channels) } else { 1 };
        Some(match (width.size, width.stride, rows) {
            (3, 1, 4..) if const { has_32_registers::<S>() } => {
                self.sliding_rows::<S, 3, 1, 4, 6>(simd, line, out)
            }
            (3, 1, 2..) => self.sliding_rows::<S, 3, 1, 2, 4>(simd, line, out),
            (3, 1, _) => self.sliding_rows::<S, 3, 1, 1, 3>(simd, line, out),
            (3, 2, 2..) => self.sliding_rows::<S, 3, 2, 2, 5>(simd, line, out),
            (3, 2, _) => self.sliding_rows::<S, 3, 2, 1, 3>(simd, line, out),
            (5, 1, 4..) if const { has_32_registers::<S>() } => {
                self.sliding_rows::<S, 5, 1, 4, 8>(simd, line, out)
            }
            (5, 1, 2..) => self.sliding_rows::<S, 5, 1, 2, 6>(simd, line, out),
            (5, 1, _) => self.sliding_rows::<S, 5, 1, 1, 5>(simd, line, out),
            (5, 2, 2..) => self.sliding_rows::<S, 5, 2, 2, 7>(simd, line, out),
            (5, 2, _) => self.sliding_rows::<S, 5, 2, 1, 5>(simd, line, out),
            _ => return None,
        })
    }

    /// `ROWS` rows span `LINES` lines.
    #[inline(never)]
    fn sliding_rows<
        S: Simd,
        const SIZE: usize,
        const STRIDE: usize,
        const ROWS: usize,
        const LINES: usize,
    >(
        &self,
        simd: S,
        line: Line,
        out: &mut [f32],
    ) -> usize {
        const { assert!(LINES == SIZE + (ROWS - 1) * STRIDE) };
        let (width, channels) = (self.window.axes[2], self.channels);
        let stretches = (width.output / (STRETCH / (channels * STRIDE)).max(MIN_STRETCH_PIXELS)).max(1);
        let stretch = width.output.div_ceil(stretches);
        let (line_len, row_len) = (width.input * channels, width.output * channels);
        let lines: [&[f32]; LINES] = std::array::from_fn(line);
        let mut rows = out.chunks_exact_mut(row_len);
        let rows: [&mut [f32]; ROWS] = std::array::from_fn(|_| rows.next().expect("counted by the caller"));
        simd.vectorize(
            #[inline(always)]
            || {
                // Equal lengths leave one bounds check for all the lines, and one for all the rows.
                let (mut lines, mut rows) = (lines, rows);
                lines.iter_mut().for_each(|line| *line = &line[..line_len]);
                rows.iter_mut().for_each(|row| *row = &mut std::mem::take(row)[..row_len]);
                let (zero, lanes) = (S::f32s::splat(simd, 0.0), S::f32s::LEN);
                for first in (0..width.output).step_by(stretch) {
                    let (left, count) =
                        (width.at(first, 0).wrapping_mul(channels), stretch.min(width.output - first));
                    // Reading across pixels hides the way ahead from the hardware, so the next stretch is fetched in order.
                    let mut ahead = left.wrapping_add(count * channels * STRIDE);
                    for channel in vector_starts(channels, lanes) {
                        let mut taps = [[zero; SIZE]; SIZE];
                        for (tap, weight) in taps.as_flattened_mut().iter_mut().enumerate() {
                            *weight = load(simd, self.weights, tap * channels + channel);
                        }
                        let (sums, at) = ([[zero; SIZE]; ROWS], left.wrapping_add(channel));
                        let mut slider = Slider { simd, lines, taps: &taps, sums, at, channels };
                        slider.add_columns::<STRIDE, false>();
                        let (finish, mut at) =
                            (self.epilogue.for_vector(simd, channel), first * channels + channel);
                        for _ in 0..count {
                            slider.add_columns::<STRIDE, true>();
                            for (row, sums) in rows.iter_mut().zip(&mut slider.sums) {
                                store::<S>(finish.apply(take_first::<S, SIZE>(zero, sums)), row, at);
                            }
                            for line in &lines[SIZE - STRIDE..] {
                                prefetch(simd.level(), line.as_ptr().wrapping_add(ahead));
                            }
                            ahead = ahead.wrapping_add(STRIDE * lanes);
                            at += channels;
                        }
                    }
                }
            },
        );
        ROWS
    }
}

/// A square window on its way along some rows, for one vector of channels.
struct Slider<'a, S: Simd, const SIZE: usize, const ROWS: usize, const LINES: usize> {
    simd: S,
    /// All of one length.
    lines: [&'a [f32]; LINES],
    /// Borrowed: 25 of them stay in memory, and as a field they would keep the sums there too.
    taps: &'a [[S::f32s; SIZE]; SIZE],
    /// For each row, the next output, and those after it that have met an input already.
    sums: [[S::f32s; SIZE]; ROWS],
    /// Where the next column is in each line.
    at: usize,
    channels: usize,
}

impl<S: Simd, const SIZE: usize, const ROWS: usize, const LINES: usize> Slider<'_, S, SIZE, ROWS, LINES> {
    /// Adds the columns that complete the next output's window, or else those before them.
    #[inline(always)]
    fn add_columns<const STRIDE: usize, const COMPLETES: bool>(&mut self) {
        // The compiler does not unroll so long a loop, and would then keep the sums in memory.
        macro_rules! each {
            ($($column:literal)*) => {$(
                if $column < SIZE && ($column + STRIDE >= SIZE) == COMPLETES {
                    self.add_column::<STRIDE, $column>();
                }
            )*};
        }
        each!(0 1 2 3 4);
    }

    /// Adds the next column of inputs, which is number `COLUMN` of the next output's window, to all its outputs.
    #[inline(always)]
    fn add_column<const STRIDE: usize, const COLUMN: usize>(&mut self) {
        let mut values = [S::f32s::splat(self.simd, 0.0); LINES];
        // A column left of the row has wrapped around, so one comparison finds the padding on both sides.
        if let Some(last) = self.lines[0].len().checked_sub(S::f32s::LEN)
            && self.at <= last
        {
            for (value, line) in values.iter_mut().zip(&self.lines) {
                *value = S::f32s::from_slice(self.simd, &line[self.at..self.at + S::f32s::LEN]);
            }
        }
        self.at = self.at.wrapping_add(self.channels);
        for y in 0..SIZE {
            for output in 0..SIZE {
                if output * STRIDE <= COLUMN {
                    for row in 0..ROWS {
                        let (tap, sum) =
                            (self.taps[y][(COLUMN - output * STRIDE) % SIZE], self.sums[row][output]);
                        self.sums[row][output] = values[row * STRIDE + y].mul_add(tap, sum);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn take_first<S: Simd, const SIZE: usize>(zero: S::f32s, sums: &mut [S::f32s; SIZE]) -> S::f32s {
    let old = *sums;
    *sums = std::array::from_fn(|output| if output + 1 < SIZE { old[output + 1] } else { zero });
    old[0]
}
