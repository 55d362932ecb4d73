//! The ops that have not started, in call order.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::ops::Node;
use crate::tensor::{Tensor, Value};

/// More than a large model submits in one run, so that its fusion is not cut in two.
const OPS_TO_START: usize = 2048;
const OPS_TO_BLOCK: usize = 8192;
const PINNED_BYTES_TO_START: usize = 64 << 20;
const PINNED_BYTES_TO_BLOCK: usize = 192 << 20;

/// Owns its inputs and its output, so a value's reference count tells who can still see it.
pub struct Entry {
    pub node: Node,
    pub output: Arc<Value>,
}

pub enum Pressure {
    Low,
    /// Work should start in the background.
    High,
    /// The caller should wait.
    Full,
}

#[derive(Default)]
pub struct Queue {
    entries: BTreeMap<u64, Entry>,
    last_ticket: u64,
    output_bytes: usize,
    /// An upper bound on the bytes that only the queue keeps alive.
    pinned_bytes: usize,
    largest_pinned: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn output_bytes(&self) -> usize {
        self.output_bytes
    }

    pub fn push(&mut self, entry: Entry) -> Pressure {
        self.last_ticket += 1;
        entry.output.set_ticket(self.last_ticket);
        self.output_bytes += entry.output.bytes();
        self.entries.insert(self.last_ticket, entry);
        // One buffer is exempt: a huge photo that is disposed early must still reach its resize unconverted.
        match (self.len(), self.pinned_bytes - self.largest_pinned) {
            (OPS_TO_BLOCK.., _) | (_, PINNED_BYTES_TO_BLOCK..) => Pressure::Full,
            (OPS_TO_START.., _) | (_, PINNED_BYTES_TO_START..) => Pressure::High,
            _ => Pressure::Low,
        }
    }

    pub fn pin(&mut self, bytes: usize) {
        if !self.is_empty() {
            self.pinned_bytes += bytes;
            self.largest_pinned = self.largest_pinned.max(bytes);
        }
    }

    fn remove(&mut self, value: &Value) -> Option<Entry> {
        let entry = self.entries.remove(&value.ticket())?;
        self.output_bytes -= entry.output.bytes();
        if self.is_empty() {
            (self.pinned_bytes, self.largest_pinned) = (0, 0);
        }
        Some(entry)
    }

    /// Drops a reference, and with it every queued op that nothing can observe any more.
    pub fn release(&mut self, value: Arc<Value>) {
        let mut dropped: Vec<_> = value.take_derived().collect();
        for held in
            dropped.iter().chain([&value]).filter(|held| held.is_ready() && Arc::strong_count(held) > 1)
        {
            self.pin(held.bytes());
        }
        let mut next = Some(value);
        while let Some(value) = next {
            // The other reference is that of the entry which would compute it.
            if Arc::strong_count(&value) == 2
                && let Some(entry) = self.remove(&value)
            {
                dropped.extend(value.take_derived());
                dropped.extend(entry.node.inputs.into_iter().map(Tensor::into_value));
            }
            next = dropped.pop();
        }
    }

    pub fn take_all(&mut self) -> Vec<Entry> {
        let emptied = Self { last_ticket: self.last_ticket, ..Self::default() };
        std::mem::replace(self, emptied).entries.into_values().collect()
    }

    /// The entries that `value` depends on, in order.
    pub fn take_ancestors(&mut self, value: &Value) -> Vec<Entry> {
        let mut taken: Vec<_> = self.remove(value).into_iter().collect();
        let mut visited = 0;
        while visited < taken.len() {
            for input in 0..taken[visited].node.inputs.len() {
                let parent = self.remove(taken[visited].node.inputs[input].value());
                taken.extend(parent);
            }
            visited += 1;
        }
        taken.sort_by_cached_key(|entry| entry.output.ticket());
        taken
    }
}
