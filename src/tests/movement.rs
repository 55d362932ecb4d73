use super::{AWKWARD, Array, for_each_case, pick};
use crate::kernels::math::Binary;
use crate::ops::cast::cast;
use crate::ops::elementwise::binary;
use crate::ops::pad::pad;
use crate::ops::resize::Resize;
use crate::ops::view::{strided_slice, transpose};
use crate::tensor::DType;

#[test]
fn transpositions() {
    for_each_case(60, |cx, rng| {
        let width = pick(rng, &AWKWARD) * pick(rng, &[1, 1, 9]);
        let shape = [rng.usize(1..4), pick(rng, &AWKWARD), width, pick(rng, &[1, 3, 17, 21])];
        let (x, mut order) = (Array::random(rng, &shape), [0, 1, 2, 3]);
        rng.shuffle(&mut order);
        let expected = Array::from_fn(&order.map(|axis| shape[axis]), |at| {
            x.at(&[0, 1, 2, 3].map(|axis| at[order.iter().position(|&from| from == axis).unwrap()]))
        });
        (transpose(cx, &x.tensor(cx), &order).unwrap(), expected.within(0.0))
    });
}

#[test]
fn strided_slices() {
    for_each_case(60, |cx, rng| {
        let shape = [0; 3].map(|_| pick(rng, &AWKWARD));
        let x = Array::random(rng, &shape);
        let steps = [0; 3].map(|_| pick(rng, &[1isize, 1, 1, 2, -1, -3]));
        let begins = shape.map(|size| if rng.bool() { 0 } else { rng.isize(0..size as isize) });
        let inside = |axis: usize, index: &usize| {
            (0..shape[axis] as isize).contains(&(begins[axis] + *index as isize * steps[axis]))
        };
        let sizes = [0, 1, 2].map(|axis| (0..).take_while(|index| inside(axis, index)).count());
        let expected = Array::from_fn(&sizes, |at| {
            x.at(&[0, 1, 2].map(|a| (begins[a] + at[a] as isize * steps[a]) as usize))
        });
        (strided_slice(cx, &x.tensor(cx), &begins, &sizes, &steps).unwrap(), expected.within(0.0))
    });
}

/// From bytes or floats, through a scaling and padding that run inside the resize when it shrinks the image.
#[test]
fn resizes() {
    for_each_case(100, |cx, rng| {
        let shape = [rng.usize(1..3), pick(rng, &AWKWARD), pick(rng, &AWKWARD), pick(rng, &[1, 3, 3, 4, 17])];
        let (stored, mut image) =
            (pick(rng, &[DType::U8, DType::I32, DType::F32]), Array::from_fn(&shape, |_| rng.u8(..).into()));
        let mut x = cast(cx, &image.tensor(cx), stored).unwrap();
        for _ in 0..rng.usize(..4) {
            if rng.bool() {
                let first_axis = rng.usize(3..=4);
                let factors = Array::finite(rng, &shape[first_axis..]);
                x = binary(cx, Binary::Mul, &x, &factors.tensor(cx)).unwrap();
                image = Array::from_fn(&image.shape, |at| image.at(at) * factors.at(at));
            } else {
                let amounts =
                    [[0, 0], [rng.usize(..9), rng.usize(..9)], [rng.usize(..9), rng.usize(..9)], [0, 0]];
                x = pad(cx, &x, &amounts, 7.0).unwrap();
                image = Array::from_fn(x.shape(), |at| {
                    let at = [0, 1, 2, 3].map(|axis| at[axis].wrapping_sub(amounts[axis][0]));
                    if at.iter().zip(&image.shape).all(|(at, size)| at < size) { image.at(&at) } else { 7.0 }
                });
            }
        }
        let (mode, size) = (rng.usize(..3), [pick(rng, &AWKWARD), pick(rng, &AWKWARD)]);
        let rule = Resize { interpolate: true, align_corners: mode == 1, half_pixel_centers: mode == 2 };
        let taps = |axis: usize, index: usize| {
            let (from, to, index) = (image.shape[axis + 1] as f64, size[axis] as f64, index as f64);
            let at = match mode {
                1 if to > 1.0 => index * (from - 1.0) / (to - 1.0),
                2 => (index + 0.5) * from / to - 0.5,
                _ => index * from / to,
            };
            let at = at.clamp(0.0, from - 1.0);
            [(at.floor() as usize, 1.0 - at.fract()), (at.ceil() as usize, at.fract())]
        };
        let expected = Array::from_fn(&[shape[0], size[0], size[1], shape[3]], |at| {
            let corners = taps(0, at[1]).into_iter().flat_map(|y| taps(1, at[2]).map(|x| (y, x)));
            corners.map(|((y, a), (x, b))| a * b * image.at(&[at[0], y, x, at[3]])).sum()
        });
        // A float32 coordinate near 100 is off by 1e-5, and neighbours differ by up to 255.
        (rule.apply(cx, &x, size).unwrap(), expected.within(4e-3))
    });
}
