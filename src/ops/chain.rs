//! Elementwise float ops, alone or several in one pass. Both run as the same steps, and so give the same bits.

use smallvec::SmallVec;

use super::op::{Input, Op, Work};
use crate::error::Result;
use crate::kernels::gates;
use crate::kernels::math::{Binary, Unary};
use crate::kernels::program::{self, Operand, Step};
use crate::tensor::{Real, Shape};

/// Its inputs broadcast, and are converted to floats as they are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Map {
    Convert,
    Unary(Unary),
    Binary(Binary),
    Clamp([Real; 2]),
}

impl Op for Map {
    fn run(&self, work: Work) -> Result<()> {
        let operands = (0..work.inputs.len()).map(Origin::Input).collect();
        run_links(&[Link { map: *self, shape: work.out.shape.into(), operands }], work)
    }

    fn can_overwrite(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Input(usize),
    /// 0 is what the output holds at the start, and `n` is the result of the `n`th link.
    Result(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub map: Map,
    /// Links differ in shape, but not in their number of elements.
    pub shape: Shape,
    pub operands: SmallVec<[Origin; 2]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Chain(pub Vec<Link>);

impl Op for Chain {
    fn run(&self, work: Work) -> Result<()> {
        run_links(&self.0, work)
    }

    fn can_overwrite(&self) -> bool {
        true
    }
}

impl Chain {
    pub fn steps<'a>(&self, inputs: &[Input<'a>]) -> Vec<Step<'a>> {
        steps(&self.0, inputs)
    }
}

fn run_links(links: &[Link], Work { cpu, inputs, out, .. }: Work) -> Result<()> {
    program::run(cpu, &steps(links, inputs), out.of());
    Ok(())
}

fn steps<'a>(links: &[Link], inputs: &[Input<'a>]) -> Vec<Step<'a>> {
    let resolve = |origin: Origin| match origin {
        Origin::Input(at) if inputs[at].bytes.is_none() => Origin::Result(0),
        _ => origin,
    };
    let mut steps = Vec::with_capacity(links.len() + 1);
    let mut saved = SmallVec::<[usize; 4]>::new();
    for (index, link) in links.iter().enumerate() {
        // The accumulator holds result `index`. It serves one operand of this link; other readers need a copy.
        let is_held = |origin: &Origin| resolve(*origin) == Origin::Result(index);
        let held_at = link.operands.iter().position(is_held);
        let later = links[index..].iter().flat_map(|link| &link.operands);
        if later.filter(|origin| is_held(origin)).count() > usize::from(held_at.is_some()) {
            steps.push(Step::Save(saved.len()));
            saved.push(index);
        }
        let operand = |position: usize| match resolve(link.operands[position]) {
            Origin::Input(at) => Operand::new(inputs[at].as_floats(), inputs[at].shape, &link.shape),
            Origin::Result(result) => Operand::Slot(saved.partition_point(|&earlier| earlier < result)),
        };
        if held_at.is_none() {
            steps.push(Step::Load(operand(0)));
        }
        let reversed = held_at == Some(1);
        steps.extend(match link.map {
            Map::Convert => None,
            Map::Unary(op) => Some(Step::Unary(op)),
            Map::Clamp(range) => Some(Step::Clamp(range.map(Real::single))),
            Map::Binary(op) => Some(Step::Binary { op, other: operand(usize::from(!reversed)), reversed }),
        });
    }
    gates::substitute(&mut steps);
    steps
}
