//! Random sliding windows, their naive geometry, and the pools.

use fastrand::Rng;

use super::convolution::square_geometry;
use super::{AWKWARD, Array, for_coordinates, for_each_case, pick};
use crate::kernels::pool::Pooling;
use crate::ops::Context;
use crate::ops::pool::{pool, pool_grad};
use crate::ops::window::{Rounding, Sliding};
use crate::tensor::Tensor;

pub struct Geometry {
    pub batch: usize,
    pub input: Vec<usize>,
    pub sizes: Vec<usize>,
    pub sliding: Sliding,
}

impl Geometry {
    pub fn random(rng: &mut Rng, axes: usize) -> Self {
        let choices: &[usize] = if axes == 3 { &[1, 2, 3] } else { &[1, 2, 3, 3, 3, 5, 5, 7] };
        let sizes: Vec<_> = (0..axes).map(|_| pick(rng, choices)).collect();
        let dilations: Vec<_> = (0..axes).map(|_| pick(rng, &[1, 1, 1, 2])).collect();
        let extra = |rng: &mut Rng| if axes == 3 { rng.usize(..4) } else { pick(rng, &[0, 1, 3, 8, 15, 17]) };
        let input = sizes.iter().zip(&dilations).map(|(size, by)| (size - 1) * by + 1 + extra(rng)).collect();
        let padding =
            rng.bool().then(|| sizes.iter().map(|&size| [rng.usize(..size), rng.usize(..size)]).collect());
        let strides = (0..axes).map(|_| pick(rng, &[1, 1, 2, 2, 3])).collect();
        let sliding = Sliding { strides, dilations: dilations.into(), padding, rounding: Rounding::Floor };
        Self { batch: rng.usize(1..3), input, sizes, sliding }
    }

    /// The number of outputs along an axis, and the padding before it.
    fn axis(&self, axis: usize) -> (usize, usize) {
        let (input, stride) = (self.input[axis], self.sliding.strides[axis]);
        let span = (self.sizes[axis] - 1) * self.sliding.dilations[axis] + 1;
        match &self.sliding.padding {
            Some(padding) => {
                ((input + padding[axis][0] + padding[axis][1] - span) / stride + 1, padding[axis][0])
            }
            None => {
                let output = input.div_ceil(stride);
                (output, ((output - 1) * stride + span).saturating_sub(input) / 2)
            }
        }
    }

    pub fn input_shape(&self, channels: usize) -> Vec<usize> {
        [&[self.batch], &self.input[..], &[channels]].concat()
    }

    pub fn output_shape(&self, channels: usize) -> Vec<usize> {
        [self.batch]
            .into_iter()
            .chain((0..self.input.len()).map(|axis| self.axis(axis).0))
            .chain([channels])
            .collect()
    }

    /// Visits each tap of the output at `out`, with the pixel under it (image first) unless that is padding.
    pub fn for_taps(&self, out: &[usize], mut visit: impl FnMut(&[usize], Option<&[usize]>)) {
        let mut pixel = out[..=self.input.len()].to_vec();
        for_coordinates(&self.sizes, |tap| {
            for axis in 0..tap.len() {
                let padded =
                    out[axis + 1] * self.sliding.strides[axis] + tap[axis] * self.sliding.dilations[axis];
                pixel[axis + 1] = padded.wrapping_sub(self.axis(axis).1);
            }
            visit(tap, pixel[1..].iter().zip(&self.input).all(|(at, size)| at < size).then_some(&pixel));
        });
    }

    /// The coordinates of the inputs in the window of the output at `out`.
    fn members(&self, out: &[usize]) -> Vec<Vec<usize>> {
        let mut members = Vec::new();
        self.for_taps(out, |_, pixel| {
            members.extend(pixel.map(|pixel| [pixel, &out[pixel.len()..]].concat()))
        });
        members
    }
}

fn pool_of(cx: &dyn Context, rng: &mut Rng, geometry: &Geometry, channels: usize) -> (Tensor, Array) {
    let kind = pick(rng, &[Pooling::Max, Pooling::Average]);
    let x = Array::random(rng, &geometry.input_shape(channels));
    let expected = Array::from_fn(&geometry.output_shape(channels), |out| {
        let values: Vec<_> = geometry.members(out).iter().map(|at| x.at(at)).collect();
        match kind {
            Pooling::Max => values.into_iter().fold(f64::NEG_INFINITY, f64::max),
            Pooling::Average => values.iter().sum::<f64>() / values.len().max(1) as f64,
        }
    });
    (pool(cx, kind, &x.tensor(cx), &geometry.sizes, &geometry.sliding).unwrap(), expected)
}

#[test]
fn pools() {
    for_each_case(60, |cx, rng| {
        let (axes, channels) = (pick(rng, &[2, 2, 3]), pick(rng, &AWKWARD));
        let geometry = Geometry::random(rng, axes);
        pool_of(cx, rng, &geometry, channels)
    });
}

/// A window of 3 by 3 has four taps in a padded corner.
#[test]
fn pools_of_four_taps() {
    for_each_case(24, |cx, rng| {
        let (size, stride, channels) = (pick(rng, &[2, 2, 3]), rng.usize(1..=3), pick(rng, &[8, 16, 48]));
        let geometry = square_geometry(rng, size, stride);
        pool_of(cx, rng, &geometry, channels)
    });
}

#[test]
fn pool_gradients() {
    for_each_case(30, |cx, rng| {
        let (mut geometry, kind) = (Geometry::random(rng, 2), pick(rng, &[Pooling::Max, Pooling::Average]));
        geometry.sliding.padding = None;
        let channels = pick(rng, &AWKWARD);
        let x = Array::finite(rng, &geometry.input_shape(channels));
        let dy = Array::random(rng, &geometry.output_shape(channels));
        let mut expected = Array::from_fn(&x.shape, |_| 0.0).within_sum_of(49);
        for_coordinates(&dy.shape, |out| {
            let mut members = geometry.members(out);
            if kind == Pooling::Max {
                members.sort_by(|a, b| x.at(b).total_cmp(&x.at(a)));
                members.truncate(1);
            }
            members.iter().for_each(|at| expected.add_at(at, dy.at(out) / members.len() as f64));
        });
        (
            pool_grad(cx, kind, &x.tensor(cx), &dy.tensor(cx), &geometry.sizes, &geometry.sliding).unwrap(),
            expected,
        )
    });
}
