//! Convolutions, pools and normalisation, with the gradients that serve as layers.

use super::prelude::*;
use crate::kernels::math::{Binary, Unary};
use crate::kernels::pool::Pooling;
use crate::model::common::math::{combine, normalize_channels};
use crate::model::view::{channels_last, plain_order};
use crate::ops::conv_grad::{conv_filter_grad, conv_input_grad};
use crate::ops::depthwise::{depthwise, depthwise_filter_grad, depthwise_input_grad};
use crate::ops::elementwise::{binary, unary, with_scalar};
use crate::ops::grouped_conv::grouped_conv;
use crate::ops::normalize::LocalResponse;
use crate::ops::pool::{Place, dilate, dilate_grad, patches, pool, pool_argmax, pool_grad};
use crate::ops::reduce::{Reduction, reduce};
use crate::ops::window::{Rounding, Sliding};

pub const OPS: &[TableLine] = &[
    ("BiasAdd", |s| {
        let format = Format::of(s);
        op(move |cx, c| {
            let mut shape =
                Shape::from_elem(1, if format.channels_first { c.view(0)?.rank().max(2) - 1 } else { 1 });
            shape[0] = c.view(1)?.stored().len();
            combine(cx, Binary::Add, c.view(0)?, &c.tensor(1)?.reshape(&shape)?.into())
        })
    }),
    ("Conv2D", |s| convolution(s, 2)),
    ("Conv3D", |s| convolution(s, 3)),
    ("DepthwiseConv2dNative", |s| {
        windowed(s, 2, |cx, c, w| depthwise(cx, &w.input(c, 0)?, &c.tensor(1)?, &w.sliding))
    }),
    ("Conv2DBackpropInput", |s| input_gradient(s, 2, conv_input_grad)),
    ("Conv3DBackpropInputV2", |s| input_gradient(s, 3, conv_input_grad)),
    ("DepthwiseConv2dNativeBackpropInput", |s| input_gradient(s, 2, depthwise_input_grad)),
    ("Conv2DBackpropFilter", |s| filter_gradient(s, 2, conv_filter_grad)),
    ("Conv3DBackpropFilterV2", |s| filter_gradient(s, 3, conv_filter_grad)),
    ("DepthwiseConv2dNativeBackpropFilter", |s| filter_gradient(s, 2, depthwise_filter_grad)),
    ("MaxPool", |s| pooling(s, 2, Pooling::Max)),
    ("MaxPool3D", |s| pooling(s, 3, Pooling::Max)),
    ("AvgPool", |s| pooling(s, 2, Pooling::Average)),
    ("AvgPool3D", |s| pooling(s, 3, Pooling::Average)),
    ("MaxPoolV2", |s| {
        windowed(s, 2, |cx, c, w| {
            let sliding = Sliding { strides: w.format.spatial(&c.sizes(2)?).into(), ..w.sliding.clone() };
            pool(cx, Pooling::Max, &w.input(c, 0)?, w.format.spatial(&c.sizes(1)?), &sliding)
        })
    }),
    ("MaxPoolWithArgmax", |s| {
        let (w, count_batch) = (Windowed::of(s, 2), s.flag("include_batch_in_index", false));
        let both = move |cx: &dyn Context, c: &mut Call| {
            let x = c.tensor(0)?;
            Ok([
                pool(cx, Pooling::Max, &x, &w.sizes, &w.sliding)?,
                pool_argmax(cx, &x, &w.sizes, &w.sliding, count_batch)?,
            ])
        };
        op(both).typed([s.input(0), index_type(s, "Targmax", DType::I64)[0]])
    }),
    ("MaxPoolGrad", |s| max_pool_gradient(s, 2)),
    ("MaxPool3DGrad", |s| max_pool_gradient(s, 3)),
    ("AvgPoolGrad", |s| average_pool_gradient(s, 2)),
    ("AvgPool3DGrad", |s| average_pool_gradient(s, 3)),
    ("Dilation2D", |s| windowed(s, 2, |cx, c, w| dilate(cx, &c.tensor(0)?, &c.tensor(1)?, &w.sliding))),
    ("Dilation2DBackpropInput", |s| dilation_gradient(s, Place::Input)),
    ("Dilation2DBackpropFilter", |s| dilation_gradient(s, Place::Filter)),
    ("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", fused_batch_norm),
    ("ExtractImagePatches", extract_patches),
    ("LRN", |s| {
        let rule = local_response(s);
        op(move |cx, c| rule.apply(cx, &c.tensor(0)?))
    }),
    ("LRNGrad", |s| {
        let rule = local_response(s);
        op(move |cx, c| rule.gradient(cx, &c.tensor(1)?, &c.tensor(2)?, &c.tensor(0)?))
    }),
];

