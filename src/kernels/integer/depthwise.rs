//! Depthwise convolution of bytes.
//!
//! The output is cut into patches. For each panel of channels, the pixels under a patch are copied to a plane in
//! the L1 cache, padding included, with two neighbouring taps' values in each lane. One instruction then does two
//! taps of any window.

use fearless_simd::{dispatch, prelude::*};

use super::ending::{Ending, Sums};
use super::quads::VECTORS;
use super::rows::ByteRows;
use crate::kernels::Cpu;
use crate::kernels::scratch::Scratch;
use crate::kernels::window::{Axis, Window};

/// The outputs of a patch. With a 3×3 window, its plane and its sums take 35 KB at eight lanes.
const PATCH_PIXELS: usize = 224;
const PATCH_ROWS: usize = 8;
const TILE_PIXELS: usize = 4;
/// A window that needs a plane with more entries is not for this kernel.
const MAX_PLANE: usize = 1 << 16;
/// Two vectors of 16 lanes.
const MAX_WIDTH: usize = 32;

/// The geometry of the patches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Patching {
    rows: usize,
    columns: usize,
    /// How many input pixels apart the entries of a line are.
    spacing: usize,
    /// The entries of a line.
    line_len: usize,
}

impl Patching {
    /// `None` if the window is too wide.
    pub fn new(window: &Window) -> Option<Self> {
        let [depth, height, width] = window.axes;
        let rows = even_part(height.output, PATCH_ROWS);
        let columns = even_part(width.output, PATCH_PIXELS / rows).next_multiple_of(TILE_PIXELS);
        // With an even stride, every pair of taps starts on an even pixel.
        let spacing = if width.stride % 2 == 0 { 2 } else { 1 };
        let last_pair = (columns - 1) * width.stride + (width.size - 1) / 2 * 2 * width.dilation;
        let patching = Self { rows, columns, spacing, line_len: last_pair / spacing + 1 };
        let fits = lines_under(&height, rows).saturating_mul(patching.line_len) <= MAX_PLANE;
        (fits && depth == Axis::UNIT).then_some(patching)
    }
}

/// The size that cuts `len` into equal parts of at most `most`.
fn even_part(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most).max(1)).max(1)
}

fn lines_under(height: &Axis, rows: usize) -> usize {
    (rows - 1) * height.stride + height.span()
}

pub struct Depthwise<'a> {
    pub image: ByteRows<'a>,
    pub patching: Patching,
    /// `[height, width, channels]`, less their zero points.
    pub weights: &'a [i16],
    pub ending: &'a Ending<'a>,
}

/// The weights by panels: for each pair of taps, two weights in each lane.
struct Filter {
    pairs: Vec<i32>,
    /// Where in the plane each pair of taps starts, in entries.
    offsets: Vec<usize>,
    channel_sums: Vec<i32>,
}

#[derive(Clone, Copy)]
struct Patch {
    image: usize,
    top: usize,
    left: usize,
    rows: usize,
    columns: usize,
}

