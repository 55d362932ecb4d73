//! Picks from a PNG the chunks that make its pixels, so that a fault in any other cannot refuse them.

use crate::error::Result;
use crate::image::format::Format;
use crate::image::memory;

pub const SIGNATURE_LEN: usize = 8;
const MAX_PALETTE_LEN: usize = 3 * 256;

#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub name: &'a [u8; 4],
    /// As much as the file holds.
    pub data: &'a [u8],
    pub checksum: Option<u32>,
}

impl Chunk<'_> {
    fn is_intact(&self) -> bool {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(self.name);
        hasher.update(self.data);
        self.checksum == Some(hasher.finalize())
    }
}

pub fn chunks(file: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut rest = &file[SIGNATURE_LEN..];
    let chunks = std::iter::from_fn(move || {
        let (len, after_len) = rest.split_first_chunk()?;
        let (name, after_name) = after_len.split_first_chunk()?;
        let (data, after) = after_name.split_at(after_name.len().min(u32::from_be_bytes(*len) as usize));
        rest = after.get(4..).unwrap_or_default();
        Some(Chunk { name, data, checksum: after.first_chunk().map(|bytes| u32::from_be_bytes(*bytes)) })
    });
    chunks.take_while(|chunk| chunk.name != b"IEND")
}

pub fn exif(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    chunks(file).filter(|chunk| chunk.name == b"eXIf").map(|chunk| chunk.data)
}

/// The file up to its first pixels.
pub fn headers(file: &[u8]) -> &[u8] {
    let before = chunks(file).take_while(|chunk| chunk.name != b"IDAT");
    let len = SIGNATURE_LEN + before.map(|chunk| chunk.data.len() + 12).sum::<usize>() + 8;
    &file[..len.min(file.len())]
}

pub fn append(file: &mut Vec<u8>, name: &[u8; 4], data: &[u8], checksum: u32) {
    file.extend([(data.len() as u32).to_be_bytes(), *name].as_flattened());
    file.extend_from_slice(data);
    file.extend(checksum.to_be_bytes());
}

pub struct Essentials {
    /// A PNG whose checksums are all zero.
    pub file: Vec<u8>,
    /// Whether a chunk of pixels has failed its checksum. Only zlib's own can then tell if they are whole.
    pub is_suspect: bool,
    pub is_cut_off: bool,
}

impl Essentials {
    pub fn of(original: &[u8]) -> Result<Self> {
        const INDEXED: u8 = 3;

        let find = |name: &[u8; 4]| {
            chunks(original).take_while(|chunk| chunk.name != b"IDAT").find(|chunk| chunk.name == name)
        };
        let header = find(b"IHDR").ok_or_else(|| Format::Png.corrupt("it has no header"))?;
        if find(b"CgBI").is_some() {
            return Err(Format::Png.unsupported("Apple's CgBI variant, which Xcode makes for iOS apps"));
        }
        let mut file = memory::with_capacity(original.len() + 32)?;
        file.extend_from_slice(&original[..SIGNATURE_LEN]);
        let mut append = |name: &[u8; 4], data: &[u8]| append(&mut file, name, data, 0);
        append(header.name, header.data);
        // libpng too passes over these if they are damaged.
        let optional = |name| find(name).filter(Chunk::is_intact);
        for chunk in [b"gAMA", b"sRGB"].into_iter().filter_map(optional) {
            append(chunk.name, chunk.data);
        }
        if let Some(palette) = find(b"PLTE").filter(|_| header.data.get(9) == Some(&INDEXED)) {
            append(palette.name, &palette.data[..palette.data.len().min(MAX_PALETTE_LEN) / 3 * 3]);
        }
        if let Some(transparency) = optional(b"tRNS") {
            append(transparency.name, transparency.data);
        }
        let mut is_suspect = false;
        for pixels in chunks(original).filter(|chunk| chunk.name == b"IDAT") {
            is_suspect |= !pixels.is_intact();
            append(pixels.name, pixels.data);
        }
        append(b"IEND", &[]);
        let is_cut_off = memchr::memmem::rfind(original, b"IEND").is_none();
        Ok(Self { file, is_suspect, is_cut_off })
    }
}
