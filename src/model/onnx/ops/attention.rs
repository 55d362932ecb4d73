//! Attention and rotary embeddings, which exporters write as single ops from opset 23 on.

use super::heads::{after_past, as_given, as_heads, attend_views, by_head, common_limits};
use super::prelude::*;
use crate::model::common::math::matmul;
use crate::model::common::movement::{pad, rearrange};
use crate::model::graph::OpClass;
use crate::ops::attention::{Order, Scoring, attend};
use crate::ops::compare::select;
use crate::ops::concat::stack;
use crate::ops::create::{fill, sequence};
use crate::ops::decoding::{Pairing, rotate};

pub const OPS: &[TableLine] = &[("Attention", attention), ("RotaryEmbedding", rotary)];

/// How far the scores have come in the fourth output.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Shown {
    Products,
    Capped,
    Masked,
    Weights,
}

fn attention(s: &Site) -> Lowered {
    s.ignore(&["softmax_precision"]);
    let heads = ["q_num_heads", "kv_num_heads", "kv_num_heads"].map(|name| s.size(name, 0));
    let scale = s.has("scale").then(|| s.real("scale", 1.0));
    let cap = Some(s.real("softcap", 0.0)).filter(|&cap| cap > 0.0);
    let order = if s.flag("is_causal", false) { Order::Causal { window: None } } else { Order::Any };
    let stages = [Shown::Products, Shown::Capped, Shown::Masked, Shown::Weights];
    let shown = Some(stages[s.size("qk_matmul_output_mode", 0).min(3)]).filter(|_| s.outputs > 3);
    let lowered = op(move |cx, c| {
        let input = |at: usize| by_head(cx, c.view(at)?, heads[at]);
        let with_past = |at: usize| after_past(cx, c.optional(at + 3, Call::view)?, input(at)?);
        let (queries, keys, values) = (input(0)?, with_past(1)?, with_past(2)?);
        let (steps, known) = (queries.shape()[2], keys.shape()[2]);
        let biases = given_bias(c, known)?.into_iter().collect();
        let scoring = Scoring { scale, cap, biases, limits: limits(c, order, steps, known)?, sinks: None };
        let result =
            as_given(cx, attend_views(cx, [&queries, &keys, &values], &scoring)?, c.view(0)?.rank())?;
        let scores = shown.map(|shown| scores(cx, [&queries, &keys], &scoring, shown)).transpose()?;
        Ok([result, keys, values].into_iter().chain(scores.map(View::from)).collect::<Vec<_>>())
    });
    lowered.typed([s.input(0), s.input(0), s.input(2), s.input(0)]).class(class_by_past(s, 4))
}

/// For an attention node, whose input with this number is the past keys.
pub fn class_by_past(s: &Site, input: usize) -> OpClass {
    if s.input(input).is_some() { OpClass::Growing } else { OpClass::Other }
}

fn as_bias(cx: &dyn Context, allowed: &Tensor) -> Result<Tensor> {
    select(cx, allowed, &cx.scalar(0.0)?, &cx.scalar(f32::NEG_INFINITY)?)
}

/// The mask, which hides the keys beyond its end.
fn given_bias(c: &Call, known: usize) -> Result<Option<Tensor>> {
    let Some(mask) = c.optional(3, Call::tensor)? else { return Ok(None) };
    let bias =
        View::from(if mask.dtype() == DType::Bool { as_bias(c.cx, &mask)? } else { float(c.cx, &mask)? });
    let (last, mut amounts) = (bias.axis(-1)?, vec![[0, 0]; bias.rank()]);
    amounts[last][1] = known.saturating_sub(mask.shape()[last]);
    pad(c.cx, &bias, &amounts, Some(c.cx.scalar(f32::NEG_INFINITY)?))?.plain(c.cx).map(Some)
}

