//! Gives each row a mean of 0 and a variance of 1, with the very arithmetic of the ops that spell that out.

use std::ops::Add;

use fearless_simd::dispatch;

use super::Cpu;
use super::program::{self, Step};
use super::reduce::{Fold, fold_row};

/// The two spellings round differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scaling {
    ByDivision,
    ByReciprocal,
}

pub struct Standardizer<'a> {
    pub row_len: usize,
    pub epsilon: f32,
    pub scaling: Scaling,
    /// They run on the rows while those are in cache.
    pub steps: &'a [Step<'a>],
}

impl Standardizer<'_> {
    pub fn run(&self, cpu: &Cpu, input: &[f32], out: &mut [f32]) {
        let len = self.row_len;
        cpu.threads.for_rows(out, len, len + len * program::cost(self.steps) / 8, |first, out| {
            // Short rows go through the steps a few at a time.
            let band_len = len * program::CHUNK.div_ceil(len);
            for (start, band) in (first * len..).step_by(band_len).zip(out.chunks_mut(band_len)) {
                let rows = input[start..].chunks_exact(len).zip(band.chunks_exact_mut(len));
                dispatch!(cpu.level, _simd => for (row, out) in rows {
                    self.row(row, out);
                });
                program::apply(cpu.level, self.steps, start, band);
            }
        });
    }

    #[inline(always)]
    fn row(&self, row: &[f32], out: &mut [f32]) {
        let mean = mean_of(row, |x| x);
        out.iter_mut().zip(row).for_each(|(out, x)| *out = x - mean);
        let deviation = (mean_of(out, |x| x * x) + self.epsilon).sqrt();
        match self.scaling {
            Scaling::ByDivision => out.iter_mut().for_each(|x| *x /= deviation),
            Scaling::ByReciprocal => out.iter_mut().for_each(|x| *x *= 1.0 / deviation),
        }
    }
}

#[inline(always)]
fn mean_of(row: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let sum = fold_row(&Fold::new(0.0, |x| f64::from(term(x)), f64::add), row);
    (sum / row.len() as f64) as f32
}
