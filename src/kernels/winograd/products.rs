//! The second phase: for each position, a block's tiles are multiplied by a panel or two of the filter.

use fearless_simd::{dispatch, prelude::*};

use super::inputs::Block;
use super::plan::{VECTORS, Winograd};
use super::{LINE, transforms};
use crate::kernels::ahead::{Ahead, Region};
use crate::kernels::gemm::{Reader, steps_per_fetch};
use crate::kernels::machine::has_32_registers;
use crate::kernels::scratch::Scratch;
use crate::kernels::{Cpu, load, prefetch_near, store, store_all};

/// With fewer, the time goes on fetching the filter, and tall groups leave more room for that.
const MIN_TILES_ON_TWO_PANELS: usize = 18;

/// How many panels a block takes at once. Short groups on two need fewer loads than tall ones on one.
#[inline(always)]
pub fn panels_at_once<S: Simd>(plan: &Winograd, block: &Block) -> usize {
    let may_take_two = has_32_registers::<S>() && plan.stores_filter && plan.columns > plan.width;
    if may_take_two && block.tiles >= MIN_TILES_ON_TWO_PANELS { 2 } else { 1 }
}

/// Takes one panel or two, and writes `[panel][tile][position][column of the panel]`.
#[inline(always)]
pub fn multiply<S: Simd>(simd: S, plan: &Winograd, block: &Block, panels: &[&[f32]], out: &mut [f32]) {
    let (len, positions, tiles) = (plan.depth() * plan.width, plan.positions(), block.tiles);
    let (first, second, is_on_two) = (panels[0], panels[panels.len() - 1], panels.len() == 2);
    // A tile's inputs lie at fixed distances and need no pointers, so a group can fill the registers with sums.
    let groups = tiles.div_ceil(if has_32_registers::<S>() && !is_on_two { 14 } else { 6 });
    let mut transformed = (!plan.stores_filter).then(|| Scratch::new(4 * (len + LINE)));
    for (position, inputs) in block.values.chunks_exact(block.values.len() / positions).enumerate() {
        let weights = match &mut transformed {
            None => [first, second].map(|panel| &panel[position * len..]),
            Some(transformed) => {
                if position % 4 == 0 {
                    transform_row(simd, position / 4, first, transformed);
                }
                [&transformed[position % 4 * (len + LINE)..]; 2]
            }
        };
        let ahead = Ahead::over(later_weights(plan, panels, position), groups * plan.depth());
        let ahead = ahead.unwrap_or(Ahead::nothing(first));
        Position { plan, tiles, inputs, weights, ahead }.run(
            simd,
            groups,
            is_on_two,
            &mut out[position * plan.width..],
        );
    }
}

/// Each position fetches its share of what comes later. A transform needs a whole panel at its start.
fn later_weights(plan: &Winograd, panels: &[&[f32]], position: usize) -> Region {
    let (positions, panel_len) = (plan.positions(), panels[0].len());
    let (later, share) = (position + if plan.stores_filter { 2 } else { positions }, panel_len / positions);
    let start = panels[0]
        .as_ptr()
        .wrapping_add(later / positions * panels.len() * panel_len + later % positions * share);
    match panels.len() {
        1 => Region::at(start, share),
        _ => Region::both(start, start.wrapping_add(panel_len), share),
    }
}

struct Position<'a> {
    plan: &'a Winograd,
    tiles: usize,
    inputs: &'a [f32],
    /// Of each panel. A single one is there twice.
    weights: [&'a [f32]; 2],
    ahead: Ahead,
}

