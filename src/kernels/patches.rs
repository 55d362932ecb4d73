//! A convolution's input as the left side of a product: one row per output pixel, with no im2col copy.

use std::ops::Range;

use super::gemm::{MAX_TILE_ROWS, Rows, Stretch};
use super::series::Series;
use super::window::{Pixel, Window};

pub struct Patches<'a> {
    input: &'a [f32],
    window: Window,
    channels: usize,
    /// How many of each pixel's channels are read.
    used: usize,
    /// What a run of padding points at.
    zeros: &'a [f32],
    /// The output pixel of the first row.
    offset: usize,
}

impl<'a> Patches<'a> {
    /// `zeros` must cover one row of the window: its width times `channels`.
    pub fn new(input: &'a [f32], window: Window, channels: usize, zeros: &'a [f32]) -> Self {
        Self { input, window, channels, used: channels, zeros, offset: 0 }
    }

    pub fn starting_at(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// The patches of only some channels.
    pub fn group(&self, first: usize, used: usize) -> Self {
        Self { input: self.input.get(first..).unwrap_or_default(), used, ..*self }
    }
}

/// Where a window's first tap is. Padding before the input wraps around, to a huge number.
#[derive(Clone, Copy, Default)]
struct Corner {
    image: usize,
    place: [usize; 3],
}

impl Corner {
    #[inline(always)]
    fn of(window: &Window, (image, output): Pixel) -> Self {
        Self { image, place: std::array::from_fn(|axis| window.axes[axis].at(output[axis], 0)) }
    }

    /// The input pixel that is so far from it, unless that is padding.
    #[inline(always)]
    fn pixel_at(&self, window: &Window, distance: [usize; 3]) -> Option<usize> {
        let place = std::array::from_fn(|axis| self.place[axis].wrapping_add(distance[axis]));
        let is_inside = place.iter().zip(&window.axes).all(|(&at, axis)| at < axis.input);
        is_inside.then(|| window.input_pixel(self.image, place))
    }
}

impl Rows for Patches<'_> {
    fn runs<'a>(&'a self, first: usize, count: usize, runs: &mut Vec<Stretch<'a>>) {
        self.runs_around(first, count, &(0..self.window.tap_count() * self.used), runs);
    }

    fn runs_around<'a>(
        &'a self,
        first: usize,
        count: usize,
        slab: &Range<usize>,
        runs: &mut Vec<Stretch<'a>>,
    ) -> usize {
        let Self { input, window, channels, used, zeros, offset } = self;
        let [depth, height, width] = &window.axes;
        let mut corners = [Corner::default(); MAX_TILE_ROWS];
        let mut has_whole_lines = width.dilation == 1 && used == channels;
        for (corner, pixel @ (_, [.., x])) in
            corners[..count].iter_mut().zip(window.pixels_from(offset + first))
        {
            *corner = Corner::of(window, pixel);
            has_whole_lines &= width.is_inside(x, x);
        }
        let taps_per_run = if has_whole_lines { width.size } else { 1 };
        let len = taps_per_run * used;
        let (mut top, mut skipped) = (0, 0);
        for z in (0..depth.size).map(|tap| tap * depth.dilation) {
            for y in (0..height.size).map(|tap| tap * height.dilation) {
                for x in (0..if has_whole_lines { 1 } else { width.size }).map(|tap| tap * width.dilation) {
                    if top + len <= slab.start {
                        skipped += len;
                    } else if top < slab.end {
                        runs.push([&zeros[..len]; MAX_TILE_ROWS]);
                        let run = runs.last_mut().expect("just pushed");
                        for (row, corner) in run.iter_mut().zip(&corners[..count]) {
                            if let Some(pixel) = corner.pixel_at(window, [z, y, x]) {
                                *row = &input[pixel * channels..][..len];
                            }
                        }
                    }
                    top += len;
                }
            }
        }
        skipped
    }

    /// Along one output row, while the windows touch no padding.
    fn series(&self, first: usize) -> Option<Series<'_>> {
        let Self { input, window, channels, used, offset, .. } = *self;
        let [depth, height, width] = &window.axes;
        let pixel @ (image, [z, y, x]) = window.pixels_from(offset + first).next()?;
        let rows = window.inner_stretch(pixel);
        if rows == 0 || width.dilation != 1 || used != channels {
            return None;
        }
        let lines = (0..depth.size).flat_map(|tap_z| (0..height.size).map(move |tap_y| (tap_z, tap_y)));
        let starts = lines.map(|(tap_z, tap_y)| {
            window.input_pixel(image, [depth.at(z, tap_z), height.at(y, tap_y), width.at(x, 0)]) * channels
        });
        let (run_len, step) = (width.size * channels, width.stride * channels);
        Some(Series { values: input, starts: starts.collect(), run_len, step, rows })
    }
}
