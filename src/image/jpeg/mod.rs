//! JPEG. A sound file is decoded in one pass, straight into the caller's buffer.
//!
//! `zune-jpeg` reads every kind. The commonest kind has two quicker ways to the same pixels, `baseline` and `eighth`.

mod baseline;
mod eighth;
pub mod encoder;
mod huffman;
mod mend;
mod progress;
mod restarts;
mod scan;
mod segments;
#[cfg(test)]
mod tests;
mod thirds;
mod zune;

use fearless_simd::Level;
use zune_jpeg::ScanlineReadStatus;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::{DecoderOptions, JpegScale};

use super::abort::Abort;
use super::format::Format;
use super::opened::Opened;
use super::options::{JpegOptions, Options};
use super::orientation::Orientation;
use super::size::{Samples, Size};
use super::{memory, pixels};
use crate::error::{Code, Error, Result, ensure};
use crate::kernels::Cpu;
use crate::parallel::Threads;
use mend::Mended;
use segments::{START_OF_SCAN, segments};
use zune::{Decoder, abortable_decoder, decoder};

/// The value of a sample whose coefficients are all missing.
const NEUTRAL: u8 = 128;

/// The order in which a block's coefficients are stored, as places in its rows.
const ZIGZAG: [u8; 64] = [
    0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4, 5, 12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6, 7,
    14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39,
    46, 53, 60, 61, 54, 47, 55, 62, 63,
];

#[derive(Clone, Copy, PartialEq)]
enum Tolerance {
    Strict,
    Lenient,
}

struct Jpeg<'a> {
    file: Mended<'a>,
    stored: ColorSpace,
    size: Size,
    options: JpegOptions,
    threads: Threads,
    abort: Abort,
}

pub(super) fn open<'a>(bytes: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    ensure!(options.channels != 4, InvalidArgument, "JPEG does not support 4 channels");
    let headers = segments(bytes).take_while(|segment| segment.marker != START_OF_SCAN);
    let orientation = Orientation::from_exif(headers.filter_map(|segment| segment.exif()));
    let file = mend(bytes)?;
    let ([height, width], stored) = read_headers(&file)?;
    options.check_size(Format::Jpeg, 1, height, width)?;

    let channels = options.channels_or(stored.num_components().min(3));
    match stored {
        ColorSpace::Luma | ColorSpace::YCbCr | ColorSpace::RGB => {}
        ColorSpace::CMYK | ColorSpace::YCCK => {
            ensure!(channels == 3, InvalidArgument, "A CMYK JPEG can only be decoded to 3 channels");
        }
        other => return Err(Format::Jpeg.unsupported(format_args!("{} components", other.num_components()))),
    }
    // A lossless file has no frequencies to leave out.
    let min_side =
        options.extras.min_side.filter(|_| file.progress.is_sequential || file.progress.is_progressive);
    let ratio = min_side.map_or(options.jpeg.ratio, |min_side| {
        [8, 4, 2].into_iter().find(|&ratio| height.min(width).div_ceil(ratio) >= min_side).unwrap_or(1)
    });
    let size = Size { frames: 1, height: height.div_ceil(ratio), width: width.div_ceil(ratio), channels };
    let (threads, abort) = (options.threads.clone(), options.extras.abort.clone());
    let jpeg = Jpeg { file, stored, size, options: JpegOptions { ratio, ..options.jpeg }, threads, abort };
    Ok(Opened { size, orientation, has_alpha: false, decode: Box::new(move |out| jpeg.decode(out)) })
}

/// The samples of a JPEG inside a TIFF, which says for itself what they mean.
pub(super) fn stored_samples(bytes: &[u8], max_pixels: usize) -> Result<Samples> {
    let file = mend(bytes)?;
    let ([height, width], stored) = read_headers(&file)?;
    let size = Size { frames: 1, height, width, channels: stored.num_components() };
    let mut samples = Samples::zeroed(size, max_pixels)?;
    let settings =
        DecoderOptions::default().jpeg_set_out_colorspace(stored).set_strict_mode(!file.had_end_marker);
    decoder(&file.bytes, settings).decode_into(&mut samples.bytes).map_err(translate)?;
    Ok(samples)
}

fn mend(bytes: &[u8]) -> Result<Mended<'_>> {
    Mended::new(
        bytes,
        decoder(bytes, DecoderOptions::default().set_strict_mode(true)).decode_headers().is_ok(),
    )
}

