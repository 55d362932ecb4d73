//! Rewrites. Each file has a pattern of ops, and the op that replaces it.
//!
//! No rewrite changes a bit of any result, or does away with a value that is observed. The new op stands on the
//! line of the last one that it replaces.

mod chains;
mod counters;
mod layer_norm;
mod padding;
pub mod sampling;
mod streaming;
mod unused;

pub use counters::Counters;
pub use unused::remove_unused;

use super::listing::Listing;

/// In this order, since each takes ops that the later ones could also use.
pub fn fuse(listing: &mut Listing) -> Counters {
    let mut counters = Counters::default();
    for rewrite in [layer_norm::fuse, sampling::fuse, padding::fuse, chains::fuse, streaming::fuse] {
        rewrite(listing, &mut counters);
    }
    counters
}