/// Hides the future, and the unused part of a cache.
fn limits(c: &Call, order: Order, steps: usize, known: usize) -> Result<Option<(Order, Tensor)>> {
    let cx = c.cx;
    let pairs = match c.optional(6, Call::tensor)? {
        Some(lengths) => {
            let lengths = cast(cx, &lengths.reshape(&[lengths.len()])?, DType::I32)?;
            let firsts = binary(cx, Binary::Sub, &lengths, &fill(cx, &[], DType::I32, steps as f64)?)?;
            stack(cx, &[firsts, lengths], 1)?
        }
        None if order == Order::Any => return Ok(None),
        None => common_limits(cx, c.optional(4, Call::view)?.map_or(0, |past| past.shape()[2]), known)?,
    };
    Ok(Some((order, pairs)))
}

/// The whole matrix, which the op itself never stores.
fn scores(cx: &dyn Context, [queries, keys]: [&View; 2], scoring: &Scoring, shown: Shown) -> Result<Tensor> {
    let weights = attend(cx, [&as_heads(cx, queries)?, &as_heads(cx, keys)?], None, scoring, false)?.stored;
    if shown == Shown::Weights {
        return Ok(weights);
    }
    let ([_, heads, steps, size], [_, groups, known, _]) =
        (exactly(&queries.shape())?, exactly(&keys.shape())?);
    let keys = rearrange(cx, keys, 1, heads, |head| head * groups / heads)?;
    let scale = scoring.scale.unwrap_or((size as f64).sqrt().recip());
    let mut scores = scaled(cx, &matmul(cx, [queries, &keys], [false, true])?, scale)?;
    if let Some(cap) = scoring.cap.filter(|_| shown >= Shown::Capped) {
        scores = scaled(cx, &unary(cx, Unary::Tanh, &scaled(cx, &scores, cap.recip())?)?, cap)?;
    }
    if shown < Shown::Masked {
        return Ok(scores);
    }
    let mut biases = scoring.biases.clone();
    if let Some((order, pairs)) = &scoring.limits {
        let limits = cx.read(pairs)?.of::<[i32; 2]>();
        let allowed = cx.build(&[limits.len(), 1, steps, known], DType::Bool, |out: &mut [u8]| {
            for (at, out) in out.iter_mut().enumerate() {
                let visible = order.visible(limits[at / known / steps], at / known % steps, known);
                *out = visible.contains(&(at % known)).into();
            }
            Ok(())
        })?;
        biases.push(as_bias(cx, &allowed)?);
    }
    biases.iter().try_fold(scores, |scores, bias| binary(cx, Binary::Add, &scores, bias))
}

/// The attributes that the standard's rotary embedding shares with onnxruntime's.
#[derive(Clone, Copy)]
pub struct Rotary {
    pub heads: usize,
    /// How many channels of each head. Zero stands for all.
    turned: usize,
    is_interleaved: bool,
}

impl Rotary {
    pub fn of(s: &Site) -> Self {
        let (heads, turned) = (s.size("num_heads", 0), s.size("rotary_embedding_dim", 0));
        Self { heads, turned, is_interleaved: s.flag("interleaved", false) }
    }

    pub fn apply(self, cx: &dyn Context, x: &View, tables: [&Tensor; 2], positions: &Tensor) -> Result<View> {
        let heads = by_head(cx, x, self.heads)?;
        let turned = if self.turned == 0 { heads.shape()[3] } else { self.turned };
        let pairing = Pairing { pairs: turned / 2, is_interleaved: self.is_interleaved };
        as_given(cx, rotate(cx, &as_heads(cx, &heads)?, tables, positions, pairing)?, x.rank())
    }
}

fn rotary(s: &Site) -> Lowered {
    let rotary = Rotary::of(s);
    op(move |cx, c| {
        let (x, cos, sin) = (c.view(0)?, c.tensor(1)?, c.tensor(2)?);
        if let Some(positions) = c.optional(3, Call::tensor)? {
            return rotary.apply(cx, x, [&cos, &sin], &positions);
        }
        // The tables then have a row for each step.
        let [batch, steps, angles] = cos.dims("the angles of the positions")?;
        let positions = sequence(cx, batch * steps, DType::I64, 0.0, 1.0)?.reshape(&[batch, steps])?;
        let rows = [batch * steps, angles];
        rotary.apply(cx, x, [&cos.reshape(&rows)?, &sin.reshape(&rows)?], &positions)
    })
}
