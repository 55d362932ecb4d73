//! Convolutions of the shapes for which Winograd's algorithm is chosen.

use fastrand::Rng;

use super::convolution::Problem;
use super::products::with_epilogue;
use super::sparse::{thin_out, vector_cpus};
use super::windows::Geometry;
use super::{Array, for_each_case, for_each_case_on, pick};
use crate::kernels::window::{Axis, Window};
use crate::kernels::winograd::Winograd;
use crate::ops::Context;
use crate::ops::conv::conv;
use crate::ops::window::{Rounding, Sliding};
use crate::tensor::Tensor;

/// One of the smallest images that get such tiles.
pub fn transformed_problem(
    cx: &dyn Context,
    rng: &mut Rng,
    batch: usize,
    sizes: [usize; 2],
    channels: [usize; 2],
    has_small_tiles: bool,
) -> Problem {
    let width = pick(rng, &[15, 16, 17, 23]);
    let is_chosen = |&output: &[usize; 2]| {
        plan(cx, batch, sizes, channels, output).is_some_and(|plan| plan.has_small_tiles() == has_small_tiles)
    };
    let outputs: Vec<_> = match has_small_tiles {
        true => (5..20).flat_map(|height| (5..20).map(move |width| [height, width])).collect(),
        false => (7..64).map(|height| [height, width + height / 32]).collect(),
    };
    let smallest: Vec<_> = outputs.into_iter().filter(is_chosen).take(3).collect();
    let output = pick(rng, &smallest);
    problem_with_output(rng, batch, sizes, channels, output)
}

fn plan(
    cx: &dyn Context,
    batch: usize,
    sizes: [usize; 2],
    channels: [usize; 2],
    output: [usize; 2],
) -> Option<Winograd> {
    let axis = |at: usize| Axis { output: output[at], size: sizes[at], ..Axis::UNIT };
    let window = Window { batch, axes: [Axis::UNIT, axis(0), axis(1)] };
    Winograd::choose(&cx.device().cpu, &window, channels[0], channels[1])
}

fn problem_with_output(
    rng: &mut Rng,
    batch: usize,
    sizes: [usize; 2],
    channels: [usize; 2],
    output: [usize; 2],
) -> Problem {
    let padding: Vec<_> = sizes.iter().map(|&size| [rng.usize(..size), rng.usize(..size)]).collect();
    let input = (0..2).map(|at| output[at] + sizes[at] - 1 - padding[at][0] - padding[at][1]).collect();
    let ones = || [1, 1][..].into();
    let sliding =
        Sliding { strides: ones(), dilations: ones(), padding: Some(padding), rounding: Rounding::Floor };
    let geometry = Geometry { batch, input, sizes: sizes.to_vec(), sliding };
    Problem::new(rng, geometry, false, channels)
}

#[test]
fn winograd_convolutions() {
    for_each_case(24, |cx, rng| {
        let sizes = pick(rng, &[[3, 3], [3, 3], [3, 3], [3, 3], [5, 5], [1, 7], [7, 1]]);
        let has_small_tiles = sizes == [3, 3] && rng.bool();
        let batch = if has_small_tiles { 1 } else { rng.usize(1..3) };
        let channels = match sizes {
            [3, 3] if !has_small_tiles => [pick(rng, &[17, 33]), pick(rng, &[31, 63])],
            _ => [pick(rng, &[65, 79]), 63],
        };
        let problem = transformed_problem(cx, rng, batch, sizes, channels, has_small_tiles);
        convolve_transformed(cx, rng, &problem)
    });
}

/// With so many columns on so small an image, threads share the columns and not the tiles.
#[test]
fn winograd_convolutions_in_strips() {
    for_each_case(8, |cx, rng| {
        let has_small_tiles = rng.bool();
        let channels = [if has_small_tiles { 65 } else { 17 }, 223];
        let mut problem = transformed_problem(cx, rng, 1, [3, 3], channels, has_small_tiles);
        if has_small_tiles || rng.bool() {
            return convolve_transformed(cx, rng, &problem);
        }
        // An outlier. No weight is small, so the outputs that depend on it are all large.
        problem.filter.values.iter_mut().for_each(|weight| *weight = weight.abs().max(0.5).copysign(*weight));
        problem.x = Array::finite(rng, &problem.x.shape);
        let at = rng.usize(..problem.x.values.len());
        problem.x.values[at] = 1e7;
        let actual = conv(cx, &problem.x.tensor(cx), &problem.filter.tensor(cx), &problem.geometry.sliding);
        let expected = problem.forward();
        let tolerance = 5.0 * expected.tolerance;
        (actual.unwrap(), expected.within(tolerance))
    });
}

/// An image of few values goes the direct way, and so does one with a NaN. Both need the filter as it was.
#[test]
fn small_tiles_with_a_stored_filter() {
    for_each_case_on(vector_cpus(), 9, |cx, rng| {
        let channels = [pick(rng, &[65, 128]), 95];
        let stores = |&output: &[usize; 2]| {
            plan(cx, 1, [3, 3], channels, output)
                .is_some_and(|plan| plan.has_small_tiles() && plan.stores_filter)
        };
        // With narrow vectors, large tiles pay sooner. An image that is two pixels high leaves those half empty.
        let outputs = [[13, 14], [10, 14], [2, 67], [2, 64]].into_iter().filter(stores).collect::<Vec<_>>();
        let output = pick(rng, &outputs);
        let mut problem = problem_with_output(rng, 1, [3, 3], channels, output);
        problem.x = Array::finite(rng, &problem.x.shape);
        match rng.usize(..3) {
            0 => thin_out(rng, &mut problem.x, 0.03),
            1 => problem.x.values[0] = f64::NAN,
            _ => {}
        }
        convolve_transformed(cx, rng, &problem)
    });
}

fn convolve_transformed(cx: &dyn Context, rng: &mut Rng, problem: &Problem) -> (Tensor, Array) {
    let actual =
        conv(cx, &problem.x.tensor(cx), &problem.filter.tensor(cx), &problem.geometry.sliding).unwrap();
    // The transforms cost about one decimal digit.
    let expected = problem.forward();
    let tolerance = 5.0 * expected.tolerance;
    with_epilogue(cx, rng, actual, expected.within(tolerance))
}

#[test]
fn winograd_convolutions_along_a_line() {
    for_each_case(24, |cx, rng| {
        let (size, dilation) = (pick(rng, &[4, 7, 11, 16, 32]), pick(rng, &[1, 1, 2, 3, 5, 16]));
        let (batch, channels, output) = (rng.usize(1..3), [pick(rng, &[47, 48]), 63], rng.usize(300..340));
        let line = Axis { output, size, dilation, ..Axis::UNIT };
        let window = Window { batch, axes: [Axis::UNIT, Axis::UNIT, line] };
        assert!(Winograd::choose(&cx.device().cpu, &window, channels[0], channels[1]).is_some(), "{line:?}");

        let padding = [rng.usize(..line.span().min(100)), rng.usize(..line.span().min(100))];
        let input = vec![output + line.span() - 1 - padding[0] - padding[1]];
        let sliding = Sliding {
            strides: [1][..].into(),
            dilations: [dilation][..].into(),
            padding: Some(vec![padding]),
            rounding: Rounding::Floor,
        };
        let problem =
            Problem::new(rng, Geometry { batch, input, sizes: vec![size], sliding }, false, channels);
        convolve_transformed(cx, rng, &problem)
    });
}
