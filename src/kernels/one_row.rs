//! The product of one row and a packed matrix.
//!
//! One panel's sums would each wait for the multiply-add before. So several panels are read side by side, which
//! also keeps more of memory's latency hidden. Each output is summed in the order that the tiles use.
//!
//! The time goes on fetching weights. After a ReLU, half of the row or more is zero, and its weights can stay unread.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::epilogue::Epilogue;
use super::half::Weight;
use super::panels::Panels;
use super::{Cpu, DEPTH_BLOCK, MAX_RUNNING_DEPTH, load, prefetch_near, program, store_all};

/// Eight sums cover the latency of two multipliers.
const PANELS: usize = 4;
/// In a panel.
const VECTORS: usize = 2;
/// The columns of a group of panels, at 16 lanes.
const MAX_COLUMNS: usize = PANELS * VECTORS * 16;
/// How many weights ahead each panel is fetched.
const AHEAD: usize = 256;

/// The same in a sparse row's terms, whose weights the hardware cannot foresee.
const TERMS_AHEAD: usize = 12;

pub fn suits(panels: Panels) -> bool {
    panels.vectors == VECTORS && panels.shape()[0] >= PANELS
}

/// Where the row is not zero, if leaving out the rest saves time.
pub fn sparse_terms(row: &[f32]) -> Option<Vec<u32>> {
    let count = row.iter().filter(|&&value| value != 0.0).count();
    if count > row.len() / 8 * 7 {
        return None;
    }
    // No branch could foresee the zeros, so each place is written, and kept only if it counts.
    let (mut terms, mut len) = (vec![0; count + 1], 0);
    for (at, &value) in (0..).zip(row) {
        terms[len] = at;
        len += usize::from(value != 0.0);
    }
    terms.truncate(count);
    Some(terms)
}

type Sums<S> = [[<S as Simd>::f32s; VECTORS]; PANELS];

pub struct RowProduct<'a, W> {
    pub row: &'a [f32],
    /// From [`sparse_terms`]. All weights must be finite then, since only those give zero with a zero.
    pub terms: Option<&'a [u32]>,
    pub packed: &'a [W],
    pub epilogue: &'a Epilogue<'a>,
    /// Where in its tensor the output starts, for the epilogue.
    pub start: usize,
}

impl<W: Weight> RowProduct<'_, W> {
    pub fn run(&self, cpu: &Cpu, out: &mut [f32]) {
        let group = PANELS * VECTORS * cpu.lanes();
        // Fetching four weights takes about a cycle.
        cpu.threads.for_rows(out, group, self.row.len() * group / 4, |first, out| {
            for (left, out) in (first * group..).step_by(group).zip(out.chunks_mut(group)) {
                // Adding a zero changes only one sum: a negative zero, which an underflow gives.
                for product in [self, &Self { terms: None, ..*self }] {
                    let has_negative_zero = dispatch!(cpu.level, simd => product.fill_group(simd, left, out));
                    if !has_negative_zero || product.terms.is_none() {
                        break;
                    }
                }
            }
            program::apply(cpu.level, self.epilogue.rest, self.start + first * group, out);
        });
    }

    /// Returns whether any sum is a negative zero.
    #[inline(always)]
    fn fill_group<S: Simd>(&self, simd: S, left: usize, out: &mut [f32]) -> bool {
        let (depth, width) = (self.row.len(), VECTORS * S::f32s::LEN);
        // The last group may lack panels, and reads its last one again in their place.
        let last = (out.len() - 1) / width;
        let lefts: [usize; PANELS] = std::array::from_fn(|panel| left + panel.min(last) * width);
        let panels = lefts.map(|left| &self.packed[left * depth..][..depth * width]);
        let sums = match depth {
            ..=MAX_RUNNING_DEPTH => self.multiply(simd, 0..depth, panels),
            _ => self.multiply_in_blocks(simd, panels),
        };
        let mut staged = [0.0; MAX_COLUMNS];
        for (panel, &sums) in sums.iter().enumerate() {
            let mut tile = [sums];
            self.epilogue.in_registers(simd, lefts[panel], &mut tile);
            store_all::<S, VECTORS>(tile[0], &mut staged[panel * width..]);
        }
        out.copy_from_slice(&staged[..out.len()]);
        let mut has_negative_zero = false;
        for sum in sums.as_flattened() {
            has_negative_zero |= sum.to_bits().simd_eq((-0f32).to_bits()).any_true();
        }
        has_negative_zero
    }

    #[inline(always)]
    fn multiply<S: Simd>(&self, simd: S, range: Range<usize>, panels: [&[W]; PANELS]) -> Sums<S> {
        let width = VECTORS * S::f32s::LEN;
        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; PANELS];
        let Some(terms) = self.terms else {
            let [a, b, c, d] = panels.map(|panel| panel[range.start * width..].chunks_exact(width));
            for (&value, ((a, b), (c, d))) in self.row[range].iter().zip(a.zip(b).zip(c.zip(d))) {
                for (sums, weights) in sums.iter_mut().zip([a, b, c, d]) {
                    prefetch_near(simd.level(), weights.as_ptr().wrapping_add(AHEAD));
                    add_products(simd, value, weights, sums);
                }
            }
            return sums;
        };
        let [first, end] =
            [range.start, range.end].map(|bound| terms.partition_point(|&at| (at as usize) < bound));
        for term in first..end {
            let (at, later) =
                (terms[term] as usize, terms[(term + TERMS_AHEAD).min(terms.len() - 1)] as usize);
            for (sums, panel) in sums.iter_mut().zip(panels) {
                for line in (0..width).step_by(64 / size_of::<W>()) {
                    prefetch_near(simd.level(), panel.as_ptr().wrapping_add(later * width + line));
                }
                add_products(simd, self.row[at], &panel[at * width..][..width], sums);
            }
        }
        sums
    }

    #[inline(always)]
    fn multiply_in_blocks<S: Simd>(&self, simd: S, panels: [&[W]; PANELS]) -> Sums<S> {
        let (depth, width) = (self.row.len(), VECTORS * S::f32s::LEN);
        let (mut totals, mut staged) = ([0f64; MAX_COLUMNS], [0.0; MAX_COLUMNS]);
        for first in (0..depth).step_by(DEPTH_BLOCK) {
            let sums = self.multiply(simd, first..depth.min(first + DEPTH_BLOCK), panels);
            for (panel, &sums) in sums.iter().enumerate() {
                store_all::<S, VECTORS>(sums, &mut staged[panel * width..]);
            }
            totals.iter_mut().zip(staged).for_each(|(total, sum)| *total += f64::from(sum));
        }
        let totals = totals.map(|total| total as f32);
        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; PANELS];
        for (vector, sum) in sums.as_flattened_mut().iter_mut().enumerate() {
            *sum = load(simd, &totals, vector * S::f32s::LEN);
        }
        sums
    }
}

#[inline(always)]
fn add_products<S: Simd, W: Weight>(simd: S, value: f32, weights: &[W], sums: &mut [S::f32s; VECTORS]) {
    for (vector, sum) in sums.iter_mut().enumerate() {
        *sum = S::f32s::splat(simd, value).mul_add(W::load(simd, &weights[vector * S::f32s::LEN..]), *sum);
    }
}
