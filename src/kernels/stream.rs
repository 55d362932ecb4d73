//! Runs several layers together, a few lines at a time. What one makes for the next waits in a ring that never
//! leaves the cache.
//!
//! Rows and lines are numbered through the whole batch. A layer's rows are the lines of the next.

use std::ops::Range;

use super::Cpu;
use super::machine::l2_bytes;
use super::scratch::Scratch;
use super::window::Axis;

pub const RING_BYTES: usize = 128 << 10;
/// Threads make the lines that their shares have in common twice. That may be one in so many of a layer's.
const ROWS_PER_OVERLAP: usize = 6;

/// The input of a layer: all of it, or the lines that a ring holds.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    values: &'a [f32],
    /// The number of an element that was once the first of `values`.
    origin: usize,
}

impl<'a> Lines<'a> {
    pub fn whole(values: &'a [f32]) -> Self {
        Self { values, origin: 0 }
    }

    /// From an element to the end of its line, at least. For a window of one line, to the end of all that are asked for.
    #[inline(always)]
    pub fn from(&self, element: usize) -> &'a [f32] {
        let at = element - self.origin;
        &self.values[if at < self.values.len() { at } else { at % self.values.len().max(1) }..]
    }
}

/// Computes whole rows on the calling thread, from the one with the given number on.
pub type Fill<'a> = dyn Fn(Lines, usize, &mut [f32]) + Sync + 'a;

#[derive(Clone, Copy)]
pub struct Footprint {
    pub height: Axis,
    /// Of the output.
    pub rows: usize,
    pub row_len: usize,
    /// Every few rows pass over all of them.
    pub weight_bytes: usize,
}

impl Footprint {
    fn lines_of(&self, row: usize) -> Range<usize> {
        let height = self.height;
        let top = (row % height.output * height.stride) as isize - height.before;
        let line = |y: isize| row / height.output * height.input + y.clamp(0, height.input as isize) as usize;
        line(top)..line(top + height.span() as isize)
    }

    /// How many of its rows the ring for `reader` holds.
    fn slots(&self, reader: &Self) -> usize {
        let Axis { size, stride, .. } = reader.height;
        // A window goes quicker along two rows at once.
        let fewest = reader.height.span() + if size > stride { stride } else { 0 };
        fewest.max(RING_BYTES / (4 * self.row_len))
    }
}

/// Whether the layers fit the cache together, and threads would repeat little of their work.
pub fn suits(layers: &[Footprint]) -> bool {
    let rings = layers.windows(2).map(|pair| pair[0].slots(&pair[1]).saturating_mul(4 * pair[0].row_len));
    let bytes = rings.chain(layers.iter().map(|layer| layer.weight_bytes)).fold(0, usize::saturating_add);
    // Beyond the cache, a single ring is still no worse than storing all its lines.
    let room = if layers.len() == 2 { l2_bytes().max(1 << 20) } else { l2_bytes() } / 4 * 3;
    bytes <= room && overlaps(layers).all(|(layer, overlap)| overlap <= layer.rows / ROWS_PER_OVERLAP)
}

/// For each layer but the last, how many of its rows both sides of a cut need.
fn overlaps(layers: &[Footprint]) -> impl Iterator<Item = (&Footprint, usize)> {
    layers.windows(2).rev().scan(0, |overlap: &mut usize, pair| {
        let height = pair[1].height;
        *overlap =
            overlap.saturating_mul(height.stride).saturating_add(height.span()).saturating_sub(height.stride);
        Some((&pair[0], *overlap))
    })
}

struct Ring {
    values: Scratch<f32>,
    /// The line that took the first slot, and the one to be made next.
    held: Range<usize>,
}

pub struct Stream<'a> {
    pub input: &'a [f32],
    pub layers: &'a [Footprint],
    pub fills: &'a [Box<Fill<'a>>],
}

impl Stream<'_> {
    pub fn run(&self, cpu: &Cpu, out: &mut [f32]) {
        let (last, threads) = (&self.layers[self.layers.len() - 1], cpu.threads.count());
        let room = overlaps(self.layers)
            .map(|(layer, overlap)| layer.rows / (2 * overlap).max(layer.slots(last) / 2).max(1));
        let each = if threads == 1 { 1 } else { (room.min().unwrap_or(1) / threads).clamp(1, 8) };
        let share = last.rows.div_ceil(threads * each);
        let tasks = out.chunks_mut(share * last.row_len).enumerate();
        // A thread's tasks mostly follow each other. Then each goes on with what the one before left in the rings.
        cpu.threads.for_each_with(tasks, |kept: &mut Option<(usize, Vec<Ring>)>, (task, out)| {
            let (next, rings) = kept.get_or_insert_with(|| (task, self.rings()));
            if std::mem::replace(next, task + 1) != task {
                rings.iter_mut().for_each(|ring| ring.held = 0..0);
            }
            self.fill(rings, task * share, out);
        });
    }

    fn rings(&self) -> Vec<Ring> {
        let ring = |pair: &[Footprint]| Ring {
            values: Scratch::new(pair[0].slots(&pair[1]) * pair[0].row_len),
            held: 0..0,
        };
        self.layers.windows(2).map(ring).collect()
    }

    /// Computes rows of the layer that reads the last of the rings.
    fn fill(&self, rings: &mut [Ring], mut row: usize, mut out: &mut [f32]) {
        let (layer, fill) = (&self.layers[rings.len()], &self.fills[rings.len()]);
        let Some((Ring { values, held }, earlier)) = rings.split_last_mut() else {
            return fill(Lines::whole(self.input), row, out);
        };
        let line_len = self.layers[earlier.len()].row_len;
        let (slots, end) = (values.len() / line_len, row + out.len() / layer.row_len);
        while row < end {
            let first_line = layer.lines_of(row).start;
            let fitting = (row..end).take_while(|&row| layer.lines_of(row).end <= first_line + slots).count();
            let count = (end - row).div_ceil((end - row).div_ceil(fitting));
            if first_line >= held.end {
                *held = first_line..first_line;
            }
            let end_line = layer.lines_of(row + count - 1).end;
            while held.end < end_line {
                let slot = held.len() % slots;
                let lines = (end_line - held.end).min(slots - slot);
                self.fill(earlier, held.end, &mut values[slot * line_len..][..lines * line_len]);
                held.end += lines;
            }
            let rows = out.split_off_mut(..count * layer.row_len).expect("counted from its length");
            fill(Lines { values, origin: held.start * line_len }, row, rows);
            row += count;
        }
    }
}
