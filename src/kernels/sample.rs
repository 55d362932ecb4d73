//! Resamples images on a grid: resizing and cropping, bilinear or nearest.
//!
//! The ops that lead up to a resize (a cast, a scaling, padding) can run here as [`Stage`]s, on just the
//! pixels that the grid reads. A photo then never exists as floats.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x8, f32x16, prelude::*};

use super::program::{self, Source, Step};
use super::scratch::Scratch;
use super::{Cpu, prefetch, vector_starts};

/// The two rows or columns that an output lies between, and how far it is towards the second.
#[derive(Clone, Copy)]
pub struct Tap {
    pub between: [usize; 2],
    pub weight: f32,
}

/// Where one output image comes from. `None` is outside the input.
pub struct Grid {
    pub image: usize,
    pub rows: Vec<Option<Tap>>,
    pub columns: Vec<Option<Tap>>,
}

/// Rows and columns, in the coordinates of the image that the grid refers to.
pub type Area = [Range<usize>; 2];

pub enum Stage<'a> {
    /// Steps whose operands are all per channel.
    Map(Vec<Step<'a>>),
    /// Everything outside `keep` becomes `value`.
    Pad { keep: Area, value: f32 },
}

pub struct Sampler<'a> {
    pub source: Source<'a>,
    /// Where the source lies.
    pub area: Area,
    pub channels: usize,
    pub stages: &'a [Stage<'a>],
    /// Without this, an output is the first pixel of its taps.
    pub interpolate: bool,
    pub outside: f32,
    /// What is done to the result.
    pub steps: &'a [Step<'a>],
}

impl Sampler<'_> {
    /// Fills `out` with `height` by `width` images, whose grids `grid` makes.
    pub fn run(
        &self,
        cpu: &Cpu,
        [height, width]: [usize; 2],
        grid: &(dyn Fn(usize) -> Grid + Sync),
        out: &mut [f32],
    ) {
        let (row_len, rows) = (width * self.channels, out.len() / (width * self.channels));
        let row_cost = row_len * (2 + program::cost(self.steps)) / 8 + 8 * width;
        let share = rows.div_ceil(cpu.threads.task_count(rows.saturating_mul(row_cost)));
        let tasks = out.chunks_mut(share * row_len).zip((0..).step_by(share));
        // Laying out a grid takes as long as several rows do.
        cpu.threads.for_each_with(tasks, |kept: &mut Option<(usize, Resampler)>, (out, first): (_, usize)| {
            dispatch!(cpu.level, simd => {
                for (row, out) in (first..).zip(out.chunks_exact_mut(row_len)) {
                    kept.take_if(|(image, _)| *image != row / height);
                    let (_, resampler) =
                        kept.get_or_insert_with(|| (row / height, Resampler::new(self, cpu.level, grid(row / height))));
                    resampler.fill_row(simd, row % height, out);
                    program::apply(cpu.level, self.steps, row * row_len, out);
                }
            });
        });
    }
}

/// Makes the rows of one output image.
struct Resampler<'a> {
    sampler: &'a Sampler<'a>,
    rows: Vec<Option<Tap>>,
    reader: Reader<'a>,
    /// The pixels of a row that lie outside the input.
    outside: Vec<usize>,
    /// Two input rows, already resampled along their width. Neighbouring output rows often share them.
    lines: [(Option<usize>, Scratch<f32>); 2],
}

impl<'a> Resampler<'a> {
    #[inline(never)]
    fn new(sampler: &'a Sampler, level: Level, grid: Grid) -> Self {
        let outside = (0..grid.columns.len()).filter(|&x| grid.columns[x].is_none()).collect();
        let lines = [(); 2].map(|()| (None, Scratch::new(grid.columns.len() * sampler.channels)));
        Self { sampler, reader: Reader::new(sampler, level, &grid), rows: grid.rows, outside, lines }
    }

    #[inline(always)]
    fn fill_row<S: Simd>(&mut self, simd: S, row: usize, out: &mut [f32]) {
        let Self { sampler, rows, reader, outside, lines } = self;
        let Some(Tap { between, weight }) = rows[row] else { return out.fill(sampler.outside) };
        let next = rows.get(row + 1).copied().flatten().map_or(between, |tap| tap.between);
        if lines[1].0 == Some(between[0]) {
            lines.swap(0, 1);
        }
        for (side, (held, line)) in lines.iter_mut().enumerate().take(1 + usize::from(sampler.interpolate)) {
            if held.replace(between[side]) != Some(between[side]) {
                reader.resample(simd, between[side], next[side], line);
            }
        }
        if sampler.interpolate {
            for (out, (upper, lower)) in out.iter_mut().zip(lines[0].1.iter().zip(lines[1].1.iter())) {
                *out = upper + (lower - upper) * weight;
            }
        } else {
            out.copy_from_slice(&lines[0].1);
        }
        fill_pixels(out, sampler.channels, outside, sampler.outside);
    }
}

