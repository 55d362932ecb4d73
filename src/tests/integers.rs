//! The integer layers. The reference's doubles hold these sums exactly, and no difference is tolerated.

use fastrand::Rng;

use super::products::with_epilogue;
use super::{AWKWARD, Array, for_coordinates, for_each_case, for_each_integer_case, pick};
use crate::kernels::math::Binary;
use crate::ops::Context;
use crate::ops::cast::float;
use crate::ops::elementwise::{binary, broadcast_shapes, clamp};
use crate::ops::quantized::convert::{add, quantize, quantize_to_fit};
use crate::ops::quantized::layer::{self, Side, Stack};
use crate::ops::window::{Rounding, Sliding};
use crate::tensor::{DType, Tensor};

/// Values of a type: anywhere in its range, only at its ends, all at one end, or bunched as weights are.
fn integers(rng: &mut Rng, shape: &[usize], dtype: DType) -> Array {
    let [low, high] = dtype.integer_range();
    let (kind, end, spread) = (rng.usize(..6), pick(rng, &[low, high]), pick(rng, &[10.0, 45.0, 75.0]));
    Array::from_fn(shape, |_| match kind {
        0 | 1 => rng.i32(low as i32..=high as i32).into(),
        2 => pick(rng, &[low, high, high, low + 64.0, high - 63.0]).clamp(low, high),
        3 => end,
        _ => (low + 128.0 + spread * (rng.f64() + rng.f64() + rng.f64() - 1.5)).round().clamp(low, high),
    })
}

struct Operand {
    values: Array,
    zero: Array,
    tensors: [Tensor; 2],
}

impl Operand {
    fn random(cx: &dyn Context, rng: &mut Rng, shape: &[usize], channels: usize) -> Self {
        let dtype = pick(rng, &[DType::U8, DType::I8]);
        let zero = match rng.usize(..3) {
            0 => Array::from_fn(&[], |_| dtype.integer_range()[0] + 128.0),
            1 => integers(rng, &[], dtype),
            _ => integers(rng, &[channels], dtype),
        };
        let values = integers(rng, shape, dtype);
        Self { tensors: [values.bytes(cx, dtype), zero.bytes(cx, dtype)], values, zero }
    }

    fn side(&self) -> Side<'_> {
        Side { values: &self.tensors[0], zero: &self.tensors[1] }
    }

    fn centred(&self, at: &[usize], channel: usize) -> f64 {
        self.values.at(at) - self.zero.at(&[channel])
    }
}

fn random_bias(cx: &dyn Context, rng: &mut Rng, channels: usize) -> (Option<Tensor>, Vec<i32>) {
    let has_bias = rng.bool();
    let bias: Vec<_> = (0..channels).map(|_| i32::from(has_bias) * rng.i32(-50_000..50_000)).collect();
    (has_bias.then(|| cx.constant(&[channels], DType::I32, &bias).unwrap()), bias)
}

fn quantized(value: f32, scale: f32, zero: f64, dtype: DType) -> f64 {
    let [low, high] = dtype.integer_range();
    if value.is_nan() { low } else { (f64::from((value / scale).round_ties_even()) + zero).clamp(low, high) }
}

/// Leaves the sums as they are, or scales them to floats, or goes on to bytes.
fn with_ending(cx: &dyn Context, rng: &mut Rng, sums: Tensor, expected: Array) -> (Tensor, Array) {
    let (kind, shape) = (rng.usize(..4), &expected.shape);
    if kind == 0 {
        return (sums, expected.within(0.0));
    }
    let largest = expected.values.iter().fold(1.0, |most, sum| sum.abs().max(most));
    let reach = if kind == 1 { 1.0 } else { 300.0 };
    let units =
        Array::from_fn(&shape[shape.len() - 1..], |_| f64::from((rng.f64() * reach / largest) as f32));
    let mut actual = binary(cx, Binary::Mul, &float(cx, &sums).unwrap(), &units.tensor(cx)).unwrap();
    let scaled = |at: &[usize]| expected.at(at) as f32 * units.at(at) as f32;
    if kind == 1 {
        return with_epilogue(cx, rng, actual, Array::from_fn(shape, |at| scaled(at).into()));
    }
    let (dtype, scale, floor) =
        (pick(rng, &[DType::U8, DType::I8]), pick(rng, &[1.0, 1.0, 1.7]), rng.usize(..3) == 0);
    let (zero, residual) =
        (integers(rng, &[], dtype), (rng.usize(..4) == 0).then(|| Array::finite(rng, shape)));
    if let Some(residual) = &residual {
        actual = binary(cx, Binary::Add, &actual, &residual.tensor(cx)).unwrap();
    }
    if floor {
        actual = clamp(cx, &actual, 0.0, f64::INFINITY).unwrap();
    }
    let bytes = Array::from_fn(shape, |at| {
        let value = scaled(at) + residual.as_ref().map_or(0.0, |residual| residual.at(at) as f32);
        quantized(if floor { value.max(0.0) } else { value }, scale, zero.values[0], dtype)
    });
    (quantize(cx, &actual, &cx.scalar(scale).unwrap(), &zero.bytes(cx, dtype)).unwrap(), bytes.within(0.0))
}

