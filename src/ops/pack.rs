//! The right side of a product, laid out as the kernel reads it.

use std::sync::Arc;

use super::prelude::*;
use crate::kernels::gemm::Panels;
use crate::tensor::{Buffer, Undo};

/// How the right side of a product lies in its tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Order {
    RowMajor,
    Transposed,
    /// The filter of a convolution run backwards: its taps reversed, and each of them transposed.
    Flipped {
        taps: usize,
    },
    /// Side by side, as the groups of a convolution are in its filter.
    Interleaved,
}

/// `count` matrices as panels.
pub(super) fn pack(
    cx: &dyn Context,
    x: &Tensor,
    panels: Panels,
    count: usize,
    order: Order,
) -> Result<Tensor> {
    let [strips, depth, width] = panels.shape();
    cx.derive(Pack { panels, count, order }, x, &[count, strips, depth, width], DType::F32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Pack {
    panels: Panels,
    count: usize,
    order: Order,
}

impl Pack {
    /// Where row `k` of a matrix starts in the source.
    fn row_start(&self, matrix: usize, k: usize) -> usize {
        let Panels { depth, columns, .. } = self.panels;
        let (start, step) = (matrix * depth * columns, self.step());
        match self.order {
            Order::RowMajor => start + k * columns,
            Order::Transposed => start + k,
            Order::Flipped { taps } => start + (taps - 1 - k / step) * step * columns + k % step,
            Order::Interleaved => (k * self.count + matrix) * columns,
        }
    }

    /// How far apart its columns are.
    fn step(&self) -> usize {
        match self.order {
            Order::RowMajor | Order::Interleaved => 1,
            Order::Transposed => self.panels.depth,
            Order::Flipped { taps } => self.panels.depth / taps,
        }
    }
}

impl Op for Pack {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        self.panels.pack(cpu, inputs[0].of(), |matrix, k| self.row_start(matrix, k), self.step(), out.of());
        Ok(())
    }

    fn reversal(self: Arc<Self>) -> Option<Arc<dyn Undo>> {
        Some(self)
    }
}

impl Undo for Pack {
    fn undo(&self, form: &Buffer, source: &mut Buffer) {
        let ([strips, depth, width], step) = (self.panels.shape(), self.step());
        let source = source.of_mut::<f32>();
        for (index, row) in form.of::<f32>().chunks_exact(width).enumerate() {
            let (panel, k) = (index / depth, index % depth);
            let start = self.row_start(panel / strips, k);
            for (column, &value) in (panel % strips * width..self.panels.columns).zip(row) {
                source[start + column * step] = value;
            }
        }
    }
}
