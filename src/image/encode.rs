//! Pixels to JPEG and PNG files.

use std::fmt::Display;
use std::io::{self, Write};

use jpeg_encoder::{ChromaSubsamplingMethod, PixelDensity, PixelDensityUnit, SamplingFactor};
use png::{DeflateCompression, Filter};

use super::memory;
use crate::error::{Code, Error, Result, bail, ensure};

#[derive(Clone, Copy, Debug)]
pub enum DensityUnit {
    Inch,
    Centimetre,
}

#[derive(Clone, Debug)]
pub struct JpegEncoding {
    /// From 0 to 100.
    pub quality: u8,
    pub progressive: bool,
    /// Fits the Huffman tables to the image.
    pub optimize_size: bool,
    /// 4:2:0 instead of 4:4:4.
    pub chroma_downsampling: bool,
    pub density_unit: DensityUnit,
    pub density: (u16, u16),
    /// An XMP packet, or nothing.
    pub xmp: String,
}

const XMP_NAMESPACE: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";
/// What a JPEG segment's 16-bit length leaves for the packet.
const MAX_XMP_LEN: usize = u16::MAX as usize - 2 - XMP_NAMESPACE.len();

/// `shape` is `[height, width, channels]`.
pub fn encode_jpeg(pixels: &[u8], shape: [usize; 3], encoding: &JpegEncoding) -> Result<Vec<u8>> {
    // The format allows 65535, but libjpeg reads no more than this.
    check_shape(pixels, shape, 65500)?;
    let [height, width, channels] = shape;
    let colour_type = match channels {
        1 => jpeg_encoder::ColorType::Luma,
        3 => jpeg_encoder::ColorType::Rgb,
        _ => bail!(Shape, "A JPEG has 1 or 3 channels, but the image has shape {shape:?}"),
    };
    let JpegEncoding { quality, progressive, optimize_size, density, ref xmp, .. } = *encoding;
    ensure!(quality <= 100, InvalidArgument, "`quality` must be from 0 to 100 but got {quality}");
    ensure!(xmp.len() <= MAX_XMP_LEN, InvalidArgument, "`xmpMetadata` is longer than {MAX_XMP_LEN} bytes");
    if progressive || optimize_size {
        // These hold the whole image, as planes and as 16-bit coefficients.
        memory::check_available(pixels.len() * 3)?;
    }

    let mut file = Sink::default();
    let mut encoder = jpeg_encoder::Encoder::new(&mut file, quality.max(1));
    let subsamples = encoding.chroma_downsampling && channels == 3;
    encoder.set_sampling_factor(if subsamples { SamplingFactor::R_4_2_0 } else { SamplingFactor::R_4_4_4 });
    encoder.set_chroma_subsampling_method(ChromaSubsamplingMethod::Average);
    encoder.set_progressive(progressive);
    encoder.set_optimized_huffman_tables(optimize_size);
    let unit = match encoding.density_unit {
        DensityUnit::Inch => PixelDensityUnit::Inches,
        DensityUnit::Centimetre => PixelDensityUnit::Centimeters,
    };
    encoder.set_density(PixelDensity { density, unit });
    let mut outcome = Ok(());
    if !xmp.is_empty() {
        outcome = encoder.add_app_segment(1, [XMP_NAMESPACE, xmp.as_bytes()].concat());
    }
    let outcome = outcome.and_then(|()| encoder.encode(pixels, width as u16, height as u16, colour_type));
    file.finish(outcome)
}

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
        1..=9 => (DeflateCompression::Level(compression as u8), Filter::Adaptive),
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

fn check_shape(pixels: &[u8], shape: [usize; 3], max_side: usize) -> Result<()> {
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
