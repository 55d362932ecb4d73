//! Depthwise convolution, with vectors across channels.
//!
//! Padding is multiplied like any other zero, so that folding a `pad` op into the window changes no bit.

mod tiled;

use fearless_simd::{dispatch, prelude::*};
use smallvec::SmallVec;

use super::epilogue::Epilogue;
use super::stream::Lines;
use super::window::Window;
use super::{Cpu, load, prefetch, program, store, vector_starts};

/// Each vector of channels passes over this many floats of a row, so that the next finds them in L1.
const STRETCH: usize = 1536;
/// A shorter stretch would spend too long on loading its taps and its first columns.
const MIN_STRETCH_PIXELS: usize = 14;

/// The cycles that a vector of outputs takes besides its taps.
const OVERHEAD: usize = 5;

pub struct Depthwise<'a> {
    /// `[height, width, channels]`.
    pub weights: &'a [f32],
    pub window: Window,
    pub channels: usize,
    /// One input row's worth, to stand in for padding above and below.
    pub zeros: Vec<f32>,
    pub epilogue: Epilogue<'a>,
}

impl Depthwise<'_> {
    pub fn run(&self, cpu: &Cpu, input: &[f32], out: &mut [f32]) {
        let row_len = self.window.axes[2].output * self.channels;
        let per_vector = self.window.tap_count() + OVERHEAD + program::cost(self.epilogue.rest);
        cpu.threads.for_rows(out, row_len, row_len.div_ceil(8).saturating_mul(per_vector), |first, out| {
            self.fill_rows(cpu, Lines::whole(input), first, out);
        });
    }

    pub fn fill_rows(&self, cpu: &Cpu, input: Lines, first: usize, out: &mut [f32]) {
        for (row, out) in (first..).zip(out.chunks_exact_mut(self.window.axes[2].output * self.channels)) {
            self.fill_row(cpu, row, input, out);
        }
    }

    fn fill_row(&self, cpu: &Cpu, row: usize, input: Lines, out: &mut [f32]) {
        let line_len = self.window.axes[2].input * self.channels;
        let height = self.window.axes[1];
        let (image, y) = (row / height.output, row % height.output);
        let lines = (0..height.size).map(|tap| match height.at(y, tap) {
            y if y < height.input => &input.from((image * height.input + y) * line_len)[..line_len],
            _ => &self.zeros,
        });
        let lines: SmallVec<[_; 8]> = lines.collect();
        dispatch!(cpu.level_for(self.channels), simd => self.row(simd, &lines, out));
        program::apply(cpu.level, self.epilogue.rest, row * out.len(), out);
    }

    #[inline(always)]
    fn row<S: Simd>(&self, simd: S, lines: &[&[f32]], out: &mut [f32]) {
        let width = self.window.axes[2];
        let is_common = lines.len() == width.size && width.dilation == 1 && lines[0].len() >= S::f32s::LEN;
        match (width.size, width.stride) {
            _ if self.channels < S::f32s::LEN => self.narrow_row(simd, lines, out),
            (3, 1) if is_common => self.sliding_row::<S, 3, 1>(simd, lines, out),
            (3, 2) if is_common => self.sliding_row::<S, 3, 2>(simd, lines, out),
            (5, 1) if is_common => self.sliding_row::<S, 5, 1>(simd, lines, out),
            (5, 2) if is_common => self.sliding_row::<S, 5, 2>(simd, lines, out),
            _ => self.tiled_row(simd, lines, out),
        }
    }

    /// Holds one vector's taps while it slides along the row, and loads each input once.
    #[inline(never)]
    fn sliding_row<S: Simd, const SIZE: usize, const STRIDE: usize>(
        &self,
        simd: S,
        lines: &[&[f32]],
        out: &mut [f32],
    ) {
        let (width, channels, lanes) = (self.window.axes[2], self.channels, S::f32s::LEN);
        let stretches = (width.output / (STRETCH / (channels * STRIDE)).max(MIN_STRETCH_PIXELS)).max(1);
        let stretch = width.output.div_ceil(stretches);
        simd.vectorize(
            #[inline(always)]
            || {
                let zero = S::f32s::splat(simd, 0.0);
                let lines: [&[f32]; SIZE] = std::array::from_fn(|y| &lines[y][..lines[0].len()]);
                for (index, out) in out.chunks_mut(stretch * channels).enumerate() {
                    let left = width.at(index * stretch, 0).wrapping_mul(channels);
                    // Reading across pixels hides the way ahead from the hardware, so the next stretch is fetched in order.
                    let mut ahead = left.wrapping_add(out.len() * STRIDE);
                    for channel in vector_starts(channels, lanes) {
                        let mut slider = Slider {
                            simd,
                            lines,
                            taps: [[zero; SIZE]; SIZE],
                            sums: [zero; SIZE],
                            at: left.wrapping_add(channel),
                            channels,
                        };
                        for (tap, weight) in slider.taps.as_flattened_mut().iter_mut().enumerate() {
                            *weight = load(simd, self.weights, tap * channels + channel);
                        }
                        for column in 0..SIZE - STRIDE {
                            slider.add_column::<STRIDE>(column);
                        }
                        let (finish, len) = (self.epilogue.for_vector(simd, channel), out.len());
                        for pixel in out.chunks_exact_mut(channels) {
                            for column in SIZE - STRIDE..SIZE {
                                slider.add_column::<STRIDE>(column);
                            }
                            store::<S>(finish.apply(slider.take_sum()), pixel, channel);
                            for line in &lines[SIZE - STRIDE..] {
                                prefetch(simd.level(), line.as_ptr().wrapping_add(ahead));
                            }
                            prefetch(simd.level(), pixel.as_ptr().wrapping_add(len + channel));
                            ahead = ahead.wrapping_add(STRIDE * lanes);
                        }
                    }
                }
            },
        );
    }

    /// For pixels with fewer channels than a vector has lanes.
    #[inline(always)]
    fn narrow_row<S: Simd>(&self, simd: S, lines: &[&[f32]], out: &mut [f32]) {
        const PIXELS: usize = 4;
        let (width, channels) = (self.window.axes[2], self.channels);
        for (tile, out) in out.chunks_mut(PIXELS * channels).enumerate() {
            let mut sums = [S::f32s::splat(simd, 0.0); PIXELS];
            for (tap_y, line) in lines.iter().enumerate() {
                for tap_x in 0..width.size {
                    let weight = load_or_zero(simd, self.weights, (tap_y * width.size + tap_x) * channels);
                    for (pixel, sum) in sums.iter_mut().enumerate() {
                        let at = width.at(tile * PIXELS + pixel, tap_x).min(width.input) * channels;
                        *sum = load_or_zero(simd, line, at).mul_add(weight, *sum);
                    }
                }
            }
            self.epilogue.on_vectors(simd, 0, &mut sums);
            for (pixel, sum) in out.chunks_exact_mut(channels).zip(&sums) {
                pixel.copy_from_slice(&sum.as_slice()[..channels]);
            }
        }
    }
}

