//! Resamples images on a grid: resizing and cropping, bilinear or nearest.
//!
//! The ops that lead up to a resize (a cast, a scaling, padding) can run here as [`Stage`]s, on just the
//! pixels that the grid reads. A photo then never exists as floats.

use std::ops::Range;

use fearless_simd::Level;

use super::Cpu;
use super::program::{self, Source, Step};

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
        cpu.threads.for_rows(out, row_len, row_len + 24 * width, |first, mut rest| {
            let mut row = first;
            while !rest.is_empty() {
                let top = row % height;
                let band;
                (band, rest) = rest.split_at_mut(((height - top) * row_len).min(rest.len()));
                // Knowing the common channel counts turns the loops over a pixel into plain moves.
                match self.channels {
                    1 => self.band::<1>(cpu.level, &grid(row / height), top, band),
                    3 => self.band::<3>(cpu.level, &grid(row / height), top, band),
                    _ => self.band::<0>(cpu.level, &grid(row / height), top, band),
                }
                row += height - top;
            }
        });
    }

    fn band<const CHANNELS: usize>(&self, level: Level, grid: &Grid, top: usize, out: &mut [f32]) {
        let channels = if CHANNELS == 0 { self.channels } else { CHANNELS };
        let row_len = grid.columns.len() * channels;
        // Two input rows, already resampled along their width. Neighbouring output rows often share them.
        let mut lines = [(None, vec![0.0; row_len]), (None, vec![0.0; row_len])];
        let mut second_pixels = vec![0.0; row_len];
        for (tap, out) in grid.rows[top..].iter().zip(out.chunks_exact_mut(row_len)) {
            let Some(Tap { between, weight }) = *tap else {
                out.fill(self.outside);
                continue;
            };
            if self.interpolate {
                if lines[1].0 == Some(between[0]) {
                    lines.swap(0, 1);
                }
                for ((held, line), y) in lines.iter_mut().zip(between) {
                    if held.replace(y) == Some(y) {
                        continue;
                    }
                    self.fetch::<CHANNELS>(level, grid, y, 0, line);
                    self.fetch::<CHANNELS>(level, grid, y, 1, &mut second_pixels);
                    let pairs = line.chunks_exact_mut(channels).zip(second_pixels.chunks_exact(channels));
                    for ((left, right), tap) in pairs.zip(&grid.columns) {
                        let weight = tap.map_or(0.0, |tap| tap.weight);
                        left.iter_mut()
                            .zip(right)
                            .for_each(|(left, right)| *left += (right - *left) * weight);
                    }
                }
                for (out, (upper, lower)) in out.iter_mut().zip(lines[0].1.iter().zip(&lines[1].1)) {
                    *out = upper + (lower - upper) * weight;
                }
            } else {
                self.fetch::<CHANNELS>(level, grid, between[0], 0, out);
            }
            for (pixel, _) in
                out.chunks_exact_mut(channels).zip(&grid.columns).filter(|(_, tap)| tap.is_none())
            {
                pixel.fill(self.outside);
            }
        }
    }

    /// The pixels of row `y` on one `side` of each column's tap, taken through the stages.
    fn fetch<const CHANNELS: usize>(
        &self,
        level: Level,
        grid: &Grid,
        y: usize,
        side: usize,
        out: &mut [f32],
    ) {
        let channels = if CHANNELS == 0 { self.channels } else { CHANNELS };
        let [rows, columns] = &self.area;
        let xs = grid.columns.iter().map(|tap| tap.map_or(usize::MAX, |tap| tap.between[side]));
        if rows.contains(&y) {
            let line_len = columns.len() * channels;
            let start = (grid.image * rows.len() + y - rows.start) * line_len;
            let (line, xs) = (start..start + line_len, xs.clone().map(|x| x.wrapping_sub(columns.start)));
            match self.source {
                Source::F32(values) => gather(&values[line], xs, channels, out, |x| x),
                Source::I32(values) => gather(&values[line], xs, channels, out, |x| x as f32),
                Source::U8(values) => gather(&values[line], xs, channels, out, f32::from),
            }
        }
        for stage in self.stages {
            match stage {
                Stage::Map(steps) => program::apply(level, steps, 0, out),
                Stage::Pad { keep: [rows, _], value } if !rows.contains(&y) => out.fill(*value),
                Stage::Pad { keep: [_, columns], value } => {
                    let pixels = out.chunks_exact_mut(channels).zip(xs.clone());
                    pixels.filter(|(_, x)| !columns.contains(x)).for_each(|(pixel, _)| pixel.fill(*value));
                }
            }
        }
    }
}

/// Leaves the pixels alone whose column is not in the line.
#[inline(always)]
fn gather<T: Copy>(
    line: &[T],
    columns: impl Iterator<Item = usize>,
    channels: usize,
    out: &mut [f32],
    convert: impl Fn(T) -> f32,
) {
    let width = line.len() / channels;
    for (pixel, x) in out.chunks_exact_mut(channels).zip(columns).filter(|&(_, x)| x < width) {
        pixel
            .iter_mut()
            .zip(&line[x * channels..][..channels])
            .for_each(|(out, &value)| *out = convert(value));
    }
}
