//! A JPEG that samples a component three times across. `zune-jpeg` refuses it, so `jpeg-decoder` decodes it.

use jpeg_decoder::{Decoder, PixelFormat};

use crate::error::Result;
use crate::image::format::Format;
use crate::image::size::Size;
use crate::image::{memory, pixels};

/// Its coefficients, planes and result.
const WORKING_BYTES_PER_PIXEL: usize = 16;

/// `size` is what is left of `[height, width]` at the ratio that was asked for.
pub fn decode(
    file: &[u8],
    [height, width]: [usize; 2],
    ratio: usize,
    size: Size,
    out: &mut [u8],
) -> Result<()> {
    memory::check_available(height * width * WORKING_BYTES_PER_PIXEL)?;
    let mut decoder = Decoder::new(file);
    let samples = decoder.decode().map_err(|error| Format::Jpeg.corrupt(error))?;
    let stored = match decoder.info().map(|info| info.pixel_format) {
        Some(PixelFormat::L8) => 1,
        Some(PixelFormat::RGB24) => 3,
        _ => return Err(Format::Jpeg.unsupported("CMYK or deep samples, sampled three times across")),
    };
    let mut row = memory::zeroed(size.width * stored)?;
    for (y, out) in out.chunks_exact_mut(size.width * size.channels).enumerate() {
        for (at, mean) in row.iter_mut().enumerate() {
            let span = |index: usize, side: usize| index * ratio..side.min((index + 1) * ratio);
            let (rows, columns) = (span(y, height), span(at / stored, width));
            let count = rows.len() * columns.len();
            let places =
                rows.flat_map(|y| columns.clone().map(move |x| (y * width + x) * stored + at % stored));
            *mean =
                ((places.map(|place| usize::from(samples[place])).sum::<usize>() + count / 2) / count) as u8;
        }
        pixels::convert(&row, stored, out, size.channels);
    }
    Ok(())
}
