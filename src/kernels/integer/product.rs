//! Cuts integer products into tasks, and each of those into bands of rows that pass over its panels.

use fearless_simd::Level;
use ndarray::{ArrayViewMut2, Axis};

use super::ending::{Ending, Sums};
use super::quads::Quads;
use super::rows::{self, ByteRows, OVERRUN};
use super::tile::{Band, Multiplier};
use crate::kernels::layout::Layout;
use crate::kernels::scratch::Scratch;
use crate::kernels::{Cpu, pieces, rows_of};
use crate::parallel::Threads;

/// A multiple of the height of every tile in vector registers.
const MIN_BAND_ROWS: usize = 24;
const MAX_BAND_ROWS: usize = 8 * MIN_BAND_ROWS;
/// A band's rows and outputs stay in L1. The taller it is, the less each panel's setting up counts.
const BAND_BYTES: usize = 24 << 10;
/// Each task gathers its own rows, which takes about as long as multiplying them by four columns.
const MIN_STRIP_COLUMNS: usize = 96;
/// So many are cut into tasks at a time, which bounds the list of those.
const MAX_BATCHES: usize = 1024;

pub struct Product<'a> {
    pub rows: ByteRows<'a>,
    pub quads: Quads,
    pub packed: &'a [i32],
    /// For each channel, with [`OVERHANG`](crate::kernels::epilogue::OVERHANG). Empty if all are zero.
    pub right_zeros: &'a [i32],
    /// Each has its own matrix, and its own share of the channels on both sides.
    pub groups: usize,
    pub rows_per_batch: usize,
    /// Which matrix of each side goes into each product of a batch.
    pub batches: Option<&'a [Layout; 2]>,
    pub ending: &'a Ending<'a>,
}

/// The part of the output that one task fills.
struct Share<'a> {
    /// The first row of the output.
    top: usize,
    group: usize,
    /// The first column in the group.
    left: usize,
    out: ArrayViewMut2<'a, u8>,
}

