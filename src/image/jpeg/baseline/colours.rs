//! From samples to a row of pixels, with libjpeg's interpolation and rounding. The compiler vectorises these loops.

use std::array::from_fn;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::image::pixels::Rgb;

/// A row's luma, and the two rows of chroma that are nearest to it. Each has whole pairs of pixels.
pub type Line<'a> = [&'a [u8]; 3];

/// Two neighbouring samples are one 16-bit word here, so that no loop has to widen or narrow its vectors.
pub struct Painter {
    /// How many pixels share a sample of chroma: across, and down.
    sharing: [usize; 2],
    /// Four times the chroma at the row's height, with its ends repeated.
    blend: Vec<u16>,
    chroma: [Vec<u16>; 2],
    colours: [Vec<u16>; 3],
}

impl Painter {
    pub fn new(width: usize, sharing: [usize; 2]) -> Self {
        let pairs = |_| vec![0; width.div_ceil(2)];
        Self {
            sharing,
            blend: vec![0; width.div_ceil(2) + 2],
            chroma: from_fn(pairs),
            colours: from_fn(pairs),
        }
    }

    /// `far` has the second nearest chroma, which is above the row if that `is_upper` of a pair.
    #[inline(always)]
    pub fn paint(&mut self, [luma, mut cb, mut cr]: Line, far: Line, is_upper: bool, out: &mut [Rgb]) {
        if self.sharing != [1, 1] {
            self.interpolate(0, cb, far[1], is_upper);
            self.interpolate(1, cr, far[2], is_upper);
            [cb, cr] = [cast_slice(&self.chroma[0]), cast_slice(&self.chroma[1])];
        }
        let [red, green, blue] = &mut self.colours;
        convert([luma, cb, cr], red, green, blue);
        let [red, green, blue]: [&[u8]; 3] = [cast_slice(red), cast_slice(green), cast_slice(blue)];
        for ((out, &red), (&green, &blue)) in out.iter_mut().zip(red).zip(green.iter().zip(blue)) {
            *out = [red, green, blue];
        }
    }

    #[inline(always)]
    fn interpolate(&mut self, component: usize, near: &[u8], far: &[u8], is_upper: bool) {
        let blend = near.iter().zip(far).map(|(&near, &far)| 3 * u16::from(near) + u16::from(far));
        let out = &mut self.chroma[component];
        if self.sharing[0] == 1 {
            let bias = if is_upper { 1 } else { 2 };
            for (out, sum) in cast_slice_mut::<_, u8>(out).iter_mut().zip(blend) {
                *out = ((sum + bias) >> 2) as u8;
            }
        } else {
            for (out, sum) in self.blend[1..].iter_mut().zip(blend) {
                *out = sum;
            }
            widen(&mut self.blend, if self.sharing[1] == 2 { [8, 7] } else { [4, 8] }, out);
        }
    }
}

/// Gives each sample's left and right pixel a quarter of its neighbour's value. Their biases differ, as a dither.
#[inline(always)]
fn widen(blend: &mut [u16], biases: [u16; 2], out: &mut [u16]) {
    let len = out.len();
    (blend[0], blend[len + 1]) = (blend[1], blend[len]);
    let neighbours = blend.iter().zip(&blend[2..]);
    for ((out, own), (left, right)) in out.iter_mut().zip(&blend[1..]).zip(neighbours) {
        let (left, right) = ((3 * own + left + biases[0]) >> 4, (3 * own + right + biases[1]) >> 4);
        *out = left | right << 8;
    }
}

#[inline(always)]
fn convert([luma, cb, cr]: Line, red: &mut [u16], green: &mut [u16], blue: &mut [u16]) {
    let len = red.len();
    let (green, blue) = (&mut green[..len], &mut blue[..len]);
    let (luma, cb, cr) = (&luma.as_chunks().0[..len], &cb.as_chunks().0[..len], &cr.as_chunks().0[..len]);
    for at in 0..len {
        let [luma, cb, cr] =
            [u16::from_le_bytes(luma[at]), u16::from_le_bytes(cb[at]), u16::from_le_bytes(cr[at])];
        let (left, right) = (colour(luma & 255, cb & 255, cr & 255), colour(luma >> 8, cb >> 8, cr >> 8));
        red[at] = left[0] | right[0] << 8;
        green[at] = left[1] | right[1] << 8;
        blue[at] = left[2] | right[2] << 8;
    }
}

/// [`ycbcr_to_rgb`](crate::image::pixels::ycbcr_to_rgb) in 16 bits, with the whole part of each factor apart.
#[inline(always)]
fn colour(luma: u16, cb: u16, cr: u16) -> [u16; 3] {
    let high = |value: i16, factor: i16| ((i32::from(value) * i32::from(factor)) >> 16) as i16;
    let rounded = |value: i16, factor: i16| (high(2 * value, factor) + 1) >> 1;
    let (luma, cb, cr) = (luma as i16, cb as i16 - 128, cr as i16 - 128);
    let red = luma + cr + rounded(cr, 26345);
    let blue = luma + 2 * cb + rounded(cb, -14942);
    // Both factors are even, so the halves of the products' low words add up without loss or overflow.
    let half_low = |value: i16, factor: i16| value.wrapping_mul(factor / 2) as u16 & 0x7fff;
    let carry = (((half_low(cb, -22554) + half_low(cr, 18734)) >> 1) + 0x2000) >> 14;
    let green = luma - cr + high(cb, -22554) + high(cr, 18734) + carry as i16;
    [red.clamp(0, 255) as u16, green.clamp(0, 255) as u16, blue.clamp(0, 255) as u16]
}

#[cfg(test)]
mod tests {
    use crate::image::pixels::ycbcr_to_rgb;

    #[test]
    fn sixteen_bits_give_every_colour() {
        for [cb, cr] in (0..=u16::MAX).map(u16::to_le_bytes) {
            for luma in [0, 128, 255] {
                let colour = super::colour(luma.into(), cb.into(), cr.into());
                assert_eq!(colour, ycbcr_to_rgb([luma, cb, cr]).map(u16::from));
            }
        }
    }
}
