//! Ops with numbers in place of their tensors. It is all that planning sees.

use crate::ops::Instruction;
use crate::tensor::{DType, Shape, Tensor};

/// The value of an earlier line, under the shape that an op gives it.
#[derive(Clone)]
pub struct Reference {
    pub line: usize,
    pub shape: Shape,
}

/// Lets a rule look at a queued instruction as it does at a listed one.
pub trait Shaped {
    fn sizes(&self) -> &[usize];

    fn count(&self) -> usize {
        self.sizes().iter().product()
    }
}

impl Shaped for Reference {
    fn sizes(&self) -> &[usize] {
        &self.shape
    }
}

impl Shaped for Tensor {
    fn sizes(&self) -> &[usize] {
        self.shape()
    }
}

/// One value, and how it is computed.
pub struct Line {
    /// `None` for a value that is given, and for one that a rewrite has done away with.
    pub instruction: Option<Instruction<Reference>>,
    pub dtype: DType,
    pub len: usize,
    /// Whether something outside the listing can see the value, which must then be stored.
    pub is_observed: bool,
    /// Whether its op checks data, and so runs even if nothing reads its result.
    pub is_check: bool,
    /// How many operands name this line.
    pub uses: usize,
}

impl Line {
    pub fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// Whether exactly one operand, and nothing else, can see the value.
    pub fn is_private(&self) -> bool {
        self.uses == 1 && !self.is_observed
    }
}

#[derive(Default)]
pub struct Listing {
    pub lines: Vec<Line>,
}

impl Listing {
    /// Adds a value that comes from outside, and gives its line.
    pub fn give(&mut self, dtype: DType, len: usize) -> usize {
        self.lines.push(Line { instruction: None, dtype, len, is_observed: false, is_check: false, uses: 0 });
        self.lines.len() - 1
    }

    /// Adds an instruction, and gives its line. `line_of` finds each input, or adds it.
    pub fn push(
        &mut self,
        instruction: Instruction,
        mut line_of: impl FnMut(&mut Self, &Tensor) -> usize,
    ) -> usize {
        let len = instruction.output_len();
        let Instruction { op, inputs, shape, dtype } = instruction;
        let operand = |input: &Tensor| {
            let line = line_of(self, input);
            self.lines[line].uses += 1;
            Reference { line, shape: Shape::from_slice(input.shape()) }
        };
        let instruction =
            Some(Instruction { op, inputs: inputs.iter().map(operand).collect(), shape, dtype });
        self.lines.push(Line { instruction, dtype, len, is_observed: false, is_check: false, uses: 0 });
        self.lines.len() - 1
    }

    pub fn instruction(&self, line: usize) -> Option<&Instruction<Reference>> {
        self.lines[line].instruction.as_ref()
    }

    /// What computes an operand, if nothing else can see its result.
    pub fn private_source(&self, operand: &Reference) -> Option<&Instruction<Reference>> {
        self.instruction(operand.line).filter(|_| self.lines[operand.line].is_private())
    }

    /// Takes out an instruction, for a fused one that takes over its operands.
    pub fn take(&mut self, line: usize) -> Instruction<Reference> {
        self.lines[line].instruction.take().expect("a line that is computed")
    }

    pub fn put(&mut self, line: usize, instruction: Instruction<Reference>) {
        self.lines[line].instruction = Some(instruction);
    }
}
