//! The inverse cosine transform of a block, as two products with a matrix of 16-bit integers.

use fearless_simd::prelude::*;
use fearless_simd::{i16x16, i16x32, i32x16, u8x64};

use crate::image::jpeg::ZIGZAG;

/// What each frequency adds to the first four samples, in 13-bit fixed point, rounded as libjpeg's butterflies
/// have it. Sample `7 - n` has the weights of sample `n`, with those of the odd frequencies negated.
const WEIGHTS: [[i16; 8]; 4] = [
    [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
    [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
    [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
    [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
];
/// The first product keeps two bits of fraction. The second drops them, and divides by 8.
const SHIFTS: [u32; 2] = [13 - 2, 13 + 2 + 3];

/// The order of the frequencies. One instruction multiplies and adds a pair, which is all even or all odd.
const ORDER: [usize; 8] = [0, 2, 1, 3, 4, 6, 5, 7];

/// As `[vertical pair][horizontal frequency][member of the pair]`.
pub type Coefficients = [i16; 64];

/// Where in [`Coefficients`] each one of the zigzag order is.
pub const PLACES: [u8; 64] = {
    let (mut places, mut at) = ([0; 64], 0);
    while at < 64 {
        // The order is its own inverse.
        let (row, column) = (ORDER[ZIGZAG[at] as usize / 8], ORDER[ZIGZAG[at] as usize % 8]);
        places[at] = (row / 2 * 16 + column * 2 + row % 2) as u8;
        at += 1;
    }
    places
};
/// A place has one of these bits if either of its frequencies is 4 or more.
pub const HIGH_PLACES: u8 = 32 | 8;

/// The weights of each pair, for lanes that each make one of the first four samples.
const fn lane_weights(first: usize, lanes_each: usize) -> [[i16; 32]; 4] {
    let (mut weights, mut at) = ([[0; 32]; 4], 0);
    while at < 4 * 32 {
        let (pair, lane, member) = (at / 32, at % 32 / 2, at % 2);
        weights[pair][at % 32] = WEIGHTS[(first + lane / lanes_each) % 4][ORDER[2 * pair + member]];
        at += 1;
    }
    weights
}
/// Down the columns, a vector makes two rows. Along the rows, it makes half of four.
static DOWN: [[[i16; 32]; 4]; 2] = [lane_weights(0, 8), lane_weights(2, 8)];
static ALONG: [[i16; 32]; 4] = lane_weights(0, 1);

/// Byte shuffles within each 16. The first four repeat a row's pair.
static SPREAD: [[u32; 16]; 4] = [[0x0302_0100; 16], [0x0706_0504; 16], [0x0b0a_0908; 16], [0x0f0e_0d0c; 16]];
/// This one sorts out a row and its mirror image, whose four halves are interleaved.
static UNTANGLE: [[u8; 16]; 4] = [[0, 4, 8, 12, 13, 9, 5, 1, 2, 6, 10, 14, 15, 11, 7, 3]; 4];

/// Every sample of a block that has no AC coefficient.
#[inline(always)]
pub fn flat_sample(dc: i16, step: i16) -> u8 {
    (((i32::from(dc) * i32::from(step) + 4) >> 3) + 128).clamp(0, 255) as u8
}

/// Without `HAS_HIGH`, the frequencies from 4 up must be zero. A damaged file can overflow, to other wrong pixels.
#[inline(always)]
pub fn transform<S: Simd, const HAS_HIGH: bool>(
    simd: S,
    coefficients: &Coefficients,
    steps: &Coefficients,
) -> [[u8; 8]; 8] {
    let mut pairs = [i16x32::splat(simd, 0); 4];
    for (number, pair) in pairs.iter_mut().enumerate() {
        let [coefficients, steps] = [&coefficients[16 * number..][..16], &steps[16 * number..][..16]];
        let values = i16x16::from_slice(simd, coefficients) * i16x16::from_slice(simd, steps);
        *pair = values.combine(values);
    }
    let [rows_0_1, rows_7_6] = mirrored_sums::<S, HAS_HIGH>(simd, &pairs, &DOWN[0], SHIFTS[0], 0);
    let [rows_2_3, rows_5_4] = mirrored_sums::<S, HAS_HIGH>(simd, &pairs, &DOWN[1], SHIFTS[0], 0);
    let upper = transform_rows::<S, HAS_HIGH>(simd, rows_0_1.saturating_narrow(rows_2_3));
    let lower = transform_rows::<S, HAS_HIGH>(simd, rows_7_6.saturating_narrow(rows_5_4));

    let order = u8x64::from_slice(simd, UNTANGLE.as_flattened());
    let bytes = (upper | (lower << 16)).bitcast::<u8x64<S>>().swizzle_dyn_within_blocks(order);
    let rows: &[[u8; 8]] = bytes.as_slice().as_chunks().0;
    [rows[0], rows[2], rows[4], rows[6], rows[7], rows[5], rows[3], rows[1]]
}

/// Four rows. A lane's lowest byte is a sample of the left half, and the next is its mirror image.
#[inline(always)]
fn transform_rows<S: Simd, const HAS_HIGH: bool>(simd: S, rows: i16x32<S>) -> i32x16<S> {
    let mut pairs = [rows; 4];
    for (number, pair) in pairs.iter_mut().enumerate() {
        *pair =
            rows.swizzle_dyn_within_blocks(u8x64::from_slice(simd, bytemuck::cast_slice(&SPREAD[number])));
    }
    let [left, right] = mirrored_sums::<S, HAS_HIGH>(simd, &pairs, &ALONG, SHIFTS[1], 128);
    left.max(0).min(255) | (right.max(0).min(255) << 8)
}

/// The samples that `weights` make, and their mirror images, rounded and raised by `centre`.
#[inline(always)]
fn mirrored_sums<S: Simd, const HAS_HIGH: bool>(
    simd: S,
    pairs: &[i16x32<S>; 4],
    weights: &[[i16; 32]; 4],
    shift: u32,
    centre: i32,
) -> [i32x16<S>; 2] {
    let mut sums = [i32x16::splat(simd, (2 * centre + 1) << (shift - 1)), i32x16::splat(simd, 0)];
    for number in 0..if HAS_HIGH { 4 } else { 2 } {
        sums[number % 2] += pairs[number].pairwise_dot_product(i16x32::from_slice(simd, &weights[number]));
    }
    let [even, odd] = sums;
    [(even + odd) >> shift, (even - odd) >> shift]
}
