//! Convolution over one to three spatial axes, channels last.

use std::sync::Arc;

use ndarray::{ArrayViewMut2, Axis};

use super::op::{Outline, Producer, Streamable};
use super::pack::{Order, pack};
use super::paired;
use super::prelude::*;
use super::sparse_row::SparseRow;
use super::thin_conv;
use super::window::{Sliding, output_shape};
use crate::kernels::Cpu;
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::{Dense, Panels, Product, Rows, block_bytes};
use crate::kernels::grouped::{self, Grouped};
use crate::kernels::panels::Packed;
use crate::kernels::patches::Patches;
use crate::kernels::program::{self, Step};
use crate::kernels::shallow::{FirstLayer, Pointwise};
use crate::kernels::sparse::{SparseProduct, Weights};
use crate::kernels::split::Unit;
use crate::kernels::stream::{Fill, Lines};
use crate::kernels::window::Window;
use crate::kernels::winograd::{self, Winograd};

/// Winograd's algorithm needs its filter as floats. A larger float16 filter does without it, and stays 16-bit.
const MAX_TRANSFORMED_HALVES: usize = 3 * 3 * 128 * 128;
/// The pixels in a line that repay splitting all the weights for the matrix unit.
const MIN_SPLIT_LINE: usize = 64;

/// `filter` is `[..window, input channels, output channels]`.
pub fn conv(cx: &dyn Context, x: &Tensor, filter: &Tensor, sliding: &Sliding) -> Result<Tensor> {
    let (window, [_, columns]) = filter_window(x.shape(), filter.shape(), sliding)?;
    convolve(cx, &float(cx, x)?, filter, Order::RowMajor, window, columns)
}

/// The window of a filter over an input, and the sizes of the filter's last two axes.
pub(super) fn filter_window(
    input: &[usize],
    filter: &[usize],
    sliding: &Sliding,
) -> Result<(Window, [usize; 2])> {
    crate::tensor::element_count(filter)?;
    match filter.split_last_chunk::<2>() {
        Some((sizes, &channels)) if input.len() == filter.len() && input.last() == Some(&channels[0]) => {
            Ok((sliding.over(input, sizes)?, channels))
        }
        _ => bail!(Shape, "a filter of shape {filter:?} does not suit an input of shape {input:?}"),
    }
}

pub(super) fn convolve(
    cx: &dyn Context,
    x: &Tensor,
    filter: &Tensor,
    order: Order,
    window: Window,
    columns: usize,
) -> Result<Tensor> {
    let channels = x.shape()[x.rank() - 1];
    if order == Order::RowMajor && thin_conv::suits(&window, channels, columns) {
        return thin_conv::thin_conv(cx, x, filter, window, [channels, columns]);
    }
    let shape = output_shape(&window, x.rank(), columns);
    let panels = Panels::new(&cx.device().cpu, window.tap_count() * channels, columns);
    let rows = window.batch.saturating_mul(window.output_pixels());
    if rows == 1 && SparseRow::suits(panels) {
        let op = SparseRow { panels, patch: Some((window, channels)) };
        return op.apply(cx, x, &pack(cx, filter, panels, 1, order)?, &shape);
    }
    let unit = Unit::for_product(&cx.device().cpu, rows, panels);
    let direct = Conv { window, channels, panels, unit };
    let stays_half = filter.dtype() == DType::F16 && filter.len() > MAX_TRANSFORMED_HALVES;
    let plan = Winograd::choose(&cx.device().cpu, &window, channels, columns)
        .filter(|_| order == Order::RowMajor && !stays_half);
    let Some(mut plan) = plan else {
        return direct.apply(cx, x, &pack(cx, filter, panels, 1, order)?, &shape);
    };
    let filter = &float(cx, filter)?;
    if plan.has_small_tiles() {
        let packed = pack(cx, filter, panels, 1, order)?;
        plan.stores_filter = plan.stores_filter && may_store_filter(cx, plan, &packed);
        let for_tiles = match plan.stores_filter {
            true => &cx.derive(TransformFilter(plan), &packed, &plan.shape(), DType::F32)?,
            false => &packed,
        };
        return cx.apply(TransformedConv { plan, direct }, &[x, for_tiles, &packed], &shape, DType::F32);
    }
    let transformed = cx.derive(TransformFilter(plan), filter, &plan.shape(), DType::F32)?;
    let weights = cx.derive(WeighChannels { channels, columns }, filter, &[channels], DType::F32)?;
    cx.apply(TransformedConv { plan, direct }, &[x, &transformed, filter, &weights], &shape, DType::F32)
}

