//! Tensors made from a few numbers.

use super::cast::integers;
use super::pointwise::broadcast_shapes;
use super::prelude::*;
use crate::tensor::{with_element, with_number, with_primitive};

/// The bytes of one element that stands for `value`.
pub(super) fn element_bytes(dtype: DType, value: f64) -> [u8; 8] {
    let mut bytes = [0; 8];
    match dtype {
        DType::Bool => bytes[0] = u8::from(value != 0.0),
        DType::F16 => bytes[..2].copy_from_slice(&half::f16::from_f64(value).to_ne_bytes()),
        DType::Complex64 => return element_bytes(DType::F32, value),
        DType::String => {}
        _ => {
            with_primitive!(dtype, T => bytes[..size_of::<T>()].copy_from_slice(&(value as T).to_ne_bytes()))
        }
    }
    bytes
}

pub fn fill(cx: &dyn Context, shape: &[usize], dtype: DType, value: f64) -> Result<Tensor> {
    let filled = cx.apply(Fill(Real::new(value)), &[], shape, dtype)?;
    filled.value().mark_uniform(value);
    Ok(filled)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Fill(Real);

impl Op for Fill {
    fn run(&self, Work { cpu, out, .. }: Work) -> Result<()> {
        let bytes = element_bytes(out.dtype, self.0.double());
        with_element!(out.dtype, T => {
            let element: T = bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()]);
            cpu.threads.for_rows(out.of(), 64, 16, |_, out| out.fill(element));
        });
        Ok(())
    }
}

/// `start`, `start + step` and so on.
pub fn sequence(cx: &dyn Context, len: usize, dtype: DType, start: f64, step: f64) -> Result<Tensor> {
    ensure!(dtype == dtype.widened() && dtype < DType::Complex64, DType, "a range cannot be {dtype}");
    cx.apply(Sequence { start: Real::new(start), step: Real::new(step) }, &[], &[len], dtype)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sequence {
    start: Real,
    step: Real,
}

impl Op for Sequence {
    fn run(&self, Work { out, .. }: Work) -> Result<()> {
        let (start, step) = (self.start.double(), self.step.double());
        with_number!(out.dtype, T => for (index, out) in out.of::<T>().iter_mut().enumerate() {
            *out = (start + index as f64 * step) as T;
        });
        Ok(())
    }
}

/// The shape that two shapes, given as tensors, broadcast to.
pub fn broadcast_args(cx: &dyn Context, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let sizes = |shape: &Tensor| -> Result<Shape> {
        let shape = integers(cx, shape, "a shape")?;
        let sizes = cx.read(&shape)?.of::<i32>();
        // An unknown size, -1, comes back out of the conversion as it went in.
        Ok(sizes.iter().map(|&size| size as usize).collect())
    };
    let shape: Vec<_> = broadcast_shapes(&sizes(a)?, &sizes(b)?)?.iter().map(|&size| size as i32).collect();
    cx.constant(&[shape.len()], DType::I32, &shape)
}
