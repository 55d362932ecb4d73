//! GIF, through the `gif` crate. Frames are composited to RGB, on black.

use gif::{DecodeOptions, DecodingError, DisposalMethod};

use super::pixels::{self, Rgb};
use super::{Format, Opened, Options, Orientation, Size, memory};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Default)]
struct Area {
    left: usize,
    top: usize,
    width: usize,
    height: usize,
}

impl Area {
    /// The parts of the canvas's rows that lie in this area.
    fn rows(self, canvas: &mut [Rgb], canvas_width: usize) -> impl Iterator<Item = &mut [Rgb]> {
        let columns = self.left.min(canvas_width)..(self.left + self.width).min(canvas_width);
        let rows = canvas.chunks_exact_mut(canvas_width).skip(self.top).take(self.height);
        rows.map(move |row| &mut row[columns.clone()])
    }
}

/// What can be known of a file without decompressing it.
#[derive(Default)]
struct Outline {
    screen: Area,
    frames: usize,
    largest_frame: Area,
}

pub(super) fn open<'a>(bytes: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    let Outline { screen, frames, largest_frame } = outline(bytes).ok_or_else(|| Format::Gif.cut_off())?;
    let frames = options.frames_of(frames);
    options.check_size(Format::Gif, frames, screen.height, screen.width)?;
    // A frame is decompressed whole, even where it overhangs the screen.
    options.check_size(Format::Gif, frames, largest_frame.height, largest_frame.width)?;
    let size = Size { frames, height: screen.height, width: screen.width, channels: 3 };
    let decode = Box::new(move |out: &mut [u8]| {
        let mut indices = memory::zeroed(largest_frame.height * largest_frame.width)?;
        composite(bytes, size, &mut indices, out.as_chunks_mut().0)
    });
    Ok(Opened { size, orientation: Orientation::UPRIGHT, decode })
}

/// Gives `None` if the file ends inside a block. Many encoders leave out the trailer, so it may be missing.
fn outline(bytes: &[u8]) -> Option<Outline> {
    const EXTENSION: u8 = 0x21;
    const FRAME: u8 = 0x2c;

    let word = |at: usize| Some(usize::from(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?)));
    let palette_len =
        |at: usize| bytes.get(at).map(|flags| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) });
    let screen = Area { width: word(6)?, height: word(8)?, ..Area::default() };
    let mut outline = Outline { screen, ..Outline::default() };
    let mut at = 13 + palette_len(10)?;
    loop {
        match bytes.get(at) {
            Some(&EXTENSION) => at += 2,
            Some(&FRAME) => {
                let frame = Area {
                    left: word(at + 1)?,
                    top: word(at + 3)?,
                    width: word(at + 5)?,
                    height: word(at + 7)?,
                };
                if outline.frames == 0 {
                    // As in browsers, a screen that is too small grows to hold the first frame.
                    outline.screen.width = screen.width.max(frame.left + frame.width);
                    outline.screen.height = screen.height.max(frame.top + frame.height);
                }
                if frame.width * frame.height > outline.largest_frame.width * outline.largest_frame.height {
                    outline.largest_frame = frame;
                }
                outline.frames += 1;
                at += 11 + palette_len(at + 9)?;
            }
            None if outline.frames == 0 => return None,
            _ => return Some(outline),
        }
        while let len @ 1.. = *bytes.get(at)? {
            at += 1 + usize::from(len);
        }
        at += 1;
    }
}

fn composite(bytes: &[u8], size: Size, indices: &mut [u8], out: &mut [Rgb]) -> Result<()> {
    let mut decoder = DecodeOptions::new().read_info(bytes).map_err(translate)?;
    let frame_len = size.height * size.width;
    // Where in `out` the picture under the next frame starts, and the area to erase from it.
    let mut backdrop: Option<(usize, Area)> = None;
    for start in (0..out.len()).step_by(frame_len) {
        let frame = decoder.next_frame_info().map_err(translate)?.ok_or_else(|| Format::Gif.cut_off())?;
        let [left, top, width, height] = [frame.left, frame.top, frame.width, frame.height].map(usize::from);
        let (area, transparent, disposal) =
            (Area { left, top, width, height }, frame.transparent, frame.dispose);
        let palette = pixels::palette(decoder.palette().map_err(translate)?.as_chunks().0.iter().copied());
        let indices = &mut indices[..width * height];
        decoder.read_into_buffer(indices).map_err(translate)?;

        let (earlier, rest) = out.split_at_mut(start);
        let canvas = &mut rest[..frame_len];
        match backdrop {
            Some((from, erased)) => {
                canvas.copy_from_slice(&earlier[from..from + frame_len]);
                erased.rows(canvas, size.width).for_each(|row| row.fill([0; 3]));
            }
            None => canvas.fill([0; 3]),
        }
        for (row, indices) in area.rows(canvas, size.width).zip(indices.chunks_exact(width.max(1))) {
            for (pixel, &index) in row.iter_mut().zip(indices) {
                if Some(index) != transparent {
                    *pixel = palette[usize::from(index)];
                }
            }
        }
        backdrop = match disposal {
            DisposalMethod::Any | DisposalMethod::Keep => Some((start, Area::default())),
            DisposalMethod::Background => Some((start, area)),
            DisposalMethod::Previous => backdrop,
        };
    }
    Ok(())
}

fn translate(error: DecodingError) -> Error {
    Format::Gif.corrupt(error)
}
