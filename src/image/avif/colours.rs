//! From a decoded picture's planes to RGB and alpha of eight bits.

use std::ops::Range;

use super::av1::Picture;
use crate::error::Result;
use crate::image::format::Format;

/// How the three planes make a colour.
#[derive(Clone, Copy)]
enum Matrix {
    /// They are green, blue and red.
    Identity,
    YCgCo,
    /// With the shares that red and blue have in luma.
    YCbCr(f32, f32),
}

impl Matrix {
    /// By its number in ITU-T H.273.
    fn numbered(number: usize) -> Result<Self> {
        Ok(match number {
            0 => Self::Identity,
            1 => Self::YCbCr(0.2126, 0.0722),
            4 => Self::YCbCr(0.30, 0.11),
            7 => Self::YCbCr(0.212, 0.087),
            8 => Self::YCgCo,
            9 | 10 => Self::YCbCr(0.2627, 0.0593),
            11 | 13.. => return Err(Format::Avif.unsupported(format_args!("colour matrix {number}"))),
            // BT.601, which is also what a file means that does not say.
            _ => Self::YCbCr(0.299, 0.114),
        })
    }

    /// What each plane adds to red, to green and to blue.
    fn weights(self) -> [[f32; 3]; 3] {
        match self {
            Self::Identity => [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]],
            Self::YCgCo => [[1.0, -1.0, 1.0], [1.0, 1.0, 0.0], [1.0, -1.0, -1.0]],
            Self::YCbCr(red, blue) => {
                let (from_cr, from_cb, green) = (2.0 - 2.0 * red, 2.0 - 2.0 * blue, 1.0 - red - blue);
                [
                    [1.0, 0.0, from_cr],
                    [1.0, -from_cb * blue / green, -from_cr * red / green],
                    [1.0, from_cb, 0.0],
                ]
            }
        }
    }
}

struct Plane<'a> {
    bytes: &'a [u8],
    stride: usize,
    is_deep: bool,
    /// Whether it has one sample for two pixels: down, and across.
    is_halved: [bool; 2],
    /// The sample that stands for zero, and the factor that makes the others levels out of 255.
    zero: f32,
    scale: f32,
    /// One row with a value for each pixel.
    row: Vec<f32>,
}

impl<'a> Plane<'a> {
    fn of(picture: &'a Picture, number: usize, is_signed: bool, is_full_range: bool) -> Self {
        let is_halved = if number == 0 { [false; 2] } else { picture.is_halved };
        let unit = (1 << (picture.bits - 8)) as f32;
        let (zero, range) = match (is_signed, is_full_range) {
            (false, true) => (0.0, 256.0 * unit - 1.0),
            (true, true) => (128.0 * unit, 256.0 * unit - 1.0),
            (false, false) => (16.0 * unit, 219.0 * unit),
            (true, false) => (128.0 * unit, 224.0 * unit),
        };
        let (bytes, stride) = &picture.planes[number];
        let row = vec![0.0; picture.width.next_multiple_of(2)];
        Self { bytes, stride: *stride, is_deep: picture.bits > 8, is_halved, zero, scale: 255.0 / range, row }
    }

    /// The levels of the picture's row `y`. A sample that stands for several pixels is repeated, as in sharp.
    fn levels(&mut self, y: usize) -> &[f32] {
        let stored = &self.bytes[(y >> usize::from(self.is_halved[0])) * self.stride..][..self.stride];
        match self.is_deep {
            true => self.fill_row(stored.as_chunks().0.iter().map(|&bytes| u16::from_ne_bytes(bytes))),
            false => self.fill_row(stored.iter().map(|&byte| byte.into())),
        }
        &self.row
    }

    fn fill_row(&mut self, samples: impl Iterator<Item = u16>) {
        let (zero, scale) = (self.zero, self.scale);
        let levels = samples.map(|sample| (f32::from(sample) - zero) * scale);
        match self.is_halved[1] {
            true => {
                self.row.as_chunks_mut().0.iter_mut().zip(levels).for_each(|(pair, level)| *pair = [level; 2])
            }
            false => self.row.iter_mut().zip(levels).for_each(|(out, level)| *out = level),
        }
    }
}

/// Adding 2^23 leaves the nearest integer in the low bits. Unlike a cast, that is done many at a time.
fn round(level: f32) -> u32 {
    (level.clamp(0.0, 255.0) + 8_388_608.0).to_bits() & 0xff
}

/// A part of a picture, and where its pixels go.
pub struct Target<'a> {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// From the place of the part's first pixel on.
    pub out: &'a mut [u8],
    pub row_len: usize,
    pub channels: usize,
}

/// Writes the first three channels. `coding` is the container's word on the matrix and the range, which prevails.
pub fn draw_colours(picture: &Picture, coding: Option<(usize, bool)>, target: Target) -> Result<()> {
    let (matrix, is_full_range) = coding.unwrap_or((picture.matrix, picture.is_full_range));
    let mut luma = Plane::of(picture, 0, false, is_full_range);
    if picture.planes.len() == 1 {
        draw_plane(luma, 0..3, target);
        return Ok(());
    }
    let matrix = Matrix::numbered(matrix)?;
    let chroma = |number| Plane::of(picture, number, !matches!(matrix, Matrix::Identity), is_full_range);
    let (mut cb, mut cr) = (chroma(1), chroma(2));
    let [red, green, blue] = matrix.weights();
    let mut colours = vec![0; target.columns.len()];
    for (y, out) in target.rows.zip(target.out.chunks_mut(target.row_len)) {
        let [luma, cb, cr] =
            [&mut luma, &mut cb, &mut cr].map(|plane| &plane.levels(y)[target.columns.clone()]);
        for (((colour, luma), cb), cr) in colours.iter_mut().zip(luma).zip(cb).zip(cr) {
            let level = |weights: [f32; 3]| round(weights[0] * luma + weights[1] * cb + weights[2] * cr);
            *colour = level(red) | level(green) << 8 | level(blue) << 16;
        }
        for (pixel, colour) in out.chunks_exact_mut(target.channels).zip(&colours) {
            pixel[..3].copy_from_slice(&colour.to_le_bytes()[..3]);
        }
    }
    Ok(())
}

/// Writes the fourth channel.
pub fn draw_alpha(picture: &Picture, target: Target) {
    draw_plane(Plane::of(picture, 0, false, picture.is_full_range), 3..4, target);
}

fn draw_plane(mut plane: Plane, channels: Range<usize>, target: Target) {
    for (y, out) in target.rows.zip(target.out.chunks_mut(target.row_len)) {
        for (pixel, &level) in
            out.chunks_exact_mut(target.channels).zip(&plane.levels(y)[target.columns.clone()])
        {
            pixel[channels.clone()].fill(round(level) as u8);
        }
    }
}
