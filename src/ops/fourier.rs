//! Spectra for models that go on to take their phases, where the rounding noise of an empty bin becomes an angle.

use std::f64::consts::TAU;

use num_complex::{Complex32, Complex64};

use super::cast::cast;
use super::complex::fft;
use super::prelude::*;

/// Up to this length, the defining sums in doubles take only a few times as long as a fast transform in floats.
const MAX_DIRECT_LEN: usize = 32;

/// Along the last axis.
pub fn fourier(cx: &dyn Context, x: &Tensor, is_inverse: bool) -> Result<Tensor> {
    match x.shape().last() {
        Some(&len @ ..=MAX_DIRECT_LEN) if !is_inverse => {
            cx.apply(Direct { len }, &[&cast(cx, x, DType::Complex64)?], x.shape(), DType::Complex64)
        }
        _ => fft(cx, x, is_inverse),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Direct {
    len: usize,
}

impl Op for Direct {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let len = self.len;
        let root = |at: usize| Complex64::cis(-TAU * (at / len * (at % len) % len) as f64 / len as f64);
        let roots: Vec<_> = (0..len * len).map(root).collect();
        cpu.threads.for_rows(out.of::<Complex32>(), len, 2 * len * len, |first, out| {
            for (out, signal) in
                out.chunks_exact_mut(len).zip(inputs[0].of::<Complex32>()[first * len..].chunks(len))
            {
                let mut sums = [Complex64::ZERO; MAX_DIRECT_LEN];
                for (x, roots) in signal.iter().zip(roots.chunks_exact(len)) {
                    let x = Complex64::new(x.re.into(), x.im.into());
                    sums.iter_mut().zip(roots).for_each(|(sum, root)| *sum += x * root);
                }
                out.iter_mut()
                    .zip(sums)
                    .for_each(|(out, sum)| *out = Complex32::new(sum.re as f32, sum.im as f32));
            }
        });
        Ok(())
    }
}
