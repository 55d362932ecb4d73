//! Which ops can run while the program is still submitting a model's layers.
//!
//! A program may hold every intermediate until its model has ended, as `tidy` does. To run those ops would store
//! what could have fused. So copies of them run, which no one else can see, and the originals wait to be cancelled.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::{Queue, Queued};
use crate::engine::rewrite::sampling::shrunk_image;
use crate::engine::rewrite::takes_stream;
use crate::ops::chain::Map;
use crate::ops::normalize::Softmax;
use crate::ops::pad::Padding;
use crate::ops::view::Strided;
use crate::tensor::Value;

/// What the program holds of so many layers may yet be disposed, or be read by a skip connection. So they wait.
const NEWEST_LAYERS: usize = 4;
/// With no more layers than those, the queued ops must make this much to be worth a thread.
const MIN_OUTPUT_BYTES: usize = 1 << 20;
/// The checks of a layer take time with the square of this.
const MAX_LAYER_OPS: usize = 128;
/// A program that reads an original, as training does, has paid for it twice. It gets no copies for so many ops.
const OPS_WITHOUT_COPIES: u64 = 200_000;

/// The ops of `layer` that read an entry's output, once for each operand.
fn readers<'a>(entry: &'a Queued, layer: &'a [&Queued]) -> impl Iterator<Item = &'a Queued> + Clone {
    layer.iter().flat_map(|&user| {
        let operands = user.instruction.inputs.iter();
        operands.filter(|input| Arc::ptr_eq(input.value(), &entry.output)).map(move |_| user)
    })
}

fn is_seen_outside(entry: &Queued, layer: &[&Queued]) -> bool {
    Arc::strong_count(&entry.output) > 1 + readers(entry, layer).count()
}

/// Whether nothing else can see any of its ops but the last.
fn is_private(layer: &[&Queued]) -> bool {
    !layer[..layer.len() - 1].iter().any(|entry| is_seen_outside(entry, layer))
}

/// Whether it resizes a model's input. Programs hold those steps until the model has ended, so waiting gains nothing.
fn prepares_image(layer: &[&Queued]) -> bool {
    layer.iter().any(|entry| shrunk_image(&entry.instruction).is_some())
        && !layer.iter().any(|entry| entry.is_producer())
}

/// Whether nothing is held that would go into an epilogue.
fn is_settled(layer: &[&Queued]) -> bool {
    let mut fusable = layer[..layer.len() - 1].iter().skip_while(|entry| !entry.is_producer());
    fusable.all(|entry| {
        !is_seen_outside(entry, layer) || readers(entry, layer).any(|user| !user.op().is::<Map>())
    })
}

impl Queue {
    /// The ops that lead up to the oldest waiting producer whose input is stored in any case. There are none if
    /// running them now would cost a fusion.
    pub fn take_first_layer(&mut self) -> Vec<Queued> {
        let Some((place, last)) = self.first_stored_input() else {
            self.may_have_layer = false;
            return Vec::new();
        };
        let layer = self.ancestors([last.ticket()]);
        if layer.len() > MAX_LAYER_OPS {
            return Vec::new();
        }
        let may_copy = self.last_ticket >= self.copies_resume_at;
        let is_new = self.producers - place <= NEWEST_LAYERS;
        if is_new && !is_private(&layer) && !(may_copy && prepares_image(&layer)) {
            return Vec::new();
        }
        if !may_copy {
            return if is_settled(&layer) { self.take_ancestors(&last) } else { Vec::new() };
        }
        let copied = self.held_intermediates(&layer);
        let outputs: Vec<_> = layer.iter().map(|entry| entry.output.clone()).collect();
        let mut copies = BTreeMap::<u64, Arc<Value>>::new();
        let taken = outputs.iter().filter_map(|output| {
            let mut entry = match copied.contains(&output.ticket()) {
                true => self
                    .copy(output)
                    .inspect(|copy| _ = copies.insert(output.ticket(), copy.output.clone()))?,
                false => self.take(output)?,
            };
            for input in &mut entry.instruction.inputs {
                if let Some(copy) = copies.get(&input.value().ticket()) {
                    input.set_value(copy.clone());
                }
            }
            Some(entry)
        });
        taken.collect()
    }

    /// The oldest stored input of a producer, after the number of producers before that one.
    fn first_stored_input(&self) -> Option<(usize, Arc<Value>)> {
        let producers = self.entries.values().filter(|entry| entry.is_producer());
        producers
            .enumerate()
            .find_map(|(place, producer)| Some((place, self.stored_input(producer)?.output.clone())))
    }

    /// The op that gives a producer its input, unless the two may fuse: as a stream, or as attention.
    fn stored_input(&self, producer: &Queued) -> Option<&Queued> {
        let mut input = self.source(&producer.instruction.inputs[0])?;
        if input.op().is::<Padding>() {
            input = self.source(&input.instruction.inputs[0])?;
        }
        let may_fuse =
            takes_stream(producer.op()) || input.op().is::<Softmax>() || input.op().is::<Strided>();
        (input.readers > 1 || !may_fuse).then_some(input)
    }

    /// Call it with each entry that is about to be queued. Returns whether that is a time to look for layers.
    pub(super) fn note_layer(&mut self, entry: &Queued) -> bool {
        let pending = entry.instruction.inputs.iter().filter(|input| !input.value().is_ready());
        self.may_have_layer = self.may_have_layer
            || pending.filter_map(|input| self.source(input)).any(|source| source.readers > 0)
            || (entry.is_producer() && self.stored_input(entry).is_some());
        self.may_have_layer && entry.is_producer()
    }

    pub(super) fn is_worth_a_thread(&self) -> bool {
        self.producers > NEWEST_LAYERS || self.output_bytes >= MIN_OUTPUT_BYTES
    }

    /// The tickets of the ops that could fuse, if only the program did not hold them or what is made from them.
    fn held_intermediates(&self, layer: &[&Queued]) -> HashSet<u64> {
        let mut held = HashSet::new();
        for entry in
            layer.iter().rev().skip(1).filter(|entry| entry.takes_part_in_fusion() && !entry.has_copy)
        {
            let ticket = entry.output.ticket();
            let is_held = is_seen_outside(entry, layer)
                || readers(entry, layer).any(|user| held.contains(&user.output.ticket()));
            if is_held && entry.readers == readers(entry, layer).count() {
                held.insert(ticket);
            }
        }
        held
    }

    fn copy(&mut self, output: &Value) -> Option<Queued> {
        let original = self.entries.get_mut(&output.ticket())?;
        self.producers -= usize::from(original.is_producer());
        original.has_copy = true;
        Some(Queued::new(original.instruction.clone(), Value::pending(output.dtype(), output.len())))
    }

    /// Call it with each entry that is about to run.
    pub(super) fn note_run(&mut self, entry: &Queued) {
        if entry.has_copy {
            self.copies_resume_at = self.last_ticket + OPS_WITHOUT_COPIES;
        }
    }
}
