//! Attention: the products of queries and keys, a softmax of each row of those, and its product with the values.
//!
//! A block of queries meets all keys at once, so only that block's scores exist at a time, and they stay in cache.
//! Every sum has the order that it has in the separate kernels, whose bits this one therefore gives.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::{ArrayViewMut2, ArrayViewMut4, Axis};
use smallvec::{SmallVec, smallvec};

use super::ahead::Ahead;
use super::epilogue::Epilogue;
use super::gemm::{MAX_TILE_ROWS, Manner, Panels, Product, Reader, Rows, Shape, Stretch, block_bytes, zeros};
use super::layout::Layout;
use super::panels::Packed;
use super::series::Series;
use super::softmax::{GROUP_ROWS, group_rows, softmax_group};
use super::split::Unit;
use super::{Cpu, DEPTH_BLOCK, MAX_RUNNING_DEPTH, load, store_all};

/// Whole tiles of either height. Their scores for 1,500 keys take 144 KB of a 512 KB L2 cache.
pub const BLOCK_ROWS: usize = 24;
/// For the matrix unit, each block splits the keys and the values again.
const SPLIT_BLOCK_ROWS: usize = 4 * BLOCK_ROWS;
/// Packing a head's keys and values takes as long as a dozen queries do, so a share has many more than that.
const MIN_SHARE_ROWS: usize = 5 * BLOCK_ROWS;
/// The cycles that a query takes, however few the keys are.
const ROW_COST: usize = 250;
const MAX_LANES: usize = 16;

/// Where a stack of matrices lies in a buffer. A transposed or repeated one needs no copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    /// Which of the stored matrices each head uses.
    pub picks: Layout,
    pub starts: Layout,
    pub row_step: usize,
    pub column_step: usize,
}

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub matrices: &'a Matrices,
    pub values: &'a [f32],
}

impl<'a> Side<'a> {
    fn of_head(self, head: usize, len: usize) -> Spaced<'a> {
        let Matrices { picks, starts, row_step, .. } = self.matrices;
        Spaced { values: &self.values[starts.position(picks.position(head))..], step: *row_step, len }
    }
}

/// Rows of `len` values that start `step` apart.
#[derive(Clone, Copy)]
struct Spaced<'a> {
    values: &'a [f32],
    step: usize,
    len: usize,
}

impl<'a> Spaced<'a> {
    #[inline(always)]
    fn row(&self, index: usize) -> &'a [f32] {
        &self.values[index * self.step..][..self.len]
    }

    #[inline(always)]
    fn tile(&self, first: usize, count: usize) -> Stretch<'a> {
        std::array::from_fn(|row| self.row(first + row.min(count - 1)))
    }
}

impl Rows for Spaced<'_> {
    fn runs<'a>(&'a self, first: usize, count: usize, runs: &mut Vec<Stretch<'a>>) {
        runs.push(self.tile(first, count));
    }

    fn series(&self, first: usize) -> Option<Series<'_>> {
        let &Self { values, step, len } = self;
        Some(Series { values, starts: smallvec![first * step], run_len: len, step, rows: usize::MAX })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sizes {
    /// In the whole batch.
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
    /// The length of a query and of a key.
    pub depth: usize,
    /// The length of a value. Without values it is `keys`, and the weights are the output.
    pub width: usize,
    /// How many heads in a row have the same keys and values.
    pub sharing: usize,
    /// The output is `[heads / interleaving, queries, interleaving, width]`.
    pub interleaving: usize,
}

/// Changes some of the `[heads, queries, keys]` scores in place. It gets the number of the first.
pub type Adjust<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);
/// The keys that a query of a head may see. Neither end goes back from one query to the next.
pub type Sight<'a> = &'a (dyn Fn(usize, usize) -> Range<usize> + Sync);

pub struct Attention<'a> {
    pub sizes: Sizes,
    /// For the two products. The matrix unit needs more than [`BLOCK_ROWS`] queries, and no `sight`.
    pub units: [Unit; 2],
    /// Its rows are unbroken.
    pub queries: Side<'a>,
    pub keys: Side<'a>,
    pub values: Option<Side<'a>>,
    pub before_softmax: Adjust<'a>,
    pub after_softmax: Adjust<'a>,
    pub sight: Option<Sight<'a>>,
    /// For each head in turn, the score of one more key, whose value is zero. It may be empty.
    pub sinks: &'a [f32],
    /// Whether a query whose scores are all minus infinity gives zeros, and not NaNs.
    pub spares_blind_queries: bool,
}

/// The part of the output that one task fills: the queries from `top` on, of heads that share their keys.
pub struct Share<'a> {
    first_head: usize,
    top: usize,
    outs: SmallVec<[ArrayViewMut2<'a, f32>; 2]>,
}

