//! What the animated formats share: which frames are wanted, and the canvas that each is drawn on.

use bytemuck::Pod;

use super::abort::Abort;
use super::memory;
use super::pixels::{self, Area, Rgba};
use super::size::Size;
use crate::error::Result;

/// Evenly spaced frames, from the first to the last. A selection of one is the first.
#[derive(Clone, Copy)]
pub struct Selection {
    pub count: usize,
    /// How many frames there are up to and including the last that is wanted.
    pub span: usize,
}

impl Selection {
    pub fn new(wanted: usize, stored: usize) -> Self {
        let count = wanted.min(stored);
        Self { count, span: if count > 1 { stored } else { count } }
    }

    /// For each frame of the span, its place in the result if it is wanted.
    pub fn places(self) -> impl Iterator<Item = Option<usize>> {
        let gaps = self.count.saturating_sub(1).max(1);
        let mut next = 0;
        (0..self.span).map(move |frame| {
            let is_wanted = frame == (next * (self.span - 1) + gaps / 2) / gaps;
            next += usize::from(is_wanted);
            is_wanted.then(|| next - 1)
        })
    }
}

/// What becomes of a frame before the next is drawn.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Disposal {
    #[default]
    Keep,
    Erase,
    Undo,
}

/// A frame costs only its own area, however large the canvas is.
pub struct Canvas<'a, Pixel> {
    pub pixels: &'a mut [Pixel],
    width: usize,
    blank: Pixel,
    area: Area,
    disposal: Disposal,
    /// The rows that the frame covers, if it is to be undone.
    covered: Vec<u8>,
}

impl<'a, Pixel: Pod> Canvas<'a, Pixel> {
    pub fn new(pixels: &'a mut [Pixel], width: usize, blank: Pixel) -> Self {
        pixels.fill(blank);
        Self { pixels, width, blank, area: Area::default(), disposal: Disposal::Keep, covered: Vec::new() }
    }

    /// Disposes of the last frame, and gets ready for one in `area`.
    pub fn begin_frame(&mut self, area: Area, disposal: Disposal) -> Result<()> {
        match self.disposal {
            Disposal::Keep => {}
            Disposal::Erase => self.area.rows(self.pixels, self.width).for_each(|row| row.fill(self.blank)),
            Disposal::Undo => {
                let mut covered: &[Pixel] = bytemuck::cast_slice(&self.covered);
                for row in self.area.rows(self.pixels, self.width) {
                    row.copy_from_slice(&covered[..row.len()]);
                    covered = &covered[row.len()..];
                }
            }
        }
        (self.area, self.disposal) = (area, disposal);
        if disposal == Disposal::Undo {
            self.covered = memory::with_capacity(area.len().min(self.pixels.len()) * size_of::<Pixel>())?;
            for row in area.rows(self.pixels, self.width) {
                self.covered.extend_from_slice(bytemuck::cast_slice(row));
            }
        }
        Ok(())
    }

    /// The part of the canvas under the frame's row `y`.
    pub fn row(&mut self, y: usize) -> Option<&mut [Pixel]> {
        Area { top: self.area.top + y, ..self.area }.rows(self.pixels, self.width).next()
    }
}

/// A frame of an animated WebP or PNG, which may be translucent.
pub trait Patch {
    /// It lies inside the canvas, and is not empty.
    fn area(&self) -> Area;

    fn disposal(&self) -> Disposal;

    /// Whether it lets what is under it show through, or replaces that.
    fn blends(&self) -> bool;

    fn decode(&self, out: &mut [Rgba], abort: &Abort) -> Result<()>;
}

pub fn composite(
    patches: &[impl Patch],
    selection: Selection,
    size: Size,
    abort: &Abort,
    out: &mut [u8],
) -> Result<()> {
    let mut pixels: Vec<Rgba> = memory::zeroed_as(size.height * size.width)?;
    let mut canvas = Canvas::new(&mut pixels, size.width, [0; 4]);
    for (patch, place) in patches.iter().zip(selection.places()) {
        abort.check()?;
        let (area, blends) = (patch.area(), patch.blends());
        let mut drawn: Vec<Rgba> = memory::zeroed_as(area.len())?;
        patch.decode(&mut drawn, abort)?;
        canvas.begin_frame(area, patch.disposal())?;
        for (y, drawn) in drawn.chunks_exact(area.width).enumerate() {
            for (under, &over) in canvas.row(y).into_iter().flatten().zip(drawn) {
                *under = if blends { blend(over, *under) } else { over };
            }
        }
        if let Some(place) = place {
            pixels::convert(canvas.pixels.as_flattened(), 4, size.frame_in(out, place), size.channels);
        }
    }
    Ok(())
}

/// Rounds as libwebp does.
fn blend(over: Rgba, under: Rgba) -> Rgba {
    match (u32::from(over[3]), u32::from(under[3])) {
        (255, _) | (_, 0) => over,
        (0, _) => under,
        (over_share, under_alpha) => {
            let under_share = (under_alpha * (256 - over_share)) >> 8;
            let scale = (1 << 24) / (over_share + under_share);
            let mix = |at: usize| u32::from(over[at]) * over_share + u32::from(under[at]) * under_share;
            let [red, green, blue] = [0, 1, 2].map(|at| ((mix(at) * scale) >> 24) as u8);
            [red, green, blue, (over_share + under_share) as u8]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(wanted: usize, stored: usize) -> Vec<usize> {
        let places = Selection::new(wanted, stored).places();
        places.enumerate().filter_map(|(frame, place)| place.and(Some(frame))).collect()
    }

    #[test]
    fn a_selection_runs_from_the_first_frame_to_the_last() {
        assert_eq!([frames(1, 9), frames(3, 9), frames(9, 2)], [vec![0], vec![0, 4, 8], vec![0, 1]]);
        for (wanted, stored) in (2..40).flat_map(|stored| (2..=stored).map(move |wanted| (wanted, stored))) {
            let frames = frames(wanted, stored);
            assert_eq!((frames.len(), frames[0], frames[wanted - 1]), (wanted, 0, stored - 1));
        }
    }
}
