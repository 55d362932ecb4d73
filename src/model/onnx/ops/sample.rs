//! Sampling images at places that the graph computes.

use super::prelude::*;
use crate::model::call::size;
use crate::model::view::channels_last;
use crate::ops::concat::concat;
use crate::ops::create::fill;
use crate::ops::gather::take;
use crate::ops::reduce::{Reduction, reduce};
use crate::ops::resample::{cubic, triangle};

pub const OPS: &[TableLine] = &[("GridSample", grid_sample), ("RoiAlign", roi_align)];

/// The number of a pixel in the whole batch, and its weight.
type Term = (usize, f32);

/// For each of `rows`, combines `width` weighted pixels of a channels-last `x`. Terms that are left out are zero.
fn blend(
    cx: &dyn Context,
    x: &Tensor,
    kind: Reduction,
    [rows, width]: [usize; 2],
    terms: impl Fn(usize) -> Vec<Term>,
) -> Result<Tensor> {
    let [pixel_count, channels, _] = x.around(x.rank() - 1)?;
    let mut weights = cx.allocate(DType::F32, crate::tensor::element_count(&[rows, width])?)?;
    let pixels = cx.build(&[rows, width], DType::I32, |pixels: &mut [i32]| {
        pixels.fill(-1);
        weights.of_mut::<f32>().fill(0.0);
        for row in 0..rows {
            for (at, (pixel, weight)) in (row * width..).zip(terms(row)) {
                (pixels[at], weights.of_mut::<f32>()[at]) = (pixel as i32, weight);
            }
        }
        Ok(())
    })?;
    let values = take(cx, &x.reshape(&[pixel_count, channels])?, &pixels, 0, 0)?;
    let weights = cx.constant(&[rows, width, 1], DType::F32, weights.of::<f32>())?;
    reduce(cx, kind, &binary(cx, Binary::Mul, &values, &weights)?, &[1], false)
}

