//! The ops. Each is a function that checks its arguments, infers its shape and submits [`Node`]s to a
//! [`Context`], which decides when they run. A few are primitives; most are compositions of those.

pub mod cast;
pub mod compare;
pub mod complex;
pub mod concat;
pub mod conv;
pub mod conv_grad;
pub mod create;
pub mod depthwise;
mod double;
pub mod einsum;
pub mod elementwise;
pub mod gather;
pub mod integer;
pub mod matmul;
pub mod nms;
mod node;
pub mod normalize;
mod number;
pub mod pad;
pub mod pool;
pub mod ragged;
pub mod random;
pub mod reduce;
pub mod resample;
pub mod resize;
pub mod scatter;
pub mod search;
pub mod view;
pub mod warp;
pub mod window;

pub use node::{Context, Device, Map, Node, Producer, StreamSink, StreamSource, Work, source};

/// What nearly every op needs.
mod prelude {
    pub(super) use super::Context;
    pub(super) use super::cast::{float, widen};
    pub(super) use crate::error::{Result, bail, ensure};
    pub(super) use crate::tensor::{DType, Shape, Tensor};
}
