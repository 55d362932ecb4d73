use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
/// Element types, in the order in which they promote. TF.js makes only five of them; models have the rest.
pub enum DType {
    /// One byte, 0 or 1.
    Bool,
    /// These two take a byte each here. As weights, they are kept two to a byte.
    U4,
    I4,
    /// Also what decoded images are stored as. TF.js sees int32, and arithmetic widens it to that.
    U8,
    I8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    F32,
    F64,
    Complex64,
    /// A number in the string table of a model's run. Equal strings have equal numbers, and 0 is the empty one.
    String,
}

impl DType {
    pub const ALL: [Self; 16] = {
        use DType::*;
        [Bool, U4, I4, U8, I8, I16, U16, I32, U32, I64, U64, F16, F32, F64, Complex64, String]
    };

    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U4 | Self::I4 | Self::U8 | Self::I8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 | Self::String => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Complex64 => 8,
        }
    }

    /// Booleans count.
    pub fn is_integer(self) -> bool {
        self <= Self::U64
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The lowest and the highest value of an integer type.
    pub fn integer_range(self) -> [f64; 2] {
        let count = match self {
            Self::Bool => 2.0,
            Self::U4 | Self::I4 => 16.0,
            _ => 256f64.powi(self.size() as i32),
        };
        let low = if self.is_signed_integer() { -count / 2.0 } else { 0.0 };
        [low, low + count - 1.0]
    }

    /// The type in which arithmetic on this one is done.
    pub fn widened(self) -> Self {
        match self {
            Self::U32 => Self::I64,
            Self::F16 => Self::F32,
            _ => self.max(Self::I32),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::U4 => "uint4",
            Self::I4 => "int4",
            Self::U8 => "uint8",
            Self::I8 => "int8",
            Self::I16 => "int16",
            Self::U16 => "uint16",
            Self::I32 => "int32",
            Self::U32 => "uint32",
            Self::I64 => "int64",
            Self::U64 => "uint64",
            Self::F16 => "float16",
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::Complex64 => "complex64",
            Self::String => "string",
        })
    }
}

/// Evaluates `$body` with `$T` as the type of the arm that `$value` matches.
macro_rules! with_type {
    ($value:expr, { $($pattern:pat => $type:ty),+ }, $T:ident => $body:expr) => {
        match $value {
            $($pattern => {
                type $T = $type;
                $body
            })+
        }
    };
}

/// Evaluates an expression that only moves data, with `$T` as an integer as wide as the dtype.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::tensor::with_type!($dtype.size(), { 1 => u8, 2 => u16, 4 => u32, _ => u64 }, $T => $body)
    };
}

/// Evaluates `$body` with `$T` as the element of a dtype that [`DType::widened`] gives.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use $crate::tensor::DType::{F32, F64, I64, U64};
        $crate::tensor::with_type!($dtype, { F32 => f32, F64 => f64, I64 => i64, U64 => u64, _ => i32 }, $T => $body)
    }};
}

/// Evaluates `$body` with `$T` as the element of any real dtype but float16.
macro_rules! with_primitive {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use $crate::tensor::DType::{F32, F64, I4, I8, I16, I32, I64, U16, U32, U64};
        $crate::tensor::with_type!($dtype, {
            I4 | I8 => i8, I16 => i16, U16 => u16, I32 => i32, U32 => u32, I64 => i64, U64 => u64, F32 => f32, F64 => f64,
            _ => u8
        }, $T => $body)
    }};
}

pub(crate) use {with_element, with_number, with_primitive, with_type};
