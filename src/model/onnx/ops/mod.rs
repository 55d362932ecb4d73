//! ONNX's ops. Each reads all the attributes that it understands, since any other is refused.

mod activation;
mod algebra;
mod attention;
mod contrib;
mod contrib_attention;
mod heads;
mod math;
mod ml;
mod movement;
mod network;
mod normalize;
mod prelude;
mod quantized;
mod recurrent;
mod reduce;
mod resize;
mod sample;
mod select;
mod sequence;
mod signal;
mod text;

use std::sync::LazyLock;

pub use quantized::role;

use crate::model::lowering::{self, Index, Lowered, Site, TableLine};

const TABLES: &[&[TableLine]] = &[
    algebra::OPS,
    attention::OPS,
    contrib::OPS,
    contrib_attention::OPS,
    math::OPS,
    math::UNARY_OPS,
    ml::features::OPS,
    ml::machines::OPS,
    ml::trees::OPS,
    movement::OPS,
    network::OPS,
    normalize::OPS,
    quantized::blocked::OPS,
    quantized::convert::OPS,
    quantized::layers::OPS,
    quantized::wrapped::OPS,
    recurrent::OPS,
    reduce::OPS,
    resize::OPS,
    sample::OPS,
    select::OPS,
    sequence::OPS,
    signal::OPS,
    text::OPS,
];

pub fn names() -> Vec<&'static str> {
    lowering::names(TABLES)
}

pub fn find(op: &str) -> Option<fn(&Site) -> Lowered> {
    static INDEX: LazyLock<Index> = LazyLock::new(|| lowering::index(TABLES));
    INDEX.get(op).copied()
}