/// Extends terms by an axis of `len` pixels.
fn cross(outer: &[Term], len: usize, inner: &[Term]) -> Vec<Term> {
    outer
        .iter()
        .flat_map(|&(pixel, weight)| inner.iter().map(move |&(at, share)| (pixel * len + at, weight * share)))
        .collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Border {
    Zeros,
    Clamp,
    Reflect,
}

fn grid_sample(s: &Site) -> Lowered {
    let width: usize =
        s.choice("mode", &[("linear", 2), ("bilinear", 2), ("nearest", 1), ("cubic", 4), ("bicubic", 4)]);
    let border = s.choice(
        "padding_mode",
        &[("zeros", Border::Zeros), ("border", Border::Clamp), ("reflection", Border::Reflect)],
    );
    let margin = if s.flag("align_corners", false) { 0.0 } else { 0.5 };
    let taps = move |place: f32, len: usize| -> Vec<Term> {
        let (last, extent) = (len as f32 - 1.0, len as f32 - 1.0 + 2.0 * margin);
        let bring_inside = |at: f32| match border {
            Border::Zeros => at,
            Border::Reflect if extent > 0.0 => {
                (extent - ((at + margin).rem_euclid(2.0 * extent) - extent).abs() - margin).max(0.0).min(last)
            }
            _ => at.max(0.0).min(last),
        };
        let at = (place + 1.0) / 2.0 * extent - margin;
        let at = if width == 4 { at } else { bring_inside(at) };
        let first = if width == 1 { at.round_ties_even() } else { at.floor() + 1.0 - (width / 2) as f32 };
        let weigh = |tap: f32| [1.0, triangle(tap - at), cubic(-0.75, tap - at)][width / 2];
        let terms = (0..width).map(|step| first + step as f32).map(|tap| (bring_inside(tap), weigh(tap)));
        terms
            .filter(|(tap, _)| (0.0..=last).contains(tap))
            .map(|(tap, weight)| ((tap as usize).min(len - 1), weight))
            .collect()
    };
    op(move |cx, c| {
        let (shape, grid) = (c.view(0)?.shape(), float(cx, &c.tensor(1)?)?);
        let fits = matches!(shape.len(), 3..=5)
            && grid.rank() == shape.len()
            && [grid.shape()[0], grid.shape()[grid.rank() - 1]] == [shape[0], shape.len() - 2];
        ensure!(fits, Shape, "a grid of shape {:?} does not suit shape {shape:?}", grid.shape());
        let (sizes, places) = (&shape[2..], cx.read(&grid)?.of::<f32>());
        let rows = places.len() / sizes.len();
        let terms = |row: usize| {
            let axes = sizes.iter().zip(places[row * sizes.len()..][..sizes.len()].iter().rev());
            axes.fold(vec![(row / (rows / shape[0]), 1.0)], |terms, (&len, &place)| {
                cross(&terms, len, &taps(place, len))
            })
        };
        c.view(0)?.map_in(cx, &channels_last(shape.len()), |x| {
            blend(cx, x, Reduction::Sum, [rows, width.pow(sizes.len() as u32)], terms)?
                .reshape(&[&grid.shape()[..grid.rank() - 1], &[shape[1]]].concat())
        })
    })
}

fn roi_align(s: &Site) -> Lowered {
    /// The terms of one bin are listed outside the pool and its limit.
    const MAX_SAMPLES: usize = 256;
    let kind = s.choice("mode", &[("avg", Reduction::Sum), ("max", Reduction::Max)]);
    let is_centred = s.opset >= 16
        && s.choice("coordinate_transformation_mode", &[("half_pixel", true), ("output_half_pixel", false)]);
    let (bins, ratio, scale) = (
        ["output_height", "output_width"].map(|name| s.size(name, 1)),
        s.size("sampling_ratio", 0),
        s.real("spatial_scale", 1.0) as f32,
    );
    op(move |cx, c| {
        c.view(0)?.map_in(cx, &channels_last(4), |x| {
            let ([batch, height, width, channels], corners, images) =
                (crate::ops::resize::image_dims(x)?, c.values::<f32>(1, DType::F32)?, c.sizes(2)?);
            let fits = corners.len() == 4 * images.len() && images.iter().all(|&image| image < batch);
            ensure!(
                fits,
                Shape,
                "regions of shape {:?} in images {images:?} do not suit shape {:?}",
                c.view(1)?.shape(),
                c.view(0)?.shape()
            );
            let mut parts = vec![fill(cx, &[0, channels], DType::F32, 0.0)?];
            for (&[left, top, right, bottom], &image) in corners.as_chunks().0.iter().zip(&images) {
                let axes = [(top, bottom, bins[0]), (left, right, bins[1])].map(|(from, to, bins)| {
                    let (start, extent) = if is_centred {
                        (from * scale - 0.5, (to - from) * scale)
                    } else {
                        (from * scale, ((to - from) * scale).max(1.0))
                    };
                    let step = extent / bins as f32;
                    (start, step, if ratio > 0 { ratio } else { step.ceil() as usize })
                });
                let samples = axes.map(|(.., samples)| samples);
                ensure!(
                    samples.iter().all(|&count| count <= MAX_SAMPLES),
                    OutOfMemory,
                    "{samples:?} samples a bin are above the limit of {MAX_SAMPLES}"
                );
                let taps = |axis: usize, bin: usize, len: usize| {
                    let (start, step, samples) = axes[axis];
                    let places = (0..samples)
                        .map(|at| start + (bin as f32 + (at as f32 + 0.5) / samples as f32) * step);
                    let share = if kind == Reduction::Sum { (samples as f32).recip() } else { 1.0 };
                    let pairs = places
                        .filter(|at| (-1.0..=len as f32).contains(at))
                        .map(|at| crate::ops::resize::tap(at.clamp(0.0, len as f32 - 1.0), len));
                    pairs
                        .flat_map(|tap| {
                            tap.between.into_iter().zip([(1.0 - tap.weight) * share, tap.weight * share])
                        })
                        .collect::<Vec<_>>()
                };
                let terms = |row: usize| {
                    cross(
                        &cross(&[(image, 1.0)], height, &taps(0, row / bins[1], height)),
                        width,
                        &taps(1, row % bins[1], width),
                    )
                };
                parts.push(blend(
                    cx,
                    x,
                    kind,
                    [size((bins[0] * bins[1]) as i64)?, (4 * samples[0] * samples[1]).max(1)],
                    terms,
                )?);
            }
            concat(cx, &parts, 0)?.reshape(&[images.len(), bins[0], bins[1], channels])
        })
    })
}
