//! Convolution in groups of a few channels.
//!
//! Finding a tile's rows takes longer than multiplying them by one such group, so all the groups share that.

use fearless_simd::{Level, dispatch, prelude::*};

use super::ahead::Ahead;
use super::epilogue::Epilogue;
use super::gemm::{MAX_TILE_ROWS, MAX_WIDTH, Manner, Reader, Rows, Shape, Stretch, zeros};
use super::machine::has_32_registers;
use super::panels::Panels;
use super::patches::Patches;
use super::store_all;

/// A deeper group is a product of its own.
pub const MAX_DEPTH: usize = 512;

pub struct Grouped<'a> {
    /// Of all the channels.
    pub patches: &'a Patches<'a>,
    pub groups: usize,
    /// The input channels of one group.
    pub used: usize,
    /// Of one group.
    pub panels: Panels,
    pub packed: &'a [f32],
    /// It must be one that runs in registers.
    pub epilogue: &'a Epilogue<'a>,
}

impl Grouped<'_> {
    /// Fills whole pixels from number `first` on, on this thread.
    pub fn run(&self, level: Level, first: usize, out: &mut [f32]) {
        let tile_rows = Shape::new(self.panels, self.panels.width()).rows;
        let row_len = self.groups * self.panels.columns;
        let mut runs = Vec::new();
        for (top, out) in (first..).step_by(tile_rows).zip(out.chunks_mut(tile_rows * row_len)) {
            runs.clear();
            self.patches.runs(top, out.len() / row_len, &mut runs);
            dispatch!(level, simd => self.any_tile(simd, &runs, out));
        }
    }

    #[inline(always)]
    fn any_tile<S: Simd>(&self, simd: S, runs: &[Stretch], out: &mut [f32]) {
        match self.panels.vectors {
            1 => self.tile::<S, 8, 1>(simd, runs, out),
            _ if const { has_32_registers::<S>() } => self.tile::<S, 8, 2>(simd, runs, out),
            _ => self.tile::<S, 6, 2>(simd, runs, out),
        }
    }

    #[inline(never)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        runs: &[Stretch],
        out: &mut [f32],
    ) {
        let &Self { groups, used, panels: Panels { columns, .. }, .. } = self;
        let (row_len, channels) = (groups * columns, groups * used);
        simd.vectorize(
            #[inline(always)]
            || {
                let ahead = Ahead::nothing(self.packed);
                let mut reader = Reader::<VECTORS>::new(self.packed, 0, ahead);
                for group in 0..groups {
                    for left in (0..columns).step_by(VECTORS * S::f32s::LEN) {
                        let mut sums = zeros::<S, ROWS, VECTORS>(simd);
                        for run in runs {
                            // A run holds one pixel of each row's window, or several.
                            let mut start = group * used;
                            while start < run[0].len() {
                                let mut part = [&run[0][start..][..used]; MAX_TILE_ROWS];
                                for (part, whole) in part[..ROWS].iter_mut().zip(run) {
                                    *part = &whole[start..start + used];
                                }
                                reader.add_run(simd, &part, Manner::Plain, &mut sums);
                                start += channels;
                            }
                        }
                        let channel = group * columns + left;
                        self.epilogue.in_registers(simd, channel, &mut sums);
                        unrolled!(row < ROWS => {
                            if let Some(out) = out.get_mut(row * row_len + channel..(row + 1) * row_len) {
                                store_some::<S, VECTORS>(sums[row], out);
                            }
                        });
                    }
                }
            },
        );
    }
}

/// A panel that is not full spills into the next group, which is written later.
#[inline(always)]
fn store_some<S: Simd, const VECTORS: usize>(sums: [S::f32s; VECTORS], out: &mut [f32]) {
    if out.len() >= VECTORS * S::f32s::LEN {
        return store_all::<S, VECTORS>(sums, out);
    }
    let mut staged = [0.0; MAX_WIDTH];
    store_all::<S, VECTORS>(sums, &mut staged);
    out.copy_from_slice(&staged[..out.len()]);
}