fn fill_pixels(row: &mut [f32], channels: usize, pixels: &[usize], value: f32) {
    pixels.iter().for_each(|pixel| row[pixel * channels..][..channels].fill(value));
}

/// A pixel with no more channels than this moves as one word or vector, and the next overwrites the excess.
const WORD: usize = 4;
const NARROW_LANES: usize = 8;

/// Reads the same columns from one row after another, and takes them through the stages.
struct Reader<'a> {
    sampler: &'a Sampler<'a>,
    level: Level,
    image: usize,
    /// Where in a source row each pixel starts: all first taps, then all second. Any will do for padding.
    offsets: Vec<u32>,
    /// How far each pixel, or each value, is towards its second tap.
    weights: Vec<f32>,
    /// The source, if its pixels fill vectors and need no stage.
    wide: Option<&'a [f32]>,
    /// For each stage, the pixels that it pads.
    padded: Vec<Vec<usize>>,
    bytes: Vec<u8>,
    floats: Vec<f32>,
}

impl<'a> Reader<'a> {
    fn new(sampler: &'a Sampler, level: Level, grid: &Grid) -> Self {
        let Sampler { area: [_, stored], channels, .. } = sampler;
        let sides = 0..if sampler.interpolate { 2 } else { 1 };
        let xs =
            sides.flat_map(|side| grid.columns.iter().map(move |tap| tap.map_or(0, |tap| tap.between[side])));
        let offsets: Vec<_> = xs
            .clone()
            .map(|x| if stored.contains(&x) { ((x - stored.start) * channels) as u32 } else { 0 })
            .collect();
        let padded = sampler.stages.iter().map(|stage| match stage {
            Stage::Pad { keep: [_, kept], .. } => {
                (0..).zip(xs.clone()).filter(|(_, x)| !kept.contains(x)).map(|(pixel, _)| pixel).collect()
            }
            Stage::Map(_) => Vec::new(),
        });
        let wide = match sampler.source {
            Source::F32(values) if sampler.stages.is_empty() && *channels >= NARROW_LANES => Some(values),
            _ => None,
        };
        let repeats = if wide.is_some() { 1 } else { *channels };
        let mut weights = vec![0.0; grid.columns.len() * repeats];
        for (weights, tap) in weights.chunks_exact_mut(repeats).zip(&grid.columns) {
            weights.fill(tap.map_or(0.0, |tap| tap.weight));
        }
        let len = if wide.is_some() { 0 } else { offsets.len() * channels + WORD };
        Self {
            sampler,
            level,
            image: grid.image,
            offsets,
            weights,
            wide,
            padded: padded.collect(),
            bytes: vec![0; len],
            floats: vec![0.0; len],
        }
    }

    /// Resamples row `y` along its width.
    #[inline(always)]
    fn resample<S: Simd>(&mut self, simd: S, y: usize, next: usize, out: &mut [f32]) {
        let &Sampler { area: [ref rows, ref columns], channels, interpolate, .. } = self.sampler;
        if let Some(values) = self.wide {
            let line = &values[(self.image * rows.len() + y) * columns.len() * channels..];
            return match channels {
                16.. => self.resample_wide::<S, f32x16<S>>(simd, line, out),
                _ => self.resample_wide::<S, f32x8<S>>(simd, line, out),
            };
        }
        self.read(y, next);
        let (left, right) = self.floats.split_at(out.len());
        if !interpolate {
            return out.copy_from_slice(left);
        }
        for ((out, weight), (left, right)) in out.iter_mut().zip(&self.weights).zip(left.iter().zip(right)) {
            *out = left + (right - left) * weight;
        }
    }

