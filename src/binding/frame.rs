//! The frame: an op's arguments and outputs as plain numbers in one shared array, since every value that
//! crosses Node-API by itself costs as much as a tiny op. js/core/frame.ts is the other end.
//!
//! A list is its length and then its items, an option is a list of at most one, and a tensor is its handle
//! and then its shape. An output has its dtype between those two.

use super::args::{Args, Decode, Outputs, Role, Source};
use super::handles::Handles;
use crate::error::{Result, bail, ensure};
use crate::tensor::Tensor;

pub struct Frame<'a> {
    numbers: std::slice::Iter<'a, f64>,
    handles: Option<&'a Handles>,
}

impl<'a> Frame<'a> {
    pub fn new(numbers: &'a [f64], handles: &'a Handles) -> Self {
        Self { numbers: numbers.iter(), handles: Some(handles) }
    }
}

impl Source for Frame<'_> {
    fn number(&mut self, _: Role) -> Result<f64> {
        match self.numbers.next() {
            Some(&number) => Ok(number),
            None => bail!(InvalidArgument, "an argument is missing"),
        }
    }

    fn tensor(&mut self) -> Result<Tensor> {
        let Some(handles) = self.handles else { bail!(InvalidArgument, "a tensor is not a single number") };
        let value = handles.get(self.number(Role::Real)?)?.clone();
        Tensor::new(Args::take(self)?, value)
    }

    fn finish(&self) -> Result<()> {
        ensure!(self.numbers.len() == 0, InvalidArgument, "there are too many arguments");
        Ok(())
    }
}

/// Decodes an argument that came by itself.
pub fn one<T: Decode>(number: f64) -> Result<T> {
    T::decode(&mut Frame { numbers: [number].iter(), handles: None })
}

pub fn write_outputs(outputs: Outputs, handles: &mut Handles, frame: &mut [f64]) -> Result<()> {
    let needed = outputs.iter().map(|output| 3 + output.rank()).sum::<usize>();
    ensure!(needed <= frame.len(), InvalidArgument, "the frame has no room for the outputs");
    let mut at = 0;
    for output in outputs {
        let head =
            [handles.insert(output.value().clone())?, output.dtype() as u8 as f64, output.rank() as f64];
        for number in head.into_iter().chain(output.shape().iter().map(|&size| size as f64)) {
            frame[at] = number;
            at += 1;
        }
    }
    Ok(())
}
