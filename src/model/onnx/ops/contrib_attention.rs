//! onnxruntime's own attention ops, which its optimiser and its model builder write.

use super::attention::{Rotary, class_by_past};
use super::heads::{after_past, as_given, as_heads, attend_views, by_head, common_limits};
use super::math::numpy_matmul;
use super::prelude::*;
use crate::model::common::math::combine;
use crate::model::common::movement::{element, narrow, split, unstack};
use crate::ops::attention::{Heads, Order, Scoring, attend};
use crate::ops::compare::{Comparison, Logic, compare, logical, select};
use crate::ops::concat::stack;
use crate::ops::create::{fill, sequence};
use crate::ops::decoding::{CacheStep, Pairing, rotate};

pub const OPS: &[TableLine] = &[
    ("com.microsoft.Attention", |s| with_projection(s, project).typed([s.input(0); 2])),
    ("com.microsoft.MultiHeadAttention", multi_head),
    ("com.microsoft.GroupQueryAttention", |s| {
        let layer = GroupQuery::of(s);
        op(move |_, c| layer.run(c)).typed([s.input(0); 3]).class(class_by_past(s, 3))
    }),
    ("com.microsoft.RotaryEmbedding", rotary),
];

/// Zero stands for the default.
fn scale(s: &Site) -> Option<f64> {
    Some(s.real("scale", 0.0)).filter(|&scale| scale != 0.0)
}

fn refuse_inputs(s: &Site, first: usize, what: &str) {
    s.require(s.inputs.iter().skip(first).all(Option::is_none), || what.into());
}

/// What `Attention` and `MultiHeadAttention` have in common.
#[derive(Clone, Copy)]
struct MultiHead {
    heads: usize,
    scale: Option<f64>,
    is_causal: bool,
    /// The bias of a key that the mask hides.
    penalty: f32,
}

impl MultiHead {
    fn of(s: &Site) -> Self {
        Self {
            heads: s.size("num_heads", 0),
            scale: scale(s),
            is_causal: s.flag("unidirectional", false),
            penalty: s.real("mask_filter_value", -10_000.0) as f32,
        }
    }

    /// The result, and the keys and values with their past. The bias is input 5 of both ops.
    fn run(
        &self,
        c: &Call,
        sides: &[View],
        pasts: [Option<&View>; 2],
        mask_input: usize,
    ) -> Result<[View; 3]> {
        let (cx, by_head) = (c.cx, |at: usize| by_head(c.cx, &sides[at], self.heads));
        let queries = by_head(0)?;
        let (keys, values) = (after_past(cx, pasts[0], by_head(1)?)?, after_past(cx, pasts[1], by_head(2)?)?);
        let ([batch, _, steps, _], known) = (exactly(&queries.shape())?, keys.shape()[2]);
        let mut scoring = Scoring { scale: self.scale, ..Scoring::default() };
        if let Some(mask) = c.optional(mask_input, Call::tensor)? {
            let allowed = allowed_keys(cx, &mask, batch, known)?;
            scoring.biases.push(select(cx, &allowed, &cx.scalar(0.0)?, &cx.scalar(self.penalty)?)?);
        }
        scoring.biases.extend(c.optional(5, Call::tensor)?);
        if self.is_causal && steps > 1 {
            let first_position = pasts[0].map_or(0, |past| past.shape()[2]);
            scoring.limits =
                Some((Order::Causal { window: None }, common_limits(cx, first_position, known)?));
        }
        Ok([as_given(cx, attend_views(cx, [&queries, &keys, &values], &scoring)?, 3)?, keys, values])
    }
}

/// A mask is ones and zeros; or the end of each member's keys, which may be followed by their starts.
fn allowed_keys(cx: &dyn Context, mask: &Tensor, batch: usize, known: usize) -> Result<Tensor> {
    let is_positive = |shape: [usize; 4]| {
        compare(cx, Comparison::Greater, &mask.reshape(&shape)?, &fill(cx, &[], DType::I32, 0.0)?)
    };
    let is_on_side = |comparison, part: usize| {
        let bounds = narrow(cx, &mask.clone().into(), 0, part * batch, batch)?.plain(cx)?;
        let keys = sequence(cx, known, DType::I32, 0.0, 1.0)?;
        compare(cx, comparison, &keys, &bounds.reshape(&[batch, 1, 1, 1])?)
    };
    match *mask.shape() {
        [members, keys] => is_positive([members, 1, 1, keys]),
        [members, steps, keys] => is_positive([members, 1, steps, keys]),
        [len] if len == batch => is_on_side(Comparison::Less, 0),
        [len] if len == 2 * batch => logical(
            cx,
            Logic::And,
            &is_on_side(Comparison::Less, 0)?,
            &is_on_side(Comparison::GreaterEqual, 1)?,
        ),
        _ => bail!(Shape, "a mask of shape {:?} does not suit a batch of {batch}", mask.shape()),
    }
}

