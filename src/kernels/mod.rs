//! Loops over slices and integers. They trust their arguments: the ops have checked them.
//!
//! No kernel reads what its output held before, and none lets the thread count change a result.
//!
//! A constant that the closure of `vectorize` captures is no longer one, so name such values inside it.
//!
//! Arrays of vectors are walked by reference. An iterator that owns 512-bit vectors is not optimised away: it moves
//! them through the stack in pieces, which can take as long as the arithmetic.

/// A loop of up to eight turns, written out. The compiler does not unroll a long body, and then keeps the arrays of
/// vectors that it indexes in memory.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:block) => {
        const { assert!($count <= 8) };
        unrolled!($index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($index:ident, $count:expr, $body:block, $($turn:literal)*) => {$(
        if const { $turn < $count } {
            let $index: usize = $turn % $count;
            $body
        }
    )*};
}

pub mod ahead;
#[cfg(target_arch = "x86_64")]
mod amx;
pub mod attention;
pub mod blocked;
mod curves;
pub mod depthwise;
pub mod dot;
pub mod epilogue;

pub mod gates;
pub mod gemm;
pub mod grouped;
pub mod half;
pub mod integer;
pub mod layout;
mod machine;
pub mod math;
pub mod one_row;
pub mod paired;
pub mod panels;
pub mod patches;
pub mod peak;
pub mod pool;
pub mod program;
pub mod quantize;
pub mod reduce;
pub mod sample;
mod scratch;
mod series;
pub mod shallow;
pub mod softmax;
pub mod sparse;
pub mod split;
pub mod standardize;
pub mod stream;
mod transpose;
pub mod window;
pub mod winograd;

use fearless_simd::{Level, prelude::*};
use ndarray::{ArrayViewMut2, Axis};

use crate::parallel::Threads;
use ahead::NextWeights;

/// A running sum of this many like terms is off by up to one part in 10,000, and the error grows with them.
pub const MAX_RUNNING_DEPTH: usize = 8192;
/// Longer sums are made in blocks of this many terms, which are added as doubles.
pub const DEPTH_BLOCK: usize = 2048;

/// The floats in a cache line.
const LINE: usize = 16;

/// Adding this to a small float rounds it to an integer, and leaves that in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// The instructions and the threads that a kernel may use.
#[derive(Clone)]
pub struct Cpu {
    pub level: Level,
    pub dots: integer::Dots,
    /// Whether additions of vectors go on at full speed beside multiply-adds.
    pub has_spare_adders: bool,
    pub threads: Threads,
    pub next_weights: NextWeights,
}

impl Cpu {
    pub fn new(level: Level, threads: Threads) -> Self {
        Self {
            level,
            dots: integer::Dots::best(level),
            has_spare_adders: machine::has_spare_adders(),
            threads,
            next_weights: NextWeights::NONE,
        }
    }

    /// For a part of an op's work.
    pub fn serial(&self) -> Self {
        Self { threads: Threads::SERIAL, next_weights: NextWeights::NONE, ..*self }
    }

    /// The level for runs of `len` floats. AVX2 stands in for AVX-512 where they would not fill its vectors.
    fn level_for(&self, len: usize) -> Level {
        match (self.level, len) {
            #[cfg(target_arch = "x86_64")]
            (Level::Avx512(_), ..16) => self.level.as_avx2().map_or(self.level, Level::Avx2),
            _ => self.level,
        }
    }

    /// One thread, and AVX2 if its vectors hold so many columns. Intel's cores load those quicker than wider ones.
    pub fn for_columns(&self, columns: usize) -> Self {
        let level = if columns <= 8 { self.level_for(columns) } else { self.level };
        Self { level, ..self.serial() }
    }

    /// How many floats a vector holds.
    pub fn lanes(&self) -> usize {
        fn of<S: Simd>(_: S) -> usize {
            S::f32s::LEN
        }
        fearless_simd::dispatch!(self.level, simd => of(simd))
    }
}

