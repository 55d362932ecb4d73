//! From samples to a row of pixels, with libjpeg's interpolation and rounding.
//!
//! Two neighbouring samples are one 16-bit word here. So even and odd pixels each fill a vector, with no widening.

use fearless_simd::prelude::*;

use crate::image::pixels::Rgb;
use crate::kernels::prefetch;

/// The pixels that the widest vectors paint at a time.
pub const RUN: usize = 64;
const CENTRE: i16 = 128;

/// A row's luma, and the two rows of chroma that are nearest to it. Each goes on to the end of a [`RUN`] of pixels.
pub type Line<'a> = [&'a [u8]; 3];

/// The samples of the even pixels and of the odd ones, less [`CENTRE`].
type Samples<S> = [<S as Simd>::i16s; 2];

pub struct Painter {
    /// How many pixels share a sample of chroma: across, and down.
    sharing: [usize; 2],
    /// The chroma at the row's height. Where pairs of pixels share it, it is times four, and has its ends repeated.
    /// Otherwise it is plain bytes.
    blends: [Vec<i16>; 2],
}

impl Painter {
    pub fn new(width: usize, sharing: [usize; 2]) -> Self {
        Self { sharing, blends: std::array::from_fn(|_| vec![0; width.next_multiple_of(RUN) / 2 + 2]) }
    }

    /// `far` has the second nearest chroma, which is above the row if that `is_upper` of a pair.
    #[inline(never)]
    pub fn paint<S: Simd>(&mut self, simd: S, near: Line, far: Line, is_upper: bool, out: &mut [Rgb]) {
        simd.vectorize(
            #[inline(always)]
            move || {
                let [luma, mut cb, mut cr] = near;
                if self.sharing != [1, 1] {
                    for component in 0..2 {
                        self.blend(component, [near[1 + component], far[1 + component]], is_upper, out.len());
                    }
                    [cb, cr] = self.blends.each_ref().map(|blend| bytemuck::cast_slice(blend));
                }
                if self.sharing[0] == 1 {
                    return fill(simd, [luma, cb, cr], None, out);
                }
                fill(simd, [luma, cb, cr], Some(if self.sharing[1] == 2 { [8, 7] } else { [4, 8] }), out);
            },
        );
    }

    #[inline(always)]
    fn blend(&mut self, component: usize, [near, far]: [&[u8]; 2], is_upper: bool, width: usize) {
        let sums = near.iter().zip(far).map(|(&near, &far)| 3 * i16::from(near) + i16::from(far));
        let out = &mut self.blends[component];
        if self.sharing[0] == 1 {
            let bias = if is_upper { 1 } else { 2 };
            for (out, sum) in bytemuck::cast_slice_mut::<_, u8>(out).iter_mut().zip(sums) {
                *out = ((sum + bias) >> 2) as u8;
            }
            return;
        }
        for (out, sum) in out[1..].iter_mut().zip(sums) {
            *out = sum;
        }
        let len = width.div_ceil(2);
        (out[0], out[len + 1]) = (out[1], out[len]);
    }
}

/// With `biases`, the chroma is blends, of which pairs of pixels share one.
#[inline(always)]
fn fill<S: Simd>(simd: S, [luma, cb, cr]: Line, biases: Option<[i16; 2]>, out: &mut [Rgb]) {
    let (lanes, out) = (S::u8s::LEN, out.as_flattened_mut());
    let (row_len, mut staged) = (out.len(), [0; 3 * RUN]);
    for (at, out) in (0..).step_by(lanes).zip(out.chunks_mut(3 * lanes)) {
        let [cb, cr] = match biases {
            Some(biases) => [widen(simd, &cb[at..], biases), widen(simd, &cr[at..], biases)],
            None => [split(simd, &cb[at..]), split(simd, &cr[at..])],
        };
        let luma = split(simd, &luma[at..]);
        let colours = [colour(simd, luma[0], cb[0], cr[0]), colour(simd, luma[1], cb[1], cr[1])];
        // A large picture is not in the cache, and each store would wait for its line.
        for line in (0..3 * lanes).step_by(64) {
            prefetch(simd.level(), out.as_ptr().wrapping_add(row_len + line));
        }
        if out.len() == 3 * lanes {
            store(simd, colours, out);
        } else {
            store(simd, colours, &mut staged);
            out.copy_from_slice(&staged[..out.len()]);
        }
    }
}

#[inline(always)]
fn words<S: Simd>(simd: S, bytes: &[u8]) -> S::u16s {
    S::u8s::from_slice(simd, &bytes[..S::u8s::LEN]).bitcast()
}

#[inline(always)]
fn split<S: Simd>(simd: S, bytes: &[u8]) -> Samples<S> {
    let pairs = words(simd, bytes);
    [(pairs & 255).cast_signed() - CENTRE, (pairs >> 8).cast_signed() - CENTRE]
}

