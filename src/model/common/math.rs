//! Arithmetic, reductions and products.

use crate::error::{Result, bail, ensure};
use crate::kernels::math::{Binary, Unary};
use crate::model::call::{Call, size};
use crate::model::lowering::{Lowered, Site, op};
use crate::model::view::{View, align, plain_order};
use crate::ops::cast::cast;
use crate::ops::compare::{self, Comparison, Logic, Predicate};
use crate::ops::create::fill;
use crate::ops::elementwise::{binary, clamp, unary, with_scalar};
use crate::ops::integer::{Bitwise, bitwise};
use crate::ops::reduce::{self, Reduction};
use crate::ops::{Context, matmul as products, normalize};
use crate::tensor::{DType, Shape, Tensor};

/// An elementwise op on one input.
pub fn map(function: impl Fn(&dyn Context, &Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Lowered {
    op(move |cx, c| c.view(0)?.map(|x| function(cx, x)))
}

/// An elementwise op on `N` inputs, which broadcast.
pub fn zip<const N: usize>(
    function: impl Fn(&dyn Context, &[Tensor; N]) -> Result<Tensor> + Send + Sync + 'static,
) -> Lowered {
    op(move |cx, c| {
        let (operands, order) = align(cx, &c.views(0..N)?)?;
        Ok(View::new(function(cx, operands.first_chunk().expect("one for each view"))?, &order))
    })
}

pub fn unary_op(function: Unary) -> Lowered {
    map(move |cx, x| unary(cx, function, x))
}

pub fn binary_op(function: Binary) -> Lowered {
    zip(move |cx, [a, b]| binary(cx, function, a, b))
}

pub fn logic_op(logic: Logic) -> Lowered {
    zip(move |cx, [a, b]| compare::logical(cx, logic, a, b))
}

pub fn predicate_op(predicate: Predicate) -> Lowered {
    map(move |cx, x| compare::test(cx, predicate, x)).typed([DType::Bool])
}

pub fn bitwise_op(kind: Bitwise) -> Lowered {
    zip(move |cx, [a, b]| bitwise(cx, kind, a, b))
}

pub fn comparison_op(comparison: Comparison) -> Lowered {
    zip(move |cx, [a, b]| compare::compare(cx, comparison, a, b)).typed([DType::Bool])
}

pub fn cast_op(dtype: DType) -> Lowered {
    map(move |cx, x| cast(cx, x, dtype)).typed([dtype])
}

pub fn clamp_op(low: f64, high: f64) -> Lowered {
    map(move |cx, x| clamp(cx, x, low, high))
}

pub fn combine(cx: &dyn Context, function: Binary, a: &View, b: &View) -> Result<View> {
    let (operands, order) = align(cx, &[a, b])?;
    Ok(View::new(binary(cx, function, &operands[0], &operands[1])?, &order))
}

pub fn combine_all(cx: &dyn Context, function: Binary, views: &[&View]) -> Result<View> {
    views[1..].iter().try_fold(views[0].clone(), |result, view| combine(cx, function, &result, view))
}

/// A constant of the type that arithmetic on `x` is done in.
pub fn number_like(cx: &dyn Context, x: &Tensor, value: f64) -> Result<Tensor> {
    fill(cx, &[], x.dtype().widened(), value)
}

pub fn sign(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    // TF.js gives 0 for a NaN, and both formats a NaN.
    compare::select(cx, &compare::compare(cx, Comparison::Equal, x, x)?, &unary(cx, Unary::Sign, x)?, x)
}

pub fn softsign(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    binary(cx, Binary::Div, x, &with_scalar(cx, Binary::Add, &unary(cx, Unary::Abs, x)?, 1.0)?)
}

pub fn invert_bits(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    binary(cx, Binary::Sub, &cast(cx, &fill(cx, &[], DType::I32, -1.0)?, x.dtype())?, x)
}

/// Bounds that are single floats make a clamp, which a convolution applies in registers.
pub fn clip(cx: &dyn Context, x: &View, bounds: [Option<&View>; 2]) -> Result<View> {
    let mut range = [f64::NEG_INFINITY, f64::INFINITY];
    for (limit, bound) in range.iter_mut().zip(bounds) {
        match bound.map(View::stored) {
            Some(bound)
                if bound.len() == 1 && bound.rank() <= x.rank() && x.dtype().widened() == DType::F32 =>
            {
                *limit = cx.read(&cast(cx, bound, DType::F32)?)?.of::<f32>()[0].into();
            }
            Some(_) => *limit = f64::NAN,
            None => {}
        }
    }
    if range[0] <= range[1] {
        return x.map(|x| clamp(cx, x, range[0], range[1]));
    }
    let mut steps = [Binary::Maximum, Binary::Minimum].into_iter().zip(bounds);
    steps.try_fold(x.clone(), |x, (function, bound)| {
        bound.map_or(Ok(x.clone()), |bound| combine(cx, function, &x, bound))
    })
}

pub fn axes_of(x: &View, axes: &[i64]) -> Result<Shape> {
    axes.iter().map(|&axis| x.axis(axis)).collect()
}

pub fn reduce(cx: &dyn Context, kind: Reduction, x: &View, axes: &[usize], keep_axes: bool) -> Result<View> {
    let stored: Shape = axes.iter().map(|&axis| x.stored_axis(axis)).collect();
    let result = x.map(|x| {
        if matches!(kind, Reduction::Max | Reduction::Min) && x.is_empty() && x.dtype().is_integer() {
            // The extreme of nothing is the other end of this type, not of the wider one that ops compute in.
            let [low, high] = x.dtype().integer_range();
            return clamp(cx, &reduce::reduce(cx, kind, x, &stored, true)?, low, high);
        }
        if kind != Reduction::Mean || !x.dtype().is_integer() {
            return reduce::reduce(cx, kind, x, &stored, true);
        }
        let sum = reduce::reduce(cx, Reduction::Sum, x, &stored, true)?;
        binary(cx, Binary::TruncateDiv, &sum, &number_like(cx, &sum, (x.len() / sum.len().max(1)) as f64)?)
    })?;
    if keep_axes { Ok(result) } else { result.squeezed(axes) }
}

/// The index of the first largest or smallest value, with the axis kept.
pub fn arg_extreme(cx: &dyn Context, x: &View, axis: usize, largest: bool) -> Result<View> {
    let (axis, mut shape) = (x.stored_axis(axis), Shape::from(x.stored().shape()));
    shape[axis] = 1;
    x.map(|x| reduce::arg_extreme(cx, x, axis, largest)?.reshape(&shape))
}

pub fn softmax(cx: &dyn Context, x: &View, axis: usize) -> Result<View> {
    x.map_along(cx, axis, |x| normalize::softmax(cx, x))
}

pub fn log_softmax(cx: &dyn Context, x: &View, axis: usize) -> Result<View> {
    let shifted = combine(cx, Binary::Sub, x, &reduce(cx, Reduction::Max, x, &[axis], true)?)?;
    let total = reduce(cx, Reduction::Sum, &shifted.map(|x| unary(cx, Unary::Exp, x))?, &[axis], true)?;
    combine(cx, Binary::Sub, &shifted, &total.map(|x| unary(cx, Unary::Log, x))?)
}

/// A side that is stored transposed is multiplied as it is.
pub fn matmul(cx: &dyn Context, sides: [&View; 2], transposed: [bool; 2]) -> Result<Tensor> {
    let [(a, is_a_swapped), (b, is_b_swapped)] = [matrices(cx, sides[0])?, matrices(cx, sides[1])?];
    products::matmul(cx, &a, &b, transposed[0] != is_a_swapped, transposed[1] != is_b_swapped)
}

/// The data of a side of a product, and whether its last two axes are swapped there.
pub fn matrices(cx: &dyn Context, side: &View) -> Result<(Tensor, bool)> {
    let mut order = plain_order(side.rank());
    let is_swapped = side.rank() >= 2 && side.order().last() == Some(&(side.rank() - 2));
    if is_swapped {
        order.swap(side.rank() - 2, side.rank() - 1);
    }
    Ok((side.in_order(cx, &order)?, is_swapped))
}

/// From `start` up to `limit`, `step` apart, in the dtype of `start`. TensorFlow counts the steps in that dtype too,
/// and so finds 100 of 0.01 below 1, where float64 finds 101.
pub fn range(c: &Call, counts_in_own_type: bool) -> Result<Tensor> {
    let (cx, dtype) = (c.cx, c.view(0)?.dtype());
    let [start, limit, step] = [c.real(0)?, c.real(1)?, c.real(2)?];
    ensure!(step != 0.0, InvalidArgument, "the step of a range cannot be 0");
    if !dtype.is_integer() {
        let is_single = counts_in_own_type && dtype != DType::F64;
        let count = if is_single {
            ((limit as f32 - start as f32) / step as f32).into()
        } else {
            (limit - start) / step
        };
        let len = size(count.ceil().max(0.0) as i64)?;
        return crate::ops::create::sequence(cx, len, dtype.widened(), start, step);
    }
    let [start, limit, step] = [c.int(0)?, c.int(1)?, c.int(2)?].map(i128::from);
    ensure!(step != 0, InvalidArgument, "the step of a range of integers must be a whole number");
    let Ok(len) = usize::try_from(((limit - start + step - step.signum()) / step).max(0)) else {
        bail!(OutOfMemory, "a range from {start} to {limit} is too long");
    };
    cx.build(&[len], DType::I64, |out: &mut [i64]| {
        out.iter_mut().zip(0..).for_each(|(out, index)| *out = (start + index * step) as i64);
        Ok(())
    })
}

/// Draws from the standard normal distribution, or uniformly from 0 to 1.
pub fn noise(cx: &dyn Context, shape: &[usize], is_normal: bool) -> Result<Tensor> {
    let normal =
        || (-2.0 * (1.0 - fastrand::f32()).ln()).sqrt() * (std::f32::consts::TAU * fastrand::f32()).cos();
    cx.build(shape, DType::F32, |out| {
        out.fill_with(|| if is_normal { normal() } else { fastrand::f32() });
        Ok(())
    })
}

/// Running sums or products along the axis that the second input names.
pub fn cumulative(s: &Site, kind: Reduction) -> Lowered {
    let (exclusive, reverse) = (s.flag("exclusive", false), s.flag("reverse", false));
    op(move |cx, c| {
        let x = c.view(0)?;
        let axis = x.stored_axis(x.axis(c.int(1)?)?);
        x.map(|x| reduce::scan(cx, kind, x, axis, exclusive, reverse))
    })
}

/// A sum, with a function before it and one after.
pub fn sum_between(
    cx: &dyn Context,
    [before, after]: [Option<Unary>; 2],
    x: &View,
    axes: &[usize],
) -> Result<View> {
    let apply = |function: Option<Unary>, x: &View| {
        function.map_or(Ok(x.clone()), |function| x.map(|x| unary(cx, function, x)))
    };
    apply(after, &reduce(cx, Reduction::Sum, &apply(before, x)?, axes, true)?)
}

/// Batch normalisation of a channels-last tensor, by its mean, variance, scale and offset.
pub fn normalize_channels(
    cx: &dyn Context,
    x: &Tensor,
    statistics: [&Tensor; 4],
    epsilon: f64,
) -> Result<Tensor> {
    let fits = statistics.iter().all(|each| each.rank() == 1) && x.rank() > 0;
    ensure!(fits, Shape, "the statistics do not suit shape {:?}", x.shape());
    let [mean, variance, scale, offset] = statistics;
    normalize::batch_norm(cx, x, [mean, variance], [Some(scale), Some(offset)], epsilon)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Distribution {
    Uniform,
    Normal,
}
