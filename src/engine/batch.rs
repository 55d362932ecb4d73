//! Turns ops that have left the queue into a listing. Here alone, reference counts tell what is observed.

use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::listing::Listing;
use super::queue::Queued;
use crate::tensor::{Tensor, Value};

pub struct Batch {
    pub listing: Listing,
    /// The values that are ready, and their lines.
    pub given: Vec<(usize, Arc<Value>)>,
    /// The outputs that something outside the batch still holds.
    pub observed: Vec<Arc<Value>>,
}

impl Batch {
    pub fn new(ops: Vec<Queued>) -> Self {
        let (mut listing, mut given) = (Listing::default(), Vec::new());
        let mut lines = FxHashMap::with_capacity_and_hasher(3 * ops.len(), FxBuildHasher);
        let mut outputs = Vec::with_capacity(ops.len());
        for Queued { instruction, output, .. } in ops {
            let line = listing.push(instruction, |listing, input: &Tensor| {
                *lines.entry(Arc::as_ptr(input.value())).or_insert_with(|| {
                    let line = listing.give(input.dtype(), input.len());
                    given.push((line, input.value().clone()));
                    line
                })
            });
            lines.insert(Arc::as_ptr(&output), line);
            outputs.push((line, output));
        }
        // The instructions have let go of their inputs by now. Another thread can only copy a reference that it
        // holds, so an output without other owners stays so.
        let mut observed = Vec::new();
        for (line, output) in outputs {
            if Arc::strong_count(&output) > 1 {
                listing.lines[line].is_observed = true;
                observed.push(output);
            }
        }
        Self { listing, given, observed }
    }
}
