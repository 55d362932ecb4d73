//! Quantising with one scale and one zero point, and 4-bit constants.

use std::sync::Arc;

use crate::kernels::quantize::{Quantizer, range_with_zero};
use crate::ops::cast::cast;
use crate::ops::prelude::*;
use crate::ops::view::slice;
use crate::tensor::{Buffer, Undo, Value, element_count};

/// `round(x / scale) + zero`, held to the range of the zero point's type, which takes one byte.
pub fn quantize(cx: &dyn Context, x: &Tensor, scale: &Tensor, zero: &Tensor) -> Result<Tensor> {
    let dtype = zero.dtype();
    ensure!(dtype.size() == 1 && dtype != DType::Bool, DType, "a zero point cannot be {dtype} here");
    ensure!(scale.len() == 1 && zero.len() == 1, Shape, "there must be one scale and one zero point");
    cx.apply(Quantize, &[&float(cx, scale)?, zero, &float(cx, x)?], x.shape(), dtype)
}

/// Its inputs are the scale, the zero point and the values.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Quantize;

impl Quantize {
    pub fn quantizer(inputs: &[Input]) -> Quantizer {
        let range = inputs[1].dtype.integer_range().map(|bound| bound as i32);
        Quantizer { scale: inputs[0].of()[0], zero: zero_points(inputs[1]).sum(), range }
    }
}

impl Op for Quantize {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        Self::quantizer(inputs).run(cpu, inputs[2].of(), out.bytes);
        Ok(())
    }
}

/// The quantised sum of two tensors of one shape. Each has one scale and one zero point, and so has the result.
/// All three have the same type of bytes.
pub fn add(cx: &dyn Context, [a, b]: [&Tensor; 2], scalings: [[&Tensor; 2]; 3]) -> Result<Tensor> {
    ensure!(a.shape() == b.shape(), Shape, "shapes {:?} and {:?} differ", a.shape(), b.shape());
    let mut inputs = Vec::new();
    for [scale, zero] in scalings {
        ensure!(scale.len() == 1 && zero.len() == 1, Shape, "there must be one scale and one zero point");
        let fits = matches!(a.dtype(), DType::U8 | DType::I8) && [b.dtype(), zero.dtype()] == [a.dtype(); 2];
        ensure!(fits, DType, "the terms and their sum must all be int8, or all uint8");
        inputs.extend([float(cx, scale)?, zero.clone()]);
    }
    cx.apply(Add, &inputs.iter().chain([a, b]).collect::<Vec<_>>(), a.shape(), a.dtype())
}

/// Its inputs are the scale and zero point of each term and of the sum, and then the terms.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Add;

impl Op for Add {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let [a, b, sum] = [0, 2, 4].map(|first| Quantize::quantizer(&inputs[first..]));
        let factors = [a.scale / sum.scale, b.scale / sum.scale];
        let shift = sum.zero as f32 - factors[0].mul_add(a.zero as f32, factors[1] * b.zero as f32);
        sum.run_on_sum(cpu, [inputs[6].of(), inputs[7].of()], factors, shift, out.bytes);
        Ok(())
    }
}

/// The numbers in a tensor of bytes.
pub(super) fn zero_points(input: Input) -> impl Iterator<Item = i32> + Clone {
    let is_signed = input.dtype.is_signed_integer();
    input.of::<u8>().iter().map(move |&byte| if is_signed { (byte as i8).into() } else { byte.into() })
}

/// Spreads the range of `x` and zero over unsigned bytes. Gives those, their scale and their zero point.
pub fn quantize_to_fit(cx: &dyn Context, x: &Tensor) -> Result<[Tensor; 3]> {
    let x = float(cx, x)?;
    let both = cx.apply(Calibrate, &[&x], &[2], DType::F32)?;
    let part = |at: isize| slice(cx, &both, &[at], &[1])?.reshape(&[]);
    let (scale, zero) = (part(0)?, cast(cx, &part(1)?, DType::U8)?);
    Ok([quantize(cx, &x, &scale, &zero)?, scale, zero])
}

/// Gives a scale and a zero point.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Calibrate;

impl Op for Calibrate {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let [low, high] = range_with_zero(cpu, inputs[0].of());
        let scale = if low == high { 1.0 } else { (high - low) / 255.0 };
        out.of().copy_from_slice(&[scale, (-low / scale).clamp(0.0, 255.0).round_ties_even()]);
        Ok(())
    }
}

/// A 4-bit constant, from bytes that have two of its elements each. A weight goes on being kept as those.
pub fn from_nibbles(cx: &dyn Context, pairs: &Tensor, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let len = element_count(shape)?;
    let value = if let Some(weight) = pairs.value().weight() {
        Value::of_weight(weight.expanded(dtype, len, Arc::new(Nibbles))?)
    } else {
        let mut elements = cx.allocate(dtype, len)?;
        Nibbles.undo(cx.read(pairs)?, &mut elements);
        Value::ready(elements)
    };
    Tensor::new(shape.into(), value)
}

struct Nibbles;

impl Undo for Nibbles {
    fn undo(&self, pairs: &Buffer, elements: &mut Buffer) {
        let sign = if elements.dtype() == DType::I4 { 8 } else { 0 };
        let nibbles = pairs.of::<u8>().iter().flat_map(|pair| [pair & 15, pair >> 4]);
        for (element, nibble) in elements.of_mut::<u8>().iter_mut().zip(nibbles) {
            *element = (nibble ^ sign).wrapping_sub(sign);
        }
    }
}
