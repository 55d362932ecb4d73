//! The context that runs ops: at their call, or from a queue.

use std::sync::Arc;

use super::execute::run_alone;
use super::queue::{Pressure, Queued};
use super::scheduler::Scheduler;
use crate::error::{Result, ensure};
use crate::kernels::Cpu;
use crate::kernels::layout::Layout;
use crate::ops::{Context, Device, Instruction};
use crate::parallel::Threads;
use crate::tensor::{Buffer, Charge, DType, Pool, Tensor, Value, element_count};

/// An op on this few elements takes less time to run than to queue.
const TINY: usize = 4096;

/// Which ops wait in the queue, where they can fuse.
#[derive(Clone, Copy, PartialEq)]
pub enum Deferral {
    None,
    UnlessTiny,
    All,
}

pub struct Engine {
    device: Arc<Device>,
    scheduler: Arc<Scheduler>,
    deferral: Deferral,
    replays: bool,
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
            deferral: Deferral::UnlessTiny,
            replays: true,
            favours_event_loop: false,
            host: None,
        }
    }

    /// An engine for one run of a model: the same memory and settings, and a queue of its own. It starts no
    /// background work, since a runner submits ops far faster than they run. Its inputs must be ready.
    pub fn guest(&self, threads: Option<&Threads>) -> Self {
        let Device { cpu, pool } = &*self.device;
        let cpu = Cpu { threads: threads.unwrap_or(&cpu.threads).clone(), ..*cpu };
        let device = Arc::new(Device { cpu, pool: pool.share() });
        let host = Some(self.programs_queue().clone());
        Self {
            scheduler: Scheduler::new(device.clone()),
            device,
            deferral: self.deferral,
            replays: self.replays,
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

    pub fn set_deferral(&mut self, deferral: Deferral) {
        self.scheduler.flush();
        self.deferral = deferral;
    }

    /// Without deferral, a recording is not rewritten either.
    pub fn fuses(&self) -> bool {
        self.deferral != Deferral::None
    }

    /// Without replay, a model submits all of its ops at every run, as a program does.
    pub fn set_replay(&mut self, replays: bool) {
        self.replays = replays;
    }

    pub fn replays(&self) -> bool {
        self.replays
    }

    pub fn check_abort(&self) -> Result<()> {
        ensure!(!self.scheduler.has_given_up(), Aborted, "The run was aborted");
        Ok(())
    }

    fn is_guest(&self) -> bool {
        self.host.is_some()
    }

    fn defers(&self, instruction: &Instruction) -> bool {
        let is_at_hand = |input: &Tensor| input.len() <= TINY && input.value().is_ready();
        let is_tiny = instruction.output_len() <= TINY && instruction.inputs.iter().all(is_at_hand);
        self.deferral == Deferral::All || (self.deferral == Deferral::UnlessTiny && !is_tiny)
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

    fn make_room(&self, bytes: usize) {
        if !self.has_ample_room(bytes) {
            self.squeeze_in(bytes, &[]);
        }
    }

    fn charge(&self, charge: &mut Charge, bytes: usize) -> Result<()> {
        if bytes > charge.bytes() {
            self.make_room(bytes - charge.bytes());
        }
        charge.raise_to(&self.device.pool, bytes)
    }

    fn submit(&self, instruction: Instruction) -> Result<Tensor> {
        let len = element_count(&instruction.shape)?;
        if len == 0 {
            return Tensor::new(
                instruction.shape,
                Value::ready(self.device.pool.allocate(instruction.dtype, 0)?),
            );
        }
        let output = Value::pending(instruction.dtype, len);
        let tensor = Tensor::new(instruction.shape.clone(), output.clone())?;
        let defers = self.defers(&instruction);
        let entry = Queued::new(instruction, output);
        let is_roomy = self.has_ample_room(tensor.value().bytes());
        let fits = is_roomy || self.squeeze_in(entry.result_bytes(), &entry.instruction.inputs);
        if fits && defers {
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
            entry.output.complete(Ok(run_alone(&self.device, &entry.instruction)?));
        }
        Ok(tensor)
    }

    fn submit_once(&self, instruction: Instruction) -> Result<Tensor> {
        let (key, source) = (instruction.op.clone(), instruction.inputs[0].value().clone());
        let len = element_count(&instruction.shape)?;
        // Other runs may use the source too, and cannot wait for what this one has queued.
        let form = if self.is_guest() && source.is_ready() && len > 0 {
            self.make_room(len * instruction.dtype.size());
            let form = Value::ready(run_alone(&self.device, &instruction)?);
            Tensor::new(instruction.shape, form)?
        } else if let Some(form) = source.derived(&*key) {
            return Tensor::new(instruction.shape, form);
        } else {
            self.submit(instruction)?
        };
        source.keep_derived(key, form.value().clone());
        Ok(form)
    }

    fn queued_view(&self, tensor: &Tensor) -> Option<(Layout, Tensor)> {
        if tensor.value().is_ready() { None } else { self.scheduler.queued_view(tensor.value()) }
    }

    fn confirm(&self, checked: &Tensor) -> Result<()> {
        self.scheduler.wait_for(checked.value());
        checked.value().check()
    }

    fn read<'a>(&self, tensor: &'a Tensor) -> Result<&'a Buffer> {
        self.scheduler.wait_for(tensor.value());
        tensor.value().buffer()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.scheduler.close();
    }
}