/// A stored filter gives only speed, so making one is not worth the risk of passing the memory limit.
fn may_store_filter(cx: &dyn Context, plan: Winograd, packed: &Tensor) -> bool {
    let bytes = plan.shape().iter().product::<usize>() * size_of::<f32>();
    let is_stored = packed.value().derived(&TransformFilter(plan)).is_some();
    is_stored || cx.device().pool.usage().is_far_from_limit(bytes)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Conv {
    window: Window,
    channels: usize,
    panels: Panels,
    unit: Unit,
}

impl Producer for Conv {
    fn produce(&self, Work { cpu, inputs, out, .. }: Work, steps: &[Step]) -> Result<()> {
        let epilogue = &Epilogue::new(steps, self.panels.columns);
        self.fill(cpu, (Lines::whole(inputs[0].of()), inputs[1]), epilogue, &self.zeros(), 0, out.of());
        Ok(())
    }

    fn with_window(&self, change: &dyn Fn(Window) -> Window) -> Option<Arc<dyn Op>> {
        Some(Arc::new(self.changed(change)))
    }

    fn as_streamable(&self) -> Option<&dyn Streamable> {
        let has_enough_rows = self.unit == Unit::Vector || self.window.axes[2].output >= MIN_SPLIT_LINE;
        (has_enough_rows && self.has_few_weights()).then_some(self)
    }
}

impl Streamable for Conv {
    fn outline(&self) -> Outline {
        let &Self { window, channels, panels, .. } = self;
        let (channels, weight_bytes) = ([channels, panels.columns], 4 * panels.packed_len());
        Outline { window, channels, weight_bytes, reads_ring: window.is_pointwise() }
    }

    fn streamed<'a>(&'a self, cpu: &'a Cpu, weights: &'a [Input<'a>], steps: &'a [Step]) -> Box<Fill<'a>> {
        let (epilogue, zeros) = (Epilogue::new(steps, self.panels.columns), self.zeros());
        Box::new(move |input, row, out| {
            self.fill(cpu, (input, weights[0]), &epilogue, &zeros, row * self.window.axes[2].output, out);
        })
    }
}

impl Conv {
    fn apply(self, cx: &dyn Context, x: &Tensor, packed: &Tensor, shape: &[usize]) -> Result<Tensor> {
        // A layer with few weights may be streamed, where pairs gain nothing.
        if self.unit == Unit::Vector && !self.has_few_weights() {
            let rows = self.window.batch.saturating_mul(self.window.output_pixels());
            if let Some(survey) = paired::survey(cx, rows, self.panels, packed)? {
                return cx.apply(PairedConv(self), &[x, packed, &survey], shape, DType::F32);
            }
        }
        cx.apply(self, &[x, packed], shape, DType::F32)
    }

    fn has_few_weights(&self) -> bool {
        4 * self.panels.packed_len() <= block_bytes()
    }

    fn changed(&self, change: &dyn Fn(Window) -> Window) -> Self {
        Self { window: change(self.window), ..*self }
    }

    fn is_dense(&self) -> bool {
        self.window.is_pointwise() || self.channels == 0
    }

    fn zeros(&self) -> Vec<f32> {
        vec![0.0; if self.is_dense() { 0 } else { self.window.axes[2].size * self.channels }]
    }

