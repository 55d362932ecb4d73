//! Image files to and from pixels of one byte a sample.
//!
//! Decoding has two steps, so that the caller owns the pixels' memory: [`probe`] reads the headers and
//! gives a [`Plan`], which knows its shape and decodes into a buffer of that size.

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

pub use encode::{DensityUnit, JpegEncoding, encode_jpeg, encode_png};
pub use format::Format;
pub use options::{DecodeMode, JpegOptions, Options};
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
}

pub fn probe<'a>(bytes: &'a [u8], options: &Options) -> Result<Plan<'a>> {
    let format = Format::of(bytes)?;
    options.check(format)?;
    let open = match format {
        Format::Bmp => bmp::open,
        Format::Gif => gif::open,
        Format::Jpeg => jpeg::open,
        Format::Png => png::open,
        Format::Tiff => tiff::open,
        Format::WebP => webp::open,
    };
    let mut image = contain_panic(format, || open(bytes, options))?;
    if !options.auto_orient {
        image.orientation = Orientation::UPRIGHT;
    }
    let frames = image.size.frames;
    ensure!(
        frames == 1 || options.mode != DecodeMode::Still,
        ImageFormat,
        "Got {frames} frames, but an animated {format} can only be decoded by decodeGif or decodeImage"
    );
    let has_frame_axis = match options.mode {
        DecodeMode::Image => format == Format::Gif || frames > 1,
        DecodeMode::Gif => true,
        DecodeMode::FirstFrame | DecodeMode::Still | DecodeMode::Bmp => false,
    };
    Ok(Plan { format, has_frame_axis, image })
}

impl Plan<'_> {
    /// `[height, width, channels]`, with the number of frames in front for an animation.
    pub fn shape(&self) -> Vec<usize> {
        let Size { frames, height, width, channels } = self.image.orientation.upright_size(self.image.size);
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
        let Opened { size, orientation, decode } = self.image;
        if orientation == Orientation::UPRIGHT {
            return contain_panic(self.format, || decode(out));
        }
        let mut stored = memory::zeroed(needed)?;
        contain_panic(self.format, || decode(&mut stored))?;
        orientation.turn_upright(&stored, size, out);
        Ok(())
    }
}
