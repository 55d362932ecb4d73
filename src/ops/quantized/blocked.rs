//! Weights whose columns are cut into blocks, each with a scale and a zero point. They are never stored as floats.

use std::sync::Arc;

pub use crate::kernels::blocked::Storage;
use crate::kernels::blocked::{Codes, MAX_FEW_ROWS, PerBlock, Weights, multiply_as_bytes, multiply_few_rows};
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::{Dense, Product};
use crate::kernels::panels::{Order, Packed, Panels};
use crate::kernels::program::Step;
use crate::kernels::split::Unit;
use crate::ops::cast::integers;
use crate::ops::op::Producer;
use crate::ops::pack::pack;
use crate::ops::prelude::*;
use crate::tensor::{Buffer, Undo};

/// A block that is not the whole column must be a multiple of this: the 4-bit codes in a word.
pub const BLOCK_STEP: usize = 8;

/// A matrix of small integers.
#[derive(Clone)]
pub struct Coded {
    pub bytes: Tensor,
    pub storage: Storage,
    /// How many bits a code needs, at most.
    pub bits: usize,
}

/// A number for each block of each column.
#[derive(Clone)]
pub enum Numbers {
    /// One for all.
    Same(Tensor),
    /// `[blocks, columns]` if the order is row-major.
    Floats(Tensor, Order),
    Coded(Coded),
}

#[derive(Clone)]
pub struct BlockedMatrix {
    /// Its columns may go on past the depth.
    pub codes: Coded,
    pub depth: usize,
    pub columns: usize,
    pub block: usize,
    pub scales: Numbers,
    /// Like the codes, they include the offset of their storage.
    pub zeros: Numbers,
}

/// `x` times the matrix, along its last axis. If it `rounds`, each block of `x` is rounded to bytes first.
pub fn product(cx: &dyn Context, x: &Tensor, matrix: &BlockedMatrix, rounds: bool) -> Result<Tensor> {
    let Some((_, outer)) = x.shape().split_last().filter(|(depth, _)| **depth == matrix.depth) else {
        bail!(Shape, "shape {:?} does not suit weights of depth {}", x.shape(), matrix.depth);
    };
    let (format, [packed, scales, zeros]) = matrix.pack(cx)?;
    let has_whole_runs =
        format.block >= 16 && format.block.is_power_of_two() && format.codes.depth % format.block == 0;
    let op = BlockedProduct { format, rounds: rounds && has_whole_runs };
    cx.apply(
        op,
        &[&packed, &scales, &zeros, &float(cx, x)?],
        &[outer, &[matrix.columns]].concat(),
        DType::F32,
    )
}

/// The columns that `indices` pick, `run` of them for each. Negative ones count from the end, and one that is out
/// of range gives zeros.
pub fn gather_columns(
    cx: &dyn Context,
    matrix: &BlockedMatrix,
    indices: &Tensor,
    run: usize,
) -> Result<Tensor> {
    let (format, [packed, scales, zeros]) = matrix.pack(cx)?;
    let shape = [indices.shape(), &[run, matrix.depth]].concat();
    let inputs = [&packed, &scales, &zeros, &integers(cx, indices, "the indices")?];
    cx.apply(GatherColumns { format, run }, &inputs, &shape, DType::F32)
}

impl Coded {
    /// Each of the columns must have at least `depth` codes.
    fn pack(&self, cx: &dyn Context, depth: usize, columns: usize) -> Result<(Codes, Tensor)> {
        let Self { bytes, storage, bits } = self;
        ensure!(bytes.dtype().size() == 1, DType, "quantised weights cannot be {}", bytes.dtype());
        let count = bytes.len() * (8 / storage.bits);
        let fits = count % columns == 0 && count / columns >= depth;
        ensure!(fits, Shape, "shape {:?} does not hold {columns} times {depth} values", bytes.shape());
        let codes = Codes::new(&cx.device().cpu, count / columns, columns, *bits.max(&4));
        Ok((codes, cx.derive(PackCodes { codes, storage: *storage }, bytes, &codes.shape(), DType::U32)?))
    }
}

impl Numbers {
    fn pack(&self, cx: &dyn Context, blocks: usize, columns: usize) -> Result<(Kind, Tensor)> {
        match self {
            Self::Same(number) => Ok((Kind::Same, float(cx, &number.reshape(&[])?)?)),
            Self::Floats(numbers, order) => {
                let shape = numbers.shape();
                let fits = numbers.len() == blocks * columns;
                ensure!(
                    fits,
                    Shape,
                    "shape {shape:?} does not have a value for {columns} times {blocks} blocks"
                );
                let panels = Panels::wide(&cx.device().cpu, blocks, columns);
                Ok((Kind::Floats, pack(cx, numbers, panels, 1, *order)?))
            }
            Self::Coded(coded) => {
                coded.pack(cx, blocks, columns).map(|(codes, packed)| (Kind::Coded(codes), packed))
            }
        }
    }
}

