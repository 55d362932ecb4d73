//! Finds a tag in the first directory of a TIFF structure, which is also what EXIF data is.

pub struct ShortTag {
    /// Where the two bytes of the value are.
    pub offset: usize,
    pub value: u16,
}

pub fn find_short(tiff: &[u8], tag: u16) -> Option<ShortTag> {
    const SHORT: u64 = 3;

    let big_endian = tiff.starts_with(b"MM");
    let number = |offset: usize, len: usize| {
        let bytes = tiff.get(offset..)?.get(..len)?.iter();
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        Some(if big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) })
    };
    let is_big_tiff = number(2, 2)? == 43;
    let (word, count_len) = if is_big_tiff { (8, 8) } else { (4, 2) };
    let directory = usize::try_from(number(word, word)?).ok()?;
    let count = usize::try_from(number(directory, count_len)?).ok()?;
    let entry = (directory + count_len..tiff.len())
        .step_by(4 + 2 * word)
        .take(count)
        .find(|&entry| number(entry, 2) == Some(tag.into()) && number(entry + 2, 2) == Some(SHORT))?;
    let offset = entry + 4 + word;
    Some(ShortTag { offset, value: number(offset, 2)? as u16 })
}
