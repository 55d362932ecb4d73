//! Arithmetic with broadcasting. Float work becomes [`Map`] nodes, which fuse.

use bytemuck::Pod;

use super::cast::{cast, map, readable, widen_both};
use super::create::fill;
use super::integer::with_integer;
use super::prelude::*;
use super::{Map, Work, complex, double, integer};
use crate::kernels::layout::Layout;
use crate::kernels::math::{Binary, Unary};

pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *size == other || *size == 1 || other == 1;
        ensure!(fits, Shape, "Operands could not be broadcast together with shapes {a:?} and {b:?}");
        *size = if *size == 1 { other } else { *size };
    }
    Ok(shape)
}

/// Integers stay integers where the function allows it.
pub fn unary(cx: &dyn Context, op: Unary, x: &Tensor) -> Result<Tensor> {
    let dtype = x.dtype().widened();
    let exact = match dtype {
        DType::Complex64 => return complex::unary(cx, op, x),
        DType::F32 | DType::String => None,
        DType::F64 => double::unary(op).map(|function| map(cx, x, dtype, function)),
        _ => {
            with_integer!(dtype, T => integer::unary::<T>(op).map(|function| map(cx, &widen(cx, x)?, dtype, function)))
        }
    };
    exact.unwrap_or_else(|| cx.node(&[&readable(cx, x)?], x.shape(), DType::F32, Work::Map(Map::Unary(op))))
}

pub fn binary(cx: &dyn Context, op: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    fn apply<T: Pod + Send + Sync>(
        cx: &dyn Context,
        a: &Tensor,
        b: &Tensor,
        function: Zipped<T, T>,
    ) -> Result<Tensor> {
        let [left, right] = widen_both(cx, a, b)?;
        let result = zip(cx, &left, &right, left.dtype(), function)?;
        if a.dtype().max(b.dtype()) == DType::Bool { cast(cx, &result, DType::Bool) } else { Ok(result) }
    }
    let exact = match a.dtype().max(b.dtype()).widened() {
        DType::Complex64 => return complex::binary(cx, op, a, b),
        DType::F32 | DType::String => None,
        DType::F64 => double::binary(op).map(|function| apply(cx, a, b, function)),
        dtype => {
            with_integer!(dtype, T => integer::binary::<T>(op).map(|function| apply(cx, a, b, function)))
        }
    };
    exact.unwrap_or_else(|| {
        let shape = broadcast_shapes(a.shape(), b.shape())?;
        cx.node(&[&readable(cx, a)?, &readable(cx, b)?], &shape, DType::F32, Work::Map(Map::Binary(op)))
    })
}

/// [`binary`] with a float constant on the right.
pub fn with_scalar(cx: &dyn Context, op: Binary, x: &Tensor, scalar: f64) -> Result<Tensor> {
    binary(cx, op, x, &cx.scalar(scalar as f32)?)
}

/// Also ReLU and ReLU6. A NaN stays one.
pub fn clamp(cx: &dyn Context, x: &Tensor, low: f64, high: f64) -> Result<Tensor> {
    ensure!(low <= high, InvalidArgument, "the bounds {low} and {high} are not in order");
    let x = widen(cx, x)?;
    if x.dtype() == DType::F32 {
        return cx.node(&[&x], x.shape(), DType::F32, Work::Map(Map::Clamp([low as f32, high as f32])));
    }
    let raised = binary(cx, Binary::Maximum, &x, &fill(cx, &[], x.dtype(), low)?)?;
    binary(cx, Binary::Minimum, &raised, &fill(cx, &[], x.dtype(), high)?)
}

/// A binary function over runs of equal length.
pub(super) type Zipped<T, U> = fn(&[T], &[T], &mut [U]);

/// Makes a [`Zipped`] from a scalar closure.
macro_rules! zipped {
    ($function:expr) => {
        |left, right, out| {
            for (out, (&a, &b)) in out.iter_mut().zip(left.iter().zip(right)) {
                *out = $function(a, b);
            }
        }
    };
}

pub(super) use zipped;

/// How many broadcast elements are gathered at a time.
pub(super) const BLOCK: usize = 256;

/// Applies a binary function with broadcasting, outside fusion.
pub(super) fn zip<T: Pod + Sync, U: Pod + Send>(
    cx: &dyn Context,
    a: &Tensor,
    b: &Tensor,
    dtype: DType,
    function: Zipped<T, U>,
) -> Result<Tensor> {
    let shape = broadcast_shapes(a.shape(), b.shape())?;
    let layouts = broadcast_layouts([a, b], &shape)?;
    cx.defer(&[a, b], &shape, dtype, move |cpu, inputs, out| {
        cpu.threads.for_rows(out.of_mut(), BLOCK, BLOCK, |first, out| {
            let mut blocks = [[T::zeroed(); BLOCK]; 2];
            for (index, out) in (first..).zip(out.chunks_mut(BLOCK)) {
                for ((block, layout), input) in blocks.iter_mut().zip(&layouts).zip(inputs) {
                    layout.read(input.of(), index * BLOCK, &mut block[..out.len()], |x| x);
                }
                function(&blocks[0], &blocks[1], out);
            }
        });
    })
}

pub(super) fn broadcast_layouts<const N: usize>(
    inputs: [&Tensor; N],
    shape: &[usize],
) -> Result<[Layout; N]> {
    crate::tensor::element_count(shape)?;
    Ok(inputs.map(|input| Layout::broadcast(input.shape(), shape)))
}
