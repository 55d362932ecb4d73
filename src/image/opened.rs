//! What every codec gives.

use super::orientation::Orientation;
use super::size::Size;
use crate::error::Result;

/// Writes every byte of a buffer of the announced size, which may hold an earlier image.
pub type Decode<'a> = Box<dyn FnOnce(&mut [u8]) -> Result<()> + 'a>;

/// What a codec makes of a file's headers.
pub struct Opened<'a> {
    pub size: Size,
    pub orientation: Orientation,
    pub decode: Decode<'a>,
}
