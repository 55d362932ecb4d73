//! The numbers of the tags that bear on a TIFF's pixels. No other tag is read, so none can refuse them.

use crate::error::Result;
use crate::image::directory::Directory;
use crate::image::format::Format;

pub const SUBFILE_TYPE: u16 = 254;
pub const WIDTH: u16 = 256;
pub const HEIGHT: u16 = 257;
pub const BITS_PER_SAMPLE: u16 = 258;
pub const COMPRESSION: u16 = 259;
pub const PHOTOMETRIC: u16 = 262;
pub const FILL_ORDER: u16 = 266;
pub const STRIP_OFFSETS: u16 = 273;
pub const ORIENTATION: u16 = 274;
pub const SAMPLES_PER_PIXEL: u16 = 277;
pub const ROWS_PER_STRIP: u16 = 278;
pub const STRIP_LENGTHS: u16 = 279;
pub const PLANAR: u16 = 284;
pub const GROUP_3_OPTIONS: u16 = 292;
pub const PREDICTOR: u16 = 317;
pub const COLOUR_MAP: u16 = 320;
pub const TILE_WIDTH: u16 = 322;
pub const TILE_HEIGHT: u16 = 323;
pub const TILE_OFFSETS: u16 = 324;
pub const TILE_LENGTHS: u16 = 325;
pub const EXTRA_SAMPLES: u16 = 338;
pub const SAMPLE_FORMAT: u16 = 339;
pub const JPEG_TABLES: u16 = 347;
pub const OLD_JPEG_START: u16 = 513;
pub const LUMA_WEIGHTS: u16 = 529;
pub const SUBSAMPLING: u16 = 530;
pub const REFERENCE_LEVELS: u16 = 532;

pub fn required(directory: &Directory, tag: u16) -> Result<usize> {
    directory.number(tag).ok_or_else(|| Format::Tiff.corrupt(format_args!("tag {tag} is missing or cut off")))
}

/// A tag that is there but cannot be read is an error, since its default would be a guess.
pub fn or_default(directory: &Directory, tag: u16, default: usize) -> Result<usize> {
    directory.field(tag).map_or(Ok(default), |_| required(directory, tag))
}
