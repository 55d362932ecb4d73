use super::cast::widen_both;
use super::elementwise::broadcast_shapes;
use super::number::Number;
use super::prelude::*;
use super::view::{broadcast, transpose};
use super::{Device, Producer, Work};
use crate::kernels::Cpu;
use crate::kernels::dot::dot_rows;
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::{Dense, Panels, Product};
use crate::kernels::layout::Layout;
use crate::kernels::program::Step;
use crate::tensor::{Buffer, DerivedKey, element_count, with_number};

/// The product of the matrices in the last two axes. The other axes broadcast.
pub fn matmul(
    cx: &dyn Context,
    a: &Tensor,
    b: &Tensor,
    transpose_a: bool,
    transpose_b: bool,
) -> Result<Tensor> {
    let matrices = |x: &Tensor, transposed: bool| match *x.shape() {
        [ref batch @ .., rows, columns] if transposed => Some((Shape::from(batch), columns, rows)),
        [ref batch @ .., rows, columns] => Some((Shape::from(batch), rows, columns)),
        _ => None,
    };
    let sides = matrices(a, transpose_a).zip(matrices(b, transpose_b));
    let Some(((a_batch, rows, depth), (b_batch, _, columns))) = sides.filter(|(a, b)| a.2 == b.1) else {
        bail!(
            Shape,
            "cannot multiply shapes {:?} and {:?} with transposeA={transpose_a} and transposeB={transpose_b}",
            a.shape(),
            b.shape()
        );
    };
    let batch = broadcast_shapes(&a_batch, &b_batch)?;
    let shape = [&batch[..], &[rows, columns]].concat();
    element_count(&shape)?;

    if a.dtype().max(b.dtype()).widened() != DType::F32 {
        let [a, b] = widen_both(cx, a, b)?;
        let left = broadcast(cx, &upright(cx, &a, transpose_a)?, &[&batch[..], &[rows, depth]].concat())?;
        let right = broadcast(cx, &upright(cx, &b, transpose_b)?, &[&batch[..], &[depth, columns]].concat())?;
        return cx.defer(&[&left, &right], &shape, a.dtype(), move |cpu, inputs, out| {
            let sizes = [rows, depth, columns];
            with_number!(out.dtype(), T => multiply_exactly::<T>(cpu, sizes, inputs[0].of(), inputs[1].of(), out.of_mut()));
        });
    }
    let left = upright(cx, &float(cx, a)?, transpose_a)?;
    let panels = Panels::new(&cx.device().cpu, depth, columns);
    let count = b_batch.iter().product();
    if is_mostly_padding(panels, count, left.len() + element_count(&shape)?) {
        let right = upright(cx, &float(cx, b)?, !transpose_b)?;
        let [lefts, rights] = [a_batch, b_batch].map(|side| Layout::broadcast(&side, &batch));
        let locate = move |at: usize| {
            let (matrix, row) = (at / columns / rows, at / columns % rows);
            [lefts.position(matrix) * rows + row, rights.position(matrix) * columns + at % columns]
        };
        return cx.defer(&[&left, &right], &shape, DType::F32, move |cpu, inputs, out| {
            dot_rows(cpu, depth, [inputs[0].of(), inputs[1].of()], locate, out.of_mut());
        });
    }
    let order = if transpose_b { Order::Transposed } else { Order::RowMajor };
    let packed = pack(cx, &float(cx, b)?, panels, count, order)?;
    let batches = (count > 1).then(|| [a_batch, b_batch].map(|side| Layout::broadcast(&side, &batch)));
    cx.node(&[&left, &packed], &shape, DType::F32, Work::Producer(Box::new(MatMul { rows, panels, batches })))
}

/// Whether packing `count` right sides would add more zeros than a quarter of them, and the product's other values.
fn is_mostly_padding(panels: Panels, count: usize, others: usize) -> bool {
    /// A megabyte.
    const HARMLESS: usize = 1 << 18;

    let values = panels.depth * panels.columns;
    let zeros = (panels.packed_len() - values).saturating_mul(count);
    zeros > HARMLESS.max(others + count * values / 4)
}

fn upright(cx: &dyn Context, x: &Tensor, transposed: bool) -> Result<Tensor> {
    let mut order: Shape = (0..x.rank()).collect();
    if transposed {
        order.swap(x.rank() - 2, x.rank() - 1);
    }
    transpose(cx, x, &order)
}

