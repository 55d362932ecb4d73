//! Products of floats with weights that are 4-bit or 8-bit codes. A weight is `(code - zero) * scale`, and each
//! block of a column has its own zero and scale.
//!
//! Codes are unpacked in registers, or for many float rows a strip at a time into the cache.

mod bytes;
mod codes;
mod floats;

use fearless_simd::{Level, dispatch};
use half::f16;

pub use bytes::multiply_as_bytes;
pub use codes::{Codes, Storage};
pub use floats::{MAX_FEW_ROWS, multiply_few_rows};

use super::scratch::Scratch;

/// A number for each block of each column. All but the first are in panels.
#[derive(Clone, Copy)]
pub enum PerBlock<'a> {
    Same(f32),
    Floats(&'a [f32]),
    Halves(&'a [f16]),
    Codes(Codes, &'a [u32]),
}

#[derive(Clone, Copy)]
pub struct Weights<'a> {
    pub codes: Codes,
    pub packed: &'a [u32],
    /// How many rows count. The codes may have more, as padding.
    pub depth: usize,
    /// The rows of a block, which are whole words.
    pub block: usize,
    pub scales: PerBlock<'a>,
    pub zeros: PerBlock<'a>,
}

/// One panel. The scales and the zeros have its width for each block.
struct Panel<'a> {
    words: &'a [u32],
    scales: &'a [f32],
    zeros: &'a [f32],
}

impl Weights<'_> {
    fn block_count(&self) -> usize {
        self.codes.depth.div_ceil(self.block)
    }

    /// Calls `visit` with each of some panels.
    fn for_panels(
        &self,
        level: Level,
        numbers: std::ops::Range<usize>,
        mut visit: impl FnMut(usize, &Panel),
    ) {
        let len = self.block_count() * self.codes.width;
        let [mut scales, mut zeros] = [self.scales, self.zeros].map(|source| Reader::new(source, len));
        for number in numbers {
            let words = self.codes.panel(self.packed, number);
            let (scales, zeros) = (scales.panel(level, number), zeros.panel(level, number));
            visit(number, &Panel { words, scales, zeros });
        }
    }

    /// Writes out the weights of one column.
    pub fn column(&self, column: usize, out: &mut [f32]) {
        let (width, blocks) = (self.codes.width, self.block_count());
        for (block, out) in out.chunks_mut(self.block).enumerate() {
            let at = (column / width * blocks + block) * width + column % width;
            let [scale, zero] = [self.scales, self.zeros].map(|source| match source {
                PerBlock::Same(number) => number,
                PerBlock::Floats(numbers) => numbers[at],
                PerBlock::Halves(numbers) => numbers[at].to_f32(),
                PerBlock::Codes(codes, packed) => codes.get(packed, column, block).into(),
            });
            for (k, out) in (block * self.block..).zip(out) {
                *out = (f32::from(self.codes.get(self.packed, column, k)) - zero) * scale;
            }
        }
    }
}

/// Gives a [`PerBlock`] as floats, a panel at a time.
struct Reader<'a> {
    source: PerBlock<'a>,
    floats: Scratch<f32>,
}

impl<'a> Reader<'a> {
    fn new(source: PerBlock<'a>, len: usize) -> Self {
        let mut floats = Scratch::new(len);
        if let PerBlock::Same(number) = source {
            floats.fill(number);
        }
        Self { source, floats }
    }

    fn panel(&mut self, level: Level, number: usize) -> &[f32] {
        let len = self.floats.len();
        match self.source {
            PerBlock::Same(_) => {}
            PerBlock::Floats(numbers) => return &numbers[number * len..][..len],
            PerBlock::Halves(numbers) => {
                super::half::widen(level, &numbers[number * len..], &mut self.floats)
            }
            PerBlock::Codes(codes, packed) => {
                let (words, out) = (codes.panel(packed, number), &mut self.floats[..]);
                dispatch!(level, simd => floats::unpack(simd, codes.bits, words, None, out));
            }
        }
        &self.floats
    }
}
