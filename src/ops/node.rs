//! What an op hands to the engine.

use std::sync::Arc;

use bytemuck::Pod;
use smallvec::SmallVec;

use super::pad::Padding;
use super::resize::Sampling;
use crate::error::Result;
use crate::kernels::Cpu;
use crate::kernels::depthwise::Stream;
use crate::kernels::math::{Binary, Unary};
use crate::kernels::program::{Source, Step};
use crate::kernels::window::Window;
use crate::tensor::{Buffer, Charge, DType, DerivedKey, Pool, Shape, Tensor, Value, element_count};

pub struct Device {
    pub cpu: Cpu,
    pub pool: Arc<Pool>,
}

pub trait Context {
    fn device(&self) -> &Device;

    fn allocate(&self, dtype: DType, len: usize) -> Result<Buffer>;

    /// Counts memory that is not a tensor's against the limit, by raising `charge` to `bytes`.
    fn charge(&self, charge: &mut Charge, bytes: usize) -> Result<()>;

    /// The node's output. It may be computed now, later, or never if nothing can observe it.
    fn submit(&self, node: Node) -> Result<Tensor>;

    /// Waits for a tensor. For ops whose shape, or whose success, depends on data.
    fn read<'a>(&self, tensor: &'a Tensor) -> Result<&'a Buffer>;

    /// Whether its inputs may be in use by other graphs, which cannot wait for what this one has queued.
    fn is_guest(&self) -> bool;
}

/// Checked work with one output. It is not run if that is empty.
pub struct Node {
    pub inputs: SmallVec<[Tensor; 2]>,
    pub shape: Shape,
    pub dtype: DType,
    pub work: Work,
}

pub type Run = dyn FnOnce(&Cpu, &[&Buffer], &mut Buffer) + Send;

/// The kinds of work that fusion can tell apart.
pub enum Work {
    Map(Map),
    Producer(Box<dyn Producer>),
    Sample(Sampling),
    Pad(Padding),
    Other(Box<Run>),
}

/// An elementwise float op. Its inputs broadcast, and are converted as they are read.
#[derive(Clone, Copy)]
pub enum Map {
    Convert,
    Unary(Unary),
    Binary(Binary),
    Clamp([f32; 2]),
}

/// A float op that can run the elementwise steps after it while its output is still in cache.
pub trait Producer: Send {
    fn run(&self, device: &Device, inputs: &[&Buffer], steps: &[Step], out: &mut [f32]) -> Result<()>;

    /// The window that it slides over its first input, if that treats padding as zeros.
    fn window(&mut self) -> Option<&mut Window> {
        None
    }

    fn as_source(&self) -> Option<&dyn StreamSource> {
        None
    }

    /// `None` too where streaming would not pay.
    fn as_sink(&self) -> Option<&dyn StreamSink> {
        None
    }
}

/// A producer that can compute a few of its pixels at a time, at full speed.
pub trait StreamSource {
    fn channels(&self) -> usize;

    fn stream<'a>(&'a self, cpu: &Cpu, inputs: &[&'a Buffer], steps: &'a [Step]) -> Box<Stream<'a>>;
}

/// A producer that can take its first input that way, so that it is never stored.
pub trait StreamSink {
    fn channels(&self) -> usize;

    fn run_streamed(&self, cpu: &Cpu, first: &Stream, others: &[&Buffer], steps: &[Step], out: &mut [f32]);
}

/// A buffer that [`super::cast::readable`] has passed, to be read as floats.
pub fn source(buffer: &Buffer) -> Source<'_> {
    match buffer.dtype() {
        DType::Bool | DType::U8 => Source::U8(buffer.of()),
        DType::I32 => Source::I32(buffer.of()),
        _ => Source::F32(buffer.of()),
    }
}

impl dyn Context + '_ {
    pub(super) fn node(
        &self,
        inputs: &[&Tensor],
        shape: &[usize],
        dtype: DType,
        work: Work,
    ) -> Result<Tensor> {
        let inputs = inputs.iter().map(|&input| input.clone()).collect();
        self.submit(Node { inputs, shape: shape.into(), dtype, work })
    }

    /// Submits work that takes no part in fusion. `run` gets the inputs in order, and must fill the output.
    pub(super) fn defer(
        &self,
        inputs: &[&Tensor],
        shape: &[usize],
        dtype: DType,
        run: impl FnOnce(&Cpu, &[&Buffer], &mut Buffer) + Send + 'static,
    ) -> Result<Tensor> {
        self.node(inputs, shape, dtype, Work::Other(Box::new(run)))
    }

    /// Another form of `x`, which is kept with its storage so that weights are converted once.
    pub fn derive(
        &self,
        x: &Tensor,
        key: DerivedKey,
        shape: &[usize],
        make: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Tensor> {
        let is_shared = self.is_guest() && x.value().is_ready();
        if let Some(form) = x.value().derived(key).filter(|form| form.is_ready() || !is_shared) {
            return Tensor::new(shape.into(), form);
        }
        let form = make()?;
        if is_shared {
            self.read(&form)?;
        }
        x.value().keep_derived(key, form.value().clone());
        Ok(form)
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
        Tensor::new(shape.into(), Value::ready(buffer))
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
