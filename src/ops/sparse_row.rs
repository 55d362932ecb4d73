//! A product with one row, or a convolution with one output pixel, which leaves out the weights of the row's zeros.

use std::borrow::Cow;
use std::sync::Arc;

use half::f16;

use super::op::Producer;
use super::prelude::*;
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::{Panels, Rows};
use crate::kernels::one_row::{self, RowProduct};
use crate::kernels::patches::Patches;
use crate::kernels::program::Step;
use crate::kernels::window::Window;
use crate::tensor::with_type;

/// With fewer, finding the zeros takes as long as it saves.
const MIN_WEIGHTS: usize = 1 << 14;
const WEIGHTS_PER_FLAG: usize = 1 << 18;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SparseRow {
    pub panels: Panels,
    /// For a convolution with one output pixel, its window and the channels of its input.
    pub patch: Option<(Window, usize)>,
}

impl SparseRow {
    pub fn suits(panels: Panels) -> bool {
        one_row::suits(panels) && panels.packed_len() >= MIN_WEIGHTS
    }

    pub fn apply(self, cx: &dyn Context, row: &Tensor, packed: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let flags = cx.derive(AreFinite, packed, &[packed.len().div_ceil(WEIGHTS_PER_FLAG)], DType::U8)?;
        cx.apply(self, &[row, packed, &flags], shape, DType::F32)
    }

    fn row<'a>(&self, input: &'a [f32]) -> Cow<'a, [f32]> {
        let Some((window, channels)) = self.patch.filter(|(window, _)| !window.is_pointwise()) else {
            return input.into();
        };
        let zeros = vec![0.0; window.axes[2].size * channels];
        Patches::new(input, window, channels, &zeros).first_row().into_owned().into()
    }
}

impl Producer for SparseRow {
    fn produce(&self, Work { cpu, inputs, out, .. }: Work, steps: &[Step]) -> Result<()> {
        let (row, epilogue) = (&*self.row(inputs[0].of()), &Epilogue::new(steps, self.panels.columns));
        let terms = one_row::sparse_terms(row).filter(|_| !inputs[2].of::<u8>().contains(&0));
        with_type!(inputs[1].dtype, { DType::F16 => f16, _ => f32 }, T => {
            let packed = inputs[1].of::<T>();
            RowProduct { row, terms: terms.as_deref(), packed, epilogue, start: 0 }.run(cpu, out.of());
        });
        Ok(())
    }

    fn with_window(&self, change: &dyn Fn(Window) -> Window) -> Option<Arc<dyn Op>> {
        let (window, channels) = self.patch?;
        Some(Arc::new(Self { patch: Some((change(window), channels)), ..*self }))
    }
}

/// A flag for each stretch of the weights.
#[derive(Debug, PartialEq, Eq, Hash)]
struct AreFinite;

impl Op for AreFinite {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        cpu.threads.for_rows(out.of::<u8>(), 1, WEIGHTS_PER_FLAG / 4, |first, flags| {
            with_type!(inputs[0].dtype, { DType::F16 => f16, _ => f32 }, T => {
                for (flag, weights) in flags.iter_mut().zip(inputs[0].of::<T>().chunks(WEIGHTS_PER_FLAG).skip(first)) {
                    *flag = weights.iter().fold(true, |all, weight| all & weight.is_finite()).into();
                }
            });
        });
        Ok(())
    }
}