    /// Computes whole rows of the output, from pixel number `first` on.
    fn fill(
        &self,
        cpu: &Cpu,
        (image, packed): (Lines, Input),
        epilogue: &Epilogue,
        zeros: &[f32],
        first: usize,
        out: &mut [f32],
    ) {
        let &Self { window, channels, panels, unit } = self;
        let start = first * panels.columns;
        if let (Packed::Floats(packed), Unit::Vector) = (packed.as_packed(0), unit) {
            if FirstLayer::suits(&window, channels) {
                let layer = FirstLayer { window, input: image.from(0), panels, packed, epilogue };
                return layer.run(cpu, first / window.axes[2].output, out);
            }
            if window.is_pointwise() && Pointwise::suits(panels, out.len() / panels.columns) {
                return Pointwise { values: image.from(first * channels), panels, packed, epilogue, start }
                    .run(cpu, out);
            }
        }
        let rows: &dyn Rows = if self.is_dense() {
            &Dense { values: image.from(first * channels), depth: channels }
        } else {
            &Patches::new(image.from(0), window, channels, zeros).starting_at(first)
        };
        unit.run(&Product { rows, panels, packed: packed.as_packed(0), epilogue, start }, cpu, channels, out);
    }
}

/// Its inputs are the image, the packed filter, and the survey of that.
#[derive(Debug, PartialEq, Eq, Hash)]
struct PairedConv(Conv);

impl Producer for PairedConv {
    fn produce(&self, Work { cpu, inputs, out, .. }: Work, steps: &[Step]) -> Result<()> {
        let (Conv { window, channels, panels, .. }, zeros) = (self.0, self.0.zeros());
        let rows: &dyn Rows = match self.0.is_dense() {
            true => &Dense { values: inputs[0].of(), depth: channels },
            false => &Patches::new(inputs[0].of(), window, channels, &zeros),
        };
        let (packed, epilogue) = (inputs[1].as_packed(0), &Epilogue::new(steps, panels.columns));
        paired::run(
            &Product { rows, panels, packed, epilogue, start: 0 },
            inputs[2].of(),
            cpu,
            channels,
            out.of(),
        );
        Ok(())
    }

    fn with_window(&self, change: &dyn Fn(Window) -> Window) -> Option<Arc<dyn Op>> {
        Some(Arc::new(Self(self.0.changed(change))))
    }
}

/// Its inputs are the image, the transformed filter, and for outliers the filter itself and its channels' weights.
/// With small tiles, the third is the packed filter, and so is the second unless the plan stores a transformed one.
#[derive(Debug, PartialEq, Eq, Hash)]
struct TransformedConv {
    plan: Winograd,
    direct: Conv,
}

impl Producer for TransformedConv {
    fn produce(&self, Work { cpu, pool, inputs, out }: Work, steps: &[Step]) -> Result<()> {
        let (Conv { window, panels, .. }, out) = (&self.direct, out.of());
        let epilogue = Epilogue::new(steps, panels.columns);
        let arrays = [0, 1, 2, 3].map(|at| inputs.get(at).map_or(&[][..], Input::of));
        if self.run_if_sparse(cpu, arrays, &epilogue, out)
            || self.plan.run(cpu, window, arrays, &epilogue, out)
        {
            return Ok(());
        }
        if self.plan.has_small_tiles() {
            self.direct.fill(
                cpu,
                (Lines::whole(inputs[0].of()), inputs[2]),
                &epilogue,
                &self.direct.zeros(),
                0,
                out,
            );
            return Ok(());
        }
        let mut packed = pool.allocate(DType::F32, panels.packed_len())?;
        panels.pack::<f32>(cpu, inputs[2].of(), |_, k| k * panels.columns, 1, packed.of_mut());
        let inputs = (Lines::whole(inputs[0].of()), Input::new(&[], &packed));
        self.direct.fill(cpu, inputs, &epilogue, &self.direct.zeros(), 0, out);
        Ok(())
    }

    fn with_window(&self, change: &dyn Fn(Window) -> Window) -> Option<Arc<dyn Op>> {
        Some(Arc::new(Self { direct: self.direct.changed(change), ..*self }))
    }
}

