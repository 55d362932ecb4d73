//! Tensors made from a few numbers.

use super::cast::integers;
use super::elementwise::broadcast_shapes;
use super::prelude::*;
use crate::tensor::with_number;
use crate::tensor::{with_element, with_primitive};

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
    let bytes = element_bytes(dtype, value);
    let filled = cx.defer(&[], shape, dtype, move |cpu, _, out| {
        with_element!(dtype, T => {
            let element: T = bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()]);
            cpu.threads.for_rows(out.of_mut(), 64, 16, |_, out| out.fill(element));
        });
    })?;
    filled.value().mark_uniform(value);
    Ok(filled)
}

/// `start`, `start + step` and so on.
pub fn sequence(cx: &dyn Context, len: usize, dtype: DType, start: f64, step: f64) -> Result<Tensor> {
    ensure!(dtype == dtype.widened() && dtype < DType::Complex64, DType, "a range cannot be {dtype}");
    cx.defer(&[], &[len], dtype, move |_, _, out| {
        with_number!(dtype, T => for (index, out) in out.of_mut::<T>().iter_mut().enumerate() {
            *out = (start + index as f64 * step) as T;
        });
    })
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
