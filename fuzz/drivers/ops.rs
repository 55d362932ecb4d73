//! Random programs over every registered op, for `cargo fuzz` and for a seeded test.
//!
//! A program must meet no panic, leak nothing, and give the same results with deferral on and off.
//!
//! This is compiled as `binding::fuzz`, because it needs what is private to that module.

use super::args::{Role, Source};
use super::registry::OPS;
use crate::engine::{Deferral, Engine};
use crate::error::{Code, Result};
use crate::kernels::Cpu;
use crate::model::fuzz::comparable_bytes;
use crate::ops::Context;
use crate::parallel::Threads;
use crate::tensor::{DType, MAX_ELEMENTS, Shape, Tensor};

const MAX_STEPS: usize = 32;
const MEMORY_LIMIT: usize = 1 << 20;
/// The ops that fuse, which get half of all steps.
const FUSING: [&str; 12] = [
    "Add",
    "Mul",
    "Sub",
    "Clamp",
    "Sigmoid",
    "Cast",
    "Pad",
    "Concat",
    "Resize",
    "Conv",
    "Depthwise",
    "MatMul",
];
const SIZES: [usize; 16] = [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 8, 9, 17, 0];
const REALS: [f64; 10] = [0.0, 0.0, 1.0, -1.0, 0.5, 6.0, 300.0, -1e30, f64::INFINITY, f64::NAN];
const EXTREMES: [f64; 8] =
    [-1.0, -2.0, 0.5, 64.0, 65536.0, (1 << 30) as f64, MAX_ELEMENTS as f64, -(MAX_ELEMENTS as f64)];

/// A tensor's shape, dtype and, if it was read, bytes; or an error's code, and how much of the program is left.
type Event = std::result::Result<(Shape, DType, Vec<u8>), (Code, usize)>;

/// Runs the program that `bytes` describes, and gives the names of the ops that succeeded.
pub fn run_program(bytes: &[u8]) -> Vec<&'static str> {
    let [(eager, succeeded), (deferred, _)] = [Deferral::None, Deferral::All].map(|deferral| {
        let mut engine = Engine::new(Cpu::new(fearless_simd::Level::new(), Threads::exactly(2)));
        engine.set_deferral(deferral);
        engine.device().pool.set_limit(MEMORY_LIMIT);
        let mut program = Program {
            bytes: bytes.iter(),
            engine: &engine,
            live: Vec::new(),
            shape: Shape::new(),
            calm: None,
        };
        let outcome = program.run();
        engine.scheduler().flush();
        assert_eq!(engine.device().pool.usage().live_bytes, 0, "a leak");
        outcome
    });
    // Fusion saves memory, so the two may part ways at the limit.
    let is_full = |event: &Event| matches!(event, Err((Code::OutOfMemory, _)));
    let shared = eager.iter().zip(&deferred);
    for (eager, deferred) in shared.take_while(|&(a, b)| a == b || !(is_full(a) || is_full(b))) {
        assert_eq!(eager, deferred, "deferral changed a result, in a program of {succeeded:?}");
    }
    succeeded
}

struct Program<'a> {
    bytes: std::slice::Iter<'a, u8>,
    engine: &'a Engine,
    live: Vec<Tensor>,
    /// The shape of the last tensor that an op took. Its other arguments tend to follow it.
    shape: Shape,
    /// The image that this step keeps to, with ones for its integers. That gets it past the pickiest checks.
    calm: Option<[usize; 4]>,
}

