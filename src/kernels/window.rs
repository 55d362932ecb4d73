//! The geometry of a window that slides over up to three spatial axes of a channels-last tensor.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Padding before the input; negative crops. Whatever the last window needs after it is padding too.
    pub before: isize,
}

impl Axis {
    pub const UNIT: Self = Self { input: 1, output: 1, size: 1, stride: 1, dilation: 1, before: 0 };

    /// How many inputs lie from a window's first tap to its last.
    pub fn span(&self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    /// The input coordinate under a tap. Padding, on either side, comes out as `input` or more.
    #[inline(always)]
    pub fn at(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.before as usize)
    }

    /// Whether the windows of these outputs touch no padding.
    #[inline(always)]
    pub fn is_inside(&self, first: usize, last: usize) -> bool {
        self.at(first, 0) < self.input && self.at(last, self.size - 1) < self.input
    }

    /// The taps of one output that touch no padding.
    #[inline(always)]
    pub fn taps(&self, output: usize) -> Range<usize> {
        if self.is_inside(output, output) {
            return 0..self.size;
        }
        let corner = self.at(output, 0) as isize;
        let taps_below =
            |limit: isize| ((limit - corner).max(0) as usize).div_ceil(self.dilation).min(self.size);
        taps_below(0)..taps_below(self.input as isize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub batch: usize,
    /// Depth, height and width. An image has a unit depth.
    pub axes: [Axis; 3],
}

/// An output pixel: its image, then its depth, row and column.
pub type Pixel = (usize, [usize; 3]);

impl Window {
    pub fn tap_count(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// Per image.
    pub fn input_pixels(&self) -> usize {
        self.axes.iter().map(|axis| axis.input).product()
    }

    /// Per image.
    pub fn output_pixels(&self) -> usize {
        self.axes.iter().map(|axis| axis.output).product()
    }

    /// Whether each output pixel reads just the input pixel in its own place.
    pub fn is_pointwise(&self) -> bool {
        self.axes.iter().all(|a| a.size == 1 && a.stride == 1 && a.before == 0 && a.input == a.output)
    }

    /// For how many pixels of its row, from this one on, the window touches no padding.
    #[inline(always)]
    pub fn inner_stretch(&self, (_, [z, y, x]): Pixel) -> usize {
        let [depth, height, width] = &self.axes;
        if !(depth.is_inside(z, z) && height.is_inside(y, y) && width.is_inside(x, x)) {
            return 0;
        }
        (width.input - width.at(x, width.size - 1)).div_ceil(width.stride).min(width.output - x)
    }

    /// The output pixels in order, from number `first` on, without end.
    #[inline(always)]
    pub fn pixels_from(&self, first: usize) -> impl Iterator<Item = Pixel> + use<> {
        let [depth, height, width] = self.axes.map(|axis| axis.output);
        let (row, plane) = (first / width, first / width / height);
        let start = (plane / depth, [plane % depth, row % height, first % width]);
        std::iter::successors(Some(start), move |&(image, [z, y, x])| {
            Some(match (z + 1 < depth, y + 1 < height, x + 1 < width) {
                (_, _, true) => (image, [z, y, x + 1]),
                (_, true, _) => (image, [z, y + 1, 0]),
                (true, _, _) => (image, [z + 1, 0, 0]),
                _ => (image + 1, [0, 0, 0]),
            })
        })
    }

    #[inline(always)]
    pub fn input_pixel(&self, image: usize, [z, y, x]: [usize; 3]) -> usize {
        let [depth, height, width] = &self.axes;
        ((image * depth.input + z) * height.input + y) * width.input + x
    }

    /// Calls `visit` with the number of each tap that touches no padding, and the input pixel under it.
    #[inline(always)]
    pub fn for_taps(&self, (image, [z, y, x]): Pixel, mut visit: impl FnMut(usize, usize)) {
        let [depth, height, width] = &self.axes;
        let (rows, columns) = (height.taps(y), width.taps(x));
        for tap_z in depth.taps(z) {
            for tap_y in rows.clone() {
                let row = self.input_pixel(image, [depth.at(z, tap_z), height.at(y, tap_y), 0]);
                for tap_x in columns.clone() {
                    visit((tap_z * height.size + tap_y) * width.size + tap_x, row + width.at(x, tap_x));
                }
            }
        }
    }
}
