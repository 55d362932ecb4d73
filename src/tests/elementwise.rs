use super::{AWKWARD, Array, for_coordinates, for_each_case, pick};
use crate::kernels::math::{Binary, Unary};
use crate::ops::elementwise::{binary, broadcast_shapes, unary};
use crate::ops::normalize::softmax;
use crate::ops::reduce::{Reduction, reduce};
use crate::ops::search::top_k;

fn or_nan(a: f64, b: f64, result: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { result }
}

#[test]
fn unary_functions() {
    type Case = (Unary, fn(f64) -> f64);
    let cases: [Case; 17] = [
        (Unary::Abs, f64::abs),
        (Unary::Ceil, f64::ceil),
        (Unary::Floor, f64::floor),
        (Unary::Neg, |x| -x),
        (Unary::Reciprocal, f64::recip),
        (Unary::Round, f64::round_ties_even),
        (Unary::Rsqrt, |x| x.sqrt().recip()),
        (Unary::Sqrt, f64::sqrt),
        (Unary::Square, |x| x * x),
        (Unary::Exp, f64::exp),
        (Unary::Sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
        (Unary::Tanh, f64::tanh),
        (Unary::Erf, libm::erf),
        (Unary::Sin, f64::sin),
        (Unary::Cos, f64::cos),
        (Unary::Elu, |x| if x >= 0.0 { x } else { x.exp_m1() }),
        (Unary::Softplus, |x| if x > 50.0 { x } else { x.exp().ln_1p() }),
    ];
    for (op, reference) in cases {
        for_each_case(12, |cx, rng| {
            let (len, range) =
                (pick(rng, &AWKWARD) * pick(rng, &[1, 301]), pick(rng, &[0.5, 4.0, 128.0, 8192.0]));
            let mut x = Array::finite(rng, &[len]);
            x.values.iter_mut().for_each(|x| *x *= range);
            x.values.extend([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, 2.5]);
            x.shape[0] += 5;
            (unary(cx, op, &x.tensor(cx)).unwrap(), Array::from_fn(&x.shape, |at| reference(x.at(at))))
        });
    }
}

/// The tolerance above is absolute below 1, which would hide a wrong small result.
#[test]
fn small_results_keep_their_digits() {
    type Case = (Unary, f64, fn(f64) -> f64);
    let cases: [Case; 6] = [
        (Unary::Exp, -80.0, f64::exp),
        (Unary::Sigmoid, -80.0, |x| 1.0 / (1.0 + (-x).exp())),
        (Unary::Tanh, 0.6, f64::tanh),
        (Unary::Erf, 4.5, libm::erf),
        (Unary::Sin, 7000.0, f64::sin),
        (Unary::Cos, -7000.0, f64::cos),
    ];
    for (op, reach, reference) in cases {
        for_each_case(4, |cx, rng| {
            let x = Array::from_fn(&[999], |_| f64::from((reach * rng.f64().powi(3)) as f32));
            let exact = Array::from_fn(&x.shape, |at| reference(x.at(at)));
            let ratio = binary(cx, Binary::Div, &unary(cx, op, &x.tensor(cx)).unwrap(), &exact.tensor(cx));
            (ratio.unwrap(), Array::from_fn(&x.shape, |_| 1.0))
        });
    }
}

#[test]
fn binary_functions_with_broadcasting() {
    type Case = (Binary, fn(f64, f64) -> f64);
    let cases: [Case; 8] = [
        (Binary::Add, |a, b| a + b),
        (Binary::Sub, |a, b| a - b),
        (Binary::Mul, |a, b| a * b),
        (Binary::Div, |a, b| a / b),
        (Binary::Maximum, |a, b| or_nan(a, b, a.max(b))),
        (Binary::Minimum, |a, b| or_nan(a, b, a.min(b))),
        (Binary::SquaredDifference, |a, b| (a - b).powi(2)),
        (Binary::Prelu, |a, b| if a < 0.0 { a * b } else { a }),
    ];
    for_each_case(160, |cx, rng| {
        let (op, reference) = pick(rng, &cases);
        let full = [rng.usize(1..4), pick(rng, &AWKWARD), pick(rng, &[1, 5, 17]), pick(rng, &AWKWARD)];
        let [a, b] = [(); 2].map(|()| {
            let shape: Vec<_> = full[pick(rng, &[0, 0, 1, 3, 4])..]
                .iter()
                .map(|&size| pick(rng, &[size, size, size, 1]))
                .collect();
            Array::random(rng, &shape)
        });
        // A side that is still queued arrives in the accumulator, which reverses the operands of the second.
        let [left, right] = [&a, &b].map(|side| match side.tensor(cx) {
            x if rng.bool() => x,
            x => unary(cx, Unary::Neg, &unary(cx, Unary::Neg, &x).unwrap()).unwrap(),
        });
        let shape = broadcast_shapes(&a.shape, &b.shape).unwrap();
        (binary(cx, op, &left, &right).unwrap(), Array::from_fn(&shape, |at| reference(a.at(at), b.at(at))))
    });
}

#[test]
fn reductions() {
    for_each_case(80, |cx, rng| {
        let shape = [
            rng.usize(1..4),
            pick(rng, &AWKWARD),
            pick(rng, &[1, 5, 11]),
            pick(rng, &AWKWARD) * pick(rng, &[1, 9]),
        ];
        let (x, op) = (
            Array::random(rng, &shape),
            pick(rng, &[Reduction::Sum, Reduction::Mean, Reduction::Max, Reduction::Min]),
        );
        let axes: Vec<_> = (0..4).filter(|_| rng.bool()).collect();
        let only =
            |reduced| [0, 1, 2, 3].map(|axis| if axes.contains(&axis) == reduced { shape[axis] } else { 1 });
        let expected = Array::from_fn(&only(false), |kept| {
            let mut values = Vec::new();
            for_coordinates(&only(true), |at| {
                values.push(x.at(&[0, 1, 2, 3].map(|axis| kept[axis] + at[axis])))
            });
            match op {
                Reduction::Sum => values.iter().sum(),
                Reduction::Mean => values.iter().sum::<f64>() / values.len() as f64,
                Reduction::Max => values.into_iter().reduce(|a, b| or_nan(a, b, a.max(b))).unwrap(),
                _ => values.into_iter().reduce(|a, b| or_nan(a, b, a.min(b))).unwrap(),
            }
        });
        (reduce(cx, op, &x.tensor(cx), &axes, true).unwrap(), expected.within_sum_of(65))
    });
}

#[test]
fn a_product_down_many_rows_stays_zero_after_a_zero() {
    for_each_case(1, |cx, _| {
        let x = Array::from_fn(&[1024, 2], |at| if at[0] == 0 { 0.0 } else { 1000.0 });
        (reduce(cx, Reduction::Prod, &x.tensor(cx), &[0], false).unwrap(), Array::from_fn(&[2], |_| 0.0))
    });
}

#[test]
fn the_largest_of_long_rows() {
    for_each_case(12, |cx, rng| {
        let (len, k, levels) = (rng.usize(300..3000), pick(rng, &[1, 7, 100]), pick(rng, &[2, 40, 100_000]));
        // Few levels make many ties, and a slope keeps raising the bar.
        let slope = pick(rng, &[0, 1]);
        let x = Array::from_fn(&[2, len], |at| (rng.i32(-levels..levels) + slope * at[1] as i32 / 8).into());
        let orders = [0, 1].map(|row| {
            let mut order: Vec<_> = (0..len).collect();
            order.sort_by(|&a, &b| x.at(&[row, b]).total_cmp(&x.at(&[row, a])));
            order
        });
        let [_, indices] = top_k(cx, &x.tensor(cx), k).unwrap();
        (indices, Array::from_fn(&[2, k], |at| orders[at[0]][at[1]] as f64).within(0.0))
    });
}

#[test]
fn softmaxes() {
    for_each_case(40, |cx, rng| {
        let shape = [pick(rng, &AWKWARD) * pick(rng, &[1, 9]), pick(rng, &AWKWARD)];
        let mut x = Array::random(rng, &shape);
        x.values.iter_mut().for_each(|x| *x = f64::from((*x * 8.0 + 200.0) as f32));
        let expected = Array::from_fn(&shape, |at| {
            let row = &x.values[at[0] * shape[1]..][..shape[1]];
            let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            (x.at(at) - largest).exp() / row.iter().map(|x| (x - largest).exp()).sum::<f64>()
        });
        (softmax(cx, &x.tensor(cx)).unwrap(), expected)
    });
}
