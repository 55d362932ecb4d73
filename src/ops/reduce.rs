//! Ops that combine the values along axes.

use std::ops::{Add, Mul};

use num_complex::Complex32;

use super::cast::cast;
use super::number::Number;
use super::prelude::*;
use crate::kernels::Cpu;
use crate::kernels::reduce::{self as kernel, Fold};
use crate::tensor::with_number;

/// Running and scattered sums are made in floats, to the same bits as in TensorFlow and onnxruntime. Past this
/// many terms those are off by a part in a thousand, and doubles are used instead.
pub(super) const MAX_FLOAT_TERMS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Mean,
    Prod,
    Max,
    Min,
    All,
    Any,
}

pub fn reduce(
    cx: &dyn Context,
    op: Reduction,
    x: &Tensor,
    axes: &[usize],
    keep_axes: bool,
) -> Result<Tensor> {
    axes.iter().try_for_each(|&axis| x.around(axis).map(drop))?;
    let mut result = match (op, x.dtype()) {
        (Reduction::All | Reduction::Any, _) => cast(cx, x, DType::Bool)?,
        (Reduction::Max | Reduction::Min, DType::Bool) => x.clone(),
        (Reduction::Prod, DType::Complex64) => x.clone(),
        (Reduction::Mean, dtype) if dtype != DType::F64 => float(cx, x)?,
        _ => widen(cx, x)?,
    };
    // Each stretch of neighbouring axes is one pass, which needs no transposition.
    let all: Shape = (0..x.rank()).collect();
    let stretches = all.chunk_by(|a, b| axes.contains(a) == axes.contains(b));
    for stretch in stretches.filter(|stretch| axes.contains(&stretch[0])).rev() {
        let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
        let mut shape = Shape::from(result.shape());
        let sizes = [&shape[..first], &shape[first..=last], &shape[last + 1..]].map(|s| s.iter().product());
        shape[first..=last].fill(1);
        if sizes[1] != 1 {
            result = cx.apply(Reduce { op, sizes }, &[&result], &shape, result.dtype())?;
        }
    }
    if keep_axes {
        return Ok(result);
    }
    result.reshape(
        &all.iter().filter(|axis| !axes.contains(axis)).map(|&axis| x.shape()[axis]).collect::<Shape>(),
    )
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    pub op: Reduction,
    /// The element counts before, along and after the axis.
    pub sizes: [usize; 3],
}

impl Op for Reduce {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        use Reduction::{All, Max, Mean, Min, Prod, Sum};
        let &Self { op, sizes } = self;
        // One band's product could overflow before it meets another's zero.
        let allows_bands = op != Prod;
        macro_rules! fold {
            ($T:ty, $identity:expr, $combine:expr) => {
                fold!($T, $identity, $combine, |result| result)
            };
            ($T:ty, $identity:expr, $combine:expr, $finish:expr) => {
                kernel::reduce::<$T, _>(
                    cpu,
                    sizes,
                    allows_bands,
                    &Fold::new($identity, |x: $T| x.into(), $combine),
                    $finish,
                    inputs[0].of(),
                    out.of(),
                )
            };
        }
        let divisor = if op == Mean { sizes[1] as f64 } else { 1.0 };
        match (inputs[0].dtype, op) {
            // Doubles keep the sum of millions of floats exact to the last bit or two.
            (DType::F32, Sum | Mean) => fold!(f32, 0f64, f64::add, |sum| (sum / divisor) as f32),
            (DType::F64, Mean) => fold!(f64, 0f64, f64::add, |sum| sum / divisor),
            (DType::Complex64, _) => fold!(Complex32, Complex32::ONE, Complex32::mul),
            (DType::Bool, All | Min) => fold!(u8, 1, u8::min),
            (DType::Bool, _) => fold!(u8, 0, u8::max),
            (dtype, _) => with_number!(dtype, T => match op {
                Sum => fold!(T, T::ZERO, T::plus),
                Prod => fold!(T, T::ONE, T::times),
                Max => fold!(T, T::LOWEST, T::larger),
                _ => fold!(T, T::HIGHEST, T::smaller),
            }),
        }
        Ok(())
    }
}

