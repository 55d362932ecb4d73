//! From pixels to blocks of quantized coefficients. No step fuses a multiply and an add, so all CPUs agree.

use std::f32::consts::{FRAC_1_SQRT_2, PI, SQRT_2};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8, i32x8};

use crate::error::Result;
use crate::image::jpeg::ZIGZAG;
use crate::image::memory;

/// An MCU is the smallest group of blocks that has all components, and a strip is a row of MCUs.
#[derive(Clone, Copy)]
pub struct Layout {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    /// How many blocks of luma an MCU has each way.
    pub luma_side: usize,
}

impl Layout {
    fn mcu_side(self) -> usize {
        8 * self.luma_side
    }

    pub fn mcus_across(self) -> usize {
        self.width.div_ceil(self.mcu_side())
    }

    pub fn luma_blocks(self) -> usize {
        self.luma_side * self.luma_side
    }

    pub fn blocks_per_mcu(self) -> usize {
        self.luma_blocks() + self.channels - 1
    }

    pub fn blocks_per_strip(self) -> usize {
        self.mcus_across() * self.blocks_per_mcu()
    }

    /// In bytes of the picture.
    pub fn strip_len(self) -> usize {
        self.mcu_side() * self.width * self.channels
    }
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Block {
    /// Column by column, as the transform leaves them.
    coefficients: [i16; 64],
    /// A bit for each coefficient that is not zero, in zigzag order.
    pub nonzero: u64,
}

/// Where in a [`Block`] each coefficient of the zigzag order is.
const PLACES: [u8; 64] = {
    let (mut places, mut at) = ([0; 64], 0);
    while at < 64 {
        places[at] = ZIGZAG[at] % 8 * 8 + ZIGZAG[at] / 8;
        at += 1;
    }
    places
};

/// For each column, turns a bit for each of its rows into bits in zigzag order.
static ZIGZAG_BITS: [[u64; 256]; 8] = {
    let (mut table, mut entry) = ([[0; 256]; 8], 0);
    while entry < 64 * 256 {
        let (at, rows) = (entry / 256, entry % 256);
        table[PLACES[at] as usize / 8][rows] |= ((rows >> (PLACES[at] % 8) & 1) as u64) << at;
        entry += 1;
    }
    table
};

impl Block {
    #[inline(always)]
    pub fn coefficient(&self, zigzag_place: u32) -> i32 {
        self.coefficients[usize::from(PLACES[zigzag_place as usize % 64]) % 64].into()
    }
}

pub struct Transformer {
    layout: Layout,
    /// For luma and for chroma, what quantizes each of the transform's outputs.
    factors: [[f32; 64]; 2],
    /// One strip of each component, centred on zero, and padded to whole MCUs.
    planes: [Vec<f32>; 3],
    stride: usize,
}

impl Transformer {
    pub fn new(layout: Layout, steps: &[[u8; 64]; 2]) -> Result<Self> {
        let gain = |frequency: usize| match frequency {
            0 => 1.0,
            _ => SQRT_2 * libm::cosf(frequency as f32 * PI / 16.0),
        };
        let factors = steps.map(|steps| {
            std::array::from_fn(|at| {
                1.0 / (8.0 * gain(at / 8) * gain(at % 8) * f32::from(steps[at % 8 * 8 + at / 8]))
            })
        });
        let stride = layout.mcus_across() * layout.mcu_side();
        let plane = || memory::zeroed_as(stride * layout.mcu_side());
        Ok(Self { layout, factors, planes: [plane()?, plane()?, plane()?], stride })
    }

    /// The last strip of a picture may lack rows.
    pub fn transform(&mut self, strip: &[u8], out: &mut [Block]) {
        dispatch!(Level::new(), simd => {
            self.fill_planes(strip);
            self.cut_blocks(simd, out);
        });
    }

    #[inline(always)]
    fn fill_planes(&mut self, strip: &[u8]) {
        let Layout { width, channels, .. } = self.layout;
        let rows = strip.chunks_exact(width * channels);
        let last_row = &strip[strip.len() - width * channels..];
        for (y, row) in rows.chain(std::iter::repeat(last_row)).take(self.layout.mcu_side()).enumerate() {
            let [luma, cb, cr] =
                self.planes.each_mut().map(|plane| &mut plane[y * self.stride..][..self.stride]);
            if channels == 1 {
                luma.iter_mut().zip(row).for_each(|(luma, &grey)| *luma = f32::from(grey) - 128.0);
            } else {
                for (((pixel, luma), cb), cr) in
                    row.as_chunks::<3>().0.iter().zip(&mut *luma).zip(&mut *cb).zip(&mut *cr)
                {
                    let (red, green, blue) = (f32::from(pixel[0]), f32::from(pixel[1]), f32::from(pixel[2]));
                    let grey = 0.299 * red + 0.587 * green + 0.114 * blue;
                    (*luma, *cb, *cr) =
                        (grey - 128.0, (blue - grey) * (1.0 / 1.772), (red - grey) * (1.0 / 1.402));
                }
            }
            for samples in [luma, cb, cr] {
                let edge = samples[width - 1];
                samples[width..].fill(edge);
            }
        }
    }

