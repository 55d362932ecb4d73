//! Windows of any size and dilation. A tile of outputs stays in registers while the lines pass over it.

use fearless_simd::prelude::*;

use super::Depthwise;
use crate::kernels::{load, store, vector_starts};

/// With seven taps and an input, these fill sixteen registers.
const PIXELS: usize = 8;

impl Depthwise<'_> {
    /// A pixel must have a vector of channels, at least.
    #[inline(always)]
    pub(super) fn tiled_row<S: Simd>(&self, simd: S, lines: &[&[f32]], out: &mut [f32]) {
        let width = self.window.axes[2];
        match (width.size, width.stride) {
            (size, 1) if size % 7 == 0 => self.tiles::<S, 7>(simd, lines, out),
            (size, 1) if size % 5 == 0 => self.tiles::<S, 5>(simd, lines, out),
            (size, 1) if size % 3 == 0 => self.tiles::<S, 3>(simd, lines, out),
            _ => self.tiles::<S, 1>(simd, lines, out),
        }
    }

    /// Takes `TAPS` of a line's taps at a time. With several, the stride is 1 and a tile's outputs lie as far apart
    /// as the taps do, so that each input serves several of them.
    #[inline(never)]
    fn tiles<S: Simd, const TAPS: usize>(&self, simd: S, lines: &[&[f32]], out: &mut [f32]) {
        let (width, channels) = (self.window.axes[2], self.channels);
        let spacing = if TAPS == 1 { 1 } else { width.dilation.min(width.output) };
        let input_step = if TAPS == 1 { width.stride } else { width.dilation }.wrapping_mul(channels);
        let blocks = (0..width.output).step_by(PIXELS * spacing);
        let firsts = blocks.flat_map(|block| block..width.output.min(block + spacing));
        simd.vectorize(
            #[inline(always)]
            || {
                for first in firsts {
                    for channel in vector_starts(channels, S::f32s::LEN) {
                        let mut sums = [S::f32s::splat(simd, 0.0); PIXELS];
                        for (line, weights) in lines.iter().zip(self.weights.chunks(width.size * channels)) {
                            for tap in (0..width.size).step_by(TAPS) {
                                let mut taps = [S::f32s::splat(simd, 0.0); TAPS];
                                for (number, weight) in (tap..).zip(&mut taps) {
                                    *weight = load(simd, weights, number * channels + channel);
                                }
                                let start = width.at(first, tap).wrapping_mul(channels).wrapping_add(channel);
                                add_line(simd, line, [start, input_step], taps, &mut sums);
                            }
                        }
                        self.epilogue.on_vectors(simd, channel, &mut sums);
                        for (pixel, &sum) in sums.iter().enumerate() {
                            let x = first + pixel * spacing;
                            if x < width.output {
                                store::<S>(sum, out, x * channels + channel);
                            }
                        }
                    }
                }
            },
        );
    }
}

/// Output `n` gets the inputs from number `n` on, which lie `step` apart.
#[inline(always)]
fn add_line<S: Simd, const TAPS: usize>(
    simd: S,
    line: &[f32],
    [start, step]: [usize; 2],
    taps: [S::f32s; TAPS],
    sums: &mut [S::f32s; PIXELS],
) {
    // The compiler does not unroll so long a loop, and would then keep the sums in memory.
    macro_rules! add_inputs {
        ($($input:literal)*) => {$(
            if $input < PIXELS + TAPS - 1 {
                let value = load_padded(simd, line, start.wrapping_add(step.wrapping_mul($input)));
                for (tap, &weight) in taps.iter().enumerate() {
                    if let Some(sum) = sums.get_mut(usize::wrapping_sub($input, tap)) {
                        *sum = value.mul_add(weight, *sum);
                    }
                }
            }
        )*};
    }
    const { assert!(PIXELS + TAPS - 1 <= 14) };
    add_inputs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13);
}

/// A place left of the line has wrapped around, so one comparison finds the padding on both sides.
#[inline(always)]
fn load_padded<S: Simd>(simd: S, line: &[f32], at: usize) -> S::f32s {
    match line.len().checked_sub(S::f32s::LEN) {
        Some(last) if at <= last => S::f32s::from_slice(simd, &line[at..at + S::f32s::LEN]),
        _ => S::f32s::splat(simd, 0.0),
    }
}
