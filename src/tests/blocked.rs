//! Weights that are 4-bit, 8-bit or float16.

use fastrand::Rng;
use half::f16;

use super::products::with_epilogue;
use super::{Array, for_each_case, for_each_integer_case, pick};
use crate::ops::Context;
use crate::ops::cast::{cast, float};
use crate::ops::matmul::matmul;
use crate::ops::pack::Order;
use crate::ops::quantized::blocked::{BlockedMatrix, Coded, Numbers, Storage, gather_columns, product};
use crate::tensor::DType;

/// Random codes of shape `[columns, count]`, several to a byte.
fn coded(cx: &dyn Context, rng: &mut Rng, [columns, count]: [usize; 2], bits: usize) -> (Coded, Array) {
    let (per_byte, top, is_extreme) = (8 / bits, (1 << bits) - 1, rng.usize(..4) == 0);
    let shape = [columns, count.next_multiple_of(per_byte)];
    let codes = Array::from_fn(&shape, |_| if is_extreme { top } else { rng.u32(..=top) }.into());
    let byte = |codes: &[f64]| codes.iter().rfold(0, |byte, &code| byte << bits | code as u32) as u8;
    let bytes: Vec<_> = codes.values.chunks(per_byte).map(byte).collect();
    let bytes = cx.build_weight(&[bytes.len()], DType::U8, |out| {
        out.copy_from_slice(&bytes);
        Ok(())
    });
    (Coded { bytes: bytes.unwrap(), storage: Storage { bits, is_by_columns: true, offset: 0 }, bits }, codes)
}

/// The matrix, and its weights as `[columns, depth]`.
fn random_matrix(cx: &dyn Context, rng: &mut Rng) -> (BlockedMatrix, Array) {
    let (depth, columns) = (pick(rng, &[1, 16, 31, 64, 100, 300]), pick(rng, &[1, 7, 16, 33, 150]));
    let (bits, block) = (pick(rng, &[2, 4, 4, 8]), pick(rng, &[16, 32, 32, 128]));
    let shape = [columns, usize::div_ceil(depth, block)];
    let (packed, codes) = coded(cx, rng, [columns, shape[1] * block], bits);

    // Sixteenths, which float16 holds too.
    let scales = Array::from_fn(&shape, |_| f64::from(rng.i32(-16..=16)) / f64::from(16 << bits));
    let scale_tensor = cast(cx, &scales.tensor(cx), pick(rng, &[DType::F32, DType::F16])).unwrap();
    let (zero_numbers, zeros) = match rng.usize(..3) {
        0 => (Numbers::Same(cx.scalar(3.0).unwrap()), Array::from_fn(&shape, |_| 3.0)),
        1 => {
            let zeros = Array::finite(rng, &shape);
            (Numbers::Floats(zeros.tensor(cx), Order::Transposed), zeros)
        }
        _ => {
            let (packed, zeros) = coded(cx, rng, shape, bits);
            (Numbers::Coded(packed), zeros)
        }
    };
    let weights = Array::from_fn(&[columns, depth], |at| {
        let own = [at[0], at[1] / block];
        (codes.at(at) - zeros.at(&own)) * scales.at(&own)
    });
    let scales = Numbers::Floats(scale_tensor, Order::Transposed);
    (BlockedMatrix { codes: packed, depth, columns, block, scales, zeros: zero_numbers }, weights)
}

fn rounded_to_bytes(x: &Array, block: usize) -> Array {
    let mut rounded = x.clone();
    for block in rounded.values.chunks_mut(x.shape[1]).flat_map(|row| row.chunks_mut(block)) {
        let largest = block.iter().fold(0.0, |most, value| value.abs().max(most)) as f32;
        for value in block {
            *value = f64::from((*value as f32 * (127.0 / largest)).round_ties_even() * (largest / 127.0));
        }
    }
    rounded
}

