//! Ops that copy out a strided view of their input.

use std::sync::Arc;

use super::pad::pad;
use super::pointwise::broadcast_shapes;
use super::prelude::*;
use crate::kernels::layout::{Layout, Strides, dense_strides};
use crate::tensor::{Buffer, Undo, element_count, with_element};

fn view(cx: &dyn Context, x: &Tensor, shape: &[usize], layout: impl FnOnce() -> Layout) -> Result<Tensor> {
    let len = element_count(shape)?;
    let layout = layout();
    if len == x.len() && layout.is_dense() {
        return x.reshape(shape);
    }
    cx.apply(Strided(layout), &[x], shape, x.dtype())
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Strided(pub Layout);

impl Op for Strided {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        with_element!(out.dtype, T => self.0.copy::<T>(cpu, inputs[0].of(), out.of()));
        Ok(())
    }
}

/// Along each axis, `sizes` elements from `begins` on, `steps` apart.
pub fn strided_slice(
    cx: &dyn Context,
    x: &Tensor,
    begins: &[isize],
    sizes: &[usize],
    steps: &[isize],
) -> Result<Tensor> {
    let fits = |axis: usize| {
        let last = begins[axis] + (sizes[axis] as isize - 1) * steps[axis];
        sizes[axis] == 0 || [begins[axis], last].iter().all(|at| (0..x.shape()[axis] as isize).contains(at))
    };
    ensure!(
        [begins.len(), sizes.len(), steps.len()] == [x.rank(); 3] && (0..x.rank()).all(fits),
        Shape,
        "shape {:?} has no slice of size {sizes:?} at {begins:?} with steps {steps:?}",
        x.shape()
    );
    view(cx, x, sizes, || {
        let (mut offset, mut strides) = (0, dense_strides(x.shape()));
        for axis in (0..x.rank()).filter(|&axis| sizes[axis] > 0) {
            offset += begins[axis] * strides[axis];
            strides[axis] *= steps[axis];
        }
        Layout::new(offset, sizes, &strides)
    })
}

pub fn slice(cx: &dyn Context, x: &Tensor, begins: &[isize], sizes: &[usize]) -> Result<Tensor> {
    strided_slice(cx, x, begins, sizes, &Strides::from_elem(1, x.rank()))
}

/// The stretches of `len` along the last axis that start `hop` apart, on a new axis before it.
pub fn frames(cx: &dyn Context, x: &Tensor, len: usize, hop: usize) -> Result<Tensor> {
    let last = x.rank().saturating_sub(1);
    let [rows, samples, _] = x.around(last)?;
    let fits = (1..=samples).contains(&len) && hop > 0;
    ensure!(fits, Shape, "{samples} samples have no frames of {len} that are {hop} apart");
    let count = (samples - len) / hop + 1;
    let layout = || Layout::new(0, &[rows, count, len], &[samples as isize, hop as isize, 1]);
    view(cx, x, &[&x.shape()[..last], &[count, len]].concat(), layout)
}

pub fn reverse(cx: &dyn Context, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let (mut begins, mut steps) = (vec![0; x.rank()], vec![1; x.rank()]);
    for &axis in axes {
        let [_, len, _] = x.around(axis)?;
        (begins[axis], steps[axis]) = (len as isize - 1, -1);
    }
    strided_slice(cx, x, &begins, x.shape(), &steps)
}

/// Axis `i` of the result is axis `order[i]` of the input.
pub fn transpose(cx: &dyn Context, x: &Tensor, order: &[usize]) -> Result<Tensor> {
    let is_permutation = order.len() == x.rank() && (0..x.rank()).all(|axis| order.contains(&axis));
    ensure!(is_permutation, InvalidArgument, "{order:?} does not reorder the axes of shape {:?}", x.shape());
    let (shape, layout) = permuted(x.shape(), order);
    view(cx, x, &shape, || layout)
}

pub(super) fn permuted(shape: &[usize], order: &[usize]) -> (Shape, Layout) {
    let strides = dense_strides(shape);
    let (shape, strides): (Shape, Strides) = order.iter().map(|&axis| (shape[axis], strides[axis])).unzip();
    let layout = Layout::new(0, &shape, &strides);
    (shape, layout)
}

