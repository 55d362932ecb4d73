//! The first phase: a block's tiles of inputs are transformed.

use fearless_simd::prelude::*;

use super::plan::{SEGMENT_TAPS, SMALL_TILE};
use super::tiles::Tile;
use super::{Convolution, LINE, transforms};
use crate::kernels::scratch::Scratch;
use crate::kernels::{load, prefetch, store, vector_starts};

/// An offset past the end of every row.
const PADDING: u32 = u32::MAX;
/// How far along its rows a tile prefetches.
const TILES_AHEAD: usize = 2;

pub struct Block {
    /// `[position][line of channels][tile][channel of the line]`. A segment's last line may overlap the one before.
    pub values: Scratch<f32>,
    /// An even number, for which the last may be a blank.
    pub tiles: usize,
    /// The tiles that may hold an outlier.
    pub uneven: Vec<usize>,
}

impl Convolution<'_> {
    #[inline(always)]
    pub(super) fn transform_inputs<S: Simd>(&self, simd: S, tiles: &[Tile]) -> Block {
        let (plan, count) = (self.plan, tiles.len().next_multiple_of(2));
        let lines = plan.segments() * plan.channels.div_ceil(LINE);
        // A spare line keeps the positions out of each other's cache sets.
        let stride = (lines * count + 1) * LINE;
        let mut block =
            Block { values: Scratch::new(plan.positions() * stride), tiles: count, uneven: Vec::new() };
        match plan.tile {
            SMALL_TILE => self.transform_tiles::<S, 4, 4>(simd, tiles, &mut block),
            [6, 6] => self.transform_tiles::<S, 6, 6>(simd, tiles, &mut block),
            [1, 8] => self.transform_tiles::<S, 1, 8>(simd, tiles, &mut block),
            _ => self.transform_tiles::<S, 8, 1>(simd, tiles, &mut block),
        }
        // What was left there may be denormal, which is slow to multiply.
        for matrix in block.values.chunks_exact_mut(stride).filter(|_| count > tiles.len()) {
            matrix.as_chunks_mut().0.chunks_exact_mut(count).for_each(|line| line[count - 1] = [0.0; LINE]);
        }
        block
    }

    #[inline(never)]
    fn transform_tiles<S: Simd, const TY: usize, const TX: usize>(
        &self,
        simd: S,
        tiles: &[Tile],
        block: &mut Block,
    ) {
        let ([_, height, width], channels) = (self.window.axes, self.plan.channels);
        let (row_len, stride, segments) =
            (width.input * channels, block.values.len() / (TY * TX), self.plan.segments());
        let values = &mut *block.values;
        let ahead = TILES_AHEAD * self.plan.step[1] * channels;
        simd.vectorize(
            #[inline(always)]
            || {
                for (number, tile @ &Tile { image, corner, .. }) in tiles.iter().enumerate() {
                    let mut rows = [&[][..]; TY];
                    for (tap, row) in rows.iter_mut().enumerate() {
                        let y = height.at(corner[0], tap);
                        if y < height.input {
                            *row = &self.input[(image * height.input + y) * row_len..][..row_len];
                        }
                    }
                    let (mut at, mut energy) = (number * LINE, S::f32s::splat(simd, 0.0));
                    for segment in 0..segments {
                        let mut offsets = [0; TX];
                        for (tap, offset) in (segment * SEGMENT_TAPS..).zip(&mut offsets) {
                            let x = width.at(corner[1], tap);
                            *offset = if x < width.input { (x * channels) as u32 } else { PADDING };
                        }
                        for line in vector_starts(channels, LINE) {
                            for lane in (0..LINE).step_by(S::f32s::LEN) {
                                let (channel, out) = (line + lane, &mut values[at + lane..]);
                                let squares =
                                    transform(simd, &rows, &offsets, channel as u32, ahead, stride, out);
                                if TY != SMALL_TILE[0] {
                                    energy =
                                        squares.mul_add(load(simd, self.channel_weights, channel), energy);
                                }
                            }
                            at += block.tiles * LINE;
                        }
                    }
                    if TY != SMALL_TILE[0] && !self.is_even::<S, TY, TX>(simd, tile, energy.reduce_sum()) {
                        block.uneven.push(number);
                    }
                }
            },
        );
    }
}

/// Writes one vector of channels for each position, `stride` apart. Gives the sum of the inputs' squares.
#[inline(always)]
fn transform<S: Simd, const TY: usize, const TX: usize>(
    simd: S,
    rows: &[&[f32]; TY],
    offsets: &[u32; TX],
    channel: u32,
    ahead: usize,
    stride: usize,
    out: &mut [f32],
) -> S::f32s {
    let zero = S::f32s::splat(simd, 0.0);
    let (mut across, mut squares) = ([[zero; TY]; TX], [zero; 2]);
    unrolled!(y < TY => {
        let mut row = [zero; TX];
        unrolled!(x < TX => {
            // A sum of 32-bit numbers needs no check for overflow.
            let at = offsets[x] as usize + channel as usize;
            if let Some(values) = rows[y].get(at..at + S::f32s::LEN) {
                row[x] = S::f32s::from_slice(simd, values);
                // The tile before covers the others.
                if x + 4 >= TX {
                    prefetch(simd.level(), values.as_ptr().wrapping_add(ahead));
                }
            }
            squares[(x + y) % 2] = row[x].mul_add(row[x], squares[(x + y) % 2]);
        });
        let row = transforms::input::<S, TX>(row);
        unrolled!(x < TX => { across[x][y] = row[x] });
    });
    unrolled!(x < TX => {
        let column = transforms::input::<S, TY>(across[x]);
        unrolled!(y < TY => { store::<S>(column[y], out, (y * TX + x) * stride) });
    });
    squares[0] + squares[1]
}
