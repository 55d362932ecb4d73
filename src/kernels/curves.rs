//! The functions that are approximated on vectors.

use std::f32::consts::{FRAC_2_PI, LOG2_E};

use fearless_simd::prelude::*;

use super::ROUNDER;
use super::math::clamp_vector;

/// The coefficients go from the highest power down.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// e^x = 2^n · e^r, with n the integer nearest to x / ln 2. Gives e^r from its Taylor series, and n in the low bits.
#[inline(always)]
fn split_exp<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::u32s) {
    /// ln 2 in two parts, the first so short that its product with n is exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], x));
    let series = polynomial(simd, r, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    (series, rounded.to_bits())
}

/// Within 3 ulp.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Beyond these, the result is zero or infinite anyway.
    let x = clamp_vector::<S>(x, S::f32s::splat(simd, -104.0), S::f32s::splat(simd, 89.0));
    let (series, n) = split_exp(simd, x);
    // Two factors, because 2^n itself is out of range at both ends.
    let exponents = n - (ROUNDER.to_bits() - 2 * 127);
    let half = exponents >> 1;
    series * S::f32s::from_bits(half << 23) * S::f32s::from_bits((exponents - half) << 23)
}

/// [`exp`] of what is not positive. A result below about 1e-38 is zero, which spares a masked score the slow subnormals.
#[inline(always)]
pub fn exp_of_negative<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    /// Here n is -127, whose power has the bits of zero.
    const FLOOR: f32 = -88.0;
    let (series, n) =
        split_exp(simd, clamp_vector::<S>(x, S::f32s::splat(simd, FLOOR), S::f32s::splat(simd, 0.0)));
    series * S::f32s::from_bits((n + 127) << 23)
}

/// A result below about 1e-38 is zero.
#[inline(always)]
pub fn sigmoid<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // At these ends n is -127 and 128, whose powers have the bits of zero and of infinity.
    let (low, high) = (S::f32s::splat(simd, -88.0), S::f32s::splat(simd, 89.0));
    let (series, n) = split_exp(simd, clamp_vector::<S>(-x, low, high));
    series.mul_add(S::f32s::from_bits((n + 127) << 23), 1.0).recip()
}

#[inline(always)]
pub fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let far = (exp(simd, x.abs() * 2.0) + 1.0).recip().mul_add(-2.0, 1.0).copysign(x);
    // That cancels near zero, where the Taylor series is exact enough.
    let series = polynomial(simd, x * x, [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
    x.abs().simd_lt(0.3).select(series * x, far)
}

/// A ratio of polynomials, fitted for the least relative error. That is 2e-8, and 4e-7 with rounding.
#[inline(always)]
pub fn erf<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    /// From here on, it rounds to 1.
    const END: f32 = 3.92;
    const ABOVE: [f32; 6] = [
        2.050_084_3e-6,
        2.848_838_3e-4,
        3.765_654_3e-3,
        0.052_748_84,
        0.190_407_3,
        std::f32::consts::FRAC_2_SQRT_PI,
    ];
    const BELOW: [f32; 6] = [3.809_174e-5, 1.162_545e-3, 0.014_969_291, 0.114_109_464, 0.502_076_8, 1.0];

    let (size, square, one) = (x.abs(), x * x, S::f32s::splat(simd, 1.0));
    let ratio = size * polynomial(simd, square, ABOVE) / polynomial(simd, square, BELOW);
    (size.simd_ge(END) | ratio.simd_gt(one)).select(one, ratio).copysign(x)
}

/// The sine of `x` plus some quarter turns, which for one is the cosine. `exact` is the same for a number.
#[inline(always)]
pub fn sine<S: Simd>(simd: S, x: S::f32s, quarters: u32, exact: fn(f32) -> f32) -> S::f32s {
    /// Below this, there are fewer than 2^12 quarter turns.
    const LIMIT: f32 = 6000.0;
    /// π / 2 in parts, all but the last of 12 bits, so that their products with such a count are exact.
    const QUARTER_TURN: [f32; 4] = {
        let (mut rest, mut parts, mut part) = (std::f64::consts::FRAC_PI_2, [0.0; 4], 0);
        while part < 3 {
            parts[part] = f32::from_bits((rest as f32).to_bits() & !0xfff);
            (rest, part) = (rest - parts[part] as f64, part + 1);
        }
        parts[3] = rest as f32;
        parts
    };

    let rounded = x.mul_add(FRAC_2_PI, ROUNDER);
    let (count, quadrant) = (rounded - ROUNDER, rounded.to_bits() + quarters);
    let mut r = x;
    for part in QUARTER_TURN {
        r -= count * part;
    }
    let odd = r * polynomial(simd, r * r, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]);
    let even =
        polynomial(simd, r * r, [-1.0 / 3_628_800.0, 1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
    let size = (quadrant & 1).simd_eq(0).select(odd, even);
    let mut result = S::f32s::from_bits(size.to_bits() ^ (quadrant & 2) << 30);

    if x.abs().simd_gt(LIMIT).any_true() {
        for (result, &x) in
            result.as_mut_slice().iter_mut().zip(x.as_slice()).filter(|(_, x)| x.abs() > LIMIT)
        {
            *result = exact(x);
        }
    }
    result
}
