//! The one-dimensional Winograd transforms, by Toom-Cook interpolation.
//!
//! `T` inputs are evaluated at the first `T - 1` of [`POINTS`] and at infinity. The points come in opposite
//! pairs, which share their even and odd parts. With `T` of 1, an axis is left as it is.

use fearless_simd::prelude::*;

const POINTS: [f32; 7] = [0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5];

/// The share of filter tap `tap`, of `size`, in position `at` of a tile of `tile`.
pub fn filter_weight(tile: usize, size: usize, at: usize, tap: usize) -> f64 {
    let points = &POINTS[..tile - 1];
    let Some(&point) = points.get(at) else { return f64::from(tap == size - 1) };
    let distances = points.iter().filter(|&&other| other != point).map(|other| f64::from(point - other));
    f64::from(point).powi(tap as i32) / distances.product::<f64>()
}

/// Three taps at the positions of a tile of 4.
#[inline(always)]
pub fn small_filter<S: Simd>([first, middle, last]: [S::f32s; 3]) -> [S::f32s; 4] {
    let ends = (first + last) * 0.5;
    [first, middle.mul_add(0.5, ends), middle.mul_add(-0.5, ends), last]
}

/// Position `i` takes the coefficients of the polynomial that has all the other points as roots.
#[inline(always)]
pub fn input<S: Simd, const T: usize>(tile: [S::f32s; T]) -> [S::f32s; T] {
    let (d, mut out) = (&tile[..], tile);
    let o = &mut out[..];
    if T == 4 {
        // The first has the opposite sign, which spares `small_filter` one.
        (o[0], o[1], o[2], o[3]) = (d[0] - d[2], d[2] + d[1], d[2] - d[1], d[3] - d[1]);
    } else if T == 6 {
        o[0] = d[0].mul_add(4.0, d[2].mul_add(-5.0, d[4]));
        let (even, odd) = (d[2].mul_add(-4.0, d[4]), d[1].mul_add(-4.0, d[3]));
        (o[1], o[2]) = (even + odd, even - odd);
        let (even, odd) = (d[4] - d[2], d[3] - d[1]);
        (o[3], o[4]) = (odd.mul_add(2.0, even), odd.mul_add(-2.0, even));
        o[5] = d[1].mul_add(4.0, d[3].mul_add(-5.0, d[5]));
    } else if T == 8 {
        o[0] = (d[2] - d[4]).mul_add(5.25, d[6] - d[0]);
        for (at, b, c) in [(1, -4.25, 1.0), (3, -1.25, 0.25), (5, -5.0, 4.0)] {
            let even = d[2].mul_add(c, d[4].mul_add(b, d[6]));
            let odd = d[1].mul_add(c, d[3].mul_add(b, d[5]));
            (o[at], o[at + 1]) = (odd.mul_add(POINTS[at], even), odd.mul_add(POINTS[at + 1], even));
        }
        o[7] = (d[3] - d[5]).mul_add(5.25, d[7] - d[1]);
    }
    out
}

/// Output `k` sums the products, each times its point to the power `k`.
#[inline(always)]
pub fn output<S: Simd, const T: usize, const M: usize>(products: [S::f32s; T]) -> [S::f32s; M] {
    let m = &products[..];
    let mut out = [m[0]; M];
    if T == 1 {
        return out;
    }
    for (k, out) in out.iter_mut().enumerate() {
        for pair in 0..T / 2 - 1 {
            let at = 2 * pair + 1;
            let part = if k % 2 == 0 { m[at] + m[at + 1] } else { m[at] - m[at + 1] };
            *out = match (k, pair) {
                (0, _) => *out + part,
                (_, 0) => part,
                _ => part.mul_add(POINTS[at].powi(k as i32), *out),
            };
        }
    }
    out[M - 1] += m[T - 1];
    out
}
