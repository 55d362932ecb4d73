//! The dot-product instructions that `fearless_simd` has no token for.
//!
//! Only `detect` makes one of these tokens, so to hold one proves that the CPU has its instructions.

#![expect(unsafe_code)]

#[cfg(target_arch = "aarch64")]
pub use arm::NeonDot;
#[cfg(target_arch = "x86_64")]
pub use x86::{AvxVnni, HalfVnni};

use super::dots::{Dot, Words};

/// A token for `$base` and the listed features. `$add` is a function that needs no others.
macro_rules! extension {
    (
        $(#[$doc:meta])*
        $name:ident($base:ty): $detected:ident!($($feature:tt),+) beside $base_features:literal,
        add = $add:ident,
        $($constant:item)*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name($base);

        impl $name {
            pub fn detect(base: $base) -> Option<Self> {
                ($(std::arch::$detected!($feature))&&+).then_some(Self(base))
            }
        }

        impl Dot for $name {
            type S = $base;

            $($constant)*

            #[inline(always)]
            fn simd(self) -> $base {
                self.0
            }

            #[inline(always)]
            fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
                #[target_feature(enable = $base_features)]
                $(#[target_feature(enable = $feature)])+
                fn enabled<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: the base token proves the first features, and `detect` has found the others.
                unsafe { enabled(work) }
            }

            #[inline(always)]
            fn add(self, sums: Words<Self>, left: Words<Self>, right: Words<Self>) -> Words<Self> {
                // SAFETY: `detect` has found the function's features, and it touches no memory.
                let sums = unsafe { $add(sums.into(), left.into(), right.into()) };
                fearless_simd::SimdInto::simd_into(sums, self.0)
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm256_dpbusd_avx_epi32, _mm256_dpbusd_epi32};

    use fearless_simd::Avx2;

    use super::{Dot, Words};

    extension! {
        /// Recent CPUs without AVX-512.
        AvxVnni(Avx2): is_x86_feature_detected!("avxvnni")
            beside "fxsr,avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,lzcnt,movbe,popcnt,xsave",
        add = _mm256_dpbusd_avx_epi32,
        const TILE_ROWS: usize = 6;
    }

    extension! {
        /// AVX-512 VNNI on 256 bits, for Cascade Lake, which lacks other parts of the AVX-512 level.
        HalfVnni(Avx2): is_x86_feature_detected!("avx512f", "avx512vl", "avx512vnni")
            beside "fxsr,avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,lzcnt,movbe,popcnt,xsave",
        add = _mm256_dpbusd_epi32,
        const TILE_ROWS: usize = 8;
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::int32x4_t;

    use fearless_simd::Neon;

    use super::{Dot, Words};

    /// Stable Rust has no intrinsic for it.
    #[inline]
    #[target_feature(enable = "dotprod")]
    fn sdot(mut sums: int32x4_t, left: int32x4_t, right: int32x4_t) -> int32x4_t {
        // SAFETY: the instruction reads and writes only the registers that it names.
        unsafe {
            std::arch::asm!(
                "sdot {sums:v}.4s, {left:v}.16b, {right:v}.16b",
                sums = inout(vreg) sums,
                left = in(vreg) left,
                right = in(vreg) right,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sums
    }

    extension! {
        NeonDot(Neon): is_aarch64_feature_detected!("dotprod") beside "neon",
        add = sdot,
        const TILE_ROWS: usize = 8;
        const IS_LEFT_SIGNED: bool = true;
    }
}
