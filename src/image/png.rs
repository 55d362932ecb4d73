//! PNG, through the `png` crate. An APNG gives its default image.

use std::io::Cursor;

use png::{ColorType, Decoder, DecodingError, Info, Reader, Transformations};

use super::pixels::{self, Rgb};
use super::{Format, Opened, Options, Orientation, Size, memory};
use crate::error::{Code, Error, Result};

pub(super) fn open<'a>(bytes: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    let mut decoder = Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(Transformations::EXPAND | Transformations::STRIP_16);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(translate)?;
    let (height, width) = (header.height as usize, header.width as usize);
    options.check_size(Format::Png, 1, height, width)?;

    let reader = decoder.read_info().map_err(translate)?;
    let info = reader.info();
    // A palette's transparency makes an alpha channel. A colour key does so only on request.
    let stored = match info.color_type {
        ColorType::Indexed => reader.output_color_type().0,
        direct => direct,
    };
    let size = Size { frames: 1, height, width, channels: options.channels_or(stored.samples()) };
    let orientation = Orientation::from_exif(info.exif_metadata.as_deref());
    Ok(Opened { size, orientation, decode: Box::new(move |out| decode(reader, size, out)) })
}

fn decode(mut reader: Reader<Cursor<&[u8]>>, size: Size, out: &mut [u8]) -> Result<()> {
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
    }
    reader.finish().map_err(translate)
}

/// Where a file states its gamma, libpng mixes grey in linear light, through tables of 8 bits.
struct LinearLight {
    decode: [u8; 256],
    encode: [u8; 256],
}

impl LinearLight {
    fn of(info: &Info<'_>) -> Option<Self> {
        let gamma = f64::from(info.gamma()?.into_value());
        let table = |exponent: f64| {
            std::array::from_fn(|level| (255.0 * (level as f64 / 255.0).powf(exponent)).round() as u8)
        };
        let is_significant = gamma > 0.0 && (gamma - 1.0).abs() > 0.05;
        is_significant.then(|| Self { decode: table(gamma.recip()), encode: table(gamma) })
    }

    fn grey(&self, colour: Rgb) -> u8 {
        if colour == [colour[0]; 3] {
            return colour[0];
        }
        let sum = pixels::weighted_sum(colour.map(|level| self.decode[usize::from(level)]));
        self.encode[((sum + (1 << 14)) >> 15) as usize]
    }
}

fn translate(error: DecodingError) -> Error {
    match error {
        DecodingError::IoError(_) => Format::Png.cut_off(),
        DecodingError::LimitsExceeded => {
            Error::new(Code::ImageTooLarge, "The PNG file has a row or a metadata chunk of more than 64 MiB")
        }
        other => Format::Png.corrupt(other),
    }
}
