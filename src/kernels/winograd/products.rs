//! The second phase: for each position, a block's tiles are multiplied by one panel of the filter.

use fearless_simd::prelude::*;

use super::inputs::Block;
use super::plan::{VECTORS, Winograd};
use super::{LINE, transforms};
use crate::kernels::ahead::{Ahead, Region};
use crate::kernels::gemm::add_products;
use crate::kernels::machine::has_32_registers;
use crate::kernels::scratch::Scratch;
use crate::kernels::{load, prefetch_near, store, store_all};

/// Writes `[tile][position][column of the panel]`.
#[inline(always)]
pub fn multiply<S: Simd>(simd: S, plan: &Winograd, block: &Block, panel: &[f32], out: &mut [f32]) {
    let (len, positions) = (plan.depth() * plan.width, plan.positions());
    let mut transformed = plan.has_small_tiles().then(|| Scratch::new(4 * (len + LINE)));
    // Each position fetches its share of what comes later. Small tiles need a whole panel at their start.
    let lead = if transformed.is_some() { panel.len() } else { 2 * len };
    let share = panel.len() / positions;
    for (position, inputs) in block.values.chunks_exact(block.values.len() / positions).enumerate() {
        let weights = match &mut transformed {
            None => &panel[position * len..],
            Some(transformed) => {
                match position {
                    0 => transform_taps::<S, 0>(simd, panel, transformed),
                    4 => transform_taps::<S, 1>(simd, panel, transformed),
                    8 => transform_taps::<S, 2>(simd, panel, transformed),
                    12 => transform_taps::<S, 3>(simd, panel, transformed),
                    _ => {}
                }
                &transformed[position % 4 * (len + LINE)..]
            }
        };
        let next = Region::at(panel.as_ptr().wrapping_add(lead + position * share), share);
        let steps = groups::<S>(block.tiles) * plan.depth();
        let ahead = Ahead::over(next, steps).unwrap_or(Ahead::nothing(panel));
        Position { plan, tiles: block.tiles, inputs, weights, ahead }
            .run(simd, &mut out[position * plan.width..]);
    }
}

/// A tile's inputs lie at fixed distances and need no pointers, so a group can fill the registers with sums.
#[inline(always)]
fn groups<S: Simd>(tiles: usize) -> usize {
    tiles.div_ceil(if has_32_registers::<S>() { 14 } else { 6 })
}

struct Position<'a> {
    plan: &'a Winograd,
    tiles: usize,
    inputs: &'a [f32],
    weights: &'a [f32],
    ahead: Ahead,
}

impl Position<'_> {
    /// Takes the tiles in groups of nearly equal size.
    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S, out: &mut [f32]) {
        let mut top = 0;
        for remaining in (1..=groups::<S>(self.tiles)).rev() {
            top += match (self.tiles - top).div_ceil(2 * remaining) {
                7 if const { has_32_registers::<S>() } => self.group::<S, 14>(simd, top, out),
                6 if const { has_32_registers::<S>() } => self.group::<S, 12>(simd, top, out),
                5 if const { has_32_registers::<S>() } => self.group::<S, 10>(simd, top, out),
                4 if const { has_32_registers::<S>() } => self.group::<S, 8>(simd, top, out),
                3 => self.group::<S, 6>(simd, top, out),
                2 => self.group::<S, 4>(simd, top, out),
                _ => self.group::<S, 2>(simd, top, out),
            };
        }
    }

    /// Gives `ROWS`.
    #[inline(never)]
    fn group<S: Simd, const ROWS: usize>(&mut self, simd: S, top: usize, out: &mut [f32]) -> usize {
        simd.vectorize(
            #[inline(always)]
            move || {
                let Self { plan, tiles, inputs, weights, mut ahead } = *self;
                let width = VECTORS * S::f32s::LEN;
                let (mut weights, step) = (&weights[..plan.depth() * width], plan.tile_products());
                let (mut at, mut channels_left) = (top * LINE, plan.channels);
                let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
                while !weights.is_empty() {
                    let values = &inputs[at..][..ROWS * LINE];
                    at += tiles * LINE;
                    let next = if at < inputs.len() - LINE { at } else { (top + ROWS) * LINE };
                    for row in 0..ROWS {
                        prefetch_near(simd.level(), inputs.as_ptr().wrapping_add(next + row * LINE));
                    }
                    let count = channels_left.min(LINE);
                    let own;
                    (own, weights) = weights.split_at(count * width);
                    if count == LINE {
                        for quarter in 0..LINE / 4 {
                            // A bounds check among the products would make the compiler move their operands to memory.
                            let values = &values[4 * quarter..][..(ROWS - 1) * LINE + 4];
                            let own = &own[4 * quarter * width..][..4 * width];
                            ahead.fetch(simd, 4);
                            unrolled!(k < 4 => {
                                add_products(simd, |row| values[row * LINE + k], &own[k * width..], &mut sums);
                            });
                        }
                    } else {
                        for k in 0..count {
                            let value_of = |row| values[row * LINE + LINE - count + k];
                            add_products(simd, value_of, &own[k * width..], &mut sums);
                        }
                    }
                    channels_left = if channels_left > LINE { channels_left - LINE } else { plan.channels };
                }
                self.ahead = ahead;
                for (row, &sums) in sums.iter().enumerate() {
                    store_all::<S, VECTORS>(sums, &mut out[(top + row) * step..][..width]);
                }
            },
        );
        ROWS
    }
}

/// Writes the four matrices of row `ROW` of a small tile, from a panel's nine.
#[inline(never)]
fn transform_taps<S: Simd, const ROW: usize>(simd: S, taps: &[f32], out: &mut [f32]) {
    let (len, stride) = (taps.len() / 9, out.len() / 4);
    simd.vectorize(
        #[inline(always)]
        || {
            let taps: [&[f32]; 9] = std::array::from_fn(|tap| &taps[tap * len..][..len]);
            for at in (0..len).step_by(S::f32s::LEN) {
                let mut across = [S::f32s::splat(simd, 0.0); 3];
                for (x, value) in across.iter_mut().enumerate() {
                    let column =
                        [load(simd, taps[x], at), load(simd, taps[3 + x], at), load(simd, taps[6 + x], at)];
                    *value = transforms::small_filter::<S>(column)[ROW];
                }
                for (x, &value) in transforms::small_filter::<S>(across).iter().enumerate() {
                    store::<S>(value, out, x * stride + at);
                }
            }
        },
    );
}
