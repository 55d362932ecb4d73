//! Convolution over one to three spatial axes, channels last.

use super::matmul::{Order, derive, pack};
use super::prelude::*;
use super::window::{Sliding, output_shape};
use super::{Context, Producer, Work};
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::{Dense, Panels, Product, Rows};
use crate::kernels::patches::Patches;
use crate::kernels::program::Step;
use crate::kernels::window::Window;
use crate::kernels::winograd::Winograd;
use crate::tensor::Buffer;

/// `filter` is `[..window, input channels, output channels]`.
pub fn conv(g: &dyn Graph, x: &Tensor, filter: &Tensor, sliding: &Sliding) -> Result<Tensor> {
    let (window, [_, columns]) = filter_window(x.shape(), filter.shape(), sliding)?;
    convolve(g, &float(g, x)?, &float(g, filter)?, Order::RowMajor, window, columns)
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
    g: &dyn Graph,
    x: &Tensor,
    filter: &Tensor,
    order: Order,
    window: Window,
    columns: usize,
) -> Result<Tensor> {
    let channels = x.shape()[x.rank() - 1];
    let shape = output_shape(&window, x.rank(), columns);
    let panels = Panels::new(&g.context().cpu, window.tap_count() * channels, columns);
    if let (Order::RowMajor, Some(plan)) =
        (order, Winograd::choose(&g.context().cpu, &window, channels, columns))
    {
        let [height, width] = plan.sizes();
        let key = ("winograd", [height, width, channels, columns, plan.shape()[3]]);
        let transformed =
            derive(g, filter, key, &plan.shape(), move |cpu, filter, out| plan.pack(cpu, filter, out))?;
        let work =
            Work::Producer(Box::new(TransformedConv { plan, direct: Conv { window, channels, panels } }));
        return g.node(&[x, &transformed, filter], &shape, DType::F32, work);
    }
    let packed = pack(g, filter, panels, 1, order)?;
    g.node(&[x, &packed], &shape, DType::F32, Work::Producer(Box::new(Conv { window, channels, panels })))
}

struct Conv {
    window: Window,
    channels: usize,
    panels: Panels,
}

impl Producer for Conv {
    fn run(
        &self,
        Context { cpu, .. }: &Context,
        inputs: &[&Buffer],
        steps: &[Step],
        out: &mut [f32],
    ) -> Result<()> {
        let &Self { window, channels, panels } = self;
        let zeros;
        let rows: &dyn Rows = if window.is_pointwise() || channels == 0 {
            &Dense { values: inputs[0].of(), depth: channels }
        } else {
            zeros = vec![0.0; window.axes[2].size * channels];
            &Patches::new(inputs[0].of(), window, channels, &zeros)
        };
        let epilogue = &Epilogue::new(steps, panels.columns);
        Product { rows, panels, packed: inputs[1].of(), epilogue, start: 0 }.run(cpu, out);
        Ok(())
    }

    fn window(&mut self) -> Option<&mut Window> {
        Some(&mut self.window)
    }
}

/// Its inputs are the image, the transformed filter, and the filter itself for when values are not finite.
struct TransformedConv {
    plan: Winograd,
    direct: Conv,
}

impl Producer for TransformedConv {
    fn run(&self, context: &Context, inputs: &[&Buffer], steps: &[Step], out: &mut [f32]) -> Result<()> {
        let (Context { cpu, pool }, Conv { window, panels, .. }) = (context, &self.direct);
        let epilogue = Epilogue::new(steps, panels.columns);
        if self.plan.run(cpu, window, [inputs[0].of(), inputs[1].of()], &epilogue, out) {
            return Ok(());
        }
        let mut packed = pool.allocate(DType::F32, panels.packed_len())?;
        panels.pack(cpu, inputs[2].of(), |_, k| k * panels.columns, 1, packed.of_mut());
        self.direct.run(context, &[inputs[0], &packed], steps, out)
    }

    fn window(&mut self) -> Option<&mut Window> {
        self.direct.window()
    }
}
