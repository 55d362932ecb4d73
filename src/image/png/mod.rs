//! PNG, through the `png` crate. An APNG gives its default image, unless frames are asked for.

mod animation;
mod chunks;

use png::{BitDepth, ColorType, DecodeOptions, Decoder, DecodingError, Info, Reader, Transformations};

use super::abort::AbortableReader;
use super::animation::{Patch, composite};
use super::format::Format;
use super::memory;
use super::opened::Opened;
use super::options::{DecodeMode, Options};
use super::orientation::Orientation;
use super::panics::contain_panic;
use super::pixels::{self, Area, Rgb};
use super::size::Size;
use crate::error::{Code, Error, Result};
use chunks::Essentials;

struct Png {
    reader: Reader<AbortableReader>,
    size: Size,
    is_cut_off: bool,
}

pub(super) fn open<'a>(bytes: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    let needed = if options.mode == DecodeMode::Headers { chunks::headers(bytes) } else { bytes };
    let png = Png::open(needed, options, Transformations::EXPAND | Transformations::STRIP_16)?;
    let orientation = Orientation::from_exif(chunks::exif(bytes));
    let Size { height, width, .. } = png.size;
    let frames =
        options.extras.frames.map(|_| animation::frames(bytes, Area { left: 0, top: 0, width, height }));
    let Some(mut frames) = frames.filter(|frames| frames.len() > 1) else {
        let has_alpha = png.reader.output_color_type().0.samples().is_multiple_of(2);
        return Ok(Opened {
            size: png.size,
            orientation,
            has_alpha,
            decode: Box::new(move |out| png.decode(out)),
        });
    };
    let selection = options.selection(frames.len());
    frames.truncate(selection.span);
    options.check_size(Format::Png, selection.count, height, width)?;
    if !frames.iter().all(|frame| frame.area().fits(width, height)) {
        return Err(Format::Png.corrupt("a frame does not fit the canvas"));
    }
    options.check_work(Format::Png, frames.iter().map(|frame| frame.area().len()))?;
    let (size, abort) = (Size { frames: selection.count, ..png.size }, options.extras.abort.clone());
    let decode = Box::new(move |out: &mut [u8]| composite(&frames, selection, size, &abort, out));
    Ok(Opened { size, orientation, has_alpha: true, decode })
}

pub(super) fn frame_count(bytes: &[u8]) -> usize {
    animation::frames(bytes, Area::default()).len()
}

/// The samples of a PNG that has 16 bits for each, in the shape that [`super::probe`] gives. Otherwise `None`.
pub fn decode_deep(bytes: &[u8], options: &Options) -> Result<Option<Vec<u16>>> {
    if Format::of(bytes)? != Format::Png {
        return Ok(None);
    }
    contain_panic(Format::Png, || {
        let png = Png::open(bytes, options, Transformations::EXPAND)?;
        (png.reader.info().bit_depth == BitDepth::Sixteen).then(|| png.decode_deep()).transpose()
    })
}

impl Png {
    fn open(bytes: &[u8], options: &Options, transformations: Transformations) -> Result<Self> {
        let Essentials { file, is_suspect, is_cut_off } = Essentials::of(bytes)?;
        let translate = |error| translate(error, is_cut_off);
        let mut checks = DecodeOptions::default();
        checks.set_ignore_crc(true);
        checks.set_ignore_adler32(!is_suspect);
        let mut decoder = Decoder::new_with_options(options.extras.abort.reader(file), checks);
        decoder.set_transformations(transformations);
        let header = decoder.read_header_info().map_err(translate)?;
        let (height, width) = (header.height as usize, header.width as usize);
        options.check_size(Format::Png, 1, height, width)?;

        let reader = decoder.read_info().map_err(translate)?;
        // A palette's transparency makes an alpha channel. A colour key does so only on request.
        let stored = match reader.info().color_type {
            ColorType::Indexed => reader.output_color_type().0,
            direct => direct,
        };
        let size = Size { frames: 1, height, width, channels: options.channels_or(stored.samples()) };
        Ok(Self { reader, size, is_cut_off })
    }

