//! Between the tensors of a model and the heads that attention works on.

use super::prelude::*;
use crate::model::common::movement::concat;
use crate::ops::attention::{Heads, Scoring, attend};

const HEAD_MAJOR: [usize; 4] = [0, 1, 2, 3];
const STEP_MAJOR: [usize; 4] = [0, 2, 1, 3];

/// `[batch, heads, steps, size]`, from that or from `[batch, steps, heads * size]`.
pub fn by_head(cx: &dyn Context, x: &View, heads: usize) -> Result<View> {
    match x.shape()[..] {
        [_, _, _, _] => Ok(x.clone()),
        [batch, steps, width] if heads > 0 && width % heads == 0 => {
            Ok(View::new(x.plain(cx)?.reshape(&[batch, steps, heads, width / heads])?, &STEP_MAJOR))
        }
        _ => bail!(Shape, "shape {:?} does not hold {heads} heads", x.shape()),
    }
}

/// Undoes [`by_head`], for an input of this rank.
pub fn as_given(cx: &dyn Context, x: Heads, rank: usize) -> Result<View> {
    let x = as_view(x);
    let [batch, heads, steps, size] = exactly(&x.shape())?;
    if rank == 4 {
        return Ok(x);
    }
    Ok(x.in_order(cx, &STEP_MAJOR)?.reshape(&[batch, steps, heads * size])?.into())
}

pub fn as_heads(cx: &dyn Context, x: &View) -> Result<Heads> {
    let is_step_major = x.order() == STEP_MAJOR;
    let stored = x.in_order(cx, if is_step_major { &STEP_MAJOR } else { &HEAD_MAJOR })?;
    Ok(Heads { stored, is_step_major })
}

pub fn as_view(x: Heads) -> View {
    View::new(x.stored, if x.is_step_major { &STEP_MAJOR } else { &HEAD_MAJOR })
}

/// The result is in the order that the next step wants its past in.
pub fn after_past(cx: &dyn Context, past: Option<&View>, new: View) -> Result<View> {
    let Some(past) = past else { return Ok(new) };
    concat(cx, &[&past.plain(cx)?.into(), &new.plain(cx)?.into()], 2)
}

/// Attention on queries, keys and values that are by head. Its heads lie as the next product wants them.
pub fn attend_views(
    cx: &dyn Context,
    [queries, keys, values]: [&View; 3],
    scoring: &Scoring,
) -> Result<Heads> {
    attend(cx, [&as_heads(cx, queries)?, &as_heads(cx, keys)?], Some(&as_heads(cx, values)?), scoring, true)
}

/// The same limits for the whole batch.
pub fn common_limits(cx: &dyn Context, first_position: usize, keys: usize) -> Result<Tensor> {
    cx.constant(&[1, 2], DType::I32, &[first_position as i32, keys as i32])
}
