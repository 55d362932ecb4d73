//! Pixels: their places, and conversions between channel counts and between colour models.

pub type Rgb = [u8; 3];
pub type Rgba = [u8; 4];

/// Where a frame of an animation lies on its canvas, which it may overhang.
#[derive(Clone, Copy, Default)]
pub struct Area {
    pub left: usize,
    pub top: usize,
    pub width: usize,
    pub height: usize,
}

impl Area {
    pub fn len(&self) -> usize {
        self.width * self.height
    }

    /// Whether it has pixels, and all of them on a canvas of this size.
    pub fn fits(&self, width: usize, height: usize) -> bool {
        self.width > 0
            && self.height > 0
            && self.left + self.width <= width
            && self.top + self.height <= height
    }

    /// The part of the canvas under each of the area's rows.
    pub fn rows<T>(self, canvas: &mut [T], canvas_width: usize) -> impl Iterator<Item = &mut [T]> {
        let columns = self.left.min(canvas_width)..(self.left + self.width).min(canvas_width);
        let height = if columns.is_empty() { 0 } else { self.height };
        canvas
            .chunks_exact_mut(canvas_width)
            .skip(self.top)
            .take(height)
            .map(move |row| &mut row[columns.clone()])
    }
}

/// libpng's weights for 0.299, 0.587 and 0.114, out of 2^15.
pub fn weighted_sum<Level: Into<u32>>([red, green, blue]: [Level; 3]) -> u32 {
    9797 * red.into() + 19234 * green.into() + 3737 * blue.into()
}

/// Truncates, as libpng does.
pub fn grey(colour: Rgb) -> u8 {
    (weighted_sum(colour) >> 15) as u8
}

pub fn cmyk_to_rgb([cyan, magenta, yellow, black]: [u8; 4]) -> Rgb {
    [cyan, magenta, yellow].map(|ink| (u32::from(255 - ink) * u32::from(255 - black) / 255) as u8)
}

/// JFIF's full-range conversion, in 16-bit fixed point.
pub fn ycbcr_to_rgb([luma, cb, cr]: [u8; 3]) -> Rgb {
    let (cb, cr) = (i32::from(cb) - 128, i32::from(cr) - 128);
    [91881 * cr, -22554 * cb - 46802 * cr, 116130 * cb]
        .map(|offset| (i32::from(luma) + ((offset + 32768) >> 16)).clamp(0, 255) as u8)
}

pub fn map<const FROM: usize, const TO: usize>(
    source: &[u8],
    out: &mut [u8],
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) {
    for (pixel, converted) in source.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
        *converted = convert(*pixel);
    }
}

/// Converts between grey (1), grey with alpha (2), RGB (3) and RGBA (4).
/// Missing alpha is opaque. Unwanted alpha is dropped, not composited.
pub fn convert(source: &[u8], from: usize, out: &mut [u8], to: usize) {
    match (from, to) {
        (1, 3) => map(source, out, |[y]| [y, y, y]),
        (1, 4) => map(source, out, |[y]| [y, y, y, 255]),
        (2, 1) => map(source, out, |[y, _]| [y]),
        (2, 3) => map(source, out, |[y, _]| [y, y, y]),
        (2, 4) => map(source, out, |[y, a]| [y, y, y, a]),
        (3, 1) => map(source, out, |rgb| [grey(rgb)]),
        (3, 4) => map(source, out, |[r, g, b]| [r, g, b, 255]),
        (4, 1) => map(source, out, |[r, g, b, _]| [grey([r, g, b])]),
        (4, 2) => map(source, out, |[r, g, b, a]| [grey([r, g, b]), a]),
        (4, 3) => map(source, out, |[r, g, b, _]| [r, g, b]),
        _ => out.copy_from_slice(source),
    }
}

/// Reads one of the values of 1, 2, 4 or 8 bits that are packed in `row`, high bits first.
pub fn unpack(row: &[u8], bits: usize, index: usize) -> u8 {
    let offset = index * bits;
    (row[offset / 8] << (offset % 8)) >> (8 - bits)
}

/// Pads a list of colours with black, so that any index is valid.
pub fn palette(colours: impl IntoIterator<Item = Rgb>) -> [Rgb; 256] {
    let mut colours = colours.into_iter().fuse();
    std::array::from_fn(|_| colours.next().unwrap_or_default())
}
