use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::f16;

use super::prelude::*;
use super::{Map, Work, complex, create};
use crate::tensor::with_primitive;

/// Integers wrap. Floats truncate and saturate on the way to int32 or wider, and NaN becomes 0.
/// Anything but zero is true.
pub fn cast(cx: &dyn Context, x: &Tensor, dtype: DType) -> Result<Tensor> {
    use DType::{Bool, Complex64, F16, F32, F64, I8, I16, I32, String, U8, U16, U32};
    match (x.dtype(), dtype) {
        (from, to) if from == to => Ok(x.clone()),
        (from @ String, to) | (from, to @ String) => bail!(DType, "{from} tensors cannot be used as {to}"),
        (Complex64, _) => cast(cx, &complex::real(cx, x)?, dtype),
        (_, Complex64) => complex::complex(cx, x, &create::fill(cx, x.shape(), F32, 0.0)?),
        (Bool | U8 | I32, F32) => cx.node(&[x], x.shape(), F32, Work::Map(Map::Convert)),
        // These are mostly weights, so the result is kept for the next run, and with it its packed form.
        (F16, F32) => cx.derive(x, ("float32", &[]), x.shape(), || map(cx, x, F32, f16::to_f32)),
        (F32, F16) => map(cx, x, F16, f16::from_f32),
        (F16, _) | (_, F16) => cast(cx, &cast(cx, x, F32)?, dtype),
        (F32 | F64, U8 | I8 | I16 | U16 | U32) => cast(cx, &cast(cx, x, dtype.widened())?, dtype),
        (from, Bool) => {
            convert(cx, x, Bool, with_primitive!(from, T => converter!(|x: T| u8::from(x != 0 as T))))
        }
        (from, to) => convert(
            cx,
            x,
            to,
            with_primitive!(from, T => with_primitive!(to, U => converter!(|x: T| x as U))),
        ),
    }
}

/// A scalar function over the bytes of a run, so that a hundred pairs of types share one driver.
type Converter = fn(&[u8], &mut [u8]);

macro_rules! converter {
    ($function:expr) => {
        |from, to| {
            cast_slice_mut(to).iter_mut().zip(cast_slice(from)).for_each(|(out, &x)| *out = $function(x))
        }
    };
}

use converter;

fn convert(cx: &dyn Context, x: &Tensor, dtype: DType, converter: Converter) -> Result<Tensor> {
    let (from, to) = (x.dtype().size(), dtype.size());
    cx.defer(&[x], x.shape(), dtype, move |cpu, inputs, out| {
        cpu.threads.for_rows(out.of_mut(), 64 * to, 32, |line, out| {
            converter(&inputs[0].of()[line * 64 * from..], out)
        });
    })
}

/// Applies a scalar function, outside fusion.
pub fn map<T: Pod + Sync, U: Pod + Send>(
    cx: &dyn Context,
    x: &Tensor,
    dtype: DType,
    function: impl Fn(T) -> U + Send + Sync + 'static,
) -> Result<Tensor> {
    cx.defer(&[x], x.shape(), dtype, move |cpu, inputs, out| {
        cpu.threads.for_rows(out.of_mut(), 64, 32, |line, out| {
            out.iter_mut().zip(&inputs[0].of()[line * 64..]).for_each(|(out, &x)| *out = function(x));
        });
    })
}

fn ensure_real(x: &Tensor) -> Result<()> {
    ensure!(x.dtype() < DType::Complex64, DType, "{} tensors are not supported here", x.dtype());
    Ok(())
}

/// A real tensor as float32.
pub fn float(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    ensure_real(x)?;
    cast(cx, x, DType::F32)
}

/// A real tensor as one of the types that fused float kernels convert as they read.
pub(super) fn readable(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    if matches!(x.dtype(), DType::Bool | DType::U8 | DType::I32) { Ok(x.clone()) } else { float(cx, x) }
}

/// A real tensor as one of the types that arithmetic is done in.
pub fn widen(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    ensure_real(x)?;
    cast(cx, x, x.dtype().widened())
}

/// Two real tensors as one of the types that arithmetic is done in.
pub(super) fn widen_both(cx: &dyn Context, a: &Tensor, b: &Tensor) -> Result<[Tensor; 2]> {
    ensure_real(a).and(ensure_real(b))?;
    let dtype = a.dtype().max(b.dtype()).widened();
    Ok([cast(cx, a, dtype)?, cast(cx, b, dtype)?])
}

/// Indices as int32; `role` names them in the error. They saturate, so one that is out of range stays so.
pub fn integers(cx: &dyn Context, x: &Tensor, role: &str) -> Result<Tensor> {
    ensure!(x.dtype().is_integer(), DType, "{role} must be int32, not {}", x.dtype());
    if x.dtype() <= DType::I32 {
        return cast(cx, x, DType::I32);
    }
    let low = if x.dtype() == DType::U64 { 0 } else { i32::MIN.into() };
    map(cx, &cast(cx, x, DType::I64)?, DType::I32, move |x: i64| match x {
        x if x < low => i32::MIN,
        x => x.min(i32::MAX.into()) as i32,
    })
}
