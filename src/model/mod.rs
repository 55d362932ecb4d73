//! SavedModels and ONNX models. Each format is parsed and lowered to one kind of graph. Its nodes are translated
//! to the same ops that TF.js submits, once for each set of input shapes.

mod call;
mod common;
mod edit;
mod files;
#[cfg(any(test, fuzzing))]
#[path = "../../fuzz/drivers/model/mod.rs"]
pub mod fuzz;
mod graph;
mod item;
mod lowering;
pub mod onnx;
mod program;
mod run;
mod schedule;
mod segment;
mod segment_cache;
mod shortcuts;
mod strings;
pub mod tensorflow;
mod view;
mod wire;

pub use files::{Folder, ModelFile};
pub use graph::{Edge, ModelGraph, Node};
pub use program::{Dialect, Port, Program, Signature};
pub use run::{Pause, Run};
pub use schedule::Request;