/// The height and width, and the colours as they are stored.
fn read_headers(file: &Mended) -> Result<([usize; 2], ColorSpace)> {
    if file.progress.is_sampled_in_thirds() {
        let stored = if file.progress.component_count() == 1 { ColorSpace::Luma } else { ColorSpace::YCbCr };
        return Ok((file.progress.sides, stored));
    }
    let mut headers = decoder(&file.bytes, DecoderOptions::default());
    headers
        .decode_headers()
        .map_err(|error| if file.had_end_marker { translate(error) } else { Format::Jpeg.cut_off() })?;
    let (width, height) = headers.dimensions().unwrap_or_default();
    Ok(([height, width], headers.input_colorspace().unwrap_or(ColorSpace::Unknown)))
}

impl Jpeg<'_> {
    /// A strict pass comes first, as only its success shows that all of `out` is written.
    fn decode(&self, out: &mut [u8]) -> Result<()> {
        let Mended { ref bytes, had_end_marker, ref progress, .. } = self.file;
        if progress.is_sampled_in_thirds() {
            // Its decoder takes an end marker for leave to make up the rest.
            let bytes =
                if self.options.recover_truncated { bytes } else { self.file.without_added_end_marker() };
            return thirds::decode(bytes, progress.sides, self.options.ratio, self.size, out);
        }
        if had_end_marker || progress.is_complete() {
            match self.decode_pass(bytes, Tolerance::Strict, out) {
                Ok(()) if had_end_marker || self.last_scan_is_whole(out)? => return Ok(()),
                Err(error) if error.code != Code::ImageCorrupt => return Err(error),
                _ => {}
            }
        }
        let mut kept_rows = self.size.height;
        if !had_end_marker && !self.options.recover_truncated {
            let wanted = self.options.acceptable_fraction;
            let fraction = if wanted < 1.0 { self.fraction_of_rows_present()? } else { 0.0 };
            if fraction == 0.0 || fraction < wanted {
                return Err(Format::Jpeg.cut_off());
            }
            kept_rows = (fraction * self.size.height as f64).round() as usize;
        }
        out.fill(NEUTRAL);
        self.decode_pass(bytes, Tolerance::Lenient, out)?;
        // TensorFlow leaves the rows black that it accepts as missing without recovering them.
        out[kept_rows * self.size.width * self.size.channels..].fill(0);
        Ok(())
    }

    /// Even a strict pass pads a short progressive scan with zeros. Padding with ones then changes the picture.
    fn last_scan_is_whole(&self, decoded: &[u8]) -> Result<bool> {
        if !self.file.progress.is_progressive {
            return Ok(true);
        }
        let mut again = memory::zeroed(decoded.len())?;
        match self.decode_pass(&self.file.padded_with_ones()?, Tolerance::Strict, &mut again) {
            Err(error) if error.code == Code::ImageCorrupt => Ok(false),
            outcome => outcome.map(|()| again == decoded),
        }
    }

    fn decode_pass(&self, bytes: &[u8], tolerance: Tolerance, out: &mut [u8]) -> Result<()> {
        let scale = match self.options.ratio {
            2 => Some(JpegScale::Half),
            4 => Some(JpegScale::Quarter),
            8 => Some(JpegScale::Eighth),
            _ => None,
        };
        let strict = tolerance == Tolerance::Strict;
        let settings = DecoderOptions::default().set_strict_mode(strict).jpeg_set_scale(scale);
        let decoder_to =
            |colours| abortable_decoder(bytes, settings.jpeg_set_out_colorspace(colours), &self.abort);
        let stored_samples = || {
            let mut samples =
                memory::zeroed(self.size.height * self.size.width * self.stored.num_components())?;
            decoder_to(self.stored).decode_into(&mut samples).map_err(translate).map(|()| samples)
        };
        if strict && self.decode_quickly(bytes, out).is_some() {
            return Ok(());
        }
        match (self.stored, self.size.channels) {
            (ColorSpace::RGB, 1) => pixels::convert(&stored_samples()?, 3, out, 1),
            // The decoder assumes Adobe's inverted inks.
            (ColorSpace::CMYK, _) if !self.file.has_adobe_marker => {
                pixels::map(&stored_samples()?, out, pixels::cmyk_to_rgb);
            }
            (ColorSpace::YCbCr, 3) if !self.options.fancy_upscaling && scale.is_none() => {
                decode_with_repeated_chroma(decoder_to(ColorSpace::RGB), self.size.width, out)?;
            }
            (_, 1) => decoder_to(ColorSpace::Luma).decode_into(out).map_err(translate)?,
            _ => decoder_to(ColorSpace::RGB).decode_into(out).map_err(translate)?,
        }
        Ok(())
    }

    /// `None` if the file is damaged or of another kind, and `out` is then unfinished.
    fn decode_quickly(&self, bytes: &[u8], out: &mut [u8]) -> Option<()> {
        let (width, out) = (self.size.width, out.as_chunks_mut().0);
        match self.options.ratio {
            _ if (self.stored, self.size.channels) != (ColorSpace::YCbCr, 3) => None,
            1 if self.options.fancy_upscaling => baseline::decode(
                bytes,
                width,
                &Cpu::new(Level::new(), self.threads.clone()),
                &self.abort,
                out,
            ),
            8 => eighth::decode(bytes, width, &self.abort, out),
            _ => None,
        }
    }

    /// A progressive file has no finished row before its last scan ends.
    fn fraction_of_rows_present(&self) -> Result<f64> {
        let mut decoder = decoder(self.file.without_added_end_marker(), DecoderOptions::default());
        decoder.set_incremental_mode(true);
        decoder.decode_headers().map_err(translate)?;
        let (width, height) = decoder.dimensions().unwrap_or_default();
        let mut row = memory::zeroed(width * 3)?;
        let mut scanlines = decoder.scanline_output();
        while let Ok(ScanlineReadStatus::RowsProcessed { rows: 1.. }) =
            scanlines.read_scanlines(&mut row, width * 3)
        {}
        Ok(scanlines.output_scanline() as f64 / height as f64)
    }
}

