use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use num_complex::Complex32;

use super::chain::Map;
use super::context::Context;
use super::op::{Op, Work};
use super::pointwise::map_elements;
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Tensor, with_primitive};

/// Integers wrap. Floats truncate and saturate on the way to int32 or wider, and NaN becomes 0.
/// Anything but zero is true.
pub fn cast(cx: &dyn Context, x: &Tensor, dtype: DType) -> Result<Tensor> {
    use DType::{Bool, Complex64, F16, F32, F64, I4, I8, I16, I32, String, U4, U8, U16, U32};
    let by_way_of = |between: DType| cast(cx, &cast(cx, x, between)?, dtype);
    match (x.dtype(), dtype) {
        (from, to) if from == to => Ok(x.clone()),
        (from @ String, to) | (from, to @ String) => bail!(DType, "{from} tensors cannot be used as {to}"),
        (_, U4 | I4) => bail!(Unsupported, "only quantising gives {dtype} tensors"),
        (Bool | U8 | I8 | I32, F32) => cx.apply(Map::Convert, &[x], x.shape(), F32),
        // These are mostly weights, so the result is kept for the next run, and with it its packed form.
        (F16, F32) => cx.derive(Cast(F32), x, x.shape(), F32),
        (Complex64, F32) | (F32, Complex64 | F16) => cx.apply(Cast(dtype), &[x], x.shape(), dtype),
        (Complex64 | F16, _) | (_, Complex64 | F16) => by_way_of(F32),
        (F32 | F64, U8 | I8 | I16 | U16 | U32) => by_way_of(dtype.widened()),
        _ => cx.apply(Cast(dtype), &[x], x.shape(), dtype),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Cast(DType);

impl Op for Cast {
    fn run(&self, work: Work) -> Result<()> {
        match (work.inputs[0].dtype, self.0) {
            (DType::F16, _) => widen_halves(work),
            (_, DType::F16) => map_elements(work, f16::from_f32),
            (DType::Complex64, _) => map_elements(work, |x: Complex32| x.re),
            (_, DType::Complex64) => map_elements(work, |x: f32| Complex32::from(x)),
            (from, DType::Bool) => {
                convert(work, with_primitive!(from, T => converter!(|x: T| u8::from(x != 0 as T))))
            }
            (from, to) => {
                convert(work, with_primitive!(from, T => with_primitive!(to, U => converter!(|x: T| x as U))))
            }
        }
    }
}

fn widen_halves(Work { cpu, inputs, out, .. }: Work) -> Result<()> {
    cpu.threads.for_rows(out.of(), 64, 16, |line, out| {
        crate::kernels::half::widen(cpu.level, &inputs[0].of()[line * 64..], out);
    });
    Ok(())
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

fn convert(Work { cpu, inputs, out, .. }: Work, converter: Converter) -> Result<()> {
    let (from, to) = (inputs[0].dtype.size(), out.dtype.size());
    cpu.threads
        .for_rows(out.bytes, 64 * to, 32, |line, out| converter(&inputs[0].of()[line * 64 * from..], out));
    Ok(())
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
    if matches!(x.dtype(), DType::Bool | DType::U8 | DType::I8 | DType::I32) {
        Ok(x.clone())
    } else {
        float(cx, x)
    }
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
    let wide = if x.dtype() == DType::U32 { &cast(cx, x, DType::I64)? } else { x };
    cx.apply(Saturate, &[wide], x.shape(), DType::I32)
}

/// From 64 bits to 32.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Saturate;

impl Op for Saturate {
    fn run(&self, work: Work) -> Result<()> {
        match work.inputs[0].dtype {
            DType::U64 => map_elements(work, |x: u64| x.min(i32::MAX as u64) as i32),
            _ => map_elements(work, |x: i64| x.clamp(i32::MIN.into(), i32::MAX.into()) as i32),
        }
    }
}
