//! Depthwise convolution: vectors run across channels, and a few neighbouring outputs share their inputs.
//!
//! Padding is multiplied like any other zero, so that folding a `pad` op into the window changes no bit.

use fearless_simd::{dispatch, prelude::*};

use super::epilogue::Epilogue;
use super::window::{Axis, Window};
use super::{Cpu, load, program, store, vector_starts};

/// Stands in for a row of padding. Any offset into it reads as zeros.
static ZEROS: [f32; 16] = [0.0; 16];

pub struct Depthwise<'a> {
    pub input: &'a [f32],
    /// `[height, width, channels]`.
    pub weights: &'a [f32],
    pub window: Window,
    pub channels: usize,
    pub epilogue: &'a Epilogue<'a>,
}

impl Depthwise<'_> {
    pub fn run(&self, cpu: &Cpu, out: &mut [f32]) {
        let [_, height, width] = self.window.axes;
        let (line_len, row_len) = (width.input * self.channels, width.output * self.channels);
        let cost =
            row_len.div_ceil(8).saturating_mul(self.window.tap_count() + program::cost(self.epilogue.rest));
        cpu.threads.for_rows(out, row_len, cost, |first, out| {
            let mut lines = Vec::with_capacity(height.size);
            for (row, out) in (first..).zip(out.chunks_exact_mut(row_len)) {
                let (image, y) = (row / height.output, row % height.output);
                lines.clear();
                lines.extend((0..height.size).map(|tap| match height.at(y, tap) {
                    y if y < height.input && line_len > 0 => {
                        &self.input[(image * height.input + y) * line_len..][..line_len]
                    }
                    _ => &ZEROS[..],
                }));
                dispatch!(cpu.level, simd => self.row(simd, &lines, out));
                program::apply(cpu.level, self.epilogue.rest, row * row_len, out);
            }
        });
    }

    #[inline(always)]
    fn row<S: Simd>(&self, simd: S, lines: &[&[f32]], out: &mut [f32]) {
        let width = self.window.axes[2];
        if self.channels < S::f32s::LEN {
            return self.narrow_row(simd, lines, out);
        }
        match (width.size, width.stride, width.dilation, width.output) {
            (3, 1, 1, 7..) => self.tiled_row::<S, 7, 3, 1>(simd, lines, out),
            (3, 2, 1, 7..) => self.tiled_row::<S, 7, 3, 2>(simd, lines, out),
            (5, 1, 1, 7..) => self.tiled_row::<S, 7, 5, 1>(simd, lines, out),
            (5, 2, 1, 7..) => self.tiled_row::<S, 7, 5, 2>(simd, lines, out),
            (.., 4..) => self.tiled_row::<S, 4, 0, 0>(simd, lines, out),
            _ => self.tiled_row::<S, 1, 0, 0>(simd, lines, out),
        }
    }

    /// Fills a row `PIXELS` at a time. A `SIZE` of zero leaves the window's shape to run time.
    #[inline(never)]
    fn tiled_row<S: Simd, const PIXELS: usize, const SIZE: usize, const STRIDE: usize>(
        &self,
        simd: S,
        lines: &[&[f32]],
        out: &mut [f32],
    ) {
        let (width, channels) = (self.window.axes[2], self.channels);
        simd.vectorize(
            #[inline(always)]
            || {
                for x in vector_starts(width.output, PIXELS) {
                    let out = &mut out[x * channels..][..PIXELS * channels];
                    for channel in vector_starts(channels, S::f32s::LEN) {
                        let mut sums = [S::f32s::splat(simd, 0.0); PIXELS];
                        for (tap_y, &values) in lines.iter().enumerate() {
                            let line = Line::new(simd, values, channels, channel);
                            let weights = &self.weights[tap_y * width.size * channels + channel..];
                            match SIZE {
                                0 => line.add_any_taps(&width, x, weights, &mut sums),
                                _ => {
                                    line.add_taps::<PIXELS, SIZE, STRIDE>(width.at(x, 0), weights, &mut sums)
                                }
                            }
                        }
                        self.epilogue.in_registers(simd, channel, &mut sums);
                        for (pixel, sum) in sums.into_iter().enumerate() {
                            store::<S>(sum, out, pixel * channels + channel);
                        }
                    }
                }
            },
        );
    }

    /// With fewer channels than lanes, each pixel is one partly used vector.
    #[inline(always)]
    fn narrow_row<S: Simd>(&self, simd: S, lines: &[&[f32]], out: &mut [f32]) {
        let (width, channels) = (self.window.axes[2], self.channels);
        for (x, out) in out.chunks_exact_mut(channels).enumerate() {
            let mut sum = [S::f32s::splat(simd, 0.0)];
            for (tap_y, line) in lines.iter().enumerate() {
                for tap_x in 0..width.size {
                    let values = line.get(width.at(x, tap_x).wrapping_mul(channels)..).unwrap_or_default();
                    let weights = &self.weights[(tap_y * width.size + tap_x) * channels..];
                    sum[0] = load_partly(simd, values).mul_add(load_partly(simd, weights), sum[0]);
                }
            }
            self.epilogue.in_registers(simd, 0, &mut sum);
            out.iter_mut().zip(sum[0].as_slice()).for_each(|(out, &sum)| *out = sum);
        }
    }
}