/// The index of the first largest or smallest value along an axis. NaNs are passed over.
pub fn arg_extreme(cx: &dyn Context, x: &Tensor, axis: usize, largest: bool) -> Result<Tensor> {
    let [outer, len, inner] = x.around(axis)?;
    ensure!(len > 0 || outer * inner == 0, Shape, "axis {axis} of shape {:?} is empty", x.shape());
    let x = widen(cx, x)?;
    let shape = [&x.shape()[..axis], &x.shape()[axis + 1..]].concat();
    cx.apply(ArgExtreme { len, inner, largest }, &[&x], &shape, DType::I32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ArgExtreme {
    len: usize,
    inner: usize,
    largest: bool,
}

impl Op for ArgExtreme {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let &Self { len, inner, largest } = self;
        cpu.threads.for_rows(out.of::<i32>(), 1, 2 * len + 10, |first, out| {
            with_number!(inputs[0].dtype, T => for (at, out) in (first..).zip(out) {
                let line = inputs[0].of::<T>()[at / inner * len * inner + at % inner..].iter().step_by(inner);
                let mut best = (if largest { T::LOWEST } else { T::HIGHEST }, 0);
                for (index, &value) in (0..len as i32).zip(line) {
                    if if largest { value > best.0 } else { value < best.0 } {
                        best = (value, index);
                    }
                }
                *out = best.1;
            });
        });
        Ok(())
    }
}

/// Running sums or products. If `exclusive`, each leaves out the value in its own place.
pub fn scan(
    cx: &dyn Context,
    op: Reduction,
    x: &Tensor,
    axis: usize,
    exclusive: bool,
    reverse: bool,
) -> Result<Tensor> {
    ensure!(
        matches!(op, Reduction::Sum | Reduction::Prod),
        InvalidArgument,
        "only sums and products accumulate"
    );
    let [_, len, inner] = x.around(axis)?;
    let x = if (op, x.dtype()) == (Reduction::Prod, DType::Complex64) { x.clone() } else { widen(cx, x)? };
    if (op, x.dtype()) == (Reduction::Sum, DType::F32) && len > MAX_FLOAT_TERMS {
        return cast(cx, &scan(cx, op, &cast(cx, &x, DType::F64)?, axis, exclusive, reverse)?, DType::F32);
    }
    cx.apply(Scan { op, len, inner, exclusive, reverse }, &[&x], x.shape(), x.dtype())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Scan {
    op: Reduction,
    len: usize,
    inner: usize,
    exclusive: bool,
    reverse: bool,
}

impl Op for Scan {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        match (out.dtype, self.op) {
            (DType::Complex64, _) => {
                self.accumulate(cpu, Complex32::ONE, Complex32::mul, inputs[0].of(), out.of())
            }
            (dtype, _) => with_number!(dtype, T => match self.op {
                Reduction::Sum => self.accumulate(cpu, T::ZERO, T::plus, inputs[0].of(), out.of()),
                _ => self.accumulate(cpu, T::ONE, T::times, inputs[0].of(), out.of()),
            }),
        }
        Ok(())
    }
}

impl Scan {
    fn accumulate<T: Copy + Send + Sync>(
        &self,
        cpu: &Cpu,
        identity: T,
        combine: impl Fn(T, T) -> T + Sync,
        input: &[T],
        out: &mut [T],
    ) {
        let &Self { len, inner, exclusive, reverse, .. } = self;
        let start = |step: usize| inner * if reverse { len - 1 - step } else { step };
        cpu.threads.for_rows(out, len * inner, 3 * len * inner, |first, out| {
            for (out, input) in
                out.chunks_exact_mut(len * inner).zip(input.chunks_exact(len * inner).skip(first))
            {
                for column in 0..inner {
                    out[start(0) + column] = if exclusive { identity } else { input[start(0) + column] };
                }
                for step in 1..len {
                    let (previous, next) = (start(step - 1), start(step));
                    let added = if exclusive { previous } else { next };
                    for column in 0..inner {
                        out[next + column] = combine(out[previous + column], input[added + column]);
                    }
                }
            }
        });
    }
}
