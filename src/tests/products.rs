use fastrand::Rng;

use super::{AWKWARD, Array, for_each_case, pick};
use crate::kernels::math::{Binary, Unary};
use crate::ops::Context;
use crate::ops::cast::cast;
use crate::ops::elementwise::{binary, clamp, unary};
use crate::ops::matmul::matmul;
use crate::ops::view::slice;
use crate::tensor::{DType, Tensor};

/// Follows a producer with some of: a scale, a bias, a clamp, a residual and a swish. None amplifies errors much.
pub fn with_epilogue(
    cx: &dyn Context,
    rng: &mut Rng,
    mut actual: Tensor,
    mut expected: Array,
) -> (Tensor, Array) {
    let (shape, tolerance) = (expected.shape.clone(), 2.0 * expected.tolerance);
    for step in (0..5).filter(|_| rng.bool()).collect::<Vec<_>>() {
        let other = Array::finite(rng, if step == 3 { &shape } else { &shape[shape.len() - 1..] });
        actual = match step {
            0 => binary(cx, Binary::Mul, &actual, &other.tensor(cx)),
            1 | 3 => binary(cx, Binary::Add, &other.tensor(cx), &actual),
            2 => clamp(cx, &actual, 0.0, 6.0),
            _ => binary(cx, Binary::Mul, &actual, &unary(cx, Unary::Sigmoid, &actual).unwrap()),
        }
        .unwrap();
        expected = Array::from_fn(&shape, |at| match (step, expected.at(at)) {
            (0, y) => y * other.at(at),
            (1 | 3, y) => y + other.at(at),
            (2, y) => y.clamp(0.0, 6.0),
            (_, y) => y * (1.0 / (1.0 + (-y).exp())),
        });
    }
    (actual, expected.within(tolerance))
}

#[test]
fn matrix_products() {
    for_each_case(150, |cx, rng| {
        let mut sizes = [0; 3].map(|_| pick(rng, &AWKWARD));
        // One long side, to cross the cache blocks and to be shared between threads.
        sizes[rng.usize(..3)] *= pick(rng, &[1, 1, 0, 40]);
        let [rows, depth, columns] = sizes;
        let batches: [&[usize]; 2] = match sizes.iter().product() {
            ..20_000 => pick(rng, &[[&[], &[]], [&[3], &[]], [&[1], &[13]], [&[2, 1], &[1, 3]]]),
            _ => [&[], &[]],
        };
        let (flip_a, flip_b) = (rng.bool(), rng.bool());
        let matrix =
            |batch: &[usize], [y, x]: [usize; 2], flip| [batch, &if flip { [x, y] } else { [y, x] }].concat();
        let a = Array::random(rng, &matrix(batches[0], [rows, depth], flip_a));
        let b = Array::random(rng, &matrix(batches[1], [depth, columns], flip_b));
        let batch = crate::ops::elementwise::broadcast_shapes(batches[0], batches[1]).unwrap();
        let expected = Array::from_fn(&matrix(&batch, [rows, columns], false), |at| {
            let (batch, &[y, x]) = at.split_last_chunk().unwrap();
            (0..depth)
                .map(|k| a.at(&matrix(batch, [y, k], flip_a)) * b.at(&matrix(batch, [k, x], flip_b)))
                .sum()
        });
        let actual = matmul(cx, &a.tensor(cx), &b.tensor(cx), flip_a, flip_b).unwrap();
        with_epilogue(cx, rng, actual, expected.within_sum_of(depth))
    });
}

#[test]
fn one_row_gives_the_bits_that_it_does_among_others() {
    for_each_case(24, |cx, rng| {
        let (depth, columns) = (pick(rng, &[1, 33, 700, 8000, 8193, 9000]), pick(rng, &[127, 128, 160, 250]));
        let [rows, matrix, bias] = [&[2, depth][..], &[depth, columns], &[columns]]
            .map(|shape| Array::finite(rng, shape).tensor(cx));
        let layer = |x: &Tensor| {
            let sum = binary(cx, Binary::Add, &matmul(cx, x, &matrix, false, false).unwrap(), &bias).unwrap();
            unary(cx, Unary::Neg, &sum).unwrap()
        };
        let first_row = |x: &Tensor| slice(cx, x, &[0, 0], &[1, x.shape()[1]]).unwrap();
        (layer(&first_row(&rows)), Array::read(cx, &first_row(&layer(&rows))))
    });
}

#[test]
fn a_zero_that_is_left_out_still_clears_the_sign_of_an_underflow() {
    for_each_case(1, |cx, _| {
        let row = Array::from_fn(&[1, 128], |at| if at[1] == 0 { 1e-30 } else { 0.0 });
        let matrix = Array::from_fn(&[128, 128], |at| if at[0] == 0 { -1e-30 } else { 1.0 });
        let sums = matmul(cx, &row.tensor(cx), &matrix.tensor(cx), false, false).unwrap();
        (unary(cx, Unary::Reciprocal, &sums).unwrap(), Array::from_fn(&[1, 128], |_| f64::INFINITY))
    });
}

#[test]
fn a_half_panel_of_padding_leaves_a_batch_the_bits_of_its_members() {
    for_each_case(2, |cx, rng| {
        let columns = cx.device().cpu.lanes() * 5 / 2;
        let [left, right] =
            [[512, 2, 128], [512, 128, columns]].map(|shape| Array::finite(rng, &shape).tensor(cx));
        let first = |x: &Tensor| slice(cx, x, &[0; 3], &[1, x.shape()[1], x.shape()[2]]).unwrap();
        let product = |left: &Tensor, right: &Tensor| matmul(cx, left, right, false, false).unwrap();
        (first(&product(&left, &right)), Array::read(cx, &product(&first(&left), &first(&right))))
    });
}

#[test]
fn a_row_with_zeros_gives_the_bits_that_it_does_among_others() {
    for_each_case(16, |cx, rng| {
        let (depth, columns) = pick(rng, &[(128, 128), (700, 400), (2100, 127), (9000, 160)]);
        let (mut rows, share) = (Array::random(rng, &[2, depth]), pick(rng, &[0.0, 0.1, 0.5, 0.95]));
        rows.values.iter_mut().filter(|_| rng.f32() >= share).for_each(|value| *value = 0.0);
        // A weight that is not finite must spoil its column, though it meets a zero.
        let mut matrix = Array::finite(rng, &[depth, columns]);
        let at = rng.usize(..depth * columns);
        matrix.values[at] = pick(rng, &[1.0, 1.0, f64::NAN, f64::INFINITY]);
        let matrix = cast(cx, &matrix.tensor(cx), pick(rng, &[DType::F32, DType::F16])).unwrap();
        let product = |x: &Tensor| matmul(cx, x, &matrix, false, false).unwrap();
        let (rows, first_row) =
            (rows.tensor(cx), |x: &Tensor| slice(cx, x, &[0, 0], &[1, x.shape()[1]]).unwrap());
        (product(&first_row(&rows)), Array::read(cx, &first_row(&product(&rows))))
    });
}
