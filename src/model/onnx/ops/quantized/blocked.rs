//! Weights that are quantised while the values that they meet are floats.

use super::super::prelude::*;
use super::tables;
use crate::model::common::quantized::{Quantized, Scaling, Spread};
use crate::ops::pack::Order;
use crate::ops::quantized::blocked::{self, BLOCK_STEP, BlockedMatrix, Coded, Numbers, Storage};

pub const OPS: &[TableLine] =
    &[("com.microsoft.MatMulNBits", product), ("com.microsoft.GatherBlockQuantized", gather)];

/// The `accuracy_level` that lets the left side be rounded to bytes.
const INT8_ACCURACY: i64 = 4;

/// How a node's bytes hold several codes each.
#[derive(Clone, Copy)]
struct Packing {
    bits: usize,
    block: usize,
}

impl Packing {
    fn of(s: &Site, default_block: usize) -> Self {
        Self { bits: s.size("bits", 4), block: s.size("block_size", default_block) }
    }

    fn check(self) -> Result<()> {
        let Self { bits, block } = self;
        ensure!([2, 4, 8].contains(&bits), Model, "bits must be 2, 4 or 8, not {bits}");
        let is_valid = block >= 16 && block.is_power_of_two();
        ensure!(is_valid, Model, "block_size must be a power of two and at least 16, not {block}");
        Ok(())
    }

    /// Input number `index`, if it has `count` codes for each of the columns, in whole bytes.
    fn coded(self, c: &Call, index: usize, role: &str, [columns, count]: [usize; 2]) -> Result<Coded> {
        let (bytes, bits) = (c.tensor(index)?, self.bits);
        ensure!(bytes.dtype() == DType::U8, DType, "the {role} must be uint8, not {}", bytes.dtype());
        let wanted = (count * bits).div_ceil(8);
        ensure!(
            Some(bytes.len()) == columns.checked_mul(wanted),
            Shape,
            "the {role} have shape {:?}, and must be {columns} times {wanted} bytes",
            bytes.shape()
        );
        Ok(Coded { bytes, storage: Storage { bits, is_by_columns: true, offset: 0 }, bits })
    }

    /// The scales are input 2 and the zero points input 3, each with a column's blocks together.
    fn matrix(self, c: &Call, codes: Coded, [depth, columns]: [usize; 2]) -> Result<BlockedMatrix> {
        let blocks = depth.div_ceil(self.block);
        let floats = |index: usize, role: &str| {
            let numbers = c.tensor(index)?;
            let (shape, dtype) = (numbers.shape(), numbers.dtype());
            ensure!(matches!(dtype, DType::F16 | DType::F32), DType, "the {role} cannot be {dtype}");
            let fits = numbers.len() == columns * blocks;
            ensure!(
                fits,
                Shape,
                "the {role} have shape {shape:?}, and must be {columns} times {blocks} blocks"
            );
            Ok(Numbers::Floats(numbers, Order::Transposed))
        };
        let zeros = match c.optional(3, Call::view)?.map(View::dtype) {
            None => Numbers::Same(c.cx.scalar((1 << (self.bits - 1)) as f32)?),
            Some(DType::U8) => Numbers::Coded(self.coded(c, 3, "zero points", [columns, blocks])?),
            Some(_) => floats(3, "zero points")?,
        };
        Ok(BlockedMatrix { codes, depth, columns, block: self.block, scales: floats(2, "scales")?, zeros })
    }
}

fn product(s: &Site) -> Lowered {
    s.require(s.input(4).is_none(), || "g_idx".into());
    s.require(s.int("weight_prepacked", 0) == 0, || "weights that are packed for a GPU".into());
    let (packing, depth, columns) = (Packing::of(s, 0), s.size("K", 0), s.size("N", 0));
    let rounds = s.int("accuracy_level", 0) == INT8_ACCURACY;
    op(move |cx, c| {
        packing.check()?;
        let codes = packing.coded(c, 1, "weights", [columns, depth.next_multiple_of(packing.block)])?;
        let result =
            blocked::product(cx, &c.tensor(0)?, &packing.matrix(c, codes, [depth, columns])?, rounds)?;
        let Some(bias) = c.optional(5, Call::tensor)? else { return Ok(result) };
        ensure!(
            bias.shape() == [columns],
            Shape,
            "a bias of shape {:?} does not suit {columns} columns",
            bias.shape()
        );
        binary(cx, Binary::Add, &result, &bias)
    })
}

