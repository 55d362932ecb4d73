//! Where a TIFF's samples are: in which strip or tile, and at which bits of it. A strip is a tile of full width.

use super::photometric::YCBCR;
use super::scheme::{Compression, Scheme};
use super::tags;
use crate::error::Result;
use crate::image::directory::{Directory, Field};
use crate::image::format::Format;
use crate::image::options::Options;

/// Far more than a picture has, and few enough that a tile's size cannot overflow.
const MAX_SAMPLES: usize = 16;

pub struct Layout<'a> {
    height: usize,
    width: usize,
    pub tile_height: usize,
    pub tile_width: usize,
    pub bits: usize,
    pub samples: usize,
    /// The samples that a pixel has in one plane.
    pub interleaved: usize,
    pub is_planar: bool,
    pub is_big_endian: bool,
    pub has_reversed_bits: bool,
    /// The height and width of the blocks of luma that share their chroma, if any do.
    subsampling: Option<[usize; 2]>,
    offsets: Field<'a>,
    lengths: Option<Field<'a>>,
}

/// Its sides leave out what overhangs the picture.
pub struct Tile {
    index: usize,
    pub top: usize,
    pub left: usize,
    pub height: usize,
    pub width: usize,
}

impl<'a> Layout<'a> {
    pub fn of(
        directory: &Directory<'a>,
        compression: &Compression,
        [height, width]: [usize; 2],
        options: &Options,
    ) -> Result<Self> {
        let (samples, bits) = sample_format(directory)?;
        let [tile_height, tile_width] = tile_size(directory, [height, width], options)?;
        let is_planar = samples > 1 && directory.number(tags::PLANAR) == Some(2);
        let subsampling = match (directory.number(tags::PHOTOMETRIC), &compression.scheme) {
            (_, Scheme::Jpeg { .. }) => None,
            (Some(YCBCR), _) if samples == 3 => subsampling(directory)?,
            _ => None,
        };
        if subsampling.is_some() && (is_planar || bits != 8 || compression.has_predictor) {
            return Err(Format::Tiff.unsupported("subsampled YCbCr with planes, a predictor or deep samples"));
        }
        // Some writers put tiles under the tags for strips.
        let either = |tags: [u16; 2]| tags.into_iter().find_map(|tag| directory.field(tag));
        let offsets = either([tags::TILE_OFFSETS, tags::STRIP_OFFSETS]);
        Ok(Self {
            height,
            width,
            tile_height,
            tile_width,
            bits,
            samples,
            interleaved: if is_planar { 1 } else { samples },
            is_planar,
            is_big_endian: directory.is_big_endian,
            has_reversed_bits: directory.number(tags::FILL_ORDER) == Some(2),
            subsampling,
            offsets: offsets.ok_or_else(|| Format::Tiff.corrupt("it has no strips or tiles"))?,
            lengths: either([tags::TILE_LENGTHS, tags::STRIP_LENGTHS]),
        })
    }

    fn tile_count(&self) -> usize {
        self.height.div_ceil(self.tile_height) * self.width.div_ceil(self.tile_width)
    }

    pub fn tiles(&self) -> impl ExactSizeIterator<Item = Tile> {
        let across = self.width.div_ceil(self.tile_width);
        (0..self.tile_count()).map(move |index| {
            let (top, left) = (index / across * self.tile_height, index % across * self.tile_width);
            let (height, width) =
                (self.tile_height.min(self.height - top), self.tile_width.min(self.width - left));
            Tile { index, top, left, height, width }
        })
    }

    pub fn row_len(&self) -> usize {
        (self.tile_width * self.interleaved * self.bits).div_ceil(8)
    }

    /// The bytes that the first `rows` of a tile take in one plane.
    pub fn tile_len(&self, rows: usize) -> usize {
        match self.subsampling {
            None => rows * self.row_len(),
            Some([down, across]) => {
                rows.div_ceil(down) * self.tile_width.div_ceil(across) * (down * across + 2)
            }
        }
    }

