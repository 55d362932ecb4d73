//! The eight EXIF orientations, and turning a picture upright.

use super::directory::Directory;
use super::size::Size;

/// The way from an upright position to the stored one: swap the axes, then mirror them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orientation {
    transpose: bool,
    mirror_x: bool,
    mirror_y: bool,
}

impl Orientation {
    pub const UPRIGHT: Self = Self { transpose: false, mirror_x: false, mirror_y: false };

    /// From the first block of EXIF data that states one. Damaged metadata is no reason to refuse the pixels.
    pub fn from_exif<'a>(blocks: impl IntoIterator<Item = &'a [u8]>) -> Self {
        const ORIENTATION_TAG: u16 = 274;

        let stated = |mut data: &[u8]| {
            // JPEG's label turns up in other formats too, and sometimes twice.
            while let [b'E', b'x', b'i', b'f', 0, _, rest @ ..] = data {
                data = rest;
            }
            Directory::first(data)?.number(ORIENTATION_TAG)
        };
        Self::from_code(blocks.into_iter().find_map(stated).unwrap_or(1))
    }

    pub fn code(self) -> usize {
        (1..=8).find(|&code| Self::from_code(code) == self).unwrap_or(1)
    }

    pub fn from_code(code: usize) -> Self {
        Self {
            transpose: matches!(code, 5..=8),
            mirror_x: matches!(code, 2 | 3 | 7 | 8),
            mirror_y: matches!(code, 3 | 4 | 6 | 7),
        }
    }

    pub(super) fn upright_size(self, stored: Size) -> Size {
        if self.transpose { Size { height: stored.width, width: stored.height, ..stored } } else { stored }
    }

    pub(super) fn turn_upright(self, stored: &[u8], size: Size, out: &mut [u8]) {
        let turn_frame = match size.channels {
            1 => Self::turn_frame::<1>,
            2 => Self::turn_frame::<2>,
            3 => Self::turn_frame::<3>,
            _ => Self::turn_frame::<4>,
        };
        let len = size.frame_bytes();
        for (frame, turned) in stored.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
            turn_frame(self, frame, size, turned);
        }
    }

    fn turn_frame<const CHANNELS: usize>(self, stored: &[u8], size: Size, out: &mut [u8]) {
        /// A transposition reads one stored row per column. This many rows stay in the L1 cache.
        const BAND_WIDTH: usize = 64;

        let stored = stored.as_chunks::<CHANNELS>().0;
        let out = out.as_chunks_mut::<CHANNELS>().0;
        let width = self.upright_size(size).width;
        for left in (0..width).step_by(BAND_WIDTH) {
            for (y, row) in out.chunks_exact_mut(width).enumerate() {
                for (x, pixel) in (left..).zip(&mut row[left..width.min(left + BAND_WIDTH)]) {
                    let (x, y) = if self.transpose { (y, x) } else { (x, y) };
                    let x = if self.mirror_x { size.width - 1 - x } else { x };
                    let y = if self.mirror_y { size.height - 1 - y } else { y };
                    *pixel = stored[y * size.width + x];
                }
            }
        }
    }
}
