//! The first page of a TIFF, through the `tiff` crate.

use std::borrow::Cow;
use std::io::{Cursor, ErrorKind};

use tiff::decoder::{BufferLayoutPreference, Decoder, Limits};
use tiff::tags::{SampleFormat, Tag};
use tiff::{ColorType, TiffError};

use super::pixels::{self, Rgb};
use super::{Format, Opened, Options, Orientation, Size, exif, memory};
use crate::error::{Error, Result};

enum Colours {
    /// Grey or RGB, with or without alpha.
    Direct,
    Palette(Box<[Rgb; 256]>),
    Cmyk,
    YCbCr,
}

struct Tiff<'a> {
    decoder: Decoder<Cursor<Cow<'a, [u8]>>>,
    layout: BufferLayoutPreference,
    colours: Colours,
    samples: usize,
    bits: usize,
    size: Size,
}

pub(super) fn open<'a>(bytes: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    check_entry_counts(bytes)?;
    let relabelled = palette_relabelled_as_grey(bytes)?;
    let has_palette = relabelled.is_some();
    // The default limit on a strip would refuse large files that are stored as one.
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = limits.intermediate_buffer_size.max(bytes.len());
    let file = Cursor::new(relabelled.map_or(Cow::Borrowed(bytes), Cow::Owned));
    let mut decoder = Decoder::new(file).map_err(translate)?.with_limits(limits);
    let (width, height) = decoder.dimensions().map_err(translate)?;
    let (width, height) = (width as usize, height as usize);
    options.check_size(Format::Tiff, 1, height, width)?;
    // A tile is decompressed whole, however little of it lies inside the picture.
    let (tile_width, tile_height) = decoder.chunk_dimensions();
    options.check_size(Format::Tiff, 1, height.min(tile_height as usize), tile_width as usize)?;

    let colour_type = decoder.colortype().map_err(translate)?;
    let (colours, samples) = match colour_type {
        ColorType::Gray(1 | 2 | 4 | 8) if has_palette => {
            (Colours::Palette(palette(&decoder.get_tag_u16_vec(Tag::ColorMap).map_err(translate)?)), 1)
        }
        _ if has_palette => return Err(Format::Tiff.unsupported("a palette with alpha or more than 8 bits")),
        ColorType::Gray(1 | 2 | 4 | 8 | 16) => (Colours::Direct, 1),
        ColorType::GrayA(8 | 16) | ColorType::Multiband { bit_depth: 8 | 16, num_samples: 2 } => {
            (Colours::Direct, 2)
        }
        ColorType::RGB(8 | 16) => (Colours::Direct, 3),
        ColorType::RGBA(8 | 16) => (Colours::Direct, 4),
        ColorType::CMYK(8 | 16) => (Colours::Cmyk, 4),
        ColorType::YCbCr(8) => (Colours::YCbCr, 3),
        other => return Err(Format::Tiff.unsupported(format_args!("colour type {other:?}"))),
    };
    let layout = decoder.image_buffer_layout().map_err(translate)?;
    if layout.sample_format != SampleFormat::Uint {
        return Err(Format::Tiff.unsupported("signed or floating-point samples"));
    }
    let stored_channels = if matches!(colours, Colours::Direct) { samples } else { 3 };
    let size = Size { frames: 1, height, width, channels: options.channels_or(stored_channels) };
    let tiff = Tiff { decoder, layout, colours, samples, bits: colour_type.bit_depth().into(), size };
    let orientation = Orientation::from_exif(Some(bytes));
    Ok(Opened { size, orientation, decode: Box::new(move |out| tiff.decode(out)) })
}