/// It makes its queries, keys and values with one product. Its past and present are the keys on top of the values.
/// `project` leaves the mask, the past and the scores' bias as inputs 3 to 5.
pub fn with_projection(s: &Site, project: fn(&mut Call) -> Result<View>) -> Lowered {
    s.ignore(&["rotary_embedding_dim"]);
    for name in ["do_rotary", "past_present_share_buffer"] {
        s.require(!s.flag(name, false), || name.into());
    }
    let (layer, widths, has_present) = (MultiHead::of(s), s.sizes("qkv_hidden_sizes"), s.outputs > 1);
    op(move |cx, c| {
        let all = project(c)?;
        let [_, _, total] = exactly(&all.shape())?;
        let sides = split(cx, &all, 2, &widths.as_deref().map_or(Ok([total / 3; 3]), exactly)?)?;
        let mut pasts = Vec::new();
        if let Some(past) = c.optional(4, Call::view)? {
            let is_pair = matches!(past.shape()[..], [2, _, _, _, _]);
            ensure!(is_pair, Shape, "a past of shape {:?} is not keys and values", past.shape());
            pasts.extend(unstack(cx, past, 0)?.into_iter().map(View::from));
        }
        let [result, keys, values] = layer.run(c, &sides, [pasts.first(), pasts.get(1)], 3)?;
        let present = has_present.then(|| stack(cx, &[keys.plain(cx)?, values.plain(cx)?], 0)).transpose()?;
        Ok([result].into_iter().chain(present.map(View::from)).collect::<Vec<_>>())
    })
}

fn project(c: &mut Call) -> Result<View> {
    let product = numpy_matmul(c.cx, c.view(0)?, c.view(1)?)?;
    if c.has(2) { combine(c.cx, Binary::Add, &product, c.view(2)?) } else { Ok(product) }
}

fn multi_head(s: &Site) -> Lowered {
    refuse_inputs(s, 8, "a cache that past and present share");
    let layer = MultiHead::of(s);
    let lowered = op(move |cx, c| {
        let mut sides: Vec<_> = c.views(0..3)?.into_iter().cloned().collect();
        if let Some(bias) = c.optional(3, Call::view)? {
            let ([total], [_, _, width]) = (exactly(&bias.shape())?, exactly(&sides[0].shape())?);
            let parts = split(cx, bias, 0, &[width, width, total.saturating_sub(2 * width)])?;
            // Keys and values that come by head have had theirs.
            for (side, part) in sides.iter_mut().zip(parts).filter(|(side, _)| side.rank() == 3) {
                *side = combine(cx, Binary::Add, side, &part)?;
            }
        }
        layer.run(c, &sides, [c.optional(6, Call::view)?, c.optional(7, Call::view)?], 4)
    });
    lowered.typed([s.input(0); 3]).class(class_by_past(s, 6))
}

/// A decoder's attention: shared heads, rotary embeddings, and a cache that each member fills at its own pace.
struct GroupQuery {
    heads: usize,
    groups: usize,
    scale: Option<f64>,
    cap: Option<f64>,
    order: Order,
    rotates: bool,
    is_interleaved: bool,
    is_smooth: bool,
}

impl GroupQuery {
    fn of(s: &Site) -> Self {
        s.ignore(&["qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"]);
        refuse_inputs(s, 12, "inputs after head_sink");
        for name in ["qk_output", "sliding_window_cache", "kv_cache_bit_width"] {
            s.require(!s.flag(name, false), || name.into());
        }
        for name in ["k_quant_type", "v_quant_type"] {
            s.choice(name, &[("NONE", ())]);
        }
        s.require(s.flag("causal", true), || "causal = 0".into());
        Self {
            heads: s.size("num_heads", 0),
            groups: s.size("kv_num_heads", 0),
            scale: scale(s),
            cap: Some(s.real("softcap", 0.0)).filter(|&cap| cap > 0.0),
            order: Order::Causal {
                window: i32::try_from(s.int("local_window_size", -1))
                    .ok()
                    .and_then(|len| len.try_into().ok()),
            },
            rotates: s.flag("do_rotary", false),
            is_interleaved: s.flag("rotary_interleaved", false),
            is_smooth: s.int("smooth_softmax", -1) == 1,
        }
    }

