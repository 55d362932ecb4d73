//! Convolutions and pools. They take their input channels last, and leave their output so.

use super::prelude::*;
use crate::kernels::pool::Pooling;
use crate::model::call::size;
use crate::model::common::math::reduce;
use crate::model::common::movement::split;
use crate::model::view::{channels_last, plain_order};
use crate::ops::concat::concat;
use crate::ops::conv_grad::conv_input_grad;
use crate::ops::create::fill;
use crate::ops::depthwise::depthwise_input_grad;
use crate::ops::grouped_conv::grouped_conv;
use crate::ops::pad::pad;
use crate::ops::pool::{pool, pool_argmax};
use crate::ops::reduce::Reduction;
use crate::ops::window::{Rounding, Sliding};

pub const OPS: &[TableLine] = &[
    ("Conv", |s| {
        let conv = Convolution::of(s);
        op(move |cx, c| conv.apply(cx, c.view(0)?, c.view(1)?, c.optional(2, Call::tensor)?))
    }),
    ("ConvTranspose", transposed_conv),
    ("MaxPool", max_pool),
    ("AveragePool", |s| {
        let (window, counts_padding) = (Windowed::of(s), s.flag("count_include_pad", false));
        op(move |cx, c| channels_last_op(cx, c.view(0)?, |x| window.average(cx, x, counts_padding)))
    }),
    ("LpPool", |s| {
        let (window, p) = (Windowed::of(s), s.int("p", 2) as f64);
        op(move |cx, c| {
            channels_last_op(cx, c.view(0)?, |x| {
                let (sizes, powers) =
                    (&window.sizes, with_scalar(cx, Binary::Pow, &unary(cx, Unary::Abs, x)?, p)?);
                let (padded, sliding) = with_real_padding(cx, &powers, window.sliding(x, sizes)?, None)?;
                let sums = scaled(
                    cx,
                    &pool(cx, Pooling::Average, &padded, sizes, &sliding)?,
                    sizes.iter().map(|&size| size as f64).product(),
                )?;
                with_scalar(cx, Binary::Pow, &sums, p.recip())
            })
        })
    }),
    ("GlobalAveragePool", |_| global_pool(Reduction::Mean)),
    ("GlobalMaxPool", |_| global_pool(Reduction::Max)),
];

fn global_pool(kind: Reduction) -> Lowered {
    op(move |cx, c| reduce(cx, kind, c.view(0)?, &(2..c.view(0)?.rank()).collect::<Shape>(), true))
}

/// `[outputs, inputs, ..window]` as `[..window, inputs, outputs]`.
fn window_first(rank: usize) -> Shape {
    (2..rank).chain((0..rank.min(2)).rev()).collect()
}

