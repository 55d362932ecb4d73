//! A kernel's arguments. Nothing about them is known before the run, so every access is checked.

use std::sync::Arc;

use super::item::{Item, List};
use super::strings::Strings;
use super::view::View;
use crate::error::{Result, bail, ensure};
use crate::ops::Context;
use crate::ops::cast::cast;
use crate::tensor::{DType, MAX_ELEMENTS, Shape, Tensor};

pub struct Call<'a> {
    pub cx: &'a dyn Context,
    pub args: Vec<Item>,
    pub strings: &'a mut Strings,
    pub max_image_pixels: u64,
}

impl Call<'_> {
    pub fn has(&self, index: usize) -> bool {
        !matches!(self.args.get(index), None | Some(Item::Nothing))
    }

    /// Applies one of the other accessors to an input that may be left out.
    pub fn optional<'c, T>(
        &'c self,
        index: usize,
        get: impl FnOnce(&'c Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        self.has(index).then(|| get(self, index)).transpose()
    }

    pub fn view(&self, index: usize) -> Result<&View> {
        match self.args.get(index) {
            Some(Item::Tensor(view)) => Ok(view),
            _ => bail!(Model, "input {index} is missing, or is not a tensor"),
        }
    }

    pub fn views(&self, indices: std::ops::Range<usize>) -> Result<Vec<&View>> {
        indices.map(|index| self.view(index)).collect()
    }

    pub fn all_views(&self) -> Result<Vec<&View>> {
        self.views(0..self.args.len().max(1))
    }

    pub fn tensor(&self, index: usize) -> Result<Tensor> {
        self.view(index)?.plain(self.cx)
    }

    pub fn all_tensors(&self) -> Result<Vec<Tensor>> {
        self.all_views()?.iter().map(|view| view.plain(self.cx)).collect()
    }

    pub fn list(&self, index: usize) -> Result<&List> {
        match self.args.get(index) {
            Some(Item::List(list)) => Ok(list),
            _ => bail!(Model, "input {index} is missing, or is not a list"),
        }
    }

    /// A list to change, which is a copy only if something else still needs it.
    pub fn take_list(&mut self, index: usize) -> Result<List> {
        self.list(index)?;
        let Item::List(list) = std::mem::take(&mut self.args[index]) else { unreachable!("checked above") };
        Ok(Arc::unwrap_or_clone(list))
    }

    /// Waits for an input, and gives its elements as `dtype`.
    pub fn values<T: bytemuck::Pod>(&self, index: usize, dtype: DType) -> Result<Vec<T>> {
        let x = self.tensor(index)?;
        List::check_len(x.len())?;
        Ok(self.cx.read(&cast(self.cx, &x, dtype)?)?.of().to_vec())
    }

    fn single<T: bytemuck::Pod>(&self, index: usize, dtype: DType) -> Result<T> {
        let x = self.view(index)?;
        ensure!(
            x.stored().len() == 1,
            Shape,
            "input {index} must be one value, but has shape {:?}",
            x.shape()
        );
        Ok(self.values(index, dtype)?[0])
    }

    pub fn ints(&self, index: usize) -> Result<Vec<i64>> {
        self.values(index, DType::I64)
    }

    pub fn int(&self, index: usize) -> Result<i64> {
        self.single(index, DType::I64)
    }

    pub fn reals(&self, index: usize) -> Result<Vec<f64>> {
        self.values(index, DType::F64)
    }

    pub fn real(&self, index: usize) -> Result<f64> {
        self.single(index, DType::F64)
    }

    pub fn flag(&self, index: usize) -> Result<bool> {
        Ok(self.single::<u8>(index, DType::Bool)? != 0)
    }

    pub fn size(&self, index: usize) -> Result<usize> {
        size(self.int(index)?)
    }

    pub fn sizes(&self, index: usize) -> Result<Shape> {
        sizes(&self.ints(index)?)
    }

    /// An input of shape `[n, 2]`.
    pub fn margins(&self, index: usize) -> Result<Vec<[usize; 2]>> {
        Ok(self.sizes(index)?.as_chunks().0.to_vec())
    }

    pub fn texts(&self, index: usize) -> Result<Vec<Arc<[u8]>>> {
        self.strings.read(self.cx, &self.tensor(index)?)
    }

    pub fn text(&self, index: usize) -> Result<Arc<[u8]>> {
        match &self.texts(index)?[..] {
            [text] => Ok(text.clone()),
            texts => bail!(Shape, "input {index} must be one string, not {}", texts.len()),
        }
    }
}

/// Ops multiply two sizes without a check, so each is held to 31 bits.
pub fn size(number: i64) -> Result<usize> {
    ensure!(number >= 0, InvalidArgument, "a size, an index or a count cannot be {number}");
    ensure!(number <= MAX_ELEMENTS as i64, OutOfMemory, "{number} is above the limit of {MAX_ELEMENTS}");
    Ok(number as usize)
}

pub fn sizes(numbers: &[i64]) -> Result<Shape> {
    numbers.iter().copied().map(size).collect()
}

pub fn exactly<const N: usize>(sizes: &[usize]) -> Result<[usize; N]> {
    match sizes.try_into() {
        Ok(array) => Ok(array),
        Err(_) => bail!(Shape, "expected {N} sizes, not {sizes:?}"),
    }
}