impl TransformedConv {
    /// The transforms mix an image's zeros with its other values. Where they are many, leaving them out is quicker.
    fn run_if_sparse(
        &self,
        cpu: &Cpu,
        [image, _, values, _]: [&[f32]; 4],
        epilogue: &Epilogue,
        out: &mut [f32],
    ) -> bool {
        let Conv { window, channels, panels, .. } = self.direct;
        let width = if self.plan.has_small_tiles() { panels.width() } else { panels.columns };
        let weights = Weights { values, depth: panels.depth, columns: panels.columns, width };
        let zeros = self.direct.zeros();
        let rows = &Patches::new(image, window, channels, &zeros);
        let product = SparseProduct { rows, channels, weights, epilogue, start: 0 };
        // Winograd's estimate runs a quarter low.
        product.run_if_quicker(cpu, self.plan.cost(&window, cpu.lanes()) / 4 * 5, out)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct TransformFilter(Winograd);

impl Op for TransformFilter {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        self.0.pack(cpu, inputs[0].of(), out.of());
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct WeighChannels {
    channels: usize,
    columns: usize,
}

impl Op for WeighChannels {
    fn run(&self, Work { inputs, out, .. }: Work) -> Result<()> {
        winograd::channel_weights(inputs[0].of(), self.columns, out.of());
        Ok(())
    }
}

/// Each group takes `used` channels and gives `columns`.
pub(super) fn convolve_groups(
    cx: &dyn Context,
    x: &Tensor,
    filter: &Tensor,
    window: Window,
    [groups, used, columns]: [usize; 3],
) -> Result<Tensor> {
    let panels = Panels::new(&cx.device().cpu.for_columns(columns), window.tap_count() * used, columns);
    let packed = pack(cx, filter, panels, groups, Order::Interleaved)?;
    let op = GroupedConv { groups, each: Conv { window, channels: used, panels, unit: Unit::Vector } };
    let shape = output_shape(&window, x.rank(), groups * columns);
    cx.apply(op, &[&float(cx, x)?, &packed], &shape, DType::F32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct GroupedConv {
    groups: usize,
    each: Conv,
}

impl Producer for GroupedConv {
    fn produce(&self, Work { cpu, inputs, out, .. }: Work, steps: &[Step]) -> Result<()> {
        /// All groups pass over this many pixels while they are in cache: four tiles of six rows, or three of eight.
        const BAND: usize = 24;
        let Self { groups, each: Conv { window, channels, panels, .. } } = *self;
        let (zeros, row_len) = (vec![0.0; window.axes[2].size * groups * channels], groups * panels.columns);
        let patches = Patches::new(inputs[0].of(), window, groups * channels, &zeros);
        let mut epilogue = Epilogue::new(steps, row_len);
        let rest = std::mem::take(&mut epilogue.rest);
        let narrow = &cpu.for_columns(panels.columns);
        cpu.threads.for_rows(out.of::<f32>(), BAND * row_len, groups * panels.cost(BAND), |first, out| {
            for (top, band) in (first * BAND..).step_by(BAND).zip(out.chunks_mut(BAND * row_len)) {
                match inputs[1].as_packed(0) {
                    Packed::Floats(packed) if panels.depth <= grouped::MAX_DEPTH => {
                        let (patches, epilogue) = (&patches, &epilogue);
                        Grouped { patches, groups, used: channels, panels, packed, epilogue }.run(
                            narrow.level,
                            top,
                            band,
                        );
                    }
                    _ => self.multiply_each(narrow, &patches, inputs[1], &epilogue, top, band),
                }
                program::apply(cpu.level, rest, top * row_len, band);
            }
        });
        Ok(())
    }

    fn with_window(&self, change: &dyn Fn(Window) -> Window) -> Option<Arc<dyn Op>> {
        Some(Arc::new(Self { each: self.each.changed(change), ..*self }))
    }
}

impl GroupedConv {
    /// Fills the pixels from number `top` on, with a product for each group.
    fn multiply_each(
        &self,
        cpu: &Cpu,
        patches: &Patches,
        weights: Input,
        epilogue: &Epilogue,
        top: usize,
        out: &mut [f32],
    ) {
        let Self { groups, each: Conv { channels, panels, .. } } = *self;
        let row_len = groups * panels.columns;
        let mut matrix = ArrayViewMut2::from_shape((out.len() / row_len, row_len), out).expect("whole rows");
        for (group, out) in matrix.axis_chunks_iter_mut(Axis(1), panels.columns).enumerate() {
            let rows = &patches.group(group * channels, channels);
            let packed = weights.as_packed(group * panels.packed_len());
            let product = Product { rows, panels, packed, epilogue, start: 0 };
            product.run_part(cpu.level, top, group * panels.columns, out);
        }
    }
}
