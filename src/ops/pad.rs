use bytemuck::Pod;

use super::create::{element_bytes, fill};
use super::gather::take;
use super::prelude::*;
use crate::kernels::Cpu;
use crate::tensor::with_element;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Padding {
    /// Before and after each axis.
    pub amounts: Vec<[usize; 2]>,
    pub value: Real,
}

fn padded_shape(x: &Tensor, amounts: &[[usize; 2]]) -> Result<Shape> {
    ensure!(amounts.len() == x.rank(), Shape, "paddings {amounts:?} do not suit shape {:?}", x.shape());
    Ok(x.shape().iter().zip(amounts).map(|(size, [before, after])| before + size + after).collect())
}

pub fn pad(cx: &dyn Context, x: &Tensor, amounts: &[[usize; 2]], value: f64) -> Result<Tensor> {
    let shape = padded_shape(x, amounts)?;
    if shape[..] == *x.shape() {
        return Ok(x.clone());
    }
    if x.dtype() == DType::U8 && !(0.0..256.0).contains(&value) {
        return pad(cx, &widen(cx, x)?, amounts, value);
    }
    if x.is_empty() {
        return fill(cx, &shape, x.dtype(), value);
    }
    cx.apply(Padding { amounts: amounts.to_vec(), value: Real::new(value) }, &[x], &shape, x.dtype())
}

impl Op for Padding {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let bytes = element_bytes(out.dtype, self.value.double());
        with_element!(out.dtype, T => {
            let element: T = bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()]);
            self.copy(cpu, inputs[0].shape, element, inputs[0].of(), out.of());
        });
        Ok(())
    }
}

impl Padding {
    /// Works in rows that start at the last padded axis, since each of those holds one run of the input.
    fn copy<T: Pod + Send + Sync>(&self, cpu: &Cpu, shape: &[usize], element: T, input: &[T], out: &mut [T]) {
        let axis = self.amounts.iter().rposition(|&amount| amount != [0, 0]).unwrap_or(0);
        let inner: usize = shape[axis + 1..].iter().product();
        let ([before, after], run_len) =
            (self.amounts[axis].map(|amount| amount * inner), shape[axis] * inner);
        let input_row = |mut row: usize| {
            let (mut start, mut stride) = (0, run_len);
            for (&size, [before, after]) in shape[..axis].iter().zip(&self.amounts).rev() {
                let padded = before + size + after;
                start += Some((row % padded).wrapping_sub(*before)).filter(|&at| at < size)? * stride;
                (row, stride) = (row / padded, stride * size);
            }
            Some(&input[start..][..run_len])
        };
        let row_len = before + run_len + after;
        cpu.threads.for_rows(out, row_len, row_len / 2 + 30, |first, out| {
            for (row, out) in (first..).zip(out.chunks_exact_mut(row_len)) {
                let Some(values) = input_row(row) else {
                    out.fill(element);
                    continue;
                };
                out[..before].fill(element);
                out[before..][..run_len].copy_from_slice(values);
                out[before + run_len..].fill(element);
            }
        });
    }
}

/// Pads with the mirror image of the tensor, which starts at the edge itself if `symmetric`.
pub fn mirror_pad(cx: &dyn Context, x: &Tensor, amounts: &[[usize; 2]], symmetric: bool) -> Result<Tensor> {
    padded_shape(x, amounts)?;
    let (mut padded, skipped) = (x.clone(), usize::from(!symmetric));
    for (axis, &[before, after]) in amounts.iter().enumerate().filter(|(_, amount)| **amount != [0, 0]) {
        let len = x.shape()[axis];
        ensure!(
            before.max(after) + skipped <= len,
            Shape,
            "cannot mirror {amounts:?} of shape {:?}",
            x.shape()
        );
        let order = (skipped..skipped + before).rev().chain(0..len).chain((0..len - skipped).rev());
        let indices = cx.build(&[before + len + after], DType::I32, |out| {
            out.iter_mut().zip(order).for_each(|(out, index)| *out = index as i32);
            Ok(())
        })?;
        padded = take(cx, &padded, &indices, axis, 0)?;
    }
    Ok(padded)
}