fn channels_last_op(cx: &dyn Context, x: &View, op: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<View> {
    ensure!(x.rank() >= 3, Shape, "shape {:?} has no spatial axis", x.shape());
    x.map_in(cx, &channels_last(x.rank()), op)
}

#[derive(Clone, Copy, PartialEq)]
enum AutoPad {
    Given,
    /// One output for each stride. The odd pad goes after the data, or before it.
    SameUpper,
    SameLower,
}

struct Windowed {
    sizes: Shape,
    strides: Option<Shape>,
    dilations: Option<Shape>,
    pads: Option<Shape>,
    auto_pad: AutoPad,
    rounds_up: bool,
}

/// A window along one axis.
struct Reach {
    len: usize,
    span: usize,
    stride: usize,
    pads: [usize; 2],
}

impl Windowed {
    fn of(s: &Site) -> Self {
        use AutoPad::{Given, SameLower, SameUpper};
        let listed = |name: &str| s.sizes(name).filter(|sizes| !sizes.is_empty());
        Self {
            sizes: s.sizes("kernel_shape").unwrap_or_default(),
            strides: listed("strides"),
            dilations: listed("dilations"),
            pads: listed("pads"),
            auto_pad: s.choice(
                "auto_pad",
                &[
                    ("NOTSET", Given),
                    ("", Given),
                    ("VALID", Given),
                    ("SAME_UPPER", SameUpper),
                    ("SAME_LOWER", SameLower),
                ],
            ),
            rounds_up: s.flag("ceil_mode", false),
        }
    }

    /// `padding` gets the number and the reach of each spatial axis of a channels-last tensor.
    fn with_padding(
        &self,
        x: &Tensor,
        sizes: &[usize],
        mut padding: impl FnMut(usize, Reach) -> Result<[usize; 2]>,
    ) -> Result<Sliding> {
        let rank = sizes.len();
        let listed = |list: &Option<Shape>, default, len| {
            list.clone().unwrap_or_else(|| Shape::from_elem(default, len))
        };
        let (strides, dilations, pads) = (
            listed(&self.strides, 1, rank),
            listed(&self.dilations, 1, rank),
            listed(&self.pads, 0, 2 * rank),
        );
        let fits = [x.rank(), strides.len(), dilations.len(), pads.len()] == [rank + 2, rank, rank, 2 * rank];
        ensure!(
            fits,
            Shape,
            "a window of {sizes:?} with strides {strides:?} and pads {pads:?} does not suit an input of rank {}",
            x.rank()
        );
        let is_positive = sizes.iter().chain(&strides).chain(&dilations).all(|&size| size > 0);
        ensure!(
            is_positive,
            InvalidArgument,
            "sizes {sizes:?}, strides {strides:?} and dilations {dilations:?} must be positive"
        );
        let reach = |at: usize| {
            let span = (sizes[at] - 1) * dilations[at] + 1;
            Reach { len: x.shape()[1 + at], span, stride: strides[at], pads: [pads[at], pads[rank + at]] }
        };
        let padding = (0..rank).map(|at| padding(at, reach(at))).collect::<Result<_>>()?;
        Ok(Sliding { strides, dilations, padding: Some(padding), rounding: Rounding::Floor })
    }

    /// The padding that the model asks for.
    fn declared(&self, &Reach { len, span, stride, pads }: &Reach) -> [usize; 2] {
        let total = (len.div_ceil(stride).saturating_sub(1) * stride + span).saturating_sub(len);
        match self.auto_pad {
            AutoPad::Given => pads,
            AutoPad::SameUpper => [total / 2, total - total / 2],
            AutoPad::SameLower => [total - total / 2, total / 2],
        }
    }

    fn sliding(&self, x: &Tensor, sizes: &[usize]) -> Result<Sliding> {
        self.with_padding(x, sizes, |_, reach| {
            let ([before, after], Reach { len, span, stride, .. }) = (self.declared(&reach), reach);
            // Rounding up adds a last window, unless it would start in the padding.
            let last = (before + len + after).saturating_sub(span).div_ceil(stride) * stride;
            let is_added = self.rounds_up && last < before + len;
            Ok([before, if is_added { after.max((last + span).saturating_sub(before + len)) } else { after }])
        })
    }

    fn average(&self, cx: &dyn Context, x: &Tensor, counts_padding: bool) -> Result<Tensor> {
        let (sizes, sliding) = (&self.sizes, self.sliding(x, &self.sizes)?);
        let mean = pool(cx, Pooling::Average, x, sizes, &sliding)?;
        let declared =
            self.with_padding(x, sizes, |_, reach| Ok(self.declared(&reach)))?.padding.unwrap_or_default();
        if !counts_padding || declared.iter().all(|pads| *pads == [0, 0]) {
            return Ok(mean);
        }
        // The share of each window that is not padding, which is far less work than padding every channel.
        let ones = fill(cx, &[&[1], &x.shape()[1..x.rank() - 1], &[1]].concat(), DType::F32, 1.0)?;
        let (mask, rest) = with_real_padding(cx, &ones, sliding, Some(declared))?;
        binary(cx, Binary::Mul, &mean, &pool(cx, Pooling::Average, &mask, sizes, &rest)?)
    }
}

/// Turns a window's padding, or the given part of it, into zeros around the input.
fn with_real_padding(
    cx: &dyn Context,
    x: &Tensor,
    sliding: Sliding,
    part: Option<Vec<[usize; 2]>>,
) -> Result<(Tensor, Sliding)> {
    let all = sliding.padding.unwrap_or_default();
    let part = part.unwrap_or_else(|| all.clone());
    let rest = all.iter().zip(&part).map(|(all, part)| [all[0] - part[0], all[1] - part[1]]).collect();
    Ok((
        pad(cx, x, &[&[[0, 0]], &part[..], &[[0, 0]]].concat(), 0.0)?,
        Sliding { padding: Some(rest), ..sliding },
    ))
}

pub struct Convolution {
    window: Windowed,
    groups: usize,
}

impl Convolution {
    pub fn of(s: &Site) -> Self {
        Self { window: Windowed::of(s), groups: s.size("group", 1) }
    }

    pub fn apply(&self, cx: &dyn Context, x: &View, filter: &View, bias: Option<Tensor>) -> Result<View> {
        let result =
            self.apply_with(cx, x, filter, |x, filter, sliding| grouped_conv(cx, x, filter, sliding))?;
        result.map(|result| add_bias(cx, result.clone(), bias))
    }

    /// `convolve` gets the input and the filter channels last.
    pub fn apply_with(
        &self,
        cx: &dyn Context,
        x: &View,
        filter: &View,
        convolve: impl FnOnce(&Tensor, &Tensor, &Sliding) -> Result<Tensor>,
    ) -> Result<View> {
        let (shape, weights, groups) = (x.shape(), filter.shape(), self.groups);
        let fits = shape.len() == weights.len() && shape.len() >= 3 && shape[1] == weights[1] * groups;
        ensure!(
            fits,
            Shape,
            "a filter of shape {weights:?} in {groups} groups does not suit an input of shape {shape:?}"
        );
        channels_last_op(cx, x, |x| {
            let (filter, mut sliding) =
                (filter.in_order(cx, &window_first(x.rank()))?, self.window.sliding(x, &weights[2..])?);
            let &[batch, len, channels] = x.shape() else {
                return convolve(x, &filter, &sliding);
            };
            // The depthwise kernel needs two spatial axes.
            sliding.strides.insert(0, 1);
            sliding.dilations.insert(0, 1);
            sliding.padding.iter_mut().for_each(|padding| padding.insert(0, [0, 0]));
            let row = convolve(
                &x.reshape(&[batch, 1, len, channels])?,
                &filter.reshape(&[&[1], filter.shape()].concat())?,
                &sliding,
            )?;
            row.reshape(&[batch, row.shape()[2], row.shape()[3]])
        })
    }
}

fn add_bias(cx: &dyn Context, x: Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    let Some(bias) = bias else { return Ok(x) };
    binary(cx, Binary::Add, &x, &bias.reshape(&x.shape()[x.rank() - 1..])?)
}

fn transposed_conv(s: &Site) -> Lowered {
    let Convolution { window, groups } = Convolution::of(s);
    let (extra, wanted) = (s.sizes("output_padding").unwrap_or_default(), s.sizes("output_shape"));
    op(move |cx, c| {
        channels_last_op(cx, c.view(0)?, |x| {
            let (filter, last) = (c.view(1)?.in_order(cx, &window_first(x.rank()))?, x.rank() - 1);
            let (sizes, channels) = (&filter.shape()[..last - 1], x.shape()[last]);
            let fits = channels == filter.shape()[last]
                && (1..=channels).contains(&groups)
                && channels % groups == 0;
            ensure!(
                fits,
                Shape,
                "a filter of shape {:?} does not suit shape {:?}",
                c.view(1)?.shape(),
                c.view(0)?.shape()
            );
            // Pads cut the full result. Negative ones, and the output padding, add zeros to it.
            let (mut shape, mut zeros) = (Shape::from(x.shape()), vec![[0, 0]; x.rank()]);
            let sliding = window.with_padding(x, sizes, |at, Reach { len, span, stride, pads }| {
                let (full, extra) = (
                    size((len as i64 - 1) * stride as i64 + span as i64)? as i64,
                    extra.get(at).map_or(0, |&extra| extra as i64),
                );
                let wanted =
                    wanted.as_ref().and_then(|wanted| wanted.iter().rev().nth(sizes.len() - 1 - at).copied());
                let [before, after] = match wanted
                    .or((window.auto_pad != AutoPad::Given).then_some(len * stride))
                {
                    Some(wanted) => {
                        let total = full + extra - size(wanted as i64)? as i64;
                        let before = (total.max(0) + i64::from(window.auto_pad != AutoPad::SameUpper)) / 2;
                        [before, total - before - extra]
                    }
                    None => [pads[0] as i64, pads[1] as i64 - extra],
                };
                (shape[1 + at], zeros[1 + at][1]) =
                    (size(full - before - after.max(0))?, size((-after).max(0))?);
                Ok([before as usize, after.max(0) as usize])
            })?;
            shape[last] = filter.shape()[last - 1];
            let result = if (groups, shape[last], x.rank()) == (channels, 1, 4) {
                shape[last] = channels;
                depthwise_input_grad(
                    cx,
                    x,
                    &filter.reshape(&[sizes, &[channels, 1]].concat())?,
                    &shape,
                    &sliding,
                )?
            } else {
                let parts =
                    |whole: &Tensor| split(cx, &whole.clone().into(), last, &vec![channels / groups; groups]);
                let each = parts(x)?
                    .into_iter()
                    .zip(parts(&filter)?)
                    .map(|(x, filter)| conv_input_grad(cx, x.stored(), filter.stored(), &shape, &sliding));
                concat(cx, &each.collect::<Result<Vec<_>>>()?, last)?
            };
            add_bias(cx, pad(cx, &result, &zeros, 0.0)?, c.optional(2, Call::tensor)?)
        })
    })
}

fn max_pool(s: &Site) -> Lowered {
    let (window, is_column_major, wants_indices) =
        (Windowed::of(s), s.flag("storage_order", false), s.outputs > 1);
    let lowered = op(move |cx, c| {
        let (x, sizes) = (c.view(0)?, &window.sizes);
        let mut outputs =
            vec![channels_last_op(cx, x, |x| pool(cx, Pooling::Max, x, sizes, &window.sliding(x, sizes)?))?];
        if wants_indices {
            // What the model calls each element's place, looked up by Tenon's own.
            let mut order = plain_order(x.rank());
            order[if is_column_major { 2 } else { x.rank() }..].reverse();
            let numbers = crate::ops::create::sequence(cx, x.stored().len(), DType::I32, 0.0, 1.0)?;
            let numbers = View::new(
                numbers.reshape(&order.iter().map(|&axis| x.shape()[axis]).collect::<Shape>())?,
                &order,
            );
            let numbers = numbers.in_order(cx, &channels_last(x.rank()))?.reshape(&[x.stored().len()])?;
            let find = |x: &Tensor| {
                crate::ops::gather::take(
                    cx,
                    &numbers,
                    &pool_argmax(cx, x, sizes, &window.sliding(x, sizes)?, true)?,
                    0,
                    0,
                )
            };
            outputs.push(channels_last_op(cx, x, find)?);
        }
        Ok(outputs)
    });
    lowered.typed([s.input(0), Some(DType::I64)])
}