    #[inline(always)]
    fn cut_blocks<S: Simd>(&self, simd: S, out: &mut [Block]) {
        let layout = self.layout;
        for (mcu, blocks) in out.chunks_exact_mut(layout.blocks_per_mcu()).enumerate() {
            for (number, block) in blocks.iter_mut().enumerate() {
                let component = (number + 1).saturating_sub(layout.luma_blocks());
                let within = if component == 0 { number / 2 * 8 * self.stride + number % 2 * 8 } else { 0 };
                let samples = &self.planes[component][mcu * layout.mcu_side() + within..];
                let mut rows = [f32x8::splat(simd, 0.0); 8];
                for (y, row) in rows.iter_mut().enumerate() {
                    *row = match component > 0 && layout.luma_side == 2 {
                        true => halve(simd, &samples[2 * y * self.stride..], self.stride),
                        false => load(simd, samples, y * self.stride),
                    };
                }
                let columns = cosine_transform(transpose(cosine_transform(rows)));
                quantize(simd, columns, &self.factors[component.min(1)], block);
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, samples: &[f32], at: usize) -> f32x8<S> {
    f32x8::from_slice(simd, &samples[at..][..8])
}

/// The means of eight squares of four samples.
#[inline(always)]
fn halve<S: Simd>(simd: S, samples: &[f32], stride: usize) -> f32x8<S> {
    let left = load(simd, samples, 0) + load(simd, samples, stride);
    let right = load(simd, samples, 8) + load(simd, samples, stride + 8);
    let (even, odd) = left.deinterleave(right);
    (even + odd) * 0.25
}

#[inline(always)]
fn transpose<S: Simd>(mut rows: [f32x8<S>; 8]) -> [f32x8<S>; 8] {
    for _ in 0..3 {
        let before = rows;
        for at in 0..4 {
            (rows[2 * at], rows[2 * at + 1]) = before[at].interleave(before[at + 4]);
        }
    }
    rows
}

/// Arai, Agui and Nakajima's factoring, down each lane. It leaves a gain on each frequency, which quantizing undoes.
#[inline(always)]
fn cosine_transform<S: Simd>(x: [f32x8<S>; 8]) -> [f32x8<S>; 8] {
    let sums = [x[0] + x[7], x[1] + x[6], x[2] + x[5], x[3] + x[4]];
    let (outer, inner, slope) = (sums[0] + sums[3], sums[1] + sums[2], sums[0] - sums[3]);
    let bend = (sums[1] - sums[2] + slope) * FRAC_1_SQRT_2;

    let gaps = [x[0] - x[7], x[1] - x[6], x[2] - x[5], x[3] - x[4]];
    let (near, middle, far) = (gaps[3] + gaps[2], (gaps[2] + gaps[1]) * FRAC_1_SQRT_2, gaps[1] + gaps[0]);
    let shared = (near - far) * 0.382_683_43;
    let (near, far) = (near * 0.541_196_1 + shared, far * 1.306_563 + shared);
    let (high, low) = (gaps[0] + middle, gaps[0] - middle);
    [outer + inner, high + far, slope + bend, low - near, outer - inner, low + near, slope - bend, high - far]
}

#[inline(always)]
fn quantize<S: Simd>(simd: S, columns: [f32x8<S>; 8], factors: &[f32; 64], block: &mut Block) {
    block.nonzero = 0;
    for first in [0, 2, 4, 6] {
        let left: i32x8<S> = (columns[first] * load(simd, factors, 8 * first)).round_ties_even().to_int();
        let right: i32x8<S> =
            (columns[first + 1] * load(simd, factors, 8 * first + 8)).round_ties_even().to_int();
        left.saturating_narrow(right).store_slice(&mut block.coefficients[8 * first..][..16]);
        block.nonzero |= ZIGZAG_BITS[first][usize::from(!left.simd_eq(0).to_bitmask() as u8)];
        block.nonzero |= ZIGZAG_BITS[first + 1][usize::from(!right.simd_eq(0).to_bitmask() as u8)];
    }
}
