//! Attention and rotary embeddings, which exporters write as single ops from opset 23 on.

use super::prelude::*;
use crate::model::common::math::{combine, matmul, reduce, softmax};
use crate::model::common::movement::{concat, infer_shape, narrow, pad, rearrange, unsqueeze};
use crate::ops::compare::{Comparison, compare, select};
use crate::ops::gather::gather;
use crate::ops::reduce::Reduction;

pub const OPS: &[TableLine] = &[("Attention", attention), ("RotaryEmbedding", rotary)];

/// `[batch, heads, steps, size]`, from that or from `[batch, steps, heads * size]`.
fn by_head(cx: &dyn Context, x: &View, heads: usize) -> Result<View> {
    match x.shape()[..] {
        [_, _, _, _] => Ok(x.clone()),
        [batch, steps, _] if heads > 0 => {
            let shape = infer_shape(&x.shape(), &[batch as i64, steps as i64, heads as i64, -1])?;
            x.reshaped(cx, &shape)?.transposed(&[0, 2, 1, 3])
        }
        _ => bail!(Shape, "shape {:?} does not hold {heads} heads", x.shape()),
    }
}

/// Undoes [`by_head`], for an input of this rank.
fn as_given(cx: &dyn Context, x: View, rank: usize) -> Result<View> {
    let [batch, heads, steps, size] = exactly(&x.shape())?;
    if rank == 4 { Ok(x) } else { x.transposed(&[0, 2, 1, 3])?.reshaped(cx, &[batch, steps, heads * size]) }
}

fn attention(s: &Site) -> Lowered {
    s.ignore(&["softmax_precision"]);
    let heads = ["q_num_heads", "kv_num_heads", "kv_num_heads"].map(|name| s.size(name, 0));
    let (scale, cap) = (s.has("scale").then(|| s.real("scale", 1.0)), s.real("softcap", 0.0));
    let (is_causal, shown) = (s.flag("is_causal", false), s.size("qk_matmul_output_mode", 0).min(3));
    let lowered = op(move |cx, c| {
        let input = |at: usize| by_head(cx, c.view(at)?, heads[at]);
        let with_past = |at: usize| {
            if c.has(at + 3) { concat(cx, &[c.view(at + 3)?, &input(at)?], 2) } else { input(at) }
        };
        let (queries, keys, values) = (input(0)?, with_past(1)?, with_past(2)?);
        let ([_, count, steps, size], [_, groups, known, _]) =
            (exactly(&queries.shape())?, exactly(&keys.shape())?);
        ensure!(
            groups > 0 && count % groups == 0 && values.shape()[1] == groups,
            Shape,
            "{count} heads cannot share {groups}"
        );
        let shared = |x: &View| {
            if groups == count {
                Ok(x.clone())
            } else {
                rearrange(cx, x, 1, count, |head| head * groups / count)
            }
        };
        let raw = scaled(
            cx,
            &matmul(cx, [&queries, &shared(&keys)?], [false, true])?,
            scale.unwrap_or((size as f64).sqrt().recip()),
        )?;
        let capped = if cap > 0.0 {
            scaled(cx, &unary(cx, Unary::Tanh, &scaled(cx, &raw, cap.recip())?)?, cap)?
        } else {
            raw.clone()
        };
        let biases = [given_bias(c, known)?, implied_bias(c, is_causal, steps, known)?];
        let masked = biases
            .iter()
            .flatten()
            .try_fold(capped.clone(), |scores, bias| binary(cx, Binary::Add, &scores, bias))?;
        let mut weights = softmax(cx, &masked.clone().into(), 3)?.plain(cx)?;
        if biases.iter().any(Option::is_some) {
            // A query that may see no key gives zeros.
            let best = reduce(cx, Reduction::Max, &masked.clone().into(), &[3], true)?;
            let is_blind = compare(cx, Comparison::Equal, best.stored(), &cx.scalar(f32::NEG_INFINITY)?)?;
            weights = select(cx, &is_blind, &cx.scalar(0.0)?, &weights)?;
        }
        let result = matmul(cx, [&weights.clone().into(), &shared(&values)?], [false; 2])?;
        Ok([
            as_given(cx, result.into(), c.view(0)?.rank())?,
            keys,
            values,
            [raw, capped, masked, weights][shown].clone().into(),
        ])
    });
    lowered.typed([s.input(0), s.input(0), s.input(2), s.input(0)])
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
fn implied_bias(c: &Call, is_causal: bool, steps: usize, known: usize) -> Result<Option<Tensor>> {
    let past = c.optional(4, Call::view)?.map_or(0, |past| past.shape()[2]);
    // For each member of the batch: how many keys are valid, and how many of them the last query may see.
    let limits: Vec<_> = match c.optional(6, Call::sizes)? {
        Some(lengths) => lengths.iter().map(|&len| (len, len)).collect(),
        None if is_causal => vec![(known, past + steps)],
        None => return Ok(None),
    };
    let allowed = c.cx.build(&[limits.len(), 1, steps, known], DType::Bool, |out: &mut [u8]| {
        for (at, out) in out.iter_mut().enumerate() {
            let (key, step, (valid, last)) = (at % known, at / known % steps, limits[at / known / steps]);
            *out = u8::from(key < valid && (!is_causal || key + steps <= step + last));
        }
        Ok(())
    })?;
    as_bias(c.cx, &allowed).map(Some)
}

fn rotary(s: &Site) -> Lowered {
    let (heads, turned, is_interleaved) =
        (s.size("num_heads", 0), s.size("rotary_embedding_dim", 0), s.flag("interleaved", false));
    op(move |cx, c| {
        let x = by_head(cx, c.view(0)?, heads)?;
        let size = x.shape()[3];
        let half = if turned == 0 { size } else { turned } / 2;
        ensure!(2 * half <= size, Shape, "shape {:?} has no {turned} channels to turn", x.shape());
        let table = |at: usize| {
            let rows = c
                .optional(3, Call::tensor)?
                .map_or_else(|| c.tensor(at), |positions| gather(cx, &c.tensor(at)?, &positions, 0, 0))?;
            rows.dims::<3>("the angles of the positions")?;
            narrow(cx, &unsqueeze(&rows.into(), &[1])?, 3, 0, half)
        };
        let side = |which: usize| {
            rearrange(cx, &x, 3, half, |at| if is_interleaved { 2 * at + which } else { which * half + at })
        };
        let (first, second, cos, sin) = (side(0)?, side(1)?, table(1)?, table(2)?);
        let mix = |function, by: [&View; 2]| {
            combine(
                cx,
                function,
                &combine(cx, Binary::Mul, &first, by[0])?,
                &combine(cx, Binary::Mul, &second, by[1])?,
            )
        };
        let parts = [
            &mix(Binary::Sub, [&cos, &sin])?,
            &mix(Binary::Add, [&sin, &cos])?,
            &narrow(cx, &x, 3, 2 * half, size - 2 * half)?,
        ];
        let source = |at: usize| if is_interleaved && at < 2 * half { at % 2 * half + at / 2 } else { at };
        as_given(cx, rearrange(cx, &concat(cx, &parts, 3)?, 3, size, source)?, c.view(0)?.rank())
    })
}
