use bytemuck::Pod;

use super::prelude::*;
use super::{Map, Work, complex, create};

/// Floats truncate and saturate on the way to int32, and NaN becomes 0. Anything but zero is true.
pub fn cast(g: &dyn Graph, x: &Tensor, dtype: DType) -> Result<Tensor> {
    use DType::{Bool, Complex64, F32, I32, U8};
    match (x.dtype(), dtype) {
        (from, to) if from == to => Ok(x.clone()),
        (Complex64, _) => cast(g, &complex::real(g, x)?, dtype),
        (_, Complex64) => complex::complex(g, x, &create::fill(g, x.shape(), F32, 0.0)?),
        (_, F32) => g.node(&[x], x.shape(), F32, Work::Map(Map::Convert)),
        (F32, I32) => map(g, x, dtype, |x: f32| x as i32),
        (F32, U8) => map(g, x, dtype, |x: f32| x as i32 as u8),
        (F32, Bool) => map(g, x, dtype, |x: f32| u8::from(x != 0.0)),
        (I32, U8) => map(g, x, dtype, |x: i32| x as u8),
        (I32, _) => map(g, x, dtype, |x: i32| u8::from(x != 0)),
        (_, I32) => map(g, x, dtype, |x: u8| i32::from(x)),
        (_, Bool) => map(g, x, dtype, |x: u8| u8::from(x != 0)),
        (_, U8) => map(g, x, dtype, |x: u8| x),
    }
}

/// Applies a scalar function, outside fusion.
pub(super) fn map<T: Pod + Sync, U: Pod + Send>(
    g: &dyn Graph,
    x: &Tensor,
    dtype: DType,
    function: impl Fn(T) -> U + Send + Sync + 'static,
) -> Result<Tensor> {
    g.defer(&[x], x.shape(), dtype, move |cpu, inputs, out| {
        cpu.threads.for_rows(out.of_mut(), 64, 32, |line, out| {
            out.iter_mut().zip(&inputs[0].of()[line * 64..]).for_each(|(out, &x)| *out = function(x));
        });
    })
}

pub(super) fn ensure_real(x: &Tensor) -> Result<()> {
    ensure!(x.dtype() != DType::Complex64, DType, "complex64 tensors are not supported here");
    Ok(())
}

/// A real tensor as float32.
pub(super) fn float(g: &dyn Graph, x: &Tensor) -> Result<Tensor> {
    ensure_real(x)?;
    cast(g, x, DType::F32)
}

/// A real tensor as one of the two types that arithmetic is done in: int32 or float32.
pub(super) fn widen(g: &dyn Graph, x: &Tensor) -> Result<Tensor> {
    ensure_real(x)?;
    cast(g, x, x.dtype().max(DType::I32))
}

/// An integer tensor as int32; `role` names it in the error.
pub(super) fn integers(g: &dyn Graph, x: &Tensor, role: &str) -> Result<Tensor> {
    ensure!(x.dtype() <= DType::I32, DType, "{role} must be int32, not {}", x.dtype());
    cast(g, x, DType::I32)
}
