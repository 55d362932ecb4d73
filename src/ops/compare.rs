//! Ops that make or use booleans.

use super::cast::{cast, map, widen_both};
use super::elementwise::{BLOCK, Zipped, broadcast_layouts, broadcast_shapes, zip, zipped};
use super::prelude::*;
use crate::tensor::with_element;
use crate::tensor::with_number;

#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

#[derive(Clone, Copy)]
pub enum Logic {
    And,
    Or,
}

#[derive(Clone, Copy, Debug)]
pub enum Predicate {
    IsNan,
    IsInf,
    IsFinite,
    IsZero,
}

pub fn compare(cx: &dyn Context, op: Comparison, a: &Tensor, b: &Tensor) -> Result<Tensor> {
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
    if let (DType::String, DType::String, Comparison::Equal | Comparison::NotEqual) =
        (a.dtype(), b.dtype(), op)
    {
        return zip(cx, a, b, DType::Bool, function::<i32>(op));
    }
    let [a, b] = widen_both(cx, a, b)?;
    with_number!(a.dtype(), T => zip(cx, &a, &b, DType::Bool, function::<T>(op)))
}

pub fn logical(cx: &dyn Context, op: Logic, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let function: Zipped<u8, u8> = match op {
        Logic::And => zipped!(|a, b| a & b),
        Logic::Or => zipped!(|a, b| a | b),
    };
    zip(cx, &cast(cx, a, DType::Bool)?, &cast(cx, b, DType::Bool)?, DType::Bool, function)
}

pub fn test(cx: &dyn Context, predicate: Predicate, x: &Tensor) -> Result<Tensor> {
    let holds = move |x: f64| {
        u8::from(match predicate {
            Predicate::IsNan => x.is_nan(),
            Predicate::IsInf => x.is_infinite(),
            Predicate::IsFinite => x.is_finite(),
            Predicate::IsZero => x == 0.0,
        })
    };
    match x.dtype() {
        DType::F64 => map(cx, x, DType::Bool, holds),
        _ => map(cx, &float(cx, x)?, DType::Bool, move |x: f32| holds(x.into())),
    }
}

/// `then` where the condition holds and `otherwise` elsewhere. All three broadcast.
pub fn select(cx: &dyn Context, condition: &Tensor, then: &Tensor, otherwise: &Tensor) -> Result<Tensor> {
    let dtype = then.dtype().max(otherwise.dtype());
    let shape = broadcast_shapes(condition.shape(), &broadcast_shapes(then.shape(), otherwise.shape())?)?;
    let inputs = [&cast(cx, condition, DType::Bool)?, &cast(cx, then, dtype)?, &cast(cx, otherwise, dtype)?];
    let layouts = broadcast_layouts(inputs, &shape)?;
    cx.defer(&inputs, &shape, dtype, move |cpu, inputs, out| {
        with_element!(dtype, T => cpu.threads.for_rows(out.of_mut::<T>(), BLOCK, BLOCK, |first, out| {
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
    })
}
