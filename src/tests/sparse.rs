//! Products and convolutions of inputs that are mostly zeros.

use fastrand::Rng;

use super::convolution::{Problem, convolve};
use super::windows::Geometry;
use super::winograd::transformed_problem;
use super::{Array, cpus_with, for_each_case, for_each_case_on, pick};
use crate::kernels::epilogue::Epilogue;
use crate::kernels::gemm::{Dense, Panels, Product};
use crate::kernels::panels::Packed;
use crate::kernels::sparse::{SparseProduct, Weights};
use crate::kernels::{Cpu, simd_levels};
use crate::ops::Context;
use crate::ops::conv::conv;
use crate::ops::window::Sliding;
use crate::parallel::Threads;

/// Keeps about this share of the values. Zeros of both signs take the others' places.
pub fn thin_out(rng: &mut Rng, array: &mut Array, share: f32) {
    for value in array.values.iter_mut().filter(|_| rng.f32() >= share) {
        *value = 0f64.copysign(*value);
    }
}

fn floats(array: &Array) -> Vec<f32> {
    array.values.iter().map(|&value| value as f32).collect()
}

#[test]
fn leaving_out_zeros_changes_no_bit() {
    for (name, level) in simd_levels() {
        for seed in 0..60 {
            let rng = &mut Rng::with_seed(seed);
            let cpu = &Cpu::new(level, Threads::exactly(pick(rng, &[1, 2, 3, 16])));
            let (rows, depth) = (pick(rng, &[9, 10, 49, 257, 600]), pick(rng, &[48, 63, 64, 65, 130, 700]));
            let columns = pick(rng, &[33, 48, 56, 65, 96, 112, 129, 144, 300]);
            let mut left = Array::random(rng, &[rows, depth]);
            let share = pick(rng, &[0.0, 0.02, 0.4, 1.0]);
            thin_out(rng, &mut left, share);
            // Some weights are not finite, and must spoil their columns though they meet only zeros.
            let mut right = Array::random(rng, &[depth, columns]);
            // These products underflow, to zeros of either sign.
            if seed % 5 == 0 {
                left.values.iter_mut().chain(&mut right.values).for_each(|value| *value *= 1e-30);
            }
            let (left, right) = (floats(&left), floats(&right));
            let panels = Panels::new(cpu, depth, columns);
            let mut packed = vec![0.0; panels.packed_len()];
            panels.pack(cpu, &right, |_, k| k * columns, 1, &mut packed);

            let (dense, epilogue) = (&Dense { values: &left, depth }, &Epilogue::new(&[], columns));
            let [mut expected, mut actual] = [(); 2].map(|()| vec![7.0; rows * columns]);
            Product { rows: dense, panels, packed: Packed::Floats(&packed), epilogue, start: 0 }
                .run(cpu, &mut expected);
            let is_row_major = columns.is_multiple_of(cpu.lanes()) && rng.bool();
            let (values, width) = if is_row_major { (&right, columns) } else { (&packed, panels.width()) };
            let weights = Weights { values, depth, columns, width };
            let product = SparseProduct { rows: dense, channels: depth, weights, epilogue, start: 0 };

            let has_run = product.run_if_quicker(cpu, usize::MAX, &mut actual);
            assert_eq!(has_run, cpu.lanes() >= 8, "seed {seed} on {name}");
            if !has_run {
                expected.fill(7.0);
            }
            let same = |(a, b): (&f32, &f32)| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
            assert!(actual.iter().zip(&expected).all(same), "seed {seed} on {name}");
        }
    }
}

#[test]
fn zeros_are_left_out_only_where_they_are_many() {
    let (rows, depth, columns) = (240, 256, 256);
    for (name, level) in simd_levels() {
        let cpu = &Cpu::new(level, Threads::SERIAL);
        let panels = Panels::new(cpu, depth, columns);
        let (packed, epilogue) = (vec![1.0; panels.packed_len()], &Epilogue::new(&[], columns));
        // The last rows are sampled first, and their zeros alone are too few.
        for (zero_rows, is_sparse) in [(0..0, false), (210..rows, false), (30..rows, true)] {
            let mut left = vec![1.0; rows * depth];
            left[zero_rows.start * depth..zero_rows.end * depth].fill(0.0);
            let dense = &Dense { values: &left, depth };
            let product =
                Product { rows: dense, panels, packed: Packed::Floats(&packed), epilogue, start: 0 };
            let has_run = product.run_if_sparse(cpu, depth, &mut vec![0.0; rows * columns]);
            assert_eq!(has_run, is_sparse && cpu.lanes() >= 8, "{zero_rows:?} on {name}");
        }
    }
}

