//! Complex numbers, and the Fourier transform.

use std::cell::RefCell;

use num_complex::Complex32;
use rustfft::{FftDirection, FftPlanner};

use super::cast::{cast, map};
use super::elementwise::{Zipped, zip, zipped};
use super::prelude::*;
use crate::kernels::math::{Binary, Unary};

pub fn complex(cx: &dyn Context, real: &Tensor, imaginary: &Tensor) -> Result<Tensor> {
    zip(cx, &float(cx, real)?, &float(cx, imaginary)?, DType::Complex64, zipped!(Complex32::new))
}

pub fn real(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    map(cx, &cast(cx, x, DType::Complex64)?, DType::F32, |x: Complex32| x.re)
}

pub fn imaginary(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    map(cx, &cast(cx, x, DType::Complex64)?, DType::F32, |x: Complex32| x.im)
}

pub(super) fn unary(cx: &dyn Context, op: Unary, x: &Tensor) -> Result<Tensor> {
    match op {
        // In doubles, the squares cannot overflow.
        Unary::Abs => map(cx, x, DType::F32, |x: Complex32| {
            (f64::from(x.re).powi(2) + f64::from(x.im).powi(2)).sqrt() as f32
        }),
        Unary::Neg => map(cx, x, DType::Complex64, |x: Complex32| -x),
        Unary::Square => map(cx, x, DType::Complex64, |x: Complex32| x * x),
        Unary::Reciprocal => map(cx, x, DType::Complex64, |x: Complex32| x.finv()),
        Unary::Sign => {
            map(cx, x, DType::Complex64, |x: Complex32| if x.norm() == 0.0 { x } else { x / x.norm() })
        }
        Unary::Exp => map(cx, x, DType::Complex64, Complex32::exp),
        _ => bail!(DType, "{op:?} does not support complex64 tensors"),
    }
}

pub(super) fn binary(cx: &dyn Context, op: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let function: Zipped<Complex32, Complex32> = match op {
        Binary::Add => zipped!(|a, b| a + b),
        Binary::Sub => zipped!(|a, b| a - b),
        Binary::Mul => zipped!(|a, b| a * b),
        Binary::Div => zipped!(|a, b| a / b),
        Binary::Pow => zipped!(Complex32::powc),
        Binary::SquaredDifference => {
            zipped!(|a: Complex32, b: Complex32| Complex32::from((a - b).norm_sqr()))
        }
        _ => bail!(DType, "{op:?} does not support complex64 tensors"),
    };
    zip(cx, &cast(cx, a, DType::Complex64)?, &cast(cx, b, DType::Complex64)?, DType::Complex64, function)
}

/// The discrete Fourier transform along the last axis.
pub fn fft(cx: &dyn Context, x: &Tensor, inverse: bool) -> Result<Tensor> {
    thread_local! {
        /// A planner keeps every plan that it has made, so it is replaced when the length changes.
        static PLANNER: RefCell<(usize, FftPlanner<f32>)> = RefCell::new((0, FftPlanner::new()));
    }
    let [_, len, _] = x.around(x.rank().saturating_sub(1))?;
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    cx.defer(&[&cast(cx, x, DType::Complex64)?], x.shape(), DType::Complex64, move |cpu, inputs, out| {
        let plan = PLANNER.with_borrow_mut(|planner| {
            if planner.0 != len {
                *planner = (len, FftPlanner::new());
            }
            planner.1.plan_fft(len, direction)
        });
        cpu.threads.for_rows(out.of_mut::<Complex32>(), len, 8 * len, |first, out| {
            out.copy_from_slice(&inputs[0].of()[first * len..][..out.len()]);
            plan.process(out);
            if inverse {
                out.iter_mut().for_each(|value| *value /= len as f32);
            }
        });
    })
}
