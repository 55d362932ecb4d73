//! WebP, lossy, lossless or animated, through `image-webp`.

use std::io::Cursor;

use image_webp::{DecodingError, WebPDecoder};

use super::{Format, Opened, Options, Orientation, Size, memory, pixels};
use crate::error::{Error, Result};

/// An RGBA canvas, an RGBA frame, and the planes and transform data that the frame is made from.
const WORKING_BYTES_PER_PIXEL: usize = 12;

pub(super) fn open<'a>(bytes: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    let declared_len = bytes[4..].first_chunk().map_or(0, |len| u32::from_le_bytes(*len) as usize);
    let container = bytes[8..].get(..declared_len).ok_or_else(|| Format::WebP.cut_off())?;
    let contents = container.get(b"WEBP".len()..).unwrap_or_default();
    let decoder = WebPDecoder::new(Cursor::new(bytes)).map_err(translate)?;
    let (width, height) = decoder.dimensions();
    let (width, height) = (width as usize, height as usize);
    let frames = options.frames_of(if decoder.is_animated() { decoder.num_frames() as usize } else { 1 });
    options.check_size(Format::WebP, frames, height, width)?;
    // The decoder allocates for a lossy frame's own size, and only then compares it with the canvas.
    if lossy_frame_sizes(contents).any(|(across, down)| across > width || down > height) {
        return Err(Format::WebP.corrupt("a frame is larger than the canvas"));
    }

    let stored_channels = if decoder.has_alpha() { 4 } else { 3 };
    let size = Size { frames, height, width, channels: options.channels_or(stored_channels) };
    let exif = chunks(contents).find_map(|(name, data)| (name == b"EXIF").then_some(data));
    let decode = Box::new(move |out: &mut [u8]| decode(decoder, stored_channels, size, out));
    Ok(Opened { size, orientation: Orientation::from_exif(exif), decode })
}

fn decode(
    mut decoder: WebPDecoder<Cursor<&[u8]>>,
    stored_channels: usize,
    size: Size,
    out: &mut [u8],
) -> Result<()> {
    let area = size.height * size.width;
    let converts = stored_channels != size.channels;
    let mut unconverted = memory::zeroed(if converts { area * stored_channels } else { 0 })?;
    memory::check_available(area * WORKING_BYTES_PER_PIXEL)?;
    for frame in out.chunks_exact_mut(size.frame_bytes()) {
        let target = if converts { &mut unconverted[..] } else { &mut frame[..] };
        if decoder.is_animated() {
            decoder.read_frame(target).map_err(translate)?;
        } else {
            decoder.read_image(target).map_err(translate)?;
        }
        if converts {
            pixels::convert(&unconverted, stored_channels, frame, size.channels);
        }
    }
    Ok(())
}

/// The names and contents of RIFF chunks. The last one may be shorter than it claims.
fn chunks(mut rest: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    std::iter::from_fn(move || {
        let (name, after_name) = rest.split_first_chunk()?;
        let (len, after_len) = after_name.split_first_chunk()?;
        let (data, after) = after_len.split_at(after_len.len().min(u32::from_le_bytes(*len) as usize));
        rest = after.get(data.len() % 2..).unwrap_or_default();
        Some((name, data))
    })
}

fn lossy_frame_sizes(contents: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    const FRAME_HEADER_LEN: usize = 16;

    let bitstreams = chunks(contents).filter_map(|(name, data)| match name {
        b"VP8 " => Some(data),
        b"ANMF" => {
            let mut parts = chunks(data.get(FRAME_HEADER_LEN..)?);
            match parts.next()? {
                (b"VP8 ", bitstream) => Some(bitstream),
                // The decoder takes whatever follows alpha for the lossy data.
                (b"ALPH", _) => Some(parts.next()?.1),
                _ => None,
            }
        }
        _ => None,
    });
    bitstreams.filter_map(|data| {
        let side =
            |at: usize| Some(usize::from(u16::from_le_bytes(*data.get(at..)?.first_chunk()?) & 0x3fff));
        side(6).zip(side(8))
    })
}

fn translate(error: DecodingError) -> Error {
    Format::WebP.corrupt(error)
}