/// The SIMD levels that this machine can run, best last. Never empty.
pub fn simd_levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        ("sse2", best.as_sse2().map(Level::Sse2)),
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("avx512", best.as_avx512().map(Level::Avx512)),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [(if cfg!(target_arch = "aarch64") { "neon" } else { "scalar" }, Some(best))];
    levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..][..S::f32s::LEN])
}

/// The first of the bytes, one to a lane.
#[inline(always)]
fn load_bytes<S: Simd>(simd: S, bytes: &[u8]) -> S::i32s {
    let mut vector = S::u8s::splat(simd, 0);
    vector.as_mut_slice()[..S::i32s::LEN].copy_from_slice(&bytes[..S::i32s::LEN]);
    vector.widen().0.widen().0.cast_signed()
}

#[inline(always)]
fn store<S: Simd>(vector: S::f32s, values: &mut [f32], at: usize) {
    vector.store_slice(&mut values[at..][..S::f32s::LEN]);
}

#[inline(always)]
fn store_all<S: Simd, const VECTORS: usize>(vectors: [S::f32s; VECTORS], out: &mut [f32]) {
    for (index, &vector) in vectors.iter().enumerate() {
        store::<S>(vector, out, index * S::f32s::LEN);
    }
}

/// Stores as much of the vector as the row has room for from `at` on.
#[inline(always)]
fn store_clipped<S: Simd>(vector: S::f32s, row: &mut [f32], at: usize) {
    #[cold]
    #[inline(never)]
    fn copy(from: &[f32], to: &mut [f32]) {
        to.copy_from_slice(&from[..to.len()]);
    }
    match row.get_mut(at..) {
        Some(rest) if rest.len() >= S::f32s::LEN => store::<S>(vector, rest, 0),
        Some(rest) => copy(vector.as_slice(), rest),
        None => {}
    }
}

/// The rows of a block of a row-major matrix.
fn rows_of<'a, T>(block: &'a mut ArrayViewMut2<T>) -> Vec<&'a mut [T]> {
    let (count, len) = block.dim();
    if block.is_standard_layout() {
        return block.as_slice_mut().unwrap_or_default().chunks_exact_mut(len).collect();
    }
    let mut rows = Vec::with_capacity(count);
    rows.extend(block.outer_iter_mut().filter_map(|row| row.into_slice()));
    rows
}

/// Cuts a view along an axis into at most `count` even pieces of whole units, each with where it starts.
fn pieces<T>(
    view: ArrayViewMut2<T>,
    axis: Axis,
    unit: usize,
    count: usize,
) -> impl Iterator<Item = (usize, ArrayViewMut2<T>)> {
    let (total, mut rest) = (view.len_of(axis), Some(view));
    let (units, count) = (total.div_ceil(unit), count.min(total.div_ceil(unit)));
    let start = move |piece: usize| (units * piece / count * unit).min(total);
    (0..count).filter_map(move |number| {
        let (piece, after) = rest.take()?.split_at(axis, start(number + 1) - start(number));
        rest = Some(after);
        Some((start(number), piece))
    })
}

/// Where the vectors that cover `len` values start. The last overlaps its neighbour, so `len >= lanes`.
#[inline(always)]
fn vector_starts(len: usize, lanes: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(lanes)).map(move |vector| (vector * lanes).min(len - lanes))
}

/// Asks for a cache line ahead of its use. Any address will do: a prefetch never faults.
#[inline(always)]
pub fn prefetch<T>(level: Level, address: *const T) {
    fetch(level, address.cast(), false);
}

/// [`prefetch`] into the L1 cache, for a line that is needed within a few hundred cycles.
#[inline(always)]
fn prefetch_near<T>(level: Level, address: *const T) {
    fetch(level, address.cast(), true);
}

#[inline(always)]
fn fetch(level: Level, address: *const i8, is_near: bool) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        fearless_simd::kernel!(
            #[inline(always)]
            fn hint(_sse2: Sse2, address: *const i8, is_near: bool) {
                if is_near {
                    _mm_prefetch::<_MM_HINT_T0>(address)
                } else {
                    _mm_prefetch::<_MM_HINT_T1>(address)
                }
            }
        );
        if let Some(sse2) = level.as_sse2() {
            hint(sse2, address, is_near);
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (level, address, is_near);
}