impl Attention<'_> {
    /// About how many cycles all of it takes.
    pub fn cost(&self, cpu: &Cpu) -> usize {
        let Sizes { heads, queries, keys, depth, width, sharing, .. } = self.sizes;
        let per_score = (depth + if self.values.is_some() { width } else { 0 }) / (2 * cpu.lanes()) + 3;
        let per_key = queries.saturating_mul(per_score).saturating_add(depth / sharing);
        per_key.saturating_mul(keys).saturating_add(queries * ROW_COST).saturating_mul(heads)
    }

    /// Cuts the output into about `tasks` shares, or one for each set of keys if that is more.
    pub fn shares<'o>(&self, tasks: usize, out: &'o mut [f32]) -> Vec<Share<'o>> {
        let Sizes { heads, queries, width, sharing, interleaving, .. } = self.sizes;
        let bands = tasks.div_ceil(heads / sharing).min(queries * sharing / MIN_SHARE_ROWS).max(1);
        let band_rows = queries.div_ceil(bands).next_multiple_of(BLOCK_ROWS);
        let bands = queries.div_ceil(band_rows);
        let whole = ArrayViewMut4::from_shape((heads / interleaving, queries, interleaving, width), out);
        let members = whole.expect("the op's shape").into_outer_iter_mut();
        let mut shares = Vec::<Share>::with_capacity(heads / sharing * bands);
        for (head, mut rest) in members.flat_map(|member| member.into_axis_iter_mut(Axis(1))).enumerate() {
            for (band, top) in (0..queries).step_by(band_rows).enumerate() {
                if head % sharing == 0 {
                    shares.push(Share { first_head: head, top, outs: SmallVec::new() });
                }
                let out;
                (out, rest) = rest.split_at(Axis(0), band_rows.min(queries - top));
                shares[head / sharing * bands + band].outs.push(out);
            }
        }
        shares
    }

    /// How many floats a task needs for itself.
    pub fn scratch_len(&self, cpu: &Cpu) -> usize {
        let Sizes { queries, keys, depth, sharing, .. } = self.sizes;
        if self.reads_in_place(cpu) {
            return depth * cpu.lanes() + sharing * queries * keys;
        }
        let [of_keys, of_values] = self.panels(cpu);
        of_keys.packed_len() + of_values.packed_len() + queries.min(self.block_rows()) * keys
    }

    pub fn fill(&self, cpu: &Cpu, share: Share, scratch: &mut [f32]) {
        if self.reads_in_place(cpu) {
            dispatch!(cpu.level, simd => self.fill_in_place(simd, share, scratch));
        } else {
            self.fill_from_panels(&cpu.serial(), share, scratch);
        }
    }

    /// Few queries, such as the one of a decoding step, would not repay the packing of keys and values.
    fn reads_in_place(&self, cpu: &Cpu) -> bool {
        let Sizes { queries, depth, width, .. } = self.sizes;
        let is_unbroken = |side: Side| side.matrices.column_step == 1;
        let suits_values = self.values.is_none_or(|values| is_unbroken(values) && width >= cpu.lanes());
        queries <= BLOCK_ROWS && depth <= MAX_RUNNING_DEPTH && is_unbroken(self.keys) && suits_values
    }

    fn block_rows(&self) -> usize {
        if self.units.contains(&Unit::Matrix) { SPLIT_BLOCK_ROWS } else { BLOCK_ROWS }
    }

    fn panels(&self, cpu: &Cpu) -> [Panels; 2] {
        let Sizes { keys, depth, width, .. } = self.sizes;
        [Panels::new(cpu, depth, keys), Panels::new(cpu, keys, if self.values.is_some() { width } else { 0 })]
    }

    #[inline(always)]
    fn visible(&self, head: usize, query: usize) -> Range<usize> {
        self.sight.map_or(0..self.sizes.keys, |sight| sight(head, query))
    }

    fn fill_from_panels(&self, cpu: &Cpu, Share { first_head, top, outs }: Share, scratch: &mut [f32]) {
        let Sizes { keys, depth, .. } = self.sizes;
        let [key_panels, value_panels] = self.panels(cpu);
        let (packed_keys, scratch) = scratch.split_at_mut(key_panels.packed_len());
        let (packed_values, scores) = scratch.split_at_mut(value_panels.packed_len());
        let Matrices { row_step, column_step, .. } = *self.keys.matrices;
        let source = self.keys.of_head(first_head, depth).values;
        key_panels.pack(cpu, source, |_, channel| channel * column_step, row_step, packed_keys);
        if let Some(values) = self.values {
            let Matrices { row_step, column_step, .. } = *values.matrices;
            let source = values.of_head(first_head, 0).values;
            value_panels.pack(cpu, source, |_, key| key * row_step, column_step, packed_values);
        }

        for (head, mut out) in (first_head..).zip(outs) {
            let queries = self.queries.of_head(head, depth);
            let blocks = out.axis_chunks_iter_mut(Axis(0), self.block_rows());
            for (top, mut out) in (top..).step_by(self.block_rows()).zip(blocks) {
                let rows = out.nrows();
                let reach = self.visible(head, top + rows - 1).end;
                let find_weights = |scores: &mut [f32]| {
                    let block = ArrayViewMut2::from_shape((rows, keys), &mut *scores).expect("whole rows");
                    let seen = block.split_at(Axis(1), reach).0;
                    multiply_by_strips(cpu, self.units[0], &queries, top, key_panels, packed_keys, seen);
                    self.weigh(cpu.level, head, top, scores);
                };
                // The product fetches its outputs ahead, where a copy would wait for them.
                if let (None, Some(weights)) = (self.values, out.as_slice_mut()) {
                    find_weights(weights);
                    continue;
                }
                let scores = &mut scores[..rows * keys];
                find_weights(scores);
                if self.values.is_some() {
                    let weights = Spaced { values: scores, step: keys, len: reach };
                    multiply_by_strips(cpu, self.units[1], &weights, 0, value_panels, packed_values, out);
                } else {
                    copy_rows(scores, &mut out);
                }
            }
        }
    }

    /// The roles are swapped here: the keys are the rows of the tile, and the queries are packed as its panel.
    #[inline(always)]
    fn fill_in_place<S: Simd>(&self, simd: S, Share { first_head, outs, .. }: Share, scratch: &mut [f32]) {
        let (Sizes { queries, keys, depth, width, .. }, lanes) = (self.sizes, S::f32s::LEN);
        let (panel, scores) = scratch.split_at_mut(depth * lanes);
        let key_rows = self.keys.of_head(first_head, depth);
        let reach = self.visible(first_head, queries - 1).end;
        for (first, scores) in (0..).step_by(lanes).zip(scores.chunks_mut(lanes * keys)) {
            panel.fill(0.0);
            for (lane, row) in (first..first + scores.len() / keys).enumerate() {
                let query = self.queries.of_head(first_head + row / queries, depth).row(row % queries);
                panel.chunks_exact_mut(lanes).zip(query).for_each(|(out, &value)| out[lane] = value);
            }
            score_keys(simd, key_rows, reach, panel, scores, keys);
        }

        for ((head, mut out), scores) in (first_head..).zip(outs).zip(scores.chunks_mut(queries * keys)) {
            self.weigh(simd.level(), head, 0, scores);
            let Some(values) = self.values else {
                copy_rows(scores, &mut out);
                continue;
            };
            let values = values.of_head(head, width);
            for (query, (weights, out)) in scores.chunks_exact(keys).zip(out.outer_iter_mut()).enumerate() {
                let out = out.into_slice().expect("an unbroken row");
                mix_values(simd, weights, self.visible(head, query), values, out);
            }
        }
    }

    /// Turns the scores of the queries from `top` on into weights.
    #[inline(never)]
    fn weigh(&self, level: Level, head: usize, top: usize, scores: &mut [f32]) {
        let Sizes { queries, keys, .. } = self.sizes;
        let start = (head * queries + top) * keys;
        let sink = self.sinks.get(head % self.sinks.len().max(1)).copied();
        if self.sight.is_none() {
            (self.before_softmax)(start, scores);
        }
        let group_rows = group_rows(keys);
        for (first, group) in (0..).step_by(group_rows).zip(scores.chunks_mut(group_rows * keys)) {
            let mut rows = SmallVec::<[_; GROUP_ROWS]>::new();
            for (index, row) in (first..).zip(group.chunks_exact_mut(keys)) {
                let visible = self.visible(head, top + index);
                if self.sight.is_some() {
                    row[..visible.start].fill(0.0);
                    row[visible.end..].fill(0.0);
                    (self.before_softmax)(start + index * keys + visible.start, &mut row[visible.clone()]);
                }
                rows.push(&mut row[visible]);
            }
            dispatch!(level, simd => softmax_group(simd, &mut rows, sink, self.spares_blind_queries));
        }
        (self.after_softmax)(start, scores);
    }
}

