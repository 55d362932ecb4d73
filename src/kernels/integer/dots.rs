//! The one step of every integer product: each 32-bit lane adds the dot product of four bytes with four bytes.

use fearless_simd::{Level, prelude::*};

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use super::extensions;
#[cfg(target_arch = "x86_64")]
use crate::kernels::amx::{self, Amx};

pub type Words<D> = <<D as Dot>::S as Simd>::i32s;

/// The first and the third byte of a lane.
pub const EVEN_BYTES: i32 = 0x00ff_00ff;

pub trait Dot: Copy {
    type S: Simd;

    /// How many rows a tile of two vectors has: as many as the registers hold.
    const TILE_ROWS: usize = 4;
    /// The right side always is.
    const IS_LEFT_SIGNED: bool = false;
    /// Whether the sum of the first two products, or of the last two, is held to 16 bits.
    const SATURATES: bool = false;

    fn simd(self) -> Self::S;

    /// Runs `work`, which must be inlined, with this level's instructions enabled.
    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        self.simd().vectorize(work)
    }

    fn add(self, sums: Words<Self>, left: Words<Self>, right: Words<Self>) -> Words<Self>;

    /// [`Self::add`] for so few and small products that those of the first two bytes of a lane sum to 16 bits, and
    /// those of the last two as well. [`Self::total`] then gives the sums.
    #[inline(always)]
    fn add_small(self, partial: Words<Self>, left: Words<Self>, right: Words<Self>) -> Words<Self> {
        self.add(partial, left, right)
    }

    #[inline(always)]
    fn total(self, partial: Words<Self>) -> Words<Self> {
        partial
    }
}

/// For any level: the even and the odd bytes are widened, and multiplied as 16-bit pairs.
#[cfg(not(target_arch = "aarch64"))]
#[derive(Clone, Copy)]
pub struct Portable<S>(S);

