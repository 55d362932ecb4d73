//! Activations that combine a value with a function of itself. Models spell them as several ops.
//!
//! A gate does the arithmetic of those ops, bit for bit, in one pass where they would take up to six.

use fearless_simd::prelude::*;

use super::curves::{erf, sigmoid};
use super::math::{Binary, Unary, clamp, map_vectors};
use super::program::{Operand, Step};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    /// SiLU, or swish.
    Sigmoid,
    /// Hard swish: `x * (clamp(x * slope + shift) * scale)`.
    Ramp { slope: f32, shift: f32, range: [f32; 2], scale: f32 },
    /// Twice GELU: `x * (erf(x * number) + 1)`, or with `x / number`.
    Erf { number: f32, divides: bool },
    /// A leaky ReLU, as `clamp(x - x * slope) + x * slope`.
    Leak { slope: f32, range: [f32; 2] },
}

impl Gate {
    #[inline(always)]
    pub fn apply<S: Simd>(self, simd: S, values: &mut [f32]) {
        match self {
            Self::Sigmoid => map_vectors(
                simd,
                values,
                #[inline(always)]
                |x| sigmoid(simd, x) * x,
            ),
            Self::Erf { number, divides } => map_vectors(
                simd,
                values,
                #[inline(always)]
                |x| (erf(simd, if divides { x / number } else { x * number }) + 1.0) * x,
            ),
            Self::Leak { slope, range } => {
                values.iter_mut().for_each(|x| *x = clamp(*x - *x * slope, range) + *x * slope);
            }
            Self::Ramp { slope, shift, range, scale } => {
                values.iter_mut().for_each(|x| *x *= clamp(*x * slope + shift, range) * scale);
            }
        }
    }

    /// The gate that the steps start with, and how many of them it stands for.
    fn leading(steps: &[Step]) -> Option<(Self, usize)> {
        let (&Step::Save(slot), mut rest) = steps.split_first()? else { return None };
        let gate = match *rest {
            [Step::Unary(Unary::Sigmoid), ..] => rest.split_off_first().map(|_| Self::Sigmoid),
            [_, Step::Unary(Unary::Erf), ..] => Self::take_erf(&mut rest),
            _ => Self::take_ramp(&mut rest),
        }?;
        let product = rest.split_off_first()?;
        let is_gate = matches!(product, Step::Binary { op: Binary::Mul, .. }) && product.reads(slot);
        let is_read_again = rest.iter().any(|step| step.reads(slot));
        (is_gate && !is_read_again).then_some((gate, steps.len() - rest.len()))
    }

    fn leading_leak(steps: &[Step]) -> Option<(Self, usize)> {
        let [Step::Save(whole), scaling, Step::Save(part), less, Step::Clamp(range), more, rest @ ..] = steps
        else {
            return None;
        };
        let slope = take_scalar(&mut std::slice::from_ref(scaling), Binary::Mul)?;
        let is_leak = matches!(less, Step::Binary { op: Binary::Sub, reversed: true, .. })
            && matches!(more, Step::Binary { op: Binary::Add, .. })
            && less.reads(*whole)
            && more.reads(*part);
        let is_read_again = rest.iter().any(|step| step.reads(*whole) || step.reads(*part));
        (is_leak && !is_read_again).then_some((Self::Leak { slope, range: *range }, steps.len() - rest.len()))
    }

    fn take_erf(steps: &mut &[Step]) -> Option<Self> {
        let divisor = take_scalar(steps, Binary::Div);
        let number = divisor.or_else(|| take_scalar(steps, Binary::Mul))?;
        steps.split_off_first();
        (take_scalar(steps, Binary::Add)? == 1.0).then_some(Self::Erf { number, divides: divisor.is_some() })
    }

    fn take_ramp(steps: &mut &[Step]) -> Option<Self> {
        let slope = take_scalar(steps, Binary::Mul).unwrap_or(1.0);
        let shift = take_scalar(steps, Binary::Add)?;
        let &Step::Clamp(range) = steps.split_off_first()? else { return None };
        let scale = take_scalar(steps, Binary::Mul).unwrap_or(1.0);
        Some(Self::Ramp { slope, shift, range, scale })
    }
}

