//! The values of the tag that says what a sample means.

pub const WHITE_IS_ZERO: usize = 0;
pub const BLACK_IS_ZERO: usize = 1;
pub const RGB: usize = 2;
pub const PALETTE: usize = 3;
pub const CMYK: usize = 5;
pub const YCBCR: usize = 6;
pub const SIGNED_LAB: usize = 8;
pub const UNSIGNED_LAB: usize = 9;
