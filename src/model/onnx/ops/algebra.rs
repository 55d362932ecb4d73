//! Determinants, affine grids, and sums of patches.

use super::math::numpy_matmul;
use super::prelude::*;
use crate::model::view::channels_last;
use crate::ops::scatter::segment_sum;
use crate::ops::view::transpose;
use crate::tensor::element_count;

pub const OPS: &[TableLine] = &[
    ("Det", |_| op(|cx, c| determinants(cx, &c.tensor(0)?))),
    ("AffineGrid", affine_grid),
    ("Col2Im", sum_patches),
];

fn determinants(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    let Some((batch, &[side, _])) =
        x.shape().split_last_chunk().filter(|(_, [rows, columns])| rows == columns)
    else {
        bail!(Shape, "shape {:?} holds no square matrices", x.shape());
    };
    let (x, mut scratch) = (cast(cx, x, DType::F64)?, cx.allocate(DType::F64, side * side)?);
    let matrices = cx.read(&x)?.of::<f64>();
    cx.build(batch, DType::F64, |out: &mut [f64]| {
        for (at, out) in out.iter_mut().enumerate() {
            scratch.of_mut().copy_from_slice(&matrices[at * side * side..][..side * side]);
            *out = eliminate(scratch.of_mut(), side);
        }
        Ok(())
    })
}

/// Gaussian elimination with partial pivoting, which leaves the determinant.
fn eliminate(matrix: &mut [f64], side: usize) -> f64 {
    let mut product = 1.0;
    for column in 0..side {
        let (row, below) = matrix[column * side..].split_at_mut(side);
        let largest = below.chunks_exact_mut(side).max_by(|a, b| a[column].abs().total_cmp(&b[column].abs()));
        if let Some(better) = largest.filter(|other| other[column].abs() > row[column].abs()) {
            row.swap_with_slice(better);
            product = -product;
        }
        if row[column] == 0.0 {
            return 0.0;
        }
        product *= row[column];
        for other in below.chunks_exact_mut(side) {
            let factor = other[column] / row[column];
            other.iter_mut().zip(&*row).skip(column).for_each(|(value, pivot)| *value -= factor * pivot);
        }
    }
    product
}

fn affine_grid(s: &Site) -> Lowered {
    let aligns_corners = s.flag("align_corners", false);
    op(move |cx, c| {
        let (matrices, shape) = (c.view(0)?, c.sizes(1)?);
        let fits = (4..=5).contains(&shape.len())
            && matrices.shape()[..] == [shape[0], shape.len() - 2, shape.len() - 1];
        ensure!(
            fits,
            Shape,
            "matrices of shape {:?} do not suit images of shape {shape:?}",
            matrices.shape()
        );
        let sides = &shape[2..];
        let coordinate = |at: usize, side: usize| match aligns_corners {
            true => 2.0 * at as f64 / (side - 1).max(1) as f64 - 1.0,
            false => (2 * at + 1) as f64 / side as f64 - 1.0,
        };
        // Each pixel's coordinates, innermost first, and then a 1.
        let points =
            cx.build(&[element_count(sides)?, sides.len() + 1], DType::F64, |out: &mut [f64]| {
                out.fill(1.0);
                for (mut rest, point) in out.chunks_exact_mut(sides.len() + 1).enumerate() {
                    for (out, &side) in point.iter_mut().zip(sides.iter().rev()) {
                        (*out, rest) = (coordinate(rest % side, side), rest / side);
                    }
                }
                Ok(())
            })?;
        let grid = numpy_matmul(cx, &points.into(), &matrices.transposed(&[0, 2, 1])?)?;
        grid.reshaped(cx, &[&shape[..1], sides, &[sides.len()]].concat())
    })
}

/// The reverse of cutting an image into patches: each of their values is added to its pixel.
fn sum_patches(s: &Site) -> Lowered {
    let [dilations, pads, strides] =
        ["dilations", "pads", "strides"].map(|name| s.sizes(name).unwrap_or_default());
    op(move |cx, c| {
        let (x, image, patch) = (c.tensor(0)?, c.sizes(1)?, c.sizes(2)?);
        let ([batch, depth, count], taps, pixels) =
            (x.dims("the patches")?, element_count(&patch)?, element_count(&image)?);
        ensure!(
            patch.len() == image.len() && taps > 0,
            Shape,
            "a patch of {patch:?} does not suit an image of {image:?}"
        );
        let at = |list: &Shape, axis: usize, default: usize| {
            list.get(axis).copied().unwrap_or(default).max(default)
        };
        let places = |axis: usize| {
            let padded = image[axis] + at(&pads, axis, 0) + at(&pads, image.len() + axis, 0);
            let extent = (patch[axis] - 1) * at(&dilations, axis, 1) + 1;
            padded.checked_sub(extent).map_or(0, |room| room / at(&strides, axis, 1) + 1)
        };
        let grid: Shape = (0..image.len()).map(places).collect();
        let fits = depth % taps == 0 && element_count(&grid)? == count;
        ensure!(fits, Shape, "shape {:?} is not {grid:?} patches of {patch:?}", x.shape());

        // What falls on the padding goes to one more pixel, which is dropped.
        let pixel_of = |mut tap: usize, mut place: usize| {
            let (mut pixel, mut step) = (0, 1);
            for axis in (0..image.len()).rev() {
                let padded =
                    place % grid[axis] * at(&strides, axis, 1) + tap % patch[axis] * at(&dilations, axis, 1);
                pixel +=
                    step * padded.checked_sub(at(&pads, axis, 0)).filter(|&inside| inside < image[axis])?;
                (tap, place, step) = (tap / patch[axis], place / grid[axis], step * image[axis]);
            }
            Some(pixel)
        };
        let targets = cx.build(&[taps, count], DType::I32, |out: &mut [i32]| {
            for (at, out) in out.iter_mut().enumerate() {
                *out = pixel_of(at / count, at % count).unwrap_or(pixels) as i32;
            }
            Ok(())
        })?;
        let by_tap = transpose(cx, &x.reshape(&[batch, depth / taps, taps, count])?, &[2, 3, 0, 1])?;
        let sums = segment_sum(cx, &by_tap, &targets, pixels + 1)?;
        let sums = crate::ops::view::slice(cx, &sums, &[0; 3], &[pixels, batch, depth / taps])?;
        let stored =
            transpose(cx, &sums, &[1, 0, 2])?.reshape(&[&[batch], &image[..], &[depth / taps]].concat())?;
        Ok(View::new(stored, &channels_last(image.len() + 2)))
    })
}
