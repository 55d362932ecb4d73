//! Ops that look through a view which is still queued, and work on its source. The program most likely disposes of
//! the view unread, and then it is never computed.
//!
//! A model that was converted from PyTorch transposes its image to channels first after each convolution, and back
//! before the next. Here the ops in between hand the transposition on, until the two cancel.

use super::prelude::*;
use super::{concat, elementwise, pad, view};
use crate::kernels::math::{Binary, Unary};

/// Axis `i` of an image with channels first is axis `FIRST[i]` of one with channels last.
const FIRST: [usize; 4] = [0, 3, 1, 2];
const LAST: [usize; 4] = [0, 2, 3, 1];

/// What there is for each axis of an image, with channels last.
fn last<T: Copy>(each: &[T]) -> Option<[T; 4]> {
    (each.len() == 4).then(|| LAST.map(|axis| each[axis]))
}

/// The image that `x` is the transposition of.
fn channels_last(cx: &dyn Context, x: &Tensor) -> Option<Tensor> {
    let shape = last(x.shape())?;
    let (layout, source) = cx.queued_view(x)?;
    source.reshape(&shape).ok().filter(|_| layout == view::permuted(&shape, &FIRST).1)
}

fn channels_first(cx: &dyn Context, image: Result<Tensor>) -> Result<Tensor> {
    view::transpose(cx, &image?, &FIRST)
}

/// Applies an op to which the order of the axes is nothing.
fn in_either_order(cx: &dyn Context, x: &Tensor, op: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    match channels_last(cx, x) {
        Some(image) => channels_first(cx, op(&image)),
        None => op(x),
    }
}

pub fn transpose(cx: &dyn Context, x: &Tensor, order: &[usize]) -> Result<Tensor> {
    (order == LAST).then(|| channels_last(cx, x)).flatten().map_or_else(|| view::transpose(cx, x, order), Ok)
}

pub fn unary(cx: &dyn Context, function: Unary, x: &Tensor) -> Result<Tensor> {
    in_either_order(cx, x, |x| elementwise::unary(cx, function, x))
}

pub fn clamp(cx: &dyn Context, x: &Tensor, low: f64, high: f64) -> Result<Tensor> {
    in_either_order(cx, x, |x| elementwise::clamp(cx, x, low, high))
}

pub fn binary(cx: &dyn Context, function: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let apply = |a: &Tensor, b: &Tensor| elementwise::binary(cx, function, a, b);
    if let Some(pattern) = (a.shape() == b.shape()).then(|| repeated_row(cx, b)).flatten() {
        return apply(a, &pattern);
    }
    let images = match (channels_last(cx, a), channels_last(cx, b)) {
        (Some(left), Some(right)) if a.shape() == b.shape() => Some((left, right)),
        (Some(left), _) => per_channel(b, a).map(|right| (left, right)),
        (_, Some(right)) => per_channel(a, b).map(|left| (left, right)),
        _ => None,
    };
    match images {
        Some((left, right)) => channels_first(cx, apply(&left, &right)),
        None => apply(a, b),
    }
}

/// The row that `x` repeats.
fn repeated_row(cx: &dyn Context, x: &Tensor) -> Option<Tensor> {
    let (layout, source) = cx.queued_view(x)?;
    let len = layout.period().filter(|len| x.shape().last() == Some(len))?;
    source.reshape(&[len]).ok()
}

/// `x` with channels last, if it has at most one value for each channel of each image.
fn per_channel(x: &Tensor, image: &Tensor) -> Option<Tensor> {
    let mut shape = [1; 4];
    shape[4usize.checked_sub(x.rank())?..].copy_from_slice(x.shape());
    let fits = shape[2..] == [1, 1] && (0..2).all(|axis| [1, image.shape()[axis]].contains(&shape[axis]));
    x.reshape(&last(&shape)?).ok().filter(|_| fits)
}

pub fn pad(cx: &dyn Context, x: &Tensor, amounts: &[[usize; 2]], value: f64) -> Result<Tensor> {
    match channels_last(cx, x).zip(last(amounts)) {
        Some((image, amounts)) => channels_first(cx, pad::pad(cx, &image, &amounts, value)),
        None => pad::pad(cx, x, amounts, value),
    }
}

pub fn concat(cx: &dyn Context, parts: &[Tensor], axis: usize) -> Result<Tensor> {
    // An error would name the wrong shapes, and so is left to the plain way.
    let images: Option<Vec<_>> = parts.iter().map(|part| channels_last(cx, part)).collect();
    let joined =
        images.zip(FIRST.get(axis)).and_then(|(images, &axis)| concat::concat(cx, &images, axis).ok());
    match joined {
        Some(image) => channels_first(cx, Ok(image)),
        None => concat::concat(cx, parts, axis),
    }
}
