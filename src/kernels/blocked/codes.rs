//! A matrix of 4-bit or 8-bit codes, packed.
//!
//! A panel is two vectors of columns. Each lane holds a word of its column's codes, with the first in the low bits.

use crate::kernels::Cpu;

pub const VECTORS: usize = 2;

/// The shape of the packed matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Codes {
    pub depth: usize,
    pub columns: usize,
    /// 4 or 8.
    pub bits: usize,
    pub width: usize,
}

/// How codes lie in a tensor of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Storage {
    /// What each takes: 2, 4 or 8. The first in a byte has the low bits.
    pub bits: usize,
    /// Whether the codes of a column are neighbours. Otherwise those of a row are.
    pub is_by_columns: bool,
    /// What to add to a code to make it unsigned.
    pub offset: u8,
}

impl Codes {
    pub fn new(cpu: &Cpu, depth: usize, columns: usize, bits: usize) -> Self {
        Self { depth, columns, bits, width: VECTORS * cpu.lanes() }
    }

    pub fn per_word(&self) -> usize {
        32 / self.bits
    }

    /// The panels, the words of a column, and the width.
    pub fn shape(&self) -> [usize; 3] {
        [self.columns.div_ceil(self.width), self.depth.div_ceil(self.per_word()), self.width]
    }

    pub fn panel<'a>(&self, packed: &'a [u32], number: usize) -> &'a [u32] {
        let [_, words, width] = self.shape();
        &packed[number * words * width..][..words * width]
    }

    pub fn get(&self, packed: &[u32], column: usize, k: usize) -> u8 {
        let (panel, per_word) = (self.panel(packed, column / self.width), self.per_word());
        let word = panel[k / per_word * self.width + column % self.width];
        (word >> (k % per_word * self.bits)) as u8 & mask(self.bits)
    }

    /// The byte that holds a code, and where in it that starts.
    fn locate(&self, storage: Storage, column: usize, k: usize) -> (usize, usize) {
        let number = if storage.is_by_columns { column * self.depth + k } else { k * self.columns + column };
        (number * storage.bits / 8, number * storage.bits % 8)
    }

    pub fn pack(&self, cpu: &Cpu, source: &[u8], storage: Storage, out: &mut [u32]) {
        let ([_, words, width], per_word) = (self.shape(), self.per_word());
        let has_words = storage.is_by_columns && storage.bits == self.bits && storage.offset == 0;
        let word = |column: usize, first: usize| {
            if has_words && self.depth.is_multiple_of(per_word) {
                let start = self.locate(storage, column, first).0;
                return u32::from_le_bytes(*source[start..].first_chunk().expect("a whole word"));
            }
            (first..self.depth.min(first + per_word)).rfold(0, |word, k| {
                let (byte, shift) = self.locate(storage, column, k);
                let code = (source[byte] >> shift & mask(storage.bits)).wrapping_add(storage.offset);
                word << self.bits | u32::from(code & mask(self.bits))
            })
        };
        cpu.threads.for_rows(out, words * width, 8 * words * width, |first, out| {
            for (number, panel) in (first..).zip(out.chunks_exact_mut(words * width)) {
                for (index, row) in panel.chunks_exact_mut(width).enumerate() {
                    for (column, out) in (number * width..).zip(row) {
                        *out = if column < self.columns { word(column, index * per_word) } else { 0 };
                    }
                }
            }
        });
    }

    /// Undoes [`Self::pack`].
    pub fn unpack(&self, packed: &[u32], storage: Storage, source: &mut [u8]) {
        source.fill(0);
        for column in 0..self.columns {
            for k in 0..self.depth {
                let (byte, shift) = self.locate(storage, column, k);
                source[byte] |= self.get(packed, column, k).wrapping_sub(storage.offset) << shift;
            }
        }
    }
}

fn mask(bits: usize) -> u8 {
    u8::MAX >> (8 - bits)
}
