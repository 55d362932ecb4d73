//! Winograd convolution, for stride 1: 4 times fewer multiplies at 3×3, 2.8 at 5×5, and 1.75 at 1×7 and 7×1.
//!
//! Input tiles and the filter are transformed so that each position in a tile is one plain matrix product.
//! A thread takes a block of tiles through all three phases while the block is in its L2 cache.
//!
//! A small image does not repay fetching a filter that has grown fourfold. There a 3×3 window gets small tiles,
//! with 2.25 times fewer multiplies. For only a few of those, the filter is transformed as it is read.
//!
//! Along a long line, a filter of up to 32 taps is cut into segments of 4, with 2.5 times fewer multiplies each.

mod inputs;
mod outliers;
mod outputs;
mod plan;
mod products;
mod tiles;
mod transforms;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::{dispatch, prelude::*};
use smallvec::SmallVec;

use super::epilogue::Epilogue;
use super::scratch::Scratch;
use super::window::{Axis, Window};
use super::{Cpu, LINE, program};
use inputs::Block;
pub use outliers::channel_weights;
pub use plan::Winograd;
use tiles::{Span, Task};

struct Convolution<'a> {
    plan: &'a Winograd,
    window: &'a Window,
    input: &'a [f32],
    packed: &'a [f32],
    /// For outliers, which small tiles do not have.
    filter: &'a [f32],
    channel_weights: &'a [f32],
    /// Whether any window lies wholly in the padding.
    has_blank_windows: bool,
    epilogue: &'a Epilogue<'a>,
}

impl Winograd {
    /// Returns whether all sums were finite. If not, the transforms have spread a NaN or an infinity to
    /// outputs that do not depend on it, and the caller must convolve directly instead.
    #[must_use]
    pub fn run(
        &self,
        cpu: &Cpu,
        window: &Window,
        [input, packed, filter, channel_weights]: [&[f32]; 4],
        epilogue: &Epilogue,
        out: &mut [f32],
    ) -> bool {
        let is_blank = |axis: &Axis| {
            axis.input < axis.dilation || axis.taps(0).is_empty() || axis.taps(axis.output - 1).is_empty()
        };
        let has_blank_windows = window.axes.iter().any(is_blank);
        let convolution = Convolution {
            plan: self,
            window,
            input,
            packed,
            filter,
            channel_weights,
            has_blank_windows,
            epilogue,
        };
        let is_shared = cpu.threads.task_count(self.cost(window, cpu.lanes())) > 1;
        let Cpu { level, threads, .. } = if is_shared { cpu } else { &cpu.serial() };
        let cut @ [_, strip] = self.cut(window, threads.count());
        // The other steps would be slow on a strip's short runs.
        let (early, late) =
            if strip == self.columns { (epilogue.rest, &[][..]) } else { (&[][..], epilogue.rest) };
        let ([_, height, width], is_finite) = (window.axes, AtomicBool::new(true));
        threads.for_each_with(self.tasks(window, cut, out).into_iter(), |kept, mut task| {
            is_finite.fetch_and(dispatch!(*level, simd => convolution.run(simd, kept, &mut task)), Relaxed);
            for Span { image, corner: [top, left], out, .. } in
                task.spans.iter_mut().filter(|_| !early.is_empty())
            {
                for (y, row) in (*top..).zip(out.outer_iter_mut().filter_map(|row| row.into_slice())) {
                    let pixel = (*image * height.output + y) * width.output + *left;
                    program::apply(*level, early, pixel * self.columns, row);
                }
            }
        });
        if !late.is_empty() {
            threads.for_rows(out, self.columns, program::cost(late) * self.columns / 8, |pixel, out| {
                program::apply(*level, late, pixel * self.columns, out);
            });
        }
        is_finite.into_inner()
    }
}

impl Convolution<'_> {
    /// `kept` is the block of the thread's last task. Returns whether all sums were finite.
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, kept: &mut Option<(usize, Block)>, task: &mut Task) -> bool {
        let (plan, number, columns) = (self.plan, task.block, task.columns.clone());
        let mut tiles = task.tiles(plan);
        kept.take_if(|(kept, _)| *kept != number);
        let (_, block) = kept.get_or_insert_with(|| (number, self.transform_inputs(simd, &tiles)));
        let (at_once, products_len) =
            (products::panels_at_once::<S>(plan, block), block.tiles * plan.tile_products());
        let mut products = Scratch::new(at_once * products_len);
        let panel_len = self.packed.len() / plan.columns.div_ceil(plan.width);
        let panel = |left: usize| &self.packed[left / plan.width * panel_len..][..panel_len];
        for left in columns.clone().step_by(at_once * plan.width) {
            let lefts = (left..columns.end).step_by(plan.width).take(at_once);
            let panels: SmallVec<[_; 2]> = lefts.clone().map(panel).collect();
            products::multiply(simd, plan, block, &panels, &mut products);
            for (left, products) in lefts.zip(products.chunks_exact(products_len)) {
                if !self.transform_outputs(simd, products, [columns.start, left], &mut tiles) {
                    return false;
                }
            }
        }
        for &tile in &block.uneven {
            self.redo_weak_outputs(simd, &mut tiles[tile], columns.start);
        }
        true
    }
}
