//! GIF. Frames are composited to RGB, on black or on the background that is asked for.

use weezl::BitOrder;
use weezl::decode::Configuration;

use super::animation::{Canvas, Disposal, Selection};
use super::format::Format;
use super::opened::Opened;
use super::options::{Extras, Options};
use super::orientation::Orientation;
use super::pixels::{self, Area, Rgb};
use super::size::Size;
use super::{lzw, memory};
use crate::error::Result;

const EXTENSION: u8 = 0x21;
const FRAME: u8 = 0x2c;
const GRAPHIC_CONTROL: u8 = 0xf9;
/// What browsers use for a file that has no palette.
const BLACK_AND_WHITE: &[u8] = &[0, 0, 0, 255, 255, 255];

#[derive(Clone, Copy, Default)]
struct Control {
    transparent: Option<u8>,
    disposal: Disposal,
}

struct Frame<'a> {
    area: Area,
    control: Control,
    palette: &'a [u8],
    is_interlaced: bool,
    code_size: u8,
    data: Blocks<'a>,
}

/// As in tfjs-node, an animation that is cut off keeps its whole frames.
pub(super) fn frame_count(bytes: &[u8]) -> usize {
    Frames::of(bytes).map_or(0, |(_, frames)| frames.filter(|frame| frame.data.is_whole).count())
}

pub(super) fn open<'a>(bytes: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    let (screen, frames) = Frames::of(bytes).ok_or_else(|| Format::Gif.cut_off())?;
    let selection = options.selection(frame_count(bytes).max(1));
    let (count, frames) = (selection.count, frames.take(selection.span));
    let first =
        frames.clone().next().ok_or_else(|| Format::Gif.corrupt("it ends before its first frame"))?.area;
    // As in browsers, a screen that is too small grows to hold the first frame.
    let width = screen.width.max(first.left + first.width);
    let height = screen.height.max(first.top + first.height);
    options.check_size(Format::Gif, count, height, width)?;
    // A frame is decompressed whole, even where it overhangs the screen.
    let largest = frames.clone().map(|frame| frame.area).max_by_key(Area::len).unwrap_or(first);
    options.check_size(Format::Gif, count, largest.height, largest.width)?;
    options.check_work(Format::Gif, frames.clone().map(|frame| frame.area.len()))?;

    let size = Size { frames: count, height, width, channels: 3 };
    let extras = options.extras.clone();
    let decode = Box::new(move |out: &mut [u8]| {
        composite(
            frames,
            selection,
            size,
            &extras,
            &mut memory::zeroed(largest.len())?,
            out.as_chunks_mut().0,
        )
    });
    Ok(Opened { size, orientation: Orientation::UPRIGHT, has_alpha: false, decode })
}

/// A run of blocks that each start with their length, up to an empty one.
#[derive(Clone, Copy)]
struct Blocks<'a> {
    bytes: &'a [u8],
    is_whole: bool,
}

impl<'a> Blocks<'a> {
    fn split_off(rest: &mut &'a [u8]) -> Self {
        let mut len = 0;
        while let Some(&block_len @ 1..) = rest.get(len) {
            len += 1 + usize::from(block_len);
        }
        let blocks = Self { bytes: &rest[..len.min(rest.len())], is_whole: len <= rest.len() };
        *rest = rest.get(len + 1..).unwrap_or_default();
        blocks
    }

    fn contents(mut self) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || {
            let len = usize::from(*self.bytes.split_off_first()?);
            self.bytes.split_off(..len.min(self.bytes.len()))
        })
    }
}

#[derive(Clone)]
struct Frames<'a> {
    rest: &'a [u8],
    palette: &'a [u8],
}

fn words<const COUNT: usize>(bytes: &[u8]) -> [usize; COUNT] {
    std::array::from_fn(|at| u16::from_le_bytes([bytes[2 * at], bytes[2 * at + 1]]).into())
}

impl<'a> Frames<'a> {
    /// The screen comes with them.
    fn of(file: &'a [u8]) -> Option<(Area, Self)> {
        let (header, rest) = file.split_first_chunk::<13>()?;
        let [width, height] = words(&header[6..]);
        let mut frames = Self { rest, palette: BLACK_AND_WHITE };
        frames.palette = frames.read_palette(header[10])?;
        Some((Area { left: 0, top: 0, width, height }, frames))
    }

