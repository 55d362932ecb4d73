//! The ops that JavaScript can call, with their arguments in order.
//!
//! After a change here, `npm run protocol` writes their types to js/core/protocol.ts.

use super::args::{Args, Decode, Members, Outputs};
use crate::error::Result;
use crate::kernels::math::{Binary, Unary};
use crate::kernels::pool::Pooling;
use crate::ops::compare::{Comparison, Logic, Predicate};
use crate::ops::nms::Suppression;
use crate::ops::normalize::LocalResponse;
use crate::ops::pool::Place;
use crate::ops::ragged::Partition;
use crate::ops::reduce::Reduction;
use crate::ops::resize::Resize;
use crate::ops::warp::Border;
use crate::ops::window::Sliding;
use crate::ops::*;
use crate::tensor::{DType, Shape, Tensor};

type Margins = Vec<[usize; 2]>;

pub struct RegisteredOp {
    pub name: &'static str,
    pub call: fn(&dyn Context, &mut Args) -> Result<Outputs>,
    pub arguments: fn() -> Members,
    pub output_count: fn() -> usize,
}

trait IntoOutputs {
    const COUNT: usize;

    fn into_outputs(self) -> Outputs;
}

impl IntoOutputs for Tensor {
    const COUNT: usize = 1;

    fn into_outputs(self) -> Outputs {
        smallvec::smallvec![self]
    }
}

impl IntoOutputs for [Tensor; 2] {
    const COUNT: usize = 2;

    fn into_outputs(self) -> Outputs {
        self.into()
    }
}

/// Goes by the function's type, and never calls it.
fn output_count<R: IntoOutputs>(_: impl Fn(&dyn Context, &mut Args) -> Result<R>) -> usize {
    R::COUNT
}

/// `name(arguments) => call;` registers an op. `[A B] as op: Enum` registers one for each of those variants.
macro_rules! registry {
    (@op $cx:ident $name:ident ($($arg:ident: $type:ty),*) $call:expr) => {
        RegisteredOp {
            name: stringify!($name),
            call: |$cx, args| {
                $(let $arg: $type = args.take()?;)*
                args.finish()?;
                $call.map(IntoOutputs::into_outputs)
            },
            arguments: || vec![$((stringify!($arg), <$type>::typescript())),*],
            output_count: || output_count(|$cx, args| {
                $(let $arg: $type = args.take()?;)*
                $call
            }),
        }
    };
    (
        $cx:ident;
        families { $([$($variant:ident)*] as $op:ident: $enum:ident $shared:tt => $family_call:expr;)* }
        $($name:ident $args:tt => $call:expr;)*
    ) => {
        pub const OPS: &[RegisteredOp] = &[
            $($(registry!(@op $cx $variant $shared {
                let $op = $enum::$variant;
                $family_call
            }),)*)*
            $(registry!(@op $cx $name $args $call),)*
        ];
    };
}

