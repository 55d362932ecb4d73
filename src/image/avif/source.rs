//! What an AVIF's boxes say about its picture, whether that is a still or a sequence.

use super::boxes::{Contents, Name};
use crate::image::orientation::Orientation;
use crate::image::pixels::Area;

/// The stretches of the file that hold one coded picture. There are none if the file ends too early.
pub type Sample<'a> = Vec<&'a [u8]>;

pub struct Source<'a> {
    pub colours: Layer<'a>,
    pub alpha: Option<Layer<'a>>,
    /// Whether the colours are stored multiplied by their alpha.
    pub is_premultiplied: bool,
}

/// Each frame is a grid of tiles, and mostly of only one.
pub struct Layer<'a> {
    /// Height and width.
    pub sides: [usize; 2],
    pub tile_sides: [usize; 2],
    /// Rows and columns.
    pub grid: [usize; 2],
    /// Frame by frame, and row by row.
    pub samples: Vec<Sample<'a>>,
    pub properties: Vec<(Name, Contents<'a>)>,
}

impl<'a> Layer<'a> {
    pub fn tiles_per_frame(&self) -> usize {
        self.grid[0] * self.grid[1]
    }

    pub fn frame_count(&self) -> usize {
        self.samples.len() / self.tiles_per_frame()
    }

    fn all(&self, wanted: &Name) -> impl Iterator<Item = Contents<'a>> {
        self.properties.iter().filter_map(move |(name, contents)| (name == wanted).then_some(*contents))
    }

    fn byte(&self, name: &Name, at: usize) -> Option<u8> {
        self.all(name).next()?.0.get(at).copied()
    }

    pub fn is_grey(&self) -> bool {
        self.byte(b"av1C", 2).is_some_and(|flags| flags & 0x10 != 0)
    }

    /// The number of the colour matrix in ITU-T H.273, and whether samples use their full range.
    pub fn colour_coding(&self) -> Option<(usize, bool)> {
        let mut coding = self.all(b"colr").find(|colours| colours.0.starts_with(b"nclx"))?.after(8)?;
        Some((coding.number(2)?, coding.number(1)? & 0x80 != 0))
    }

    pub fn orientation(&self) -> Orientation {
        /// By quarter turns to the left, and then: not mirrored, top to bottom, left to right.
        const EXIF_CODES: [[usize; 3]; 4] = [[1, 4, 2], [8, 5, 7], [3, 2, 4], [6, 7, 5]];

        let turns = self.byte(b"irot", 0).map_or(0, |angle| angle & 3);
        let mirror = self.byte(b"imir", 0).map_or(0, |axis| 1 + (axis & 1));
        Orientation::from_code(EXIF_CODES[usize::from(turns)][usize::from(mirror)])
    }

    /// The part that is meant to be seen. A crop that makes no sense is passed over.
    pub fn visible_area(&self) -> Area {
        let [height, width] = self.sides;
        let whole = Area { left: 0, top: 0, width, height };
        self.crop().filter(|crop| crop.fits(width, height)).unwrap_or(whole)
    }

    fn crop(&self) -> Option<Area> {
        let mut numbers = self.all(b"clap").next()?;
        let mut fraction = || Some(f64::from(numbers.number(4)? as i32) / numbers.number(4)? as f64);
        // The offsets are from centre to centre.
        let (width, height, right, down) = (fraction()?, fraction()?, fraction()?, fraction()?);
        let left = right + (self.sides[1] as f64 - width) / 2.0;
        let top = down + (self.sides[0] as f64 - height) / 2.0;
        let [left, top, width, height] = [left, top, width, height].map(|value| value as u32 as usize);
        Some(Area { left, top, width, height })
    }
}
