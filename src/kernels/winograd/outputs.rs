//! The last phase: a block's products with one panel are transformed into outputs.

use fearless_simd::prelude::*;

use super::plan::VECTORS;
use super::tiles::Tile;
use super::{Convolution, transforms};
use crate::kernels::{load, prefetch, store_clipped};

impl Convolution<'_> {
    /// `columns` are the first of the tiles' outputs and the first of the panel. Returns whether all sums were finite.
    #[inline(always)]
    pub(super) fn transform_outputs<S: Simd>(
        &self,
        simd: S,
        products: &[f32],
        columns: [usize; 2],
        tiles: &mut [Tile],
    ) -> bool {
        let finish = match (self.plan.tile, self.plan.step) {
            ([4, 4], _) => Self::finish::<S, 4, 2, 4, 2>,
            (_, [4, 4]) => Self::finish::<S, 6, 4, 6, 4>,
            (_, [2, 2]) => Self::finish::<S, 6, 2, 6, 2>,
            (_, [1, 2]) => Self::finish::<S, 1, 1, 8, 2>,
            (_, [1, 5]) => Self::finish::<S, 1, 1, 8, 5>,
            _ => Self::finish::<S, 8, 2, 1, 1>,
        };
        finish(self, simd, products, columns, tiles)
    }

    /// Tiles of `TY` by `TX` products give `MY` by `MX` outputs.
    #[inline(never)]
    fn finish<S: Simd, const TY: usize, const MY: usize, const TX: usize, const MX: usize>(
        &self,
        simd: S,
        products: &[f32],
        [first, left]: [usize; 2],
        tiles: &mut [Tile],
    ) -> bool {
        let next_tile = MX * self.plan.columns;
        simd.vectorize(
            #[inline(always)]
            || {
                let (lanes, width) = (S::f32s::LEN, VECTORS * S::f32s::LEN);
                let zero = S::f32s::splat(simd, 0.0);
                // Times zero, only a finite number gives zero.
                let mut probe = zero;
                for (tile, products) in tiles.iter_mut().zip(products.chunks_exact(self.plan.tile_products()))
                {
                    for column in (left..self.plan.columns.min(left + width)).step_by(lanes) {
                        let products = &products[column - left..][..(TY * TX - 1) * width + lanes];
                        let mut down = [[zero; TX]; MY];
                        unrolled!(x < TX => {
                            let mut values = [zero; TY];
                            unrolled!(y < TY => { values[y] = load(simd, products, (y * TX + x) * width) });
                            let values = transforms::output::<S, TY, MY>(values);
                            unrolled!(y < MY => { down[y][x] = values[y] });
                        });
                        unrolled!(y < MY => {
                            let mut sums = transforms::output::<S, TX, MX>(down[y]);
                            let mut total = sums[0];
                            for &sum in &sums[1..] {
                                total += sum;
                            }
                            probe = total.mul_add(zero, probe);
                            self.epilogue.on_vectors(simd, column, &mut sums);
                            unrolled!(x < MX => {
                                let out = &mut *tile.outputs[y * MX + x];
                                prefetch(simd.level(), out.as_ptr().wrapping_add(column - first + next_tile));
                                store_clipped::<S>(sums[x], out, column - first);
                            });
                        });
                    }
                }
                probe.reduce_sum() == 0.0
            },
        )
    }
}
