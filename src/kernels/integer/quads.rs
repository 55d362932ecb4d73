//! The right side of an integer product, packed.
//!
//! A panel is two vectors of columns. Each lane holds a *quad*: four signed bytes of its column, which are
//! neighbours in depth. Before the quads come the sums of the columns.
//!
//! AVX2's quick instruction holds the sum of two products to 16 bits, which two large weights of one sign can pass.
//! Few pairs are that large, and most are so small that two steps in depth can share their 16-bit sums. So for
//! AVX2 a panel's steps are sorted into classes, each of which is multiplied in the quickest way that is exact for
//! any left side. The panel then lists its order too.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::kernels::Cpu;
use crate::kernels::panels::Matrices;

pub const VECTORS: usize = 2;
/// Steps in which neither vector has a large pair, the first has, the second, or both. Then the couples of steps.
pub const CLASSES: usize = 5;
pub const COUPLES: usize = CLASSES - 1;
/// 255 times this is the last such multiple that fits 16 bits.
const MAX_WEIGHT_SUM: u8 = 128;
/// The pairs in a step, at AVX2's width.
const PAIRS: usize = 32;
/// A step looks for its partner among so many of those before it.
const MAX_WAITING: usize = 12;
/// In words.
const CACHE_LINE: usize = 16;

/// The shape of a packed matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quads {
    pub depth: usize,
    pub columns: usize,
    lanes: usize,
    is_sorted: bool,
}

pub struct Panel<'a> {
    pub column_sums: &'a [i32],
    /// Where the steps of each class end.
    class_ends: [usize; CLASSES],
    /// Which step in depth each is. Empty if they are in their own order.
    order: &'a [u32],
    pub weights: &'a [i32],
}

/// Some steps of a sorted panel.
#[derive(Clone, Copy, Default)]
pub struct Steps<'a> {
    pub numbers: &'a [u32],
    pub weights: &'a [i32],
}

impl<'a> Panel<'a> {
    #[inline(always)]
    pub fn class(&self, class: usize) -> Steps<'a> {
        let (width, end) = (self.column_sums.len(), self.class_ends[class]);
        let start = class.checked_sub(1).map_or(0, |before| self.class_ends[before]);
        Steps { numbers: &self.order[start..end], weights: &self.weights[start * width..end * width] }
    }
}

impl Quads {
    pub fn new(cpu: &Cpu, depth: usize, columns: usize) -> Self {
        Self { depth, columns, lanes: cpu.lanes(), is_sorted: cpu.dots.traits().saturates }
    }

    pub fn width(&self) -> usize {
        VECTORS * self.lanes
    }

    pub fn steps(&self) -> usize {
        self.depth.div_ceil(4)
    }

    pub fn panel_count(&self) -> usize {
        self.columns.div_ceil(self.width())
    }

    fn index_len(&self) -> usize {
        if self.is_sorted { (CLASSES + self.steps()).next_multiple_of(CACHE_LINE) } else { 0 }
    }

    /// In words.
    pub fn panel_len(&self) -> usize {
        self.width() + self.index_len() + self.steps() * self.width()
    }