impl Position<'_> {
    /// Takes the tiles in groups of nearly equal size.
    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S, groups: usize, is_on_two: bool, out: &mut [f32]) {
        let mut top = 0;
        for remaining in (1..=groups).rev() {
            top += match (is_on_two, (self.tiles - top).div_ceil(2 * remaining)) {
                (true, 3) if const { has_32_registers::<S>() } => self.group::<S, 6, 4>(simd, top, out),
                (true, _) if const { has_32_registers::<S>() } => self.group::<S, 4, 4>(simd, top, out),
                (_, 7) if const { has_32_registers::<S>() } => self.group::<S, 14, 2>(simd, top, out),
                (_, 6) if const { has_32_registers::<S>() } => self.group::<S, 12, 2>(simd, top, out),
                (_, 5) if const { has_32_registers::<S>() } => self.group::<S, 10, 2>(simd, top, out),
                (_, 4) if const { has_32_registers::<S>() } => self.group::<S, 8, 2>(simd, top, out),
                (_, 3) => self.group::<S, 6, 2>(simd, top, out),
                (_, 2) => self.group::<S, 4, 2>(simd, top, out),
                _ => self.group::<S, 2, 2>(simd, top, out),
            };
        }
    }

    /// It is `ACROSS` vectors wide. Gives `ROWS`.
    #[inline(never)]
    fn group<S: Simd, const ROWS: usize, const ACROSS: usize>(
        &mut self,
        simd: S,
        top: usize,
        out: &mut [f32],
    ) -> usize {
        simd.vectorize(
            #[inline(always)]
            move || {
                let Self { plan, tiles, inputs, weights, mut ahead } = *self;
                let (width, step) = (VECTORS * S::f32s::LEN, plan.tile_products());
                let len = plan.depth() * width;
                let (mut first, mut second) = (&weights[0][..len], &weights[ACROSS / VECTORS - 1][..len]);
                let (mut at, mut channels_left) = (top * LINE, plan.channels);
                let mut sums = [[S::f32s::splat(simd, 0.0); ACROSS]; ROWS];
                while !first.is_empty() {
                    let values = &inputs[at..][..ROWS * LINE];
                    at += tiles * LINE;
                    let next = if at < inputs.len() - LINE { at } else { (top + ROWS) * LINE };
                    for row in 0..ROWS {
                        prefetch_near(simd.level(), inputs.as_ptr().wrapping_add(next + row * LINE));
                    }
                    let count = channels_left.min(LINE);
                    let own = [&first[..count * width], &second[..count * width]];
                    (first, second) = (&first[count * width..], &second[count * width..]);
                    if count == LINE {
                        for quarter in 0..LINE / 4 {
                            // A bounds check among the products would make the compiler move their operands to memory.
                            let values = &values[4 * quarter..][..(ROWS - 1) * LINE + 4];
                            let part = 4 * quarter * width..4 * (quarter + 1) * width;
                            let own = [&own[0][part.clone()], &own[1][part]];
                            let steps = const { steps_per_fetch(ACROSS, VECTORS) };
                            unrolled!(k < 4 => {
                                if k.is_multiple_of(steps) {
                                    ahead.fetch(simd, steps);
                                }
                                let value_of = |row| values[row * LINE + k];
                                Reader::<VECTORS>::add_step(simd, value_of, own, k * width, &mut sums);
                            });
                        }
                    } else {
                        for k in 0..count {
                            let value_of = |row| values[row * LINE + LINE - count + k];
                            Reader::<VECTORS>::add_step(simd, value_of, own, k * width, &mut sums);
                        }
                    }
                    channels_left = if channels_left > LINE { channels_left - LINE } else { plan.channels };
                }
                self.ahead = ahead;
                for (row, sums) in sums.iter().enumerate() {
                    for (panel, &sums) in sums.as_chunks().0.iter().enumerate() {
                        store_all::<S, VECTORS>(
                            sums,
                            &mut out[(panel * tiles + top + row) * step..][..width],
                        );
                    }
                }
            },
        );
        ROWS
    }
}

/// Transforms a whole packed filter for small tiles, to the same bits as [`multiply`] would on its way.
pub fn transform_panels(cpu: &Cpu, plan: &Winograd, packed: &[f32], out: &mut [f32]) {
    let len = plan.depth() * plan.width;
    cpu.threads.for_rows(out, 4 * len, 4 * len, |first, out| {
        for (row, out) in (first..).zip(out.chunks_exact_mut(4 * len)) {
            let panel = &packed[row / 4 * 9 * len..][..9 * len];
            dispatch!(cpu.level, simd => transform_row(simd, row % 4, panel, out));
        }
    });
}

/// Writes the four matrices of a row of a small tile, from a panel's nine.
#[inline(always)]
fn transform_row<S: Simd>(simd: S, row: usize, panel: &[f32], out: &mut [f32]) {
    match row {
        0 => transform_taps::<S, 0>(simd, panel, out),
        1 => transform_taps::<S, 1>(simd, panel, out),
        2 => transform_taps::<S, 2>(simd, panel, out),
        _ => transform_taps::<S, 3>(simd, panel, out),
    }
}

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