impl BlockedMatrix {
    /// The codes, the scales and the zeros in panels.
    fn pack(&self, cx: &dyn Context) -> Result<(Format, [Tensor; 3])> {
        let Self { depth, columns, block, .. } = *self;
        ensure!(
            depth > 0 && columns > 0 && block > 0,
            Shape,
            "quantised weights and their blocks cannot be empty"
        );
        let (codes, packed) = self.codes.pack(cx, depth, columns)?;
        let blocks = depth.div_ceil(block);
        let fits = (blocks == 1 || block % BLOCK_STEP == 0) && codes.depth <= blocks * block;
        ensure!(fits, Shape, "columns of {} values are not {blocks} blocks of {block}", codes.depth);
        let (scale_kind, scales) = self.scales.pack(cx, blocks, columns)?;
        let (zero_kind, zeros) = self.zeros.pack(cx, blocks, columns)?;
        let block = block.next_multiple_of(BLOCK_STEP);
        Ok((Format { codes, depth, block, kinds: [scale_kind, zero_kind] }, [packed, scales, zeros]))
    }
}

/// What [`Numbers`] have been packed as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Same,
    Floats,
    Coded(Codes),
}

/// How to read the first three inputs of an op: the codes, the scales and the zeros.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Format {
    codes: Codes,
    depth: usize,
    block: usize,
    kinds: [Kind; 2],
}

impl Format {
    fn weights<'a>(&self, inputs: &[Input<'a>]) -> Weights<'a> {
        let numbers = |kind: Kind, input: Input<'a>| match (kind, input.dtype) {
            (Kind::Same, _) => PerBlock::Same(input.of()[0]),
            (Kind::Floats, DType::F16) => PerBlock::Halves(input.of()),
            (Kind::Floats, _) => PerBlock::Floats(input.of()),
            (Kind::Coded(codes), _) => PerBlock::Codes(codes, input.of()),
        };
        let Self { codes, depth, block, kinds } = *self;
        let (scales, zeros) = (numbers(kinds[0], inputs[1]), numbers(kinds[1], inputs[2]));
        Weights { codes, packed: inputs[0].of(), depth, block, scales, zeros }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct BlockedProduct {
    format: Format,
    rounds: bool,
}

impl Producer for BlockedProduct {
    fn produce(&self, Work { cpu, inputs, out, .. }: Work, steps: &[Step]) -> Result<()> {
        let (weights, values) = (&self.format.weights(inputs), inputs[3].of());
        let (depth, columns) = (weights.depth, weights.codes.columns);
        let epilogue = &Epilogue::new(steps, columns);
        if self.rounds {
            multiply_as_bytes(cpu, values, weights, epilogue, out.of());
        } else if values.len() <= MAX_FEW_ROWS * depth {
            multiply_few_rows(cpu, values, weights, epilogue, out.of());
        } else {
            let (rows, panels) = (&Dense { values, depth }, Panels::wide(cpu, depth, columns));
            let product = Product { rows, panels, packed: Packed::Compact(weights), epilogue, start: 0 };
            Unit::for_product(cpu, values.len() / depth, panels).run(&product, cpu, depth, out.of());
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct GatherColumns {
    format: Format,
    run: usize,
}

impl Op for GatherColumns {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let (weights, indices, run) = (self.format.weights(inputs), inputs[3].of::<i32>(), self.run);
        let count = (weights.codes.columns / run) as i32;
        cpu.threads.for_rows(out.of::<f32>(), weights.depth, 8 * weights.depth, |first, out| {
            for (number, out) in (first..).zip(out.chunks_exact_mut(weights.depth)) {
                match indices[number / run] {
                    index if (-count..count).contains(&index) => {
                        weights.column(index.rem_euclid(count) as usize * run + number % run, out);
                    }
                    _ => out.fill(0.0),
                }
            }
        });
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct PackCodes {
    codes: Codes,
    storage: Storage,
}

impl Op for PackCodes {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        self.codes.pack(cpu, inputs[0].of(), self.storage, out.of());
        Ok(())
    }

    fn reversal(self: Arc<Self>) -> Option<Arc<dyn Undo>> {
        Some(self)
    }
}

impl Undo for PackCodes {
    fn undo(&self, form: &Buffer, source: &mut Buffer) {
        self.codes.unpack(form.of(), self.storage, source.of_mut());
    }
}