    /// Where a tile's compressed data starts, or `None` if the writer left it out for being empty.
    pub fn data<'f>(&self, file: &'f [u8], tile: &Tile, plane: usize) -> Result<Option<Data<'f>>> {
        let index = plane * self.tile_count() + tile.index;
        let offset = self
            .offsets
            .number(index)
            .ok_or_else(|| Format::Tiff.corrupt("it has too few strips or tiles"))?;
        let len = self.lengths.and_then(|lengths| lengths.number(index));
        if (offset, len) == (0, Some(0)) {
            return Ok(None);
        }
        let onwards = file.get(offset..).ok_or_else(|| Format::Tiff.cut_off())?;
        let len = len.filter(|&len| len > 0).unwrap_or(onwards.len());
        Ok(Some(Data {
            stated: &onwards[..len.min(onwards.len())],
            onwards,
            is_cut_off: len > onwards.len(),
        }))
    }

    /// Reads from row `y` of a tile the sample that is at `place` in each pixel.
    pub fn read_row<'o>(&self, plane: &[u8], y: usize, place: usize, out: impl Iterator<Item = &'o mut u16>) {
        if let Some([down, across]) = self.subsampling {
            // A block holds its luma, row by row, and then one of each chroma.
            let (blocks, luma_len) = (&plane[self.tile_len(y / down * down)..], down * across);
            for (x, sample) in out.enumerate() {
                let within = if place == 0 { y % down * across + x % across } else { luma_len + place - 1 };
                *sample = blocks[x / across * (luma_len + 2) + within].into();
            }
            return;
        }
        let row = &plane[y * self.row_len()..][..self.row_len()];
        let samples = out.zip((place..).step_by(self.interleaved));
        match self.bits {
            8 => samples.for_each(|(sample, at)| *sample = row[at].into()),
            16 => samples.for_each(|(sample, at)| *sample = self.word(row.as_chunks().0[at])),
            bits => samples.for_each(|(sample, at)| {
                let byte = |ahead: usize| row.get(at * bits / 8 + ahead).copied().unwrap_or(0);
                let window = u32::from_be_bytes([byte(0), byte(1), byte(2), 0]) << (at * bits % 8);
                *sample = (window >> (32 - bits)) as u16;
            }),
        }
    }

    pub fn word(&self, bytes: [u8; 2]) -> u16 {
        if self.is_big_endian { u16::from_be_bytes(bytes) } else { u16::from_le_bytes(bytes) }
    }
}

#[derive(Clone, Copy)]
pub struct Data<'a> {
    /// Of the length that the directory states, as far as the file goes.
    pub stated: &'a [u8],
    /// To the end of the file.
    pub onwards: &'a [u8],
    pub is_cut_off: bool,
}

/// The samples of a pixel, and the bits of each.
fn sample_format(directory: &Directory) -> Result<(usize, usize)> {
    const UNSIGNED: usize = 1;
    const UNSTATED: usize = 4;

    let samples = tags::or_default(directory, tags::SAMPLES_PER_PIXEL, 1)?;
    let bits = tags::or_default(directory, tags::BITS_PER_SAMPLE, 1)?;
    let depths = directory.field(tags::BITS_PER_SAMPLE);
    if !matches!(directory.number(tags::SAMPLE_FORMAT), None | Some(UNSIGNED | UNSTATED)) {
        Err(Format::Tiff.unsupported("signed or floating-point samples"))
    } else if !(1..=MAX_SAMPLES).contains(&samples) || !(1..=16).contains(&bits) {
        Err(Format::Tiff.unsupported(format_args!("{samples} samples of {bits} bits")))
    } else if depths.is_some_and(|depths| depths.numbers().take(samples).any(|depth| depth != bits)) {
        Err(Format::Tiff.unsupported("samples of different depths"))
    } else {
        Ok((samples, bits))
    }
}

fn tile_size(directory: &Directory, [height, width]: [usize; 2], options: &Options) -> Result<[usize; 2]> {
    /// A thumbnail may well lie in the corner of one tile of this many pixels.
    const HARMLESS_PIXELS: usize = 1 << 24;

    if directory.field(tags::TILE_WIDTH).is_none() {
        let rows = directory.number(tags::ROWS_PER_STRIP).filter(|&rows| rows > 0);
        return Ok([rows.map_or(height, |rows| rows.min(height)), width]);
    }
    let tile = [tags::required(directory, tags::TILE_HEIGHT)?, tags::required(directory, tags::TILE_WIDTH)?];
    if tile.contains(&0) {
        return Err(Format::Tiff.corrupt("its tiles have no pixels"));
    }
    // A tile is decompressed whole, however little of it lies inside the picture.
    let (covered_height, covered_width) = (height.next_multiple_of(tile[0]), width.next_multiple_of(tile[1]));
    if covered_height.saturating_mul(covered_width) > HARMLESS_PIXELS.max(4 * height * width) {
        options.check_size(Format::Tiff, 1, covered_height, covered_width)?;
    }
    Ok(tile)
}

fn subsampling(directory: &Directory) -> Result<Option<[usize; 2]>> {
    let stated = directory.field(tags::SUBSAMPLING);
    match [1, 0].map(|axis| stated.map_or(Some(2), |factors| factors.number(axis))) {
        [Some(1), Some(1)] => Ok(None),
        [Some(down @ 1..=4), Some(across @ 1..=4)] => Ok(Some([down, across])),
        _ => Err(Format::Tiff.corrupt("its chroma subsampling is impossible")),
    }
}
