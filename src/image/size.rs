//! The extent of a picture, and a picture that owns its samples.

use super::format::Format;
use super::memory;
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub frames: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Size {
    pub fn frame_bytes(self) -> usize {
        self.height * self.width * self.channels
    }

    pub fn frame_in(self, all: &mut [u8], frame: usize) -> &mut [u8] {
        &mut all[frame * self.frame_bytes()..][..self.frame_bytes()]
    }
}

/// A picture that is a tile of another.
pub struct Samples {
    pub size: Size,
    pub bytes: Vec<u8>,
}

impl Samples {
    pub fn zeroed(size: Size, max_pixels: usize) -> Result<Self> {
        if !(1..=max_pixels).contains(&(size.height * size.width)) {
            return Err(Format::Tiff.corrupt("the picture in a strip or tile has the wrong size"));
        }
        Ok(Self { size, bytes: memory::zeroed(size.frame_bytes())? })
    }
}