fn convolution(s: &Site, rank: usize) -> Lowered {
    windowed(s, rank, |cx, c, w| grouped_conv(cx, &w.input(c, 0)?, &c.tensor(1)?, &w.sliding))
}

type Gradient = fn(&dyn Context, &Tensor, &Tensor, &[usize], &Sliding) -> Result<Tensor>;

fn input_gradient(s: &Site, rank: usize, gradient: Gradient) -> Lowered {
    let run = move |cx: &dyn Context, c: &Call, w: &Windowed| {
        let (dy, filter, sizes) = (w.input(c, 2)?, c.tensor(1)?, c.sizes(0)?);
        let shape = match (&sizes[..], dy.shape(), filter.shape()) {
            (&[height, width], &[batch, ..], &[.., channels, _]) => {
                [batch, height, width, channels].into_iter().collect()
            }
            _ => w.format.order(sizes.len()).iter().map(|&axis| sizes[axis]).collect::<Shape>(),
        };
        gradient(cx, &dy, &filter, &shape, &w.sliding)
    };
    windowed(s, rank, run).typed([s.input(1)])
}

fn filter_gradient(s: &Site, rank: usize, gradient: Gradient) -> Lowered {
    let w = Windowed::of(s, rank);
    op(move |cx, c| gradient(cx, &w.input(c, 0)?, &w.input(c, 2)?, &c.sizes(1)?, &w.sliding))
}

fn pooling(s: &Site, rank: usize, kind: Pooling) -> Lowered {
    windowed(s, rank, move |cx, c, w| pool(cx, kind, &w.input(c, 0)?, &w.sizes, &w.sliding))
}

fn max_pool_gradient(s: &Site, rank: usize) -> Lowered {
    windowed(s, rank, |cx, c, w| {
        pool_grad(cx, Pooling::Max, &w.input(c, 0)?, &w.input(c, 2)?, &w.sizes, &w.sliding)
    })
}

fn average_pool_gradient(s: &Site, rank: usize) -> Lowered {
    let run = |cx: &dyn Context, c: &Call, w: &Windowed| {
        let like = View::from(crate::ops::create::fill(cx, &c.sizes(0)?, DType::F32, 0.0)?);
        pool_grad(
            cx,
            Pooling::Average,
            &like.in_order(cx, &w.format.order(like.rank()))?,
            &w.input(c, 1)?,
            &w.sizes,
            &w.sliding,
        )
    };
    windowed(s, rank, run).typed([s.input(1)])
}

fn dilation_gradient(s: &Site, of: Place) -> Lowered {
    windowed(s, 2, move |cx, c, w| {
        dilate_grad(cx, of, [&c.tensor(0)?, &c.tensor(1)?, &c.tensor(2)?], &w.sliding)
    })
}

#[derive(Clone, Copy)]
struct Format {
    channels_first: bool,
}

impl Format {
    fn of(s: &Site) -> Self {
        Self {
            channels_first: s
                .choice("data_format", &[("NHWC", false), ("NDHWC", false), ("NCHW", true), ("NCDHW", true)]),
        }
    }

    fn order(self, rank: usize) -> Shape {
        if self.channels_first { channels_last(rank) } else { plain_order(rank) }
    }

    /// The items of a list that are not for the batch or the channels.
    fn spatial<T>(self, items: &[T]) -> &[T] {
        let start = 1 + usize::from(self.channels_first);
        items.get(start..start + items.len().saturating_sub(2)).unwrap_or_default()
    }
}

struct Windowed {
    format: Format,
    sizes: Shape,
    sliding: Sliding,
}

