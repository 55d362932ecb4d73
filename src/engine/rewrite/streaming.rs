//! Layers that follow each other on a large image: each makes a few lines at a time for the next, and only the
//! last one's output is stored.

use std::sync::Arc;

use super::chains::Layer;
use super::counters::Counters;
use crate::engine::listing::{Listing, Reference};
use crate::error::Result;
use crate::kernels::ahead::NextWeights;
use crate::kernels::stream::{self, Footprint, Stream};
use crate::kernels::window::Axis;
use crate::ops::chain::Chain;
use crate::ops::{Instruction, Op, Outline, Streamable, Work};

/// A smaller image stays in the L2 caches anyway.
const MIN_IMAGE_BYTES: usize = 200 << 10;

/// Its inputs are the first layer's image, and then the other inputs of each layer.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Streamed(pub Vec<Stage>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    pub layer: Layer,
    /// Without the image.
    inputs: usize,
}

impl Stage {
    fn streamable(&self) -> &dyn Streamable {
        self.layer.producer().as_streamable().expect("checked by the rewrite")
    }

    fn footprint(&self) -> Footprint {
        let Outline { window, channels, weight_bytes, .. } = self.streamable().outline();
        let [_, height, width] = window.axes;
        Footprint {
            height,
            rows: window.batch * height.output,
            row_len: width.output * channels[1],
            weight_bytes,
        }
    }
}

impl Op for Streamed {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let mut rest = &inputs[1..];
        let operands = self.0.iter().map(|Stage { layer, inputs }| {
            let own = rest.split_off(..*inputs).expect("counted by the rewrite");
            let (weights, others) = own.split_at(layer.own_inputs - 1);
            (weights, layer.epilogue.steps(others))
        });
        let operands: Vec<_> = operands.collect();
        // Each layer prefetches for the next that has many weights, and the last for the op after the stream.
        let (mut cpus, mut next_weights) = (vec![cpu.serial(); operands.len()], cpu.next_weights);
        for (cpu, (weights, _)) in cpus.iter_mut().zip(&operands).rev() {
            cpu.next_weights = next_weights;
            let own: &[u8] = weights.first().map_or(&[], |own| own.of());
            if own.len() >= NextWeights::MIN_BYTES {
                // Every thread reads all of them, as if the image dwarfed them.
                next_weights = NextWeights::new(own, usize::MAX);
            }
        }
        let fills = self.0.iter().zip(&operands).zip(&cpus);
        let fills: Vec<_> = fills
            .map(|((stage, (weights, steps)), cpu)| stage.streamable().streamed(cpu, weights, steps))
            .collect();
        let layers: Vec<_> = self.0.iter().map(Stage::footprint).collect();
        Stream { input: inputs[0].of(), layers: &layers, fills: &fills }.run(cpu, out.of());
        Ok(())
    }
}

/// Whether the op would rather have its first input streamed than stored.
pub fn takes_stream(op: &dyn Op) -> bool {
    outline(op).is_some_and(|Outline { window, channels, reads_ring, .. }| {
        reads_ring && 4 * window.batch * window.input_pixels() * channels[0] >= MIN_IMAGE_BYTES
    })
}

fn outline(op: &dyn Op) -> Option<Outline> {
    let producer = op.as_producer().or_else(|| op.downcast().map(Layer::producer))?;
    Some(producer.as_streamable()?.outline()).filter(|outline| outline.window.axes[0] == Axis::UNIT)
}

pub fn fuse(listing: &mut Listing, counters: &mut Counters) {
    let mut links: Vec<_> = (0..listing.lines.len())
        .filter_map(|reader| Some((streamed_input(listing, reader)?, reader)))
        .collect();
    // Where not all fit the cache together, it is the smallest images that are stored.
    links.sort_by_key(|&(image, _)| std::cmp::Reverse(listing.lines[image].len));
    for at in 0..links.len() {
        let (image, reader) = links[at];
        let stages =
            [image, reader].map(|line| stages(listing.instruction(line).expect("not yet taken"))).concat();
        if !stream::suits(&stages.iter().map(Stage::footprint).collect::<Vec<_>>()) {
            continue;
        }
        let (first, second) = (listing.take(image), listing.take(reader));
        let inputs = first.inputs.into_iter().chain(second.inputs.into_iter().skip(1)).collect();
        listing.put(reader, Instruction { op: Arc::new(Streamed(stages)), inputs, ..second });
        counters.streamed_layers += 1;
        links[at + 1..].iter_mut().filter(|link| link.1 == image).for_each(|link| link.1 = reader);
    }
}

/// The line of an op's image, if that can be streamed to it.
fn streamed_input(listing: &Listing, line: usize) -> Option<usize> {
    let Instruction { op, inputs, .. } =
        listing.instruction(line).filter(|reader| takes_stream(&*reader.op))?;
    let (source, reader) = (outline(&*listing.private_source(&inputs[0])?.op)?, outline(&**op)?);
    let is_same_line = source.window.axes[2].output == reader.window.axes[2].input;
    (is_same_line && source.channels[1] == reader.channels[0]).then_some(inputs[0].line)
}

fn stages(Instruction { op, inputs, shape, .. }: &Instruction<Reference>) -> Vec<Stage> {
    if let Some(Streamed(stages)) = op.downcast() {
        return stages.clone();
    }
    let bare = || Layer {
        head: op.clone(),
        shape: shape.clone(),
        own_inputs: inputs.len(),
        epilogue: Chain::default(),
    };
    vec![Stage { layer: op.downcast().cloned().unwrap_or_else(bare), inputs: inputs.len() - 1 }]
}
