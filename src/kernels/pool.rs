//! Max and average pooling, with vectors across channels. Padding takes no part in either.

use fearless_simd::{dispatch, prelude::*};
use num_traits::Bounded;

use super::MAX_RUNNING_DEPTH;
use super::stream::Lines;
use super::window::Window;
use super::{Cpu, load, store, vector_starts};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pooling {
    /// Passes over NaNs, as TF.js does.
    Max,
    Average,
}

/// About how many cycles an output pixel takes.
pub fn cost(window: &Window, channels: usize) -> usize {
    window.tap_count().saturating_mul(channels / 8 + 4)
}

/// Fills the pixels from number `first` on.
pub fn pool(
    cpu: &Cpu,
    kind: Pooling,
    window: &Window,
    channels: usize,
    input: Lines,
    first: usize,
    out: &mut [f32],
) {
    dispatch!(cpu.level_for(channels), simd => match kind {
        Pooling::Max => pixels::<_, true>(simd, window, channels, input, first, out),
        Pooling::Average if window.tap_count() > MAX_RUNNING_DEPTH => long_averages(window, channels, input, first, out),
        Pooling::Average => pixels::<_, false>(simd, window, channels, input, first, out),
    });
}

/// A running sum of so many floats would drift.
#[inline(always)]
fn long_averages(window: &Window, channels: usize, input: Lines, first: usize, out: &mut [f32]) {
    for (pixel, out) in window.pixels_from(first).zip(out.chunks_exact_mut(channels)) {
        let (mut sums, mut count) = (vec![0f64; channels], 0);
        window.for_taps(pixel, |_, at| {
            sums.iter_mut().zip(input.from(at * channels)).for_each(|(sum, &value)| *sum += f64::from(value));
            count += 1;
        });
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out = (sum / count.max(1_usize) as f64) as f32);
    }
}

#[inline(always)]
fn pixels<S: Simd, const MAX: bool>(
    simd: S,
    window: &Window,
    channels: usize,
    input: Lines,
    first: usize,
    out: &mut [f32],
) {
    let (mut taps, mut done) = (Vec::new(), 0);
    let (total, step) = (out.len() / channels, window.axes[2].stride * channels);
    while done < total {
        // Along a row, clear of the padding, each window's taps are those of the first, moved on.
        let pixel = window.pixels_from(first + done).next().expect("endless");
        let count = window.inner_stretch(pixel).clamp(1, total - done);
        taps.clear();
        window.for_taps(pixel, |_, at| taps.push(input.from(at * channels)));
        let out = &mut out[done * channels..][..count * channels];
        done += count;
        if let (&[a, b, c, d], true) = (&taps[..], channels.is_multiple_of(S::f32s::LEN)) {
            four_taps::<S, MAX>(simd, [a, b, c, d], [channels, step], out);
            continue;
        }
        for (number, out) in out.chunks_exact_mut(channels).enumerate() {
            match channels / S::f32s::LEN {
                4.. => vectors::<S, MAX, 4>(simd, &taps, number * step, out),
                1.. => vectors::<S, MAX, 1>(simd, &taps, number * step, out),
                0 => scalars::<MAX>(&taps, number * step, out),
            }
        }
    }
}

/// The windows are `step` apart. A loop over so few taps would take longer than they do.
#[inline(always)]
fn four_taps<S: Simd, const MAX: bool>(
    simd: S,
    taps: [&[f32]; 4],
    [channels, step]: [usize; 2],
    out: &mut [f32],
) {
    let len = (out.len() / channels - 1) * step + channels;
    let [a, b, c, d] = taps;
    // One bounds check then serves all.
    let taps = [&a[..len], &b[..len], &c[..len], &d[..len]];
    let (mut start, mut channel) = (0, 0);
    for out in out.chunks_exact_mut(S::f32s::LEN) {
        let mut result = identity::<S, MAX>(simd);
        for tap in taps {
            result = combine::<S, MAX>(result, load(simd, tap, start + channel));
        }
        store::<S>(if MAX { result } else { result / 4.0 }, out, 0);
        channel += S::f32s::LEN;
        if channel == channels {
            (start, channel) = (start + step, 0);
        }
    }
}

#[inline(always)]
fn identity<S: Simd, const MAX: bool>(simd: S) -> S::f32s {
    S::f32s::splat(simd, if MAX { f32::NEG_INFINITY } else { 0.0 })
}

#[inline(always)]
fn combine<S: Simd, const MAX: bool>(result: S::f32s, value: S::f32s) -> S::f32s {
    if MAX { value.simd_gt(result).select(value, result) } else { result + value }
}

#[inline(always)]
fn scalars<const MAX: bool>(taps: &[&[f32]], start: usize, out: &mut [f32]) {
    for (at, out) in (start..).zip(out) {
        let values = taps.iter().map(|tap| tap[at]);
        *out = match MAX {
            true => values.fold(f32::NEG_INFINITY, f32::max),
            false => values.sum::<f32>() / taps.len().max(1) as f32,
        };
    }
}

#[inline(always)]
fn vectors<S: Simd, const MAX: bool, const N: usize>(
    simd: S,
    taps: &[&[f32]],
    start: usize,
    out: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    for channel in vector_starts(out.len(), N * lanes) {
        let mut results = [identity::<S, MAX>(simd); N];
        for tap in taps {
            let values = &tap[start + channel..][..N * lanes];
            for (vector, result) in results.iter_mut().enumerate() {
                *result = combine::<S, MAX>(*result, load(simd, values, vector * lanes));
            }
        }
        for (vector, &result) in results.iter().enumerate() {
            store::<S>(
                if MAX { result } else { result / taps.len().max(1) as f32 },
                out,
                channel + vector * lanes,
            );
        }
    }
}

/// Max pooling of integers.
pub fn largest_integers<T: Bounded + Ord + Copy + Send + Sync>(
    cpu: &Cpu,
    window: &Window,
    channels: usize,
    input: &[T],
    out: &mut [T],
) {
    let cost = window.tap_count().saturating_mul(channels / 16 + 8);
    cpu.threads.for_rows(out, channels, cost, |first, out| {
        out.fill(T::min_value());
        let mut taps = Vec::new();
        for (pixel, out) in window.pixels_from(first).zip(out.chunks_exact_mut(channels)) {
            taps.clear();
            window.for_taps(pixel, |_, at| taps.push(&input[at * channels..][..channels]));
            let (groups, rest) = out.as_chunks_mut::<32>();
            let raise = |out: &mut [T], values: &[T]| {
                out.iter_mut().zip(values).for_each(|(out, &x)| *out = x.max(*out))
            };
            for (number, out) in groups.iter_mut().enumerate() {
                let mut most = *out;
                taps.iter().for_each(|tap| raise(&mut most, &tap.as_chunks::<32>().0[number]));
                *out = most;
            }
            taps.iter().for_each(|tap| raise(rest, tap.as_chunks::<32>().1));
        }
    });
}
