//! What nearly every table needs.

pub(super) use super::super::values::type_attribute;
pub(super) use crate::error::{Result, bail, ensure};
pub(super) use crate::kernels::math::{Binary, Unary};
pub(super) use crate::model::call::{Call, exactly};
pub(super) use crate::model::lowering::{Lowered, Site, TableLine, op};
pub(super) use crate::model::view::View;
pub(super) use crate::ops::Context;
pub(super) use crate::ops::cast::{cast, float};
pub(super) use crate::ops::elementwise::{binary, unary, with_scalar};
pub(super) use crate::tensor::{DType, Shape, Tensor};

/// A list of integers that was an attribute in old opsets, and is input number `index` in new ones.
pub(super) fn int_list(
    s: &Site,
    name: &str,
    index: usize,
) -> impl Fn(&Call) -> Result<Option<Vec<i64>>> + use<> {
    let attribute = s.ints(name);
    move |c| Ok(c.optional(index, Call::ints)?.or_else(|| attribute.clone()))
}

/// A vector that broadcasts along one axis of a tensor of the given rank. A single value suits any.
pub(super) fn along(vector: &Tensor, axis: usize, rank: usize) -> Result<View> {
    let mut shape = Shape::from_elem(1, if vector.len() == 1 { 0 } else { rank.saturating_sub(axis).max(1) });
    shape.iter_mut().take(1).for_each(|size| *size = vector.len());
    Ok(vector.reshape(&shape)?.into())
}

/// Times `factor`, at no cost if that is 1.
pub(super) fn scaled(cx: &dyn Context, x: &Tensor, factor: f64) -> Result<Tensor> {
    if factor == 1.0 { Ok(x.clone()) } else { with_scalar(cx, Binary::Mul, x, factor) }
}
