//! The ops that have not started, in call order.

mod ahead;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::rewrite::sampling::{shrunk_image, stage_input};
use crate::ops::chain::Map;
use crate::ops::normalize::Softmax;
use crate::ops::pad::Padding;
use crate::ops::resize::Sampling;
use crate::ops::{Instruction, Op};
use crate::tensor::{Tensor, Value};

/// More than a large model submits in one run, so that its fusion is not cut in two.
const OPS_TO_START: usize = 2048;
const OPS_TO_BLOCK: usize = 8192;
const MAX_COPIED_STAGES: usize = 16;
const PINNED_BYTES_TO_START: usize = 64 << 20;
const PINNED_BYTES_TO_BLOCK: usize = 192 << 20;

/// Owns its inputs and its output, so a value's reference count tells who can still see it.
pub struct Queued {
    pub instruction: Instruction,
    pub output: Arc<Value>,
    /// Whether it is a result: no queued op reads it, and it is not one that [`may_vanish`].
    is_result: bool,
    /// How many operands of later ops name it, less those that were cancelled.
    readers: usize,
    /// Whether a copy has run in its place.
    has_copy: bool,
}

impl Queued {
    pub fn new(instruction: Instruction, output: Arc<Value>) -> Self {
        output.set_may_vanish(may_vanish(&instruction));
        Self { is_result: !output.may_vanish(), instruction, output, readers: 0, has_copy: false }
    }

    /// What it is sure to store, unless it is cancelled.
    pub fn result_bytes(&self) -> usize {
        if self.is_result { self.output.bytes() } else { 0 }
    }

    /// A resize does not count: the ops before it fuse with it.
    fn is_producer(&self) -> bool {
        self.op().as_producer().is_some() && !self.op().is::<Sampling>() && !self.has_copy
    }

    fn op(&self) -> &dyn Op {
        &*self.instruction.op
    }

    fn takes_part_in_fusion(&self) -> bool {
        let op = self.op();
        op.as_producer().is_some() || op.is::<Map>() || op.is::<Padding>() || op.is::<Softmax>()
    }
}

/// Whether the output is larger than what it is made from, and a later op could take it a few pixels at a time.
/// Then a job's peak says nothing about it: it may be many times that, and never be stored.
fn may_vanish(instruction: &Instruction) -> bool {
    let Some(&extent) = instruction.shape.last_chunk() else { return false };
    if let Some(producer) = instruction.op.as_producer() {
        return producer.as_streamable().is_some();
    }
    let Some((image, _)) = stage_input(instruction, extent) else {
        // A constant border becomes padding.
        return instruction.inputs.is_empty();
    };
    let input = instruction.inputs[image].value();
    let is_enlarged =
        input.dtype().size() < instruction.dtype.size() || (input.may_vanish() && !input.is_ready());
    is_enlarged || instruction.op.is::<Padding>()
}

pub enum Pressure {
    Low,
    /// A model is being called, and its first layers could run while the program submits the rest.
    Layers,
    /// Work should start in the background.
    High,
    /// The caller should wait.
    Full,
}

#[derive(Default)]
pub struct Queue {
    entries: BTreeMap<u64, Queued>,
    last_ticket: u64,
    output_bytes: usize,
    result_bytes: usize,
    producers: usize,
    /// An upper bound on the bytes that only the queue keeps alive.
    pinned_bytes: usize,
    largest_pinned: usize,
    /// Whether [`Self::take_settled`] could find more than it last did.
    has_released: bool,
    /// Whether [`Self::take_first_layer`] could find one.
    may_have_layer: bool,
    /// A ticket.
    copies_resume_at: u64,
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

    /// The bytes of the results, once a new op has taken `inputs` from among them.
    pub fn result_bytes_without(&mut self, inputs: &[Tensor]) -> usize {
        self.consume(inputs);
        self.result_bytes
    }

    fn consume(&mut self, inputs: &[Tensor]) {
        for input in inputs.iter().filter(|input| !input.value().is_ready()) {
            if let Some(source) = self.entries.get_mut(&input.value().ticket()) {
                self.result_bytes -= source.result_bytes();
                source.is_result = false;
            }
        }
    }

    pub fn instruction_of(&self, value: &Value) -> Option<&Instruction> {
        self.entries.get(&value.ticket()).map(|entry| &entry.instruction)
    }

    pub fn pinned_bytes(&self) -> usize {
        self.pinned_bytes
    }

    /// One buffer is exempt: a huge photo that is disposed early must still reach its resize unconverted.
    pub fn excess_pinned_bytes(&self) -> usize {
        self.pinned_bytes - self.largest_pinned
    }

    pub fn push(&mut self, mut entry: Queued) -> Pressure {
        // Before copies take their place.
        self.consume(&entry.instruction.inputs);
        self.copy_stages(&mut entry.instruction);
        let is_layer = self.note_layer(&entry);
        self.append(entry);
        match (self.len(), self.excess_pinned_bytes()) {
            (OPS_TO_BLOCK.., _) | (_, PINNED_BYTES_TO_BLOCK..) => Pressure::Full,
            (OPS_TO_START.., _) | (_, PINNED_BYTES_TO_START..) => Pressure::High,
            _ if is_layer && self.is_worth_a_thread() => Pressure::Layers,
            _ => Pressure::Low,
        }
    }

    fn append(&mut self, entry: Queued) {
        /// No two queues share a ticket, because a value from one can be an input in another.
        static TICKETS: AtomicU64 = AtomicU64::new(1);
        self.count_readers(&entry, 1);
        self.last_ticket = TICKETS.fetch_add(1, Relaxed);
        entry.output.set_ticket(self.last_ticket);
        self.output_bytes += entry.output.bytes();
        self.result_bytes += entry.result_bytes();
        self.producers += usize::from(entry.is_producer());
        self.entries.insert(self.last_ticket, entry);
    }

