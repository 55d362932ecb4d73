//! BMP: palettes of 1 to 8 bits, plain or run-length coded, and direct colour of 16 to 32 bits.

use super::format::Format;
use super::memory;
use super::opened::Opened;
use super::options::{DecodeMode, Options};
use super::orientation::Orientation;
use super::pixels::{self, Rgb};
use super::size::Size;
use crate::error::{Result, ensure};

const FILE_HEADER_LEN: usize = 14;
/// OS/2's header, with 16-bit sides and three bytes to a palette entry.
const CORE_HEADER_LEN: usize = 12;

const PLAIN: usize = 0;
const RLE8: usize = 1;
const RLE4: usize = 2;
const BIT_FIELDS: usize = 3;
const ALPHA_BIT_FIELDS: usize = 6;

enum Colours {
    Palette(Box<[Rgb; 256]>),
    Bgr,
    /// The bits of red, green, blue and alpha.
    Masks([u32; 4]),
}

struct Bmp<'a> {
    data: &'a [u8],
    size: Size,
    bits: usize,
    colours: Colours,
    is_top_down: bool,
    is_run_length_coded: bool,
}

pub(super) fn open<'a>(bytes: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    ensure!(options.channels != 1, InvalidArgument, "`channels` must be 0, 3 or 4 for BMP, but got 1");
    let bmp = Bmp::parse(bytes, options)?;
    Ok(Opened {
        size: bmp.size,
        orientation: Orientation::UPRIGHT,
        has_alpha: matches!(bmp.colours, Colours::Masks([.., 1..=u32::MAX])),
        decode: Box::new(move |out| bmp.decode(out)),
    })
}

impl<'a> Bmp<'a> {
    fn parse(bytes: &'a [u8], options: &Options) -> Result<Self> {
        let slice = |at: usize, len: usize| bytes.get(at..at + len).ok_or_else(|| Format::Bmp.cut_off());
        let field = |at, len| slice(at, len).map(|field| little_endian(field) as usize);
        let (data_start, header_len) = (field(10, 4)?, field(14, 4)?);
        let (width, signed_height, bits, compression, colours_used) = match header_len {
            CORE_HEADER_LEN => (field(18, 2)?, field(20, 2)? as i32, field(24, 2)?, PLAIN, 0),
            40..=124 => (field(18, 4)?, field(22, 4)? as i32, field(28, 2)?, field(30, 4)?, field(46, 4)?),
            _ => return Err(Format::Bmp.corrupt(format_args!("a header of {header_len} bytes"))),
        };
        let height = signed_height.unsigned_abs() as usize;
        options.check_size(Format::Bmp, 1, height, width)?;

        let colours = match (compression, bits) {
            (PLAIN, 1 | 2 | 4 | 8) | (RLE8, 8) | (RLE4, 4) => {
                let start = FILE_HEADER_LEN + header_len;
                let entry_len = if header_len == CORE_HEADER_LEN { 3 } else { 4 };
                let declared = if colours_used == 0 { 1 << bits } else { colours_used.min(1 << bits) };
                let count = declared.min(data_start.saturating_sub(start) / entry_len);
                let entries = slice(start, count * entry_len)?.chunks_exact(entry_len);
                Colours::Palette(Box::new(match count {
                    // With no palette, the indices are grey levels.
                    0 => pixels::palette(
                        (0..1 << bits).map(|level| [(level * 255 / ((1 << bits) - 1)) as u8; 3]),
                    ),
                    _ => pixels::palette(entries.map(|bgr| [bgr[2], bgr[1], bgr[0]])),
                }))
            }
            (PLAIN, 16) => Colours::Masks([0x7c00, 0x03e0, 0x001f, 0]),
            (PLAIN, 24) => Colours::Bgr,
            (PLAIN, 32) => Colours::Masks([0x00ff_0000, 0xff00, 0xff, 0xff00_0000]),
            (BIT_FIELDS | ALPHA_BIT_FIELDS, 16 | 32) => {
                let mask = |index: usize| slice(54 + 4 * index, 4).map(little_endian);
                let has_alpha_mask = header_len >= 56 || compression == ALPHA_BIT_FIELDS;
                Colours::Masks([mask(0)?, mask(1)?, mask(2)?, if has_alpha_mask { mask(3)? } else { 0 }])
            }
            _ => {
                return Err(
                    Format::Bmp.unsupported(format_args!("{bits} bits with compression {compression}"))
                );
            }
        };
        let stored_channels = match &colours {
            Colours::Palette(palette) if palette.iter().all(|&[r, g, b]| r == g && g == b) => 1,
            Colours::Masks([.., alpha]) if bits == 32 || *alpha != 0 => 4,
            _ => 3,
        };
        let bmp = Self {
            data: bytes.get(data_start..).unwrap_or_default(),
            size: Size { frames: 1, height, width, channels: options.channels_or(stored_channels) },
            bits,
            colours,
            is_top_down: signed_height < 0,
            is_run_length_coded: matches!(compression, RLE8 | RLE4),
        };
        // Some encoders do not pad the last row.
        let plain_len = bmp.stride() * (height - 1) + (width * bits).div_ceil(8);
        if !bmp.is_run_length_coded && bmp.data.len() < plain_len && options.mode != DecodeMode::Headers {
            return Err(Format::Bmp.cut_off());
        }
        Ok(bmp)
    }

