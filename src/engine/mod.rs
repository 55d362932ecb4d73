//! Decides when ops run. They wait in a queue until something is read, because only then is it known which
//! of their outputs anyone can see, and so which can be fused away or overwritten.

mod chain;
mod execute;
mod plan;
mod queue;
mod scheduler;

use std::sync::Arc;

pub use execute::Counters;
use queue::{Entry, Pressure};
pub use scheduler::{Backlog, Scheduler};

use crate::error::Result;
use crate::kernels::Cpu;
use crate::ops::{Context, Graph, Node};
use crate::parallel::Threads;
use crate::tensor::{Buffer, DType, Pool, Tensor, Value, element_count};

/// An op on this few elements takes less time to run than to queue. Tests want their small ones queued.
const TINY: usize = if cfg!(any(test, fuzzing)) { 4 } else { 4096 };

pub struct Engine {
    context: Arc<Context>,
    scheduler: Arc<Scheduler>,
    defer: bool,
    is_guest: bool,
}

impl Engine {
    pub fn new(cpu: Cpu) -> Self {
        let context = Arc::new(Context { cpu, pool: Pool::new() });
        Self { scheduler: Scheduler::new(context.clone()), context, defer: true, is_guest: false }
    }

    /// An engine for one run of a model: the same memory and settings, and a queue of its own. It starts no
    /// background work, since a runner submits ops far faster than they run. Its inputs must be ready.
    pub fn guest(&self, threads: Option<&Threads>) -> Self {
        let Context { cpu, pool } = &*self.context;
        let cpu = Cpu { level: cpu.level, threads: threads.unwrap_or(&cpu.threads).unshared() };
        let context = Arc::new(Context { cpu, pool: pool.clone() });
        Self { scheduler: Scheduler::new(context.clone()), context, defer: self.defer, is_guest: true }
    }

    pub fn scheduler(&self) -> &Arc<Scheduler> {
        &self.scheduler
    }

    /// Queued ops have weights packed for the old SIMD level, so they run first.
    pub fn set_cpu(&mut self, cpu: Cpu) {
        self.scheduler.flush();
        self.context = Arc::new(Context { cpu, pool: self.context.pool.clone() });
        self.scheduler.set_context(self.context.clone());
    }

    /// Without deferral, every op runs at its call.
    pub fn set_defer(&mut self, defer: bool) {
        self.scheduler.flush();
        self.defer = defer;
    }

    /// Gives up a reference that a handle held.
    pub fn release(&self, value: Arc<Value>) {
        self.scheduler.release(value);
    }

    /// Whether `bytes` fit under the memory limit even if every queued op allocates its output.
    /// If not, the queue is run, so that a failure comes at the call that causes it.
    fn make_room(&self, bytes: usize) -> bool {
        let promised = self.scheduler.promised_bytes();
        let usage = self.context.pool.usage();
        let fits = (usage.live_bytes + promised).saturating_add(bytes) <= usage.limit;
        if !fits {
            self.scheduler.flush();
            self.context.pool.trim();
        }
        fits
    }
}

impl Graph for Engine {
    fn context(&self) -> &Context {
        &self.context
    }

    fn allocate(&self, dtype: DType, len: usize) -> Result<Buffer> {
        self.make_room(len.saturating_mul(dtype.size()));
        self.context.pool.allocate(dtype, len)
    }

    fn submit(&self, node: Node) -> Result<Tensor> {
        let len = element_count(&node.shape)?;
        if len == 0 {
            return Tensor::new(node.shape, Value::ready(self.context.pool.allocate(node.dtype, 0)?));
        }
        let output = Value::pending(node.dtype, len);
        let tensor = Tensor::new(node.shape.clone(), output.clone())?;
        let is_tiny = len <= TINY && node.inputs.iter().all(|x| x.len() <= TINY && x.value().is_ready());
        let entry = Entry { node, output };
        if self.make_room(tensor.value().bytes()) && self.defer && !is_tiny {
            match self.scheduler.push(entry) {
                Pressure::Low => {}
                Pressure::Layers | Pressure::High if self.is_guest => {}
                Pressure::Layers => self.scheduler.run_ahead(),
                Pressure::High => self.scheduler.start(),
                Pressure::Full => self.scheduler.flush(),
            }
        } else {
            execute::run_alone(&self.context, entry);
            tensor.value().buffer()?;
        }
        Ok(tensor)
    }

    fn read<'a>(&self, tensor: &'a Tensor) -> Result<&'a Buffer> {
        self.scheduler.wait_for(tensor.value());
        tensor.value().buffer()
    }

    fn is_guest(&self) -> bool {
        self.is_guest
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.scheduler.close();
    }
}