/// Gives each sample's left and right pixel a quarter of its neighbour's value. Their biases differ, as a dither.
#[inline(always)]
fn widen<S: Simd>(simd: S, blends: &[u8], biases: [i16; 2]) -> Samples<S> {
    let blends = &blends[..S::u8s::LEN + 4];
    let own = words(simd, &blends[2..]).cast_signed() * 3;
    let (left, right) = (words(simd, blends).cast_signed(), words(simd, &blends[4..]).cast_signed());
    [(own + left + (biases[0] - 16 * CENTRE)) >> 4, (own + right + (biases[1] - 16 * CENTRE)) >> 4]
}

/// [`ycbcr_to_rgb`](crate::image::pixels::ycbcr_to_rgb) in 16 bits, with the whole part of each factor apart.
#[inline(always)]
fn colour<S: Simd>(simd: S, luma: S::i16s, cb: S::i16s, cr: S::i16s) -> [S::i16s; 3] {
    let red = luma + cr + ((high_product(simd, cr + cr, 26345) + 1) >> 1);
    let blue = luma + (cb + cb) + ((high_product(simd, cb + cb, -14942) + 1) >> 1);
    // Both factors are even, so the halves of the products' low words add up without loss or overflow.
    let halves =
        ((cb * (-22554 / 2)) & 0x7fff).cast_unsigned() + ((cr * (18734 / 2)) & 0x7fff).cast_unsigned();
    let carry = ((halves >> 1) + 0x2000) >> 14;
    let green =
        luma - cr + high_product(simd, cb, -22554) + high_product(simd, cr, 18734) + carry.cast_signed();
    [red, green, blue]
}

/// The compiler makes one instruction of this.
#[inline(always)]
fn high_product<S: Simd>(simd: S, values: S::i16s, factor: i16) -> S::i16s {
    let mut products = S::i16s::splat(simd, 0);
    for (product, &value) in products.as_mut_slice().iter_mut().zip(values.as_slice()) {
        *product = ((i32::from(value) * i32::from(factor)) >> 16) as i16;
    }
    products
}

/// Where a channel's bytes go when three vectors of `lanes` are interleaved. No two go to the same lane.
#[derive(Clone, Copy)]
struct Places {
    /// For each lane, the byte that it takes from the even pixels, followed by the odd ones.
    sources: [u8; RUN],
    /// For each of the three vectors, all bits in the lanes that are this channel's.
    masks: [[u8; RUN]; 3],
}

const fn places(lanes: usize) -> [Places; 3] {
    let (mut places, mut at) = ([Places { sources: [0; RUN], masks: [[0; RUN]; 3] }; 3], 0);
    while at < 3 * lanes {
        let (pixel, channel) = (at / 3, &mut places[at % 3]);
        channel.sources[at % lanes] = (pixel / 2 + pixel % 2 * lanes / 2) as u8;
        channel.masks[at / lanes][at % lanes] = u8::MAX;
        at += 1;
    }
    places
}

#[inline(always)]
fn store<S: Simd>(simd: S, [even, odd]: [[S::i16s; 3]; 2], out: &mut [u8]) {
    let (lanes, places) = (S::u8s::LEN, &const { places(S::u8s::LEN) });
    let mut channels = [S::u8s::splat(simd, 0); 3];
    for (number, (channel, places)) in channels.iter_mut().zip(places).enumerate() {
        let bytes = even[number].saturating_narrow(odd[number]).cast_unsigned();
        *channel = bytes.swizzle_dyn(S::u8s::from_slice(simd, &places.sources[..lanes]));
    }
    for (number, out) in out[..3 * lanes].chunks_exact_mut(lanes).enumerate() {
        // This adds the centre again.
        let mut bytes = S::u8s::splat(simd, 128);
        for (&channel, places) in channels.iter().zip(places) {
            bytes ^= channel & S::u8s::from_slice(simd, &places.masks[number][..lanes]);
        }
        bytes.store_slice(out);
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::Painter;
    use crate::image::pixels::ycbcr_to_rgb;
    use crate::kernels::simd_levels;

    #[test]
    fn sixteen_bits_give_every_colour() {
        let [cb, cr] =
            [0, 1].map(|byte| (0..=u16::MAX).map(|pair| pair.to_le_bytes()[byte]).collect::<Vec<_>>());
        for (_, level) in simd_levels() {
            for first in 0..3 {
                let luma: Vec<_> = [0, 128, 255].into_iter().cycle().skip(first).take(cb.len()).collect();
                let (line, mut out) = ([&luma[..], &cb, &cr], vec![[0; 3]; cb.len()]);
                dispatch!(level, simd => Painter::new(cb.len(), [1, 1]).paint(simd, line, line, false, &mut out));
                assert!((0..cb.len()).all(|at| out[at] == ycbcr_to_rgb(line.map(|samples| samples[at]))));
            }
        }
    }
}
