//! Complex numbers, and the Fourier transform.

use std::cell::RefCell;

use num_complex::Complex32;
use rustfft::{FftDirection, FftPlanner};

use super::cast::cast;
use super::pointwise::{Zipped, apply_to_pair, map_elements, zip_elements, zipped};
use super::prelude::*;
use crate::kernels::math::{Binary, Unary};

pub fn complex(cx: &dyn Context, real: &Tensor, imaginary: &Tensor) -> Result<Tensor> {
    apply_to_pair(cx, Complex::Join, [&float(cx, real)?, &float(cx, imaginary)?], DType::Complex64)
}

pub fn real(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    cast(cx, x, DType::F32)
}

pub fn imaginary(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    cx.apply(Complex::Imaginary, &[&cast(cx, x, DType::Complex64)?], x.shape(), DType::F32)
}

pub(super) fn unary(cx: &dyn Context, op: Unary, x: &Tensor) -> Result<Tensor> {
    if op == Unary::Abs {
        return cx.apply(Complex::Magnitude, &[x], x.shape(), DType::F32);
    }
    unary_function(op)?;
    cx.apply(Complex::Unary(op), &[x], x.shape(), DType::Complex64)
}

pub(super) fn binary(cx: &dyn Context, op: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    binary_function(op)?;
    let inputs = [&cast(cx, a, DType::Complex64)?, &cast(cx, b, DType::Complex64)?];
    apply_to_pair(cx, Complex::Binary(op), inputs, DType::Complex64)
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Complex {
    Join,
    Imaginary,
    Magnitude,
    Unary(Unary),
    Binary(Binary),
}

impl Op for Complex {
    fn run(&self, work: Work) -> Result<()> {
        match *self {
            Self::Join => zip_elements::<f32, _>(work, zipped!(Complex32::new)),
            Self::Imaginary => map_elements(work, |x: Complex32| x.im),
            // In doubles, the squares cannot overflow.
            Self::Magnitude => map_elements(work, |x: Complex32| {
                (f64::from(x.re).powi(2) + f64::from(x.im).powi(2)).sqrt() as f32
            }),
            Self::Unary(op) => map_elements(work, unary_function(op)?),
            Self::Binary(op) => zip_elements(work, binary_function(op)?),
        }
    }
}

fn unary_function(op: Unary) -> Result<fn(Complex32) -> Complex32> {
    Ok(match op {
        Unary::Neg => |x| -x,
        Unary::Square => |x| x * x,
        Unary::Reciprocal => Complex32::finv,
        Unary::Sign => |x| if x.norm() == 0.0 { x } else { x / x.norm() },
        Unary::Exp => Complex32::exp,
        _ => bail!(DType, "{op:?} does not support complex64 tensors"),
    })
}

fn binary_function(op: Binary) -> Result<Zipped<Complex32, Complex32>> {
    Ok(match op {
        Binary::Add => zipped!(|a, b| a + b),
        Binary::Sub => zipped!(|a, b| a - b),
        Binary::Mul => zipped!(|a, b| a * b),
        Binary::Div => zipped!(|a, b| a / b),
        Binary::Pow => zipped!(Complex32::powc),
        Binary::SquaredDifference => {
            zipped!(|a: Complex32, b: Complex32| Complex32::from((a - b).norm_sqr()))
        }
        _ => bail!(DType, "{op:?} does not support complex64 tensors"),
    })
}

/// The discrete Fourier transform along the last axis.
pub fn fft(cx: &dyn Context, x: &Tensor, inverse: bool) -> Result<Tensor> {
    let [_, len, _] = x.around(x.rank().saturating_sub(1))?;
    cx.apply(Fourier { len, inverse }, &[&cast(cx, x, DType::Complex64)?], x.shape(), DType::Complex64)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Fourier {
    len: usize,
    inverse: bool,
}

impl Op for Fourier {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        thread_local! {
            /// A planner keeps every plan that it has made, so it is replaced when the length changes.
            static PLANNER: RefCell<(usize, FftPlanner<f32>)> = RefCell::new((0, FftPlanner::new()));
        }
        let &Self { len, inverse } = self;
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let plan = PLANNER.with_borrow_mut(|planner| {
            if planner.0 != len {
                *planner = (len, FftPlanner::new());
            }
            planner.1.plan_fft(len, direction)
        });
        cpu.threads.for_rows(out.of::<Complex32>(), len, 8 * len, |first, out| {
            out.copy_from_slice(&inputs[0].of()[first * len..][..out.len()]);
            plan.process(out);
            if inverse {
                out.iter_mut().for_each(|value| *value /= len as f32);
            }
        });
        Ok(())
    }
}
