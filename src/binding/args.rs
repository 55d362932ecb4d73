//! The frame: an op's arguments and outputs as plain numbers in one shared array, since every value that
//! crosses Node-API by itself costs as much as a tiny op. js/native.ts is the other end.
//!
//! A list is its length and then its items, an option is a list of at most one, and a tensor is its handle
//! and then its shape. An output has its dtype between those two.

use smallvec::SmallVec;

use super::handles::Handles;
use crate::error::{Result, bail, ensure};
use crate::kernels::pool::Pooling;
use crate::ops::nms::Suppression;
use crate::ops::normalize::LocalResponse;
use crate::ops::pool::Place;
use crate::ops::resize::Resize;
use crate::ops::warp::Border;
use crate::ops::window::{Rounding, Sliding};
use crate::tensor::{DType, MAX_ELEMENTS, Shape, Tensor};

pub type Outputs = SmallVec<[Tensor; 2]>;

pub struct Args<'a> {
    numbers: std::slice::Iter<'a, f64>,
    handles: Option<&'a Handles>,
}

impl<'a> Args<'a> {
    pub fn new(numbers: &'a [f64], handles: &'a Handles) -> Self {
        Self { numbers: numbers.iter(), handles: Some(handles) }
    }

    pub fn take<T: Decode>(&mut self) -> Result<T> {
        T::decode(self)
    }

    pub fn finish(&self) -> Result<()> {
        ensure!(self.numbers.len() == 0, InvalidArgument, "there are too many arguments");
        Ok(())
    }

    fn list<T: Decode, List: FromIterator<T>>(&mut self) -> Result<List> {
        (0..self.take::<usize>()?).map(|_| self.take()).collect()
    }
}

/// Decodes an argument that came by itself.
pub fn one<T: Decode>(number: f64) -> Result<T> {
    Args { numbers: [number].iter(), handles: None }.take()
}

pub fn write_outputs(outputs: Outputs, handles: &mut Handles, frame: &mut [f64]) -> Result<()> {
    let needed = outputs.iter().map(|output| 3 + output.rank()).sum::<usize>();
    ensure!(needed <= frame.len(), InvalidArgument, "the frame has no room for the outputs");
    let mut at = 0;
    for output in outputs {
        let head =
            [handles.insert(output.value().clone())?, output.dtype() as u8 as f64, output.rank() as f64];
        for number in head.into_iter().chain(output.shape().iter().map(|&size| size as f64)) {
            frame[at] = number;
            at += 1;
        }
    }
    Ok(())
}

pub trait Decode: Sized {
    fn decode(args: &mut Args) -> Result<Self>;
}

impl Decode for f64 {
    fn decode(args: &mut Args) -> Result<Self> {
        match args.numbers.next() {
            Some(&number) => Ok(number),
            None => bail!(InvalidArgument, "an argument is missing"),
        }
    }
}

impl Decode for bool {
    fn decode(args: &mut Args) -> Result<Self> {
        Ok(args.take::<f64>()? != 0.0)
    }
}

/// Integers are held to 32 bits, so that an op can multiply two of them without a check.
impl Decode for isize {
    fn decode(args: &mut Args) -> Result<Self> {
        let number: f64 = args.take()?;
        ensure!(
            number.abs() <= MAX_ELEMENTS as f64 || number.is_nan(),
            OutOfMemory,
            "{number} is above the limit of {MAX_ELEMENTS}"
        );
        ensure!(f64::from(number as i32) == number, InvalidArgument, "{number} is not an integer");
        Ok(number as isize)
    }
}

impl Decode for usize {
    fn decode(args: &mut Args) -> Result<Self> {
        let integer: isize = args.take()?;
        ensure!(integer >= 0, InvalidArgument, "a size, an axis or a count cannot be {integer}");
        Ok(integer as usize)
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(args: &mut Args) -> Result<Self> {
        args.list()
    }
}

impl Decode for Shape {
    fn decode(args: &mut Args) -> Result<Self> {
        args.list::<usize, _>()
    }
}

impl<T: Decode, const N: usize> Decode for [T; N] {
    fn decode(args: &mut Args) -> Result<Self> {
        match args.list::<T, SmallVec<[T; N]>>()?.into_inner() {
            Ok(array) => Ok(array),
            Err(list) => bail!(InvalidArgument, "a list has {} items instead of {N}", list.len()),
        }
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(args: &mut Args) -> Result<Self> {
        args.take::<bool>()?.then(|| args.take()).transpose()
    }
}

impl Decode for Tensor {
    fn decode(args: &mut Args) -> Result<Self> {
        let Some(handles) = args.handles else { bail!(InvalidArgument, "a tensor is not a single number") };
        let value = handles.get(args.take()?)?.clone();
        Self::new(args.take()?, value)
    }
}

/// An enum is its place in the list.
macro_rules! choices {
    ($($type:ident: $options:expr;)*) => {$(
        impl Decode for $type {
            fn decode(args: &mut Args) -> Result<Self> {
                let index: f64 = args.take()?;
                match $options.into_iter().zip(0..).find(|&(_, place)| f64::from(place) == index) {
                    Some((option, _)) => Ok(option),
                    None => bail!(InvalidArgument, "there is no such {}", stringify!($type)),
                }
            }
        }
    )*};
}

choices! {
    DType: DType::ALL;
    Rounding: [Rounding::Floor, Rounding::Round, Rounding::Ceil];
    Pooling: [Pooling::Max, Pooling::Average];
    Place: [Place::Input, Place::Filter];
    Border: [Border::Constant, Border::Reflect, Border::Wrap, Border::Nearest];
}

/// A struct is a list of its fields.
macro_rules! records {
    ($($type:ident { $($field:ident),* })*) => {$(
        impl Decode for $type {
            fn decode(args: &mut Args) -> Result<Self> {
                let fields = [$(stringify!($field)),*];
                ensure!(args.take::<usize>()? == fields.len(), InvalidArgument, "expected the list {fields:?}");
                Ok(Self { $($field: args.take()?),* })
            }
        }
    )*};
}

records! {
    Sliding { strides, dilations, padding, rounding }
    Resize { interpolate, align_corners, half_pixel_centers }
    LocalResponse { radius, bias, alpha, beta }
    Suppression { max_boxes, max_overlap, min_score, sigma }
}
