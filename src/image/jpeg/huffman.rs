//! Reads the Huffman codes of a sequential scan.
//!
//! A symbol's low four bits say how many plain bits follow its code. In an AC symbol, the high four count zeros.

use crate::image::memory;

/// Nearly all codes are shorter than this, and the tables of them stay in L1.
const QUICK_BITS: u32 = 11;
/// The longest code, and a sign.
const LONG_BITS: u32 = 17;
/// More coefficients than a block has.
const END_OF_BLOCK: u8 = 128;
/// The reader looks so far past the last bit that it takes.
const PADDING: usize = 16;

/// What a code means, with the first plain bit after it, which is the value's sign.
/// As a struct, its fields would be loaded one by one.
#[derive(Clone, Copy)]
struct Entry(u32);

impl Entry {
    /// For a code that the table lacks, or a symbol that a sequential scan may not have. It overshoots any block.
    const INVALID: Self = Self(64 << 8);

    fn new(code: usize, len: u8, symbol: u8, is_positive: bool, is_dc: bool) -> Self {
        let (zeros, size) = (symbol >> 4, symbol & 15);
        let coefficients = match (zeros, size) {
            (0, ..12) if is_dc => 1,
            _ if is_dc => return Self::INVALID,
            (0, 0) => END_OF_BLOCK,
            (..15, 0) => return Self::INVALID,
            _ => zeros + 1,
        };
        // A negative value is stored less one, which gives it a leading zero.
        let lowest = if is_positive { 0 } else { 1 - (1 << size) };
        let [low, high] = ((lowest - ((code as i64) << size)) as i16).to_le_bytes();
        Self(u32::from_le_bytes([len + size, coefficients, low, high]))
    }

    /// Of the code and the value together.
    fn bits(self) -> u8 {
        self.0 as u8
    }

    /// How far it moves on in the block.
    fn coefficients(self) -> u8 {
        (self.0 >> 8) as u8
    }

    /// Added to all its bits, this gives the value.
    fn offset(self) -> i16 {
        (self.0 >> 16) as i16
    }
}

pub struct Table {
    /// By the next [`QUICK_BITS`] bits. Zero stands for a longer code.
    quick: [Entry; 1 << QUICK_BITS],
    /// By the next [`LONG_BITS`] bits, less `first_long`. Codes count upwards, so the long ones lie together.
    long: Vec<Entry>,
    first_long: usize,
}

impl Table {
    /// From the number of codes of each length from 1 to 16, and then their symbols.
    pub fn new(definition: &[u8], is_dc: bool) -> Option<Self> {
        let (counts, mut symbols) = definition.split_at_checked(16)?;
        let (mut quick, mut long, mut first_long) = ([Entry(0); _], Vec::new(), 0);
        let mut code = 0;
        for (len, &count) in (1..).zip(counts) {
            for &symbol in symbols.split_off(..count.into())? {
                if code >> len != 0 {
                    return None;
                }
                for sign in 0..2 {
                    let entry = Entry::new(code, len, symbol, sign == 1, is_dc);
                    let long_count = 1 << (LONG_BITS - u32::from(len) - 1);
                    if let Some(spare) = QUICK_BITS.checked_sub(u32::from(len) + 1) {
                        quick[(2 * code + sign) << spare..][..1 << spare].fill(entry);
                        first_long += long_count;
                    } else {
                        long.resize(long.len() + long_count, entry);
                    }
                }
                code += 1;
            }
            code <<= 1;
        }
        Some(Self { quick, long, first_long })
    }

    /// For the code that `window` starts with, in its highest bits.
    #[inline(always)]
    fn find(&self, window: u64) -> Entry {
        let entry = self.quick[(window >> (64 - QUICK_BITS)) as usize];
        if entry.0 != 0 {
            return entry;
        }
        let at = ((window >> (64 - LONG_BITS)) as usize).wrapping_sub(self.first_long);
        self.long.get(at).copied().unwrap_or(Entry::INVALID)
    }
}

/// A scan's data as plain bits, in which each restart interval starts on a byte.
pub struct Unstuffed {
    bytes: Vec<u8>,
    /// Where each interval starts, and then where the last one ends.
    bounds: Vec<usize>,
}

impl Unstuffed {
    /// Drops the zero that follows each 0xff, and the restart markers. `None` if there is any other marker.
    pub fn new(data: &[u8], intervals: usize) -> Option<Self> {
        let (mut bytes, mut bounds) = (memory::with_capacity(data.len() + PADDING).ok()?, vec![0]);
        let mut start = 0;
        for at in memchr::memchr_iter(0xff, data) {
            bytes.extend_from_slice(data.get(start..at)?);
            match *data.get(at + 1)? {
                0 => bytes.push(0xff),
                0xd0..=0xd7 if bounds.len() < intervals => {
                    bounds.try_reserve(2).ok()?;
                    bounds.push(bytes.len());
                }
                _ => return None,
            }
            start = at + 2;
        }
        bytes.extend_from_slice(&data[start..]);
        bounds.push(bytes.len());
        bytes.extend([0xff; PADDING]);
        Some(Self { bytes, bounds })
    }

    pub fn interval(&self, number: usize) -> Option<Bits<'_>> {
        let &[start, end] = self.bounds.get(number..)?.first_chunk()?;
        Some(Bits { rest: &self.bytes[start..end + PADDING], window: 0, count: 0 })
    }
}

#[derive(Clone, Copy)]
pub struct Bits<'a> {
    rest: &'a [u8],
    /// Its highest `count` bits come before `rest`.
    window: u64,
    count: usize,
}

impl Bits<'_> {
    /// Whether all that was read lay within the interval.
    #[inline(always)]
    pub fn is_within(&self) -> bool {
        8 * self.rest.len() + self.count >= 8 * PADDING
    }

    /// Makes 56 bits ready, of which a symbol takes at most 31.
    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        self.window |= u64::from_be_bytes(*self.rest.first_chunk()?) >> self.count;
        self.rest = &self.rest[!self.count >> 3 & 7..];
        self.count |= 56;
        Some(())
    }

    #[inline(always)]
    fn take(&mut self, entry: Entry) -> i16 {
        let bits = self.window.wrapping_shr(entry.0.wrapping_neg());
        self.window = self.window.wrapping_shl(entry.0);
        self.count -= usize::from(entry.bits());
        (bits as i16).wrapping_add(entry.offset())
    }

    /// Calls `found` with the zigzag place and the value of each AC coefficient that is stored, and perhaps of some
    /// zeros. Gives the difference that the block's DC coefficient has from the last.
    #[inline(always)]
    pub fn read_block(&mut self, [dc, ac]: &[Table; 2], mut found: impl FnMut(usize, i16)) -> Option<i16> {
        self.refill()?;
        let entry = Some(dc.find(self.window)).filter(|entry| entry.coefficients() == 1)?;
        let difference = self.take(entry);
        let mut place = 0;
        loop {
            // At least 25 bits are left, which is enough to find the next code while the window is filled.
            let entry = ac.find(self.window);
            self.refill()?;
            let value = self.take(entry);
            place += usize::from(entry.coefficients());
            if place >= 63 {
                if place == 63 {
                    found(place, value);
                }
                return (place == 63 || entry.coefficients() == END_OF_BLOCK).then_some(difference);
            }
            found(place, value);
        }
    }
}
