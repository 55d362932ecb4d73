//! Runs one group of ops. A failure is stored in its output, and so reaches whatever depends on that.

use std::ops::AddAssign;
use std::sync::Arc;

use smallvec::SmallVec;

use super::chain::Chain;
use super::plan::{Group, producer_of};
use super::queue::Entry;
use crate::error::{Result, guard};
use crate::kernels::program;
use crate::kernels::sample::{Area, Sampler, Stage};
use crate::ops::{Device, Node, Producer, Work, source};
use crate::tensor::{Buffer, DType, Tensor, Value};

/// What became of the queued ops that have run.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    /// Groups, each of which wrote one buffer.
    pub passes: usize,
    pub epilogue_ops: usize,
    /// Elementwise ops whose result was never stored, apart from those in epilogues.
    pub chained_ops: usize,
    pub folded_pads: usize,
    pub sampled_ops: usize,
    pub reused_buffers: usize,
    /// Convolutions whose output went straight into a depthwise one.
    pub streamed_layers: usize,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.passes += other.passes;
        self.epilogue_ops += other.epilogue_ops;
        self.chained_ops += other.chained_ops;
        self.folded_pads += other.folded_pads;
        self.sampled_ops += other.sampled_ops;
        self.reused_buffers += other.reused_buffers;
        self.streamed_layers += other.streamed_layers;
    }
}

pub fn run_alone(device: &Device, entry: Entry) {
    run(device, Group { entries: vec![entry], is_shared: true, streamed: Vec::new() });
}

pub fn run(device: &Device, group: Group) -> Counters {
    let output = group.output().clone();
    let mut pass = Pass { device, output: &output, counters: Counters { passes: 1, ..Counters::default() } };
    output.complete(guard(|| pass.run(group)));
    pass.counters
}

struct Pass<'a> {
    device: &'a Device,
    output: &'a Value,
    counters: Counters,
}

fn buffers(inputs: &[Tensor]) -> Result<SmallVec<[&Buffer; 4]>> {
    inputs.iter().map(|input| input.value().buffer()).collect()
}

impl Pass<'_> {
    fn allocate(&self) -> Result<Buffer> {
        self.device.pool.allocate(self.output.dtype(), self.output.len())
    }

    fn run(&mut self, Group { mut entries, streamed, .. }: Group) -> Result<Buffer> {
        if producer_of(&entries).is_some() {
            return self.produce(entries, streamed);
        }
        if matches!(entries[entries.len() - 1].node.work, Work::Map(_)) {
            return self.map(entries);
        }
        let Node { inputs, shape, work, .. } = entries.pop().expect("a group has an op").node;
        let (cpu, mut out) = (&self.device.cpu, self.allocate()?);
        match work {
            Work::Other(run) => run(cpu, &buffers(&inputs)?, &mut out),
            Work::Pad(padding) => padding.run(cpu, inputs[0].shape(), inputs[0].value().buffer()?, &mut out),
            Work::Sample(sampling) => {
                self.counters.sampled_ops = entries.len();
                let [_, height, width, channels] = inputs[0].dims("the images")?;
                let (image, area, stages) =
                    trace_image(inputs[0].value().clone(), [0..height, 0..width], entries);
                let stages = stages.iter().rev().map(|stage| match stage {
                    Traced::Map(chain) => chain.steps().map(Stage::Map),
                    Traced::Pad(keep, value) => Ok(Stage::Pad { keep: keep.clone(), value: *value }),
                });
                let (stages, others) = (&stages.collect::<Result<Vec<_>>>()?, buffers(&inputs[1..])?);
                let (interpolate, outside) = (sampling.interpolate, sampling.outside);
                let sampler =
                    Sampler { source: source(image.buffer()?), area, channels, stages, interpolate, outside };
                sampler.run(
                    cpu,
                    [shape[1], shape[2]],
                    &|index| (sampling.grid)(&others, index),
                    out.of_mut(),
                );
            }
            Work::Map(_) | Work::Producer(_) => unreachable!("handled above"),
        }
        Ok(out)
    }

    fn map(&mut self, entries: Vec<Entry>) -> Result<Buffer> {
        self.counters.chained_ops = entries.len() - 1;
        let mut chain = Chain::new(None, entries);
        let reused = chain.take_input(self.output.len());
        self.counters.reused_buffers = usize::from(reused.is_some());
        let mut out = reused.map_or_else(|| self.allocate(), Ok)?;
        program::run(&self.device.cpu, &chain.steps()?, out.of_mut());
        Ok(out)
    }

    fn produce(&mut self, entries: Vec<Entry>, streamed: Vec<Entry>) -> Result<Buffer> {
        let (main, mut out) = (Production::new(entries, &mut self.counters), self.allocate()?);
        if streamed.is_empty() {
            main.producer().run(self.device, &main.inputs(0)?, &main.chain.steps()?, out.of_mut())?;
            return Ok(out);
        }
        self.counters.streamed_layers = 1;
        let (first, cpu) = (Production::new(streamed, &mut self.counters), &self.device.cpu);
        let (source, sink) =
            first.producer().as_source().zip(main.producer().as_sink()).expect("paired by the plan");
        let steps = first.chain.steps()?;
        let stream = source.stream(cpu, &first.inputs(0)?, &steps);
        sink.run_streamed(cpu, &stream, &main.inputs(1)?, &main.chain.steps()?, out.of_mut());
        Ok(out)
    }
}

struct Production {
    /// The producer, perhaps after the padding that its window has taken over.
    head: Vec<Entry>,
    chain: Chain,
}

impl Production {
    fn new(mut head: Vec<Entry>, counters: &mut Counters) -> Self {
        let (at, _) = producer_of(&head).expect("the caller found one");
        counters.folded_pads += at;
        counters.epilogue_ops += head.len() - at - 1;
        let start = head[at].output.clone();
        Self { chain: Chain::new(Some(&start), head.drain(at + 1..)), head }
    }

    fn producer(&self) -> &dyn Producer {
        producer_of(&self.head).expect("kept by new").1
    }

    /// The producer's inputs, from number `first` on.
    fn inputs(&self, first: usize) -> Result<SmallVec<[&Buffer; 4]>> {
        let all = [&self.head[0].node.inputs[0]]
            .into_iter()
            .chain(&self.head[self.head.len() - 1].node.inputs[1..]);
        all.skip(first).map(|input| input.value().buffer()).collect()
    }
}

enum Traced {
    Map(Box<Chain>),
    Pad(Area, f32),
}

/// Follows an image back through the ops that made it, to the stored one and the area which that covers.
/// The stages come out last first.
fn trace_image(
    mut image: Arc<Value>,
    mut area: Area,
    entries: Vec<Entry>,
) -> (Arc<Value>, Area, Vec<Traced>) {
    let mut stages = Vec::new();
    for entry in entries.into_iter().rev() {
        let whole = entry.node.inputs.iter().find(|input| input.len() == image.len());
        image = whole.unwrap_or(&entry.node.inputs[0]).value().clone();
        stages.push(if let Work::Pad(padding) = &entry.node.work {
            for (range, [before, after]) in area.iter_mut().zip(&padding.amounts[padding.amounts.len() - 3..])
            {
                *range = range.start + before..range.end - after;
            }
            let stored = match entry.node.dtype {
                DType::F32 => padding.value,
                DType::Bool => f64::from(padding.value != 0.0),
                _ => f64::from(padding.value as i32),
            };
            Traced::Pad(area.clone(), stored as f32)
        } else {
            Traced::Map(Box::new(Chain::new(Some(&image), [entry])))
        });
    }
    (image, area, stages)
}
