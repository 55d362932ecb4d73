//! A convolution's input as the left side of a product: one row per output pixel, with no im2col copy.

use super::gemm::{MAX_TILE_ROWS, Rows, Stretch};
use super::series::Series;
use super::window::Window;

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

impl Rows for Patches<'_> {
    fn runs<'a>(&'a self, first: usize, count: usize, runs: &mut Vec<Stretch<'a>>) {
        let Self { input, window, channels, used, zeros, offset } = self;
        let [depth, height, width] = &window.axes;
        let mut pixels = window.pixels_from(offset + first).peekable();
        let &(image, [z, y, x]) = pixels.peek().expect("endless");

        let is_contiguous = width.dilation == 1 && used == channels;
        // Most tiles lie within one output row, clear of the sides. Their pixels are evenly spaced.
        if is_contiguous && x + count <= width.output && width.is_inside(x, x + count - 1) {
            let (len, step) = (width.size * channels, width.stride * channels);
            for tap_z in 0..depth.size {
                for tap_y in 0..height.size {
                    let at = [depth.at(z, tap_z), height.at(y, tap_y), width.at(x, 0)];
                    runs.push(if at[0] < depth.input && at[1] < height.input {
                        let start = window.input_pixel(image, at) * channels;
                        std::array::from_fn(|row| &input[start + row.min(count - 1) * step..][..len])
                    } else {
                        [&zeros[..len]; MAX_TILE_ROWS]
                    });
                }
            }
            return;
        }

        let mut tile = [(image, [z, y, x]); MAX_TILE_ROWS];
        tile[..count].iter_mut().zip(pixels).for_each(|(slot, pixel)| *slot = pixel);
        let tile = &tile[..count];
        let whole_rows = is_contiguous && tile.iter().all(|&(_, [.., x])| width.is_inside(x, x));
        let taps_per_run = if whole_rows { width.size } else { 1 };
        let len = taps_per_run * used;
        for tap_z in 0..depth.size {
            for tap_y in 0..height.size {
                let first_run = runs.len();
                runs.resize(first_run + width.size / taps_per_run, [&zeros[..len]; MAX_TILE_ROWS]);
                for (row, &(image, [z, y, x])) in tile.iter().enumerate() {
                    let at = [depth.at(z, tap_z), height.at(y, tap_y), 0];
                    if at[0] >= depth.input || at[1] >= height.input {
                        continue;
                    }
                    let line = window.input_pixel(image, at);
                    for (tap_x, run) in runs[first_run..].iter_mut().enumerate() {
                        if width.at(x, tap_x) < width.input {
                            run[row] = &input[(line + width.at(x, tap_x)) * channels..][..len];
                        }
                    }
                }
            }
        }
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
