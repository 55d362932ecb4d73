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
pub use scheduler::{Scheduler, give_up_when};

use crate::error::Result;
use crate::kernels::Cpu;
use crate::ops::{Context, Device, Node};
use crate::parallel::Threads;
use crate::tensor::{Buffer, Charge, DType, Pool, Tensor, Value, element_count};

/// An op on this few elements takes less time to run than to queue. Tests want their small ones queued.
const TINY: usize = if cfg!(any(test, fuzzing)) { 4 } else { 4096 };

pub struct Engine {
    device: Arc<Device>,
    scheduler: Arc<Scheduler>,
    defer: bool,
    favours_event_loop: bool,
    /// For a guest, the queue of the program whose memory it shares.
    host: Option<Arc<Scheduler>>,
}

impl Engine {
    pub fn new(cpu: Cpu) -> Self {
        let device = Arc::new(Device { cpu, pool: Pool::new() });
        Self {
            scheduler: Scheduler::new(device.clone()),
            device,
            defer: true,
            favours_event_loop: false,
            host: None,
        }
    }

    /// An engine for one run of a model: the same memory and settings, and a queue of its own. It starts no
    /// background work, since a runner submits ops far faster than they run. Its inputs must be ready.
    pub fn guest(&self, threads: Option<&Threads>) -> Self {
        let Device { cpu, pool } = &*self.device;
        let cpu = Cpu { level: cpu.level, threads: threads.unwrap_or(&cpu.threads).clone() };
        let device = Arc::new(Device { cpu, pool: pool.share() });
        let host = Some(self.programs_queue().clone());
        Self {
            scheduler: Scheduler::new(device.clone()),
            device,
            defer: self.defer,
            favours_event_loop: false,
            host,
        }
    }

    fn programs_queue(&self) -> &Arc<Scheduler> {
        self.host.as_ref().unwrap_or(&self.scheduler)
    }

    pub fn scheduler(&self) -> &Arc<Scheduler> {
        &self.scheduler
    }

    /// Queued ops have weights packed for the old SIMD level, so they run first.
    pub fn set_cpu(&mut self, cpu: Cpu) {
        self.scheduler.flush();
        self.device = Arc::new(Device { cpu, pool: self.device.pool.clone() });
        self.scheduler.set_device(self.device.clone());
    }

    /// Without deferral, every op runs at its call.
    pub fn set_defer(&mut self, defer: bool) {
        self.scheduler.flush();
        self.defer = defer;
    }

    /// While the program submits ops, leaves a core to V8's compiler and collector. Without one, they take turns
    /// with the program, whose JavaScript then holds the event loop for up to twice as long.
    pub fn favour_event_loop(&mut self, favour: bool) {
        self.favours_event_loop = favour;
    }

    /// Gives up a reference that a handle held.
    pub fn release(&self, value: Arc<Value>) {
        self.scheduler.release(value);
    }

    /// Whether `bytes` fit under the memory limit even if every queued op stores its output.
    pub fn has_ample_room(&self, bytes: usize) -> bool {
        self.scheduler.promised_bytes().saturating_add(bytes) <= self.device.pool.usage().headroom()
    }

    fn make_room(&self, bytes: usize) {
        if !self.has_ample_room(bytes) {
            self.squeeze_in(bytes, &[]);
        }
    }

    /// Near the limit: whether `bytes` fit beside the results of the queue, less the `inputs` of a new op.
    ///
    /// Running the queue early would store what fusion may yet avoid, and so refuse a job that fits. That is left
    /// for when not even the results do, so that a missing `dispose` fails at the call which is one too many.
    fn squeeze_in(&self, bytes: usize, inputs: &[Tensor]) -> bool {
        let pool = &self.device.pool;
        self.programs_queue().unpin(pool.usage().limit);
        let needed = self.scheduler.result_bytes_without(inputs).saturating_add(bytes);
        let fits = needed <= pool.usage().headroom();
        if !fits {
            self.programs_queue().flush();
            self.scheduler.flush();
            pool.trim();
        }
        fits
    }
}

impl Context for Engine {
    fn device(&self) -> &Device {
        &self.device
    }

    fn allocate(&self, dtype: DType, len: usize) -> Result<Buffer> {
        self.make_room(len.saturating_mul(dtype.size()));
        self.device.pool.allocate(dtype, len)
    }

    fn charge(&self, charge: &mut Charge, bytes: usize) -> Result<()> {
        if bytes > charge.bytes() {
            self.make_room(bytes - charge.bytes());
        }
        charge.raise_to(&self.device.pool, bytes)
    }

    fn submit(&self, node: Node) -> Result<Tensor> {
        let len = element_count(&node.shape)?;
        if len == 0 {
            return Tensor::new(node.shape, Value::ready(self.device.pool.allocate(node.dtype, 0)?));
        }
        let output = Value::pending(node.dtype, len);
        let tensor = Tensor::new(node.shape.clone(), output.clone())?;
        let is_tiny = len <= TINY && node.inputs.iter().all(|x| x.len() <= TINY && x.value().is_ready());
        let entry = Entry::new(node, output);
        let is_roomy = self.has_ample_room(tensor.value().bytes());
        let fits = is_roomy || self.squeeze_in(entry.result_bytes(), &entry.node.inputs);
        if fits && self.defer && !is_tiny {
            match self.scheduler.push(entry) {
                Pressure::Low => {}
                Pressure::Layers | Pressure::High if self.is_guest() => {}
                // It would store layers that the program may still hold.
                Pressure::Layers if !is_roomy => {}
                Pressure::Layers => self.scheduler.run_ahead(usize::from(self.favours_event_loop)),
                Pressure::High => self.scheduler.start(),
                Pressure::Full => self.scheduler.flush(),
            }
        } else {
            execute::run_alone(&self.device, entry);
            tensor.value().buffer()?;
        }
        Ok(tensor)
    }

    fn read<'a>(&self, tensor: &'a Tensor) -> Result<&'a Buffer> {
        self.scheduler.wait_for(tensor.value());
        tensor.value().buffer()
    }

    fn is_guest(&self) -> bool {
        self.host.is_some()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.scheduler.close();
    }
}
