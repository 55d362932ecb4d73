//! What every codec gives.

use super::memory;
use super::orientation::Orientation;
use super::size::Size;
use crate::error::Result;

/// Writes every byte of a buffer of the announced size, which may hold an earlier image.
pub type Decode<'a> = Box<dyn FnOnce(&mut [u8]) -> Result<()> + 'a>;

/// What a codec makes of a file's headers.
pub struct Opened<'a> {
    pub size: Size,
    pub orientation: Orientation,
    /// Whether the file has transparency that four channels would show.
    pub has_alpha: bool,
    pub decode: Decode<'a>,
}

impl Opened<'_> {
    pub fn upright_size(&self) -> Size {
        self.orientation.upright_size(self.size)
    }

    pub fn decode_upright(self, out: &mut [u8]) -> Result<()> {
        if self.orientation == Orientation::UPRIGHT {
            return (self.decode)(out);
        }
        let mut stored = memory::zeroed(out.len())?;
        (self.decode)(&mut stored)?;
        self.orientation.turn_upright(&stored, self.size, out);
        Ok(())
    }
}
