//! The engine that a model or a node is tried on.

use crate::engine::{Deferral, Engine};
use crate::error::{Code, Result};
use crate::kernels::Cpu;
use crate::ops::Context;
use crate::parallel::Threads;

#[derive(Clone, Copy)]
pub struct Setup {
    pub deferral: Deferral,
    pub replays: bool,
    pub memory_limit: usize,
}

impl Setup {
    /// The tensors here are so small that by default their ops would skip the queue.
    pub const HOSTILE: Self = Self { deferral: Deferral::All, replays: true, memory_limit: 1 << 20 };

    /// Panics at a leak, and at a panic that was caught.
    pub fn run<T>(self, body: impl FnOnce(&Engine) -> Result<T>) -> Result<T> {
        let mut host = Engine::new(Cpu::new(fearless_simd::Level::new(), Threads::SERIAL));
        host.set_deferral(self.deferral);
        host.set_replay(self.replays);
        host.device().pool.set_limit(self.memory_limit);
        let outcome = body(&host.guest(None));
        assert_eq!(host.device().pool.usage().headroom(), self.memory_limit, "a leak");
        outcome.inspect_err(|error| assert_ne!(error.code, Code::Internal, "{error}"))
    }
}
