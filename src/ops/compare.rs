//! Ops that make or use booleans.

use super::cast::{cast, widen_both};
use super::pointwise::{BLOCK, Zipped, apply_to_pair, broadcast_shapes, map_elements, zip_elements, zipped};
use super::prelude::*;
use crate::kernels::layout::Layout;
use crate::tensor::{with_element, with_number};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Logic {
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    IsNan,
    IsInf,
    IsFinite,
    IsZero,
}

pub fn compare(cx: &dyn Context, op: Comparison, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let are_strings = [a.dtype(), b.dtype()] == [DType::String; 2];
    if are_strings && matches!(op, Comparison::Equal | Comparison::NotEqual) {
        return apply_to_pair(cx, op, [a, b], DType::Bool);
    }
    apply_to_pair(cx, op, widen_both(cx, a, b)?.each_ref(), DType::Bool)
}

impl Op for Comparison {
    fn run(&self, work: Work) -> Result<()> {
        fn function<T: PartialOrd + Copy>(op: Comparison) -> Zipped<T, u8> {
            match op {
                Comparison::Equal => zipped!(|a, b| u8::from(a == b)),
                Comparison::NotEqual => zipped!(|a, b| u8::from(a != b)),
                Comparison::Less => zipped!(|a, b| u8::from(a < b)),
                Comparison::LessEqual => zipped!(|a, b| u8::from(a <= b)),
                Comparison::Greater => zipped!(|a, b| u8::from(a > b)),
                Comparison::GreaterEqual => zipped!(|a, b| u8::from(a >= b)),
            }
        }
        with_number!(work.inputs[0].dtype, T => zip_elements(work, function::<T>(*self)))
    }
}

pub fn logical(cx: &dyn Context, op: Logic, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    apply_to_pair(cx, op, [&cast(cx, a, DType::Bool)?, &cast(cx, b, DType::Bool)?], DType::Bool)
}

impl Op for Logic {
    fn run(&self, work: Work) -> Result<()> {
        let function: Zipped<u8, u8> = match self {
            Self::And => zipped!(|a, b| a & b),
            Self::Or => zipped!(|a, b| a | b),
        };
        zip_elements(work, function)
    }
}

pub fn test(cx: &dyn Context, predicate: Predicate, x: &Tensor) -> Result<Tensor> {
    let x = if x.dtype() == DType::F64 { x } else { &float(cx, x)? };
    cx.apply(predicate, &[x], x.shape(), DType::Bool)
}

impl Op for Predicate {
    fn run(&self, work: Work) -> Result<()> {
        let holds = |x: f64| {
            u8::from(match self {
                Self::IsNan => x.is_nan(),
                Self::IsInf => x.is_infinite(),
                Self::IsFinite => x.is_finite(),
                Self::IsZero => x == 0.0,
            })
        };
        match work.inputs[0].dtype {
            DType::F64 => map_elements(work, holds),
            _ => map_elements(work, |x: f32| holds(x.into())),
        }
    }
}

/// `then` where the condition holds and `otherwise` elsewhere. All three broadcast.
pub fn select(cx: &dyn Context, condition: &Tensor, then: &Tensor, otherwise: &Tensor) -> Result<Tensor> {
    let dtype = then.dtype().max(otherwise.dtype());
    let shape = broadcast_shapes(condition.shape(), &broadcast_shapes(then.shape(), otherwise.shape())?)?;
    let inputs = [&cast(cx, condition, DType::Bool)?, &cast(cx, then, dtype)?, &cast(cx, otherwise, dtype)?];
    cx.apply(Select, &inputs, &shape, dtype)
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Select;

impl Op for Select {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let layouts = [0, 1, 2].map(|at| Layout::broadcast(inputs[at].shape, out.shape));
        with_element!(out.dtype, T => cpu.threads.for_rows(out.of::<T>(), BLOCK, BLOCK, |first, out| {
            let (mut holds, mut chosen) = ([0u8; BLOCK], [0 as T; BLOCK]);
            for (index, out) in (first..).zip(out.chunks_mut(BLOCK)) {
                let (start, len) = (index * BLOCK, out.len());
                layouts[0].read(inputs[0].of(), start, &mut holds[..len], |x| x);
                layouts[1].read(inputs[1].of(), start, &mut chosen[..len], |x| x);
                layouts[2].read(inputs[2].of(), start, out, |x| x);
                for ((out, holds), chosen) in out.iter_mut().zip(holds).zip(chosen) {
                    *out = if holds != 0 { chosen } else { *out };
                }
            }
        }));
        Ok(())
    }
}