impl Tiff<'_> {
    fn decode(mut self, out: &mut [u8]) -> Result<()> {
        let Size { width, channels, .. } = self.size;
        let mut stored = memory::zeroed(self.layout.complete_len)?;
        self.decoder.read_image_bytes(&mut stored).map_err(translate)?;
        let mut row = memory::zeroed(width * self.samples)?;
        let mut rgb = memory::zeroed(width * 3)?;
        for (y, out_row) in out.chunks_exact_mut(width * channels).enumerate() {
            self.gather_row(&stored, y, &mut row);
            match &self.colours {
                Colours::Direct => {
                    pixels::convert(&row, self.samples, out_row, channels);
                    continue;
                }
                Colours::Palette(palette) => {
                    pixels::map(&row, &mut rgb, |[index]| palette[usize::from(index)])
                }
                Colours::Cmyk => pixels::map(&row, &mut rgb, pixels::cmyk_to_rgb),
                Colours::YCbCr => pixels::map(&row, &mut rgb, pixels::ycbcr_to_rgb),
            }
            pixels::convert(&rgb, 3, out_row, channels);
        }
        Ok(())
    }

    /// Interleaves a row's planes, at one byte a sample.
    fn gather_row(&self, stored: &[u8], y: usize, row: &mut [u8]) {
        let planes = self.layout.planes.min(self.samples);
        let row_len = self.layout.len / self.size.height;
        for (plane, data) in stored.chunks_exact(self.layout.len).take(planes).enumerate() {
            let source = &data[y * row_len..][..row_len];
            let samples = row[plane..].iter_mut().step_by(planes);
            match self.bits {
                8 => samples.zip(source).for_each(|(sample, &byte)| *sample = byte),
                16 => samples
                    .zip(source.as_chunks().0)
                    .for_each(|(sample, &pair)| *sample = (u16::from_ne_bytes(pair) >> 8) as u8),
                bits => {
                    let step =
                        if matches!(self.colours, Colours::Direct) { 255 / ((1 << bits) - 1) } else { 1 };
                    samples
                        .enumerate()
                        .for_each(|(x, sample)| *sample = pixels::unpack(source, bits, x) * step);
                }
            }
        }
    }
}

/// The decoder reserves room for as many values as an entry claims. It never reads private tags.
fn check_entry_counts(bytes: &[u8]) -> Result<()> {
    const FIRST_PRIVATE_TAG: u16 = 0x8000;

    let mut entries = exif::entries(bytes).ok_or_else(|| Format::Tiff.cut_off())?;
    match entries.find(|entry| entry.tag < FIRST_PRIVATE_TAG && entry.count > bytes.len() as u64) {
        Some(entry) => Err(Format::Tiff.corrupt(format_args!("tag {} is longer than the file", entry.tag))),
        None => Ok(()),
    }
}

/// The decoder refuses a palette image, but reads its indices from a copy that calls them grey levels.
fn palette_relabelled_as_grey(bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    const BLACK_IS_ZERO: u16 = 1;
    const PALETTE: u16 = 3;

    let tag = exif::find(bytes, Tag::PhotometricInterpretation.to_u16());
    let Some(exif::Entry { short: Some(PALETTE), value_offset, .. }) = tag else { return Ok(None) };
    let mut copy = memory::copy(bytes)?;
    let label =
        if bytes.starts_with(b"MM") { BLACK_IS_ZERO.to_be_bytes() } else { BLACK_IS_ZERO.to_le_bytes() };
    copy[value_offset..][..2].copy_from_slice(&label);
    Ok(Some(copy))
}

/// A colour map holds all the reds, then the greens, then the blues.
fn palette(colour_map: &[u16]) -> Box<[Rgb; 256]> {
    let count = colour_map.len() / 3;
    let colour = |index| [0, 1, 2].map(|channel| (colour_map[channel * count + index] >> 8) as u8);
    Box::new(pixels::palette((0..count).map(colour)))
}

fn translate(error: TiffError) -> Error {
    match error {
        TiffError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof => Format::Tiff.cut_off(),
        TiffError::UnsupportedError(feature) => Format::Tiff.unsupported(feature),
        other => Format::Tiff.corrupt(other),
    }
}
