//! The elementwise steps that follow a convolution or a product, split by where they can run.

use fearless_simd::prelude::*;

use super::load;
use super::math::{Binary, clamp, clamp_vector};
use super::program::{Operand, Step};

/// A vector may start at the last channel of the widest panel.
pub const OVERHANG: usize = 64;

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
                    Operand::Periodic(pattern) => pattern.repeated(channels + OVERHANG),
                    Operand::Scalar(scalar) => vec![*scalar; channels + OVERHANG],
                    _ => unreachable!("no other operand is per channel"),
                }
            }
            _ => Vec::new(),
        };
        let (scale, shift) = (take(Binary::Mul), take(Binary::Add));
        let mut range: Option<[f32; 2]> = None;
        // Only two negative zeros add up to one.
        let is_signed_zero = |value: &f32| value.to_bits() == (-0f32).to_bits();
        while let [step, rest @ ..] = steps {
            let has_signed_zero =
                || shift.is_empty() || shift.iter().chain(range.iter().flatten()).any(is_signed_zero);
            let Some(next) = as_clamp(step, has_signed_zero) else { break };
            range = Some(range.map_or(next, |range| range.map(|bound| clamp(bound, next))));
            steps = rest;
        }
        Self { scale, shift, range, rest: steps }
    }

    /// The residual that the other steps start with, and the steps after it.
    pub fn split_residual(&self) -> (Option<Residual<'a>>, &'a [Step<'a>]) {
        let [Step::Binary { op: Binary::Add, other: Operand::Dense(values), .. }, rest @ ..] = self.rest
        else {
            return (None, self.rest);
        };
        let (range, rest) = match rest {
            [Step::Clamp(range), rest @ ..] => (*range, rest),
            _ => ([f32::NEG_INFINITY, f32::INFINITY], rest),
        };
        (Some(Residual { values, range }), rest)
    }

    /// The factors, if all that it does is to multiply by at most a half.
    pub fn as_shrinking(&self) -> Option<&[f32]> {
        let is_bare = self.shift.is_empty() && self.range.is_none() && self.rest.is_empty();
        let shrinks =
            self.scale.iter().fold(!self.scale.is_empty(), |all, factor| all & (factor.abs() <= 0.5));
        (is_bare && shrinks).then_some(&self.scale)
    }

    /// Finishes `PIXELS` runs of `VECTORS` vectors, which all start at `channel`.
    #[inline(always)]
    pub fn in_registers<S: Simd, const PIXELS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        channel: usize,
        sums: &mut [[S::f32s; VECTORS]; PIXELS],
    ) {
        let lanes = S::f32s::LEN;
        if let Some(scale) = self.scale.get(channel..channel + VECTORS * lanes) {
            for pixel in &mut *sums {
                for (vector, sum) in pixel.iter_mut().enumerate() {
                    *sum *= load(simd, scale, vector * lanes);
                }
            }
        }
        if let Some(shift) = self.shift.get(channel..channel + VECTORS * lanes) {
            for pixel in &mut *sums {
                for (vector, sum) in pixel.iter_mut().enumerate() {
                    *sum += load(simd, shift, vector * lanes);
                }
            }
        }
        if let Some([low, high]) = self.range {
            let (low, high) = (S::f32s::splat(simd, low), S::f32s::splat(simd, high));
            for sum in sums.as_flattened_mut() {
                *sum = clamp_vector::<S>(*sum, low, high);
            }
        }
    }

    /// [`Self::in_registers`] for a long series of single vectors, without its branches.
    #[inline(always)]
    pub fn for_vector<S: Simd>(&self, simd: S, channel: usize) -> Finish<S> {
        // These stand-ins change no bit. Adding a positive zero would, to a negative one.
        let [low, high] = self.range.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        Finish {
            scale: if self.scale.is_empty() {
                S::f32s::splat(simd, 1.0)
            } else {
                load(simd, &self.scale, channel)
            },
            shift: if self.shift.is_empty() {
                S::f32s::splat(simd, -0.0)
            } else {
                load(simd, &self.shift, channel)
            },
            range: [S::f32s::splat(simd, low), S::f32s::splat(simd, high)],
        }
    }

    /// [`Self::in_registers`] for one vector of each pixel.
    #[inline(always)]
    pub fn on_vectors<S: Simd, const PIXELS: usize>(
        &self,
        simd: S,
        channel: usize,
        sums: &mut [S::f32s; PIXELS],
    ) {
        let pixels = sums.as_chunks_mut().0.try_into().expect("as many as there are sums");
        self.in_registers::<S, PIXELS, 1>(simd, channel, pixels);
    }
}

/// A maximum or minimum with a number is a clamp, except that of two zeros they keep different ones.
fn as_clamp(step: &Step, has_signed_zero: impl Fn() -> bool) -> Option<[f32; 2]> {
    let (op, bound) = match *step {
        Step::Clamp(range) => return Some(range),
        Step::Binary { op, other: Operand::Scalar(bound), .. } if !bound.is_nan() => (op, bound),
        _ => return None,
    };
    match op {
        _ if bound == 0.0 && (bound.is_sign_negative() || has_signed_zero()) => None,
        Binary::Maximum => Some([bound, f32::INFINITY]),
        Binary::Minimum => Some([f32::NEG_INFINITY, bound]),
        _ => None,
    }
}

/// Values that are added to the output, as a skip connection does, and the clamp after that.
#[derive(Clone, Copy)]
pub struct Residual<'a> {
    pub values: &'a [f32],
    range: [f32; 2],
}

impl Residual<'_> {
    #[inline(always)]
    pub fn from(self, start: usize) -> Self {
        Self { values: &self.values[start..], ..self }
    }

    #[inline(always)]
    pub fn add_to_vectors<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        at: usize,
        sums: &mut [S::f32s; VECTORS],
    ) {
        let (low, high) = (S::f32s::splat(simd, self.range[0]), S::f32s::splat(simd, self.range[1]));
        let values = &self.values[at..][..VECTORS * S::f32s::LEN];
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = clamp_vector::<S>(*sum + load(simd, values, vector * S::f32s::LEN), low, high);
        }
    }

    pub fn add_to(&self, at: usize, sums: &mut [f32]) {
        sums.iter_mut()
            .zip(&self.values[at..])
            .for_each(|(sum, value)| *sum = clamp(*sum + value, self.range));
    }
}

pub struct Finish<S: Simd> {
    scale: S::f32s,
    shift: S::f32s,
    range: [S::f32s; 2],
}

impl<S: Simd> Finish<S> {
    #[inline(always)]
    pub fn apply(&self, sum: S::f32s) -> S::f32s {
        clamp_vector::<S>(sum * self.scale + self.shift, self.range[0], self.range[1])
    }
}
