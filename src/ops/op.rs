//! What an op is: a value that says all there is to say about some work, and can do it any number of times.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytemuck::Pod;
use smallvec::SmallVec;

use crate::error::Result;
use crate::kernels::Cpu;
use crate::kernels::panels::Packed;
use crate::kernels::program::{Source, Step};
use crate::kernels::stream::Fill;
use crate::kernels::window::Window;
use crate::tensor::{Buffer, DType, Identity, Pool, Shape, Tensor, Undo};

/// Its fields are its attributes. The function that submits it has checked them against the inputs' shapes.
pub trait Op: Identity {
    /// Fills the output, which is not empty. Only a lack of memory, or a check of the data, can fail.
    fn run(&self, work: Work) -> Result<()>;

    fn as_producer(&self) -> Option<&dyn Producer> {
        None
    }

    /// Whether the output may take the place of an input that has its type and size.
    fn can_overwrite(&self) -> bool {
        false
    }

    /// How to get the input back from the output, if nothing of it is lost.
    fn reversal(self: Arc<Self>) -> Option<Arc<dyn Undo>> {
        None
    }
}

impl dyn Op {
    pub fn downcast<T: Op>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn is<T: Op>(&self) -> bool {
        self.downcast::<T>().is_some()
    }
}

impl PartialEq for dyn Op {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other)
    }
}

impl Eq for dyn Op {}

impl Hash for dyn Op {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash_into(state);
    }
}

/// An op with its inputs, and the shape and type of its one output.
#[derive(Clone)]
pub struct Instruction<T = Tensor> {
    pub op: Arc<dyn Op>,
    pub inputs: SmallVec<[T; 2]>,
    pub shape: Shape,
    pub dtype: DType,
}

impl<T> Instruction<T> {
    pub fn output_len(&self) -> usize {
        self.shape.iter().product()
    }
}

/// What ops run on.
#[derive(Clone)]
pub struct Device {
    pub cpu: Cpu,
    pub pool: Arc<Pool>,
}

/// One run of an op.
pub struct Work<'a> {
    pub cpu: &'a Cpu,
    pub pool: &'a Arc<Pool>,
    pub inputs: &'a [Input<'a>],
    pub out: Output<'a>,
}

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub shape: &'a [usize],
    pub dtype: DType,
    /// `None` if the output holds it already: the op overwrites it, or it is a part of a concat.
    pub bytes: Option<&'a [u8]>,
}

impl<'a> Input<'a> {
    pub fn new(shape: &'a [usize], buffer: &'a Buffer) -> Self {
        Self { shape, dtype: buffer.dtype(), bytes: Some(buffer.of()) }
    }

    pub fn of<T: Pod>(&self) -> &'a [T] {
        bytemuck::cast_slice(self.bytes.expect("an input that is apart from the output"))
    }

    /// An input that [`super::cast::readable`] has passed, to be read as floats.
    pub fn as_floats(&self) -> Source<'a> {
        match self.dtype {
            DType::Bool | DType::U8 => Source::U8(self.of()),
            DType::I8 => Source::I8(self.of()),
            DType::I32 => Source::I32(self.of()),
            _ => Source::F32(self.of()),
        }
    }

    /// An input that [`super::pack::pack`] has made, from element number `start` on.
    pub fn as_packed(&self, start: usize) -> Packed<'a> {
        match self.dtype {
            DType::F16 => Packed::Halves(&self.of()[start..]),
            _ => Packed::Floats(&self.of()[start..]),
        }
    }
}

pub struct Output<'a> {
    pub shape: &'a [usize],
    pub dtype: DType,
    pub bytes: &'a mut [u8],
}

impl<'a> Output<'a> {
    pub fn new(shape: &'a [usize], buffer: &'a mut Buffer) -> Self {
        Self { shape, dtype: buffer.dtype(), bytes: buffer.of_mut() }
    }

    pub fn of<T: Pod>(self) -> &'a mut [T] {
        bytemuck::cast_slice_mut(self.bytes)
    }
}

/// A float op that can run the elementwise steps after it while its output is still in cache.
pub trait Producer: Identity {
    fn produce(&self, work: Work, steps: &[Step]) -> Result<()>;

    /// The same op with a change to the window that it slides over its first input, if it has one.
    fn with_window(&self, _change: &dyn Fn(Window) -> Window) -> Option<Arc<dyn Op>> {
        None
    }

    /// What it takes the inputs outside its image for.
    fn padding(&self) -> f64 {
        0.0
    }

    fn as_streamable(&self) -> Option<&dyn Streamable> {
        None
    }
}

impl<P: Producer> Op for P {
    fn run(&self, work: Work) -> Result<()> {
        self.produce(work, &[])
    }

    fn as_producer(&self) -> Option<&dyn Producer> {
        Some(self)
    }
}

/// A producer that can compute a few rows of an image at a time, at full speed.
pub trait Streamable {
    fn outline(&self) -> Outline;

    /// `cpu` has one thread, and `weights` are the inputs after the first.
    fn streamed<'a>(&'a self, cpu: &'a Cpu, weights: &'a [Input<'a>], steps: &'a [Step]) -> Box<Fill<'a>>;
}

#[derive(Clone, Copy)]
pub struct Outline {
    pub window: Window,
    /// Of the input, and of the output.
    pub channels: [usize; 2],
    pub weight_bytes: usize,
    /// Whether it makes do with a few lines of its input at a time.
    pub reads_ring: bool,
}
