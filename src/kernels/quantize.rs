//! From floats to bytes.

use bytemuck::Pod;
use fearless_simd::{Level, dispatch, prelude::*};

use super::program::{self, CHUNK, Step};
use super::scratch::Scratch;
use super::{Cpu, ROUNDER, load, load_bytes};

/// Four vectors of 16 lanes.
const MAX_GROUP: usize = 64;

/// Gives `round(x / scale) + zero`, held to a range. A tie goes to the even number, and a NaN to the low end.
#[derive(Clone, Copy)]
pub struct Quantizer {
    pub scale: f32,
    pub zero: i32,
    /// That of a signed or an unsigned byte, or a part of it.
    pub range: [i32; 2],
}

/// A [`Quantizer`] in registers, for values that have been divided by its scale.
#[derive(Clone, Copy)]
pub struct Rounder<S: Simd> {
    #[cfg(target_arch = "x86_64")]
    simd: S,
    bounds: [S::f32s; 2],
    /// Unsigned results are narrowed as signed ones, 128 lower, and then get their top bit flipped.
    zero: S::i16s,
    flip: S::u8s,
    /// The range, so lowered.
    #[cfg(target_arch = "x86_64")]
    limits: [S::i8s; 2],
}

impl Quantizer {
    #[inline(always)]
    pub fn rounder<S: Simd>(&self, simd: S) -> Rounder<S> {
        let lowering = if self.range[0] < 0 { 0 } else { 128 };
        let [low, high] = self.range;
        Rounder {
            #[cfg(target_arch = "x86_64")]
            simd,
            bounds: [
                S::f32s::splat(simd, (low - self.zero) as f32),
                S::f32s::splat(simd, (high - self.zero) as f32),
            ],
            zero: S::i16s::splat(simd, (self.zero - lowering) as i16),
            flip: S::u8s::splat(simd, lowering as u8),
            #[cfg(target_arch = "x86_64")]
            limits: [
                S::i8s::splat(simd, (low - lowering) as i8),
                S::i8s::splat(simd, (high - lowering) as i8),
            ],
        }
    }

    pub fn run(&self, cpu: &Cpu, values: &[f32], out: &mut [u8]) {
        cpu.threads.for_rows(out, CHUNK, CHUNK / 2, |chunk, out| {
            self.apply(cpu.level, &values[chunk * CHUNK..], out);
        });
    }

    /// Quantises the results of elementwise steps, which are never stored.
    pub fn run_after(&self, cpu: &Cpu, steps: &[Step], out: &mut [u8]) {
        cpu.threads.for_rows(out, CHUNK, (program::cost(steps) + 4) * CHUNK / 8, |first, out| {
            let mut floats = Scratch::new(CHUNK);
            for (chunk, out) in (first..).zip(out.chunks_mut(CHUNK)) {
                program::apply(cpu.level, steps, chunk * CHUNK, &mut floats[..out.len()]);
                self.apply(cpu.level, &floats, out);
            }
        });
    }

    /// Fills `out` from the start of `values`.
    fn apply(&self, level: Level, values: &[f32], out: &mut [u8]) {
        dispatch!(level, simd => {
            let values = &values[..out.len()];
            self.rounder(simd).fill(values, values, out, #[inline(always)] |values, _, at| load(simd, values, at) / self.scale);
        });
    }

    /// Quantises `a * factors[0] + b * factors[1] + shift`, for two tensors of unsigned or of signed bytes. The
    /// shift includes every zero point, so this one's is not used, and neither is its scale.
    pub fn run_on_sum(&self, cpu: &Cpu, [a, b]: [&[u8]; 2], factors: [f32; 2], shift: f32, out: &mut [u8]) {
        let sign = if self.range[0] < 0 { 0x80 } else { 0 };
        cpu.threads.for_rows(out, CHUNK, CHUNK / 2, |chunk, out| {
            let [a, b] = [a, b].map(|bytes| &bytes[chunk * CHUNK..][..out.len()]);
            dispatch!(cpu.level, simd => {
                Self { zero: 0, ..*self }.rounder(simd).fill(a, b, out, #[inline(always)] |a, b, at| {
                    let b = byte_floats(simd, &b[at..], sign).mul_add(factors[1], shift);
                    byte_floats(simd, &a[at..], sign).mul_add(factors[0], b)
                });
            });
        });
    }
}

impl<S: Simd> Rounder<S> {
    #[inline(always)]
    fn clamp(&self, x: S::f32s) -> S::f32s {
        let [low, high] = self.bounds;
        // On a NaN, x86's plain instruction gives its second operand too.
        let raised = if cfg!(target_arch = "x86_64") { x.max(low) } else { x.max_precise(low) };
        raised.min(high)
    }

    #[inline(always)]
    fn round(&self, first: S::f32s, second: S::f32s) -> S::i16s {
        let low_bits = (first + ROUNDER).to_bits().narrow((second + ROUNDER).to_bits());
        low_bits.cast_signed() + self.zero
    }

    /// The bytes of four vectors.
    #[inline(always)]
    pub fn narrow(&self, [a, b, c, d]: [S::f32s; 4]) -> S::u8s {
        let [a, b, c, d] = [self.clamp(a), self.clamp(b), self.clamp(c), self.clamp(d)];
        #[cfg(target_arch = "x86_64")]
        if let Some(bytes) = self.saturate([a, b, c, d]) {
            return bytes.cast_unsigned() ^ self.flip;
        }
        self.round(a, b).saturating_narrow(self.round(c, d)).cast_unsigned() ^ self.flip
    }

