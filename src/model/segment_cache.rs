//! The segments that have been compiled for a schedule. Those used least recently make room for new ones.

use std::collections::HashMap;
use std::sync::Arc;

use super::segment::{Held, Segment};

/// About sixty lengths of a small transformer.
pub const MAX_BYTES: usize = 8 << 20;
/// They are searched one by one, and a loop whose shapes grow would add one at every turn.
const MAX_PER_START: usize = 128;
/// A full cache takes only one new segment in this many. If it took all, a round of more shapes than it holds
/// would push out each just before its next turn.
const OFFERS_PER_ADMISSION: usize = 8;

/// Where a segment starts, and the settings that it is compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Start {
    pub scope: usize,
    pub visit: usize,
    pub lanes: usize,
    pub fuses: bool,
}

struct Cached {
    segment: Arc<Segment>,
    bytes: usize,
    last_use: u64,
}

#[derive(Default)]
pub struct SegmentCache {
    /// Most recently used last.
    by_start: HashMap<Start, Vec<Cached>>,
    bytes: usize,
    clock: u64,
    /// How many segments it has been offered while it was full.
    offers: usize,
}

impl SegmentCache {
    pub fn find(&mut self, start: Start, slots: &[Held]) -> Option<Arc<Segment>> {
        let variants = self.by_start.get_mut(&start)?;
        let at = variants.iter().rposition(|cached| cached.segment.fits(slots))?;
        variants[at..].rotate_left(1);
        let cached = variants.last_mut()?;
        self.clock += 1;
        cached.last_use = self.clock;
        Some(cached.segment.clone())
    }

    /// A segment's tables count against the `memory_limit`, so the cache takes only a small share of that.
    pub fn offer(&mut self, start: Start, segment: &Arc<Segment>, memory_limit: usize) {
        let max_bytes = MAX_BYTES.min(memory_limit / 32);
        let bytes = segment.own_bytes();
        if bytes > max_bytes || !segment.is_reusable {
            return;
        }
        let variants = self.by_start.entry(start).or_default();
        if self.bytes + bytes > max_bytes || variants.len() == MAX_PER_START {
            self.offers += 1;
            if !self.offers.is_multiple_of(OFFERS_PER_ADMISSION) {
                return;
            }
        }
        self.clock += 1;
        self.bytes += bytes;
        variants.push(Cached { segment: segment.clone(), bytes, last_use: self.clock });
        if variants.len() > MAX_PER_START {
            self.bytes -= variants.remove(0).bytes;
        }
        while self.bytes > max_bytes {
            let lists = self.by_start.values_mut().filter(|variants| !variants.is_empty());
            let oldest = lists.min_by_key(|variants| variants[0].last_use).expect("what takes bytes");
            self.bytes -= oldest.remove(0).bytes;
        }
    }

    #[cfg(test)]
    pub fn segments(&self) -> Vec<Arc<Segment>> {
        self.by_start.values().flatten().map(|cached| cached.segment.clone()).collect()
    }
}