/// The lanes past the end of `values` are zero.
#[inline(always)]
fn load_or_zero<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    let mut vector = S::f32s::splat(simd, 0.0);
    match values.get(at..).unwrap_or_default() {
        [] => {}
        rest if rest.len() >= S::f32s::LEN => vector = load(simd, rest, 0),
        rest => {
            let mut padded = [0.0; 16];
            padded[..rest.len()].copy_from_slice(rest);
            vector = load(simd, &padded, 0);
        }
    }
    vector
}

/// A square window on its way along a row, for one vector of channels.
struct Slider<'a, S: Simd, const SIZE: usize> {
    simd: S,
    /// All of one length.
    lines: [&'a [f32]; SIZE],
    taps: [[S::f32s; SIZE]; SIZE],
    /// The next output, and those after it that have met an input already.
    sums: [S::f32s; SIZE],
    /// Where the next column is in each line.
    at: usize,
    channels: usize,
}

impl<S: Simd, const SIZE: usize> Slider<'_, S, SIZE> {
    /// Adds the next column of inputs, which is number `column` of the next output's window, to all its outputs.
    #[inline(always)]
    fn add_column<const STRIDE: usize>(&mut self, column: usize) {
        let mut values = [S::f32s::splat(self.simd, 0.0); SIZE];
        // A column left of the row has wrapped around, so one comparison finds the padding on both sides.
        if let Some(last) = self.lines[0].len().checked_sub(S::f32s::LEN)
            && self.at <= last
        {
            for (value, line) in values.iter_mut().zip(self.lines) {
                *value = S::f32s::from_slice(self.simd, &line[self.at..self.at + S::f32s::LEN]);
            }
        }
        self.at = self.at.wrapping_add(self.channels);
        for (value, taps) in values.iter().zip(&self.taps) {
            for output in 0..SIZE {
                if output * STRIDE <= column {
                    self.sums[output] = value.mul_add(taps[column - output * STRIDE], self.sums[output]);
                }
            }
        }
    }

    #[inline(always)]
    fn take_sum(&mut self) -> S::f32s {
        let sum = self.sums[0];
        for output in 1..SIZE {
            self.sums[output - 1] = self.sums[output];
        }
        self.sums[SIZE - 1] = S::f32s::splat(self.simd, 0.0);
        sum
    }
}
