//! An integer layer, or some elementwise ops, and then quantising: the floats in between are never stored.

use std::sync::Arc;

use super::chains::Layer;
use super::counters::Counters;
use crate::engine::listing::{Listing, Reference};
use crate::error::Result;
use crate::ops::chain::{Chain, Link, Map, Origin};
use crate::ops::quantized::convert::Quantize;
use crate::ops::quantized::layer::FloatLayer;
use crate::ops::{Instruction, Op, Work};

/// Its inputs are the scale and the zero point, and then the source's.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Quantizing {
    Layer(Layer),
    Chain(Chain),
}

impl Quantizing {
    pub fn source(&self) -> &dyn Op {
        match self {
            Self::Layer(layer) => layer,
            Self::Chain(chain) => chain,
        }
    }
}

impl Op for Quantizing {
    fn run(&self, work: Work) -> Result<()> {
        let (quantizer, inputs) = (Quantize::quantizer(work.inputs), &work.inputs[2..]);
        match self {
            Self::Layer(Layer { head, own_inputs, epilogue, .. }) => {
                let layer: &FloatLayer = head.downcast().expect("checked by the rewrite");
                let (inputs, others) = inputs.split_at(*own_inputs);
                layer.produce_bytes(Work { inputs, ..work }, &epilogue.steps(others), quantizer)
            }
            Self::Chain(chain) => {
                quantizer.run_after(work.cpu, &chain.steps(inputs), work.out.bytes);
                Ok(())
            }
        }
    }
}

pub fn fuse(listing: &mut Listing, counters: &mut Counters) {
    for line in 0..listing.lines.len() {
        let quantize = listing.instruction(line).filter(|it| it.op.is::<Quantize>());
        let source = quantize.and_then(|quantize| listing.private_source(&quantize.inputs[2]));
        let Some(op) = source.and_then(quantizing) else { continue };
        let mut fused = listing.take(line);
        let floats = fused.inputs.remove(2);
        fused.inputs.extend(listing.take(floats.line).inputs);
        listing.put(line, Instruction { op: Arc::new(op), ..fused });
        counters.epilogue_ops += 1;
    }
}

fn quantizing(Instruction { op, inputs, shape, .. }: &Instruction<Reference>) -> Option<Quantizing> {
    if let Some(&map) = op.downcast::<Map>() {
        let operands = (0..inputs.len()).map(Origin::Input).collect();
        return Some(Quantizing::Chain(Chain(vec![Link { map, shape: shape.clone(), operands }])));
    }
    let layer = op.downcast::<Layer>().filter(|layer| layer.head.is::<FloatLayer>());
    layer.cloned().map(Quantizing::Layer).or_else(|| op.downcast().cloned().map(Quantizing::Chain))
}