fn gather(s: &Site) -> Lowered {
    let (packing, axes) = (Packing::of(s, 128), [s.int("gather_axis", 0), s.int("quantize_axis", 1)]);
    let lowered = op(move |cx, c| {
        packing.check()?;
        let (data, indices) = (c.view(0)?, c.tensor(1)?);
        if data.dtype() != DType::U8 {
            return tables::gather(
                cx,
                &table(c, Spread { axis: axes[1], block: packing.block })?,
                &indices,
                axes[0],
            );
        }
        let (axes, mut shape) = ([data.axis(axes[0])?, data.axis(axes[1])?], data.shape());
        let last = shape.len() - 1;
        ensure!(
            last > 0 && axes == [0, last],
            Unsupported,
            "uint8 data must be gathered on its first axis, in blocks on its last"
        );
        shape[last] *= 8 / packing.bits;
        let (columns, depth) = (shape[..last].iter().product(), shape[last]);
        let matrix = packing.matrix(c, packing.coded(c, 0, "data", [columns, depth])?, [depth, columns])?;
        let picked = blocked::gather_columns(cx, &matrix, &indices, shape[1..last].iter().product())?;
        picked.reshape(&[indices.shape(), &shape[1..]].concat())
    });
    lowered.typed([s.input(2)])
}

/// The data of a gathering node, if it has one code to an element.
fn table(c: &Call, spread: Spread) -> Result<Quantized> {
    let values = c.view(0)?.clone();
    let scaling = Scaling::of(c, [2, 3], spread, values.dtype())?;
    spread.check(&scaling.scale, &values, "scales")?;
    if c.has(3) {
        spread.check(&scaling.zero, &values, "zero points")?;
    }
    Ok(Quantized { values, scaling })
}

/// The weights of a product, unless their scales lie in a way that the kernel does not know.
pub fn as_blocked(cx: &dyn Context, weights: &Quantized) -> Result<Option<BlockedMatrix>> {
    let Quantized { values, scaling: Scaling { scale, zero, spread } } = weights;
    let (&[depth @ 1..=usize::MAX, columns @ 1..=usize::MAX], 1) =
        (&values.shape()[..], values.dtype().size())
    else {
        return Ok(None);
    };
    let block = match spread.block {
        _ if weights.scaling.is_single() => depth,
        0 if values.axis(spread.axis)? == 1 && scale.rank() == 1 => depth,
        block @ 1.. if values.axis(spread.axis)? == 0 && (block >= depth || block % BLOCK_STEP == 0) => block,
        _ => return Ok(None),
    };
    let bits = if matches!(values.dtype(), DType::U4 | DType::I4) { 4 } else { 8 };
    let offset = if values.dtype().is_signed_integer() { 1 << (bits - 1) } else { 0 };
    let is_by_columns = |x: &View| x.order() == [1, 0];
    let coded = |x: &View| Coded {
        bytes: x.stored().clone(),
        storage: Storage { bits: 8, is_by_columns: is_by_columns(x), offset },
        bits,
    };
    let scales = match scale.stored() {
        one if one.len() == 1 => Numbers::Same(one.clone()),
        all => Numbers::Floats(
            all.clone(),
            if is_by_columns(scale) { Order::Transposed } else { Order::RowMajor },
        ),
    };
    let zeros = match zero.stored() {
        one if one.len() == 1 => Numbers::Same(binary(cx, Binary::Add, one, &cx.scalar(offset.into())?)?),
        _ => Numbers::Coded(coded(zero)),
    };
    Ok(Some(BlockedMatrix { codes: coded(values), depth, columns, block, scales, zeros }))
}
