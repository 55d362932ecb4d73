//! The elementwise steps that follow a convolution or a product, split by where they can run.

use fearless_simd::prelude::*;

use super::load;
use super::math::{Binary, clamp, clamp_vector};
use super::program::{Operand, Step};

/// A vector may start at the last channel of the widest panel.
const OVERHANG: usize = 64;

/// A per-channel scale, a shift and a clamp, which are applied in registers, and then the other steps.
pub struct Epilogue<'a> {
    /// Empty if there is none.
    scale: Vec<f32>,
    shift: Vec<f32>,
    range: Option<[f32; 2]>,
    pub rest: &'a [Step<'a>],
}

impl<'a> Epilogue<'a> {
    pub fn new(mut steps: &'a [Step<'a>], channels: usize) -> Self {
        let mut take = |wanted: Binary| match steps {
            [Step::Binary { op, other, .. }, rest @ ..]
                if *op == wanted && other.is_per_channel(channels) =>
            {
                steps = rest;
                match other {
                    Operand::Periodic { unrolled, .. } => unrolled[..channels + OVERHANG].to_vec(),
                    Operand::Scalar(scalar) => vec![*scalar; channels + OVERHANG],
                    _ => unreachable!("no other operand is per channel"),
                }
            }
            _ => Vec::new(),
        };
        let (scale, shift) = (take(Binary::Mul), take(Binary::Add));
        let mut range: Option<[f32; 2]> = None;
        while let [Step::Clamp(next), rest @ ..] = steps {
            range = Some(range.map_or(*next, |range| range.map(|bound| clamp(bound, *next))));
            steps = rest;
        }
        Self { scale, shift, range, rest: steps }
    }

    /// Finishes vectors that all start at `channel`.
    #[inline(always)]
    pub fn in_registers<S: Simd, const N: usize>(&self, simd: S, channel: usize, sums: &mut [S::f32s; N]) {
        if !self.scale.is_empty() {
            let scale = load(simd, &self.scale, channel);
            for sum in &mut *sums {
                *sum *= scale;
            }
        }
        if !self.shift.is_empty() {
            let shift = load(simd, &self.shift, channel);
            for sum in &mut *sums {
                *sum += shift;
            }
        }
        if let Some([low, high]) = self.range {
            let (low, high) = (S::f32s::splat(simd, low), S::f32s::splat(simd, high));
            for sum in sums {
                *sum = clamp_vector::<S>(*sum, low, high);
            }
        }
    }
}