/// All rows pass over a strip of panels while that is in cache.
fn multiply_by_strips(
    cpu: &Cpu,
    unit: Unit,
    rows: &Spaced,
    top: usize,
    panels: Panels,
    packed: &[f32],
    mut out: ArrayViewMut2<f32>,
) {
    let shape = Shape::new(panels, panels.columns);
    let strip_width = match unit {
        Unit::Vector => (block_bytes() / 2 / shape.weight_bytes(panels)).max(1) * shape.width(panels),
        // It cuts its own.
        Unit::Matrix => panels.columns,
    };
    let epilogue = &Epilogue::new(&[], 0);
    for (left, out) in (0..).step_by(strip_width).zip(out.axis_chunks_iter_mut(Axis(1), strip_width)) {
        let packed = Packed::Floats(&packed[left * panels.depth..]);
        unit.run_rows(&Product { rows, panels, packed, epilogue, start: 0 }, cpu, top, out);
    }
}

fn copy_rows(rows: &[f32], out: &mut ArrayViewMut2<f32>) {
    for (row, out) in rows.chunks_exact(out.ncols()).zip(out.outer_iter_mut()) {
        out.into_slice().expect("an unbroken row").copy_from_slice(row);
    }
}

/// The products of the first `count` keys with each lane of the panel, as rows of `row_len` scores.
#[inline(never)]
fn score_keys<S: Simd>(
    simd: S,
    keys: Spaced,
    count: usize,
    panel: &[f32],
    scores: &mut [f32],
    row_len: usize,
) {
    simd.vectorize(
        #[inline(always)]
        || {
            for first in (0..count).step_by(MAX_TILE_ROWS) {
                let height = MAX_TILE_ROWS.min(count - first);
                let ahead = keys.values.as_ptr().wrapping_add((first + 2 * MAX_TILE_ROWS) * keys.step);
                let mut reader = Reader::<1>::new(panel, 0, Ahead::rows(ahead, MAX_TILE_ROWS, keys.step));
                let sums = reader.multiply::<S, MAX_TILE_ROWS, 1>(
                    simd,
                    &[keys.tile(first, height)],
                    Manner::Plain,
                    zeros(simd),
                );
                let mut staged = [[0.0; MAX_LANES]; MAX_TILE_ROWS];
                for (out, &sums) in staged.iter_mut().zip(&sums) {
                    store_all::<S, 1>(sums, out);
                }
                for (lane, row) in (0..MAX_LANES).zip(scores.chunks_mut(row_len)) {
                    row[first..][..height].iter_mut().zip(&staged).for_each(|(out, sums)| *out = sums[lane]);
                }
            }
        },
    );
}