    fn stride(&self) -> usize {
        (self.size.width * self.bits).div_ceil(32) * 4
    }

    fn decode(&self, out: &mut [u8]) -> Result<()> {
        let Size { height, width, channels, .. } = self.size;
        let mut expanded;
        let (data, bits, stride) = if self.is_run_length_coded {
            expanded = memory::zeroed(height * width)?;
            self.expand_runs(&mut expanded).ok_or_else(|| Format::Bmp.cut_off())?;
            (expanded.as_slice(), 8, width)
        } else {
            (self.data, self.bits, self.stride())
        };
        let mut rgba = memory::zeroed(width * 4)?;
        for (y, out_row) in out.chunks_exact_mut(width * channels).enumerate() {
            let row = &data[stride * if self.is_top_down { y } else { height - 1 - y }..];
            match &self.colours {
                Colours::Palette(palette) => {
                    for (x, pixel) in rgba.as_chunks_mut().0.iter_mut().enumerate() {
                        let [r, g, b] = palette[usize::from(pixels::unpack(row, bits, x))];
                        *pixel = [r, g, b, 255];
                    }
                }
                Colours::Bgr => pixels::map(row, &mut rgba, |[b, g, r]| [r, g, b, 255]),
                Colours::Masks(masks) if bits == 16 => {
                    pixels::map(row, &mut rgba, |pixel| split(u16::from_le_bytes(pixel).into(), masks));
                }
                Colours::Masks(masks) => {
                    pixels::map(row, &mut rgba, |pixel| split(u32::from_le_bytes(pixel), masks))
                }
            }
            pixels::convert(&rgba, 4, out_row, channels);
        }
        Ok(())
    }

    /// Writes one palette index a byte, in the file's row order. Gives `None` if the data ends early.
    fn expand_runs(&self, indices: &mut [u8]) -> Option<()> {
        let Size { height, width, .. } = self.size;
        let mut rest = self.data;
        let mut take = |len: usize| rest.split_off(..len);
        let (mut x, mut y) = (0, 0);
        while y < height {
            let code = take(2)?;
            let (count, packed) = match (usize::from(code[0]), usize::from(code[1])) {
                (0, 0) => {
                    (x, y) = (0, y + 1);
                    continue;
                }
                (0, 1) => break,
                (0, 2) => {
                    let step = take(2)?;
                    (x, y) = (x + usize::from(step[0]), y + usize::from(step[1]));
                    continue;
                }
                (0, literals) => (literals, take((literals * self.bits).div_ceil(16) * 2)?),
                (repeats, _) => (repeats, &code[1..]),
            };
            let values =
                (0..packed.len() * 8 / self.bits).map(|at| pixels::unpack(packed, self.bits, at)).cycle();
            let row = &mut indices[y * width..][..width];
            row.iter_mut().skip(x).take(count).zip(values).for_each(|(index, value)| *index = value);
            x += count;
        }
        Some(())
    }
}

fn little_endian(bytes: &[u8]) -> u32 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte))
}

/// Scales each masked field to 8 bits. A colour with no mask is 0, and alpha with none is opaque.
fn split(pixel: u32, &[red, green, blue, alpha]: &[u32; 4]) -> [u8; 4] {
    let field = |mask: u32, absent: u8| match u64::from(mask) {
        0 => absent,
        full => ((u64::from(pixel & mask) * 255 + full / 2) / full) as u8,
    };
    [field(red, 0), field(green, 0), field(blue, 0), field(alpha, 255)]
}
