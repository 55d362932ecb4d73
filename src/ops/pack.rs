//! The right side of a product, laid out as the kernel reads it.

use std::sync::Arc;

use super::prelude::*;
pub use crate::kernels::panels::Order;
use crate::kernels::panels::{Matrices, Panels};
use crate::tensor::{Buffer, Undo, with_type};

/// `count` matrices as panels of floats, or of float16 if they are that.
pub(super) fn pack(
    cx: &dyn Context,
    x: &Tensor,
    panels: Panels,
    count: usize,
    order: Order,
) -> Result<Tensor> {
    let [strips, depth, width] = panels.shape();
    let x = if x.dtype() == DType::F16 { x } else { &float(cx, x)? };
    cx.derive(Pack { panels, count, order }, x, &[count, strips, depth, width], x.dtype())
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Pack {
    panels: Panels,
    count: usize,
    pub order: Order,
}

impl Pack {
    fn matrices(&self) -> Matrices {
        let Self { panels: Panels { depth, columns, .. }, count, order } = *self;
        Matrices { depth, columns, count, order }
    }

    fn unpack<T: Copy>(&self, packed: &[T], source: &mut [T]) {
        let ([strips, depth, width], matrices) = (self.panels.shape(), self.matrices());
        for (index, row) in packed.chunks_exact(width).enumerate() {
            let (panel, k) = (index / depth, index % depth);
            let start = matrices.row_start(panel / strips, k);
            for (column, &value) in (panel % strips * width..self.panels.columns).zip(row) {
                source[start + column * matrices.step()] = value;
            }
        }
    }
}

impl Op for Pack {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let matrices = self.matrices();
        let row_start = |matrix, k| matrices.row_start(matrix, k);
        with_type!(out.dtype, { DType::F16 => u16, _ => f32 }, T => {
            self.panels.pack::<T>(cpu, inputs[0].of(), row_start, matrices.step(), out.of());
        });
        Ok(())
    }

    fn reversal(self: Arc<Self>) -> Option<Arc<dyn Undo>> {
        Some(self)
    }
}

impl Undo for Pack {
    fn undo(&self, form: &Buffer, source: &mut Buffer) {
        with_type!(form.dtype(), { DType::F16 => u16, _ => f32 }, T => self.unpack::<T>(form.of(), source.of_mut()));
    }
}
