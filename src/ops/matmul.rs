use super::cast::widen_both;
use super::number::Number;
use super::op::Producer;
use super::pack::{Order, pack};
use super::paired;
use super::pointwise::broadcast_shapes;
use super::prelude::*;
use super::sparse_row::SparseRow;
use super::view::{broadcast, transpose};
use crate::kernels::Cpu;
use crate::kernels::dot::dot_rows;
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::{Dense, Panels, Product};
use crate::kernels::layout::Layout;
use crate::kernels::program::Step;
use crate::kernels::split::Unit;
use crate::tensor::{element_count, with_number};

/// The sizes of a product of the matrices in the last two axes. The other axes broadcast.
pub(super) struct ProductShape {
    pub sides: [Shape; 2],
    pub batch: Shape,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub shape: Vec<usize>,
}

impl ProductShape {
    pub fn of(a: &[usize], b: &[usize], transpose_a: bool, transpose_b: bool) -> Result<Self> {
        let matrices = |shape: &[usize], transposed: bool| match *shape {
            [ref batch @ .., rows, columns] if transposed => Some((Shape::from_slice(batch), columns, rows)),
            [ref batch @ .., rows, columns] => Some((Shape::from_slice(batch), rows, columns)),
            _ => None,
        };
        let sides = matrices(a, transpose_a).zip(matrices(b, transpose_b));
        let Some(((a_batch, rows, depth), (b_batch, _, columns))) = sides.filter(|(a, b)| a.2 == b.1) else {
            bail!(
                Shape,
                "cannot multiply shapes {a:?} and {b:?} with transposeA={transpose_a} and transposeB={transpose_b}"
            );
        };
        let batch = broadcast_shapes(&a_batch, &b_batch)?;
        let shape = [&batch[..], &[rows, columns]].concat();
        element_count(&shape)?;
        Ok(Self { sides: [a_batch, b_batch], batch, rows, depth, columns, shape })
    }
}

/// The product of the matrices in the last two axes. The other axes broadcast.
pub fn matmul(
    cx: &dyn Context,
    a: &Tensor,
    b: &Tensor,
    transpose_a: bool,
    transpose_b: bool,
) -> Result<Tensor> {
    let ProductShape { sides: [a_batch, b_batch], batch, rows, depth, columns, shape } =
        ProductShape::of(a.shape(), b.shape(), transpose_a, transpose_b)?;
    if a.dtype().max(b.dtype()).widened() != DType::F32 {
        let [a, b] = widen_both(cx, a, b)?;
        let left = broadcast(cx, &upright(cx, &a, transpose_a)?, &[&batch[..], &[rows, depth]].concat())?;
        let right = broadcast(cx, &upright(cx, &b, transpose_b)?, &[&batch[..], &[depth, columns]].concat())?;
        return cx.apply(ExactMatMul { sizes: [rows, depth, columns] }, &[&left, &right], &shape, a.dtype());
    }
    let left = upright(cx, &float(cx, a)?, transpose_a)?;
    let panels = Panels::new(&cx.device().cpu, depth, columns);
    let count = b_batch.iter().product();
    if is_mostly_padding(panels, count, left.len() + element_count(&shape)?) {
        let right = upright(cx, &float(cx, b)?, !transpose_b)?;
        let [lefts, rights] = [a_batch, b_batch].map(|side| Layout::broadcast(&side, &batch));
        let op = DotProducts { rows, depth, columns, batches: [lefts, rights] };
        return cx.apply(op, &[&left, &right], &shape, DType::F32);
    }
    let order = if transpose_b { Order::Transposed } else { Order::RowMajor };
    let packed = pack(cx, b, panels, count, order)?;
    if b.rank() == 2 && left.len() == depth && SparseRow::suits(panels) {
        return SparseRow { panels, patch: None }.apply(cx, &left, &packed, &shape);
    }
    // A product for each head is too narrow to gain from the matrix unit.
    let matrices: usize = batch.iter().product();
    let unit = match b_batch.is_empty() || matrices == 1 {
        true => Unit::for_product(&cx.device().cpu, matrices * rows, panels),
        false => Unit::Vector,
    };
    // A survey repays itself only over many runs. Any other right side may also be attention's, which is fused.
    if (count, unit) == (1, Unit::Vector)
        && b.value().weight().is_some()
        && let Some(survey) = paired::survey(cx, matrices * rows, panels, &packed)?
    {
        return cx.apply(PairedMatMul(panels), &[&left, &packed, &survey], &shape, DType::F32);
    }
    let batches = (count > 1).then(|| [a_batch, b_batch].map(|side| Layout::broadcast(&side, &batch)));
    cx.apply(MatMul { rows, panels, unit, batches }, &[&left, &packed], &shape, DType::F32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ExactMatMul {
    /// The rows, the depth and the columns.
    sizes: [usize; 3],
}

impl Op for ExactMatMul {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let sizes = self.sizes;
        with_number!(out.dtype, T => multiply_exactly::<T>(cpu, sizes, inputs[0].of(), inputs[1].of(), out.of()));
        Ok(())
    }
}

/// Both sides have the depth as their last axis.
#[derive(Debug, PartialEq, Eq, Hash)]
struct DotProducts {
    rows: usize,
    depth: usize,
    columns: usize,
    batches: [Layout; 2],
}

impl Op for DotProducts {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let &Self { rows, depth, columns, batches: [ref lefts, ref rights] } = self;
        let locate = |at: usize| {
            let (matrix, row) = (at / columns / rows, at / columns % rows);
            [lefts.position(matrix) * rows + row, rights.position(matrix) * columns + at % columns]
        };
        dot_rows(cpu, depth, [inputs[0].of(), inputs[1].of()], locate, out.of());
        Ok(())
    }
}

