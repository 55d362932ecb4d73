//! The loops of TensorFlow 1, while their nodes are being lowered.

use crate::model::graph::Edge;

/// A TensorFlow 1 loop. Its scope gives the values for the next turn and then those that exit; one set is dead.
pub struct Frame<'a> {
    pub name: String,
    pub owner: usize,
    pub scope: usize,
    pub next_values: Vec<&'a str>,
    pub exits: Vec<Edge>,
}

pub type Frames<'a> = Vec<Frame<'a>>;
