//! TensorFlow's stateless ops. Exports leave out attributes that have their default, so each default is here.

mod colour;
mod image;
mod lists;
mod math;
mod movement;
mod network;
mod patterns;
mod prelude;
mod ragged;
mod random;
mod select;
mod text;
mod tokens;
mod training;

use std::sync::LazyLock;

pub use prelude::MAX_OUTPUTS;
pub use text::parse_numbers;

use crate::model::lowering::{self, Index, Lowered, Site, TableLine};

const TABLES: &[&[TableLine]] = &[
    colour::OPS,
    image::OPS,
    lists::OPS,
    math::BINARY_OPS,
    math::OPS,
    math::UNARY_OPS,
    movement::OPS,
    network::OPS,
    patterns::OPS,
    ragged::OPS,
    random::OPS,
    select::OPS,
    text::OPS,
    tokens::OPS,
    training::OPS,
];

pub fn names() -> Vec<&'static str> {
    lowering::names(TABLES)
}

pub fn find(op: &str) -> Option<fn(&Site) -> Lowered> {
    static INDEX: LazyLock<Index> = LazyLock::new(|| lowering::index(TABLES));
    INDEX.get(op).copied()
}

/// Inside a function, an op's outputs go by name. Where this is empty, they are one list.
pub fn output_names(op: &str) -> &'static [&'static str] {
    match op {
        "CombinedNonMaxSuppression" => &["nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"],
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => &["y", "batch_mean", "batch_variance"],
        "MaxPoolWithArgmax" => &["output", "argmax"],
        "Merge" | "RefMerge" => &["output", "value_index"],
        "NonMaxSuppressionV4" => &["selected_indices", "valid_outputs"],
        "NonMaxSuppressionV5" => &["selected_indices", "selected_scores", "valid_outputs"],
        "SoftmaxCrossEntropyWithLogits" | "SparseSoftmaxCrossEntropyWithLogits" => &["loss", "backprop"],
        "StatelessRandomGetKeyCounter" => &["key", "counter"],
        "StringNGrams" => &["ngrams", "ngrams_splits"],
        "StringSplit" | "StringSplitV2" => &["indices", "values", "shape"],
        "UnicodeDecode" => &["row_splits", "char_values"],
        "Switch" | "RefSwitch" => &["output_false", "output_true"],
        "TensorArrayConcatV3" => &["value", "lengths"],
        "TensorArrayV3" => &["handle", "flow"],
        "TensorListConcatV2" => &["tensor", "lengths"],
        "TensorListPopBack" => &["output_handle", "tensor"],
        "TopKV2" => &["values", "indices"],
        "Unique" | "UniqueV2" | "UniqueWithCounts" | "UniqueWithCountsV2" => &["y", "idx", "count"],
        _ => &[],
    }
}
