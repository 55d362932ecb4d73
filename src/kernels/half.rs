//! Float16 weights, which are widened as they are read.

use fearless_simd::{Level, dispatch, prelude::*};
use half::f16;

/// An element of a packed matrix.
pub trait Weight: Copy + Sync {
    /// The first vector of `values`.
    fn load<S: Simd>(simd: S, values: &[Self]) -> S::f32s;
}

impl Weight for f32 {
    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self]) -> S::f32s {
        super::load(simd, values, 0)
    }
}

impl Weight for f16 {
    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self]) -> S::f32s {
        let values: &[u16] = bytemuck::cast_slice(&values[..S::f32s::LEN]);
        #[cfg(target_arch = "x86_64")]
        if let Some(floats) = x86::widen(simd, values) {
            return floats;
        }
        widen_by_bits::<S>(S::u32s::from_fn(simd, |lane| values[lane].into()))
    }
}

#[inline(always)]
fn widen_by_bits<S: Simd>(halves: S::u32s) -> S::f32s {
    /// The difference between the exponent biases of the two formats. Multiplying by it also mends a subnormal.
    const REBIAS: f32 = (1u128 << 112) as f32;
    const INFINITY: u32 = 0x7c00;

    let (sign, magnitude) = ((halves & 0x8000) << 16, halves & 0x7fff);
    let finite = (S::f32s::from_bits(magnitude << 13) * REBIAS).to_bits();
    let bits = magnitude.simd_ge(INFINITY).select(finite | f32::INFINITY.to_bits(), finite);
    S::f32s::from_bits(bits | sign)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m128i, __m256, __m256i, __m512, _mm256_cvtph_ps, _mm512_cvtph_ps};

    use fearless_simd::{Level, f32x8, f32x16, kernel, prelude::*, u16x8, u16x16};

    kernel!(
        #[inline(always)]
        fn widen_8(_avx2: Avx2, halves: __m128i) -> __m256 {
            _mm256_cvtph_ps(halves)
        }
    );

    kernel!(
        #[inline(always)]
        fn widen_16(_avx512: Avx512, halves: __m256i) -> __m512 {
            _mm512_cvtph_ps(halves)
        }
    );

    /// `None` at a level that has no instruction for it.
    #[inline(always)]
    pub fn widen<S: Simd>(simd: S, halves: &[u16]) -> Option<S::f32s> {
        match simd.level() {
            Level::Avx2(avx2) => {
                let floats = f32x8::simd_from(avx2, widen_8(avx2, u16x8::from_slice(avx2, halves).into()));
                Some(S::f32s::from_slice(simd, floats.as_slice()))
            }
            Level::Avx512(avx512) => {
                let floats = widen_16(avx512, u16x16::from_slice(avx512, halves).into());
                Some(S::f32s::from_slice(simd, f32x16::simd_from(avx512, floats).as_slice()))
            }
            _ => None,
        }
    }
}

/// Fills `out` from the start of `halves`.
pub fn widen(level: Level, halves: &[f16], out: &mut [f32]) {
    dispatch!(level, simd => widen_with(simd, &halves[..out.len()], out));
}

#[inline(always)]
fn widen_with<S: Simd>(simd: S, halves: &[f16], out: &mut [f32]) {
    let (mut from, mut to) = (halves.chunks_exact(S::f32s::LEN), out.chunks_exact_mut(S::f32s::LEN));
    for (halves, out) in (&mut from).zip(&mut to) {
        f16::load(simd, halves).store_slice(out);
    }
    for (half, out) in from.remainder().iter().zip(to.into_remainder()) {
        *out = half.to_f32();
    }
}
