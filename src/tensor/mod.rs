//! What a tensor is: a shape over typed, pooled storage that may not have been computed yet.

mod block;
mod dtype;
mod identity;
mod pool;
pub mod process;
mod value;
mod weights;

use std::sync::Arc;

pub use dtype::DType;
pub(crate) use dtype::{with_element, with_number, with_primitive, with_type};
pub use identity::{Identity, Real};
pub use pool::{Buffer, Charge, Pool, Usage, return_freed_weights};
pub use value::Value;
pub use weights::{Holding, Recipe, Undo};

use crate::error::{Result, bail, ensure};

pub type Shape = smallvec::SmallVec<[usize; 6]>;

pub const MAX_RANK: usize = 32;
/// Indices are int32, so no tensor may have more elements than that can address.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;

/// The number of elements. Once a shape has passed this, no product of its sizes can overflow.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, Shape, "rank {} is above the limit of {MAX_RANK}", shape.len());
    let nonzero = shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size.max(1)));
    match nonzero {
        Some(..=MAX_ELEMENTS) => Ok(shape.iter().product()),
        _ => bail!(OutOfMemory, "shape {shape:?} is above the limit of {MAX_ELEMENTS} elements"),
    }
}

pub struct Tensor {
    shape: Shape,
    value: Arc<Value>,
}

/// The derived one would copy the shape size by size.
impl Clone for Tensor {
    fn clone(&self) -> Self {
        Self { shape: Shape::from_slice(&self.shape), value: self.value.clone() }
    }
}

impl Tensor {
    pub fn new(shape: Shape, value: Arc<Value>) -> Result<Self> {
        let len = value.len();
        ensure!(element_count(&shape)? == len, Shape, "shape {shape:?} does not fit {len} values");
        Ok(Self { shape, value })
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn len(&self) -> usize {
        self.value.len()
    }

    pub fn is_empty(&self) -> bool {
        self.value.is_empty()
    }

    pub fn dtype(&self) -> DType {
        self.value.dtype()
    }

    pub fn value(&self) -> &Arc<Value> {
        &self.value
    }

    /// Swaps the storage for another of the same length.
    pub fn set_value(&mut self, value: Arc<Value>) {
        assert_eq!(value.len(), self.len());
        self.value = value;
    }

    pub fn into_value(self) -> Arc<Value> {
        self.value
    }

    /// The same storage under another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Self::new(Shape::from_slice(shape), self.value.clone())
    }

    /// The sizes of a tensor that must have rank `N`; `role` names it in the error.
    pub fn dims<const N: usize>(&self, role: &str) -> Result<[usize; N]> {
        match self.shape().try_into() {
            Ok(dims) => Ok(dims),
            Err(_) => bail!(Shape, "{role} must have rank {N}, but has shape {:?}", self.shape),
        }
    }

    /// The element counts before, along and after an axis.
    pub fn around(&self, axis: usize) -> Result<[usize; 3]> {
        ensure!(axis < self.rank(), InvalidArgument, "shape {:?} has no axis {axis}", self.shape);
        Ok([self.shape[..axis].iter().product(), self.shape[axis], self.shape[axis + 1..].iter().product()])
    }
}
