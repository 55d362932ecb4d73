//! The one error type, and the `code` that JavaScript sees for each kind.

use std::panic::{AssertUnwindSafe, catch_unwind};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    InvalidHandle,
    InvalidArgument,
    Shape,
    DType,
    OutOfRange,
    OutOfMemory,
    ImageFormat,
    ImageCorrupt,
    ImageTooLarge,
    Io,
    Model,
    Unsupported,
    Aborted,
    /// A bug in Tenon, caught before it could reach Node.
    Internal,
}

impl AsRef<str> for Code {
    fn as_ref(&self) -> &str {
        match self {
            Self::InvalidHandle => "ERR_TENON_INVALID_HANDLE",
            Self::InvalidArgument => "ERR_TENON_INVALID_ARGUMENT",
            Self::Shape => "ERR_TENON_SHAPE",
            Self::DType => "ERR_TENON_DTYPE",
            Self::OutOfRange => "ERR_TENON_OUT_OF_RANGE",
            Self::OutOfMemory => "ERR_TENON_OUT_OF_MEMORY",
            Self::ImageFormat => "ERR_TENON_IMAGE_FORMAT",
            Self::ImageCorrupt => "ERR_TENON_IMAGE_CORRUPT",
            Self::ImageTooLarge => "ERR_TENON_IMAGE_TOO_LARGE",
            Self::Io => "ERR_TENON_IO",
            Self::Model => "ERR_TENON_MODEL",
            Self::Unsupported => "ERR_TENON_UNSUPPORTED",
            Self::Aborted => "ABORT_ERR",
            Self::Internal => "ERR_TENON_INTERNAL",
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

impl Error {
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Puts the name of the failing op in front of the message.
    pub fn in_op(self, op: &str) -> Self {
        Self::new(self.code, format!("{op}: {}", self.message))
    }
}

/// Returns an error of the given [`Code`] with a formatted message.
macro_rules! bail {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::error::Error::new($crate::error::Code::$code, format!($($message)+)))
    };
}

/// Returns an error of the given [`Code`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $code:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($code, $($message)+);
        }
    };
}

pub(crate) use {bail, ensure};

/// Turns a panic into an error. Every way in from Node, and every thread, runs inside this.
pub fn guard<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("unknown panic");
        bail!(Internal, "internal error, which is a bug in Tenon: {cause}")
    })
}
