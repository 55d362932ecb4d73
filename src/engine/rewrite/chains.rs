//! Elementwise ops in a row become one pass, and run as the epilogue of a convolution or product before them.
//!
//! The lines are walked backwards. An op joins its readers' group if they are all in one.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::counters::Counters;
use crate::engine::listing::{Listing, Reference, Shaped};
use crate::error::Result;
use crate::ops::chain::{Chain, Link, Map, Origin};
use crate::ops::{Instruction, Op, Output, Producer, Work};
use crate::tensor::Shape;

/// Each op of a chain may need 4 KB of L1 cache for its result.
const MAX_CHAIN: usize = 16;

/// A producer, and the elementwise ops that it runs on its output.
#[derive(Clone, Debug, Eq, Hash)]
#[expect(
    clippy::derived_hash_with_manual_eq,
    reason = "the derived equality does not compile for a boxed trait"
)]
pub struct Layer {
    pub head: Arc<dyn Op>,
    /// Of the producer's output. The epilogue may read that through a reshape.
    pub shape: Shape,
    /// How many of the inputs are the producer's. The epilogue's follow.
    pub own_inputs: usize,
    pub epilogue: Chain,
}

impl PartialEq for Layer {
    fn eq(&self, other: &Self) -> bool {
        let Self { head, shape, own_inputs, epilogue } = self;
        (head, shape, own_inputs, epilogue) == (&other.head, &other.shape, &other.own_inputs, &other.epilogue)
    }
}

impl Layer {
    pub fn producer(&self) -> &dyn Producer {
        self.head.as_producer().expect("a layer starts with a producer")
    }
}

impl Op for Layer {
    fn run(&self, work: Work) -> Result<()> {
        let (inputs, others) = work.inputs.split_at(self.own_inputs);
        let out = Output { shape: &self.shape, ..work.out };
        self.producer().produce(Work { inputs, out, ..work }, &self.epilogue.steps(others))
    }
}

/// How the lines after it read a line.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Never,
    /// Element by element, and only in this group.
    Chained(usize),
    Otherwise,
}

struct Group {
    /// Last first.
    lines: SmallVec<[usize; 4]>,
    has_producer: bool,
}

impl Group {
    /// What comes before a producer cannot depend on it, and may have a producer of its own to join.
    fn has_place_for(&self, is_map: bool, is_producer: bool) -> bool {
        !self.has_producer && (is_producer || (is_map && self.lines.len() < MAX_CHAIN))
    }
}

pub fn fuse(listing: &mut Listing, counters: &mut Counters) {
    for Group { mut lines, has_producer } in groups(listing).into_iter().filter(|group| group.lines.len() > 1)
    {
        lines.reverse();
        let count = if has_producer { &mut counters.epilogue_ops } else { &mut counters.chained_ops };
        *count += lines.len() - 1;
        let fused = merge(listing, &lines, has_producer);
        listing.put(lines[lines.len() - 1], fused);
    }
}

fn groups(listing: &Listing) -> Vec<Group> {
    let mut readings = vec![Reading::Never; listing.lines.len()];
    let mut groups = Vec::<Group>::new();
    for (number, line) in listing.lines.iter().enumerate().rev() {
        let Some(Instruction { op, inputs, .. }) = &line.instruction else { continue };
        let (is_map, is_producer) = (op.is::<Map>(), op.as_producer().is_some());
        let group = match readings[number] {
            Reading::Chained(group)
                if !line.is_observed && groups[group].has_place_for(is_map, is_producer) =>
            {
                groups[group].lines.push(number);
                groups[group].has_producer = is_producer;
                Some(group)
            }
            _ if is_map => {
                groups.push(Group { lines: smallvec![number], has_producer: false });
                Some(groups.len() - 1)
            }
            _ => None,
        };
        for input in inputs {
            let group = group.filter(|_| is_map && input.count() == line.len);
            let reading = group.map_or(Reading::Otherwise, Reading::Chained);
            let is_consistent = [Reading::Never, reading].contains(&readings[input.line]);
            readings[input.line] = if is_consistent { reading } else { Reading::Otherwise };
        }
    }
    groups
}

fn merge(listing: &mut Listing, lines: &[usize], has_producer: bool) -> Instruction<Reference> {
    let head = has_producer.then(|| listing.take(lines[0]));
    let (mut chain, mut inputs) = (Chain::default(), SmallVec::<[Reference; 2]>::new());
    for &line in &lines[usize::from(has_producer)..] {
        let Instruction { op, inputs: operands, shape, .. } = listing.take(line);
        let origin = |operand: Reference| match lines.iter().position(|&line| line == operand.line) {
            Some(at) => Origin::Result(at + usize::from(!has_producer)),
            None => {
                inputs.push(operand);
                Origin::Input(inputs.len() - 1)
            }
        };
        let map = *op.downcast().expect("a group has maps after its producer");
        chain.0.push(Link { map, shape, operands: operands.into_iter().map(origin).collect() });
    }
    let (shape, dtype) = (chain.0[chain.0.len() - 1].shape.clone(), listing.lines[lines[0]].dtype);
    let Some(mut head) = head else { return Instruction { op: Arc::new(chain), inputs, shape, dtype } };
    let op =
        Arc::new(Layer { head: head.op, shape: head.shape, own_inputs: head.inputs.len(), epilogue: chain });
    head.inputs.extend(inputs);
    Instruction { op, inputs: head.inputs, shape, dtype }
}