    /// [`Self::narrow`] for values that fit 32-bit integers, which AVX2 and AVX-512 can hold to the range as bytes.
    #[inline(always)]
    pub fn narrow_moderate(&self, vectors: [S::f32s; 4]) -> S::u8s {
        #[cfg(target_arch = "x86_64")]
        if let Some(bytes) = self.saturate(vectors) {
            return bytes.max(self.limits[0]).min(self.limits[1]).cast_unsigned() ^ self.flip;
        }
        self.narrow(vectors)
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn saturate(&self, [a, b, c, d]: [S::f32s; 4]) -> Option<S::i8s> {
        let (vectors, zero) =
            ([a.as_slice(), b.as_slice(), c.as_slice(), d.as_slice()], self.zero.as_slice());
        match self.simd.level() {
            Level::Avx2(avx2) => {
                Some(S::i8s::from_slice(self.simd, x86::round_256(avx2, vectors, zero).as_slice()))
            }
            Level::Avx512(avx512) => {
                Some(S::i8s::from_slice(self.simd, x86::round_512(avx512, vectors, zero).as_slice()))
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn four<T>(&self, a: &[T], b: &[T], vector: &impl Fn(&[T], &[T], usize) -> S::f32s) -> S::u8s {
        let lanes = S::f32s::LEN;
        self.narrow([vector(a, b, 0), vector(a, b, lanes), vector(a, b, 2 * lanes), vector(a, b, 3 * lanes)])
    }

    /// `vector` gets a stretch of both sources, which are as long as the output, and gives the values at a place.
    #[inline(always)]
    fn fill<T: Pod>(&self, a: &[T], b: &[T], out: &mut [u8], vector: impl Fn(&[T], &[T], usize) -> S::f32s) {
        let (len, whole) = (S::u8s::LEN, out.len() / S::u8s::LEN * S::u8s::LEN);
        for ((a, b), out) in a.chunks_exact(len).zip(b.chunks_exact(len)).zip(out.chunks_exact_mut(len)) {
            self.four(a, b, &vector).store_slice(out);
        }
        let tail = &mut out[whole..];
        if !tail.is_empty() {
            let mut padded = [[T::zeroed(); MAX_GROUP]; 2];
            padded[0][..tail.len()].copy_from_slice(&a[whole..]);
            padded[1][..tail.len()].copy_from_slice(&b[whole..]);
            tail.copy_from_slice(&self.four(&padded[0], &padded[1], &vector).as_slice()[..tail.len()]);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{Avx2, Avx512, f32x8, f32x16, i8x32, i8x64, i16x16, i16x32, kernel, prelude::*};

    kernel!(
        /// AVX2 narrows within the halves of a vector. Putting them in order is slow, so it is done only once.
        #[inline(always)]
        pub fn round_256(avx2: Avx2, vectors: [&[f32]; 4], zero: &[i16]) -> i8x32<Avx2> {
            let whole = |at: usize| _mm256_cvtps_epi32(f32x8::from_slice(avx2, vectors[at]).into());
            let zero = i16x16::from_slice(avx2, zero).into();
            let low = _mm256_adds_epi16(_mm256_packs_epi32(whole(0), whole(1)), zero);
            let high = _mm256_adds_epi16(_mm256_packs_epi32(whole(2), whole(3)), zero);
            let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
            _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), order).simd_into(avx2)
        }
    );

    kernel!(
        /// The same within quarters.
        #[inline(always)]
        pub fn round_512(avx512: Avx512, vectors: [&[f32]; 4], zero: &[i16]) -> i8x64<Avx512> {
            let whole = |at: usize| _mm512_cvtps_epi32(f32x16::from_slice(avx512, vectors[at]).into());
            let zero = i16x32::from_slice(avx512, zero).into();
            let low = _mm512_adds_epi16(_mm512_packs_epi32(whole(0), whole(1)), zero);
            let high = _mm512_adds_epi16(_mm512_packs_epi32(whole(2), whole(3)), zero);
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            _mm512_permutexvar_epi32(order, _mm512_packs_epi16(low, high)).simd_into(avx512)
        }
    );
}

/// `sign` is the top bit for signed bytes, and otherwise 0.
#[inline(always)]
fn byte_floats<S: Simd>(simd: S, bytes: &[u8], sign: i32) -> S::f32s {
    ((load_bytes(simd, bytes) ^ sign) - sign).to_float()
}

/// The lowest and the highest of the values and zero. NaNs are passed over.
pub fn range_with_zero(cpu: &Cpu, values: &[f32]) -> [f32; 2] {
    const PIECE: usize = 8 * CHUNK;
    let mut ranges = vec![[0.0; 2]; values.len().div_ceil(PIECE)];
    cpu.threads.for_rows(&mut ranges, 1, PIECE / 4, |first, ranges| {
        for (range, piece) in ranges.iter_mut().zip(values.chunks(PIECE).skip(first)) {
            *range = dispatch!(cpu.level, _simd => range_of(piece));
        }
    });
    range_of(ranges.as_flattened())
}

#[inline(always)]
fn range_of(values: &[f32]) -> [f32; 2] {
    const LANES: usize = 32;
    let lower = |least: f32, x: f32| if x < least { x } else { least };
    let higher = |most: f32, x: f32| if x > most { x } else { most };

    let (groups, rest) = values.as_chunks::<LANES>();
    let (mut least, mut most) = ([0.0; LANES], [0.0; LANES]);
    for group in groups {
        for lane in 0..LANES {
            least[lane] = lower(least[lane], group[lane]);
            most[lane] = higher(most[lane], group[lane]);
        }
    }
    [least.iter().chain(rest).copied().fold(0.0, lower), most.iter().chain(rest).copied().fold(0.0, higher)]
}