/// For integers and doubles: float32 would lose the low bits of sums above 2^24.
fn multiply_exactly<T: Number>(
    cpu: &Cpu,
    [rows, depth, columns]: [usize; 3],
    a: &[T],
    b: &[T],
    out: &mut [T],
) {
    cpu.threads.for_rows(out, columns, depth * columns / 2, |first, out| {
        out.fill(T::ZERO);
        for (row, out) in (first..).zip(out.chunks_exact_mut(columns)) {
            for (a, b) in
                a[row * depth..][..depth].iter().zip(b[row / rows * depth * columns..].chunks(columns))
            {
                out.iter_mut().zip(b).for_each(|(out, b)| *out = out.plus(a.times(*b)));
            }
        }
    });
}

/// How the right side of a product lies in its tensor.
#[derive(Clone, Copy)]
pub(super) enum Order {
    RowMajor,
    Transposed,
    /// The filter of a convolution run backwards: its taps reversed, and each of them transposed.
    Flipped {
        taps: usize,
    },
}

/// `count` matrices as panels.
pub(super) fn pack(
    cx: &dyn Context,
    x: &Tensor,
    panels: Panels,
    count: usize,
    order: Order,
) -> Result<Tensor> {
    let Panels { depth, columns, .. } = panels;
    let taps = match order {
        Order::RowMajor => 0,
        Order::Transposed => 1,
        Order::Flipped { taps } => taps,
    };
    let key = ("panels", &[count, depth, columns, panels.width(), taps][..]);
    let shape = [&[count][..], &panels.shape()].concat();
    derive(cx, x, key, &shape, move |cpu, source, out| {
        let len = depth * columns;
        if taps == 0 {
            return panels.pack(cpu, source, |matrix, k| matrix * len + k * columns, 1, out);
        }
        let step = depth / taps;
        let row_start = |matrix, k| matrix * len + (taps - 1 - k / step) * step * columns + k % step;
        panels.pack(cpu, source, row_start, step, out);
    })
}

/// Floats that are made from those of `x` once, and kept with them.
pub(super) fn derive(
    cx: &dyn Context,
    x: &Tensor,
    key: DerivedKey,
    shape: &[usize],
    convert: impl FnOnce(&Cpu, &[f32], &mut [f32]) + Send + 'static,
) -> Result<Tensor> {
    cx.derive(x, key, shape, || {
        cx.defer(&[x], shape, DType::F32, |cpu, inputs, out| convert(cpu, inputs[0].of(), out.of_mut()))
    })
}

struct MatMul {
    rows: usize,
    panels: Panels,
    /// Which matrix of each side goes into each product. With one right side, all rows form one product.
    batches: Option<[Layout; 2]>,
}

impl Producer for MatMul {
    fn run(
        &self,
        Device { cpu, .. }: &Device,
        inputs: &[&Buffer],
        steps: &[Step],
        out: &mut [f32],
    ) -> Result<()> {
        let &Self { rows, panels, .. } = self;
        let epilogue = &Epilogue::new(steps, panels.columns);
        let multiply = |cpu, [left, right]: [usize; 2], start, out: &mut [f32]| {
            let rows = &Dense { values: &inputs[0].of()[left * rows * panels.depth..], depth: panels.depth };
            let packed = &inputs[1].of()[right * panels.packed_len()..];
            Product { rows, panels, packed, epilogue, start }.run(cpu, out);
        };
        let Some(batches) = &self.batches else {
            multiply(cpu, [0, 0], 0, out);
            return Ok(());
        };
        let len = rows * panels.columns;
        let each = |cpu, first: usize, out: &mut [f32]| {
            for (index, out) in (first..).zip(out.chunks_exact_mut(len)) {
                multiply(cpu, batches.each_ref().map(|side| side.position(index)), index * len, out);
            }
        };
        let serial = cpu.serial();
        // Many products divide evenly between the threads; a few are better shared one by one.
        if out.len() / len >= 4 * cpu.threads.count() {
            cpu.threads.for_rows(out, len, panels.cost(rows), |first, out| each(&serial, first, out));
        } else {
            each(cpu, 0, out);
        }
        Ok(())
    }
}