impl Program<'_> {
    fn below(&mut self, limit: usize) -> usize {
        self.bytes.next().map_or(0, |&byte| usize::from(byte) % limit)
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn run(&mut self) -> (Vec<Event>, Vec<&'static str>) {
        let (mut events, mut succeeded) = (Vec::new(), Vec::new());
        for _ in 0..MAX_STEPS {
            let wanted =
                if self.below(2) == 0 { self.pick(&FUSING) } else { OPS[self.below(OPS.len())].name };
            let op = OPS.iter().find(|op| op.name == wanted).expect("a registered op");
            self.calm = (self.below(4) == 3).then(|| [1, self.pick(&[1, 1, 5]), self.pick(&[1, 1, 9]), 1]);
            match (op.call)(self.engine, self) {
                Ok(outputs) => {
                    succeeded.push(op.name);
                    events.extend(outputs.iter().map(|x| Ok((x.shape().into(), x.dtype(), Vec::new()))));
                    self.live.extend(outputs);
                }
                Err(error) => events.push(Err((error.code, self.bytes.len()))),
            }
            while !self.live.is_empty() && self.below(2) == 1 {
                let index = self.live.len() - 1 - self.below(self.live.len().min(3));
                let tensor = self.live.remove(index);
                if self.below(4) == 0 {
                    events.push(self.read(&tensor));
                }
                self.engine.release(tensor.into_value());
            }
            if self.bytes.len() == 0 {
                break;
            }
        }
        for tensor in std::mem::take(&mut self.live).into_iter().rev() {
            events.push(self.read(&tensor));
            self.engine.release(tensor.into_value());
        }
        let has_panicked = events.iter().any(|event| matches!(event, Err((Code::Internal, _))));
        assert!(!has_panicked, "a panic, after {succeeded:?}");
        (events, succeeded)
    }

    fn read(&self, tensor: &Tensor) -> Event {
        let buffer = self.engine.read(tensor).map_err(|error| (error.code, self.bytes.len()))?;

        Ok((tensor.shape().into(), tensor.dtype(), comparable_bytes(buffer.of(), tensor.dtype())))
    }

    fn new_shape(&mut self) -> Shape {
        if let Some(image) = self.calm {
            // An image is often followed by its boxes, and those by a number for each.
            match (self.shape.len(), self.below(3)) {
                (4, 0) => return [1, 4][..].into(),
                (2, 0 | 1) => return [1][..].into(),
                _ => {}
            }
            return self.pick(&[&image[..], &image, &image, &image[1..], &[1], &[1, 4], &[1, 8]]).into();
        }
        let like = self.shape.clone();
        let mut shape: Shape = match self.below(8) {
            0 | 1 => return like,

            2 => return like[self.below(like.len() + 1)..].into(),
            3 => {
                return like
                    .first()
                    .copied()
                    .into_iter()
                    .chain(self.pick(&[None, Some(4), Some(8)]))
                    .collect();
            }
            4 | 5 => like.iter().map(|_| self.pick(&SIZES)).collect(),
            _ => (0..self.pick(&[0, 1, 1, 2, 2, 3, 4, 4, 4, 5])).map(|_| self.pick(&SIZES)).collect(),
        };
        if let ([.., depth, _], Some(&channels)) = (&mut shape[..], like.last()) {
            // What a product or a filter needs.
            *depth = self.pick(&[channels, channels, *depth]);
        }
        if let (Some(empty), 0) = (shape.iter().position(|&size| size == 0), self.below(2)) {
            let other = (empty + 1) % shape.len();
            shape[other] = if other == empty { 0 } else { 1 << self.below(32) };
        }
        shape
    }
}

impl Source for Program<'_> {
    fn number(&mut self, role: Role) -> Result<f64> {
        let rank = self.shape.len();
        Ok(match role {
            Role::Real => self.pick(&REALS),
            Role::Integer if self.calm.is_some() && self.below(16) > 0 => 1.0,
            Role::Integer if self.below(24) == 23 => self.pick(&EXTREMES),
            Role::Integer if rank > 0 && self.below(8) == 7 => self.pick(&self.shape.clone()) as f64,
            Role::Integer => self.pick(&[1, 1, 1, 0, 0, 0, 2, 2, 3]) as f64,
            Role::Length if self.calm.is_some() => self.pick(&[2, 2, 2, rank]) as f64,
            Role::Length => {
                self.pick(&[rank, rank, rank.saturating_sub(2), rank.saturating_sub(2), 0, 1, 2]) as f64
            }
            Role::Exactly(length) => length as f64,
            Role::Below(limit) => self.below(limit) as f64,
        })
    }

    fn tensor(&mut self) -> Result<Tensor> {
        let tensor = if !self.live.is_empty() && self.calm.is_none() && self.below(2) == 0 {
            let index = self.live.len() - 1 - self.below(self.live.len().min(3));
            self.live[index].clone()
        } else {
            let (shape, seed) = (self.new_shape(), self.below(256));
            let dtype = if self.below(2) == 0 {
                DType::F32
            } else {
                let rare = self.pick(&DType::ALL);
                self.pick(&[DType::Bool, DType::U8, DType::I32, DType::I32, DType::Complex64, rare])
            };
            let mut random = fastrand::Rng::with_seed(seed as u64);
            let mut number = |ordinary: fn(&mut fastrand::Rng) -> f64| match random.usize(..256) {
                rare if rare < seed / 16 => [&REALS[..], &EXTREMES].concat()[random.usize(..18)],
                _ => ordinary(&mut random),
            };
            let graph: &dyn Context = self.engine;
            graph.build(&shape, dtype, |bytes: &mut [u8]| {
                match dtype {
                    DType::Bool => bytes.fill_with(|| u8::from(number(|random| random.f64()) > 0.5)),
                    DType::U8 => bytes.fill_with(|| number(|random| random.u8(..).into()) as u8),
                    DType::I32 => bytes
                        .as_chunks_mut()
                        .0
                        .fill_with(|| (number(|random| random.f64() * 1.5) as i32).to_ne_bytes()),
                    DType::F32 | DType::Complex64 => bytes
                        .as_chunks_mut()
                        .0
                        .fill_with(|| (number(|random| random.f64() * 2.0 - 0.5) as f32).to_ne_bytes()),
                    _ => bytes.fill_with(|| number(|_| 0.0) as i64 as u8),
                }
                Ok(())
            })?
        };
        self.shape = tensor.shape().into();
        Ok(tensor)
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

#[test]
fn random_programs_reach_every_op_and_meet_no_panic() {
    let mut unreached: std::collections::BTreeSet<_> = OPS.iter().map(|op| op.name).collect();
    for seed in 0..40_000 {
        let mut bytes = [0; 600];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        let succeeded =
            std::panic::catch_unwind(|| run_program(&bytes)).unwrap_or_else(|_| panic!("seed {seed}"));
        unreached.retain(|name| !succeeded.contains(name));
    }
    assert!(unreached.is_empty(), "no program got through {unreached:?}");
}