#[cfg(not(target_arch = "aarch64"))]
impl<S: Simd> Dot for Portable<S> {
    type S = S;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn add(self, sums: S::i32s, left: S::i32s, right: S::i32s) -> S::i32s {
        let (left, right): (S::u16s, S::i16s) = (left.bitcast(), right.bitcast());
        let even = (left & 0xff).cast_signed().pairwise_dot_product((right << 8) >> 8);
        let odd = (left >> 8).cast_signed().pairwise_dot_product(right >> 8);
        sums + (even + odd)
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{Avx2, Avx512, i16x16, i32x8, i32x16, kernel, prelude::*};

    use super::Dot;

    #[inline(always)]
    fn pairs(avx2: Avx2, left: i32x8<Avx2>, right: i32x8<Avx2>) -> i16x16<Avx2> {
        kernel!(
            #[inline(always)]
            fn multiply(_avx2: Avx2, left: __m256i, right: __m256i) -> __m256i {
                _mm256_maddubs_epi16(left, right)
            }
        );
        multiply(avx2, left.into(), right.into()).simd_into(avx2)
    }

    impl Dot for Avx2 {
        type S = Self;

        const SATURATES: bool = true;

        #[inline(always)]
        fn simd(self) -> Self {
            self
        }

        #[inline(always)]
        fn add(self, sums: i32x8<Self>, left: i32x8<Self>, right: i32x8<Self>) -> i32x8<Self> {
            sums + pairs(self, left, right).pairwise_widening_add()
        }

        /// The partial sums are 16-bit, which halves the multiplications.
        #[inline(always)]
        fn add_small(self, partial: i32x8<Self>, left: i32x8<Self>, right: i32x8<Self>) -> i32x8<Self> {
            (partial.bitcast::<i16x16<Self>>() + pairs(self, left, right)).bitcast()
        }

        #[inline(always)]
        fn total(self, partial: i32x8<Self>) -> i32x8<Self> {
            partial.bitcast::<i16x16<Self>>().pairwise_widening_add()
        }
    }

    /// This level includes VNNI.
    impl Dot for Avx512 {
        type S = Self;

        const TILE_ROWS: usize = 8;

        #[inline(always)]
        fn simd(self) -> Self {
            self
        }

        #[inline(always)]
        fn add(self, sums: i32x16<Self>, left: i32x16<Self>, right: i32x16<Self>) -> i32x16<Self> {
            kernel!(
                #[inline(always)]
                fn add(_avx512: Avx512, sums: __m512i, left: __m512i, right: __m512i) -> __m512i {
                    _mm512_dpbusd_epi32(sums, left, right)
                }
            );
            add(self, sums.into(), left.into(), right.into()).simd_into(self)
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;

    use fearless_simd::{Neon, i32x4, kernel, prelude::*};

    use super::Dot;

    impl Dot for Neon {
        type S = Self;

        const TILE_ROWS: usize = 8;
        const IS_LEFT_SIGNED: bool = true;

        #[inline(always)]
        fn simd(self) -> Self {
            self
        }

        #[inline(always)]
        fn add(self, sums: i32x4<Self>, left: i32x4<Self>, right: i32x4<Self>) -> i32x4<Self> {
            kernel!(
                #[inline(always)]
                fn dot(_neon: Neon, left: int32x4_t, right: int32x4_t) -> int32x4_t {
                    let (left, right) = (vreinterpretq_s8_s32(left), vreinterpretq_s8_s32(right));
                    let low = vmull_s8(vget_low_s8(left), vget_low_s8(right));
                    vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(vmull_high_s8(left, right)))
                }
            );
            sums + i32x4::simd_from(self, dot(self, left.into(), right.into()))
        }
    }
}

/// The instructions that a CPU has for it. All give the same results.
#[derive(Clone, Copy)]
pub enum Dots {
    #[cfg(target_arch = "x86_64")]
    Portable(Portable<fearless_simd::Sse2>),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(extensions::AvxVnni),
    #[cfg(target_arch = "x86_64")]
    HalfVnni(extensions::HalfVnni),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    /// AVX-512 does what is too small for the matrix unit.
    #[cfg(target_arch = "x86_64")]
    Amx(Amx),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    #[cfg(target_arch = "aarch64")]
    NeonDot(extensions::NeonDot),
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    Portable(Portable<fearless_simd::Fallback>),
}

/// Evaluates `$body` with `$dot` as a [`Dot`].
macro_rules! with_dot {
    ($dots:expr, $dot:ident => $body:expr) => {
        match $dots {
            #[cfg(not(target_arch = "aarch64"))]
            $crate::kernels::integer::Dots::Portable($dot) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::integer::Dots::Avx2($dot) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::integer::Dots::AvxVnni($dot) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::integer::Dots::HalfVnni($dot) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::integer::Dots::Avx512($dot) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::integer::Dots::Amx(amx) => {
                let $dot = amx.simd();
                $body
            }
            #[cfg(target_arch = "aarch64")]
            $crate::kernels::integer::Dots::Neon($dot) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::kernels::integer::Dots::NeonDot($dot) => $body,
        }
    };
}

pub(in crate::kernels) use with_dot;

impl Dots {
    /// Those that this machine has with the vectors of `level`, best last. Never empty.
    #[cfg(target_arch = "x86_64")]
    pub fn all(level: Level) -> Vec<Self> {
        let all = match level {
            Level::Avx512(avx512) => vec![Some(Self::Avx512(avx512)), Amx::detect(avx512).map(Self::Amx)],
            Level::Avx2(avx2) => vec![
                Some(Self::Avx2(avx2)),
                extensions::HalfVnni::detect(avx2).map(Self::HalfVnni),
                extensions::AvxVnni::detect(avx2).map(Self::AvxVnni),
            ],
            _ => vec![level.as_sse2().map(|sse2| Self::Portable(Portable(sse2)))],
        };
        all.into_iter().flatten().collect()
    }

    #[cfg(target_arch = "aarch64")]
    pub fn all(level: Level) -> Vec<Self> {
        let neon = level.as_neon().expect("every 64-bit ARM has NEON");
        [Self::Neon(neon)].into_iter().chain(extensions::NeonDot::detect(neon).map(Self::NeonDot)).collect()
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub fn all(_: Level) -> Vec<Self> {
        vec![Self::Portable(Portable(fearless_simd::Fallback::new()))]
    }

    pub fn best(level: Level) -> Self {
        Self::all(level).pop().expect("never empty")
    }

    pub fn traits(self) -> Traits {
        fn of<D: Dot>(_: D) -> Traits {
            Traits {
                tile_rows: D::TILE_ROWS,
                is_left_signed: D::IS_LEFT_SIGNED,
                saturates: D::SATURATES,
                has_matrix_unit: false,
            }
        }
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Amx(amx) => Traits { tile_rows: amx::TILE_LINES, has_matrix_unit: true, ..of(amx.simd()) },
            _ => with_dot!(self, dot => of(dot)),
        }
    }
}

/// The constants of a [`Dot`].
#[derive(Clone, Copy)]
pub struct Traits {
    pub tile_rows: usize,
    pub is_left_signed: bool,
    pub saturates: bool,
    pub has_matrix_unit: bool,
}
