//! Resampling along one axis with any filter: cubic, area and antialiased resizes are one of these per axis.

use super::prelude::*;
use crate::kernels::MAX_RUNNING_DEPTH;
use crate::tensor::{Value, element_count};

/// How an output position is made: a sum of `width` weighted neighbours, from the one numbered `first` on.
/// Neighbours beyond the ends stand for the ends.
pub struct Filter<'a> {
    pub width: usize,
    /// Fills in the weights of a position, and returns its `first`.
    pub weigh: &'a dyn Fn(usize, &mut [f32]) -> i64,
}

pub fn resample(cx: &dyn Context, x: &Tensor, axis: usize, size: usize, filter: Filter) -> Result<Tensor> {
    let ([_, len, inner], Filter { width, weigh }) = (x.around(axis)?, filter);
    ensure!(len > 0 && width > 0, Shape, "axis {axis} of shape {:?} has nothing to resample", x.shape());
    let mut shape = Shape::from(x.shape());
    shape[axis] = size;
    element_count(&shape)?;
    let mut firsts = cx.allocate(DType::I64, size)?;
    let weights = cx.build(&[size, width], DType::F32, |weights| {
        for (index, (weights, first)) in
            weights.chunks_exact_mut(width).zip(firsts.of_mut::<i64>()).enumerate()
        {
            *first = weigh(index, weights);
        }
        Ok(())
    })?;
    let firsts = Tensor::new([size][..].into(), Value::ready(firsts))?;
    cx.apply(Resample { len, inner }, &[&float(cx, x)?, &weights, &firsts], &shape, DType::F32)
}

/// Its other inputs are the weights of each position, and the first neighbour of each.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Resample {
    len: usize,
    inner: usize,
}

impl Op for Resample {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let &Self { len, inner } = self;
        let (size, width) = (inputs[1].shape[0], inputs[1].shape[1]);
        cpu.threads.for_rows(out.of::<f32>(), inner, width * (inner / 4 + 4), |start, out| {
            for (row, out) in (start..).zip(out.chunks_exact_mut(inner)) {
                let (outer, index) = (row / size, row % size);
                let taps =
                    (0..).zip(&inputs[1].of::<f32>()[index * width..][..width]).map(|(tap, weight)| {
                        let at = inputs[2].of::<i64>()[index].saturating_add(tap).clamp(0, len as i64 - 1)
                            as usize;
                        (weight, &inputs[0].of::<f32>()[(outer * len + at) * inner..])
                    });
                if width > MAX_RUNNING_DEPTH {
                    for (at, out) in out.iter_mut().enumerate() {
                        *out =
                            taps.clone().map(|(weight, values)| f64::from(weight * values[at])).sum::<f64>()
                                as f32;
                    }
                    continue;
                }
                out.fill(0.0);
                for (weight, values) in taps {
                    out.iter_mut().zip(values).for_each(|(out, value)| *out += weight * value);
                }
            }
        });
        Ok(())
    }
}

pub fn triangle(distance: f32) -> f32 {
    (1.0 - distance.abs()).max(0.0)
}

/// Keys's kernel, with slope `a` at a distance of 1.
pub fn cubic(a: f32, distance: f32) -> f32 {
    match distance.abs() {
        x if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        x if x < 2.0 => ((x - 5.0) * x + 8.0).mul_add(x, -4.0) * a,
        _ => 0.0,
    }
}

/// A continuous kernel, as a [`Filter`].
pub struct Interpolation<'a> {
    /// The input coordinate of an output position.
    pub locate: &'a dyn Fn(usize) -> f32,
    pub kernel: &'a dyn Fn(f32) -> f32,
    /// Beyond this distance, the kernel is zero.
    pub radius: f32,
    /// At least 1. A wider kernel antialiases.
    pub stretch: f32,
    /// Whether neighbours beyond the ends get no weight, instead of standing for the ends.
    pub exclude_outside: bool,
}

impl Interpolation<'_> {
    pub fn apply(&self, cx: &dyn Context, x: &Tensor, axis: usize, size: usize) -> Result<Tensor> {
        let ([_, len, _], reach) = (x.around(axis)?, (self.radius * self.stretch).ceil() as u32);
        let weigh = |index: usize, weights: &mut [f32]| {
            let at = (self.locate)(index);
            let first = i64::from(at.floor() as i32) - i64::from(reach) + 1;
            for (tap, weight) in (first..).zip(&mut *weights) {
                let counts = !self.exclude_outside || (0..len as i64).contains(&tap);
                *weight = if counts { (self.kernel)((tap as f32 - at) / self.stretch) } else { 0.0 };
            }
            let total = weights.iter().copied().map(f64::from).sum::<f64>() as f32;
            weights.iter_mut().filter(|_| total != 0.0).for_each(|weight| *weight /= total);
            first
        };
        resample(cx, x, axis, size, Filter { width: 2 * reach as usize, weigh: &weigh })
    }
}
