//! What the ops of both formats have in common, over views.

pub mod equation;
pub mod math;
pub mod movement;
