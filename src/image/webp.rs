//! WebP, lossy, lossless or animated. `image-webp` decodes each frame, and sees nothing else of the file.

use image_webp::WebPDecoder;

use super::abort::Abort;
use super::animation::{self, Disposal, Patch};
use super::format::Format;
use super::memory;
use super::opened::Opened;
use super::options::{DecodeMode, Options};
use super::orientation::Orientation;
use super::pixels::{self, Area, Rgba};
use super::size::{Samples, Size};
use crate::error::Result;

/// The planes and transform data that the decoder makes a frame from.
const WORKING_BYTES_PER_PIXEL: usize = 8;
const ALPHA_FLAG: u8 = 0x10;
const ANIMATION_FLAG: u8 = 0x02;

#[derive(Clone, Copy)]
struct Chunk<'a> {
    name: &'a [u8; 4],
    data: &'a [u8],
    is_whole: bool,
}

fn chunks(mut rest: &[u8]) -> impl Iterator<Item = Chunk<'_>> + Clone {
    std::iter::from_fn(move || {
        let (name, after_name) = rest.split_first_chunk()?;
        let (len, after_len) = after_name.split_first_chunk()?;
        let len = u32::from_le_bytes(*len) as usize;
        let (data, after) = after_len.split_at(len.min(after_len.len()));
        rest = after.get(len % 2..).unwrap_or_default();
        Some(Chunk { name, data, is_whole: data.len() == len })
    })
}

fn triples<const COUNT: usize>(bytes: &[u8]) -> [usize; COUNT] {
    std::array::from_fn(|at| {
        u32::from_le_bytes([bytes[3 * at], bytes[3 * at + 1], bytes[3 * at + 2], 0]) as usize
    })
}

/// One coded picture: a still, or a frame of an animation.
struct Picture<'a> {
    colours: Chunk<'a>,
    /// For lossy colours only.
    alpha: Option<Chunk<'a>>,
    width: usize,
    height: usize,
    has_alpha: bool,
}

impl<'a> Picture<'a> {
    fn among(contents: &'a [u8]) -> Result<Self> {
        let is_colours = |chunk: &Chunk| matches!(chunk.name, b"VP8 " | b"VP8L");
        let colours = chunks(contents).find(is_colours).ok_or_else(|| Format::WebP.cut_off())?;
        let side = |bits: u32| bits as usize & 0x3fff;
        match (colours.name, colours.data) {
            (b"VP8L", &[_, a, b, c, d, ..]) => {
                let bits = u32::from_le_bytes([a, b, c, d]);
                let (width, height) = (side(bits) + 1, side(bits >> 14) + 1);
                Ok(Self { colours, alpha: None, width, height, has_alpha: bits >> 28 & 1 != 0 })
            }
            (b"VP8 ", &[_, _, _, _, _, _, a, b, c, d, ..]) => {
                let bits = u32::from_le_bytes([a, b, c, d]);
                let alpha = chunks(contents).find(|chunk| chunk.name == b"ALPH");
                Ok(Self {
                    colours,
                    alpha,
                    width: side(bits),
                    height: side(bits >> 16),
                    has_alpha: alpha.is_some(),
                })
            }
            _ if !colours.is_whole => Err(Format::WebP.cut_off()),
            _ => Err(Format::WebP.corrupt("a frame has no header")),
        }
    }

    /// The picture as a file of its own.
    fn file(&self) -> Result<Vec<u8>> {
        let mut header = [ALPHA_FLAG, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        header[4..7].copy_from_slice(&(self.width - 1).to_le_bytes()[..3]);
        header[7..].copy_from_slice(&(self.height - 1).to_le_bytes()[..3]);
        let header = self.has_alpha.then_some(Chunk { name: b"VP8X", data: &header, is_whole: true });
        let parts = [header, self.alpha, Some(self.colours)].into_iter().flatten();

        let len = 4 + parts.clone().map(|chunk| 8 + chunk.data.len().next_multiple_of(2)).sum::<usize>();
        let mut file = memory::with_capacity(8 + len)?;
        file.extend([*b"RIFF", (len as u32).to_le_bytes(), *b"WEBP"].as_flattened());
        for Chunk { name, data, .. } in parts {
            file.extend([*name, (data.len() as u32).to_le_bytes()].as_flattened());
            file.extend_from_slice(data);
            file.resize(file.len().next_multiple_of(2), 0);
        }
        Ok(file)
    }

    fn decode(&self, out: &mut [u8], channels: usize, abort: &Abort) -> Result<()> {
        if !self.colours.is_whole {
            return Err(Format::WebP.cut_off());
        }
        let (area, stored) = (self.width * self.height, if self.has_alpha { 4 } else { 3 });
        let decode_into = |out: &mut [u8]| {
            let file = abort.reader(self.file()?);
            memory::check_available(area * WORKING_BYTES_PER_PIXEL)?;
            let outcome = WebPDecoder::new(file).and_then(|mut decoder| decoder.read_image(out));
            outcome.map_err(|error| Format::WebP.corrupt(error))
        };
        if stored == channels {
            return decode_into(out);
        }
        let mut unconverted = memory::zeroed(area * stored)?;
        decode_into(&mut unconverted)?;
        pixels::convert(&unconverted, stored, out, channels);
        Ok(())
    }
}

pub(super) fn open<'a>(bytes: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    // The length in the file's header is often wrong after an edit, and the chunks state their own.
    let contents = &bytes[12..];
    let header = chunks(contents).next().filter(|chunk| chunk.name == b"VP8X" && chunk.data.len() >= 10);
    let flags = header.map_or(0, |header| header.data[0]);
    let exif = chunks(contents).filter(|chunk| chunk.name == b"EXIF").map(|chunk| chunk.data);
    let orientation = Orientation::from_exif(exif);
    let (flags_alpha, abort) = (flags & ALPHA_FLAG != 0, options.extras.abort.clone());
    let channels = |has_alpha: bool| options.channels_or(if has_alpha || flags_alpha { 4 } else { 3 });

