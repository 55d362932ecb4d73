//! Casts, per-channel arithmetic and padding, then a resize or crop that shrinks: they run on only the pixels
//! that are sampled.

use std::sync::Arc;

use super::counters::Counters;
use crate::engine::listing::{Listing, Reference, Shaped};
use crate::error::Result;
use crate::kernels::program::{MAX_PERIOD, Step};
use crate::kernels::sample::{Area, Stage};
use crate::ops::chain::{Chain, Link, Map, Origin};
use crate::ops::pad::Padding;
use crate::ops::resize::Sampling;
use crate::ops::{Instruction, Producer, Work};
use crate::tensor::{DType, Real};

/// The height, width and depth of an image.
pub type Extent = [usize; 3];

/// Its inputs are the sampling's, and then the other operands of the maps.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Staged {
    sampling: Sampling,
    /// What the stored image covers of the one that is sampled.
    area: Area,
    /// Last first.
    stages: Vec<Preparation>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Preparation {
    Map(Chain),
    Pad { keep: Area, value: Real },
}

impl Producer for Staged {
    fn produce(&self, work: Work, steps: &[Step]) -> Result<()> {
        let stages = self.stages.iter().rev().map(|stage| match stage {
            Preparation::Map(chain) => Stage::Map(chain.steps(work.inputs)),
            Preparation::Pad { keep, value } => Stage::Pad { keep: keep.clone(), value: value.single() },
        });
        let stages: Vec<_> = stages.collect();
        self.sampling.run_staged(work, self.area.clone(), &stages, steps);
        Ok(())
    }
}

pub fn fuse(listing: &mut Listing, counters: &mut Counters) {
    for line in 0..listing.lines.len() {
        let Some(mut extent) = listing.instruction(line).and_then(shrunk_image) else { continue };
        let mut fused = listing.take(line);
        let sampling: Sampling = *fused.op.downcast().expect("only a sampling shrinks an image");
        let mut staged = Staged { sampling, area: sampling.from.map(|len| 0..len), stages: Vec::new() };
        while let Some((at, inner)) =
            listing.private_source(&fused.inputs[0]).and_then(|source| stage_input(source, extent))
        {
            let stage = listing.take(fused.inputs[0].line);
            staged.prepend(&stage, at, &mut fused);
            extent = inner;
        }
        if !staged.stages.is_empty() {
            counters.sampled_ops += staged.stages.len();
            fused.op = Arc::new(staged);
        }
        listing.put(line, fused);
    }
}

impl Staged {
    /// Takes in a stage whose image is its input number `image`, and gives that stage's inputs to `fused`.
    fn prepend(&mut self, stage: &Instruction<Reference>, image: usize, fused: &mut Instruction<Reference>) {
        fused.inputs[0] = stage.inputs[image].clone();
        if let Some(&map) = stage.op.downcast::<Map>() {
            let origin = |(at, operand): (usize, &Reference)| {
                if at == image {
                    return Origin::Result(0);
                }
                fused.inputs.push(operand.clone());
                Origin::Input(fused.inputs.len() - 1)
            };
            let operands = stage.inputs.iter().enumerate().map(origin).collect();
            let link = Link { map, shape: stage.shape.clone(), operands };
            return self.stages.push(Preparation::Map(Chain(vec![link])));
        }
        let Padding { amounts, value } = stage.op.downcast().expect("a stage is a map or padding");
        for (range, [before, after]) in self.area.iter_mut().zip(&amounts[amounts.len() - 3..]) {
            *range = range.start + before..range.end - after;
        }
        let value = match stage.dtype {
            DType::F32 => *value,
            DType::Bool => Real::new(value.double() != 0.0),
            _ => Real::new(value.double() as i32),
        };
        self.stages.push(Preparation::Pad { keep: self.area.clone(), value });
    }
}

/// The first input of a sampling that makes it smaller. Enlarging would repeat the work of earlier stages.
pub fn shrunk_image<T: Shaped>(instruction: &Instruction<T>) -> Option<Extent> {
    instruction.op.downcast::<Sampling>()?;
    let image = &instruction.inputs[0];
    image.sizes().last_chunk().copied().filter(|_| instruction.output_len() < image.count())
}

/// If the op can run on scattered pixels of its output: which input those come from, and that input's extent.
pub fn stage_input<T: Shaped>(instruction: &Instruction<T>, extent: Extent) -> Option<(usize, Extent)> {
    let Instruction { op, inputs, shape, .. } = instruction;
    if let Some(Padding { amounts, .. }) = op.downcast() {
        let (outer, [_, _, depth]) = amounts.split_last_chunk()?;
        let is_spatial = outer.iter().chain([depth]).all(|&amount| amount == [0, 0]);
        return Some((0, *inputs[0].sizes().last_chunk()?))
            .filter(|_| is_spatial && shape.ends_with(&extent));
    }
    op.downcast::<Map>()?;
    let (len, [.., channels]) = (instruction.output_len(), extent);
    let whole = inputs.iter().position(|input| input.count() == len)?;
    let is_per_channel = |input: &T| {
        input.count() == 1 || (input.count() == channels && input.sizes().last() == Some(&channels))
    };
    let mut others = inputs.iter().enumerate().filter(|&(at, _)| at != whole);
    let fits = len > channels && channels <= MAX_PERIOD && others.all(|(_, input)| is_per_channel(input));
    fits.then_some((whole, extent))
}