#[test]
fn integer_products() {
    for_each_integer_case(120, |cx, rng| {
        let mut sizes = [0; 3].map(|_| pick(rng, &AWKWARD));
        sizes[rng.usize(..3)] *= pick(rng, &[1, 1, 0, 23]);
        let [rows, depth, columns] = sizes;
        let batches: [&[usize]; 2] = match sizes.iter().product() {
            ..20_000 => pick(rng, &[[&[], &[]], [&[3], &[]], [&[1], &[5]], [&[2, 1], &[1, 3]]]),
            _ => [&[], &[]],
        };
        let stack = pick(rng, &[Stack::Upright, Stack::Transposed]);
        let right_place =
            |batch: &[usize], k, x| [batch, &if stack == Stack::Upright { [k, x] } else { [x, k] }].concat();
        let a = Operand::random(cx, rng, &[batches[0], &[rows, depth]].concat(), 1);
        let b = Operand::random(cx, rng, &right_place(batches[1], depth, columns), columns);
        let (bias, biases) = random_bias(cx, rng, columns);

        let shape = [&broadcast_shapes(batches[0], batches[1]).unwrap()[..], &[rows, columns]].concat();
        let expected = Array::from_fn(&shape, |at| {
            let (batch, &[y, x]) = at.split_last_chunk().unwrap();
            let term = |k| a.centred(&[batch, &[y, k]].concat(), 0) * b.centred(&right_place(batch, k, x), x);
            f64::from(biases[x]) + (0..depth).map(term).sum::<f64>()
        });
        let sums = layer::product(cx, [a.side(), b.side()], stack, bias.as_ref()).unwrap();
        with_ending(cx, rng, sums, expected)
    });
}

#[test]
fn integer_convolutions() {
    for_each_integer_case(150, |cx, rng| {
        let (groups, used, columns) = match rng.usize(..5) {
            0 | 1 => (pick(rng, &AWKWARD), 1, 1),
            2 => (rng.usize(2..5), pick(rng, &[1, 3, 4]), pick(rng, &[2, 5, 17])),
            _ => (1, pick(rng, &[1, 3, 4, 11, 36]), pick(rng, &[1, 8, 19, 33])),
        };
        let spatial = if used * columns == 1 { pick(rng, &[2, 2, 2, 3]) } else { pick(rng, &[1, 2, 2, 3]) };
        let mut per_axis = |options: &[usize]| (0..spatial).map(|_| pick(rng, options)).collect::<Vec<_>>();
        let sizes = per_axis(if spatial == 3 { &[1, 2] } else { &[1, 2, 3, 3, 5] });
        let (strides, dilations) = (per_axis(&[1, 1, 2, 3, 4]), per_axis(&[1, 1, 1, 2]));
        let (before, after) = (per_axis(&[0, 1, 3]), per_axis(&[0, 1]));
        let extra = per_axis(if used * columns == 1 && spatial < 3 { &[0, 6, 19, 37] } else { &[0, 2, 5] });
        let inputs: Vec<_> =
            (0..spatial).map(|axis| (sizes[axis] - 1) * dilations[axis] + 1 + extra[axis]).collect();
        let outputs = (0..spatial).map(|axis| (before[axis] + extra[axis] + after[axis]) / strides[axis] + 1);

        let (batch, channels) = (rng.usize(1..3), groups * columns);
        let x = Operand::random(cx, rng, &[&[batch], &inputs[..], &[groups * used]].concat(), 1);
        let filter = Operand::random(cx, rng, &[&sizes[..], &[used, channels]].concat(), channels);
        let (bias, biases) = random_bias(cx, rng, channels);
        let shape: Vec<_> = [batch].into_iter().chain(outputs).chain([channels]).collect();
        let expected = Array::from_fn(&shape, |at| {
            let (channel, mut place) = (at[spatial + 1], at.to_vec());
            let mut sum = f64::from(biases[channel]);
            for_coordinates(&filter.values.shape[..=spatial], |tap| {
                for axis in 0..spatial {
                    place[axis + 1] = (at[axis + 1] * strides[axis] + tap[axis] * dilations[axis])
                        .wrapping_sub(before[axis]);
                }
                place[spatial + 1] = channel / columns * used + tap[spatial];
                if inputs.iter().zip(&place[1..]).all(|(size, at)| at < size) {
                    sum += x.centred(&place, 0) * filter.centred(&[tap, &[channel]].concat(), channel);
                }
            });
            sum
        });
        let padding = Some(before.iter().zip(&after).map(|(&before, &after)| [before, after]).collect());
        let sliding = Sliding {
            strides: strides.into(),
            dilations: dilations.into(),
            padding,
            rounding: Rounding::Floor,
        };
        let sums = layer::conv(cx, [x.side(), filter.side()], &sliding, bias.as_ref()).unwrap();
        with_ending(cx, rng, sums, expected)
    });
}

