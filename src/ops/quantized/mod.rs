//! Ops on quantised tensors, whose integers stand for `(integer - zero) * scale`.

pub mod blocked;
pub mod convert;
pub mod layer;
