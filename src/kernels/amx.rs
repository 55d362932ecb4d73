//! Intel's matrix unit, AMX, for which stable Rust has no intrinsics.
//!
//! It has eight registers, called tiles, of 16 lines of 64 bytes. Here four hold a block of 32 × 32 sums, two the
//! upper and lower half of its left side, and two its right side. A `HALF` is 0 for the upper, and 1 for the lower.

#![expect(unsafe_code)]

use std::arch::asm;
use std::marker::PhantomData;
use std::sync::LazyLock;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::Avx512;

pub const TILE_LINES: usize = 16;
const LINE_BYTES: usize = 64;
/// The rows of a block of sums, and its columns.
pub const BLOCK: usize = 2 * TILE_LINES;

const LEFT: usize = 4;
const RIGHT: usize = 6;

/// Only [`Amx::detect`] makes one, so to hold one proves that this process may use the unit.
#[derive(Clone, Copy)]
pub struct Amx(Avx512);

impl Amx {
    pub fn detect(avx512: Avx512) -> Option<Self> {
        static IS_GRANTED: LazyLock<bool> = LazyLock::new(ask_system);
        IS_GRANTED.then_some(Self(avx512))
    }

    pub fn simd(self) -> Avx512 {
        self.0
    }

    /// Takes this thread's tiles, for about 70 ns. A thread must hold them only once.
    pub fn tiles(self) -> Tiles {
        /// A palette's number, then each tile's bytes in a line as 16 bits, then each tile's lines.
        static SHAPES: [u8; 64] = {
            let (mut shapes, mut tile) = ([0; 64], 0);
            shapes[0] = 1;
            while tile < 8 {
                shapes[16 + 2 * tile] = LINE_BYTES as u8;
                shapes[48 + tile] = TILE_LINES as u8;
                tile += 1;
            }
            shapes
        };
        // SAFETY: `self` proves the instruction, which reads the 64 bytes. The compiler keeps nothing in tiles.
        unsafe { asm!("ldtilecfg [{}]", in(reg) &SHAPES, options(readonly, nostack, preserves_flags)) };
        Tiles(PhantomData)
    }
}