fn naive_product(x: &Array, weights: &Array) -> Array {
    let (&[rows, depth], columns) = (x.shape.first_chunk().unwrap(), weights.shape[0]);
    let sum = |at: &[usize]| (0..depth).map(|k| x.at(&[at[0], k]) * weights.at(&[at[1], k])).sum();
    Array::from_fn(&[rows, columns], sum).within_sum_of(depth)
}

#[test]
fn blocked_products() {
    for_each_integer_case(150, |cx, rng| {
        let (matrix, weights) = random_matrix(cx, rng);
        let (rows, rounds) = (pick(rng, &[1, 1, 2, 3, 4, 7, 13, 70]), rng.bool());
        let x = match rng.usize(..4) {
            0 => Array::from_fn(&[rows, matrix.depth], |_| -1.0),
            _ => Array::finite(rng, &[rows, matrix.depth]),
        };
        let expected =
            naive_product(&if rounds { rounded_to_bytes(&x, matrix.block) } else { x.clone() }, &weights);
        with_epilogue(cx, rng, product(cx, &x.tensor(cx), &matrix, rounds).unwrap(), expected)
    });
}

#[test]
fn gathered_columns() {
    for_each_case(40, |cx, rng| {
        let (matrix, weights) = random_matrix(cx, rng);
        let count = matrix.columns as i32;
        let indices = [0, count - 1, -1, -count, rng.i32(0..count), count, -count - 1];
        let actual =
            gather_columns(cx, &matrix, &cx.constant(&[7], DType::I32, &indices).unwrap(), 1).unwrap();
        let expected = Array::from_fn(&[7, 1, matrix.depth], |at| match at[0] {
            ..5 => weights.at(&[indices[at[0]].rem_euclid(count) as usize, at[2]]),
            _ => 0.0,
        });
        (actual, expected)
    });
}

#[test]
fn packed_codes_give_back_their_source() {
    for_each_case(9, |cx, rng| {
        let (bits, columns, depth) = (pick(rng, &[2, 4, 8]), 131, 128);
        let (codes, expected) = coded(cx, rng, [columns, depth], bits);
        let [scales, zeros] = [1.0, 0.0].map(|number| Numbers::Same(cx.scalar(number).unwrap()));
        let matrix = BlockedMatrix { codes, depth, columns, block: 32, scales, zeros };
        product(cx, &Array::finite(rng, &[depth]).tensor(cx), &matrix, false).unwrap();
        let bytes = Array::from_fn(matrix.codes.bytes.shape(), |at| {
            let codes = &expected.values[at[0] * 8 / bits..][..8 / bits];
            codes.iter().rfold(0.0, |byte, code| byte * f64::from(1 << bits) + code)
        });
        (matrix.codes.bytes, bytes.within(0.0))
    });
}

#[test]
fn every_float16_is_widened_exactly() {
    for_each_case(1, |cx, _| {
        let all: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
        let actual = float(cx, &cx.constant(&[all.len()], DType::F16, &all).unwrap()).unwrap();
        (actual, Array::from_fn(&[all.len()], |at| all[at[0]].into()).within(0.0))
    });
}

#[test]
fn float16_weights_give_the_bits_that_their_floats_do() {
    for_each_case(40, |cx, rng| {
        let [rows, depth, columns] =
            [&[1, 1, 5, 40, 200][..], &[1, 33, 400], &[3, 40, 300]].map(|sizes| pick(rng, sizes));
        let (x, is_transposed) = (Array::finite(rng, &[rows, depth]).tensor(cx), rng.bool());
        let weights = Array::finite(rng, &if is_transposed { [columns, depth] } else { [depth, columns] });
        let halves = cast(cx, &weights.tensor(cx), DType::F16).unwrap();
        let multiply = |weights| matmul(cx, &x, weights, false, is_transposed).unwrap();
        (multiply(&halves), Array::read(cx, &multiply(&float(cx, &halves).unwrap())))
    });
}