impl Product<'_> {
    /// `out` is the bytes of whatever the ending gives.
    pub fn run(&self, cpu: &Cpu, out: &mut [u8]) {
        let batch_bytes = self.rows_per_batch * self.groups * self.quads.columns * self.ending.element_size();
        for (first, out) in (0..).step_by(MAX_BATCHES).zip(out.chunks_mut(MAX_BATCHES * batch_bytes)) {
            self.run_batches(cpu, first, out);
        }
    }

    fn run_batches(&self, cpu: &Cpu, first_batch: usize, out: &mut [u8]) {
        let (Quads { depth, columns, .. }, size) = (self.quads, self.ending.element_size());
        let row_bytes = self.groups * columns * size;
        // With few rows, fetching the weights takes longer than multiplying.
        let cost_of_8 = depth / 4 * (1 + 3 / self.rows_per_batch) + self.ending.cost();
        let tasks = cpu.threads.task_count((out.len() / size / 8).saturating_mul(cost_of_8));
        let batches = out.len() / row_bytes / self.rows_per_batch;
        let [bands, strips] = self.share_counts(cpu, tasks.div_ceil(batches * self.groups));

        let mut matrix =
            ArrayViewMut2::from_shape((out.len() / row_bytes, row_bytes), out).expect("whole rows");
        let (mut shares, tile_rows) = (Vec::new(), cpu.dots.traits().tile_rows);
        for (batch, out) in (first_batch..).zip(matrix.axis_chunks_iter_mut(Axis(0), self.rows_per_batch)) {
            for (top, out) in pieces(out, Axis(0), tile_rows, bands) {
                for (start, out) in pieces(out, Axis(1), columns * size, self.groups) {
                    let (top, group) = (batch * self.rows_per_batch + top, start / (columns * size));
                    let strips = pieces(out, Axis(1), self.quads.width() * size, strips);
                    shares.extend(strips.map(|(start, out)| Share { top, group, left: start / size, out }));
                }
            }
        }
        let team = if tasks > 1 { &cpu.threads } else { &Threads::SERIAL };
        team.for_each(shares.into_iter(), |share| self.fill(cpu, share));
    }

    /// Into how many bands of rows and strips of columns to cut one product, for about `count` shares.
    fn share_counts(&self, cpu: &Cpu, count: usize) -> [usize; 2] {
        let (Quads { depth, columns, .. }, rows) = (self.quads, self.rows_per_batch);
        let at_most = |worthwhile: usize| count.min(worthwhile.max(1).next_multiple_of(cpu.threads.count()));
        // Threads divide the rows, as the ops before and after do, unless the weights dwarf the rest.
        let others = rows * (depth + columns * self.ending.element_size());
        if depth * columns / 2 > others || rows < 2 * cpu.dots.traits().tile_rows {
            return [1, at_most(columns / MIN_STRIP_COLUMNS)];
        }
        // All the groups should pass over some pixels while those are in cache.
        let fewest = if self.groups > 1 { rows.div_ceil(4 * MIN_BAND_ROWS) } else { 1 };
        [at_most(rows / self.band_rows().min(2 * MIN_BAND_ROWS)).max(fewest), 1]
    }

    fn band_rows(&self) -> usize {
        let row_bytes = self.quads.depth + self.quads.columns * self.ending.element_size();
        (BAND_BYTES / row_bytes).clamp(1, MAX_BAND_ROWS).next_multiple_of(MIN_BAND_ROWS)
    }

    fn fill(&self, cpu: &Cpu, Share { top, group, left, out }: Share) {
        let (rows, tile_rows) = (out.nrows(), cpu.dots.traits().tile_rows);
        let bands = (rows / self.band_rows()).max(1);
        let height = (rows.div_ceil(tile_rows).div_ceil(bands) * tile_rows).min(rows);
        let mut gathered = Scratch::new(height * 4 * self.quads.steps() + OVERRUN);
        let mut sums = Scratch::new(height * self.quads.width());
        for (done, out) in pieces(out, Axis(0), tile_rows, bands) {
            self.fill_band(cpu, Share { top: top + done, group, left, out }, &mut gathered, &mut sums);
        }
    }

    fn fill_band(&self, cpu: &Cpu, share: Share, gathered: &mut [u8], sums: &mut [i32]) {
        let Share { top, group, left, mut out } = share;
        let (&Self { quads, rows_per_batch, ending, .. }, width) = (self, self.quads.width());
        let [left_matrix, right_matrix] = self
            .batches
            .map_or([0; 2], |sides| sides.each_ref().map(|side| side.position(top / rows_per_batch)));
        let first_panel = (right_matrix * self.groups + group) * quads.panel_count() + left / width;
        let first_channel = group * quads.columns + left;

        let is_signed = cpu.dots.traits().is_left_signed;
        let zero = self.rows.zero + 128 * (i32::from(self.rows.is_signed) - i32::from(is_signed));
        let first_row = left_matrix * rows_per_batch + top % rows_per_batch;
        let bytes = self.left_rows(cpu, first_row..first_row + out.nrows(), group, gathered);
        let band = Band { quads: bytes.as_chunks().0, steps: quads.steps(), rows: out.nrows() };
        let row_sums = (!self.right_zeros.is_empty() && quads.depth > 0)
            .then(|| rows::centred_sums(cpu.level, bytes, [quads.depth, 4 * band.steps], is_signed, zero));

        let count = out.ncols() / ending.element_size();
        let mut lines = rows_of(&mut out);
        let mut multiplier = Multiplier::new(cpu.dots, band);
        for (number, column) in (first_panel..).zip((0..count).step_by(width)) {
            let (panel, channel) = (quads.panel(self.packed, number), first_channel + column);
            multiplier.multiply(band, &panel, sums);
            let per_column = (panel.column_sums, zero);
            let per_row = row_sums.as_deref().map(|row_sums| (&self.right_zeros[channel..], row_sums));
            let sums = Sums { values: sums, channel, per_column, per_row };
            ending.finish_panel(cpu.level, &sums, column, &mut lines);
        }
        self.finish(cpu.level, top, first_channel, out);
    }

    /// The rows as the kernel reads them: padded to whole quads, and with the sign that it wants.
    fn left_rows<'s>(
        &'s self,
        cpu: &Cpu,
        numbers: std::ops::Range<usize>,
        group: usize,
        gathered: &'s mut [u8],
    ) -> &'s [u8] {
        let (rows, stride) = (&self.rows, 4 * self.quads.steps());
        let len = numbers.len() * stride;
        let is_in_place = rows.window.is_pointwise() && self.groups == 1 && stride == rows.channels;
        let in_place = (is_in_place || len == 0).then(|| &rows.values[numbers.start * stride..][..len]);
        if in_place.is_none() {
            let used = rows.channels / self.groups;
            rows.gather(numbers.start, [group * used, used], stride, &mut gathered[..len + OVERRUN]);
        }
        if rows.is_signed == cpu.dots.traits().is_left_signed {
            return in_place.unwrap_or(&gathered[..len]);
        }
        rows::flip_signs(cpu.level, in_place, &mut gathered[..len]);
        &gathered[..len]
    }

    fn finish(&self, level: Level, top: usize, first_channel: usize, mut out: ArrayViewMut2<u8>) {
        let start = |row: usize| row * self.groups * self.quads.columns + first_channel;
        if !self.ending.has_later_steps() {
            return;
        }
        if let Some(whole_rows) = out.as_slice_mut() {
            return self.ending.finish_stretch(level, start(top), whole_rows);
        }
        for (row, values) in (top..).zip(rows_of(&mut out)) {
            self.ending.finish_stretch(level, start(row), values);
        }
    }
}
