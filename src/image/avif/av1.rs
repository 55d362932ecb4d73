//! AV1, through a build of rav1d that has a Rust interface.

use rusty_av1d::pixel::YUVRange;
use rusty_av1d::{Decoder, PixelLayout, PlanarImageComponent, Rav1dError, Settings};

use super::boxes::Contents;
use super::source::Sample;
use crate::error::{Error, Result};
use crate::image::format::Format;
use crate::image::memory;
use crate::image::panics::isolate;

/// The planes of a frame and of those that it refers to, and its filters' state.
const WORKING_BYTES_PER_PIXEL: usize = 16;
/// A sample shows one frame, and may bring a few for later ones to refer to. Each costs as much as the one shown.
const MAX_FRAMES_PER_SAMPLE: usize = 16;

pub struct Picture {
    pub height: usize,
    pub width: usize,
    pub bits: usize,
    /// Luma, and unless it is grey two of chroma, each with the length of its rows in bytes.
    pub planes: Vec<(Vec<u8>, usize)>,
    /// Whether chroma has one sample for two pixels: down, and across.
    pub is_halved: [bool; 2],
    /// Its number in ITU-T H.273.
    pub matrix: usize,
    pub is_full_range: bool,
}

impl Picture {
    /// The decoder's own cannot leave its thread.
    fn copy_of(picture: &rusty_av1d::Picture) -> Result<Self> {
        use PlanarImageComponent::{U, V, Y};

        let layout = picture.pixel_layout();
        let components: &[_] = if layout == PixelLayout::I400 { &[Y] } else { &[Y, U, V] };
        let copy =
            |&component| Ok((memory::copy(picture.plane(component))?, picture.stride(component) as usize));
        Ok(Self {
            height: picture.height() as usize,
            width: picture.width() as usize,
            bits: picture.bit_depth(),
            planes: components.iter().map(copy).collect::<Result<_>>()?,
            is_halved: [layout == PixelLayout::I420, layout != PixelLayout::I444],
            matrix: picture.matrix_coefficients() as usize,
            is_full_range: picture.color_range() == YUVRange::Full,
        })
    }
}

/// The pictures of one layer, in their order.
pub struct Stream {
    decoder: Option<Decoder>,
    sides: [usize; 2],
}

impl Stream {
    pub fn new(sides: [usize; 2]) -> Self {
        Self { decoder: None, sides }
    }

    /// A picture of at least the stream's size.
    pub fn next(&mut self, sample: &Sample) -> Result<Picture> {
        let data = essential_units(sample)?;
        let [height, width] = self.sides;
        // Encoders pad a picture, but the size that has passed the pixel limit must bound the work.
        let most_pixels = (height + 64) * (width + 64);
        memory::check_available(most_pixels * WORKING_BYTES_PER_PIXEL)?;
        let decoder = self.decoder.take();
        let (picture, decoder) = isolate(Format::Avif, move || {
            let mut decoder = decoder.map_or_else(|| open(most_pixels), Ok).map_err(translate)?;
            let picture = Picture::copy_of(&decode(&mut decoder, data).map_err(translate)?)?;
            Ok((picture, decoder))
        })?;
        self.decoder = Some(decoder);
        if picture.height < height || picture.width < width {
            return Err(Format::Avif.corrupt("its picture is smaller than its header says"));
        }
        Ok(picture)
    }
}

fn open(most_pixels: usize) -> std::result::Result<Decoder, Rav1dError> {
    let mut settings = Settings::new();
    // A panic on one of the decoder's own threads would leave the others waiting for ever.
    settings.set_n_threads(1);
    settings.set_max_frame_delay(1);
    settings.set_all_layers(false);
    settings.set_frame_size_limit(most_pixels.try_into().unwrap_or(u32::MAX));
    Decoder::with_settings(&settings)
}

/// The last picture in `data`, which is the finest if it has layers.
fn decode(decoder: &mut Decoder, data: Vec<u8>) -> std::result::Result<rusty_av1d::Picture, Rav1dError> {
    decoder.send_data(data.into(), None, None, None)?;
    let mut picture = decoder.get_picture()?;
    loop {
        match decoder.get_picture() {
            Ok(finer) => picture = finer,
            Err(Rav1dError::TryAgain) => return Ok(picture),
            Err(error) => return Err(error),
        }
    }
}

fn translate(error: Rav1dError) -> Error {
    Format::Avif.corrupt(match error {
        Rav1dError::OutOfRange => "its picture is larger than its header says",
        _ => "its compressed data is damaged",
    })
}

/// A sample's units (OBUs) that bear on its pixels. The decoder would complain of others on stderr.
fn essential_units(sample: &Sample) -> Result<Vec<u8>> {
    const SEQUENCE_HEADER: u8 = 1;
    const DELIMITER: u8 = 2;
    const FRAME_HEADER: u8 = 3;
    const TILE_GROUP: u8 = 4;
    const FRAME: u8 = 6;

    let mut data = memory::with_capacity(sample.iter().map(|extent| extent.len()).sum())?;
    sample.iter().for_each(|extent| data.extend_from_slice(extent));
    let (mut start, mut kept, mut frames) = (0, 0, 0);
    while let Some(len) = unit_len(&data[start..]) {
        let kind = data[start] >> 3;
        if matches!(kind, SEQUENCE_HEADER | DELIMITER | FRAME_HEADER | TILE_GROUP | FRAME) {
            data.copy_within(start..start + len, kept);
            kept += len;
        }
        frames += usize::from(matches!(kind, FRAME_HEADER | FRAME));
        start += len;
    }
    data.truncate(kept);
    match frames {
        1..=MAX_FRAMES_PER_SAMPLE => Ok(data),
        0 if sample.is_empty() => Err(Format::Avif.cut_off()),
        _ => Err(Format::Avif.corrupt(format_args!("a picture consists of {frames} frames"))),
    }
}

/// `None` unless `data` starts with a whole unit.
fn unit_len(data: &[u8]) -> Option<usize> {
    const HAS_EXTENSION: usize = 4;
    const HAS_LENGTH: usize = 2;

    let mut rest = Contents(data);
    let flags = rest.number(1)?;
    rest.take(usize::from(flags & HAS_EXTENSION != 0))?;
    if flags & HAS_LENGTH == 0 {
        return Some(data.len());
    }
    let mut len = 0;
    for shift in (0..56).step_by(7) {
        let byte = rest.number(1)?;
        len |= (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(data.len() - rest.after(len)?.0.len());
        }
    }
    None
}
