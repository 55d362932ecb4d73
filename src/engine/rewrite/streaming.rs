//! A convolution with few weights, then a depthwise one on a large image: the first makes a few lines at a time
//! for the second, and its output is never stored.

use std::sync::Arc;

use super::chains::Layer;
use super::counters::Counters;
use crate::engine::listing::{Listing, Reference};
use crate::error::Result;
use crate::ops::chain::Chain;
use crate::ops::{Instruction, Op, Producer, Work};

/// Its inputs are all of the source's, and then the sink's after the first.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Streamed {
    pub source: Layer,
    source_inputs: usize,
    pub sink: Layer,
}

impl Op for Streamed {
    fn run(&self, work: Work) -> Result<()> {
        let ends = self.source.producer().as_source().zip(self.sink.producer().as_sink());
        let (source, sink) = ends.expect("checked by the rewrite");
        let (first, second) = work.inputs.split_at(self.source_inputs);

        let (inputs, others) = first.split_at(self.source.own_inputs);
        let steps = self.source.epilogue.steps(others);
        let stream = source.stream(work.cpu, inputs, &steps);

        let (inputs, others) = second.split_at(self.sink.own_inputs - 1);
        sink.run_streamed(&stream, Work { inputs, ..work }, &self.sink.epilogue.steps(others));
        Ok(())
    }
}

pub fn fuse(listing: &mut Listing, counters: &mut Counters) {
    for line in 0..listing.lines.len() {
        if can_stream_into(listing, line) != Some(true) {
            continue;
        }
        let second = listing.take(line);
        let first = listing.take(second.inputs[0].line);
        let op = Streamed { source: layer(&first), source_inputs: first.inputs.len(), sink: layer(&second) };
        let inputs = first.inputs.into_iter().chain(second.inputs.into_iter().skip(1)).collect();
        listing.put(line, Instruction { op: Arc::new(op), inputs, ..second });
        counters.streamed_layers += 1;
    }
}

fn can_stream_into(listing: &Listing, line: usize) -> Option<bool> {
    let second = listing.instruction(line)?;
    let sink = producer(second)?.as_sink()?;
    let source = producer(listing.private_source(&second.inputs[0])?)?.as_source()?;
    Some(source.channels() == sink.channels())
}

fn producer(instruction: &Instruction<Reference>) -> Option<&dyn Producer> {
    instruction.op.as_producer().or_else(|| instruction.op.downcast().map(Layer::producer))
}

fn layer(Instruction { op, inputs, .. }: &Instruction<Reference>) -> Layer {
    let bare = || Layer { head: op.clone(), own_inputs: inputs.len(), epilogue: Chain::default() };
    op.downcast().cloned().unwrap_or_else(bare)
}