    let Some(header) = header.filter(|_| flags & ANIMATION_FLAG != 0) else {
        let picture = Picture::among(contents)?;
        let Picture { width, height, has_alpha, .. } = picture;
        options.check_size(Format::WebP, 1, height, width)?;
        let size = Size { frames: 1, height, width, channels: channels(has_alpha) };
        let decode = Box::new(move |out: &mut [u8]| picture.decode(out, size.channels, &abort));
        return Ok(Opened { size, orientation, has_alpha, decode });
    };
    let selection = options.selection(frames(bytes).count());
    if selection.count == 0 && options.mode != DecodeMode::Headers {
        return Err(Format::WebP.cut_off());
    }
    let [width, height] = triples(&header.data[4..]).map(|side| side + 1);
    options.check_size(Format::WebP, selection.count.max(1), height, width)?;
    let size = Size { frames: selection.count, height, width, channels: channels(false) };
    let frames =
        frames(bytes).take(selection.span).map(|chunk| Frame::of(chunk, size)).collect::<Result<Vec<_>>>()?;
    options.check_work(Format::WebP, frames.iter().map(|frame| frame.area.len()))?;
    let decode = Box::new(move |out: &mut [u8]| animation::composite(&frames, selection, size, &abort, out));
    // Whatever no frame covers is transparent.
    Ok(Opened { size, orientation, has_alpha: true, decode })
}

/// An animation that is cut off keeps its whole frames, as a GIF does.
fn frames(file: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    chunks(&file[12..]).filter(|chunk| chunk.name == b"ANMF" && chunk.is_whole)
}

pub(super) fn frame_count(file: &[u8]) -> usize {
    frames(file).count()
}

/// The pixels of a WebP inside a TIFF.
pub(super) fn samples(file: &[u8], channels: usize, max_pixels: usize) -> Result<Samples> {
    let picture = Picture::among(file.get(12..).unwrap_or_default())?;
    let size =
        Size { frames: 1, height: picture.height, width: picture.width, channels: channels.clamp(3, 4) };
    let mut samples = Samples::zeroed(size, max_pixels)?;
    picture.decode(&mut samples.bytes, size.channels, &Abort::default()).map(|()| samples)
}

struct Frame<'a> {
    picture: Picture<'a>,
    area: Area,
    flags: u8,
}

impl<'a> Frame<'a> {
    const ERASE_FLAG: u8 = 1;
    const REPLACE_FLAG: u8 = 2;

    fn of(chunk: Chunk<'a>, canvas: Size) -> Result<Self> {
        let (header, contents) =
            chunk.data.split_first_chunk::<16>().ok_or_else(|| Format::WebP.cut_off())?;
        let [left, top] = triples(header).map(|half| 2 * half);
        let picture = Picture::among(contents)?;
        let area = Area { left, top, width: picture.width, height: picture.height };
        if !area.fits(canvas.width, canvas.height) {
            return Err(Format::WebP.corrupt("a frame does not fit the canvas"));
        }
        Ok(Self { picture, area, flags: header[15] })
    }
}

impl Patch for Frame<'_> {
    fn area(&self) -> Area {
        self.area
    }

    fn disposal(&self) -> Disposal {
        if self.flags & Self::ERASE_FLAG != 0 { Disposal::Erase } else { Disposal::Keep }
    }

    fn blends(&self) -> bool {
        self.flags & Self::REPLACE_FLAG == 0
    }

    fn decode(&self, out: &mut [Rgba], abort: &Abort) -> Result<()> {
        self.picture.decode(out.as_flattened_mut(), 4, abort)
    }
}