    fn read_palette(&mut self, flags: u8) -> Option<&'a [u8]> {
        if flags & 0x80 == 0 { Some(self.palette) } else { self.rest.split_off(..6 << (flags & 7)) }
    }

    fn read_frame(&mut self, control: Control) -> Option<Frame<'a>> {
        let header = self.rest.split_off(..9)?;
        let ([left, top, width, height], flags) = (words(header), header[8]);
        Some(Frame {
            area: Area { left, top, width, height },
            control,
            palette: self.read_palette(flags)?,
            is_interlaced: flags & 0x40 != 0,
            code_size: *self.rest.split_off_first()?,
            data: Blocks::split_off(&mut self.rest),
        })
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    /// Ends at the trailer, which many encoders leave out, or at anything else that is no block.
    fn next(&mut self) -> Option<Frame<'a>> {
        let mut control = Control::default();
        loop {
            match *self.rest.split_off_first()? {
                FRAME => return self.read_frame(control),
                EXTENSION => {
                    let kind = *self.rest.split_off_first()?;
                    let contents = Blocks::split_off(&mut self.rest).contents().next();
                    if let (GRAPHIC_CONTROL, Some(&[flags, _, _, index, ..])) = (kind, contents) {
                        control = Control::new(flags, index);
                    }
                }
                // Some encoders end a run of blocks twice.
                0 => {}
                _ => return None,
            }
        }
    }
}

impl Control {
    fn new(flags: u8, index: u8) -> Self {
        let disposal = match flags >> 2 & 7 {
            2 => Disposal::Erase,
            // Browsers take 4 for 3, which some encoders write as "bit 3".
            3 | 4 => Disposal::Undo,
            _ => Disposal::Keep,
        };
        Self { transparent: (flags & 1 != 0).then_some(index), disposal }
    }
}

impl Frame<'_> {
    /// As many of the frame's palette indices as its data holds.
    fn indices<'b>(&self, buffer: &'b mut [u8]) -> &'b [u8] {
        if !(1..=11).contains(&self.code_size) {
            return &[];
        }
        let flavour = Configuration::new(BitOrder::Lsb, self.code_size);
        let len = lzw::expand(flavour, self.data.contents(), &mut buffer[..self.area.len()]);
        &buffer[..len]
    }

    fn draw(&self, indices: &[u8], canvas: &mut Canvas<Rgb>) {
        let palette = pixels::palette(self.palette.as_chunks().0.iter().copied());
        let passes: &[_] = if self.is_interlaced { &[(0, 8), (4, 8), (2, 4), (1, 2)] } else { &[(0, 1)] };
        let order = passes.iter().flat_map(|&(first, step)| (first..self.area.height).step_by(step));
        for (y, indices) in order.zip(indices.chunks(self.area.width.max(1))) {
            let Some(row) = canvas.row(y) else { continue };
            for (pixel, &index) in row.iter_mut().zip(indices) {
                if Some(index) != self.control.transparent {
                    *pixel = palette[usize::from(index)];
                }
            }
        }
    }
}

fn composite<'a>(
    frames: impl Iterator<Item = Frame<'a>>,
    selection: Selection,
    size: Size,
    extras: &Extras,
    buffer: &mut [u8],
    out: &mut [Rgb],
) -> Result<()> {
    // The last frame that is drawn is the last of the result, so its place serves as the canvas.
    let frame_len = size.height * size.width;
    let (earlier, last) = out.split_at_mut(out.len() - frame_len);
    let mut canvas = Canvas::new(last, size.width, extras.background.unwrap_or_default());
    for (frame, place) in frames.zip(selection.places()) {
        extras.abort.check()?;
        let indices = frame.indices(buffer);
        // A later frame is drawn as far as it goes, so that its damage does not cost the others.
        if place == Some(0) && indices.len() < frame.area.len() {
            return Err(match frame.data.is_whole {
                true => Format::Gif.corrupt("its first frame is damaged or cut off"),
                false => Format::Gif.cut_off(),
            });
        }
        canvas.begin_frame(frame.area, frame.control.disposal)?;
        frame.draw(indices, &mut canvas);
        if let Some(out) = place.and_then(|place| earlier.chunks_exact_mut(frame_len).nth(place)) {
            out.copy_from_slice(canvas.pixels);
        }
    }
    Ok(())
}
