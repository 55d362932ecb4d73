//! Rewrites. Each file has a pattern of ops, and the op that replaces it.
//!
//! No rewrite changes a bit of any result, or does away with a value that is observed. The new op stands on the
//! line of the last one that it replaces.

mod chains;
mod padding;
pub mod sampling;
mod streaming;
mod unused;

use std::ops::AddAssign;

use super::listing::Listing;

/// What became of the ops that have been planned.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    /// Ops after rewriting, each of which crosses memory once.
    pub passes: usize,
    pub epilogue_ops: usize,
    /// Elementwise ops whose result was never stored, apart from those in epilogues.
    pub chained_ops: usize,
    pub folded_pads: usize,
    pub sampled_ops: usize,
    pub reused_buffers: usize,
    /// Convolutions whose output went straight into a depthwise one.
    pub streamed_layers: usize,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.passes += other.passes;
        self.epilogue_ops += other.epilogue_ops;
        self.chained_ops += other.chained_ops;
        self.folded_pads += other.folded_pads;
        self.sampled_ops += other.sampled_ops;
        self.reused_buffers += other.reused_buffers;
        self.streamed_layers += other.streamed_layers;
    }
}

pub use unused::remove_unused;

/// In this order, since each takes ops that the later ones could also use.
pub fn fuse(listing: &mut Listing) -> Counters {
    let mut counters = Counters::default();
    for rewrite in [sampling::fuse, padding::fuse, chains::fuse, streaming::fuse] {
        rewrite(listing, &mut counters);
    }
    counters
}
