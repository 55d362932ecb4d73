//! Reads the first directory of a TIFF structure, which is also what EXIF data is.

pub struct Entry {
    pub tag: u16,
    pub count: u64,
    /// The value, if it is a 16-bit one.
    pub short: Option<u16>,
    pub value_offset: usize,
}

pub fn find(tiff: &[u8], tag: u16) -> Option<Entry> {
    entries(tiff)?.find(|entry| entry.tag == tag)
}

pub fn entries(tiff: &[u8]) -> Option<impl Iterator<Item = Entry>> {
    const SHORT: u64 = 3;

    let big_endian = tiff.starts_with(b"MM");
    let number = move |offset: usize, len: usize| {
        let bytes = tiff.get(offset..)?.get(..len)?.iter();
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        Some(if big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) })
    };
    let is_big_tiff = number(2, 2)? == 43;
    let (word, count_len) = if is_big_tiff { (8, 8) } else { (4, 2) };
    let directory = usize::try_from(number(word, word)?).ok()?;
    let count = usize::try_from(number(directory, count_len)?).ok()?;
    let starts = (directory + count_len..tiff.len()).step_by(4 + 2 * word).take(count);
    Some(starts.map_while(move |start| {
        let value_offset = start + 4 + word;
        Some(Entry {
            tag: number(start, 2)? as u16,
            count: number(start + 4, word)?,
            short: (number(start + 2, 2)? == SHORT).then_some(number(value_offset, 2)? as u16),
            value_offset,
        })
    }))
}
