//! Tells what a file is from its first bytes, and words the errors about it.

use std::fmt::{self, Display};

use crate::error::{Code, Error, Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Avif,
    Bmp,
    Gif,
    Jpeg,
    Png,
    Tiff,
    WebP,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        Ok(match bytes {
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Self::Png,
            [b'G', b'I', b'F', b'8', ..] => Self::Gif,
            [b'B', b'M', ..] => Self::Bmp,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Self::WebP,
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Self::Tiff,
            // AVIF lists HEIF's general brands too, so it is told from HEIC by its own.
            [_, _, _, _, b'f', b't', b'y', b'p', ..] if has_brand(bytes, &[b"avif", b"avis"]) => Self::Avif,
            _ => bail!(
                ImageFormat,
                "Expected image (BMP, JPEG, PNG, GIF, WebP, TIFF or AVIF), but got unsupported image type: {}",
                describe(bytes)
            ),
        })
    }

    /// An AVIF's rotation is part of its picture, and no note that a reader may pass over.
    pub(super) fn is_always_turned(self) -> bool {
        self == Self::Avif
    }

    pub(super) fn corrupt(self, reason: impl Display) -> Error {
        Error::new(Code::ImageCorrupt, format!("Invalid {self} data: {reason}"))
    }

    pub(super) fn cut_off(self) -> Error {
        self.corrupt("the file is cut off")
    }

    pub(super) fn unsupported(self, feature: impl Display) -> Error {
        Error::new(Code::ImageFormat, format!("Unsupported kind of {self}: {feature}"))
    }
}

impl Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Avif => "AVIF",
            Self::Bmp => "BMP",
            Self::Gif => "GIF",
            Self::Jpeg => "JPEG",
            Self::Png => "PNG",
            Self::Tiff => "TIFF",
            Self::WebP => "WebP",
        })
    }
}

/// Names the things that arrive where an image was expected.
fn describe(bytes: &[u8]) -> String {
    let name = match bytes {
        [] => Some("empty input"),
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => Some(describe_media_container(bytes)),
        [0xff, 0x0a, ..] | [0, 0, 0, 12, b'J', b'X', b'L', b' ', ..] => Some("JPEG XL"),
        [0xff, 0x4f, 0xff, 0x51, ..] | [0, 0, 0, 12, b'j', b'P', b' ', b' ', ..] => Some("JPEG 2000"),
        [0, 0, 1, 0, ..] => Some("ICO"),
        [b'%', b'P', b'D', b'F', ..] => Some("PDF"),
        [0x1f, 0x8b, ..] => Some("gzip-compressed data"),
        _ => describe_text(bytes),
    };
    name.map_or_else(|| format!("data that starts with {:02x?}", &bytes[..bytes.len().min(8)]), String::from)
}

fn has_brand(media: &[u8], wanted: &[&[u8; 4]]) -> bool {
    let box_len = media.first_chunk().map_or(0, |len| u32::from_be_bytes(*len) as usize);
    let brands = media[8..box_len.clamp(8, media.len())].as_chunks::<4>().0;
    wanted.iter().any(|brand| brands.contains(brand))
}

fn describe_media_container(bytes: &[u8]) -> &'static str {
    if has_brand(bytes, &[b"heic", b"heix", b"hevc", b"hevx", b"mif1", b"msf1"]) {
        "HEIC"
    } else {
        "an MP4 or QuickTime video"
    }
}

fn describe_text(bytes: &[u8]) -> Option<&'static str> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
    let text = start.trim_start_matches('\u{feff}').trim_start();
    if text.starts_with('<') {
        let markup = text.to_ascii_lowercase();
        // A page can hold an SVG and an SVG can hold a page, so the earliest tag decides.
        let first = |tags: &[&str]| tags.iter().filter_map(|tag| markup.find(tag)).min();
        return Some(
            match (first(&["<svg"]), first(&["<!doctype html", "<html", "<head", "<body", "<h1"])) {
                (Some(svg), html) if html.is_none_or(|html| svg < html) => "SVG",
                (_, Some(_)) => "an HTML page",
                _ => "XML or HTML text",
            },
        );
    }
    [
        ("{", "JSON text"),
        ("data:", "a data URL, whose base64 part has to be decoded first"),
        ("/9j/", "base64 text, which has to be decoded first"),
        ("iVBORw0KGgo", "base64 text, which has to be decoded first"),
    ]
    .into_iter()
    .find_map(|(prefix, name)| text.starts_with(prefix).then_some(name))
}
