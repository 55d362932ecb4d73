//! Runs a plan, a pass at a time. A failure reaches whatever depends on it, and nothing else.

use std::sync::Arc;

use smallvec::SmallVec;

use super::listing::Reference;
use super::plan::{Pass, Plan};
use super::profile;
use crate::error::{Error, Result, bail, guard};
use crate::kernels::Cpu;
use crate::kernels::ahead::NextWeights;
use crate::ops::{Device, Input, Instruction, Output, Work};
use crate::tensor::{Buffer, Value};

/// A layer prefetches for the next across a norm, a pool or attention.
const PASSES_AHEAD: usize = 3;

/// Runs one op, whose inputs are ready, without a plan.
pub fn run_alone(Device { cpu, pool }: &Device, instruction: &Instruction) -> Result<Buffer> {
    guard(|| {
        let mut inputs = SmallVec::<[Input; 4]>::new();
        for input in &instruction.inputs {
            inputs.push(Input::new(input.shape(), input.value().buffer()?));
        }
        let mut out = pool.allocate(instruction.dtype, instruction.output_len())?;
        profile::run(
            &instruction.op,
            Work { cpu, pool, inputs: &inputs, out: Output::new(&instruction.shape, &mut out) },
        )?;
        Ok(out)
    })
}

#[derive(Default)]
enum Storage {
    #[default]
    Empty,
    Own(Buffer),
    /// It is given, or it is observed and has been computed.
    Shared(Arc<Value>),
    Failed(Box<Error>),
}

pub struct Finished {
    pub line: usize,
    pub outcome: Result<()>,
    /// The line's value, if it is observed.
    pub value: Option<Arc<Value>>,
    pub has_overwritten: bool,
}

/// An iterator, so that its caller can stop between two passes.
pub struct Execution<'a> {
    plan: &'a Plan,
    device: &'a Device,
    passes: std::slice::Iter<'a, Pass>,
    buffers: Vec<Storage>,
    /// The values of the observed lines that are still to come, last first.
    wanted: Vec<Arc<Value>>,
}

impl<'a> Execution<'a> {
    /// `observed` has a pending value for each computed line that is observed, in their order.
    pub fn new(
        plan: &'a Plan,
        device: &'a Device,
        given: impl IntoIterator<Item = (usize, Arc<Value>)>,
        mut observed: Vec<Arc<Value>>,
    ) -> Self {
        let mut buffers: Vec<_> = plan.slots.iter().map(|_| Storage::Empty).collect();
        for (line, value) in given.into_iter().filter(|(line, _)| plan.slots[*line].is_touched) {
            buffers[line] = Storage::Shared(value);
        }
        observed.reverse();
        Self { plan, device, passes: plan.passes.iter(), buffers, wanted: observed }
    }

    /// An input's buffer that nothing else can read, and its number.
    fn take_input(&mut self, pass: &Pass) -> Option<(usize, Buffer)> {
        pass.overwrites.iter().find_map(|&number| {
            let storage = &mut self.buffers[number];
            if let Storage::Shared(value) = storage {
                return Some((number, value.try_take()?));
            }
            match std::mem::take(storage) {
                Storage::Own(buffer) => Some((number, buffer)),
                failed => {
                    *storage = failed;
                    None
                }
            }
        })
    }

    /// The buffer that a pass writes to. Earlier passes may have filled other parts of it.
    fn take_output(&mut self, number: usize) -> Result<Buffer> {
        let slot = &self.plan.slots[number];
        match std::mem::take(&mut self.buffers[number]) {
            Storage::Own(buffer) => Ok(buffer),
            Storage::Failed(error) => Err(*error),
            _ => self.device.pool.allocate(slot.dtype, slot.len),
        }
    }

    fn input<'s>(&'s self, operand: &'s Reference, written: usize) -> Result<Input<'s>> {
        let slot = &self.plan.slots[operand.line];
        let buffer = match &self.buffers[slot.place.buffer] {
            _ if slot.place.buffer == written => None,
            Storage::Own(buffer) => Some(buffer),
            Storage::Shared(value) => Some(value.buffer()?),
            Storage::Failed(error) => return Err((**error).clone()),
            Storage::Empty => bail!(Internal, "a tensor was read before it was computed"),
        };
        let bytes = buffer.map(|buffer| &buffer.of()[slot.place.offset..][..slot.bytes()]);
        Ok(Input { shape: &operand.shape, dtype: slot.dtype, bytes })
    }

    fn run(&mut self, pass: &Pass, overwritten: Option<(usize, Buffer)>) -> Result<Buffer> {
        let slot = &self.plan.slots[pass.line];
        let (written, mut buffer) = match overwritten {
            Some(taken) => taken,
            None => (slot.place.buffer, self.take_output(slot.place.buffer)?),
        };
        let Instruction { op, inputs: operands, shape, dtype } = &pass.instruction;
        let mut inputs = SmallVec::<[Input; 8]>::new();
        for operand in operands {
            inputs.push(self.input(operand, written)?);
        }
        let out =
            Output { shape, dtype: *dtype, bytes: &mut buffer.of_mut()[slot.place.offset..][..slot.bytes()] };
        let Device { cpu, pool } = self.device;
        let informed = self.next_weights().map(|next_weights| Cpu { next_weights, ..cpu.clone() });
        profile::run(op, Work { cpu: informed.as_ref().unwrap_or(cpu), pool, inputs: &inputs, out })?;
        Ok(buffer)
    }

    /// Takes a large second input that exists already for weights. A wrong guess costs only a prefetch.
    fn next_weights(&self) -> Option<NextWeights> {
        let slots = &self.plan.slots;
        self.passes.clone().take(PASSES_AHEAD).find_map(|pass| {
            let [input, weights, ..] = &pass.instruction.inputs[..] else { return None };
            let slot = Some(&slots[weights.line]).filter(|slot| slot.bytes() >= NextWeights::MIN_BYTES)?;
            let Storage::Shared(value) = &self.buffers[slot.place.buffer] else { return None };
            let bytes = &value.buffer().ok()?.of()[slot.place.offset..][..slot.bytes()];
            Some(NextWeights::new(bytes, slots[input.line].bytes() + slots[pass.line].bytes()))
        })
    }
}

impl Iterator for Execution<'_> {
    type Item = Finished;

    fn next(&mut self) -> Option<Finished> {
        let pass = self.passes.next()?;
        let (slot, overwritten) = (&self.plan.slots[pass.line], self.take_input(pass));
        let has_overwritten = overwritten.is_some();
        let result = guard(|| self.run(pass, overwritten));
        let outcome = result.as_ref().map(drop).map_err(Error::clone);

        let value = slot.is_observed.then(|| self.wanted.pop().expect("a value for each observed line"));
        self.buffers[slot.place.buffer] = match (result, &value) {
            (result, Some(value)) => {
                value.complete(result);
                Storage::Shared(value.clone())
            }
            (Ok(buffer), None) => Storage::Own(buffer),
            (Err(error), None) => Storage::Failed(Box::new(error)),
        };
        pass.releases.iter().for_each(|&buffer| self.buffers[buffer] = Storage::Empty);
        Some(Finished { line: pass.line, outcome, value, has_overwritten })
    }
}
