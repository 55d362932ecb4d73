//! Runs one group of ops. A failure is stored in its output, and so reaches whatever depends on that.

use std::ops::AddAssign;
use std::sync::Arc;

use smallvec::SmallVec;

use super::chain::Chain;
use super::plan::Group;
use super::queue::Entry;
use crate::error::{Result, guard};
use crate::kernels::program;
use crate::kernels::sample::{Area, Sampler, Stage};
use crate::ops::{Context, Node, Work, source};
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
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.passes += other.passes;
        self.epilogue_ops += other.epilogue_ops;
        self.chained_ops += other.chained_ops;
        self.folded_pads += other.folded_pads;
        self.sampled_ops += other.sampled_ops;
        self.reused_buffers += other.reused_buffers;
    }
}

pub fn run_alone(context: &Context, entry: Entry) {
    run(context, Group { entries: vec![entry], is_shared: true });
}

pub fn run(context: &Context, group: Group) -> Counters {
    let output = group.output().clone();
    let mut pass = Pass { context, output: &output, counters: Counters { passes: 1, ..Counters::default() } };
    output.complete(guard(|| pass.run(group.entries)));
    pass.counters
}

struct Pass<'a> {
    context: &'a Context,
    output: &'a Value,
    counters: Counters,
}

fn buffers(inputs: &[Tensor]) -> Result<SmallVec<[&Buffer; 4]>> {
    inputs.iter().map(|input| input.value().buffer()).collect()
}

impl Pass<'_> {
    fn allocate(&self) -> Result<Buffer> {
        self.context.pool.allocate(self.output.dtype(), self.output.len())
    }

    fn run(&mut self, mut entries: Vec<Entry>) -> Result<Buffer> {
        if let Some(at) = entries.iter().position(|entry| matches!(entry.node.work, Work::Producer(_))) {
            return self.produce(entries, at);
        }
        if matches!(entries[entries.len() - 1].node.work, Work::Map(_)) {
            return self.map(entries);
        }
        let Node { inputs, shape, work, .. } = entries.pop().expect("a group has an op").node;
        let (cpu, mut out) = (&self.context.cpu, self.allocate()?);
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
        program::run(&self.context.cpu, &chain.steps()?, out.of_mut());
        Ok(out)
    }

    /// The producer is entry number `at`: first, or after the padding that its window has taken over.
    fn produce(&mut self, mut entries: Vec<Entry>, at: usize) -> Result<Buffer> {
        (self.counters.folded_pads, self.counters.epilogue_ops) = (at, entries.len() - at - 1);
        let start = entries[at].output.clone();
        let chain = Chain::new(Some(&start), entries.drain(at + 1..));
        let Node { work: Work::Producer(producer), inputs, .. } = &entries[at].node else {
            unreachable!("the caller found it there")
        };
        let inputs = [&entries[0].node.inputs[0]].into_iter().chain(&inputs[1..]);
        let inputs = inputs.map(|input| input.value().buffer()).collect::<Result<SmallVec<[_; 4]>>>()?;
        let mut out = self.allocate()?;
        producer.run(self.context, &inputs, &chain.steps()?, out.of_mut())?;
        Ok(out)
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
