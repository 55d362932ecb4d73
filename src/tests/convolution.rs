use fastrand::Rng;

use super::products::with_epilogue;
use super::windows::Geometry;
use super::{AWKWARD, Array, for_coordinates, for_each_case, for_each_case_on_engine, pick};
use crate::kernels::stream::RING_BYTES;
use crate::ops::Context;
use crate::ops::conv::conv;
use crate::ops::conv_grad::{conv_filter_grad, conv_input_grad};
use crate::ops::depthwise::{depthwise, depthwise_filter_grad, depthwise_input_grad};
use crate::ops::grouped_conv::grouped_conv;
use crate::ops::window::{Rounding, Sliding};
use crate::tensor::Tensor;

pub struct Problem {
    pub geometry: Geometry,
    is_depthwise: bool,
    pub x: Array,
    pub filter: Array,
}

impl Problem {
    pub fn new(
        rng: &mut Rng,
        geometry: Geometry,
        is_depthwise: bool,
        [channels, columns]: [usize; 2],
    ) -> Self {
        let x = Array::random(rng, &geometry.input_shape(channels));
        let filter = Array::finite(rng, &[&geometry.sizes[..], &[channels, columns]].concat());
        Self { geometry, is_depthwise, x, filter }
    }

    fn random(rng: &mut Rng, is_depthwise: bool) -> Self {
        let axes = if is_depthwise { 2 } else { pick(rng, &[1, 2, 2, 2, 3]) };
        let geometry = Geometry::random(rng, axes);
        let mut sizes = [
            pick(rng, &AWKWARD),
            if is_depthwise { pick(rng, &[1, 1, 1, 2, 3]) } else { pick(rng, &AWKWARD) },
        ];
        if !is_depthwise && sizes[0] * sizes[1] > 600 {
            sizes[rng.usize(..2)] = 3;
        }
        Self::new(rng, geometry, is_depthwise, sizes)
    }

    fn channels(&self) -> [usize; 2] {
        *self.filter.shape.last_chunk().unwrap()
    }

    fn output_shape(&self) -> Vec<usize> {
        let [channels, columns] = self.channels();
        self.geometry.output_shape(if self.is_depthwise { channels * columns } else { columns })
    }

    /// Visits every product of the convolution with the flat indices of its input, its weight and its output.
    fn for_products(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let ([channels, columns], shape) = (self.channels(), self.output_shape());
        let flat = |at: &[usize], shape: &[usize]| {
            at.iter().zip(shape).fold(0, |index, (at, size)| index * size + at)
        };
        let (depth, pixels) = shape.split_last().unwrap();
        for_coordinates(pixels, |out| {
            self.geometry.for_taps(out, |tap, pixel| {
                let Some(pixel) = pixel else { return };
                let starts = (flat(pixel, &self.x.shape), flat(tap, &self.filter.shape), flat(out, pixels));
                for weight in 0..channels * columns {
                    let out = starts.2 * depth + weight % depth;
                    visit(
                        starts.0 * channels + weight / columns,
                        starts.1 * channels * columns + weight,
                        out,
                    );
                }
            });
        });
    }

    pub fn forward(&self) -> Array {
        let terms = self.filter.values.len() / self.output_shape().last().unwrap();
        let mut y = Array::from_fn(&self.output_shape(), |_| 0.0).within_sum_of(terms);
        self.for_products(|x, weight, out| y.values[out] += self.x.values[x] * self.filter.values[weight]);
        y
    }
}

#[test]
fn convolutions() {
    for is_depthwise in [false, true] {
        for_each_case(70, |cx, rng| {
            let problem = Problem::random(rng, is_depthwise);
            convolve(cx, rng, &problem)
        });
    }
}

pub fn convolve(cx: &dyn Context, rng: &mut Rng, problem: &Problem) -> (Tensor, Array) {
    let op = if problem.is_depthwise { depthwise } else { conv };
    let actual =
        op(cx, &problem.x.tensor(cx), &problem.filter.tensor(cx), &problem.geometry.sliding).unwrap();
    with_epilogue(cx, rng, actual, problem.forward())
}

/// A square window with one stride, on an image of many rows and tiles.
pub fn square_geometry(rng: &mut Rng, size: usize, stride: usize) -> Geometry {
    let padding = rng.bool().then(|| vec![[rng.usize(..size), rng.usize(..size)]; 2]);
    let (strides, dilations) = ([stride; 2][..].into(), [1; 2][..].into());
    let sliding = Sliding { strides, dilations, padding, rounding: Rounding::Floor };
    let input = vec![size + rng.usize(..12), size + stride * rng.usize(13..32)];
    Geometry { batch: rng.usize(1..3), input, sizes: vec![size; 2], sliding }
}

