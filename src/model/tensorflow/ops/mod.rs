//! TensorFlow's stateless ops. Exports leave out attributes that have their default, so each default is here.

mod colour;
mod image;
mod lists;
mod math;
mod movement;
mod network;
mod patterns;
mod ragged;
mod random;
mod select;
mod text;
mod tokens;
mod training;

use std::sync::LazyLock;

pub use text::parse_numbers;

use crate::model::lowering::{self, Entry, Index, Lowered, Site};

const TABLES: [&[Entry]; 13] = [
    colour::OPS,
    image::OPS,
    lists::OPS,
    math::OPS,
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
pub const MAX_OUTPUTS: usize = 1 << 16;

pub fn names() -> Vec<&'static str> {
    lowering::names(&TABLES)
}

pub fn find(op: &str) -> Option<fn(&Site) -> Lowered> {
    static INDEX: LazyLock<Index> = LazyLock::new(|| lowering::index(&TABLES));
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

/// What nearly every table needs.
mod prelude {
    pub(super) use super::super::values::type_attribute;
    pub(super) use crate::error::{Result, bail, ensure};
    pub(super) use crate::model::call::{Call, exactly};
    pub(super) use crate::model::graph::Kind;
    pub(super) use crate::model::lowering::{Entry, Lowered, Site, op};
    pub(super) use crate::model::view::View;
    pub(super) use crate::ops::Context;
    pub(super) use crate::tensor::{DType, Shape, Tensor};

    /// The type of an output of sizes or indices.
    pub(super) fn index_type(s: &Site, name: &str, default: DType) -> [Option<DType>; 1] {
        [type_attribute(s, name, Some(default))]
    }

    /// An index out of range is always an error.
    pub(super) fn check_index_policy(s: &Site) {
        s.choice("bad_indices_policy", &[("", ()), ("DEFAULT", ()), ("ERROR", ())]);
    }

    /// As many outputs of the type of input `like` as an attribute says.
    pub(super) fn counted(s: &Site, name: &str, like: usize) -> Vec<Option<DType>> {
        let count = s.size(name, 0);
        s.require(count <= super::MAX_OUTPUTS, || format!("{name} = {count}"));
        vec![s.input(like); count.min(super::MAX_OUTPUTS)]
    }
}
