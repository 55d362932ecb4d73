//! TIFF. A page's pixels lie in strips or tiles, each compressed on its own.

mod colours;
mod compression;
mod layout;
mod pages;
mod photometric;
mod scheme;
mod tags;

use std::borrow::Cow;

use super::abort::Abort;
use super::directory::Directory;
use super::format::Format;
use super::opened::Opened;
use super::options::Options;
use super::orientation::Orientation;
use super::size::Size;
use super::{jpeg, memory, pixels};
use crate::error::Result;
use colours::Colours;
use layout::{Layout, Tile};
use scheme::{Compression, Scheme};

struct Tiff<'a> {
    file: &'a [u8],
    layout: Layout<'a>,
    compression: Compression<'a>,
    colours: Colours,
    size: Size,
    abort: Abort,
}

pub(super) fn open<'a>(file: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    let directory =
        Directory::first(file).filter(|first| first.is_whole).ok_or_else(|| Format::Tiff.cut_off())?;
    match options.extras.frames.map(|_| pages::pages(file, directory)) {
        Some(pages) if pages.len() > 1 => pages::open(file, &pages, options),
        _ => open_page(file, &directory, options),
    }
}

pub(super) fn page_count(file: &[u8]) -> usize {
    Directory::first(file).map_or(0, |first| pages::pages(file, first).len())
}

fn open_page<'a>(file: &'a [u8], directory: &Directory<'a>, options: &Options) -> Result<Opened<'a>> {
    let (height, width) = (tags::required(directory, tags::HEIGHT)?, tags::required(directory, tags::WIDTH)?);
    options.check_size(Format::Tiff, 1, height, width)?;
    let orientation = Orientation::from_code(directory.number(tags::ORIENTATION).unwrap_or(1));
    if directory.number(tags::COMPRESSION) == Some(scheme::OLD_JPEG) {
        return open_old_jpeg(file, directory, options).map(|opened| Opened { orientation, ..opened });
    }
    let compression = Compression::of(directory)?;
    let layout = Layout::of(directory, &compression, [height, width], options)?;
    let colours = Colours::of(directory, &compression, &layout)?;
    let size = Size { frames: 1, height, width, channels: options.channels_or(colours.channels()) };
    let has_alpha = colours.channels().is_multiple_of(2);
    let tiff = Tiff { file, layout, compression, colours, size, abort: options.extras.abort.clone() };
    Ok(Opened { size, orientation, has_alpha, decode: Box::new(move |out| tiff.decode(out)) })
}

/// The scheme that TIFF withdrew in 1995. Scanners still write the form of it that wraps one whole JPEG.
fn open_old_jpeg<'a>(file: &'a [u8], directory: &Directory, options: &Options) -> Result<Opened<'a>> {
    let is_one_strip = directory.field(tags::STRIP_OFFSETS).is_none_or(|offsets| offsets.number(1).is_none());
    let starts = [tags::OLD_JPEG_START, tags::STRIP_OFFSETS].map(|tag| file.get(directory.number(tag)?..));
    let stream = starts.into_iter().flatten().find(|stream| Format::of(stream).ok() == Some(Format::Jpeg));
    let Some(stream) = stream.filter(|_| is_one_strip && directory.field(tags::TILE_WIDTH).is_none()) else {
        return Err(Format::Tiff.unsupported("old-style JPEG compression, in pieces"));
    };
    if options.channels != 4 {
        return jpeg::open(stream, options);
    }
    let Opened { size, orientation, has_alpha, decode } =
        jpeg::open(stream, &Options { channels: 3, ..options.clone() })?;
    let add_alpha = move |out: &mut [u8]| {
        let mut rgb = memory::zeroed(size.frame_bytes())?;
        decode(&mut rgb).map(|()| pixels::convert(&rgb, 3, out, 4))
    };
    Ok(Opened { size: Size { channels: 4, ..size }, orientation, has_alpha, decode: Box::new(add_alpha) })
}

impl Tiff<'_> {
    fn decode(self, out: &mut [u8]) -> Result<()> {
        let Self { layout, compression, .. } = &self;
        let file = self.in_usual_bit_order()?;
        let plane_len = layout.tile_len(layout.tile_height.min(self.size.height));
        let plane_count = if layout.is_planar { self.colours.samples() } else { 1 };
        let mut planes = memory::zeroed(plane_len * plane_count)?;
        // Tiles may share their data, but a small file must not get to be read a million times.
        let mut allowance = 2 * file.len() + (8 * planes.len() + 4096) * layout.tiles().len();
        for tile in layout.tiles() {
            self.abort.check()?;
            for (plane, samples) in planes.chunks_exact_mut(plane_len).enumerate() {
                let samples = &mut samples[..layout.tile_len(tile.height)];
                let Some(data) = layout.data(&file, &tile, plane)? else {
                    samples.fill(0);
                    continue;
                };
                let left = allowance.checked_sub(compression.cost(data, samples));
                allowance = left.ok_or_else(|| Format::Tiff.corrupt("its strips or tiles overlap"))?;
                compression.expand(data, layout, samples)?;
            }
            self.draw(&tile, &planes, plane_len, out)?;
        }
        Ok(())
    }

    /// Fax machines fill each byte from its lowest bit.
    fn in_usual_bit_order(&self) -> Result<Cow<'_, [u8]>> {
        if !self.layout.has_reversed_bits || matches!(self.compression.scheme, Scheme::Jpeg { .. }) {
            return Ok(self.file.into());
        }
        let mut copy = memory::copy(self.file)?;
        copy.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        Ok(copy.into())
    }

    fn draw(&self, tile: &Tile, planes: &[u8], plane_len: usize, out: &mut [u8]) -> Result<()> {
        let Self { layout, colours, size, .. } = self;
        let (used, stored) = (colours.samples(), colours.channels());
        let is_plain = colours.is_plain() && (layout.bits, layout.interleaved) == (8, used);
        let mut samples = memory::zeroed_as(tile.width * used)?;
        let mut row = memory::zeroed(tile.width * stored)?;
        for y in 0..tile.height {
            let start = ((tile.top + y) * size.width + tile.left) * size.channels;
            let out = &mut out[start..][..tile.width * size.channels];
            if is_plain {
                pixels::convert(&planes[y * layout.row_len()..][..row.len()], stored, out, size.channels);
                continue;
            }
            for sample in 0..used {
                let (plane, place) = if layout.is_planar { (sample, 0) } else { (0, sample) };
                layout.read_row(
                    &planes[plane * plane_len..],
                    y,
                    place,
                    samples[sample..].iter_mut().step_by(used),
                );
            }
            colours.convert(&samples, &mut row);
            pixels::convert(&row, stored, out, size.channels);
        }
        Ok(())
    }
}