#[test]
fn convolutions_with_one_output_pixel() {
    for_each_case(30, |cx, rng| {
        let (size, stride) = (pick(rng, &[1, 2, 3]), pick(rng, &[1, 2, 3]));
        let mut geometry = square_geometry(rng, size, stride);
        // Most of the window may be padding, and the rest zeros, which are both left out.
        (geometry.batch, geometry.input, geometry.sliding.padding) =
            (1, vec![rng.usize(1..=stride); 2], None);
        let sizes = [pick(rng, &[129, 160]), pick(rng, &[128, 200])];
        let mut problem = Problem::new(rng, geometry, false, sizes);
        problem.x.values.iter_mut().filter(|_| rng.bool()).for_each(|value| *value = 0.0);
        convolve(cx, rng, &problem)
    });
}

/// Their weights pass the cache, and a slab of those starts in the middle of a tap.
#[test]
fn deep_convolutions() {
    for_each_case(6, |cx, rng| {
        let mut geometry = square_geometry(rng, 3, 2);
        (geometry.batch, geometry.input) = (1, vec![5, rng.usize(5..16)]);
        geometry.sliding.dilations[1] = pick(rng, &[1, 1, 2]);
        let channels = [pick(rng, &[301, 907]), 50];
        let problem = Problem::new(rng, geometry, false, channels);
        convolve(cx, rng, &problem)
    });
}

#[test]
fn first_layers() {
    for_each_case(30, |cx, rng| {
        let (size, stride) = (pick(rng, &[2, 3, 3, 5, 7]), pick(rng, &[1, 2, 2, 4]));
        let (geometry, columns) = (square_geometry(rng, size, stride), pick(rng, &AWKWARD));
        let problem = Problem::new(rng, geometry, false, [3, columns]);
        convolve(cx, rng, &problem)
    });
}

#[test]
fn narrow_first_layers_whose_rows_share_their_loads() {
    for_each_case(12, |cx, rng| {
        let (stride, columns) = (rng.usize(1..=2), pick(rng, &[5, 8, 13, 16]));
        let geometry = square_geometry(rng, 3, stride);
        let problem = Problem::new(rng, geometry, false, [3, columns]);
        convolve(cx, rng, &problem)
    });
}

#[test]
fn shallow_pointwise_convolutions() {
    for_each_case(40, |cx, rng| {
        let (geometry, channels) = (square_geometry(rng, 1, 1), [8 * rng.usize(1..=7), pick(rng, &AWKWARD)]);
        let problem = Problem::new(rng, geometry, false, channels);
        convolve(cx, rng, &problem)
    });
}

#[test]
fn convolutions_with_few_outputs() {
    for_each_case(40, |cx, rng| {
        let (axes, columns) = (pick(rng, &[1, 2, 2, 3]), rng.usize(1..=4));
        let mut geometry = Geometry::random(rng, axes);
        geometry.sliding.strides.fill(1);
        let channels = geometry.sizes.iter().product::<usize>() * columns + rng.usize(..20);
        let problem = Problem::new(rng, geometry, false, [channels, columns]);
        convolve(cx, rng, &problem)
    });
}

#[test]
fn depthwise_convolutions_of_several_rows_at_once() {
    for_each_case(40, |cx, rng| {
        let (size, stride) = (pick(rng, &[3, 5]), pick(rng, &[1, 2]));
        let (geometry, channels) = (square_geometry(rng, size, stride), pick(rng, &[16, 17, 40, 130]));
        let problem = Problem::new(rng, geometry, true, [channels, 1]);
        convolve(cx, rng, &problem)
    });
}

#[test]
fn depthwise_convolutions_with_wide_windows() {
    for_each_case(40, |cx, rng| {
        let mut geometry = Geometry::random(rng, 2);
        let (size, dilation) = (pick(rng, &[3, 5, 7, 9, 11, 14, 15]), pick(rng, &[1, 2, 3, 12]));
        geometry.sizes[1] = size;
        geometry.input[1] = rng.usize(1..45);
        geometry.sliding.dilations[1] = dilation;
        geometry.sliding.strides[1] = pick(rng, &[1, 1, 1, 2]);
        geometry.sliding.padding = None;
        let channels = pick(rng, &[16, 17, 40]);
        let problem = Problem::new(rng, geometry, true, [channels, 1]);
        convolve(cx, rng, &problem)
    });
}

