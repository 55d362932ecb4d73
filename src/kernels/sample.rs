//! Resamples images on a grid: resizing and cropping, bilinear or nearest.
//!
//! The ops that lead up to a resize (a cast, a scaling, padding) can run here as [`Stage`]s, on just the
//! pixels that the grid reads. A photo then never exists as floats.

use std::iter::repeat_n;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::program::{self, Source, Step};
use super::{Cpu, prefetch};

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
        let row_len = width * self.channels;
        cpu.threads.for_rows(out, row_len, row_len + 8 * width, |first, mut rest| {
            let mut row = first;
            while !rest.is_empty() {
                let (top, grid) = (row % height, grid(row / height));
                let band =
                    rest.split_off_mut(..((height - top) * row_len).min(rest.len())).expect("in range");
                dispatch!(cpu.level, simd => self.band(simd.level(), &grid, top, band));
                row += height - top;
            }
        });
    }

    #[inline(always)]
    fn band(&self, level: Level, grid: &Grid, top: usize, out: &mut [f32]) {
        let row_len = grid.columns.len() * self.channels;
        let mut reader = Reader::new(self, level, grid);
        let weight_of = |tap: &Option<Tap>| repeat_n(tap.map_or(0.0, |tap| tap.weight), self.channels);
        let weights: Vec<_> = grid.columns.iter().flat_map(weight_of).collect();
        let outside: Vec<_> = (0..grid.columns.len()).filter(|&x| grid.columns[x].is_none()).collect();
        // Two input rows, already resampled along their width. Neighbouring output rows often share them.
        let mut lines = [(None, vec![0.0; row_len]), (None, vec![0.0; row_len])];
        for (row, out) in (top..).zip(out.chunks_exact_mut(row_len)) {
            let Some(Tap { between, weight }) = grid.rows[row] else {
                out.fill(self.outside);
                continue;
            };
            let next = grid.rows.get(row + 1).copied().flatten().map_or(between, |tap| tap.between);
            if self.interpolate {
                if lines[1].0 == Some(between[0]) {
                    lines.swap(0, 1);
                }
                for (side, (held, line)) in lines.iter_mut().enumerate() {
                    if held.replace(between[side]) != Some(between[side]) {
                        let (left, right) = reader.read(between[side], next[side]).split_at(row_len);
                        for ((out, weight), (left, right)) in
                            line.iter_mut().zip(&weights).zip(left.iter().zip(right))
                        {
                            *out = left + (right - left) * weight;
                        }
                    }
                }
                for (out, (upper, lower)) in out.iter_mut().zip(lines[0].1.iter().zip(&lines[1].1)) {
                    *out = upper + (lower - upper) * weight;
                }
            } else {
                out.copy_from_slice(reader.read(between[0], next[0]));
            }
            fill_pixels(out, self.channels, &outside, self.outside);
        }
    }
}

fn fill_pixels(row: &mut [f32], channels: usize, pixels: &[usize], value: f32) {
    pixels.iter().for_each(|pixel| row[pixel * channels..][..channels].fill(value));
}

/// A pixel with no more channels than this moves as one word or vector, and the next overwrites the excess.
const WORD: usize = 4;

/// Reads the same columns from one row after another, and takes them through the stages.
struct Reader<'a> {
    sampler: &'a Sampler<'a>,
    level: Level,
    image: usize,
    /// Where in a source row each pixel starts: all first taps, then all second. Any will do for padding.
    offsets: Vec<usize>,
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
        let offsets: Vec<_> =
            xs.clone().map(|x| if stored.contains(&x) { (x - stored.start) * channels } else { 0 }).collect();
        let padded = sampler.stages.iter().map(|stage| match stage {
            Stage::Pad { keep: [_, kept], .. } => {
                (0..).zip(xs.clone()).filter(|(_, x)| !kept.contains(x)).map(|(pixel, _)| pixel).collect()
            }
            Stage::Map(_) => Vec::new(),
        });
        let len = offsets.len() * channels + WORD;
        Self {
            sampler,
            level,
            image: grid.image,
            offsets,
            padded: padded.collect(),
            bytes: vec![0; len],
            floats: vec![0.0; len],
        }
    }

    /// Reads row `y`, and prefetches row `next`: when an image shrinks, the hardware cannot foresee the jump.
    #[inline(always)]
    fn read(&mut self, y: usize, next: usize) -> &[f32] {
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
        out
    }
}

struct Gather<'a> {
    level: Level,
    offsets: &'a [usize],
    channels: usize,
    /// How far it is to the row to prefetch.
    ahead: usize,
}

impl Gather<'_> {
    #[inline(never)]
    fn run<T: Copy>(&self, values: &[T], out: &mut [T]) {
        let &Self { level, offsets, channels, ahead } = self;
        for (pixel, &offset) in offsets.iter().enumerate() {
            let (from, to) = (&values[offset..], &mut out[pixel * channels..]);
            match from.first_chunk::<WORD>().zip(to.first_chunk_mut()) {
                Some((from, to)) if channels <= WORD => *to = *from,
                _ => to[..channels].copy_from_slice(&from[..channels]),
            }
            prefetch(level, from.as_ptr().wrapping_add(ahead));
        }
    }
}
