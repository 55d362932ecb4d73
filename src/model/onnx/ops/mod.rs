//! ONNX's ops. Each reads all the attributes that it understands, since any other is refused.

mod activation;
mod attention;
mod math;
mod movement;
mod network;
mod normalize;
mod prelude;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod sample;
mod select;
mod sequence;

use std::sync::LazyLock;

use crate::model::lowering::{self, Index, Lowered, Site, TableLine};

const TABLES: &[&[TableLine]] = &[
    attention::OPS,
    math::OPS,
    math::UNARY_OPS,
    movement::OPS,
    network::OPS,
    normalize::OPS,
    quantize::OPS,
    recurrent::OPS,
    reduce::OPS,
    resize::OPS,
    sample::OPS,
    select::OPS,
    sequence::OPS,
];

pub fn names() -> Vec<&'static str> {
    lowering::names(TABLES)
}

pub fn find(op: &str) -> Option<fn(&Site) -> Lowered> {
    static INDEX: LazyLock<Index> = LazyLock::new(|| lowering::index(TABLES));
    INDEX.get(op).copied()
}
