//! The right side of a product: how it lies in its tensor, and the panels that the kernel reads.

use bytemuck::Pod;
use fearless_simd::Level;
use half::f16;
use smallvec::SmallVec;

use super::Cpu;
use super::gemm::SHORT_TILE_ROWS;
use super::half::widen;
use super::machine::registers;
use super::scratch::Scratch;
use super::transpose::{BAND, fill_band};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    RowMajor,
    Transposed,
    /// The filter of a convolution run backwards: its taps reversed, and each of them transposed.
    Flipped {
        taps: usize,
    },
    /// Side by side, as the groups of a convolution are in its filter.
    Interleaved,
}

/// Some matrices in one tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    pub depth: usize,
    pub columns: usize,
    pub count: usize,
    pub order: Order,
}

impl Matrices {
    /// Where row `k` of a matrix starts.
    pub fn row_start(&self, matrix: usize, k: usize) -> usize {
        let Self { depth, columns, count, order } = *self;
        let (start, step) = (matrix * depth * columns, self.step());
        match order {
            Order::RowMajor => start + k * columns,
            Order::Transposed => start + k,
            Order::Flipped { taps } => start + (taps - 1 - k / step) * step * columns + k % step,
            Order::Interleaved => (k * count + matrix) * columns,
        }
    }

    /// How far apart its columns are.
    pub fn step(&self) -> usize {
        match self.order {
            Order::RowMajor | Order::Interleaved => 1,
            Order::Transposed => self.depth,
            Order::Flipped { taps } => self.depth / taps,
        }
    }
}

/// The shape of a packed right side: `[panels, depth, width]`, with zeros after the last column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Panels {
    pub depth: usize,
    pub columns: usize,
    pub(super) vectors: usize,
    pub(super) lanes: usize,
}

impl Panels {
    pub fn new(cpu: &Cpu, depth: usize, columns: usize) -> Self {
        let lanes = cpu.lanes();
        // With 32 registers, a tile can take a last half panel along with the one before.
        let is_narrow = if registers(lanes) == 32 { columns <= lanes } else { is_ragged(columns, lanes) };
        let vectors = if is_narrow { 1 } else { 2 };
        Self { depth, columns, vectors, lanes }
    }

    /// Two vectors wide, however few the columns are.
    pub fn wide(cpu: &Cpu, depth: usize, columns: usize) -> Self {
        Self { depth, columns, vectors: 2, lanes: cpu.lanes() }
    }

    pub fn width(&self) -> usize {
        self.vectors * self.lanes
    }

    pub fn shape(&self) -> [usize; 3] {
        [self.columns.div_ceil(self.width()), self.depth, self.width()]
    }

    pub fn packed_len(&self) -> usize {
        self.shape().iter().product()
    }

    /// [`Self::packed_len`], less a last half panel of padding where that is a good part of it.
    pub fn tight_len(&self) -> usize {
        let unit = if is_ragged(self.columns, self.lanes) { self.lanes } else { self.width() };
        self.depth * self.columns.next_multiple_of(unit)
    }

    /// About how many cycles a product with this many rows takes.
    pub fn cost(&self, rows: usize) -> usize {
        let vectors = self.columns.div_ceil(self.lanes) * rows.max(SHORT_TILE_ROWS);
        vectors.saturating_mul(self.depth / 2 + 4)
    }

    /// Packs matrices whose row `k` starts at `row_start(matrix, k)` and has its columns `step` apart.
    pub fn pack<T: Pod + Send + Sync>(
        &self,
        cpu: &Cpu,
        source: &[T],
        row_start: impl Fn(usize, usize) -> usize + Sync,
        step: usize,
        out: &mut [T],
    ) {
        let [panels, depth, width] = self.shape();
        cpu.threads.for_rows(out, depth * width, depth * width, |first, out| {
            for (index, panel) in (first..).zip(out.chunks_exact_mut(depth * width)) {
                let (matrix, left) = (index / panels, index % panels * width);
                let count = width.min(self.columns - left);
                if count < width {
                    panel.fill(T::zeroed());
                }
                let start = |k: usize| row_start(matrix, k) + left * step;
                for (top, band) in (0..).step_by(BAND).zip(panel.chunks_mut(BAND * width)) {
                    let mut rows: SmallVec<[_; BAND]> =
                        band.chunks_exact_mut(width).map(|row| &mut row[..count]).collect();
                    if step != 1 && (1..rows.len()).all(|row| start(top + row) == start(top) + row) {
                        fill_band(cpu.level, &source[start(top)..], step, &mut rows);
                        continue;
                    }
                    for (k, row) in (top..).zip(rows) {
                        match step {
                            1 => row.copy_from_slice(&source[start(k)..][..count]),
                            _ => fill_band(cpu.level, &source[start(k)..], step, &mut [row]),
                        }
                    }
                }
            }
        });
    }
}

/// Whether panels of one vector would be over an eighth smaller than those of two, which repays their slower tiles.
fn is_ragged(columns: usize, lanes: usize) -> bool {
    columns.next_multiple_of(lanes) * 8 < columns.next_multiple_of(2 * lanes) * 7
}

/// Weights in a form of their own.
pub trait Compact: Sync {
    /// Fills `out` with whole panels.
    fn expand(&self, level: Level, first_panel: usize, out: &mut [f32]);
}

/// A packed right side. One that is not floats is expanded into the cache, a strip at a time.
#[derive(Clone, Copy)]
pub enum Packed<'a> {
    Floats(&'a [f32]),
    Halves(&'a [f16]),
    Compact(&'a dyn Compact),
}

impl<'a> Packed<'a> {
    /// The panels from column `left` on, as floats. If they must be expanded, it is only for `count` columns.
    pub(super) fn floats(
        self,
        level: Level,
        panels: Panels,
        left: usize,
        count: usize,
        room: &'a mut Option<Scratch<f32>>,
    ) -> &'a [f32] {
        let (start, len) = (left * panels.depth, count.next_multiple_of(panels.width()) * panels.depth);
        match self {
            Self::Floats(all) => return &all[start..],
            Self::Halves(all) => widen(level, &all[start..], room.insert(Scratch::new(len))),
            Self::Compact(all) => all.expand(level, left / panels.width(), room.insert(Scratch::new(len))),
        }
        room.as_deref().expect("just filled")
    }
}