/// [`transpose`] for what may be a weight, which the next run will want in the same order. `order` must be valid.
pub fn transpose_once(cx: &dyn Context, x: &Tensor, order: &[usize]) -> Result<Tensor> {
    let shape: Shape = order.iter().map(|&axis| x.shape()[axis]).collect();
    cx.derive(Transpose { from: x.shape().into(), order: order.into() }, x, &shape, x.dtype())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Transpose {
    from: Shape,
    order: Shape,
}

impl Op for Transpose {
    fn run(&self, work: Work) -> Result<()> {
        Strided(permuted(&self.from, &self.order).1).run(work)
    }

    fn reversal(self: Arc<Self>) -> Option<Arc<dyn Undo>> {
        Some(self)
    }
}

impl Undo for Transpose {
    fn undo(&self, form: &Buffer, source: &mut Buffer) {
        let mut back: Shape = (0..self.order.len()).collect();
        back.sort_by_key(|&axis| self.order[axis]);
        let (_, layout) = permuted(&permuted(&self.from, &self.order).0, &back);
        with_element!(form.dtype(), T => layout.read::<T, T>(form.of(), 0, source.of_mut(), |x| x));
    }
}

/// The elements of a weight from number `first` on, as many as fill `shape`. They are kept with it.
pub fn stretch_once(cx: &dyn Context, x: &Tensor, first: usize, shape: &[usize]) -> Result<Tensor> {
    let len = element_count(shape)?;
    ensure!(first + len <= x.len(), Shape, "shape {:?} has no part of shape {shape:?} at {first}", x.shape());
    if len == x.len() {
        return x.reshape(shape);
    }
    cx.derive(Strided(Layout::new(first as isize, &[len], &[1])), x, shape, x.dtype())
}

pub fn broadcast(cx: &dyn Context, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    if x.shape() == shape {
        return Ok(x.clone());
    }
    let fits = broadcast_shapes(x.shape(), shape)?[..] == *shape;
    ensure!(fits, Shape, "shape {:?} does not broadcast to {shape:?}", x.shape());
    view(cx, x, shape, || Layout::broadcast(x.shape(), shape))
}

pub fn tile(cx: &dyn Context, x: &Tensor, repeats: &[usize]) -> Result<Tensor> {
    ensure!(repeats.len() == x.rank(), Shape, "cannot repeat shape {:?} {repeats:?} times", x.shape());
    let axes = || x.shape().iter().zip(repeats);
    let shape: Shape = axes().map(|(size, times)| size * times).collect();
    if shape.contains(&0) {
        return cx.constant::<u8>(&shape, x.dtype(), &[]);
    }
    let from: Shape = axes().flat_map(|(&size, _)| [1, size]).collect();
    let to: Shape = axes().flat_map(|(&size, &times)| [times, size]).collect();
    view(cx, x, &shape, || Layout::broadcast(&from, &to))
}

pub fn depth_to_space(cx: &dyn Context, x: &Tensor, block: usize) -> Result<Tensor> {
    let [batch, height, width, depth] = x.dims("the input")?;
    let divides = block > 0 && depth % (block * block) == 0;
    ensure!(divides, Shape, "the depth of shape {:?} is not made of {block} by {block} blocks", x.shape());
    let depth = depth / (block * block);
    let blocks = x.reshape(&[batch, height, width, block, block, depth])?;
    transpose(cx, &blocks, &[0, 1, 3, 2, 4, 5])?.reshape(&[batch, height * block, width * block, depth])
}

fn check_blocks(x: &Tensor, blocks: &[usize], margins: &[[usize; 2]]) -> Result<usize> {
    let fits = blocks.len() < x.rank() && margins.len() == blocks.len() && !blocks.contains(&0);
    ensure!(fits, Shape, "blocks {blocks:?} and margins {margins:?} do not suit shape {:?}", x.shape());
    element_count(blocks)
}

/// The order that takes `[batch, size, block, size, block, ..]` to `[block, block, batch, size, size, ..]`.
fn blocks_first(spatial: usize, rank: usize) -> Shape {
    let (blocks, sizes) = ((0..spatial).map(|axis| 2 * axis + 2), (0..spatial).map(|axis| 2 * axis + 1));
    blocks.chain([0]).chain(sizes).chain(2 * spatial + 1..rank).collect()
}

pub fn space_to_batch(
    cx: &dyn Context,
    x: &Tensor,
    blocks: &[usize],
    paddings: &[[usize; 2]],
) -> Result<Tensor> {
    let block_count = check_blocks(x, blocks, paddings)?;
    let mut amounts = vec![[0, 0]; x.rank()];
    amounts[1..=blocks.len()].copy_from_slice(paddings);
    let padded = pad(cx, x, &amounts, 0.0)?;
    let mut shape = Shape::from(padded.shape());
    let mut split = Shape::from(&shape[..1]);
    for (size, &block) in shape[1..].iter_mut().zip(blocks) {
        ensure!(*size % block == 0, Shape, "blocks {blocks:?} do not divide shape {:?}", padded.shape());
        *size /= block;
        split.extend([*size, block]);
    }
    split.extend_from_slice(&shape[blocks.len() + 1..]);
    shape[0] *= block_count;
    transpose(cx, &padded.reshape(&split)?, &blocks_first(blocks.len(), split.len()))?.reshape(&shape)
}

pub fn batch_to_space(
    cx: &dyn Context,
    x: &Tensor,
    blocks: &[usize],
    crops: &[[usize; 2]],
) -> Result<Tensor> {
    let block_count = check_blocks(x, blocks, crops)?;
    let mut shape = Shape::from(x.shape());
    ensure!(shape[0] % block_count == 0, Shape, "blocks {blocks:?} do not divide the batch of {shape:?}");
    shape[0] /= block_count;
    let split = x.reshape(&[blocks, &shape].concat())?;
    let mut order = Shape::from_elem(0, split.rank());
    for (from, to) in blocks_first(blocks.len(), split.rank()).into_iter().enumerate() {
        order[to] = from;
    }
    let (mut begins, mut sizes) = (vec![0; x.rank()], shape.clone());
    for (axis, (block, &[before, after])) in (1..).zip(blocks.iter().zip(crops)) {
        shape[axis] *= block;
        ensure!(before + after <= shape[axis], Shape, "crops {crops:?} exceed shape {:?}", x.shape());
        (begins[axis], sizes[axis]) = (before as isize, shape[axis] - before - after);
    }
    slice(cx, &transpose(cx, &split, &order)?.reshape(&shape)?, &begins, &sizes)
}