/// Linux has a process ask first, since the tiles add 8 KB to a signal's frame.
#[cfg(target_os = "linux")]
fn ask_system() -> bool {
    const ARCH_PRCTL: i64 = 158;
    const REQUEST_PERMISSION: i64 = 0x1023;
    const TILE_DATA: i64 = 18;
    /// Products of bfloat16, tiles, and products of bytes.
    const FEATURES: u32 = 1 << 22 | 1 << 24 | 1 << 25;
    unsafe extern "C" {
        fn syscall(number: i64, ...) -> i64;
    }
    // SAFETY: Every CPU with AVX-512 has leaf 7. The signature is libc's, and this request takes no pointer.
    unsafe {
        std::arch::x86_64::__cpuid_count(7, 0).edx & FEATURES == FEATURES
            && syscall(ARCH_PRCTL, REQUEST_PERMISSION, TILE_DATA) == 0
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_system() -> bool {
    false
}

/// The tiles of one thread, which this cannot leave. Strides count elements.
pub struct Tiles(PhantomData<*const ()>);

/// An instruction on tiles alone.
macro_rules! on_tiles {
    ($template:literal $(, $tile:expr)*) => {
        // SAFETY: The caller has `Tiles`, which proves the instruction. It touches no memory and no other register.
        unsafe { asm!($template, $(const $tile,)* options(nomem, nostack, preserves_flags)) }
    };
}

impl Tiles {
    #[inline(always)]
    pub fn set_left<const HALF: usize>(&mut self, values: &[impl Pod], stride: usize) {
        match HALF {
            0 => self.load::<LEFT, _>(values, stride),
            _ => self.load::<{ LEFT + 1 }, _>(values, stride),
        }
    }

    /// `words` has 16 lines of 32, one for each column.
    #[inline(always)]
    pub fn set_right(&mut self, words: &[i32]) {
        self.load::<RIGHT, _>(words, BLOCK);
        self.load::<{ RIGHT + 1 }, _>(&words[TILE_LINES..], BLOCK);
    }

    /// A word is four unsigned bytes on the left, and four signed ones on the right. The sums are integers.
    #[inline(always)]
    pub fn add_byte_products<const HALF: usize>(&mut self) {
        on_tiles!("tdpbusd tmm{}, tmm{}, tmm{}", 2 * HALF, LEFT + HALF, RIGHT);
        on_tiles!("tdpbusd tmm{}, tmm{}, tmm{}", 2 * HALF + 1, LEFT + HALF, RIGHT + 1);
    }

    /// A word is two bfloat16 on both sides. The sums are floats.
    #[inline(always)]
    pub fn add_bfloat_products<const HALF: usize>(&mut self) {
        on_tiles!("tdpbf16ps tmm{}, tmm{}, tmm{}", 2 * HALF, LEFT + HALF, RIGHT);
        on_tiles!("tdpbf16ps tmm{}, tmm{}, tmm{}", 2 * HALF + 1, LEFT + HALF, RIGHT + 1);
    }

    #[inline(always)]
    pub fn clear_sums<const HALF: usize>(&mut self) {
        on_tiles!("tilezero tmm{}", 2 * HALF);
        on_tiles!("tilezero tmm{}", 2 * HALF + 1);
    }

    /// `sums` has 16 rows of 32.
    #[inline(always)]
    pub fn load_sums<const HALF: usize>(&mut self, sums: &[f32]) {
        if HALF == 0 {
            self.load::<0, _>(sums, BLOCK);
            self.load::<1, _>(&sums[TILE_LINES..], BLOCK);
        } else {
            self.load::<2, _>(sums, BLOCK);
            self.load::<3, _>(&sums[TILE_LINES..], BLOCK);
        }
    }

    #[inline(always)]
    pub fn store_sums<const HALF: usize>(&mut self, sums: &mut [impl Pod]) {
        if HALF == 0 {
            self.store::<0, _>(sums, BLOCK);
            self.store::<1, _>(&mut sums[TILE_LINES..], BLOCK);
        } else {
            self.store::<2, _>(sums, BLOCK);
            self.store::<3, _>(&mut sums[TILE_LINES..], BLOCK);
        }
    }

    #[inline(always)]
    fn load<const TILE: usize, T: Pod>(&mut self, values: &[T], stride: usize) {
        let stride = stride * size_of::<T>();
        let bytes = &cast_slice::<T, u8>(values)[..extent(stride)];
        // SAFETY: `self` proves the instruction, and the 16 lines that it reads lie within `bytes`.
        unsafe {
            asm!(
                "tileloadd tmm{}, [{} + {}]", const TILE, in(reg) bytes.as_ptr(), in(reg) stride,
                options(readonly, nostack, preserves_flags),
            );
        }
    }

    #[inline(always)]
    fn store<const TILE: usize, T: Pod>(&mut self, values: &mut [T], stride: usize) {
        let stride = stride * size_of::<T>();
        let bytes = &mut cast_slice_mut::<T, u8>(values)[..extent(stride)];
        // SAFETY: `self` proves the instruction, and the 16 lines that it writes lie within `bytes`.
        unsafe {
            asm!(
                "tilestored [{} + {}], tmm{}", in(reg) bytes.as_mut_ptr(), in(reg) stride, const TILE,
                options(nostack, preserves_flags),
            );
        }
    }
}

/// The bytes from the start of a tile's first line to the end of its last.
#[inline(always)]
fn extent(stride: usize) -> usize {
    stride.saturating_mul(TILE_LINES - 1).saturating_add(LINE_BYTES)
}

impl Drop for Tiles {
    /// Tiles in use are saved at every switch of threads, and keep a core from its deeper sleep.
    fn drop(&mut self) {
        on_tiles!("tilerelease");
    }
}
