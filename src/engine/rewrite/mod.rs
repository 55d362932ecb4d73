//! Rewrites. Each file has a pattern of ops, and the op that replaces it.
//!
//! No rewrite changes a bit of any result, or does away with a value that is observed. The new op stands on the
//! line of the last one that it replaces.

mod attention;
mod chains;
mod counters;
mod integer_sums;
mod layer_norm;
mod padding;
mod quantizing;
pub mod sampling;
mod streaming;
mod unused;

pub use chains::Layer;
pub use counters::Counters;
pub use quantizing::Quantizing;
pub use streaming::{Streamed, takes_stream};
pub use unused::remove_unused;

use super::listing::Listing;

/// In this order, since each takes ops that the later ones could also use.
pub fn fuse(listing: &mut Listing) -> Counters {
    let mut counters = Counters::default();
    // Each joins two ops or more. A program that reads every result has only one at a time.
    if listing.lines.iter().filter(|line| line.instruction.is_some()).nth(1).is_none() {
        return counters;
    }
    let rewrites = [
        integer_sums::fuse,
        attention::fuse,
        layer_norm::fuse,
        sampling::fuse,
        padding::fuse,
        chains::fuse,
        streaming::fuse,
        quantizing::fuse,
    ];
    for rewrite in rewrites {
        rewrite(listing, &mut counters);
    }
    counters
}
