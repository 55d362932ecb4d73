//! Reads the directories of a TIFF structure, which is also what EXIF data is.

#[derive(Clone, Copy)]
pub struct Directory<'a> {
    file: &'a [u8],
    /// Its offset in the file.
    pub start: usize,
    entries: &'a [u8],
    /// The length of an offset: 8 in a BigTIFF, and otherwise 4.
    word: usize,
    pub is_big_endian: bool,
    /// Whether the file holds all the entries that it announces.
    pub is_whole: bool,
}

/// The values of one tag, as far as the file holds them.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub bytes: &'a [u8],
    value_len: usize,
    is_fraction: bool,
    is_big_endian: bool,
}

fn unsigned(bytes: &[u8], is_big_endian: bool) -> usize {
    let append = |number: usize, byte: &u8| number << 8 | usize::from(*byte);
    if is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
}

impl<'a> Directory<'a> {
    pub fn first(file: &'a [u8]) -> Option<Self> {
        const BIG_TIFF: usize = 43;

        let is_big_endian = file.starts_with(b"MM");
        let number = |at: usize, len: usize| Some(unsigned(file.get(at..)?.get(..len)?, is_big_endian));
        let word = if number(2, 2)? == BIG_TIFF { 8 } else { 4 };
        Self { file, start: 0, entries: &[], word, is_big_endian, is_whole: true }.linked_at(word)
    }

    pub fn next(&self) -> Option<Self> {
        self.linked_at(self.start + self.byte_len()).filter(|next| next.start != 0)
    }

    pub fn byte_len(&self) -> usize {
        self.count_len() + self.entries.len()
    }

    fn count_len(&self) -> usize {
        if self.word == 8 { 8 } else { 2 }
    }

    /// The directory whose offset is stored at `link`.
    fn linked_at(&self, link: usize) -> Option<Self> {
        let number =
            |at: usize, len: usize| Some(unsigned(self.file.get(at..)?.get(..len)?, self.is_big_endian));
        let start = number(link, self.word)?;
        let len = number(start, self.count_len())?.saturating_mul(4 + 2 * self.word);
        let rest = &self.file[start + self.count_len()..];
        let entries = &rest[..len.min(rest.len())];
        Some(Self { start, entries, is_whole: entries.len() == len, ..*self })
    }

    pub fn field(&self, tag: u16) -> Option<Field<'a>> {
        let number = |bytes| unsigned(bytes, self.is_big_endian);
        let mut entries = self.entries.chunks_exact(4 + 2 * self.word);
        let entry = entries.find(|entry| number(&entry[..2]) == usize::from(tag))?;
        let (count, value) = entry[4..].split_at(self.word);
        // Writers disagree on the type of a tag, so any integer type will do.
        let (value_len, is_fraction) = match number(&entry[2..4]) {
            1 | 6 | 7 => (1, false),
            3 | 8 => (2, false),
            4 | 9 | 13 => (4, false),
            16..=18 => (8, false),
            5 => (8, true),
            _ => return None,
        };
        let len = number(count).saturating_mul(value_len);
        let stored =
            if len <= self.word { value } else { self.file.get(number(value)..).unwrap_or_default() };
        let bytes = &stored[..len.min(stored.len())];
        Some(Field { bytes, value_len, is_fraction, is_big_endian: self.is_big_endian })
    }

    /// The first value of a tag.
    pub fn number(&self, tag: u16) -> Option<usize> {
        self.field(tag)?.number(0)
    }
}

impl Field<'_> {
    fn value(&self, index: usize) -> Option<&[u8]> {
        self.bytes.chunks_exact(self.value_len).nth(index)
    }

    pub fn number(&self, index: usize) -> Option<usize> {
        self.value(index).filter(|_| !self.is_fraction).map(|value| unsigned(value, self.is_big_endian))
    }

    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        (0..).map_while(|index| self.number(index))
    }

    pub fn real(&self, index: usize) -> Option<f32> {
        if !self.is_fraction {
            return self.number(index).map(|number| number as f32);
        }
        let (above, below) = self.value(index)?.split_at(4);
        let quotient =
            unsigned(above, self.is_big_endian) as f32 / unsigned(below, self.is_big_endian) as f32;
        quotient.is_finite().then_some(quotient)
    }
}