    /// The queries, keys and values, which may all be in the first input.
    fn sides(&self, c: &Call) -> Result<[Heads; 3]> {
        let (cx, counts) = (c.cx, [self.heads, self.groups, self.groups]);
        let sides = if c.has(1) {
            (0..3).map(|at| by_head(cx, c.view(at)?, counts[at])).collect::<Result<_>>()?
        } else {
            split(cx, &by_head(cx, c.view(0)?, counts.iter().sum())?, 1, &counts)?
        };
        Ok([as_heads(cx, &sides[0])?, as_heads(cx, &sides[1])?, as_heads(cx, &sides[2])?])
    }

    fn run(&self, c: &Call) -> Result<[View; 3]> {
        let (cx, [mut queries, mut keys, values]) = (c.cx, self.sides(c)?);
        let ([_, fresh, _], total) = (exactly(&c.view(0)?.shape())?, c.size(6)?);
        let pasts = [c.optional(3, Call::tensor)?, c.optional(4, Call::tensor)?];
        let old_room = pasts[0].as_ref().map_or(Ok([0; 4]), |past| past.dims("the past keys"))?[2];
        let step = CacheStep { fresh, old_room, new_room: total.max(old_room), is_prompt: fresh == total };
        let limits = step.limits(cx, &c.tensor(5)?)?;
        if self.rotates {
            let positions = match c.optional(9, Call::tensor)? {
                Some(given) if step.is_prompt => counting_from(cx, &given, fresh)?,
                Some(given) => given,
                None => step.positions(cx, &limits)?,
            };
            let (cos, sin) = (c.tensor(7)?, c.tensor(8)?);
            let [_, pairs] = cos.dims("the table of cosines")?;
            for side in [&mut queries, &mut keys] {
                let pairing = Pairing { pairs, is_interleaved: self.is_interleaved };
                *side = rotate(cx, side, [&cos, &sin], &positions, pairing)?;
            }
        }
        let keys = step.append(cx, pasts[0].as_ref(), &keys, &limits)?;
        let values = step.append(cx, pasts[1].as_ref(), &values, &limits)?;

        let mut scoring = Scoring { scale: self.scale, cap: self.cap, ..Scoring::default() };
        scoring.limits = Some((self.order, limits));
        scoring
            .biases
            .extend(c.optional(10, Call::tensor)?.map(|bias| widened(cx, &bias, step.new_room)).transpose()?);
        scoring.sinks = match c.optional(11, Call::tensor)? {
            None if self.is_smooth => Some(cx.scalar(0.0)?),
            sinks => sinks,
        };
        let result = attend(cx, [&queries, &keys], Some(&values), &scoring, true)?;
        Ok([as_given(cx, result, 3)?, keys.stored.into(), values.stored.into()])
    }
}

/// A bias covers the keys that are in use, and the cache may have room for more.
fn widened(cx: &dyn Context, bias: &Tensor, keys: usize) -> Result<Tensor> {
    let [.., covered] = bias.dims::<4>("the bias")?;
    crate::ops::pad::pad(cx, bias, &[[0, 0], [0, 0], [0, 0], [0, keys.saturating_sub(covered)]], 0.0)
}

/// The positions of `steps` steps, from the first element of `first` on.
fn counting_from(cx: &dyn Context, first: &Tensor, steps: usize) -> Result<Tensor> {
    let offsets = sequence(cx, steps, DType::I64, 0.0, 1.0)?.reshape(&[1, steps])?;
    binary(cx, Binary::Add, &offsets, &element(cx, first, 0)?)
}

fn rotary(s: &Site) -> Lowered {
    s.require(s.real("scale", 1.0) == 1.0, || "a scale".into());
    s.require(!s.flag("is_packed_batching", false), || "is_packed_batching".into());
    let rotary = Rotary::of(s);
    op(move |cx, c| {
        let (x, mut positions, cos) = (c.view(0)?, c.tensor(1)?, c.tensor(2)?);
        let (shape, [_, pairs]) = (x.shape(), cos.dims("the table of cosines")?);
        if positions.rank() < 2 && positions.len() == 1 {
            positions = counting_from(cx, &positions, shape[x.axis(-2)?])?;
        }
        let mut rotary = rotary;
        if rotary.heads == 0 {
            // The tables are then as wide as half a head.
            rotary.heads = shape[x.axis(-1)?] / (2 * pairs).max(1);
        }
        rotary.apply(cx, x, [&cos, &c.tensor(3)?], &positions)
    })
}
