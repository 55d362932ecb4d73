//! Products and convolutions of bytes. Their 32-bit sums are exact at every level.
//!
//! The bytes are multiplied as they are. Zero points go in afterwards, through the sums of the rows and columns.

mod depthwise;
pub(super) mod dots;
mod ending;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod extensions;
#[cfg(target_arch = "x86_64")]
mod matrix;
mod product;
mod quads;
mod rows;
mod tile;

pub use depthwise::{Depthwise, Patching};
pub use dots::Dots;
pub use ending::{Ending, Target};
pub use product::Product;
pub use quads::Quads;
pub use rows::ByteRows;