/// The reference has zero weights between different groups.
#[test]
fn grouped_convolutions() {
    for_each_case(50, |cx, rng| {
        let axes = pick(rng, &[1, 2, 2]);
        let geometry = Geometry::random(rng, axes);
        let (groups, used, columns) =
            (rng.usize(2..4), pick(rng, &[2, 4, 8, 9, 24]), pick(rng, &[1, 4, 8, 16, 19]));
        let filter = Array::finite(rng, &[&geometry.sizes[..], &[used, groups * columns]].concat());
        let mut problem = Problem::new(rng, geometry, false, [groups * used, groups * columns]);
        problem.x = Array::finite(rng, &problem.x.shape);
        problem.filter = Array::from_fn(&problem.filter.shape, |at| {
            let (tap, &[channel, column]) = at.split_last_chunk().unwrap();
            let is_in_group = channel / used == column / columns;
            if is_in_group { filter.at(&[tap, &[channel % used, column]].concat()) } else { 0.0 }
        });
        let actual =
            grouped_conv(cx, &problem.x.tensor(cx), &filter.tensor(cx), &problem.geometry.sliding).unwrap();
        with_epilogue(cx, rng, actual, problem.forward())
    });
}

/// A window over images that are large enough to be streamed, and to go round the ring several times.
fn streamed_geometry(rng: &mut Rng, channels: usize) -> Geometry {
    let mut geometry = Geometry::random(rng, 2);
    let width = rng.usize(1000..3000).div_ceil(channels);
    let lines = (4 * RING_BYTES).div_ceil(4 * width * channels).max(6 * geometry.input[0].min(13));
    geometry.input = vec![lines.div_ceil(geometry.batch), width];
    geometry
}

#[test]
fn convolutions_streamed_into_depthwise_ones() {
    for_each_case_on_engine(24, |cx, rng| {
        let channels = pick(rng, &AWKWARD);
        let geometry = streamed_geometry(rng, channels);
        let (size, ones) = (pick(rng, &[1, 3]), || [1, 1][..].into());
        let sliding =
            Sliding { strides: ones(), dilations: ones(), padding: None, rounding: Rounding::Floor };
        let same =
            Geometry { batch: geometry.batch, input: geometry.input.clone(), sizes: vec![size; 2], sliding };
        let first = Problem::new(rng, same, false, [3, channels]);
        let mut second = Problem::new(rng, geometry, true, [channels, 1]);
        let wide = conv(cx, &first.x.tensor(cx), &first.filter.tensor(cx), &first.geometry.sliding).unwrap();
        let (wide, expected) = with_epilogue(cx, rng, wide, first.forward());
        let tolerance = expected.tolerance * second.filter.values.len() as f64 / channels as f64;
        second.x = expected;
        let actual = depthwise(cx, &wide, &second.filter.tensor(cx), &second.geometry.sliding).unwrap();
        drop(wide);
        let (actual, expected) = with_epilogue(cx, rng, actual, second.forward().within(tolerance));
        cx.read(&actual).unwrap();
        assert_eq!(cx.scheduler().counters().streamed_layers, 1);
        (actual, expected)
    });
}

#[test]
fn gradients() {
    for_each_case(80, |cx, rng| {
        let is_depthwise = rng.usize(..3) == 0;
        let mut problem = Problem::random(rng, is_depthwise);
        problem.x = Array::finite(rng, &problem.x.shape);
        let Problem { x, filter, geometry: Geometry { sliding, .. }, .. } = &problem;
        let dy = Array::finite(rng, &problem.output_shape());
        if rng.bool() {
            let mut dx =
                Array::from_fn(&x.shape, |_| 0.0).within_sum_of(filter.values.len() / problem.channels()[0]);
            problem.for_products(|x, weight, out| dx.values[x] += dy.values[out] * filter.values[weight]);
            let op = if is_depthwise { depthwise_input_grad } else { conv_input_grad };
            (op(cx, &dy.tensor(cx), &filter.tensor(cx), &x.shape, sliding).unwrap(), dx)
        } else {
            let mut dw = Array::from_fn(&filter.shape, |_| 0.0)
                .within_sum_of(dy.values.len() / dy.shape.last().unwrap());
            problem.for_products(|at, weight, out| dw.values[weight] += dy.values[out] * x.values[at]);
            let op = if is_depthwise { depthwise_filter_grad } else { conv_filter_grad };
            (op(cx, &x.tensor(cx), &dy.tensor(cx), &filter.shape, sliding).unwrap(), dw)
        }
    });
}
