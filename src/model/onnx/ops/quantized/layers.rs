//! The convolutions and products that take integers.

use super::super::contrib_attention::with_projection;
use super::super::network::Convolution;
use super::super::prelude::*;
use super::convert::fitted;
use super::products::{Bias, Offset, Product, keeping_shape};
use crate::model::common::movement::narrow;
use crate::model::common::quantized::{Quantized, Scaling, zero_point};
use crate::model::item::Item;
use crate::ops::quantized::convert::quantize_to_fit;
use crate::ops::quantized::layer::{self, Side, Stack};

pub const OPS: &[TableLine] = &[
    ("MatMulInteger", |_| sums(Product::MatMul)),
    ("ConvInteger", |s| sums(Product::Conv(Convolution::of(s)))),
    ("QLinearMatMul", |s| requantized(s, Product::MatMul)),
    ("QLinearConv", |s| requantized(s, Product::Conv(Convolution::of(s)))),
    ("com.microsoft.QGemm", gemm),
    ("com.microsoft.MatMulIntegerToFloat", |s| {
        op(|_, c| to_floats(c, &Quantized::of(c, [0, 2, 4], -2)?, [1, 3, 5], 6)).typed([s.input(2)])
    }),
    ("com.microsoft.DynamicQuantizeMatMul", |_| {
        op(|cx, c| to_floats(c, &fitted(cx, c.view(0)?)?, [1, 2, 3], 4))
    }),
    ("com.microsoft.QAttention", |s| with_projection(s, project).typed([s.input(2); 2])),
];

fn project(c: &mut Call) -> Result<View> {
    let all = to_floats(c, &Quantized::of(c, [0, 3, 6], -2)?, [1, 4, 7], 2)?;
    let input = |index: usize| c.args.get(index).cloned().unwrap_or_default();
    c.args = vec![Item::Nothing, Item::Nothing, Item::Nothing, input(5), input(8)];
    Ok(all)
}

fn sums(product: Product) -> Lowered {
    let lowered = op(move |cx, c| {
        let (left, right) = (c.view(0)?, c.view(1)?);
        let zeros = [zero_point(c, 2, left.dtype())?, zero_point(c, 3, right.dtype())?];
        product.sums(
            cx,
            [Offset { values: left, zero: &zeros[0] }, Offset { values: right, zero: &zeros[1] }],
            None,
        )
    });
    lowered.typed([DType::I32])
}

fn requantized(s: &Site, product: Product) -> Lowered {
    let dtype = s.input(7).unwrap_or(DType::U8);
    let lowered = op(move |cx, c| {
        let [left_axis, right_axis] = product.axes();
        let sides = [&Quantized::of(c, [0, 1, 2], left_axis)?, &Quantized::of(c, [3, 4, 5], right_axis)?];
        let bias = c.optional(8, Call::tensor)?.map(Bias::Whole);
        product.scaled(cx, sides, 1.0, bias, Some(&Scaling::single(c, 6, dtype)?))
    });
    lowered.typed([dtype])
}

fn gemm(s: &Site) -> Lowered {
    let (flags, alpha) = (["transA", "transB"].map(|name| s.flag(name, false)), s.real("alpha", 1.0));
    let dtype = s.input(7).map(|_| s.input(8).or(s.input(0)).unwrap_or(DType::U8));
    let lowered = op(move |cx, c| {
        let side = |which: usize| {
            let (first, axis) = (3 * which, i64::from(flags[which] != (which == 1)));
            let side = Quantized::of(c, [first, first + 1, first + 2], axis)?;
            side.transposed(cx, if flags[which] { &[1, 0] } else { &[0, 1] })
        };
        let bias = c.optional(6, Call::tensor)?.map(Bias::Whole);
        let target = dtype.map(|dtype| Scaling::single(c, 7, dtype)).transpose()?;
        Product::MatMul.scaled(cx, [&side(0)?, &side(1)?], alpha, bias, target.as_ref())
    });
    lowered.typed([dtype.unwrap_or(DType::F32)])
}

/// `right` is the numbers of its three inputs.
fn to_floats(c: &Call, left: &Quantized, right: [usize; 3], bias: usize) -> Result<View> {
    let bias = c.optional(bias, Call::tensor)?.map(Bias::Float);
    Product::MatMul.scaled(c.cx, [left, &Quantized::of(c, right, -1)?], 1.0, bias, None)
}

/// One direction's matrix of a quantised recurrent layer.
pub struct RecurrentMatrix {
    /// `[directions, depth, columns]`.
    all: Tensor,
    direction: usize,
    scale: Tensor,
    zero: Tensor,
}

impl RecurrentMatrix {
    /// From the inputs with these numbers: the weights, the scales and the zero points.
    pub fn of(c: &Call, [values, scale, zero]: [usize; 3], direction: usize) -> Result<Self> {
        let all = c.tensor(values)?;
        let [directions, _, columns] = all.dims("the weights")?;
        let own = |index: usize| {
            let numbers = c.view(index)?;
            let fits = [&[directions][..], &[directions, columns]].contains(&&numbers.shape()[..]);
            ensure!(
                fits,
                Shape,
                "input {index} of shape {:?} does not suit weights of shape {:?}",
                numbers.shape(),
                all.shape()
            );
            let own = narrow(c.cx, numbers, 0, direction, 1)?.plain(c.cx)?;
            own.reshape(&own.shape()[1..])
        };
        Ok(Self { scale: own(scale)?, zero: own(zero)?, all, direction })
    }

    /// Quantises `x` to its own range first.
    pub fn multiply(&self, cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
        let [values, scale, zero] = quantize_to_fit(cx, x)?;
        let unit = binary(cx, Binary::Mul, &scale, &self.scale)?;
        let sides = [Side { values: &values, zero: &zero }, Side { values: &self.all, zero: &self.zero }];
        let sums = float(cx, &layer::product(cx, sides, Stack::Only(self.direction), None)?)?;
        keeping_shape(cx, Binary::Mul, &sums.into(), &unit)?.plain(cx)
    }
}
