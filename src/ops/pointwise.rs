//! The loops of elementwise ops that take no part in fusion.

use bytemuck::Pod;

use super::context::Context;
use super::op::{Op, Work};
use crate::error::{Result, ensure};
use crate::kernels::layout::Layout;
use crate::tensor::{DType, Shape, Tensor};

pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *size == other || *size == 1 || other == 1;
        ensure!(fits, Shape, "Operands could not be broadcast together with shapes {a:?} and {b:?}");
        *size = if *size == 1 { other } else { *size };
    }
    Ok(shape)
}

/// Submits an op on two inputs, which broadcast.
pub fn apply_to_pair(cx: &dyn Context, op: impl Op, [a, b]: [&Tensor; 2], dtype: DType) -> Result<Tensor> {
    cx.apply(op, &[a, b], &broadcast_shapes(a.shape(), b.shape())?, dtype)
}

pub fn map_elements<T: Pod + Sync, U: Pod + Send>(
    Work { cpu, inputs, out, .. }: Work,
    function: impl Fn(T) -> U + Sync,
) -> Result<()> {
    cpu.threads.for_rows(out.of(), 64, 32, |line, out| {
        out.iter_mut().zip(&inputs[0].of()[line * 64..]).for_each(|(out, &x)| *out = function(x));
    });
    Ok(())
}

/// A binary function over runs of equal length.
pub type Zipped<T, U> = fn(&[T], &[T], &mut [U]);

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
pub const BLOCK: usize = 256;

pub fn zip_elements<T: Pod + Sync, U: Pod + Send>(
    Work { cpu, inputs, out, .. }: Work,
    function: Zipped<T, U>,
) -> Result<()> {
    let layouts = [0, 1].map(|at| Layout::broadcast(inputs[at].shape, out.shape));
    cpu.threads.for_rows(out.of(), BLOCK, BLOCK, |first, out| {
        let mut blocks = [[T::zeroed(); BLOCK]; 2];
        for (index, out) in (first..).zip(out.chunks_mut(BLOCK)) {
            for ((block, layout), input) in blocks.iter_mut().zip(&layouts).zip(inputs) {
                layout.read(input.of(), index * BLOCK, &mut block[..out.len()], |x| x);
            }
            function(&blocks[0], &blocks[1], out);
        }
    });
    Ok(())
}
