//! Image files to and from pixels of one byte a sample.
//!
//! Decoding has two steps, so that the caller owns the pixels' memory: [`probe`] reads the headers and
//! gives a [`Plan`], which knows its shape and decodes into a buffer of that size.

mod abort;
mod animation;
mod avif;
mod background;
mod bmp;
mod directory;
mod encode;
mod format;
mod gif;
mod jpeg;
mod lzw;
pub mod memory;
mod opened;
mod options;
mod orientation;
mod panics;
mod pixels;
mod png;
mod size;
#[cfg(test)]
mod tests;
mod tiff;
mod webp;

pub use abort::Abort;
pub use encode::encode_png;
pub use format::Format;
pub use jpeg::encoder::{DensityUnit, JpegEncoding, encode_jpeg};
pub use options::{DecodeMode, Extras, JpegOptions, Options};
pub use png::decode_deep as decode_deep_png;

use crate::error::{Result, ensure};
use opened::Opened;
use orientation::Orientation;
use panics::contain_panic;
use size::Size;

/// A file whose headers have been accepted, and none of whose pixels have been decoded.
pub struct Plan<'a> {
    format: Format,
    has_frame_axis: bool,
    image: Opened<'a>,
    abort: Abort,
}

/// What a file's headers say.
pub struct Description {
    pub format: Format,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    pub frames: usize,
    /// EXIF's number for it.
    pub orientation: usize,
}

fn open<'a>(format: Format, bytes: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    let open = match format {
        Format::Avif => avif::open,
        Format::Bmp => bmp::open,
        Format::Gif => gif::open,
        Format::Jpeg => jpeg::open,
        Format::Png => png::open,
        Format::Tiff => tiff::open,
        Format::WebP => webp::open,
    };
    contain_panic(format, || open(bytes, options))
}

/// Works on a file of any size, and on one whose pixels are cut off.
pub fn describe(bytes: &[u8]) -> Result<Description> {
    let format = Format::of(bytes)?;
    let options = Options::unlimited(DecodeMode::Headers, 0);
    let image = open(format, bytes, &options)?;
    let frames = contain_panic(format, || {
        Ok(match format {
            Format::Avif => avif::frame_count(bytes),
            Format::Gif => gif::frame_count(bytes),
            Format::Png => png::frame_count(bytes),
            Format::Tiff => tiff::page_count(bytes),
            Format::WebP => webp::frame_count(bytes),
            Format::Bmp | Format::Jpeg => 1,
        })
    })?;
    let (Size { height, width, channels, .. }, orientation) = match format.is_always_turned() {
        true => (image.upright_size(), Orientation::UPRIGHT),
        false => (image.size, image.orientation),
    };
    Ok(Description {
        format,
        height,
        width,
        channels,
        frames: frames.max(1),
        orientation: orientation.code(),
    })
}

pub fn probe<'a>(bytes: &'a [u8], options: &Options) -> Result<Plan<'a>> {
    let format = Format::of(bytes)?;
    options.check(format)?;
    let mut image = open(format, bytes, options)?;
    if let Some(colour) = options.extras.background.filter(|_| image.has_alpha) {
        drop(image);
        let with_alpha = open(format, bytes, &Options { channels: 4, ..options.clone() })?;
        image = background::flatten(with_alpha, format, colour, options.channels_or(3));
    }
    if !options.auto_orient && !format.is_always_turned() {
        image.orientation = Orientation::UPRIGHT;
    }
    let frames = image.size.frames;
    ensure!(
        frames == 1 || options.mode != DecodeMode::Still,
        ImageFormat,
        "Got {frames} frames, but an animated {format} can only be decoded by decodeGif or decodeImage"
    );
    let has_frame_axis = match options.mode {
        _ if options.extras.frames.is_some() => true,
        DecodeMode::Image => format == Format::Gif || frames > 1,
        DecodeMode::Gif => true,
        DecodeMode::FirstFrame | DecodeMode::Still | DecodeMode::Bmp | DecodeMode::Headers => false,
    };
    Ok(Plan { format, has_frame_axis, image, abort: options.extras.abort.clone() })
}

impl Plan<'_> {
    /// `[height, width, channels]`, with the number of frames in front for an animation.
    pub fn shape(&self) -> Vec<usize> {
        let Size { frames, height, width, channels } = self.image.upright_size();
        self.has_frame_axis.then_some(frames).into_iter().chain([height, width, channels]).collect()
    }

    pub fn byte_len(&self) -> usize {
        self.image.size.frames * self.image.size.frame_bytes()
    }

    /// On success, nothing that `out` held before is left in it.
    pub fn decode_into(self, out: &mut [u8]) -> Result<()> {
        let needed = self.byte_len();
        ensure!(
            out.len() == needed,
            Shape,
            "the image needs {needed} bytes, but the buffer has {}",
            out.len()
        );
        let outcome = contain_panic(self.format, || self.image.decode_upright(out));
        // A codec that is stopped takes that for a fault of the file.
        self.abort.check().and(outcome)
    }
}