fn take_scalar(steps: &mut &[Step], wanted: Binary) -> Option<f32> {
    match *steps.first()? {
        Step::Binary { op: Binary::Div, reversed: true, .. } => None,
        Step::Binary { op, other: Operand::Scalar(scalar), .. } if op == wanted => {
            steps.split_off_first();
            Some(scalar)
        }
        _ => None,
    }
}

/// Puts a gate in the place of each run of steps that spells one.
pub fn substitute(steps: &mut Vec<Step>) {
    for start in (0..steps.len()).rev() {
        if let Some((gate, len)) =
            Gate::leading(&steps[start..]).or_else(|| Gate::leading_leak(&steps[start..]))
        {
            steps.splice(start..start + len, [Step::Gate(gate)]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::{program, simd_levels};

    fn with(op: Binary, other: Operand<'static>) -> Step<'static> {
        Step::Binary { op, other, reversed: false }
    }

    /// Each spelling, and how many steps are left of it.
    fn spellings() -> Vec<(Vec<Step<'static>>, usize)> {
        let times = |factor| with(Binary::Mul, Operand::Scalar(factor));
        let plus = |term| with(Binary::Add, Operand::Scalar(term));
        let saved = |op| with(op, Operand::Slot(0));
        let (save, sigmoid) = (|| Step::Save(0), || Step::Unary(Unary::Sigmoid));
        let erf = || Step::Unary(Unary::Erf);
        let over = |reversed| Step::Binary { op: Binary::Div, other: Operand::Scalar(1.4), reversed };
        let leak = |reversed| {
            let less = Step::Binary { op: Binary::Sub, other: Operand::Slot(0), reversed };
            let (relu, more) = (Step::Clamp([0.0, f32::INFINITY]), with(Binary::Add, Operand::Slot(1)));
            vec![save(), times(0.1), Step::Save(1), less, relu, more]
        };
        vec![
            (leak(true), 1),
            (leak(false), 6),
            (vec![save(), over(false), erf(), plus(1.0), saved(Binary::Mul), times(0.5)], 2),
            (vec![save(), times(0.7), erf(), plus(1.0), saved(Binary::Mul)], 1),
            (vec![save(), over(true), erf(), plus(1.0), saved(Binary::Mul)], 5),
            (vec![save(), times(0.7), erf(), plus(2.0), saved(Binary::Mul)], 5),
            (vec![save(), sigmoid(), saved(Binary::Mul)], 1),
            (vec![save(), times(0.2), plus(0.5), Step::Clamp([0.0, 1.0]), saved(Binary::Mul)], 1),
            (vec![save(), plus(3.0), Step::Clamp([0.0, 6.0]), times(0.17), saved(Binary::Mul)], 1),
            (vec![plus(1.0), save(), plus(3.0), Step::Clamp([0.0, 6.0]), saved(Binary::Mul), times(0.17)], 3),
            (vec![save(), sigmoid(), saved(Binary::Add)], 3),
            (vec![save(), sigmoid(), saved(Binary::Mul), saved(Binary::Add)], 4),
        ]
    }

    #[test]
    fn a_gate_gives_the_bits_of_its_steps() {
        let extremes = [0.0, -0.0, 1e-40, -95.0, 95.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        let inputs: Vec<_> = (-1500..1500).map(|step| step as f32 / 173.0).chain(extremes).collect();
        for (_, level) in simd_levels() {
            let results = |steps: &[Step]| {
                let mut values = inputs.clone();
                program::apply(level, steps, 0, &mut values);
                values.into_iter().map(|x| (!x.is_nan()).then_some(x.to_bits())).collect::<Vec<_>>()
            };
            for (mut steps, left) in spellings() {
                let expected = results(&steps);
                substitute(&mut steps);
                assert_eq!(steps.len(), left);
                assert_eq!(results(&steps), expected);
            }
        }
    }
}