impl Depthwise<'_> {
    /// `out` is the bytes of whatever the ending gives.
    pub fn run(&self, cpu: &Cpu, out: &mut [u8]) {
        let (ByteRows { window, channels, .. }, filter) = (self.image, self.filter(VECTORS * cpu.lanes()));
        let [_, height, width] = window.axes;
        let row_bytes = width.output * channels * self.ending.element_size();
        let cost_of_8 = filter.offsets.len() + 2 + self.ending.cost();
        let tasks =
            cpu.threads.task_count((out.len() / self.ending.element_size() / 8).saturating_mul(cost_of_8));
        let bands =
            height.output.div_ceil(self.patching.rows).next_multiple_of(cpu.threads.count().min(tasks));
        let band_rows = height.output.div_ceil(bands);

        let images = out.chunks_mut(height.output * row_bytes).enumerate();
        let bands = images.flat_map(|(image, out)| {
            (0..)
                .step_by(band_rows)
                .zip(out.chunks_mut(band_rows * row_bytes))
                .map(move |(top, out)| (image, top, out))
        });
        let team = if tasks > 1 { cpu.clone() } else { cpu.serial() };
        team.threads.for_each(bands, |(image, top, out)| {
            let rows = out.len() / row_bytes;
            for left in (0..width.output).step_by(self.patching.columns) {
                let columns = self.patching.columns.min(width.output - left);
                self.fill(cpu, &filter, Patch { image, top, left, rows, columns }, out);
            }
            self.ending.finish_stretch(
                cpu.level,
                (image * height.output + top) * width.output * channels,
                out,
            );
        });
    }

    fn filter(&self, panel_width: usize) -> Filter {
        let (ByteRows { window, channels, .. }, Patching { spacing, line_len, .. }) =
            (self.image, self.patching);
        let [_, height, width] = window.axes;
        let (count, padded) = (height.size * width.size.div_ceil(2), channels.next_multiple_of(panel_width));
        let mut filter = Filter {
            pairs: vec![0; count * padded],
            offsets: Vec::with_capacity(count),
            channel_sums: vec![0; padded],
        };
        for (tap, weights) in self.weights.chunks_exact(channels).enumerate() {
            let (y, x) = (tap / width.size, tap % width.size);
            if x % 2 == 0 {
                filter.offsets.push(y * height.dilation * line_len + x * width.dilation / spacing);
            }
            let (start, shift) = ((filter.offsets.len() - 1) * panel_width, 16 * (x % 2));
            for (panel, weights) in
                filter.pairs.chunks_exact_mut(count * panel_width).zip(weights.chunks(panel_width))
            {
                for (pair, &weight) in panel[start..].iter_mut().zip(weights) {
                    *pair |= i32::from(weight as u16) << shift;
                }
            }
            filter.channel_sums.iter_mut().zip(weights).for_each(|(sum, &weight)| *sum += i32::from(weight));
        }
        filter
    }

    /// `out` is the whole rows of the patch.
    fn fill(&self, cpu: &Cpu, filter: &Filter, patch: Patch, out: &mut [u8]) {
        let (ByteRows { window, channels, is_signed, zero, .. }, width) = (self.image, VECTORS * cpu.lanes());
        let pixel_bytes = channels * self.ending.element_size();
        let mut pixels = Vec::with_capacity(patch.rows * patch.columns);
        for row in out.chunks_exact_mut(window.axes[2].output * pixel_bytes) {
            pixels.extend(row.chunks_exact_mut(pixel_bytes).skip(patch.left).take(patch.columns));
        }
        let mut plane =
            Scratch::new(lines_under(&window.axes[1], patch.rows) * self.patching.line_len * 4 * width);
        let mut sums = Scratch::new((pixels.len() + TILE_PIXELS) * width);
        let unsigned_zero = zero + 128 * i32::from(is_signed);

        for (channel, pairs) in
            (0..).step_by(width).zip(filter.pairs.chunks_exact(filter.offsets.len() * width))
        {
            dispatch!(cpu.level, simd => self.copy_plane(simd, patch, channel, &mut plane));
            let plane = Plane { entries: &plane, offsets: &filter.offsets, pairs };
            dispatch!(cpu.level, simd => match window.axes[2].stride / self.patching.spacing {
                1 => self.sum_patch::<_, TILE_PIXELS>(simd, patch, &plane, 1, &mut sums),
                step => self.sum_patch::<_, 1>(simd, patch, &plane, step, &mut sums),
            });
            let per_column = (&filter.channel_sums[channel..], unsigned_zero);
            let sums = Sums { values: &sums, channel, per_column, per_row: None };
            self.ending.finish_panel(cpu.level, &sums, channel, &mut pixels);
        }
    }

    /// The values become unsigned. Past the last channel, they are anything.
    #[inline(always)]
    fn copy_plane<S: Simd>(&self, simd: S, patch: Patch, channel: usize, plane: &mut [u8]) {
        let (ByteRows { values, window, channels, is_signed, zero }, Patching { spacing, line_len, .. }) =
            (self.image, self.patching);
        let ([_, height, width], len) = (window.axes, VECTORS * S::i32s::LEN);
        let (padding, flip) = ([zero as u8; MAX_WIDTH], if is_signed { 0x80 } else { 0 });
        for (y, line) in plane.chunks_exact_mut(line_len * 4 * len).enumerate() {
            let y = height.at(patch.top, 0).wrapping_add(y);
            let row = match y < height.input {
                true => values
                    .get(window.input_pixel(patch.image, [0, y, 0]) * channels + channel..)
                    .unwrap_or_default(),
                false => &[],
            };
            // Where a pixel may start if it is to be read in one piece. One in the padding has wrapped around.
            let row_len = row.len().min(width.input * channels);
            let (end, gap) = (row_len.min((row.len() + 1).saturating_sub(len)), width.dilation * channels);
            let mut first = width.at(patch.left, 0).wrapping_mul(channels);
            for entry in line.chunks_exact_mut(4 * len) {
                let second = first.wrapping_add(gap);
                if first < end && second < end {
                    store_pairs(simd, [&row[first..][..len], &row[second..][..len]], flip, entry);
                } else {
                    let mut spare = [padding; 2];
                    for (spare, start) in spare.iter_mut().zip([first, second]) {
                        if start < end {
                            spare[..len].copy_from_slice(&row[start..][..len]);
                        } else if start < row_len {
                            copy_few(&row[start..], spare);
                        }
                    }
                    store_pairs(simd, [&spare[0], &spare[1]], flip, entry);
                }
                first = first.wrapping_add(spacing * channels);
            }
        }
    }

    /// A row's last tile may run on into the sums of the next. Neighbouring outputs are `step` entries apart.
    #[inline(always)]
    fn sum_patch<S: Simd, const PIXELS: usize>(
        &self,
        simd: S,
        patch: Patch,
        plane: &Plane,
        step: usize,
        sums: &mut [i32],
    ) {
        let (lanes, lines_per_row) = (S::i32s::LEN, self.image.window.axes[1].stride);
        for y in 0..patch.rows {
            for x in (0..patch.columns).step_by(PIXELS) {
                let tile =
                    plane.sum_tile::<S, PIXELS>(simd, y * lines_per_row * self.patching.line_len + x * step);
                let out = &mut sums[(y * patch.columns + x) * VECTORS * lanes..][..PIXELS * VECTORS * lanes];
                for (sum, out) in tile.as_flattened().iter().zip(out.chunks_exact_mut(lanes)) {
                    sum.store_slice(out);
                }
            }
        }
    }
}

