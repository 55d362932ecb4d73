//! What the ops of both formats have in common, over views.

pub mod equation;
pub mod math;
pub mod movement;
pub mod pattern;
pub mod quantized;