/// Whether packing `count` right sides would add more zeros than a quarter of them, and the product's other values.
fn is_mostly_padding(panels: Panels, count: usize, others: usize) -> bool {
    /// A megabyte.
    const HARMLESS: usize = 1 << 18;

    let values = panels.depth * panels.columns;
    let zeros = (panels.tight_len() - values).saturating_mul(count);
    zeros > HARMLESS.max(others + count * values / 4)
}

fn upright(cx: &dyn Context, x: &Tensor, transposed: bool) -> Result<Tensor> {
    if !transposed {
        return Ok(x.clone());
    }
    let mut order: Shape = (0..x.rank()).collect();
    order.swap(x.rank() - 2, x.rank() - 1);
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

/// Its inputs are the rows, the packed weights, and the survey of those.
#[derive(Debug, PartialEq, Eq, Hash)]
struct PairedMatMul(Panels);

impl Producer for PairedMatMul {
    fn produce(&self, Work { cpu, inputs, out, .. }: Work, steps: &[Step]) -> Result<()> {
        let (panels, packed) = (self.0, inputs[1].as_packed(0));
        let rows = &Dense { values: inputs[0].of(), depth: panels.depth };
        let product =
            &Product { rows, panels, packed, epilogue: &Epilogue::new(steps, panels.columns), start: 0 };
        paired::run(product, inputs[2].of(), cpu, panels.depth, out.of());
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct MatMul {
    pub rows: usize,
    pub panels: Panels,
    pub unit: Unit,
    /// Which matrix of each side goes into each product. With one right side, all rows form one product.
    pub batches: Option<[Layout; 2]>,
}

impl Producer for MatMul {
    fn produce(&self, Work { cpu, inputs, out, .. }: Work, steps: &[Step]) -> Result<()> {
        let (&Self { rows, panels, unit, .. }, out) = (self, out.of::<f32>());
        let epilogue = &Epilogue::new(steps, panels.columns);
        let multiply = |cpu, [left, right]: [usize; 2], start, out: &mut [f32]| {
            let rows = &Dense { values: &inputs[0].of()[left * rows * panels.depth..], depth: panels.depth };
            let packed = inputs[1].as_packed(right * panels.packed_len());
            unit.run(&Product { rows, panels, packed, epilogue, start }, cpu, panels.depth, out);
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
