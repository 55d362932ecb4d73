//! Where ops are submitted: to a queue, or to the record of a model.

use std::sync::Arc;

use bytemuck::Pod;

use super::op::{Device, Input, Instruction, Op, Output, Work};
use crate::error::Result;
use crate::kernels::layout::Layout;
use crate::tensor::{Buffer, Charge, DType, Holding, Recipe, Shape, Tensor, Value, element_count};

/// A smaller constant is not worth sharing with other models.
pub const MIN_WEIGHT_BYTES: usize = 4 << 10;

pub trait Context {
    fn device(&self) -> &Device;

    fn allocate(&self, dtype: DType, len: usize) -> Result<Buffer>;

    /// Near the memory limit, frees what it can for `bytes` that are about to be allocated.
    fn make_room(&self, bytes: usize);

    /// Counts memory that is not a tensor's against the limit, by raising `charge` to `bytes`.
    fn charge(&self, charge: &mut Charge, bytes: usize) -> Result<()>;

    /// The instruction's output. It may be computed now, later, or never if nothing can observe it.
    fn submit(&self, instruction: Instruction) -> Result<Tensor>;

    /// [`Self::submit`] for an op on one input, whose output is kept with that input for the next such call.
    fn submit_once(&self, instruction: Instruction) -> Result<Tensor>;

    /// Waits for a tensor. For ops whose shape depends on data.
    fn read<'a>(&self, tensor: &'a Tensor) -> Result<&'a Buffer>;

    /// Has a tensor computed, and its failure reported, as soon as this context can. For ops that check data.
    fn confirm(&self, checked: &Tensor) -> Result<()>;

    /// Whether a tensor is there before the submitted ops run, and so may be a weight.
    fn is_given(&self, tensor: &Tensor) -> bool {
        tensor.value().is_ready()
    }

    /// The layout and the source of a strided copy that has not started, and that can still be cancelled.
    fn queued_view(&self, _tensor: &Tensor) -> Option<(Layout, Tensor)> {
        None
    }
}

fn instruction(op: Arc<dyn Op>, inputs: &[&Tensor], shape: &[usize], dtype: DType) -> Instruction {
    Instruction {
        op,
        inputs: inputs.iter().map(|&input| input.clone()).collect(),
        shape: Shape::from_slice(shape),
        dtype,
    }
}

impl dyn Context + '_ {
    pub fn apply(&self, op: impl Op, inputs: &[&Tensor], shape: &[usize], dtype: DType) -> Result<Tensor> {
        self.submit(instruction(Arc::new(op), inputs, shape, dtype))
    }

    /// Another form of `x`, which is kept with its storage so that weights are converted once. The op alone tells
    /// one form from another, so it must not look at shapes.
    pub fn derive(&self, op: impl Op, x: &Tensor, shape: &[usize], dtype: DType) -> Result<Tensor> {
        if let Some(form) = x.value().derived(&op).filter(|form| form.is_ready()) {
            return Tensor::new(Shape::from_slice(shape), form);
        }
        self.derive_anew(instruction(Arc::new(op), &[x], shape, dtype))
    }

    /// [`Self::derive`] for an instruction whose input does not have the form ready.
    pub fn derive_anew(&self, instruction: Instruction) -> Result<Tensor> {
        let Instruction { op, inputs, shape, dtype } = &instruction;
        let Some(weight) = inputs[0].value().weight() else { return self.submit_once(instruction) };
        let recipe = Recipe {
            key: op.clone(),
            undo: op.clone().reversal(),
            dtype: *dtype,
            len: element_count(shape)?,
        };
        self.make_room(recipe.len * dtype.size());
        let Device { cpu, pool } = self.device();
        let form = Value::of_weight(weight.form(&recipe, |source, form| {
            let inputs = &[Input::new(inputs[0].shape(), source)];
            op.run(Work { cpu, pool, inputs, out: Output::new(shape, form) })
        })?);
        inputs[0].value().keep_derived(recipe.key, form.clone());
        Tensor::new(instruction.shape, form)
    }

    /// A tensor that `fill` writes here and now.
    pub fn build<T: Pod>(
        &self,
        shape: &[usize],
        dtype: DType,
        fill: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<Tensor> {
        let mut buffer = self.allocate(dtype, element_count(shape)?)?;
        fill(buffer.of_mut())?;
        Tensor::new(Shape::from_slice(shape), Value::ready(buffer))
    }

    /// [`Self::build`] for a constant of a model, which goes to the store of weights unless it is small.
    pub fn build_weight(
        &self,
        shape: &[usize],
        dtype: DType,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Tensor> {
        let len = element_count(shape)?;
        if len * dtype.size() < MIN_WEIGHT_BYTES {
            return self.build(shape, dtype, fill);
        }
        self.make_room(len * dtype.size());
        let weight = Holding::new(&self.device().pool, dtype, len, |buffer| fill(buffer.of_mut()))?;
        Tensor::new(Shape::from_slice(shape), Value::of_weight(weight))
    }

    pub fn constant<T: Pod>(&self, shape: &[usize], dtype: DType, values: &[T]) -> Result<Tensor> {
        self.build(shape, dtype, |out| {
            out.copy_from_slice(values);
            Ok(())
        })
    }

    pub fn scalar(&self, value: f32) -> Result<Tensor> {
        self.constant(&[], DType::F32, &[value])
    }
}
