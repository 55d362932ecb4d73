//! Tensor inference for Node.js. Each module uses only those listed after it.

pub mod binding;

pub mod model;

pub mod engine;

pub mod ops;

pub mod image;

pub mod tensor;

pub mod kernels;

pub mod parallel;

pub mod error;

#[cfg(test)]
mod tests;
