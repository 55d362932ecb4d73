//! From symbols to bytes. There are four Huffman tables: DC and AC for luma, and then for chroma.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::error::Result;
use crate::image::memory;

const MAX_CODE_LEN: usize = 16;

pub trait Sink {
    /// A symbol, and the `size` plain bits that follow its code.
    fn put(&mut self, table: usize, symbol: u32, plain: u32, size: u32);

    /// Enough for an MCU.
    fn make_room(&mut self) -> Result<()>;
}

/// A Huffman table, as a file states it.
#[derive(Default)]
pub struct Codes {
    /// How many codes have each length, from 1.
    pub counts: [u8; MAX_CODE_LEN],
    /// Shortest code first.
    pub symbols: Vec<u8>,
}

impl Codes {
    fn fitted_to(frequencies: &[u64; 256]) -> Self {
        let mut symbols: Vec<u8> = (0..=255).filter(|&symbol| frequencies[usize::from(symbol)] > 0).collect();
        if symbols.is_empty() {
            return Self::default();
        }
        symbols.sort_by_key(|&symbol| Reverse(frequencies[usize::from(symbol)]));
        // No code may be all ones, so a symbol that never occurs takes that one.
        let mut counts =
            count_depths(symbols.iter().map(|&symbol| frequencies[usize::from(symbol)]).chain([0]));
        for len in (MAX_CODE_LEN + 1..counts.len()).rev() {
            while counts[len] > 0 {
                // Of two leaves, one takes their parent's place, and the other pairs up with a higher leaf.
                let higher =
                    (1..len - 1).rfind(|&len| counts[len] > 0).expect("257 leaves cannot fill 16 levels");
                counts[len] -= 2;
                counts[len - 1] += 1;
                counts[higher] -= 1;
                counts[higher + 1] += 2;
            }
        }
        if let Some(longest) = counts.iter_mut().rfind(|count| **count > 0) {
            *longest -= 1;
        }
        Self { counts: std::array::from_fn(|at| counts[at + 1] as u8), symbols }
    }
}

/// How many leaves Huffman's tree for these weights has at each depth.
fn count_depths(weights: impl Iterator<Item = u64>) -> [usize; 258] {
    let mut trees: BinaryHeap<_> = weights.map(|weight| Reverse((weight, vec![0]))).collect();
    let mut counts = [0; 258];
    while let Some(Reverse((weight, depths))) = trees.pop() {
        match trees.pop() {
            Some(Reverse((other_weight, other_depths))) => {
                let deeper = depths.into_iter().chain(other_depths).map(|depth: usize| depth + 1);
                trees.push(Reverse((weight + other_weight, deeper.collect())));
            }
            None => depths.into_iter().for_each(|depth| counts[depth] += 1),
        }
    }
    counts
}

pub struct Counts([[u64; 256]; 4]);

impl Counts {
    pub fn new() -> Self {
        Self([[0; 256]; 4])
    }

    pub fn fitted_codes(&self) -> [Codes; 4] {
        self.0.each_ref().map(Codes::fitted_to)
    }
}

impl Sink for Counts {
    #[inline(always)]
    fn put(&mut self, table: usize, symbol: u32, _: u32, _: u32) {
        self.0[table % 4][symbol as usize % 256] += 1;
    }

    fn make_room(&mut self) -> Result<()> {
        Ok(())
    }
}

/// An MCU has at most six blocks, of 64 coefficients, of 27 bits.
const MAX_MCU_LEN: usize = 2048;
const STAGE_LEN: usize = 8 * MAX_MCU_LEN;

pub struct Writer<'a> {
    file: &'a mut Vec<u8>,
    /// Each symbol's code, and its length.
    codes: [[(u16, u8); 256]; 4],
    /// Bytes whose 0xff have no zero after them yet.
    stage: [u8; STAGE_LEN],
    staged: usize,
    /// The lowest `count` bits do not fill a byte yet.
    pending: u64,
    count: u32,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a mut Vec<u8>, tables: &[Codes]) -> Self {
        let mut codes = [[(0, 0); 256]; 4];
        for (codes, table) in codes.iter_mut().zip(tables) {
            let (mut symbols, mut next) = (table.symbols.iter(), 0u32);
            for (len, &count) in (1..).zip(&table.counts) {
                for &symbol in symbols.by_ref().take(count.into()) {
                    codes[usize::from(symbol)] = (next as u16, len);
                    next += 1;
                }
                next <<= 1;
            }
        }
        Self { file, codes, stage: [0; STAGE_LEN], staged: 0, pending: 0, count: 0 }
    }

    /// Stores a whole word each time, which is quicker than asking whether a byte is full.
    #[inline(always)]
    fn write(&mut self, bits: u32, len: u32) {
        let (pending, count) = (self.pending << len | u64::from(bits), self.count + len);
        self.stage[self.staged..][..8].copy_from_slice(&pending.rotate_right(count).to_be_bytes());
        (self.pending, self.count, self.staged) = (pending, count % 8, self.staged + count as usize / 8);
    }

    fn flush(&mut self) -> Result<()> {
        let (bytes, mut start) = (&self.stage[..std::mem::take(&mut self.staged)], 0);
        for at in memchr::memchr_iter(0xff, bytes) {
            memory::append(self.file, &bytes[start..=at])?;
            memory::append(self.file, &[0])?;
            start = at + 1;
        }
        memory::append(self.file, &bytes[start..])
    }

    /// Fills the last byte with ones.
    pub fn finish(mut self) -> Result<()> {
        self.write(0x7f, 7);
        self.flush()
    }
}

impl Sink for Writer<'_> {
    #[inline(always)]
    fn put(&mut self, table: usize, symbol: u32, plain: u32, size: u32) {
        let (code, len) = self.codes[table % 4][symbol as usize % 256];
        self.write(u32::from(code) << size | plain, u32::from(len) + size);
    }

    #[inline(always)]
    fn make_room(&mut self) -> Result<()> {
        if self.staged > STAGE_LEN - MAX_MCU_LEN { self.flush() } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn very_uneven_counts_get_codes_of_at_most_16_bits_that_leave_one_free() {
        let frequencies = std::array::from_fn(|symbol| if symbol < 40 { 1 << symbol } else { 0 });
        let Codes { counts, symbols } = Codes::fitted_to(&frequencies);
        let share: usize = (1..).zip(counts).map(|(len, count)| usize::from(count) << (16 - len)).sum();
        assert_eq!((counts.iter().sum::<u8>(), symbols[0], share), (40, 39, (1 << 16) - 1));
    }
}