registry! {
    cx;
    families {
        [
            Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Expm1 Floor Log Log1p Neg Reciprocal
            Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Sqrt Square Tan Tanh
        ] as op: Unary (x: Tensor) => queued_views::unary(cx, op, &x);
        [Add Sub Mul Div FloorDiv Mod Pow Maximum Minimum SquaredDifference Atan2 Prelu Step EluGrad]
            as op: Binary (a: Tensor, b: Tensor) => queued_views::binary(cx, op, &a, &b);
        [Equal NotEqual Less LessEqual Greater GreaterEqual]
            as op: Comparison (a: Tensor, b: Tensor) => compare::compare(cx, op, &a, &b);
        [And Or] as op: Logic (a: Tensor, b: Tensor) => compare::logical(cx, op, &a, &b);
        [IsNan IsInf IsFinite IsZero] as op: Predicate (x: Tensor) => compare::test(cx, op, &x);
        [Sum Mean Prod Max Min All Any]
            as op: Reduction (x: Tensor, axes: Shape, keep: bool) => reduce::reduce(cx, op, &x, &axes, keep);
    }

    Cast(x: Tensor, dtype: DType) => cast::cast(cx, &x, dtype);
    Clamp(x: Tensor, low: f64, high: f64) => queued_views::clamp(cx, &x, low, high);
    BitwiseAnd(a: Tensor, b: Tensor) => integer::bitwise(cx, integer::Bitwise::And, &a, &b);
    Select(condition: Tensor, a: Tensor, b: Tensor) => compare::select(cx, &condition, &a, &b);
    Complex(real: Tensor, imaginary: Tensor) => complex::complex(cx, &real, &imaginary);
    Real(x: Tensor) => complex::real(cx, &x);
    Imag(x: Tensor) => complex::imaginary(cx, &x);
    Fft(x: Tensor, inverse: bool) => complex::fft(cx, &x, inverse);

    Fill(shape: Shape, dtype: DType, value: f64) => create::fill(cx, &shape, dtype, value);
    Sequence(len: usize, dtype: DType, start: f64, step: f64) => create::sequence(cx, len, dtype, start, step);
    BroadcastArgs(a: Tensor, b: Tensor) => create::broadcast_args(cx, &a, &b);
    Multinomial(x: Tensor, samples: usize, seed: f64, normalized: bool) =>
        random::multinomial(cx, &x, samples, seed, normalized);

    Slice(x: Tensor, begins: Vec<isize>, sizes: Shape) => view::slice(cx, &x, &begins, &sizes);
    StridedSlice(x: Tensor, begins: Vec<isize>, sizes: Shape, steps: Vec<isize>) =>
        view::strided_slice(cx, &x, &begins, &sizes, &steps);
    Reverse(x: Tensor, axes: Shape) => view::reverse(cx, &x, &axes);
    Transpose(x: Tensor, order: Shape) => queued_views::transpose(cx, &x, &order);
    Tile(x: Tensor, repeats: Shape) => view::tile(cx, &x, &repeats);
    DepthToSpace(x: Tensor, block: usize) => view::depth_to_space(cx, &x, block);
    SpaceToBatch(x: Tensor, blocks: Shape, pads: Margins) => view::space_to_batch(cx, &x, &blocks, &pads);
    BatchToSpace(x: Tensor, blocks: Shape, crops: Margins) => view::batch_to_space(cx, &x, &blocks, &crops);
    Concat(parts: Vec<Tensor>, axis: usize) => queued_views::concat(cx, &parts, axis);
    Stack(parts: Vec<Tensor>, axis: usize) => concat::stack(cx, &parts, axis);
    Pad(x: Tensor, amounts: Margins, value: f64) => queued_views::pad(cx, &x, &amounts, value);
    MirrorPad(x: Tensor, amounts: Margins, symmetric: bool) => pad::mirror_pad(cx, &x, &amounts, symmetric);

    GatherV2(x: Tensor, at: Tensor, axis: usize, batch: usize) => gather::gather(cx, &x, &at, axis, batch);
    GatherNd(x: Tensor, at: Tensor) => gather::gather_nd(cx, &x, &at);
    ScatterNd(at: Tensor, updates: Tensor, shape: Shape) => scatter::scatter_nd(cx, &at, &updates, &shape);
    ScatterUpdate(x: Tensor, at: Tensor, updates: Tensor) => scatter::scatter_update(cx, &x, &at, &updates, None);
    SegmentSum(x: Tensor, ids: Tensor, segments: usize) => scatter::segment_sum(cx, &x, &ids, segments);
    Bincount(x: Tensor, weights: Tensor, bins: usize, binary: bool) =>
        scatter::bincount(cx, &x, &weights, bins, binary);
    RaggedToDense(xs: [Tensor; 2], rows: usize, partitions: Vec<Partition>, sizes: Vec<isize>) =>
        ragged::to_dense(cx, xs.each_ref(), rows, &partitions, &sizes);
    Diag(x: Tensor) => scatter::diagonal(cx, &x);
    OneHot(at: Tensor, depth: usize, dtype: DType, on: f64, off: f64) =>
        scatter::one_hot(cx, &at, depth, dtype, on, off);

    ArgMax(x: Tensor, axis: usize) => reduce::arg_extreme(cx, &x, axis, true);
    ArgMin(x: Tensor, axis: usize) => reduce::arg_extreme(cx, &x, axis, false);
    Cumsum(x: Tensor, axis: usize, exclusive: bool, reverse: bool) =>
        reduce::scan(cx, Reduction::Sum, &x, axis, exclusive, reverse);
    Cumprod(x: Tensor, axis: usize, exclusive: bool, reverse: bool) =>
        reduce::scan(cx, Reduction::Prod, &x, axis, exclusive, reverse);
    TopK(x: Tensor, k: usize) => search::top_k(cx, &x, k);
    SearchSorted(sorted: Tensor, x: Tensor, right: bool) => search::search_sorted(cx, &sorted, &x, right);
    Unique(x: Tensor, axis: usize) => search::unique(cx, &x, axis);
    NonMaxSuppression(boxes: Tensor, scores: Tensor, rule: Suppression) => rule.apply(cx, &boxes, &scores);

    Softmax(x: Tensor) => normalize::softmax(cx, &x);
    BatchNorm(x: Tensor, moments: [Tensor; 2], affine: [Option<Tensor>; 2], epsilon: f64) =>
        normalize::batch_norm(cx, &x, moments.each_ref(), affine.each_ref().map(Option::as_ref), epsilon);
    Lrn(x: Tensor, rule: LocalResponse) => rule.apply(cx, &x);
    LrnGrad(x: Tensor, y: Tensor, dy: Tensor, rule: LocalResponse) => rule.gradient(cx, &x, &y, &dy);

    MatMul(a: Tensor, b: Tensor, flip_a: bool, flip_b: bool) => matmul::matmul(cx, &a, &b, flip_a, flip_b);
    Einsum(xs: Vec<Tensor>, labels: Vec<Vec<usize>>, output: Shape) => einsum::einsum(cx, &xs, &labels, &output);
    Conv(x: Tensor, filter: Tensor, by: Sliding) => conv::conv(cx, &x, &filter, &by);
    GroupedConv(x: Tensor, filter: Tensor, by: Sliding) => grouped_conv::grouped_conv(cx, &x, &filter, &by);
    ConvInputGrad(dy: Tensor, filter: Tensor, input: Shape, by: Sliding) =>
        conv_grad::conv_input_grad(cx, &dy, &filter, &input, &by);
    ConvFilterGrad(x: Tensor, dy: Tensor, filter: Shape, by: Sliding) =>
        conv_grad::conv_filter_grad(cx, &x, &dy, &filter, &by);
    Depthwise(x: Tensor, filter: Tensor, by: Sliding) => depthwise::depthwise(cx, &x, &filter, &by);
    DepthwiseInputGrad(dy: Tensor, filter: Tensor, input: Shape, by: Sliding) =>
        depthwise::depthwise_input_grad(cx, &dy, &filter, &input, &by);
    DepthwiseFilterGrad(x: Tensor, dy: Tensor, filter: Shape, by: Sliding) =>
        depthwise::depthwise_filter_grad(cx, &x, &dy, &filter, &by);

    Pool(kind: Pooling, x: Tensor, sizes: Shape, by: Sliding) => pool::pool(cx, kind, &x, &sizes, &by);
    PoolGrad(kind: Pooling, x: Tensor, dy: Tensor, sizes: Shape, by: Sliding) =>
        pool::pool_grad(cx, kind, &x, &dy, &sizes, &by);
    PoolArgmax(x: Tensor, sizes: Shape, by: Sliding, count_batch: bool) =>
        pool::pool_argmax(cx, &x, &sizes, &by, count_batch);
    Dilate(x: Tensor, filter: Tensor, by: Sliding) => pool::dilate(cx, &x, &filter, &by);
    DilateGrad(of: Place, xs: [Tensor; 3], by: Sliding) => pool::dilate_grad(cx, of, xs.each_ref(), &by);

    Resize(x: Tensor, size: [usize; 2], rule: Resize) => rule.apply(cx, &x, size);
    ResizeGrad(x: Tensor, dy: Tensor, rule: Resize) => rule.gradient(cx, &x, &dy);
    CropAndResize(xs: [Tensor; 3], size: [usize; 2], interpolate: bool, outside: f64) =>
        resize::crop_and_resize(cx, xs.each_ref(), size, interpolate, outside);
    Transform(xs: [Tensor; 2], size: [usize; 2], interpolate: bool, border: Border, fill: f64) =>
        warp::transform(cx, xs.each_ref(), size, interpolate, border, fill);
    Rotate(x: Tensor, radians: f64, center: [f64; 2], fill: Vec<f64>) =>
        warp::rotate(cx, &x, radians, center, &fill);
}
