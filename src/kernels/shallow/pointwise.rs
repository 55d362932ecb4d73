//! A dense left side with few columns, as in the first pointwise layers of a mobile model.

use fearless_simd::{Level, dispatch, prelude::*};

use super::{SHORT, TALL, Tile, tile_rows};
use crate::kernels::Cpu;
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::{Dense, EPILOGUE_SPAN, Panels, Product, block_bytes};
use crate::kernels::machine::has_32_registers;
use crate::kernels::panels::Packed;
use crate::kernels::program;

/// Each has its own copy of the loop. Beyond them, the general kernel's prefetching is worth more.
const DEPTHS: [usize; 6] = [8, 16, 24, 32, 40, 48];

pub struct Pointwise<'a> {
    pub values: &'a [f32],
    pub panels: Panels,
    pub packed: &'a [f32],
    pub epilogue: &'a Epilogue<'a>,
    /// Where in its tensor the output starts, for the epilogue.
    pub start: usize,
}

impl Pointwise<'_> {
    pub fn suits(panels: Panels, rows: usize) -> bool {
        DEPTHS.contains(&panels.depth) && rows >= 4 * TALL && 4 * panels.packed_len() <= block_bytes()
    }

    pub fn run(&self, cpu: &Cpu, out: &mut [f32]) {
        let (&Self { panels, epilogue, .. }, rows) = (self, tile_rows(self.panels));
        let tile_len = rows * panels.columns;
        let cost = panels.cost(rows) + program::cost(epilogue.rest) * tile_len / 8;
        cpu.threads.for_rows(out, tile_len, cost, |tile, out| {
            let (tiles, rest) = out.split_at_mut(out.len() - out.len() % tile_len);
            self.fill_tiles(cpu.level, tile * rows, tiles);

            let top = tile * rows + tiles.len() / panels.columns;
            let (values, start) = (&self.values[top * panels.depth..], self.start + top * panels.columns);
            let (rows, packed) = (&Dense { values, depth: panels.depth }, Packed::Floats(self.packed));
            Product { rows, panels, packed, epilogue, start }.run(&cpu.serial(), rest);
        });
    }

    fn fill_tiles(&self, level: Level, top: usize, out: &mut [f32]) {
        dispatch!(level, simd => match self.panels.depth {
            8 => self.with_depth::<_, 8>(simd, top, out),
            16 => self.with_depth::<_, 16>(simd, top, out),
            24 => self.with_depth::<_, 24>(simd, top, out),
            32 => self.with_depth::<_, 32>(simd, top, out),
            40 => self.with_depth::<_, 40>(simd, top, out),
            _ => self.with_depth::<_, 48>(simd, top, out),
        });
    }

    #[inline(always)]
    fn with_depth<S: Simd, const DEPTH: usize>(&self, simd: S, top: usize, out: &mut [f32]) {
        match self.panels.vectors {
            1 => self.tiles::<S, DEPTH, TALL, 1>(simd, top, out),
            _ if const { has_32_registers::<S>() } => self.tiles::<S, DEPTH, TALL, 2>(simd, top, out),
            _ => self.tiles::<S, DEPTH, SHORT, 2>(simd, top, out),
        }
    }

    #[inline(never)]
    fn tiles<S: Simd, const DEPTH: usize, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        top: usize,
        out: &mut [f32],
    ) {
        let &Self { panels, packed, epilogue, .. } = self;
        let (tile, start) = (Tile { panels, packed, epilogue }, self.start + top * panels.columns);
        let (residual, steps) = epilogue.split_residual();
        simd.vectorize(
            #[inline(always)]
            || {
                let (mut done, mut finished) = (0, 0);
                for values in self.values[top * DEPTH..].chunks_exact(ROWS * DEPTH) {
                    if done == out.len() {
                        break;
                    }
                    let residual = residual.map(|all| all.from(start + done));
                    tile.fill::<S, DEPTH, DEPTH, ROWS, VECTORS>(
                        simd,
                        values,
                        &[0],
                        residual,
                        &mut out[done..],
                    );
                    done += ROWS * panels.columns;
                    if done == out.len() || done - finished >= EPILOGUE_SPAN {
                        program::apply(simd.level(), steps, start + finished, &mut out[finished..done]);
                        finished = done;
                    }
                }
            },
        );
    }
}