impl Windowed {
    /// `rank` counts the spatial axes.
    fn of(s: &Site, rank: usize) -> Self {
        let format = Format::of(s);
        let spatial = |name: &str| {
            let Some(all) = s.sizes(name) else { return Shape::from_elem(1, rank) };
            let count = |sizes: &[usize]| sizes.iter().filter(|&&size| size != 1).count();
            s.require(count(&all) == count(format.spatial(&all)), || {
                format!("{name} across the batch or the channels")
            });
            format.spatial(&all).into()
        };
        let explicit = s.sizes("explicit_paddings").unwrap_or_default();
        let padding =
            match s.choice("padding", &[("VALID", Some(false)), ("EXPLICIT", Some(true)), ("SAME", None)]) {
                Some(true) => Some(format.spatial(explicit.as_chunks().0).to_vec()),
                Some(false) => Some(vec![[0, 0]; rank]),
                None => None,
            };
        let dilations = spatial(if s.has("rates") { "rates" } else { "dilations" });
        Self {
            format,
            sizes: spatial("ksize"),
            sliding: Sliding { strides: spatial("strides"), dilations, padding, rounding: Rounding::Floor },
        }
    }

    /// An input, channels last.
    fn input(&self, c: &Call, index: usize) -> Result<Tensor> {
        let x = c.view(index)?;
        x.in_order(c.cx, &self.format.order(x.rank()))
    }
}

/// An op whose result is channels last, and stands for one in the node's format.
fn windowed(
    s: &Site,
    rank: usize,
    run: impl Fn(&dyn Context, &Call, &Windowed) -> Result<Tensor> + Send + Sync + 'static,
) -> Lowered {
    let window = Windowed::of(s, rank);
    op(move |cx, c| {
        let result = run(cx, c, &window)?;
        let order = window.format.order(result.rank());
        Ok(View::new(result, &order))
    })
}

fn local_response(s: &Site) -> LocalResponse {
    let radius = s.size("depth_radius", 5);
    LocalResponse {
        radius,
        bias: s.real("bias", 1.0),
        alpha: s.real("alpha", 1.0),
        beta: s.real("beta", 0.5),
    }
}

/// Layer and instance normalisation use its training form, which takes the statistics from the batch.
fn fused_batch_norm(s: &Site) -> Lowered {
    let (format, epsilon, is_training) =
        (Format::of(s), s.real("epsilon", 1e-4), s.flag("is_training", true));
    let momentum = 1.0 - s.real("exponential_avg_factor", 1.0);
    let lowered = op(move |cx, c| {
        let order = format.order(c.view(0)?.rank());
        let (x, scale, offset) = (c.view(0)?.in_order(cx, &order)?, c.tensor(1)?, c.tensor(2)?);
        let mut statistics = [c.tensor(3)?, c.tensor(4)?];
        let mut running = statistics.clone();
        if is_training {
            let mean_of =
                |x: &Tensor| reduce(cx, Reduction::Mean, x, &plain_order(x.rank().saturating_sub(1)), false);
            let mean = mean_of(&x)?;
            let variance = mean_of(&unary(cx, Unary::Square, &binary(cx, Binary::Sub, &x, &mean)?)?)?;
            let count = (x.len() / mean.len().max(1)) as f64;
            statistics = [mean, variance];
            for ((running, new), correction) in
                running.iter_mut().zip(&statistics).zip([1.0, count / (count - 1.0).max(1.0)])
            {
                let new = with_scalar(cx, Binary::Mul, new, correction * (1.0 - momentum))?;
                *running = if momentum == 0.0 {
                    new
                } else {
                    binary(cx, Binary::Add, &new, &with_scalar(cx, Binary::Mul, running, momentum)?)?
                };
            }
        }
        let ([mean, variance], [running_mean, running_variance]) = (&statistics, running);
        Ok([
            View::new(normalize_channels(cx, &x, [mean, variance, &scale, &offset], epsilon)?, &order),
            running_mean.into(),
            running_variance.into(),
        ])
    });
    lowered.typed([s.input(0), s.input(1), s.input(1)])
}

/// Each window's pixels, side by side in the channels.
fn extract_patches(s: &Site) -> Lowered {
    let (Windowed { format, sliding, .. }, sizes) =
        (Windowed::of(s, 2), s.sizes("ksizes").unwrap_or_default());
    op(move |cx, c| patches(cx, &c.tensor(0)?, format.spatial(&sizes), &sliding))
}