/// The decoder always interpolates chroma, so this starts from its raw planes.
fn decode_with_repeated_chroma(mut decoder: Decoder<'_>, width: usize, out: &mut [u8]) -> Result<()> {
    decoder.decode_headers().map_err(translate)?;
    let Some([luma, cb, cr, ..]) = decoder.raw_output().layout() else {
        // A lossless file has no planes.
        return decoder.decode_into(out).map_err(translate);
    };
    let layouts = [luma, cb, cr];
    let mut planes =
        layouts.iter().map(|plane| memory::zeroed(plane.byte_size)).collect::<Result<Vec<_>>>()?;
    let mut slices: Vec<_> = planes.iter_mut().map(Vec::as_mut_slice).collect();
    decoder.raw_output().decode_into_planes(&mut slices).map_err(translate)?;

    let finest_x = layouts.iter().fold(1, |finest, plane| plane.horizontal_sampling_factor.max(finest));
    let finest_y = layouts.iter().fold(1, |finest, plane| plane.vertical_sampling_factor.max(finest));
    for (y, row) in out.as_chunks_mut::<3>().0.chunks_exact_mut(width).enumerate() {
        for (component, (layout, plane)) in layouts.iter().zip(&planes).enumerate() {
            let samples = &plane[y * layout.vertical_sampling_factor / finest_y * layout.stride..];
            for (run, &sample) in row.chunks_mut(finest_x / layout.horizontal_sampling_factor).zip(samples) {
                run.iter_mut().for_each(|pixel| pixel[component] = sample);
            }
        }
        row.iter_mut().for_each(|pixel| *pixel = pixels::ycbcr_to_rgb(*pixel));
    }
    Ok(())
}

fn translate(error: DecodeErrors) -> Error {
    match error {
        DecodeErrors::Cancelled => Error::new(Code::Aborted, "The decode was aborted"),
        DecodeErrors::Unsupported(scheme) => Format::Jpeg.unsupported(format_args!("{scheme:?}")),
        // The decoder has no variant of its own for this.
        DecodeErrors::FormatStatic(reason) if reason.starts_with("Could not allocate") => {
            Error::new(Code::OutOfMemory, format!("JPEG decoder: {reason}"))
        }
        DecodeErrors::FormatStatic(reason) => Format::Jpeg.corrupt(reason),
        DecodeErrors::Format(reason) => Format::Jpeg.corrupt(reason),
        other => Format::Jpeg.corrupt(other.to_string().trim_end()),
    }
}
