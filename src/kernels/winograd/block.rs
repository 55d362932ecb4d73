//! One block of tiles: transform its inputs, then multiply and transform back, one panel at a time.

use std::cell::RefCell;

use fearless_simd::prelude::*;

use super::plan::{SEGMENT_TAPS, VECTORS, Winograd};
use super::transforms;
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::{MAX_TILE_ROWS, multiply, tile_heights};
use crate::kernels::machine::registers;
use crate::kernels::window::Window;
use crate::kernels::{load, store, store_all, vector_starts};

/// One cache line between the positions' matrices keeps them from all falling into the same cache sets.
const LINE: usize = 16;

/// Tiles that lie side by side, with their outputs.
pub struct Span<'a> {
    pub image: usize,
    /// The row and column of the first output, and its place in the whole tensor.
    pub corner: [usize; 2],
    pub start: usize,
    pub tiles: usize,
    /// Rows that a tile does not have, or the image does not, are empty.
    pub rows: [&'a mut [f32]; 4],
}

impl Span<'_> {
    pub fn corner_of(&self, tile: usize, plan: &Winograd) -> [usize; 2] {
        [self.corner[0], self.corner[1] + first_column(tile, plan)]
    }
}

/// Where in its span a tile's outputs start. They lie the dilation apart.
#[inline(always)]
pub fn first_column(tile: usize, plan: &Winograd) -> usize {
    match plan.dilation {
        1 => tile * plan.step[1],
        dilation => tile / dilation * dilation * plan.step[1] + tile % dilation,
    }
}

pub struct TileBlock<'a> {
    pub plan: &'a Winograd,
    pub window: &'a Window,
    pub input: &'a [f32],
    pub packed: &'a [f32],
    pub filter: &'a [f32],
    pub channel_weights: &'a [f32],
    /// Whether any window lies wholly in the padding.
    pub has_blank_windows: bool,
    pub epilogue: &'a Epilogue<'a>,
}

