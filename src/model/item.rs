//! What flows along the edges of a graph.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::view::View;
use crate::error::{Result, ensure};
use crate::ops::Context;
use crate::tensor::{Charge, DType, Shape, Tensor};

#[derive(Clone, Default)]
pub enum Item {
    Tensor(Arc<View>),
    List(Arc<List>),
    Resource(Arc<Resource>),
    /// On the side of a `Switch` that was not taken. An op with such an input does not run.
    Dead,
    /// An optional input that is left out, or the mere fact that a node has run.
    #[default]
    Nothing,
}

impl Item {
    pub fn is_dead(&self) -> bool {
        matches!(self, Self::Dead)
    }
}

/// A TensorFlow tensor list or array, or an ONNX sequence.
#[derive(Default)]
pub struct List {
    /// One that was never written reads as zeros.
    pub elements: Vec<Option<Tensor>>,
    pub element_shape: Option<Shape>,
    charge: Charge,
}

impl Clone for List {
    fn clone(&self) -> Self {
        Self { elements: self.elements.clone(), ..Self::shaped(self.element_shape.clone()) }
    }
}

impl List {
    const MAX_LEN: usize = 1 << 22;

    pub fn shaped(element_shape: Option<Shape>) -> Self {
        Self { element_shape, ..Self::default() }
    }

    pub fn of(elements: impl IntoIterator<Item = Tensor>) -> Self {
        Self { elements: elements.into_iter().map(Some).collect(), ..Self::default() }
    }

    /// Counts the places for `len` elements against the memory limit.
    pub fn charge_for(&mut self, cx: &dyn Context, len: usize) -> Result<()> {
        cx.charge(&mut self.charge, len * size_of::<Option<Tensor>>())
    }

    pub fn check_len(len: usize) -> Result<()> {
        ensure!(len <= Self::MAX_LEN, OutOfMemory, "a list of {len} is above the limit of {}", Self::MAX_LEN);
        Ok(())
    }

    pub fn resize(&mut self, cx: &dyn Context, len: usize) -> Result<()> {
        Self::check_len(len)?;
        self.charge_for(cx, len)?;
        self.elements.resize(len, None);
        Ok(())
    }
}

/// A variable or a lookup table, which outlives a run. Its tensors are always ready.
pub struct Resource {
    pub name: String,
    /// Those of a table's keys and values.
    pub table_types: [Option<DType>; 2],
    pub contents: Mutex<Option<Contents>>,
}

#[derive(Clone)]
pub enum Contents {
    Variable(Tensor),
    Table { rows: Arc<HashMap<i64, i32>>, values: Tensor },
}

/// What a kernel may return.
pub trait Outputs {
    fn into_items(self) -> Vec<Item>;
}

impl<T: Into<Item>> Outputs for T {
    fn into_items(self) -> Vec<Item> {
        vec![self.into()]
    }
}

impl<T: Into<Item>> Outputs for Vec<T> {
    fn into_items(self) -> Vec<Item> {
        self.into_iter().map(T::into).collect()
    }
}

impl<T: Into<Item>, const N: usize> Outputs for [T; N] {
    fn into_items(self) -> Vec<Item> {
        self.map(T::into).into()
    }
}

impl Outputs for () {
    fn into_items(self) -> Vec<Item> {
        Vec::new()
    }
}

impl From<View> for Item {
    fn from(view: View) -> Self {
        Self::Tensor(Arc::new(view))
    }
}

impl From<Tensor> for Item {
    fn from(tensor: Tensor) -> Self {
        View::from(tensor).into()
    }
}

impl From<List> for Item {
    fn from(list: List) -> Self {
        Self::List(Arc::new(list))
    }
}
