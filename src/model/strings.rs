//! The table that gives strings the numbers which string tensors hold, so that any op can move or compare them.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::ops::Context;
use crate::tensor::{Charge, DType, Tensor};

/// About what a string costs besides its bytes.
const OVERHEAD: usize = 80;
const MAX_BYTES: usize = u32::MAX as usize;

/// A run's table extends that of its model, and goes with the run.
#[derive(Default)]
pub struct Strings {
    base: Option<Arc<Strings>>,
    /// The highest number in the base. The empty string, 0, is in no table.
    offset: usize,
    texts: Vec<Arc<[u8]>>,
    numbers: HashMap<Arc<[u8]>, u32>,
    charge: Charge,
}

impl Strings {
    pub fn extending(base: &Arc<Self>) -> Self {
        Self { base: Some(base.clone()), offset: base.offset + base.texts.len(), ..Self::default() }
    }

    fn find(&self, text: &[u8]) -> Option<u32> {
        self.numbers.get(text).copied().or_else(|| self.base.as_ref()?.find(text))
    }

    fn text(&self, number: u32) -> Option<&Arc<[u8]>> {
        match (number as usize).checked_sub(self.offset + 1) {
            Some(index) => self.texts.get(index),
            None => self.base.as_ref()?.text(number),
        }
    }

    /// Elements that `texts` does not reach are empty.
    pub fn tensor<T: AsRef<[u8]>>(
        &mut self,
        cx: &dyn Context,
        shape: &[usize],
        texts: impl IntoIterator<Item = T>,
    ) -> Result<Tensor> {
        cx.build(shape, DType::String, |numbers: &mut [u32]| {
            numbers.fill(0);
            for (number, text) in numbers.iter_mut().zip(texts).filter(|(_, text)| !text.as_ref().is_empty())
            {
                let text = text.as_ref();
                *number = self.find(text).unwrap_or(0);
                if *number == 0 {
                    let bytes = self.charge.bytes() + text.len() + OVERHEAD;
                    ensure!(
                        bytes <= MAX_BYTES,
                        OutOfMemory,
                        "the model's strings pass the limit of {MAX_BYTES} bytes"
                    );
                    cx.charge(&mut self.charge, bytes)?;
                    self.texts.push(text.into());
                    *number = (self.offset + self.texts.len()) as u32;
                    self.numbers.insert(self.texts[self.texts.len() - 1].clone(), *number);
                }
            }
            Ok(())
        })
    }

    pub fn read(&self, cx: &dyn Context, x: &Tensor) -> Result<Vec<Arc<[u8]>>> {
        ensure!(x.dtype() == DType::String, DType, "expected strings, not {}", x.dtype());
        super::item::List::check_len(x.len())?;
        Ok(cx.read(x)?.of().iter().map(|&number| self.text(number).cloned().unwrap_or_default()).collect())
    }
}