#[inline(always)]
fn load_partly<S: Simd>(simd: S, values: &[f32]) -> S::f32s {
    if values.len() >= S::f32s::LEN {
        return load(simd, values, 0);
    }
    let mut vector = S::f32s::splat(simd, 0.0);
    vector.as_mut_slice()[..values.len()].copy_from_slice(values);
    vector
}

/// One vector's worth of channels, along one input row.
struct Line<'a, S: Simd> {
    simd: S,
    values: &'a [f32],
    channels: usize,
    channel: usize,
}

impl<'a, S: Simd> Line<'a, S> {
    #[inline(always)]
    fn new(simd: S, values: &'a [f32], channels: usize, channel: usize) -> Self {
        assert!(values.len() >= S::f32s::LEN);
        Self { simd, values, channels, channel }
    }

    /// A column left or right of the row is out of the slice too, so one comparison checks both.
    #[inline(always)]
    fn pixel(&self, x: usize) -> S::f32s {
        let at = x.wrapping_mul(self.channels).wrapping_add(self.channel);
        match at <= self.values.len() - S::f32s::LEN {
            true => S::f32s::from_slice(self.simd, &self.values[at..at + S::f32s::LEN]),
            false => S::f32s::splat(self.simd, 0.0),
        }
    }

    /// Holds the row's taps in registers, and loads each input once for all the outputs that use it.
    #[inline(always)]
    fn add_taps<const PIXELS: usize, const SIZE: usize, const STRIDE: usize>(
        &self,
        left: usize,
        weights: &[f32],
        sums: &mut [S::f32s; PIXELS],
    ) {
        let mut taps = [sums[0]; SIZE];
        let mut under = [sums[0]; SIZE];
        for tap in 0..SIZE {
            taps[tap] = load(self.simd, weights, tap * self.channels);
            under[tap] = self.pixel(left.wrapping_add(tap));
        }
        for (pixel, sum) in sums.iter_mut().enumerate() {
            for tap in 0..SIZE {
                if pixel > 0 {
                    under[tap] = match tap + STRIDE < SIZE {
                        true => under[tap + STRIDE],
                        false => self.pixel(left.wrapping_add(pixel * STRIDE + tap)),
                    };
                }
                *sum = under[tap].mul_add(taps[tap], *sum);
            }
        }
    }

    #[inline(always)]
    fn add_any_taps<const PIXELS: usize>(
        &self,
        width: &Axis,
        x: usize,
        weights: &[f32],
        sums: &mut [S::f32s; PIXELS],
    ) {
        for tap in 0..width.size {
            let weight = load(self.simd, weights, tap * self.channels);
            for (pixel, sum) in sums.iter_mut().enumerate() {
                *sum = self.pixel(width.at(x + pixel, tap)).mul_add(weight, *sum);
            }
        }
    }
}
