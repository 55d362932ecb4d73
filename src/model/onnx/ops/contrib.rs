//! onnxruntime's own fused layers, as the ops that they stand for. The rewrites fuse those again.

use super::math::{GeluCurve, gelu, numpy_matmul, swish};
use super::normalize::{Centre, layer_norm};
use super::prelude::*;
use crate::model::common::math::combine_all;
use crate::model::common::quantized::{Scaling, Spread};
use crate::model::view::plain_order;
use crate::ops::compare::{Comparison, compare};
use crate::ops::create::{fill, sequence};
use crate::ops::gather::gather;
use crate::ops::reduce::{Reduction, reduce};

pub const OPS: &[TableLine] = &[
    ("com.microsoft.Gelu com.microsoft.BiasGelu", |_| biased_gelu(GeluCurve::Erf)),
    ("com.microsoft.FastGelu", |_| biased_gelu(GeluCurve::Tanh)),
    ("com.microsoft.QuickGelu", |s| swish(s.real("alpha", 1.702))),
    ("com.microsoft.SkipLayerNormalization", |s| skip_norm(s, Centre::Mean)),
    ("com.microsoft.SkipSimplifiedLayerNormalization", |s| skip_norm(s, Centre::Zero)),
    ("com.microsoft.EmbedLayerNormalization", |s| embed_norm(s, s.input(2), |_, _, values| Ok(values))),
    ("com.microsoft.QEmbedLayerNormalization", |s| {
        embed_norm(s, s.input(8), |c, input, values| {
            let scaling = Scaling::of(c, [input + 6, input + 11], Spread::along(-1), values.dtype())?;
            ensure!(scaling.is_single(), Shape, "input {input} must have one scale and one zero point");
            scaling.dequantize(c.cx, &values)
        })
    }),
    ("com.microsoft.FusedMatMul", fused_matmul),
];

/// The sum of the first input and those of the `others` that are given.
fn sum_of(c: &Call, others: &[usize]) -> Result<View> {
    let given = [0].iter().chain(others.iter().filter(|&&at| c.has(at)));
    combine_all(c.cx, Binary::Add, &given.map(|&at| c.view(at)).collect::<Result<Vec<_>>>()?)
}

fn biased_gelu(curve: GeluCurve) -> Lowered {
    op(move |cx, c| sum_of(c, &[1])?.map(|x| gelu(cx, x, curve)))
}

fn skip_norm(s: &Site, centre: Centre) -> Lowered {
    let epsilon = s.real("epsilon", 1e-12);
    let lowered = op(move |cx, c| {
        let (shift, bias_input) =
            if centre == Centre::Mean { (c.optional(3, Call::view)?, 4) } else { (None, 3) };
        let sum = sum_of(c, &[1, bias_input])?;
        let [y, mean, factor] = layer_norm(cx, &sum, (c.view(2)?, shift), -1, epsilon, centre)?;
        Ok([y, mean, factor, sum])
    });
    lowered.typed([s.input(0), Some(DType::F32), Some(DType::F32), s.input(0)])
}

/// BERT's first layer. Its second output is the length of each member, for attention to mask by.
/// `floats` gets the number of an input from 2 to 6, and some of its values.
fn embed_norm(s: &Site, dtype: Option<DType>, floats: fn(&Call, usize, View) -> Result<View>) -> Lowered {
    // The quantised form has scales from input 8 on.
    let has_positions = s.input(8).is_some_and(DType::is_integer);
    s.ignore(&["mask_index_type"]);
    let epsilon = s.real("epsilon", 1e-12);
    let lowered = op(move |cx, c| {
        let [batch, steps] = c.tensor(0)?.dims("the ids")?;
        let embedded = |ids: &Tensor, table: usize| {
            floats(c, table, gather(cx, &c.tensor(table)?, ids, 0, 0)?.into())?.plain(cx)
        };
        let positions = if has_positions { c.tensor(8)? } else { sequence(cx, steps, DType::I32, 0.0, 1.0)? };
        let mut sum = binary(cx, Binary::Add, &embedded(&c.tensor(0)?, 2)?, &embedded(&positions, 3)?)?;
        if let Some(segments) = c.optional(1, Call::tensor)? {
            sum = binary(cx, Binary::Add, &sum, &embedded(&segments, 4)?)?;
        }
        let lengths = match c.optional(7, Call::tensor)? {
            Some(mask) => {
                let mask = mask.reshape(&[batch, steps])?;
                let is_one = compare(cx, Comparison::Equal, &mask, &fill(cx, &[], DType::I32, 1.0)?)?;
                reduce(cx, Reduction::Sum, &cast(cx, &is_one, DType::I32)?, &[1], false)?
            }
            None => fill(cx, &[batch], DType::I32, 0.0)?,
        };
        let sum = View::from(sum);
        let (scale, shift) = (floats(c, 5, c.view(5)?.clone())?, floats(c, 6, c.view(6)?.clone())?);
        let [y, ..] = layer_norm(cx, &sum, (&scale, Some(&shift)), -1, epsilon, Centre::Mean)?;
        Ok([y, lengths.into(), sum])
    });
    lowered.typed([dtype, Some(DType::I32), dtype])
}

fn fused_matmul(s: &Site) -> Lowered {
    let alpha = s.real("alpha", 1.0);
    let flags = [["transBatchA", "transA"], ["transBatchB", "transB"]]
        .map(|side| side.map(|name| s.flag(name, false)));
    op(move |cx, c| {
        let side = |at: usize| {
            let (x, [moves_first_axis, is_transposed]) = (c.view(at)?, flags[at]);
            let mut axes = plain_order(x.rank());
            if moves_first_axis && x.rank() > 2 {
                axes[..x.rank() - 1].rotate_left(1);
            }
            if is_transposed && x.rank() > 1 {
                axes.swap(x.rank() - 2, x.rank() - 1);
            }
            x.transposed(&axes)
        };
        numpy_matmul(cx, &side(0)?, &side(1)?)?.map(|product| scaled(cx, product, alpha))
    })
}