/// The weighted sum of the `visible` values, which are at least a vector long.
#[inline(always)]
fn mix_values<S: Simd>(simd: S, weights: &[f32], visible: Range<usize>, values: Spaced, out: &mut [f32]) {
    let lanes = S::f32s::LEN;
    let mut left = 0;
    while left < out.len() {
        // The last vector overlaps the one before it.
        left = left.min(out.len() - lanes);
        let (columns, out) = (Spaced { values: &values.values[left..], ..values }, &mut out[left..]);
        left += match out.len() / lanes {
            8.. => mix_columns::<S, 8>(simd, weights, visible.clone(), columns, out),
            4.. => mix_columns::<S, 4>(simd, weights, visible.clone(), columns, out),
            2.. => mix_columns::<S, 2>(simd, weights, visible.clone(), columns, out),
            _ => mix_columns::<S, 1>(simd, weights, visible.clone(), columns, out),
        };
    }
}

/// Fills the first `VECTORS` vectors of `out`, and gives their length.
#[inline(always)]
fn mix_columns<S: Simd, const VECTORS: usize>(
    simd: S,
    weights: &[f32],
    visible: Range<usize>,
    values: Spaced,
    out: &mut [f32],
) -> usize {
    let len = VECTORS * S::f32s::LEN;
    let values = Spaced { len, ..values };
    if visible.len() <= MAX_RUNNING_DEPTH {
        store_all::<S, VECTORS>(weighted_sums(simd, weights, visible, values), out);
        return len;
    }
    let mut totals = vec![0f64; len];
    for first in visible.clone().step_by(DEPTH_BLOCK) {
        let block = first..visible.end.min(first + DEPTH_BLOCK);
        store_all::<S, VECTORS>(weighted_sums(simd, weights, block, values), out);
        totals.iter_mut().zip(&*out).for_each(|(total, &sum)| *total += f64::from(sum));
    }
    out.iter_mut().zip(totals).for_each(|(out, total)| *out = total as f32);
    len
}

#[inline(always)]
fn weighted_sums<S: Simd, const VECTORS: usize>(
    simd: S,
    weights: &[f32],
    keys: Range<usize>,
    values: Spaced,
) -> [S::f32s; VECTORS] {
    let mut sums = [S::f32s::splat(simd, 0.0); VECTORS];
    for (key, &weight) in keys.clone().zip(&weights[keys]) {
        let (weight, row) = (S::f32s::splat(simd, weight), values.row(key));
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = weight.mul_add(load(simd, row, vector * S::f32s::LEN), *sum);
        }
    }
    sums
}
