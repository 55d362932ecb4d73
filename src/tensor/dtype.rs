use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
/// Element types, in the order in which they promote.
pub enum DType {
    /// One byte, 0 or 1.
    Bool,
    /// What decoded images are stored as. TF.js sees int32, and arithmetic widens it to that.
    U8,
    I32,
    F32,
    Complex64,
}

impl DType {
    pub const ALL: [Self; 5] = [Self::Bool, Self::U8, Self::I32, Self::F32, Self::Complex64];

    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 => 1,
            Self::I32 | Self::F32 => 4,
            Self::Complex64 => 8,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::U8 => "uint8",
            Self::I32 => "int32",
            Self::F32 => "float32",
            Self::Complex64 => "complex64",
        })
    }
}

/// Evaluates an expression that only moves data, with `$T` as an integer as wide as the dtype.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype.size() {
            1 => {
                type $T = u8;
                $body
            }
            4 => {
                type $T = u32;
                $body
            }
            _ => {
                type $T = u64;
                $body
            }
        }
    };
}

pub(crate) use with_element;
