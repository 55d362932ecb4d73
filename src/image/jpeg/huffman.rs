//! As much of JPEG's entropy coding as it takes to step over blocks, and to write a DC coefficient.
//!
//! A symbol's low four bits say how many plain bits follow its code. In an AC symbol, the high four count zeros.

use std::ops::Range;

use crate::image::memory;

/// Nearly all codes are no longer than this, and the table of them stays in L1.
const QUICK_BITS: u32 = 10;

#[derive(Clone, Copy, Default)]
struct Code {
    bits: u16,
    len: u8,
    symbol: u8,
}

pub struct Table {
    /// By the next [`QUICK_BITS`] bits. A length of zero stands for a longer code.
    quick: [Code; 1 << QUICK_BITS],
    codes: Vec<Code>,
}

impl Table {
    /// From the number of codes of each length from 1 to 16, and then their symbols.
    pub fn new(definition: &[u8]) -> Option<Self> {
        let (counts, mut symbols) = definition.split_at_checked(16)?;
        let mut table = Self { quick: [Code::default(); 1 << QUICK_BITS], codes: Vec::new() };
        let mut next = 0u32;
        for (len, &count) in (1..).zip(counts) {
            for &symbol in symbols.split_off(..count.into())? {
                let code = Code { bits: (next >> len == 0).then_some(next as u16)?, len, symbol };
                if let Some(spare) = QUICK_BITS.checked_sub(len.into()) {
                    table.quick[(next << spare) as usize..][..1 << spare].fill(code);
                }
                table.codes.push(code);
                next += 1;
            }
            next <<= 1;
        }
        Some(table)
    }

    /// The code that `window` starts with, in its highest bits.
    #[inline(always)]
    fn find(&self, window: u64) -> Option<Code> {
        match self.quick[(window >> (64 - QUICK_BITS)) as usize] {
            Code { len: 0, .. } => {
                let longer =
                    &self.codes[self.codes.partition_point(|code| u32::from(code.len) <= QUICK_BITS)..];
                longer.iter().copied().find(|code| window >> (64 - code.len) == code.bits.into())
            }
            code => Some(code),
        }
    }
}

pub struct Bits {
    /// With a word of padding, so that there is a whole window at every position.
    bytes: Vec<u8>,
    position: usize,
}

impl Bits {
    /// Drops the zero that follows each 0xff. `None` if something else does.
    pub fn unstuffed(data: &[u8]) -> Option<Self> {
        let (mut bytes, mut start) = (memory::with_capacity(data.len() + 8).ok()?, 0);
        for at in memchr::memchr_iter(0xff, data) {
            data.get(at + 1).filter(|&&next| next == 0)?;
            bytes.extend_from_slice(&data[start..=at]);
            start = at + 2;
        }
        bytes.extend_from_slice(&data[start..]);
        bytes.extend([0xff; 8]);
        Some(Self { bytes, position: 0 })
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn len(&self) -> usize {
        8 * (self.bytes.len() - 8)
    }

    /// At least 57 bits from `position` on.
    #[inline(always)]
    fn window(&self, position: usize) -> Option<u64> {
        Some(u64::from_be_bytes(*self.bytes.get(position / 8..)?.first_chunk()?) << (position % 8))
    }

    #[inline(always)]
    pub fn read_dc(&mut self, table: &Table) -> Option<i32> {
        let window = self.window(self.position)?;
        let Code { len, symbol: size @ ..12, .. } = table.find(window)? else { return None };
        self.position += usize::from(len + size);
        let plain = (window << len >> 32 >> (32 - size)) as i32;
        // A negative value is stored less one, which gives it a leading zero.
        Some(if 2 * plain < 1 << size { plain - (1 << size) + 1 } else { plain })
    }

    #[inline(always)]
    pub fn skip_ac(&mut self, table: &Table) -> Option<()> {
        let mut coefficient = 1;
        while coefficient < 64 {
            let Code { len, symbol, .. } = table.find(self.window(self.position)?)?;
            self.position += usize::from(len + (symbol & 15));
            match symbol {
                0 => return Some(()),
                _ if symbol & 15 == 0 && symbol != 0xf0 => return None,
                _ => coefficient += (symbol >> 4) + 1,
            }
        }
        (coefficient == 64).then_some(())
    }
}

pub struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    /// The lowest `count` bits are not yet written.
    pending: u64,
    count: usize,
}

impl<'a> BitWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, pending: 0, count: 0 }
    }

    fn write(&mut self, bits: u64, count: usize) {
        self.pending = self.pending << count | bits & ((1 << count) - 1);
        self.count += count;
        while self.count >= 8 {
            self.count -= 8;
            match (self.pending >> self.count) as u8 {
                0xff => self.out.extend([0xff, 0]),
                byte => self.out.push(byte),
            }
        }
    }

    /// `None` if the table has no code for a value of this size.
    pub fn write_dc(&mut self, table: &Table, value: i32) -> Option<()> {
        let size = 32 - value.unsigned_abs().leading_zeros();
        let code = table.codes.iter().find(|code| u32::from(code.symbol) == size && size < 12)?;
        self.write(code.bits.into(), code.len.into());
        self.write((value - i32::from(value < 0)) as u64, size as usize);
        Some(())
    }

    pub fn copy(&mut self, bits: &Bits, range: Range<usize>) {
        for position in range.clone().step_by(48) {
            let count = (range.end - position).min(48);
            self.write(bits.window(position).unwrap_or(u64::MAX) >> (64 - count), count);
        }
    }

    /// Fills the last byte with ones.
    pub fn finish(mut self) {
        self.write(u64::MAX, (8 - self.count) % 8);
    }
}
