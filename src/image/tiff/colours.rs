//! What a TIFF's samples mean: from a pixel of them to grey or RGB of 8 bits, with or without alpha.

use super::layout::Layout;
use super::photometric::{BLACK_IS_ZERO, CMYK, PALETTE, RGB, SIGNED_LAB, UNSIGNED_LAB, WHITE_IS_ZERO, YCBCR};
use super::scheme::{Compression, Scheme};
use super::tags;
use crate::error::Result;
use crate::image::directory::Directory;
use crate::image::format::Format;
use crate::image::pixels::{self, Rgb};

enum Model {
    Grey {
        is_inverted: bool,
    },
    Rgb,
    Palette(Vec<Rgb>),
    Cmyk,
    YCbCr(Video),
    /// YCbCr under JPEG compression, whose own rule holds.
    Jfif,
    Lab {
        is_signed: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Alpha {
    None,
    Straight,
    Premultiplied,
}

pub struct Colours {
    model: Model,
    alpha: Alpha,
    /// Stretches a sample to 16 bits, in fixed point.
    stretch: u64,
}

impl Colours {
    pub fn of(directory: &Directory, compression: &Compression, layout: &Layout) -> Result<Self> {
        let model = Model::of(directory, compression, layout)?;
        if layout.samples < model.samples() {
            return Err(Format::Tiff.corrupt("it has too few samples for its colours"));
        }
        let alpha = match directory.number(tags::EXTRA_SAMPLES) {
            _ if layout.samples == model.samples() => Alpha::None,
            Some(1) => Alpha::Premultiplied,
            // Of no stated meaning. Beside grey, writers mean alpha by it.
            Some(0) if (model.samples(), layout.samples) != (1, 2) => Alpha::None,
            _ => Alpha::Straight,
        };
        Ok(Self { model, alpha, stretch: (65535_u64 << 16).div_ceil((1 << layout.bits) - 1) })
    }

    /// How many of a pixel's samples count.
    pub fn samples(&self) -> usize {
        self.model.samples() + usize::from(self.alpha != Alpha::None)
    }

    pub fn channels(&self) -> usize {
        let colours = if matches!(self.model, Model::Grey { .. }) { 1 } else { 3 };
        colours + usize::from(self.alpha != Alpha::None)
    }

    /// Whether samples of 8 bits need no conversion.
    pub fn is_plain(&self) -> bool {
        matches!(self.model, Model::Grey { is_inverted: false } | Model::Rgb)
            && self.alpha != Alpha::Premultiplied
    }

    pub fn convert(&self, samples: &[u16], out: &mut [u8]) {
        let colours = self.channels() - usize::from(self.alpha != Alpha::None);
        for (pixel, out) in samples.chunks_exact(self.samples()).zip(out.chunks_exact_mut(self.channels())) {
            let level = |at: usize| (u64::from(pixel[at]) * self.stretch) >> 16;
            let alpha = level(pixel.len() - 1);
            let straight = |at: usize| match self.alpha {
                Alpha::Premultiplied => (level(at) * 65535).checked_div(alpha).unwrap_or(0).min(65535) as u16,
                _ => level(at) as u16,
            };
            out[..colours].copy_from_slice(&self.model.colour(pixel[0], straight)[..colours]);
            out[colours..].fill((alpha >> 8) as u8);
        }
    }
}

impl Model {
    fn of(directory: &Directory, compression: &Compression, layout: &Layout) -> Result<Self> {
        let likeliest = match compression.scheme {
            Scheme::Fax { .. } => WHITE_IS_ZERO,
            _ if layout.samples >= 3 => RGB,
            _ if directory.field(tags::COLOUR_MAP).is_some() => PALETTE,
            _ => BLACK_IS_ZERO,
        };
        Ok(match directory.number(tags::PHOTOMETRIC).unwrap_or(likeliest) {
            WHITE_IS_ZERO => Self::Grey { is_inverted: true },
            BLACK_IS_ZERO => Self::Grey { is_inverted: false },
            YCBCR if layout.samples == 1 => Self::Grey { is_inverted: false },
            RGB => Self::Rgb,
            PALETTE => Self::Palette(palette(directory, layout.bits)?),
            CMYK => Self::Cmyk,
            YCBCR if matches!(compression.scheme, Scheme::Jpeg { .. }) => Self::Jfif,
            YCBCR => Self::YCbCr(Video::of(directory)),
            SIGNED_LAB => Self::Lab { is_signed: true },
            UNSIGNED_LAB => Self::Lab { is_signed: false },
            32803 | 34892 => return Err(Format::Tiff.unsupported("a camera's raw sensor data")),
            other => return Err(Format::Tiff.unsupported(format_args!("photometric interpretation {other}"))),
        })
    }

    fn samples(&self) -> usize {
        match self {
            Self::Grey { .. } | Self::Palette(_) => 1,
            Self::Rgb | Self::YCbCr(_) | Self::Jfif | Self::Lab { .. } => 3,
            Self::Cmyk => 4,
        }
    }

    /// `index` is the first sample as stored, and `level` gives any of them in 16 bits.
    fn colour(&self, index: u16, level: impl Fn(usize) -> u16) -> Rgb {
        let byte = |at: usize| (level(at) >> 8) as u8;
        match self {
            Self::Grey { is_inverted } => [if *is_inverted { 255 - byte(0) } else { byte(0) }; 3],
            Self::Rgb => [0, 1, 2].map(byte),
            Self::Palette(colours) => colours[usize::from(index)],
            Self::Cmyk => pixels::cmyk_to_rgb([0, 1, 2, 3].map(byte)),
            Self::YCbCr(video) => video.to_rgb([0, 1, 2].map(byte)),
            Self::Jfif => pixels::ycbcr_to_rgb([0, 1, 2].map(byte)),
            Self::Lab { is_signed } => {
                let axis =
                    |at| f32::from((if *is_signed { byte(at) } else { byte(at) ^ 0x80 }).cast_signed());
                lab_to_rgb(f32::from(level(0)) / 655.35, axis(1), axis(2))
            }
        }
    }
}

/// A colour map holds all the reds, then the greens, then the blues.
fn palette(directory: &Directory, bits: usize) -> Result<Vec<Rgb>> {
    let count = 1 << bits;
    let levels: Vec<_> =
        directory.field(tags::COLOUR_MAP).iter().flat_map(|map| map.numbers()).take(3 << 16).collect();
    let stated = levels.len() / 3;
    if stated < count {
        return Err(Format::Tiff.corrupt("its colour map is missing or cut off"));
    }
    // Levels have 16 bits, but some writers store 8.
    let shift = if levels.iter().all(|&level| level < 256) { 0 } else { 8 };
    Ok((0..count)
        .map(|index| [0, 1, 2].map(|channel| (levels[channel * stated + index] >> shift) as u8))
        .collect())
}

/// A file's own rule for YCbCr.
struct Video {
    /// The shares of red, green and blue in luma.
    weights: [f32; 3],
    /// For each sample, the levels that stand for none and for all.
    levels: [f32; 6],
}

impl Video {
    fn of(directory: &Directory) -> Self {
        fn reals<const COUNT: usize>(directory: &Directory, tag: u16, usual: [f32; COUNT]) -> [f32; COUNT] {
            let field = directory.field(tag);
            std::array::from_fn(|at| field.and_then(|field| field.real(at)).unwrap_or(usual[at]))
        }
        Self {
            weights: reals(directory, tags::LUMA_WEIGHTS, [0.299, 0.587, 0.114]),
            levels: reals(directory, tags::REFERENCE_LEVELS, [0.0, 255.0, 128.0, 255.0, 128.0, 255.0]),
        }
    }

    fn to_rgb(&self, samples: [u8; 3]) -> Rgb {
        let [luma, cb, cr] = [(0, 255.0), (1, 127.0), (2, 127.0)].map(|(at, range)| {
            let (none, all) = (self.levels[2 * at], self.levels[2 * at + 1]);
            (f32::from(samples[at]) - none) * range / (all - none)
        });
        let [red_weight, green_weight, blue_weight] = self.weights;
        let red = luma + cr * (2.0 - 2.0 * red_weight);
        let blue = luma + cb * (2.0 - 2.0 * blue_weight);
        let green = (luma - red_weight * red - blue_weight * blue) / green_weight;
        [red, green, blue].map(|level| level.round() as u8)
    }
}

/// To sRGB, with daylight as white.
fn lab_to_rgb(lightness: f32, a: f32, b: f32) -> Rgb {
    const WHITE: [f32; 3] = [0.95047, 1.0, 1.08883];
    const FROM_XYZ: [[f32; 3]; 3] =
        [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]];

    let y = (lightness + 16.0) / 116.0;
    let expand = |root: f32| if root > 6.0 / 29.0 { root.powi(3) } else { (root - 4.0 / 29.0) / 7.787 };
    let xyz = [y + a / 500.0, y, y - b / 200.0].map(expand);
    FROM_XYZ.map(|row| {
        let linear: f32 = (0..3).map(|axis| row[axis] * xyz[axis] * WHITE[axis]).sum();
        let encoded =
            if linear > 0.003_130_8 { 1.055 * linear.powf(1.0 / 2.4) - 0.055 } else { 12.92 * linear };
        (255.0 * encoded).round() as u8
    })
}
