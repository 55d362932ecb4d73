//! Pixels to a PNG file, and the checks that the JPEG encoder shares.

use std::fmt::Display;
use std::io::{self, Write};

use png::{DeflateCompression, Filter};

use super::memory;
use crate::error::{Code, Error, Result, bail, ensure};

/// `shape` is `[height, width, channels]`, and `compression` is zlib's level, or -1 for its default.
pub fn encode_png(pixels: &[u8], shape: [usize; 3], compression: i32) -> Result<Vec<u8>> {
    check_shape(pixels, shape, i32::MAX as usize)?;
    let [height, width, channels] = shape;
    let colour_type = match channels {
        1 => png::ColorType::Grayscale,
        2 => png::ColorType::GrayscaleAlpha,
        3 => png::ColorType::Rgb,
        4 => png::ColorType::Rgba,
        _ => bail!(Shape, "A PNG has 1 to 4 channels, but the image has shape {shape:?}"),
    };
    let (deflate, filter) = match compression {
        -1 => (DeflateCompression::Level(6), Filter::Adaptive),
        0 => (DeflateCompression::NoCompression, Filter::NoFilter),
        // This library's level 1 has no Huffman codes of its own, and its level 2 is what zlib calls 1.
        1..=9 => (DeflateCompression::Level(compression.max(2) as u8), Filter::Adaptive),
        _ => bail!(InvalidArgument, "`compression` must be from -1 to 9 but got {compression}"),
    };
    // The encoder holds a few rows while it chooses a filter.
    memory::check_available(width * channels * 4)?;

    let mut file = Sink::default();
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(colour_type);
    encoder.set_deflate_compression(deflate);
    encoder.set_filter(filter);
    let outcome = encoder.write_header().and_then(|mut writer| {
        let mut stream = writer.stream_writer_with_size(1 << 16)?;
        stream.write_all(pixels)?;
        stream.finish()?;
        writer.finish()
    });
    file.finish(outcome)
}

pub(super) fn check_shape(pixels: &[u8], shape: [usize; 3], max_side: usize) -> Result<()> {
    ensure!(
        shape[..2].iter().all(|side| (1..=max_side).contains(side)),
        Shape,
        "The height and the width must be from 1 to {max_side}, but the image has shape {shape:?}"
    );
    let len = shape.into_iter().try_fold(1, usize::checked_mul);
    ensure!(len == Some(pixels.len()), Shape, "{} samples do not fill shape {shape:?}", pixels.len());
    Ok(())
}

/// A growing file that reports a failed allocation.
#[derive(Default)]
struct Sink {
    bytes: Vec<u8>,
    is_exhausted: bool,
}

impl Sink {
    fn finish(self, outcome: std::result::Result<(), impl Display>) -> Result<Vec<u8>> {
        match outcome {
            _ if self.is_exhausted => Err(memory::exhausted(self.bytes.len() * 2)),
            Ok(()) => Ok(self.bytes),
            Err(cause) => Err(Error::new(Code::Internal, format!("the encoder failed: {cause}"))),
        }
    }
}

impl Write for Sink {
    #[inline]
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if self.bytes.try_reserve(data.len()).is_err() {
            self.is_exhausted = true;
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.bytes.extend_from_slice(data);
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
