//! Tensors whose axes may be stored in another order than the model sees them in.
//!
//! Ops are channels-last and many models are not. A transposition here only notes the new order, and ops that
//! do not care about it pass it on, so data moves only where the order shows.

use crate::error::{Result, bail, ensure};
use crate::ops::Context;
use crate::ops::view::{transpose, transpose_once};
use crate::tensor::{DType, Shape, Tensor, element_count};

#[derive(Clone)]
pub struct View {
    stored: Tensor,
    /// Which of the model's axes each stored axis is.
    order: Shape,
}

pub fn plain_order(rank: usize) -> Shape {
    const AXES: [usize; 6] = [0, 1, 2, 3, 4, 5];
    AXES.get(..rank).map_or_else(|| (0..rank).collect(), Shape::from_slice)
}

/// The order that takes `[batch, channels, ..]` to `[batch, .., channels]`.
pub fn channels_last(rank: usize) -> Shape {
    axis_last(rank, 1)
}

pub fn axis_last(rank: usize, axis: usize) -> Shape {
    (0..rank).filter(|&other| other != axis).chain((axis < rank).then_some(axis)).collect()
}

impl From<Tensor> for View {
    fn from(stored: Tensor) -> Self {
        Self { order: plain_order(stored.rank()), stored }
    }
}

impl View {
    pub fn new(stored: Tensor, order: &[usize]) -> Self {
        assert_eq!(stored.rank(), order.len());
        Self { stored, order: Shape::from_slice(order) }
    }

    pub fn stored(&self) -> &Tensor {
        &self.stored
    }

    pub fn order(&self) -> &[usize] {
        &self.order
    }

    pub fn rank(&self) -> usize {
        self.order.len()
    }

    pub fn dtype(&self) -> DType {
        self.stored.dtype()
    }

    /// `shape` is the stored one.
    pub fn is_laid_out(&self, dtype: DType, shape: &[usize], order: &[usize]) -> bool {
        self.stored.shape() == shape && self.order() == order && self.dtype() == dtype
    }

    pub fn shape(&self) -> Shape {
        if self.order.is_sorted() {
            return Shape::from_slice(self.stored.shape());
        }
        (0..self.rank()).map(|axis| self.stored.shape()[self.stored_axis(axis)]).collect()
    }