#[test]
fn packed_weights_give_back_their_source() {
    for_each_integer_case(20, |cx, rng| {
        let (depth, columns, dtype) =
            (rng.usize(130..300), rng.usize(33..70), pick(rng, &[DType::U8, DType::I8]));
        let (expected, stack) =
            (integers(rng, &[depth, columns], dtype), pick(rng, &[Stack::Upright, Stack::Transposed]));
        let source = expected.bytes(cx, dtype);
        let weights = cx.build_weight(source.shape(), dtype, |out| {
            out.copy_from_slice(cx.read(&source)?.of());
            Ok(())
        });
        let (weights, zero) = (weights.unwrap(), integers(rng, &[], dtype).bytes(cx, dtype));
        let row = integers(rng, &[1, if stack == Stack::Upright { depth } else { columns }], dtype)
            .bytes(cx, dtype);
        layer::product(cx, [&row, &weights].map(|values| Side { values, zero: &zero }), stack, None).unwrap();
        (weights, expected.within(0.0))
    });
}

#[test]
fn quantising_rounds_ties_to_even_and_saturates() {
    for_each_case(60, |cx, rng| {
        let (dtype, scale) =
            (pick(rng, &[DType::U8, DType::I8, DType::U4, DType::I4]), pick(rng, &[1.0, 0.5, 0.3, -2.0]));
        let (len, zero) = (pick(rng, &AWKWARD) * pick(rng, &[1, 1, 3000]), integers(rng, &[], dtype));
        let x = Array::from_fn(&[len], |_| match rng.usize(..20) {
            0 => pick(rng, &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 3e9, -3e9]),
            _ => f64::from(rng.i32(-600..600)) / 4.0,
        });
        let expected = Array::from_fn(&[len], |at| quantized(x.at(at) as f32, scale, zero.values[0], dtype));
        let actual = quantize(cx, &x.tensor(cx), &cx.scalar(scale).unwrap(), &zero.bytes(cx, dtype));
        (actual.unwrap(), expected.within(0.0))
    });
}

#[test]
fn dynamic_quantising_spans_the_values_and_zero() {
    for_each_case(40, |cx, rng| {
        let (len, shift, size) = (
            pick(rng, &AWKWARD) * pick(rng, &[1, 5000]),
            pick(rng, &[0.0, 1.5, -1.5]),
            pick(rng, &[0.0, 7.0, 7.0]),
        );
        let x = Array::from_fn(&[len], |_| f64::from((rng.f32() * 2.0 - 1.0 + shift) * size));
        let [low, high] =
            [f64::min, f64::max].map(|extreme| x.values.iter().copied().fold(0.0, extreme) as f32);
        let scale = if size == 0.0 { 1.0 } else { (high - low) / 255.0 };
        let zero = quantized(-low, scale, 0.0, DType::U8);
        let [actual, own_scale, own_zero] = quantize_to_fit(cx, &x.tensor(cx)).unwrap();
        assert_eq!(
            [own_scale, own_zero].map(|number| Array::read(cx, &number).values[0]),
            [scale.into(), zero]
        );
        (actual, Array::from_fn(&[len], |at| quantized(x.at(at) as f32, scale, zero, DType::U8)).within(0.0))
    });
}

#[test]
fn sums_of_bytes() {
    for_each_case(40, |cx, rng| {
        let (dtype, len) = (pick(rng, &[DType::U8, DType::I8]), pick(rng, &AWKWARD) * pick(rng, &[1, 4000]));
        let ([a, b], zeros) =
            ([0; 2].map(|_| integers(rng, &[len], dtype)), [0; 3].map(|_| integers(rng, &[], dtype)));
        // In thirds, no sum is near half-way between two results, where rounding errors would show.
        let scales = [pick(rng, &[3.0, 6.0]), pick(rng, &[1.0, 2.0, 4.0]), 3.0];
        let expected = Array::from_fn(&[len], |at| {
            let sum = (a.at(at) - zeros[0].values[0]) as f32 * scales[0]
                + (b.at(at) - zeros[1].values[0]) as f32 * scales[1];
            quantized(sum, scales[2], zeros[2].values[0], dtype)
        });
        let scalings = [0, 1, 2].map(|at| [cx.scalar(scales[at]).unwrap(), zeros[at].bytes(cx, dtype)]);
        let actual =
            add(cx, [&a.bytes(cx, dtype), &b.bytes(cx, dtype)], scalings.each_ref().map(<[_; 2]>::each_ref));
        (actual.unwrap(), expected.within(0.0))
    });
}
