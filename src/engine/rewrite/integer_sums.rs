//! An integer layer whose sums are converted to floats gives floats itself. The scaling, the bias and the
//! activation that follow can then become its epilogue.

use std::sync::Arc;

use super::counters::Counters;
use crate::engine::listing::Listing;
use crate::ops::Instruction;
use crate::ops::chain::Map;
use crate::ops::quantized::layer::{FloatLayer, IntegerLayer};

pub fn fuse(listing: &mut Listing, counters: &mut Counters) {
    for line in 0..listing.lines.len() {
        let Some(layer) = converted_layer(listing, line).cloned() else { continue };
        let conversion = listing.take(line);
        let inputs = listing.take(conversion.inputs[0].line).inputs;
        listing.put(line, Instruction { op: Arc::new(FloatLayer(layer)), inputs, ..conversion });
        counters.epilogue_ops += 1;
    }
}

fn converted_layer(listing: &Listing, line: usize) -> Option<&IntegerLayer> {
    let conversion = listing.instruction(line).filter(|it| it.op.downcast() == Some(&Map::Convert))?;
    listing.private_source(&conversion.inputs[0])?.op.downcast()
}
