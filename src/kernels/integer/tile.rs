//! Rows of bytes times one panel.

use fearless_simd::prelude::*;

use super::dots::{Dot, Dots, EVEN_BYTES, Words, with_dot};
#[cfg(target_arch = "x86_64")]
use super::matrix::MatrixUnit;
use super::quads::{CLASSES, COUPLES, Panel, Steps, VECTORS};
use crate::kernels::prefetch;

/// Some rows, which are whole quads long.
#[derive(Clone, Copy)]
pub struct Band<'a> {
    pub quads: &'a [[u8; 4]],
    pub steps: usize,
    pub rows: usize,
}

type Tile<D, const ROWS: usize> = [[Words<D>; VECTORS]; ROWS];
type Rows<'a, const ROWS: usize> = [&'a [[u8; 4]]; ROWS];

/// What multiplies one band.
pub enum Multiplier {
    Vectors(Dots),
    #[cfg(target_arch = "x86_64")]
    Matrix(MatrixUnit),
}

impl Multiplier {
    pub fn new(dots: Dots, #[cfg_attr(not(target_arch = "x86_64"), expect(unused))] band: Band) -> Self {
        match dots {
            #[cfg(target_arch = "x86_64")]
            Dots::Amx(amx) => MatrixUnit::for_band(amx, band).map_or(Self::Vectors(dots), Self::Matrix),
            _ => Self::Vectors(dots),
        }
    }

    /// Writes a panel's width of sums for each row. Meanwhile it fetches the next panel.
    pub fn multiply(&mut self, band: Band, panel: &Panel, sums: &mut [i32]) {
        match self {
            Self::Vectors(_) if band.steps == 0 => sums.fill(0),
            Self::Vectors(dots) => with_dot!(*dots, dot => multiply_with(dot, band, panel, sums)),
            #[cfg(target_arch = "x86_64")]
            Self::Matrix(unit) => unit.multiply(band, panel, sums),
        }
    }
}

fn multiply_with<D: Dot>(dot: D, band: Band, panel: &Panel, sums: &mut [i32]) {
    let width = VECTORS * Words::<D>::LEN;
    let ahead = Ahead {
        address: panel.weights.as_ptr_range().end,
        step: width.div_ceil((band.rows / D::TILE_ROWS).max(1)),
    };
    let mut pass = Pass { band, panel, sums, ahead };
    if const { D::TILE_ROWS == 8 } {
        pass.tiles::<D, 8>(dot);
    }
    if const { D::TILE_ROWS == 6 } {
        pass.tiles::<D, 6>(dot);
    }
    pass.tiles::<D, 4>(dot);
    pass.tiles::<D, 2>(dot);
    pass.tiles::<D, 1>(dot);
}

/// The next panel, of which every tile fetches its share.
#[derive(Clone, Copy)]
struct Ahead {
    address: *const i32,
    step: usize,
}

impl Ahead {
    #[inline(always)]
    fn fetch<D: Dot>(&mut self, dot: D, steps: usize) {
        prefetch(dot.simd().level(), self.address);
        self.address = self.address.wrapping_add(steps * self.step);
    }
}

/// The rows that are still to do.
struct Pass<'a> {
    band: Band<'a>,
    panel: &'a Panel<'a>,
    sums: &'a mut [i32],
    ahead: Ahead,
}

impl Pass<'_> {
    /// Does as many tiles of this height as fit.
    #[inline(always)]
    fn tiles<D: Dot, const ROWS: usize>(&mut self, dot: D) {
        let Band { quads, steps, rows } = self.band;
        if rows < ROWS {
            return;
        }
        let (count, panel, mut ahead) = (rows - rows % ROWS, self.panel, self.ahead);
        let (quads, later_quads) = quads.split_at(count * steps);
        let sums = self.sums.split_off_mut(..count * VECTORS * Words::<D>::LEN).expect("room for every row");
        self.band = Band { quads: later_quads, steps, rows: rows - count };
        self.ahead = dot.vectorize(
            #[inline(always)]
            move || {
                let lanes = Words::<D>::LEN;
                let classes = if D::SATURATES {
                    std::array::from_fn(|class| panel.class(class))
                } else {
                    Default::default()
                };
                for (mut quads, out) in
                    quads.chunks_exact(ROWS * steps).zip(sums.chunks_exact_mut(ROWS * VECTORS * lanes))
                {
                    let mut rows = [quads; ROWS];
                    for row in &mut rows {
                        (*row, quads) = quads.split_at(steps);
                    }
                    let tile = match D::SATURATES {
                        true => by_classes(dot, rows, &classes, &mut ahead),
                        false => in_order(dot, rows, panel.weights, &mut ahead),
                    };
                    for (sum, out) in tile.as_flattened().iter().zip(out.chunks_exact_mut(lanes)) {
                        sum.store_slice(out);
                    }
                }
                ahead
            },
        );
    }
}

