//! As much of JPEG's entropy coding as it takes to step over blocks or read them, and to write a DC coefficient.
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
    /// The same for skipping: how many bits an AC symbol takes with its value, and how many coefficients.
    strides: [Stride; 1 << QUICK_BITS],
    codes: Vec<Code>,
    /// For each length, how many codes are no longer.
    ends: [usize; 17],
}

#[derive(Clone, Copy, Default)]
#[repr(align(2))]
struct Stride {
    bits: u8,
    coefficients: u8,
}

/// More than a block has.
const END_OF_BLOCK: u8 = 128;

impl Code {
    /// `None` for a symbol that only a progressive scan may have.
    fn stride(self) -> Option<Stride> {
        let coefficients = match self.symbol {
            0 => END_OF_BLOCK,
            symbol if symbol & 15 == 0 && symbol != 0xf0 => return None,
            symbol => (symbol >> 4) + 1,
        };
        Some(Stride { bits: self.len + (self.symbol & 15), coefficients })
    }
}

/// The value of the `size` bits that `window` starts with.
#[inline(always)]
fn value(window: u64, size: u8) -> i32 {
    let plain = (window >> 32 >> (32 - size)) as i32;
    // A negative value is stored less one, which gives it a leading zero.
    if 2 * plain < 1 << size { plain - (1 << size) + 1 } else { plain }
}

impl Table {
    /// From the number of codes of each length from 1 to 16, and then their symbols.
    pub fn new(definition: &[u8]) -> Option<Self> {
        let (counts, mut symbols) = definition.split_at_checked(16)?;
        let mut table = Self {
            quick: [Code::default(); 1 << QUICK_BITS],
            strides: [Stride::default(); 1 << QUICK_BITS],
            codes: Vec::new(),
            ends: [0; 17],
        };
        let mut next = 0u32;
        for (len, &count) in (1..).zip(counts) {
            for &symbol in symbols.split_off(..count.into())? {
                let code = Code { bits: (next >> len == 0).then_some(next as u16)?, len, symbol };
                if let Some(spare) = QUICK_BITS.checked_sub(len.into()) {
                    table.quick[(next << spare) as usize..][..1 << spare].fill(code);
                    table.strides[(next << spare) as usize..][..1 << spare]
                        .fill(code.stride().unwrap_or_default());
                }
                table.codes.push(code);
                next += 1;
            }
            table.ends[usize::from(len)] = table.codes.len();
            next <<= 1;
        }
        Some(table)
    }

    /// The code that `window` starts with, in its highest bits.
    #[inline(always)]
    fn find(&self, window: u64) -> Option<Code> {
        match self.quick[(window >> (64 - QUICK_BITS)) as usize] {
            Code { len: 0, .. } => self.find_long(window),
            code => Some(code),
        }
    }

    /// The codes of one length count upwards.
    fn find_long(&self, window: u64) -> Option<Code> {
        (QUICK_BITS as usize + 1..=16).find_map(|len| {
            let codes = &self.codes[self.ends[len - 1]..self.ends[len]];
            codes.get((window >> (64 - len)).wrapping_sub(codes.first()?.bits.into()) as usize).copied()
        })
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
        Some(value(window << len, size))
    }

    #[inline(always)]
    pub fn skip_ac(&mut self, table: &Table) -> Option<()> {
        let (mut position, mut coefficient) = (self.position, 1);
        loop {
            // Each symbol has to wait for the one before, so a window serves for two.
            let mut window = self.window(position)?;
            for _ in 0..2 {
                let stride = match table.strides[(window >> (64 - QUICK_BITS)) as usize] {
                    Stride { bits: 0, .. } => table.find(window)?.stride()?,
                    stride => stride,
                };
                window <<= stride.bits;
                position += usize::from(stride.bits);
                coefficient += stride.coefficients;
                if coefficient >= 64 {
                    self.position = position;
                    return (coefficient == 64 || coefficient > END_OF_BLOCK).then_some(());
                }
            }
        }
    }

    /// Calls `found` with the zigzag place and the value of each coefficient that is stored.
    #[inline(always)]
    pub fn read_ac(&mut self, table: &Table, mut found: impl FnMut(usize, i32)) -> Option<()> {
        let mut next = 1;
        while next < 64 {
            let window = self.window(self.position)?;
            let code = table.find(window)?;
            let stride = code.stride()?;
            self.position += usize::from(stride.bits);
            next += usize::from(stride.coefficients);
            if next <= 64 {
                found(next - 1, value(window << code.len, code.symbol & 15));
            }
        }
        (next == 64 || next > END_OF_BLOCK.into()).then_some(())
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
