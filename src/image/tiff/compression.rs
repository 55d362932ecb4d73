//! Expands one strip or tile of a TIFF to its samples.

use std::io::Read;

use hayro_ccitt::{DecodeSettings, EncodingMode};
use weezl::BitOrder;
use weezl::decode::Configuration;

use super::layout::{Data, Layout};
use super::scheme::{Compression, Scheme};
use crate::error::Result;
use crate::image::format::Format;
use crate::image::size::Samples;
use crate::image::{jpeg, lzw, memory, webp};

/// Twice the dictionary of LZMA's highest preset.
const MAX_LZMA_KIB: u32 = 128 << 10;

impl Compression<'_> {
    /// The most bytes that `expand` reads.
    pub fn cost(&self, data: Data, out: &[u8]) -> usize {
        match self.scheme {
            Scheme::None => out.len(),
            Scheme::Jpeg { tables } => data.stated.len() + tables.len(),
            _ => data.stated.len(),
        }
    }

    /// Fills `out` with the first rows of a tile.
    pub fn expand(&self, data: Data, layout: &Layout, out: &mut [u8]) -> Result<()> {
        let mut read_all = |reader: &mut dyn Read| reader.read_exact(out).is_ok();
        let bytes = data.stated;
        let is_whole = match self.scheme {
            // The stated length is often wrong here, and never needed.
            Scheme::None => read_all(&mut { data.onwards }),
            Scheme::Deflate => read_all(&mut flate2::bufread::ZlibDecoder::new(bytes)),
            Scheme::Lzma => read_all(&mut lzma_rust2::XzReader::new_mem_limit(bytes, false, MAX_LZMA_KIB)),
            Scheme::Zstandard => {
                ruzstd::decoding::StreamingDecoder::new(bytes).is_ok_and(|mut reader| read_all(&mut reader))
            }
            Scheme::PackBits => unpack_bits(bytes, out).is_some(),
            Scheme::Lzw => lzw::expand(lzw_flavour(bytes), [bytes], out) == out.len(),
            Scheme::Fax { mode, has_aligned_rows } => {
                let rows = expand_fax(bytes, mode, has_aligned_rows, layout, out)?;
                // As in libtiff, the rest of a page that was damaged on the line is blank.
                rows * layout.row_len() == out.len() || (rows > 0 && !data.is_cut_off)
            }
            Scheme::Jpeg { tables } => {
                let picture = jpeg::stored_samples(&join_jpeg(tables, bytes)?, max_pixels(layout))?;
                crop(picture, layout, out)
            }
            Scheme::WebP => crop(webp::samples(bytes, layout.interleaved, max_pixels(layout))?, layout, out),
        };
        if !is_whole {
            let is_cut_off = data.is_cut_off || matches!(self.scheme, Scheme::None);
            return Err(if is_cut_off {
                Format::Tiff.cut_off()
            } else {
                Format::Tiff.corrupt("its pixels are damaged")
            });
        }
        if self.has_predictor { undo_predictor(layout, out) } else { Ok(()) }
    }
}

/// A stream starts with a clear code, which shows whether it has the bit order of libtiff before 1991.
fn lzw_flavour(bytes: &[u8]) -> Configuration {
    match bytes {
        [0, second, ..] if second & 1 != 0 => Configuration::new(BitOrder::Lsb, 8),
        _ => Configuration::with_tiff_size_switch(BitOrder::Msb, 8),
    }
}

fn unpack_bits(mut bytes: &[u8], mut out: &mut [u8]) -> Option<()> {
    while !out.is_empty() {
        match usize::from(*bytes.split_off_first()?) {
            128 => {}
            code @ ..128 => {
                let run = out.split_off_mut(..out.len().min(code + 1))?;
                run.copy_from_slice(bytes.split_off(..run.len())?);
            }
            code => out.split_off_mut(..out.len().min(257 - code))?.fill(*bytes.split_off_first()?),
        }
    }
    Some(())
}

struct FaxRows<'a> {
    rows: std::slice::ChunksExactMut<'a, u8>,
    width: u32,
}

impl hayro_ccitt::Decoder for FaxRows<'_> {
    fn push_row(&mut self, changes: &[u32]) {
        let Some(row) = self.rows.next() else { return };
        for black in changes.chunks(2) {
            let end = black.get(1).map_or(self.width, |&end| end.min(self.width));
            (black[0]..end).for_each(|x| row[x as usize / 8] |= 0x80 >> (x % 8));
        }
    }
}

/// Gives the number of rows that the data held.
fn expand_fax(
    bytes: &[u8],
    encoding: EncodingMode,
    rows_are_byte_aligned: bool,
    layout: &Layout,
    out: &mut [u8],
) -> Result<usize> {
    if (layout.bits, layout.interleaved) != (1, 1) {
        return Err(Format::Tiff.corrupt("fax compression is for one bit a pixel"));
    }
    out.fill(0);
    let (columns, rows) = (layout.tile_width as u32, out.len() / layout.row_len());
    let settings = DecodeSettings {
        columns,
        rows: rows as u32,
        end_of_block: true,
        end_of_line: false,
        rows_are_byte_aligned,
        encoding,
        strict: false,
        cancel: None,
    };
    let mut sink = FaxRows { rows: out.chunks_exact_mut(layout.row_len()), width: columns };
    // The rows that are left tell of an error too.
    hayro_ccitt::decode(bytes, &mut sink, &settings).ok();
    Ok(rows - sink.rows.len())
}

fn join_jpeg(tables: &[u8], tile: &[u8]) -> Result<Vec<u8>> {
    let tables = tables.strip_suffix(&[0xff, 0xd9]).unwrap_or(tables);
    let tile = if tables.is_empty() { tile } else { tile.strip_prefix(&[0xff, 0xd8]).unwrap_or(tile) };
    let mut file = memory::with_capacity(tables.len() + tile.len())?;
    file.extend_from_slice(tables);
    file.extend_from_slice(tile);
    Ok(file)
}

/// An encoder may round a tile up to its own blocks.
fn max_pixels(layout: &Layout) -> usize {
    layout.tile_height.next_multiple_of(32) * layout.tile_width.next_multiple_of(32)
}

/// Copies the corner of a picture that a tile wants. False if it has other samples, or too few.
fn crop(picture: Samples, layout: &Layout, out: &mut [u8]) -> bool {
    let (size, row_len) = (picture.size, layout.row_len());
    let fits = (layout.bits, layout.interleaved) == (8, size.channels)
        && size.width >= layout.tile_width
        && size.height >= out.len() / row_len;
    if fits {
        for (row, source) in
            out.chunks_exact_mut(row_len).zip(picture.bytes.chunks(size.width * size.channels))
        {
            row.copy_from_slice(&source[..row_len]);
        }
    }
    fits
}

fn undo_predictor(layout: &Layout, tile: &mut [u8]) -> Result<()> {
    let step = layout.interleaved;
    for row in tile.chunks_exact_mut(layout.row_len()) {
        match layout.bits {
            8 => (step..row.len()).for_each(|at| row[at] = row[at].wrapping_add(row[at - step])),
            16 => {
                let words = row.as_chunks_mut().0;
                for at in step..words.len() {
                    let sum = layout.word(words[at]).wrapping_add(layout.word(words[at - step]));
                    words[at] = if layout.is_big_endian { sum.to_be_bytes() } else { sum.to_le_bytes() };
                }
            }
            bits => return Err(Format::Tiff.unsupported(format_args!("a predictor on {bits} bits"))),
        }
    }
    Ok(())
}