impl TileBlock<'_> {
    /// Returns whether all sums were finite.
    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, spans: &mut [Span]) -> bool {
        thread_local! {
            static SCRATCH: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
        }
        let &Winograd { tile, step, channels, width, .. } = self.plan;
        let (positions, depth) = (self.plan.positions(), self.plan.depth());
        let tiles: usize = spans.iter().map(|span| span.tiles).sum();
        let [inputs_len, products_len] = [tiles * depth, (tiles + 3) * width]
            .map(|len| positions * (usize::next_multiple_of(len, 2 * LINE) + LINE));
        let weights_len = if self.plan.has_small_tiles() { 4 * (channels * width + LINE) } else { 0 };
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.resize(scratch.len().max(LINE + inputs_len + products_len + weights_len + channels), 0.0);
            let aligned = scratch.as_ptr().addr().wrapping_neg() / 4 % LINE;
            let (inputs, rest) = scratch[aligned..].split_at_mut(inputs_len);
            let (products, rest) = rest.split_at_mut(products_len);
            let (transformed, zeros) = rest[..weights_len + channels].split_at_mut(weights_len);
            zeros.fill(0.0);
            let uneven = match tile {
                [4, 4] => self.transform_inputs::<S, 4, 4>(simd, spans, zeros, inputs),
                [6, 6] => self.transform_inputs::<S, 6, 6>(simd, spans, zeros, inputs),
                [1, 8] => self.transform_inputs::<S, 1, 8>(simd, spans, zeros, inputs),
                _ => self.transform_inputs::<S, 8, 1>(simd, spans, zeros, inputs),
            };
            let panels = self.packed.chunks_exact(self.packed.len() / self.plan.columns.div_ceil(width));
            let is_finite = (0..).step_by(width).zip(panels).all(|(left, weights)| {
                if self.plan.has_small_tiles() {
                    self.multiply_small_tiles(simd, tiles, inputs, weights, transformed, products);
                    return self.transform_outputs::<S, 4, 2, 4, 2>(simd, products, left, spans);
                }
                // Two tiles between them fetch the weights for two positions on.
                let ahead = |position: usize, half: usize| {
                    weights.as_ptr().wrapping_add((2 * position + 4 + half) * depth * width / 2)
                };
                self.multiply_positions(simd, [positions, tiles], inputs, weights, ahead, products);
                match step {
                    [4, 4] => self.transform_outputs::<S, 6, 4, 6, 4>(simd, products, left, spans),
                    [2, 2] => self.transform_outputs::<S, 6, 2, 6, 2>(simd, products, left, spans),
                    [1, 2] => self.transform_outputs::<S, 1, 1, 8, 2>(simd, products, left, spans),
                    [1, 5] => self.transform_outputs::<S, 1, 1, 8, 5>(simd, products, left, spans),
                    _ => self.transform_outputs::<S, 8, 2, 1, 1>(simd, products, left, spans),
                }
            });
            for &[span, tile] in uneven.iter().filter(|_| is_finite) {
                self.redo_weak_outputs(simd, &mut spans[span], tile, zeros);
            }
            is_finite
        })
    }

    /// The channels of a pixel of the tile at `corner`, and all that follow them. `None` in the padding.
    #[inline(always)]
    pub(super) fn pixel(&self, image: usize, corner: [usize; 2], y: usize, x: usize) -> Option<&[f32]> {
        let [_, height, width] = &self.window.axes;
        let (y, x) = (height.at(corner[0], y), width.at(corner[1], x));
        let is_inside = y < height.input && x < width.input;
        is_inside.then(|| &self.input[self.window.input_pixel(image, [0, y, x]) * self.plan.channels..])
    }

    /// Writes `[position][tile][channel]`. Gives the spans and tiles that may hold an outlier.
    #[inline(never)]
    fn transform_inputs<S: Simd, const TY: usize, const TX: usize>(
        &self,
        simd: S,
        spans: &[Span],
        zeros: &[f32],
        out: &mut [f32],
    ) -> Vec<[usize; 2]> {
        let (channels, stride) = (self.plan.channels, out.len() / (TY * TX));
        simd.vectorize(
            #[inline(always)]
            || {
                let segments = self.plan.segments();
                let mut uneven = Vec::new();
                let tiles =
                    (0..spans.len()).flat_map(|span| (0..spans[span].tiles).map(move |tile| [span, tile]));
                for (number, [span, tile]) in tiles.enumerate() {
                    let (image, corner) = (spans[span].image, spans[span].corner_of(tile, self.plan));
                    let (mut pixels, mut energy) = ([[zeros; TX]; TY], 0.0);
                    // The first comes last, which leaves its pixels for the check.
                    for segment in (0..segments).rev() {
                        for (y, row) in pixels.iter_mut().enumerate() {
                            for (x, pixel) in (segment * SEGMENT_TAPS..).zip(row) {
                                *pixel = &self.pixel(image, corner, y, x).unwrap_or(zeros)[..channels];
                            }
                        }
                        if TY != 4 {
                            energy += self.energy(simd, pixels.as_flattened());
                        }
                        let start = (number * segments + segment) * channels;
                        transform_tile(simd, &pixels, channels, stride, &mut out[start..]);
                    }
                    if TY != 4 && !self.is_even(simd, corner, &pixels, energy) {
                        uneven.push([span, tile]);
                    }
                }
                uneven
            },
        )
    }

    /// [`Self::multiply_positions`] from a panel of the plain filter, which it transforms a row of positions at a time.
    #[inline(always)]
    fn multiply_small_tiles<S: Simd>(
        &self,
        simd: S,
        tiles: usize,
        inputs: &[f32],
        taps: &[f32],
        transformed: &mut [f32],
        out: &mut [f32],
    ) {
        let rows = inputs.chunks_exact(inputs.len() / 4).zip(out.chunks_exact_mut(out.len() / 4));
        for (row, (inputs, out)) in rows.enumerate() {
            match row {
                0 => transform_taps::<S, 0>(simd, taps, transformed),
                1 => transform_taps::<S, 1>(simd, taps, transformed),
                2 => transform_taps::<S, 2>(simd, taps, transformed),
                _ => transform_taps::<S, 3>(simd, taps, transformed),
            }
            // The first row needs a third of the taps, and the second all. So these are fetched from there on.
            let ahead = |position: usize, half: usize| {
                let fetched = (8 * row + 2 * position + half).min(17);
                taps.as_ptr().wrapping_add((6 + fetched) * taps.len() / 18)
            };
            self.multiply_positions(simd, [4, tiles], inputs, transformed, ahead, out);
        }
    }

    /// Writes `[position][tile][column of the panel]`. `ahead` says what a position's first two tiles prefetch.
    #[inline(never)]
    fn multiply_positions<S: Simd>(
        &self,
        simd: S,
        [positions, tiles]: [usize; 2],
        inputs: &[f32],
        weights: &[f32],
        ahead: impl Fn(usize, usize) -> *const f32,
        out: &mut [f32],
    ) {
        #[inline(always)]
        fn rows<S: Simd, const ROWS: usize>(
            simd: S,
            inputs: &[f32],
            weights: &[f32],
            count: usize,
            ahead: *const f32,
            out: &mut [f32],
        ) {
            let lanes = S::f32s::LEN;
            let depth = weights.len() / (VECTORS * lanes);
            let mut run = [&inputs[..depth]; MAX_TILE_ROWS];
            for (row, values) in run[..ROWS].iter_mut().enumerate().skip(1) {
                *values = &inputs[row.min(count - 1) * depth..];
            }
            let sums = multiply::<S, ROWS, VECTORS>(simd, &[run], weights, ahead);
            // Spare rows land on the next tile's place, or in the gap after the last.
            for (out, &sums) in out[..ROWS * VECTORS * lanes].chunks_exact_mut(VECTORS * lanes).zip(&sums) {
                store_all::<S, VECTORS>(sums, out);
            }
        }
        let (depth, width) = (self.plan.depth(), self.plan.width);
        simd.vectorize(
            #[inline(always)]
            || {
                let has_room = const { registers(S::f32s::LEN) == 32 };
                let matrices = inputs
                    .chunks_exact(inputs.len() / positions)
                    .zip(weights.chunks_exact(weights.len() / positions));
                for (position, ((inputs, weights), out)) in
                    matrices.zip(out.chunks_exact_mut(out.len() / positions)).enumerate()
                {
                    let weights = &weights[..depth * width];
                    for (index, (top, count)) in tile_heights(tiles, if has_room { 8 } else { 6 }).enumerate()
                    {
                        let ahead = match index {
                            0 | 1 => ahead(position, index),
                            _ => inputs.as_ptr_range().end,
                        };
                        let (inputs, out) = (&inputs[top * depth..], &mut out[top * width..]);
                        match count {
                            7.. if has_room => rows::<S, 8>(simd, inputs, weights, count, ahead, out),
                            5.. => rows::<S, 6>(simd, inputs, weights, count, ahead, out),
                            _ => rows::<S, 4>(simd, inputs, weights, count, ahead, out),
                        }
                    }
                }
            },
        );
    }

    /// Finishes the panel that starts at column `left`, and returns whether its sums were finite.
    #[inline(never)]
    fn transform_outputs<S: Simd, const TY: usize, const MY: usize, const TX: usize, const MX: usize>(
        &self,
        simd: S,
        products: &[f32],
        left: usize,
        spans: &mut [Span],
    ) -> bool {
        let &Winograd { columns, width, dilation, .. } = self.plan;
        let stride = products.len() / (TY * TX);
        simd.vectorize(
            #[inline(always)]
            || {
                let zero = S::f32s::splat(simd, 0.0);
                // Times zero, only a finite number gives zero.
                let mut probe = zero;
                let mut number = 0;
                for span in spans {
                    for tile in 0..span.tiles {
                        let first = first_column(tile, self.plan);
                        for column in (left..columns.min(left + width)).step_by(S::f32s::LEN) {
                            let at = number * width + column - left;
                            let mut down = [[zero; TX]; MY];
                            for x in 0..TX {
                                let mut values = [zero; TY];
                                for (y, value) in values.iter_mut().enumerate() {
                                    *value = load(simd, products, (y * TX + x) * stride + at);
                                }
                                let values = transforms::output::<S, TY, MY>(values);
                                for (row, &value) in down.iter_mut().zip(&values) {
                                    row[x] = value;
                                }
                            }
                            for (&values, row) in down.iter().zip(&mut span.rows) {
                                let mut sums = transforms::output::<S, TX, MX>(values);
                                let mut total = sums[0];
                                for &sum in &sums[1..] {
                                    total += sum;
                                }
                                probe = total.mul_add(zero, probe);
                                self.epilogue.on_vectors(simd, column, &mut sums);
                                for (x, &sum) in sums.iter().enumerate() {
                                    let pixel = (first + x * dilation) * columns;
                                    if let Some(pixel) = row.get_mut(pixel..pixel + columns) {
                                        store_clipped::<S>(sum, pixel, column);
                                    }
                                }
                            }
                        }
                        number += 1;
                    }
                }
                probe.reduce_sum() == 0.0
            },
        )
    }
}