#[inline(always)]
fn in_order<D: Dot, const ROWS: usize>(
    dot: D,
    rows: Rows<ROWS>,
    weights: &[i32],
    ahead: &mut Ahead,
) -> Tile<D, ROWS> {
    let mut tile = [[Words::<D>::splat(dot.simd(), 0); VECTORS]; ROWS];
    for (step, weights) in (0..rows[0].len()).zip(weights.chunks_exact(VECTORS * Words::<D>::LEN)) {
        ahead.fetch(dot, 1);
        add_step::<D, ROWS, 0>(dot, rows, step, weights, &mut tile);
    }
    tile
}

#[inline(always)]
fn by_classes<D: Dot, const ROWS: usize>(
    dot: D,
    rows: Rows<ROWS>,
    classes: &[Steps; CLASSES],
    ahead: &mut Ahead,
) -> Tile<D, ROWS> {
    let mut tile = [[Words::<D>::splat(dot.simd(), 0); VECTORS]; ROWS];
    add_couples(dot, rows, classes[COUPLES], ahead, &mut tile);
    add_class::<D, ROWS, 0>(dot, rows, classes[0], ahead, &mut tile);
    add_class::<D, ROWS, 1>(dot, rows, classes[1], ahead, &mut tile);
    add_class::<D, ROWS, 2>(dot, rows, classes[2], ahead, &mut tile);
    add_class::<D, ROWS, 3>(dot, rows, classes[3], ahead, &mut tile);
    tile
}

#[inline(always)]
fn add_couples<D: Dot, const ROWS: usize>(
    dot: D,
    rows: Rows<ROWS>,
    steps: Steps,
    ahead: &mut Ahead,
    tile: &mut Tile<D, ROWS>,
) {
    let (simd, lanes) = (dot.simd(), Words::<D>::LEN);
    for (couple, weights) in
        steps.numbers.as_chunks::<2>().0.iter().zip(steps.weights.chunks_exact(2 * VECTORS * lanes))
    {
        ahead.fetch(dot, 2);
        for (row, sums) in rows.iter().zip(&mut *tile) {
            let mut partials = [Words::<D>::splat(simd, 0); VECTORS];
            for (&step, weights) in couple.iter().zip(weights.chunks_exact(VECTORS * lanes)) {
                let left = Words::<D>::splat(simd, i32::from_ne_bytes(row[step as usize]));
                for (partial, right) in partials.iter_mut().zip(weights.chunks_exact(lanes)) {
                    *partial = dot.add_small(*partial, left, Words::<D>::from_slice(simd, right));
                }
            }
            for (sum, partial) in sums.iter_mut().zip(partials) {
                *sum += dot.total(partial);
            }
        }
    }
}

#[inline(always)]
fn add_class<D: Dot, const ROWS: usize, const CLASS: usize>(
    dot: D,
    rows: Rows<ROWS>,
    steps: Steps,
    ahead: &mut Ahead,
    tile: &mut Tile<D, ROWS>,
) {
    for (&step, weights) in steps.numbers.iter().zip(steps.weights.chunks_exact(VECTORS * Words::<D>::LEN)) {
        ahead.fetch(dot, 1);
        add_step::<D, ROWS, CLASS>(dot, rows, step as usize, weights, tile);
    }
}

/// `CLASS` has a bit for each vector that is multiplied in two halves.
#[inline(always)]
fn add_step<D: Dot, const ROWS: usize, const CLASS: usize>(
    dot: D,
    rows: Rows<ROWS>,
    step: usize,
    weights: &[i32],
    tile: &mut Tile<D, ROWS>,
) {
    let lanes = Words::<D>::LEN;
    for (row, sums) in rows.iter().zip(tile) {
        let left = Words::<D>::splat(dot.simd(), i32::from_ne_bytes(row[step]));
        for (vector, sum) in sums.iter_mut().enumerate() {
            let right = Words::<D>::from_slice(dot.simd(), &weights[vector * lanes..][..lanes]);
            *sum = match CLASS >> vector & 1 {
                0 => dot.add(*sum, left, right),
                _ => dot.add(dot.add(*sum, left, right & EVEN_BYTES), left, right & !EVEN_BYTES),
            };
        }
    }
}
