//! Seeded property tests: each fast kernel against a naive loop, on every SIMD level that the machine has.
//! They go through the ops, whose output buffers are filled with NaN beforehand in test builds.

mod ahead;
mod blocked;
mod convolution;
mod elementwise;
mod integers;
mod matrix_unit;
mod movement;
mod paired;
mod products;
mod sparse;
mod tiles;
mod windows;
mod winograd;

use fastrand::Rng;
use fearless_simd::Level;

use crate::engine::{Deferral, Engine};
use crate::kernels::integer::Dots;
use crate::kernels::layout::dense_strides;
use crate::kernels::{Cpu, simd_levels};
use crate::ops::Context;
use crate::ops::cast::cast;
use crate::parallel::Threads;
use crate::tensor::{DType, Tensor};

/// Sizes around the vector widths and tile shapes.
const AWKWARD: [usize; 12] = [1, 2, 3, 7, 8, 15, 16, 17, 24, 33, 63, 65];

/// Runs `case` with the seeds `0..seeds` on each level. Three threads must give the very bits that one does.
fn for_each_case(seeds: u64, case: impl Fn(&dyn Context, &mut Rng) -> (Tensor, Array)) {
    for_each_case_on_engine(seeds, |engine, rng| case(engine, rng));
}

/// For a case that asks the engine which way it took.
fn for_each_case_on_engine(seeds: u64, case: impl Fn(&Engine, &mut Rng) -> (Tensor, Array)) {
    let levels =
        simd_levels().into_iter().map(|(name, level)| (name.into(), Cpu::new(level, Threads::SERIAL)));
    for_each_case_on(levels, seeds, case);
}

/// [`for_each_case`] with every set of dot-product instructions that each level can use here.
fn for_each_integer_case(seeds: u64, case: impl Fn(&dyn Context, &mut Rng) -> (Tensor, Array)) {
    let all = simd_levels().into_iter().flat_map(cpus_with);
    for_each_case_on(all, seeds, |engine, rng| case(engine, rng));
}

fn cpus_with((name, level): (&str, Level)) -> impl Iterator<Item = (String, Cpu)> {
    let cpus = Dots::all(level).into_iter().map(move |dots| Cpu { dots, ..Cpu::new(level, Threads::SERIAL) });
    cpus.enumerate().map(move |(number, cpu)| (format!("{name} #{number}"), cpu))
}

/// The best level, with and without a matrix unit if it has one.
fn best_cpus() -> impl Iterator<Item = (String, Cpu)> {
    cpus_with(simd_levels().pop().expect("never empty"))
}

fn for_each_case_on(
    cpus: impl Iterator<Item = (String, Cpu)>,
    seeds: u64,
    case: impl Fn(&Engine, &mut Rng) -> (Tensor, Array),
) {
    for (name, cpu) in cpus {
        for seed in 0..seeds {
            let [(actual, expected), (shared, _)] = [1, 3].map(|threads| {
                let mut engine = Engine::new(Cpu { threads: Threads::exactly(threads), ..cpu });
                engine.set_deferral(Deferral::All);
                let (actual, expected) = case(&engine, &mut Rng::with_seed(seed));
                (Array::read(&engine, &actual), expected)
            });
            let context = format!("seed {seed} on {name}, shape {:?}", expected.shape);
            actual.assert_close(&expected, &context);
            let same = |(a, b): (&f64, &f64)| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
            assert!(
                actual.values.iter().zip(&shared.values).all(same),
                "{context}: threads changed the result"
            );
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

/// The reference's tensor: doubles, indexed by coordinates.
#[derive(Clone)]
struct Array {
    shape: Vec<usize>,
    values: Vec<f64>,
    /// The error that a result may have, relative to the larger of its size and 1.
    tolerance: f64,
}

impl Array {
    fn from_fn(shape: &[usize], mut element: impl FnMut(&[usize]) -> f64) -> Self {
        let mut values = Vec::new();
        for_coordinates(shape, |at| values.push(element(at)));
        Self { shape: shape.to_vec(), values, tolerance: 1e-6 }
    }

    /// Floats from -1 to 1.
    fn finite(rng: &mut Rng, shape: &[usize]) -> Self {
        Self::from_fn(shape, |_| f64::from(rng.f32() * 2.0 - 1.0))
    }

    /// Like [`Self::finite`], but one time in four with a NaN or an infinity somewhere.
    fn random(rng: &mut Rng, shape: &[usize]) -> Self {
        let mut array = Self::finite(rng, shape);
        if rng.usize(..4) == 0 && !array.values.is_empty() {
            let at = rng.usize(..array.values.len());
            array.values[at] = pick(rng, &[f64::NAN, f64::NAN, f64::INFINITY]);
        }
        array
    }

    fn within(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// For sums of `terms` products, whose rounding errors add up like a random walk.
    fn within_sum_of(self, terms: usize) -> Self {
        self.within(1e-6 + 2e-7 * terms as f64)
    }

    /// The element at the coordinates, which may be those of a shape that this one broadcasts to.
    fn at(&self, at: &[usize]) -> f64 {
        let axes = at[at.len() - self.shape.len()..].iter().zip(&self.shape);
        self.values[axes.fold(0, |index, (&at, &size)| index * size + if size == 1 { 0 } else { at })]
    }

    fn add_at(&mut self, at: &[usize], amount: f64) {
        let index: usize = at.iter().zip(dense_strides(&self.shape)).map(|(at, by)| at * by as usize).sum();
        self.values[index] += amount;
    }

    fn tensor(&self, cx: &dyn Context) -> Tensor {
        let floats: Vec<_> = self.values.iter().map(|&value| value as f32).collect();
        cx.constant(&self.shape, DType::F32, &floats).unwrap()
    }

    /// For whole numbers that fit a type of one byte.
    fn bytes(&self, cx: &dyn Context, dtype: DType) -> Tensor {
        let bytes: Vec<_> = self.values.iter().map(|&value| value as i32 as u8).collect();
        cx.constant(&self.shape, dtype, &bytes).unwrap()
    }

    fn read(cx: &dyn Context, tensor: &Tensor) -> Self {
        let values = match tensor.dtype() {
            DType::F32 => cx.read(tensor).unwrap().of::<f32>().iter().map(|&value| value.into()).collect(),
            _ => cx.read(&cast(cx, tensor, DType::F64).unwrap()).unwrap().of().to_vec(),
        };
        Self { shape: tensor.shape().to_vec(), values, tolerance: 0.0 }
    }

    fn assert_close(&self, expected: &Self, context: &str) {
        assert_eq!(self.shape, expected.shape, "{context}");
        for (index, (&actual, &wanted)) in self.values.iter().zip(&expected.values).enumerate() {
            let close = match f64::from(wanted as f32) {
                wanted if wanted.is_nan() => actual.is_nan(),
                wanted if wanted.is_infinite() => actual == wanted,
                _ => (actual - wanted).abs() <= expected.tolerance * wanted.abs().max(1.0),
            };
            assert!(close, "{context}: element {index} is {actual}, not {wanted}");
        }
    }
}

fn for_coordinates(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut at = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&at);
        for (at, &size) in at.iter_mut().zip(shape).rev() {
            *at = (*at + 1) % size;
            if *at > 0 {
                break;
            }
        }
    }
}
