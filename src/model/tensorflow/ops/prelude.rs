//! What nearly every table needs.

pub(super) use super::super::values::type_attribute;
pub(super) use crate::error::{Result, bail, ensure};
pub(super) use crate::model::call::{Call, exactly};
pub(super) use crate::model::graph::Kind;
pub(super) use crate::model::lowering::{Lowered, Site, TableLine, op};
pub(super) use crate::model::view::View;
pub(super) use crate::ops::Context;
pub(super) use crate::tensor::{DType, Shape, Tensor};

pub const MAX_OUTPUTS: usize = 1 << 16;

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
    s.require(count <= MAX_OUTPUTS, || format!("{name} = {count}"));
    vec![s.input(like); count.min(MAX_OUTPUTS)]
}
