//! How an op's typed arguments are made from a series of numbers.

use smallvec::SmallVec;

use crate::error::{Result, bail, ensure};
use crate::kernels::pool::Pooling;
use crate::ops::nms::Suppression;
use crate::ops::normalize::LocalResponse;
use crate::ops::pool::Place;
use crate::ops::ragged::Partition;
use crate::ops::resize::Resize;
use crate::ops::warp::Border;
use crate::ops::window::{Rounding, Sliding};
use crate::tensor::{DType, MAX_ELEMENTS, Shape, Tensor};

pub type Outputs = SmallVec<[Tensor; 2]>;

/// What a number is wanted for. A frame has no use for this; the fuzzer makes likely numbers by it.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(test, fuzzing)), expect(dead_code))]
pub enum Role {
    Real,
    Integer,
    Length,
    Exactly(usize),
    Below(usize),
}

pub trait Source {
    fn number(&mut self, role: Role) -> Result<f64>;
    fn tensor(&mut self) -> Result<Tensor>;
    /// Fails if anything is left over.
    fn finish(&self) -> Result<()>;
}

pub type Args<'a> = dyn Source + 'a;

impl Args<'_> {
    pub fn take<T: Decode>(&mut self) -> Result<T> {
        T::decode(self)
    }

    fn list<T: Decode, List: FromIterator<T>>(&mut self, length: Role) -> Result<List> {
        (0..self.number(length)? as usize).map(|_| self.take()).collect()
    }
}

pub trait Decode: Sized {
    fn decode(args: &mut Args) -> Result<Self>;
    /// What JavaScript must give for it.
    fn typescript() -> String;
}

impl Decode for f64 {
    fn decode(args: &mut Args) -> Result<Self> {
        args.number(Role::Real)
    }

    fn typescript() -> String {
        "number".into()
    }
}

impl Decode for bool {
    fn decode(args: &mut Args) -> Result<Self> {
        Ok(args.number(Role::Below(2))? != 0.0)
    }

    fn typescript() -> String {
        "boolean".into()
    }
}

/// Integers are held to 32 bits, so that an op can multiply two of them without a check. A fraction is dropped,
/// as tfjs-node drops it: programs halve odd sizes.
impl Decode for isize {
    fn decode(args: &mut Args) -> Result<Self> {
        let number = args.number(Role::Integer)?;
        ensure!(!number.is_nan(), InvalidArgument, "NaN is not an integer");
        ensure!(
            number.abs() <= MAX_ELEMENTS as f64,
            OutOfMemory,
            "{number} is above the limit of {MAX_ELEMENTS}"
        );
        Ok(number as isize)
    }

    fn typescript() -> String {
        "number".into()
    }
}

impl Decode for usize {
    fn decode(args: &mut Args) -> Result<Self> {
        let integer: isize = args.take()?;
        ensure!(integer >= 0, InvalidArgument, "a size, an axis or a count cannot be {integer}");
        Ok(integer as usize)
    }

    fn typescript() -> String {
        "number".into()
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(args: &mut Args) -> Result<Self> {
        args.list(Role::Length)
    }

    fn typescript() -> String {
        format!("ReadonlyArray<{}>", T::typescript())
    }
}

impl Decode for Shape {
    fn decode(args: &mut Args) -> Result<Self> {
        args.list::<usize, _>(Role::Length)
    }

    fn typescript() -> String {
        Vec::<usize>::typescript()
    }
}

impl<T: Decode, const N: usize> Decode for [T; N] {
    fn decode(args: &mut Args) -> Result<Self> {
        match args.list::<T, SmallVec<[T; N]>>(Role::Exactly(N))?.into_inner() {
            Ok(array) => Ok(array),
            Err(list) => bail!(InvalidArgument, "a list has {} items instead of {N}", list.len()),
        }
    }

    fn typescript() -> String {
        format!("readonly [{}]", vec![T::typescript(); N].join(", "))
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(args: &mut Args) -> Result<Self> {
        args.take::<bool>()?.then(|| args.take()).transpose()
    }

    fn typescript() -> String {
        format!("Optional<{}>", T::typescript())
    }
}

impl Decode for Tensor {
    fn decode(args: &mut Args) -> Result<Self> {
        args.tensor()
    }

    fn typescript() -> String {
        "TensorArgument".into()
    }
}

/// An enum is its place in the list. After the arrow come the names that TypeScript has for its options.
macro_rules! choices {
    ($($type:ident: $options:expr => $names:expr;)*) => {
        /// Each enum, with the names of its options.
        pub fn choices() -> Vec<(&'static str, Vec<String>)> {
            vec![$((stringify!($type), $names.map(String::from).into())),*]
        }

        $(impl Decode for $type {
            fn decode(args: &mut Args) -> Result<Self> {
                let index = args.number(Role::Below($options.len()))?;
                match $options.into_iter().zip(0..).find(|&(_, place)| f64::from(place) == index) {
                    Some((option, _)) => Ok(option),
                    None => bail!(InvalidArgument, "there is no such {}", stringify!($type)),
                }
            }

            fn typescript() -> String {
                format!("ChoiceOf<'{}'>", stringify!($type))
            }
        })*
    };
}

choices! {
    DType: DType::ALL => DType::ALL.map(|dtype| dtype.to_string());
    Rounding: [Rounding::Floor, Rounding::Round, Rounding::Ceil] => ["floor", "round", "ceil"];
    Pooling: [Pooling::Max, Pooling::Average] => ["max", "average"];
    Place: [Place::Input, Place::Filter] => ["input", "filter"];
    Border: [Border::Constant, Border::Reflect, Border::Wrap, Border::Nearest]
        => ["constant", "reflect", "wrap", "nearest"];
}

/// The names and TypeScript types of an op's arguments, or of a struct's fields.
pub type Members = Vec<(&'static str, String)>;

fn field_type<Record, T: Decode>(_: fn(Record) -> T) -> String {
    T::typescript()
}

/// A struct is a list of its fields.
macro_rules! records {
    ($($type:ident { $($field:ident),* })*) => {
        pub fn records() -> Vec<(&'static str, Members)> {
            vec![$((
                stringify!($type),
                vec![$((stringify!($field), field_type(|record: $type| record.$field))),*],
            )),*]
        }

        $(impl Decode for $type {
            fn decode(args: &mut Args) -> Result<Self> {
                let fields = [$(stringify!($field)),*];
                let count = args.number(Role::Exactly(fields.len()))?;
                ensure!(count == fields.len() as f64, InvalidArgument, "expected the list {fields:?}");
                Ok(Self { $($field: args.take()?),* })
            }

            fn typescript() -> String {
                format!("FieldsOf<'{}'>", stringify!($type))
            }
        })*
    };
}

records! {
    Sliding { strides, dilations, padding, rounding }
    Resize { interpolate, align_corners, half_pixel_centers }
    Partition { numbers, are_splits }
    LocalResponse { radius, bias, alpha, beta }
    Suppression { max_boxes, max_overlap, min_score, sigma }
}
