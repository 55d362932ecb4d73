//! What a caller can ask of a decoder, and which requests are refused.

use super::abort::Abort;
use super::animation::Selection;
use super::format::Format;
use super::pixels::Rgb;
use crate::error::{Result, ensure};
use crate::parallel::Threads;

/// The function of `tf.node` that was called. They differ in the formats that they take and in rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeMode {
    /// `decodeImage`: any format. A GIF or an animation has a frame axis.
    Image,
    /// `decodeImage` without `expandAnimations`.
    FirstFrame,
    /// `decodeJpeg` and `decodePng`: anything but a BMP or an animation.
    Still,
    /// `decodeGif`: anything but a BMP, always with a frame axis.
    Gif,
    /// `decodeBmp`: only a BMP.
    Bmp,
    /// `probeImage`: nothing is decoded, so the pixels may be missing.
    Headers,
}

#[derive(Clone)]
pub struct Options {
    pub mode: DecodeMode,
    /// 1, 3 or 4, or 0 for as many as the file has. A GIF always gives 3.
    pub channels: usize,
    pub auto_orient: bool,
    /// The most pixels that a file may declare, over all the frames to be decoded.
    pub max_pixels: u64,
    pub jpeg: JpegOptions,
    pub extras: Extras,
    pub threads: Threads,
}

/// What only `decodeImageAsync` can ask for.
#[derive(Clone, Default)]
pub struct Extras {
    /// Allows a JPEG to be decoded at a smaller scale, as long as both sides keep this length.
    pub min_side: Option<usize>,
    /// The most frames or pages to take. The result then always has a frame axis.
    pub frames: Option<usize>,
    /// What shows through transparency.
    pub background: Option<Rgb>,
    pub abort: Abort,
}

#[derive(Clone, Copy, Debug)]
pub struct JpegOptions {
    /// Divides the width and the height: 1, 2, 4 or 8.
    pub ratio: usize,
    /// Interpolates subsampled chroma, instead of repeating it.
    pub fancy_upscaling: bool,
    pub recover_truncated: bool,
    /// The share of its rows that makes a cut-off file good enough.
    pub acceptable_fraction: f64,
}

impl Default for JpegOptions {
    fn default() -> Self {
        Self { ratio: 1, fancy_upscaling: true, recover_truncated: false, acceptable_fraction: 1.0 }
    }
}

impl Options {
    pub(super) fn unlimited(mode: DecodeMode, channels: usize) -> Self {
        let (jpeg, extras) = Default::default();
        Self {
            mode,
            channels,
            auto_orient: false,
            max_pixels: u64::MAX,
            jpeg,
            extras,
            threads: Threads::SERIAL,
        }
    }

    pub(super) fn check(&self, format: Format) -> Result<()> {
        let (channels, ratio) = (self.channels, self.jpeg.ratio);
        ensure!(
            matches!(channels, 0 | 1 | 3 | 4) || format == Format::Gif,
            InvalidArgument,
            "`channels` must be 0, 1, 3 or 4 but got {channels}"
        );
        ensure!(
            matches!(ratio, 1 | 2 | 4 | 8),
            InvalidArgument,
            "`ratio` must be 1, 2, 4 or 8 but got {ratio}"
        );
        match self.mode {
            DecodeMode::Bmp => {
                ensure!(format == Format::Bmp, ImageFormat, "decodeBmp got a {format} file: use decodeImage");
            }
            DecodeMode::Still | DecodeMode::Gif => {
                ensure!(format != Format::Bmp, ImageFormat, "Got a BMP file: use decodeBmp or decodeImage");
            }
            DecodeMode::Image | DecodeMode::FirstFrame | DecodeMode::Headers => {}
        }
        Ok(())
    }

    pub(super) fn channels_or(&self, stored: usize) -> usize {
        if self.channels == 0 { stored } else { self.channels }
    }

    pub(super) fn selection(&self, stored: usize) -> Selection {
        let is_first_only = matches!(self.mode, DecodeMode::FirstFrame | DecodeMode::Headers);
        Selection::new(if is_first_only { 1 } else { self.extras.frames.unwrap_or(stored) }, stored)
    }

    /// Frames that a selection passes over take no memory, but later ones build on them, so they take time.
    pub(super) fn check_work(&self, format: Format, frame_pixels: impl Iterator<Item = usize>) -> Result<()> {
        /// Some seconds of decoding.
        const MAX_PIXELS_DRAWN: u64 = 1 << 30;

        let pixels = frame_pixels.fold(0, usize::saturating_add) as u64;
        let limit = self.max_pixels.max(MAX_PIXELS_DRAWN);
        ensure!(
            pixels <= limit,
            ImageTooLarge,
            "The frames of the {format} file have {pixels} pixels in all, and at most {limit} are decoded"
        );
        Ok(())
    }

    /// Codecs call this before they allocate. Once it has passed, byte counts cannot overflow.
    pub(super) fn check_size(
        &self,
        format: Format,
        frames: usize,
        height: usize,
        width: usize,
    ) -> Result<()> {
        /// Leaves room for the widest pixel and for padded rows.
        const ADDRESSABLE_PIXELS: u64 = isize::MAX as u64 / 32;

        let pixels = (frames as u64).saturating_mul(height as u64).saturating_mul(width as u64);
        if pixels == 0 {
            return Err(format.corrupt("it has no pixels"));
        }
        let limit = self.max_pixels.min(ADDRESSABLE_PIXELS);
        ensure!(
            pixels <= limit,
            ImageTooLarge,
            "The {format} file declares {}{width}x{height} pixels, and maxImagePixels allows {limit}",
            if frames > 1 { format!("{frames} frames of ") } else { String::new() }
        );
        Ok(())
    }
}
