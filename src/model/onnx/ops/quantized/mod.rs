//! Quantised models, in each form that onnxruntime's quantiser writes.

pub(super) mod blocked;
pub(super) mod convert;
pub(super) mod layers;
mod products;
mod roles;
mod tables;
pub(super) mod wrapped;

pub use roles::role;