    fn decode(self, out: &mut [u8]) -> Result<()> {
        let Self { mut reader, size, is_cut_off } = self;
        let translate = |error| translate(error, is_cut_off);
        let decoded_channels = reader.output_color_type().0.samples();
        let linear_light = LinearLight::of(reader.info());
        let convert = |source: &[u8], out: &mut [u8]| match (&linear_light, decoded_channels, size.channels) {
            (Some(light), 3, 1) => pixels::map(source, out, |rgb| [light.grey(rgb)]),
            (Some(light), 4, 1) => pixels::map(source, out, |[r, g, b, _]| [light.grey([r, g, b])]),
            (_, from, to) => pixels::convert(source, from, out, to),
        };
        if decoded_channels == size.channels {
            reader.next_frame(out).map_err(translate)?;
        } else if reader.info().interlaced {
            let mut whole = memory::zeroed(size.height * size.width * decoded_channels)?;
            reader.next_frame(&mut whole).map_err(translate)?;
            convert(&whole, out);
        } else {
            for converted in out.chunks_exact_mut(size.width * size.channels) {
                let row = reader.next_row().map_err(translate)?.ok_or_else(|| Format::Png.cut_off())?;
                convert(row.data(), converted);
            }
            // This reads on to zlib's checksum.
            reader.next_row().map_err(translate)?;
        }
        Ok(())
    }

    fn decode_deep(mut self) -> Result<Vec<u16>> {
        let Size { height, width, channels, .. } = self.size;
        let stored = self.reader.output_color_type().0.samples();
        let mut samples: Vec<[u8; 2]> = memory::zeroed_as(height * width * stored)?;
        self.reader
            .next_frame(samples.as_flattened_mut())
            .map_err(|error| translate(error, self.is_cut_off))?;
        let gamma = significant_gamma(self.reader.info());
        let mut out = memory::zeroed_as(height * width * channels)?;
        for (pixel, converted) in samples.chunks_exact(stored).zip(out.chunks_exact_mut(channels)) {
            let sample = |at: usize| u16::from_be_bytes(pixel[at]);
            let [red, green, blue] = if stored < 3 { [sample(0); 3] } else { [0, 1, 2].map(sample) };
            let alpha = if stored.is_multiple_of(2) { sample(stored - 1) } else { u16::MAX };
            match channels {
                1 => converted[0] = deep_grey([red, green, blue], gamma),
                2 => converted.copy_from_slice(&[red, alpha]),
                _ => converted.copy_from_slice(&[red, green, blue, alpha][..channels]),
            }
        }
        Ok(out)
    }
}

fn significant_gamma(info: &Info<'_>) -> Option<f64> {
    let gamma = f64::from(info.gamma()?.into_value());
    (gamma > 0.0 && (gamma - 1.0).abs() > 0.05).then_some(gamma)
}

fn deep_grey(colour: [u16; 3], gamma: Option<f64>) -> u16 {
    let curve =
        |level: u16, exponent: f64| (65535.0 * (f64::from(level) / 65535.0).powf(exponent)).round() as u16;
    let mix = |colour| ((pixels::weighted_sum(colour) + (1 << 14)) >> 15) as u16;
    match gamma.filter(|_| colour != [colour[0]; 3]) {
        Some(gamma) => curve(mix(colour.map(|level| curve(level, gamma.recip()))), gamma),
        None => mix(colour),
    }
}

/// Where a file states its gamma, libpng mixes grey in linear light, through tables of 8 bits.
struct LinearLight {
    decode: [u8; 256],
    encode: [u8; 256],
}

impl LinearLight {
    fn of(info: &Info<'_>) -> Option<Self> {
        let gamma = significant_gamma(info)?;
        let table = |exponent: f64| {
            std::array::from_fn(|level| (255.0 * (level as f64 / 255.0).powf(exponent)).round() as u8)
        };
        Some(Self { decode: table(gamma.recip()), encode: table(gamma) })
    }

    fn grey(&self, colour: Rgb) -> u8 {
        if colour == [colour[0]; 3] {
            return colour[0];
        }
        let sum = pixels::weighted_sum(colour.map(|level| self.decode[usize::from(level)]));
        self.encode[((sum + (1 << 14)) >> 15) as usize]
    }
}

fn translate(error: DecodingError, is_cut_off: bool) -> Error {
    match error {
        DecodingError::LimitsExceeded => {
            Error::new(Code::ImageTooLarge, "The PNG file has a row of more than 64 MiB")
        }
        _ if is_cut_off => Format::Png.cut_off(),
        other => Format::Png.corrupt(other),
    }
}