    /// Panels are numbered through all the matrices.
    pub fn panel<'a>(&self, packed: &'a [i32], number: usize) -> Panel<'a> {
        let panel = &packed[number * self.panel_len()..][..self.panel_len()];
        let (column_sums, rest) = panel.split_at(self.width());
        let (index, weights) = rest.split_at(self.index_len());
        match cast_slice::<i32, u32>(index).split_first_chunk::<CLASSES>() {
            Some((ends, order)) => {
                Panel { column_sums, class_ends: ends.map(|end| end as usize), order, weights }
            }
            None => Panel { column_sums, class_ends: [self.steps(); CLASSES], order: &[], weights },
        }
    }

    /// `flip` is what makes the source's bytes signed by an exclusive or.
    pub fn pack(&self, cpu: &Cpu, source: &[u8], layout: &Matrices, flip: u8, out: &mut [i32]) {
        let (width, panels, len) = (self.width(), self.panel_count(), self.panel_len());
        cpu.threads.for_rows(out, len, 8 * len, |first, out| {
            for (number, panel) in (first..).zip(out.chunks_exact_mut(len)) {
                let (column_sums, rest) = panel.split_at_mut(width);
                let (index, weights) = rest.split_at_mut(self.index_len());
                let quads = cast_slice_mut(weights);
                self.fill(source, layout, [number / panels, number % panels * width], flip, quads);
                sum_columns(quads, column_sums);
                if self.is_sorted {
                    self.sort(quads, cast_slice_mut(index));
                }
            }
        });
    }

    fn fill(
        &self,
        source: &[u8],
        layout: &Matrices,
        [matrix, left]: [usize; 2],
        flip: u8,
        out: &mut [[i8; 4]],
    ) {
        let (count, step) = (self.width().min(self.columns - left), layout.step());
        out.fill([0; 4]);
        for k in 0..self.depth {
            let values = &source[layout.row_start(matrix, k) + left * step..];
            for (column, quad) in out[k / 4 * self.width()..][..count].iter_mut().enumerate() {
                quad[k % 4] = (values[column * step] ^ flip) as i8;
            }
        }
    }

    fn sort(&self, quads: &mut [[i8; 4]], index: &mut [u32]) {
        let classes = classify(quads.as_flattened().as_chunks().0);
        let order = classes.concat();
        index.fill(0);
        for (class, end) in index[..CLASSES].iter_mut().enumerate() {
            *end = classes[..=class].iter().map(Vec::len).sum::<usize>() as u32;
        }
        index[CLASSES..][..order.len()].copy_from_slice(&order);
        let unsorted = quads.to_vec();
        for (out, step) in quads.chunks_exact_mut(self.width()).zip(order) {
            out.copy_from_slice(&unsorted[step as usize * self.width()..][..self.width()]);
        }
    }

    /// Undoes [`Self::pack`].
    pub fn unpack(&self, packed: &[i32], layout: &Matrices, flip: u8, source: &mut [u8]) {
        let (width, panels) = (self.width(), self.panel_count());
        for number in 0..packed.len() / self.panel_len() {
            let Panel { order, weights, .. } = self.panel(packed, number);
            let (matrix, left) = (number / panels, number % panels * width);
            for (place, quads) in cast_slice::<i32, [u8; 4]>(weights).chunks_exact(width).enumerate() {
                let step = order.get(place).map_or(place, |&step| step as usize);
                for k in 4 * step..self.depth.min(4 * step + 4) {
                    let start = layout.row_start(matrix, k);
                    for (column, quad) in (left..self.columns).zip(quads) {
                        source[start + column * layout.step()] = quad[k % 4] ^ flip;
                    }
                }
            }
        }
    }
}

fn sum_columns(quads: &[[i8; 4]], sums: &mut [i32]) {
    sums.fill(0);
    for step in quads.chunks_exact(sums.len()) {
        for (sum, quad) in sums.iter_mut().zip(step) {
            *sum = sum.wrapping_add(quad.iter().map(|&weight| i32::from(weight)).sum());
        }
    }
}

/// For each pair of a step, the sum of its positive weights, and that of its negative ones without the sign.
struct Reach([[u8; PAIRS]; 2]);

impl Reach {
    fn of(step: &[i8; 2 * PAIRS]) -> Self {
        let mut sums = [[0; PAIRS]; 2];
        for (pair, &[a, b]) in step.as_chunks::<2>().0.iter().enumerate() {
            sums[0][pair] = a.max(0).unsigned_abs() + b.max(0).unsigned_abs();
            sums[1][pair] = a.min(0).unsigned_abs().saturating_add(b.min(0).unsigned_abs());
        }
        Self(sums)
    }

    fn class(&self) -> usize {
        let is_large = |vector: usize| {
            let sums = self.0.iter().flat_map(|sums| &sums[vector * PAIRS / 2..][..PAIRS / 2]);
            sums.fold(0, |most, &sum| sum.max(most)) > MAX_WEIGHT_SUM
        };
        usize::from(is_large(0)) + 2 * usize::from(is_large(1))
    }

    fn can_share_with(&self, other: &Self) -> bool {
        let sums = self.0.as_flattened().iter().zip(other.0.as_flattened());
        sums.fold(0, |most, (own, other)| own.saturating_add(*other).max(most)) <= MAX_WEIGHT_SUM
    }
}

/// The numbers of the steps in each class.
fn classify(steps: &[[i8; 2 * PAIRS]]) -> [Vec<u32>; CLASSES] {
    let (mut classes, mut waiting) = ([const { Vec::new() }; CLASSES], Vec::<(u32, Reach)>::new());
    for (number, reach) in (0..).zip(steps.iter().map(Reach::of)) {
        if reach.class() > 0 {
            classes[reach.class()].push(number);
        } else if let Some(partner) = waiting.iter().position(|(_, other)| reach.can_share_with(other)) {
            classes[COUPLES].extend([waiting.remove(partner).0, number]);
        } else {
            if waiting.len() == MAX_WAITING {
                classes[0].push(waiting.remove(0).0);
            }
            waiting.push((number, reach));
        }
    }
    classes[0].extend(waiting.iter().map(|(number, _)| number));
    classes
}