    /// One of the model's axes, which counts from the end if it is negative.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        resolve_axis(axis, self.rank())
    }

    pub fn stored_axis(&self, axis: usize) -> usize {
        self.order.iter().position(|&own| own == axis).expect("an axis below the rank")
    }

    /// Reorders a list that has an item for each of the model's axes.
    pub fn to_stored<T: Copy>(&self, items: &[T]) -> Result<Vec<T>> {
        let shape = self.shape();
        ensure!(
            items.len() == self.rank(),
            Shape,
            "{} values do not suit the axes of shape {shape:?}",
            items.len()
        );
        Ok(self.order.iter().map(|&axis| items[axis]).collect())
    }

    /// The result of an op that keeps every axis in its place.
    pub fn map(&self, op: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(Self::new(op(&self.stored)?, &self.order))
    }

    /// Axis `i` of the result is axis `axes[i]` of this.
    pub fn transposed(&self, axes: &[usize]) -> Result<Self> {
        let order: Option<Shape> =
            self.order.iter().map(|own| axes.iter().position(|axis| axis == own)).collect();
        match order.filter(|_| axes.len() == self.rank()) {
            Some(order) => Ok(Self { stored: self.stored.clone(), order }),
            None => bail!(InvalidArgument, "{axes:?} does not reorder the axes of shape {:?}", self.shape()),
        }
    }

    /// Drops axes of size 1.
    pub fn squeezed(&self, axes: &[usize]) -> Result<Self> {
        let shape = self.shape();
        ensure!(
            axes.iter().all(|&axis| shape[axis] == 1),
            Shape,
            "axes {axes:?} of shape {shape:?} are not all 1"
        );
        let kept = || self.order.iter().filter(|axis| !axes.contains(axis));
        let order = kept().map(|axis| kept().filter(|other| *other < axis).count()).collect();
        Ok(Self { stored: self.stored.reshape(&kept().map(|&axis| shape[axis]).collect::<Shape>())?, order })
    }

    /// The same elements under another shape. Data moves only if axes that are merged or split lie apart, and
    /// then the others keep their order: an image that is flattened to tokens stays channels last.
    pub fn reshaped(&self, cx: &dyn Context, new: &[usize]) -> Result<Self> {
        let old = self.shape();
        if self.order.is_sorted() || self.stored.is_empty() || element_count(new)? != self.stored.len() {
            return Ok(self.plain(cx)?.reshape(new)?.into());
        }
        let real_axes =
            |shape: &[usize]| (0..shape.len()).filter(|&axis| shape[axis] > 1).collect::<Shape>().into_iter();
        let (mut sides, mut blocks) = ([real_axes(&old), real_axes(new)], Vec::new());
        // A block is the fewest old and new axes that hold the same elements.
        while sides[0].len() > 0 {
            let (mut block, mut counts) = ([Shape::new(), Shape::new()], [1, 1]);
            while block[0].is_empty() || counts[0] != counts[1] {
                let side = usize::from(counts[1] < counts[0]);
                let axis = sides[side].next().expect("both shapes hold as many elements");
                counts[side] *= [&old[..], new][side][axis];
                block[side].push(axis);
            }
            blocks.push(block);
        }
        if blocks.is_sorted_by_key(|[axes, _]| axes.iter().map(|&axis| self.stored_axis(axis)).max()) {
            return Ok(self.plain(cx)?.reshape(new)?.into());
        }
        blocks.sort_by_key(|[axes, _]| axes.iter().map(|&axis| self.stored_axis(axis)).max());
        let [from, to] = [(0, &old[..]), (1, new)].map(|(side, shape)| {
            let ones = (0..shape.len()).filter(|&axis| shape[axis] == 1);
            ones.chain(blocks.iter().flat_map(|block| block[side].clone())).collect::<Shape>()
        });
        Ok(Self::new(
            self.in_order(cx, &from)?.reshape(&to.iter().map(|&axis| new[axis]).collect::<Shape>())?,
            &to,
        ))
    }

    /// The data with its axes in the given order.
    pub fn in_order(&self, cx: &dyn Context, order: &[usize]) -> Result<Tensor> {
        if order == &self.order[..] {
            return Ok(self.stored.clone());
        }
        ensure!(
            order.len() == self.rank(),
            Shape,
            "shape {:?} does not have rank {}",
            self.shape(),
            order.len()
        );
        let (x, axes) = (&self.stored, order.iter().map(|&axis| self.stored_axis(axis)).collect::<Shape>());
        let shape: Shape = axes.iter().map(|&axis| x.shape()[axis]).collect();
        if x.is_empty() || axes.iter().filter(|&&axis| x.shape()[axis] > 1).is_sorted() {
            return x.reshape(&shape);
        }
        if cx.is_given(x) { transpose_once(cx, x, &axes) } else { transpose(cx, x, &axes) }
    }

    pub fn plain(&self, cx: &dyn Context) -> Result<Tensor> {
        if self.order.is_sorted() {
            return Ok(self.stored.clone());
        }
        self.in_order(cx, &plain_order(self.rank()))
    }

    /// The result of an op that needs the axes in the given order, and keeps them in their places.
    pub fn map_in(
        &self,
        cx: &dyn Context,
        order: &[usize],
        op: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Self> {
        Ok(Self::new(op(&self.in_order(cx, order)?)?, order))
    }

    /// The result of an op that works along the last axis, applied along this one.
    pub fn map_along(
        &self,
        cx: &dyn Context,
        axis: usize,
        op: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Self> {
        let order: Shape = self.order.iter().copied().filter(|&own| own != axis).chain([axis]).collect();
        self.map_in(cx, &order, op)
    }

    /// Adds axes of size 1 in front.
    fn with_rank(&self, rank: usize) -> Result<Self> {
        let added = rank - self.rank();
        let shape: Shape = std::iter::repeat_n(1, added).chain(self.stored.shape().iter().copied()).collect();
        let order = (0..added).chain(self.order.iter().map(|axis| axis + added)).collect();
        Ok(Self { stored: self.stored.reshape(&shape)?, order })
    }
}

pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let count = rank as i64;
    ensure!((-count..count).contains(&axis), InvalidArgument, "a tensor of rank {rank} has no axis {axis}");
    Ok(axis.rem_euclid(count) as usize)
}

/// Brings operands into one rank and one order: that of the largest, which then need not move.
pub fn align(cx: &dyn Context, views: &[&View]) -> Result<(Vec<Tensor>, Shape)> {
    let rank = views.iter().map(|view| view.rank()).max().unwrap_or(0);
    if views.iter().all(|view| view.order.is_sorted()) {
        return Ok((views.iter().map(|view| view.stored.clone()).collect(), plain_order(rank)));
    }
    let views = views.iter().map(|view| view.with_rank(rank)).collect::<Result<Vec<_>>>()?;
    let leader =
        views.iter().max_by_key(|view| (view.stored.len(), !view.order.is_sorted())).expect("not all sorted");
    Ok((
        views.iter().map(|view| view.in_order(cx, &leader.order)).collect::<Result<_>>()?,
        leader.order.clone(),
    ))
}
