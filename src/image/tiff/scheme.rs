//! How a TIFF says that its strips or tiles are compressed.

use hayro_ccitt::EncodingMode;

use super::tags;
use crate::error::Result;
use crate::image::directory::Directory;
use crate::image::format::Format;

pub const OLD_JPEG: usize = 6;

pub enum Scheme<'a> {
    None,
    PackBits,
    Lzw,
    Deflate,
    Lzma,
    Zstandard,
    Fax {
        mode: EncodingMode,
        has_aligned_rows: bool,
    },
    /// `tables` is a JPEG with no picture, whose tables all the tiles share.
    Jpeg {
        tables: &'a [u8],
    },
    WebP,
}

pub struct Compression<'a> {
    pub scheme: Scheme<'a>,
    /// Whether a sample is stored as its difference from the one to its left.
    pub has_predictor: bool,
}

impl<'a> Compression<'a> {
    pub fn of(directory: &Directory<'a>) -> Result<Self> {
        let fax = |mode, has_aligned_rows| Scheme::Fax { mode, has_aligned_rows };
        let is_2d = directory.number(tags::GROUP_3_OPTIONS).is_some_and(|options| options & 1 != 0);
        let scheme = match tags::or_default(directory, tags::COMPRESSION, 1)? {
            1 => Scheme::None,
            2 => fax(EncodingMode::Group3_1D, true),
            3 => fax(if is_2d { EncodingMode::Group3_2D } else { EncodingMode::Group3_1D }, false),
            4 => fax(EncodingMode::Group4, false),
            5 => Scheme::Lzw,
            7 => Scheme::Jpeg { tables: directory.field(tags::JPEG_TABLES).map_or(&[], |field| field.bytes) },
            8 | 32946 => Scheme::Deflate,
            32773 => Scheme::PackBits,
            34925 => Scheme::Lzma,
            50000 => Scheme::Zstandard,
            50001 => Scheme::WebP,
            other => return Err(Format::Tiff.unsupported(describe(other))),
        };
        // libtiff ignores the tag under the other schemes, and writers leave it in.
        let takes_predictor =
            matches!(scheme, Scheme::Lzw | Scheme::Deflate | Scheme::Lzma | Scheme::Zstandard);
        match directory.number(tags::PREDICTOR).filter(|_| takes_predictor) {
            None | Some(0 | 1) => Ok(Self { scheme, has_predictor: false }),
            Some(2) => Ok(Self { scheme, has_predictor: true }),
            Some(other) => Err(Format::Tiff.unsupported(format_args!("predictor {other}"))),
        }
    }
}

fn describe(scheme: usize) -> String {
    let name = match scheme {
        9 | 10 | 34661 => "JBIG",
        32766 => "NeXT",
        32809 => "ThunderScan",
        32908 | 32909 => "Pixar",
        33003..=33005 | 34712 => "JPEG 2000",
        34676 | 34677 => "LogLuv",
        34887 => "LERC",
        50002 | 52546 => "JPEG XL",
        _ => return format!("compression {scheme}"),
    };
    format!("{name} compression")
}