/// Writes the channels of each position, `stride` apart.
#[inline(always)]
fn transform_tile<S: Simd, const TY: usize, const TX: usize>(
    simd: S,
    pixels: &[[&[f32]; TX]; TY],
    channels: usize,
    stride: usize,
    out: &mut [f32],
) {
    let zero = S::f32s::splat(simd, 0.0);
    for channel in vector_starts(channels, S::f32s::LEN) {
        let mut across = [[zero; TY]; TX];
        for y in 0..TY {
            let mut row = [zero; TX];
            for x in 0..TX {
                row[x] = load(simd, pixels[y][x], channel);
            }
            let row = transforms::input::<S, TX>(row);
            for x in 0..TX {
                across[x][y] = row[x];
            }
        }
        for (x, &column) in across.iter().enumerate() {
            for (y, &value) in transforms::input::<S, TY>(column).iter().enumerate() {
                store::<S>(value, out, (y * TX + x) * stride + channel);
            }
        }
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

/// Stores as much of the vector as the row has room for from `at` on.
#[inline(always)]
pub(super) fn store_clipped<S: Simd>(vector: S::f32s, row: &mut [f32], at: usize) {
    #[cold]
    #[inline(never)]
    fn copy(from: &[f32], to: &mut [f32]) {
        to.copy_from_slice(&from[..to.len()]);
    }
    match row.get_mut(at..) {
        Some(rest) if rest.len() >= S::f32s::LEN => store::<S>(vector, rest, 0),
        Some(rest) => copy(vector.as_slice(), rest),
        None => {}
    }
}
