//! Hostile models and hostile nodes, for `cargo fuzz` and for seeded tests. None may panic or leak.
//!
//! This is compiled as `model::fuzz`, because it needs what is private to that module.

mod bits;
mod choices;
mod files;
mod nodes;
mod setup;

pub use bits::comparable_bytes;
pub use files::{run_onnx, run_saved_model};
pub use nodes::run_node;