    fn source(&self, input: &Tensor) -> Option<&Queued> {
        self.entries.get(&input.value().ticket())
    }

    fn count_readers(&mut self, reader: &Queued, change: isize) {
        for input in reader.instruction.inputs.iter().filter(|input| !input.value().is_ready()) {
            if let Some(source) = self.entries.get_mut(&input.value().ticket()) {
                source.readers = source.readers.saturating_add_signed(change);
            }
        }
    }

    /// Gives an op that shrinks a stored image its own copies of the ops in between. No one else can see those,
    /// so they fuse even while the program holds the originals, which will most likely be disposed unread.
    fn copy_stages(&mut self, instruction: &mut Instruction) {
        let Some(mut image) = shrunk_image(instruction) else { return };
        let (mut stages, mut input) = (Vec::new(), &instruction.inputs[0]);
        while !input.value().is_ready() {
            let Some(Queued { instruction, .. }) = self.source(input) else { return };
            let Some((at, inner)) =
                stage_input(instruction, image).filter(|_| stages.len() < MAX_COPIED_STAGES)
            else {
                return;
            };
            stages.push((at, input.len(), instruction.clone()));
            (input, image) = (&instruction.inputs[at], inner);
        }
        let mut value = input.value().clone();
        for (at, len, mut instruction) in stages.into_iter().rev() {
            instruction.inputs[at].set_value(value);
            value = Value::pending(instruction.dtype, len);
            self.append(Queued {
                instruction,
                output: value.clone(),
                is_result: false,
                readers: 0,
                has_copy: false,
            });
        }
        instruction.inputs[0].set_value(value);
    }

    pub fn pin(&mut self, bytes: usize) {
        if !self.is_empty() {
            self.pinned_bytes += bytes;
            self.largest_pinned = self.largest_pinned.max(bytes);
        }
    }

    fn remove(&mut self, value: &Value) -> Option<Queued> {
        let entry = self.entries.remove(&value.ticket())?;
        self.output_bytes -= entry.output.bytes();
        self.result_bytes -= entry.result_bytes();
        self.producers -= usize::from(entry.is_producer());
        if self.is_empty() {
            (self.pinned_bytes, self.largest_pinned) = (0, 0);
        }
        Some(entry)
    }

    /// Removes an entry to run it.
    fn take(&mut self, value: &Value) -> Option<Queued> {
        self.remove(value).inspect(|entry| self.note_run(entry))
    }

    /// Drops a reference, and with it every queued op that nothing can observe any more.
    pub fn release(&mut self, value: Arc<Value>) {
        self.has_released = true;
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
                self.count_readers(&entry, -1);
                dropped.extend(entry.instruction.inputs.into_iter().map(Tensor::into_value));
            }
            next = dropped.pop();
        }
    }

    pub fn take_all(&mut self) -> Vec<Queued> {
        let entries: Vec<_> = std::mem::take(&mut self.entries).into_values().collect();
        *self = Self {
            last_ticket: self.last_ticket,
            copies_resume_at: self.copies_resume_at,
            ..Self::default()
        };
        entries.iter().for_each(|entry| self.note_run(entry));
        entries
    }

    /// The ops that lead up to results, except where the program still holds a step on the way that could fuse.
    /// So running them now stores nothing that waiting would not.
    pub fn take_settled(&mut self) -> Vec<Queued> {
        if !std::mem::take(&mut self.has_released) {
            return Vec::new();
        }
        let mut uses = HashMap::<u64, usize>::new();
        for input in self.entries.values().flat_map(|entry| &entry.instruction.inputs) {
            *uses.entry(input.value().ticket()).or_default() += 1;
        }
        let (mut unsettled, mut results) = (HashSet::new(), Vec::new());
        for (&ticket, entry) in &self.entries {
            let is_held = Arc::strong_count(&entry.output) > 1 + uses.get(&ticket).unwrap_or(&0);
            let could_fuse = !entry.is_result && entry.takes_part_in_fusion();
            let mut sources = entry.instruction.inputs.iter().map(|input| input.value().ticket());
            if (is_held && could_fuse) || sources.any(|source| unsettled.contains(&source)) {
                unsettled.insert(ticket);
            } else if entry.is_result {
                results.push(ticket);
            }
        }
        self.take_with_ancestors(results)
    }

    /// The entries that `value` depends on, in order.
    pub fn take_ancestors(&mut self, value: &Value) -> Vec<Queued> {
        self.take_with_ancestors([value.ticket()])
    }

    fn take_with_ancestors(&mut self, tickets: impl IntoIterator<Item = u64>) -> Vec<Queued> {
        let outputs: Vec<_> = self.ancestors(tickets).into_iter().map(|entry| entry.output.clone()).collect();
        outputs.iter().filter_map(|output| self.take(output)).collect()
    }

    fn ancestors(&self, tickets: impl IntoIterator<Item = u64>) -> Vec<&Queued> {
        // An entry's inputs have lower tickets than it has, so the highest is never wanted again.
        let (mut wanted, mut found) = (BTreeSet::from_iter(tickets), Vec::new());
        while let Some(ticket) = wanted.pop_last() {
            if let Some(entry) = self.entries.get(&ticket) {
                wanted.extend(
                    entry
                        .instruction
                        .inputs
                        .iter()
                        .filter(|x| !x.value().is_ready())
                        .map(|x| x.value().ticket()),
                );
                found.push(entry);
            }
        }
        found.reverse();
        found
    }
}