#[test]
fn convolutions_of_few_values() {
    for_each_case(30, |cx, rng| {
        let axes = pick(rng, &[1, 2, 2, 3]);
        let mut geometry = Geometry::random(rng, axes);
        // The reference is slow.
        while geometry.output_shape(1).iter().chain(&geometry.sizes).product::<usize>() > 2000 {
            geometry = Geometry::random(rng, axes);
        }
        let channels = [pick(rng, &[48, 64, 70]), pick(rng, &[95, 128, 130])];
        let mut problem = Problem::new(rng, geometry, false, channels);
        thin_out(rng, &mut problem.x, 0.05);
        convolve(cx, rng, &problem)
    });
}

/// Each level without a matrix unit, which could take these sizes from Winograd's algorithm.
pub fn vector_cpus() -> impl Iterator<Item = (String, Cpu)> {
    let on_vectors = |level| cpus_with(level).find(|(_, cpu)| !cpu.dots.traits().has_matrix_unit);
    simd_levels().into_iter().map(move |level| on_vectors(level).expect("every level has vectors"))
}

fn problem_for_winograd(cx: &dyn Context, rng: &mut Rng) -> Problem {
    let (sizes, has_small_tiles) = pick(rng, &[([3, 3], true), ([1, 7], false), ([7, 1], false)]);
    let mut problem = transformed_problem(cx, rng, 1, sizes, [128, 96], has_small_tiles);
    problem.x = Array::finite(rng, &problem.x.shape);
    problem
}

/// Sums of numbers with few bits are exact in any order, but not through the transforms of seven taps.
#[test]
fn an_image_of_few_values_takes_the_direct_way() {
    for_each_case_on(vector_cpus(), 6, |cx, rng| {
        let mut problem = problem_for_winograd(cx, rng);
        thin_out(rng, &mut problem.x, 0.03);
        for value in problem.x.values.iter_mut().chain(&mut problem.filter.values) {
            *value = (*value * 64.0).round() / 64.0;
        }
        let actual = conv(cx, &problem.x.tensor(cx), &problem.filter.tensor(cx), &problem.geometry.sliding);
        let expected = problem.forward();
        let tolerance = if cx.device().cpu.lanes() >= 8 { 0.0 } else { 5.0 * expected.tolerance };
        (actual.unwrap(), expected.within(tolerance))
    });
}

/// The planner folds padding into the window, and that may not change which way is taken.
#[test]
fn stored_padding_gives_the_bits_of_a_padded_window() {
    for_each_case_on(vector_cpus(), 40, |cx, rng| {
        let Problem { geometry, mut x, filter, .. } = problem_for_winograd(cx, rng);
        let share = 0.1 + 0.3 * rng.f32();
        thin_out(rng, &mut x, share);
        let padding = geometry.sliding.padding.clone().expect("explicit");
        let mut shape = x.shape.clone();
        shape[1] += padding[0][0] + padding[0][1];
        shape[2] += padding[1][0] + padding[1][1];
        let padded = Array::from_fn(&shape, |at| {
            let [y, x_at] = [0, 1].map(|axis| at[axis + 1].wrapping_sub(padding[axis][0]));
            if y < x.shape[1] && x_at < x.shape[2] { x.at(&[0, y, x_at, at[3]]) } else { 0.0 }
        });
        let unpadded = Sliding { padding: Some(vec![[0, 0]; 2]), ..geometry.sliding.clone() };
        let convolve = |x: &Array, sliding| conv(cx, &x.tensor(cx), &filter.tensor(cx), sliding).unwrap();
        (convolve(&x, &geometry.sliding), Array::read(cx, &convolve(&padded, &unpadded)))
    });
}