    #[inline(always)]
    fn resample_wide<S: Simd, V: SimdFloat<S, Element = f32>>(&self, simd: S, line: &[f32], out: &mut [f32]) {
        let &Sampler { channels, interpolate, .. } = self.sampler;
        let (lefts, rights) = (&self.offsets, &self.offsets[self.offsets.len() - self.weights.len()..]);
        let taps = lefts.iter().zip(rights).zip(&self.weights);
        for (out, ((&left, &right), &weight)) in out.chunks_exact_mut(channels).zip(taps) {
            for channel in vector_starts(channels, V::LEN) {
                let mut value = V::from_slice(simd, &line[left as usize + channel..][..V::LEN]);
                if interpolate {
                    value +=
                        (V::from_slice(simd, &line[right as usize + channel..][..V::LEN]) - value) * weight;
                }
                value.store_slice(&mut out[channel..][..V::LEN]);
            }
        }
    }

    /// Reads row `y`, and prefetches row `next`: when an image shrinks, the hardware cannot foresee the jump.
    #[inline(always)]
    fn read(&mut self, y: usize, next: usize) {
        let Sampler { source, area: [rows, columns], channels, stages, .. } = self.sampler;
        if rows.contains(&y) {
            let line_len = columns.len() * channels;
            let start = (self.image * rows.len() + y - rows.start) * line_len;
            let gather = Gather {
                level: self.level,
                offsets: &self.offsets,
                channels: *channels,
                ahead: next.wrapping_sub(y).wrapping_mul(line_len),
            };
            match source {
                Source::F32(values) => gather.run(&values[start..], &mut self.floats),
                Source::I32(values) => {
                    gather.run(&values[start..], bytemuck::cast_slice_mut(&mut self.floats));
                    self.floats.iter_mut().for_each(|bits| *bits = bits.to_bits() as i32 as f32);
                }
                Source::U8(values) => {
                    gather.run(&values[start..], &mut self.bytes);
                    self.floats.iter_mut().zip(&self.bytes).for_each(|(out, &byte)| *out = byte.into());
                }
                Source::I8(values) => {
                    gather.run(&values[start..], bytemuck::cast_slice_mut(&mut self.bytes));
                    self.floats
                        .iter_mut()
                        .zip(&self.bytes)
                        .for_each(|(out, &byte)| *out = (byte as i8).into());
                }
            }
        }
        let out = &mut self.floats[..self.offsets.len() * channels];
        for (stage, padded) in stages.iter().zip(&self.padded) {
            match stage {
                Stage::Map(steps) => program::apply(self.level, steps, 0, out),
                Stage::Pad { keep: [rows, _], value } if !rows.contains(&y) => out.fill(*value),
                Stage::Pad { value, .. } => fill_pixels(out, *channels, padded, *value),
            }
        }
    }
}

struct Gather<'a> {
    level: Level,
    offsets: &'a [u32],
    channels: usize,
    /// How far it is to the row to prefetch.
    ahead: usize,
}

impl Gather<'_> {
    #[inline(never)]
    fn run<T: Copy>(&self, values: &[T], out: &mut [T]) {
        let &Self { level, offsets, channels, ahead } = self;
        let done = if channels == 3 { self.run_colours(values, out) } else { 0 };
        for (pixel, &offset) in offsets.iter().enumerate().skip(done) {
            let (from, to) = (&values[offset as usize..], &mut out[pixel * channels..]);
            match from.first_chunk::<WORD>().zip(to.first_chunk_mut()) {
                Some((from, to)) if channels <= WORD => *to = *from,
                _ => to[..channels].copy_from_slice(&from[..channels]),
            }
            prefetch(level, from.as_ptr().wrapping_add(ahead));
        }
    }

    /// Moves pixels of three channels four at a time, as far as whole words can be read. Gives their number.
    #[inline(always)]
    fn run_colours<T: Copy>(&self, values: &[T], mut out: &mut [T]) -> usize {
        let Some(last) = values.len().checked_sub(WORD) else { return 0 };
        let groups = self.offsets.as_chunks::<4>().0;
        for (done, offsets) in groups.iter().enumerate() {
            let words = &mut out[..3 * 3 + WORD];
            for (pixel, &offset) in offsets.iter().enumerate() {
                if offset as usize > last {
                    return 4 * done;
                }
                words[3 * pixel..][..WORD].copy_from_slice(&values[offset as usize..offset as usize + WORD]);
            }
            prefetch(self.level, values.as_ptr().wrapping_add(self.ahead.wrapping_add(offsets[0] as usize)));
            out = &mut out[3 * 4..];
        }
        4 * groups.len()
    }
}
