//! Zero padding before a convolution, or minus infinity before max pooling: the padding joins the window.

use std::sync::Arc;

use super::counters::Counters;
use crate::engine::listing::Listing;
use crate::kernels::window::Window;
use crate::ops::Op;
use crate::ops::pad::Padding;
use crate::tensor::{DType, Real};

pub fn fuse(listing: &mut Listing, counters: &mut Counters) {
    for line in 0..listing.lines.len() {
        let Some(op) = padded_producer(listing, line) else { continue };
        let mut producer = listing.take(line);
        let mut padding = listing.take(producer.inputs[0].line);
        (producer.op, producer.inputs[0]) = (op, padding.inputs.remove(0));
        listing.put(line, producer);
        counters.folded_pads += 1;
    }
}

fn padded_producer(listing: &Listing, line: usize) -> Option<Arc<dyn Op>> {
    let instruction = listing.instruction(line)?;
    let (producer, image) = (instruction.op.as_producer()?, &instruction.inputs[0]);
    let source = listing.private_source(image)?;
    let Padding { amounts, value } = source.op.downcast()?;
    let [[0, 0], spatial @ .., [0, 0]] = &amounts[..] else { return None };
    if *value != Real::new(producer.padding()) || source.dtype != DType::F32 || source.shape != image.shape {
        return None;
    }
    producer.with_window(&|mut window: Window| {
        for (axis, &[before, after]) in window.axes.iter_mut().rev().zip(spatial.iter().rev()) {
            axis.input -= before + after;
            axis.before += before as isize;
        }
        window
    })
}