#[inline(always)]
fn store_pairs<S: Simd>(simd: S, [first, second]: [&[u8]; 2], flip: u8, entry: &mut [u8]) {
    let (mut firsts, mut seconds) = (S::u8s::splat(simd, 0), S::u8s::splat(simd, 0));
    let (len, bytes) = (VECTORS * S::i32s::LEN, S::u8s::LEN);
    firsts.as_mut_slice()[..len].copy_from_slice(&first[..len]);
    seconds.as_mut_slice()[..len].copy_from_slice(&second[..len]);
    let (low, high) = firsts.zip_low(seconds).widen();
    (low ^ u16::from(flip)).bitcast::<S::u8s>().store_slice(&mut entry[..bytes]);
    (high ^ u16::from(flip)).bitcast::<S::u8s>().store_slice(&mut entry[bytes..][..bytes]);
}

/// For the last pixels of the image, which have less than a panel after them.
#[inline(never)]
fn copy_few(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}

struct Plane<'a> {
    entries: &'a [u8],
    offsets: &'a [usize],
    pairs: &'a [i32],
}

impl Plane<'_> {
    #[inline(always)]
    fn sum_tile<S: Simd, const PIXELS: usize>(&self, simd: S, corner: usize) -> [[S::i32s; VECTORS]; PIXELS] {
        let (lanes, bytes) = (S::i32s::LEN, S::u8s::LEN);
        let mut tile = [[S::i32s::splat(simd, 0); VECTORS]; PIXELS];
        for (offset, pairs) in self.offsets.iter().zip(self.pairs.chunks_exact(VECTORS * lanes)) {
            let entries = &self.entries[(corner + offset) * VECTORS * bytes..][..PIXELS * VECTORS * bytes];
            for (at, sum) in tile.as_flattened_mut().iter_mut().enumerate() {
                let values: S::i16s = S::u8s::from_slice(simd, &entries[at * bytes..][..bytes]).bitcast();
                let weights: S::i16s =
                    S::i32s::from_slice(simd, &pairs[at % VECTORS * lanes..][..lanes]).bitcast();
                *sum += values.pairwise_dot_product(weights);
            }
        }
        tile
    }
}
