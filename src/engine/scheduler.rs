//! Who runs the queue. One thread at a time drains it: a reader, a flush, or a background thread.
//! The lock is never held while an op runs.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::batch::Batch;
use super::execute::Execution;
use super::plan::Plan;
use super::queue::{Pressure, Queue, Queued};
use super::rewrite::Counters;
use crate::error::guard;
use crate::kernels::layout::Layout;
use crate::ops::Device;
use crate::ops::view::Strided;
use crate::parallel::background;
use crate::parallel::cores::{self, Occupied};
use crate::tensor::{Tensor, Value};

pub struct Scheduler {
    state: Mutex<State>,
    /// Signalled when a drain ends, and when a value that a thread waits for is ready.
    progress: Condvar,
    closed: AtomicBool,
}

struct State {
    device: Arc<Device>,
    queue: Queue,
    /// What the drainer has taken and not yet finished.
    running: Option<Load>,
    has_background_thread: bool,
    background: Background,
    /// The core of the program that the background thread runs ahead of.
    programs_core: Option<Occupied>,
    counters: Counters,
}

thread_local! {
    static IS_ENDING: RefCell<Option<Box<dyn Fn() -> bool>>> = const { RefCell::new(None) };
}

/// Has this thread give up whatever ops it runs or waits for, once `is_ending` says so.
pub fn give_up_when(is_ending: impl Fn() -> bool + 'static) {
    IS_ENDING.set(Some(Box::new(is_ending)));
}

/// How often a waiting thread looks whether it should give up.
const WATCH_INTERVAL: Duration = Duration::from_millis(10);

/// What the background thread should do next.
#[derive(Clone, Copy, PartialEq)]
enum Background {
    Stop,
    /// Run a model layer by layer behind the program that is calling it, and leave a core to that.
    RunAhead,
    RunAll,
}

impl State {
    fn set_background(&mut self, task: Background) {
        self.background = task;
        self.programs_core = (task == Background::RunAhead).then(cores::occupy);
    }

    /// Lets the background thread end, and frees the program's core for helpers.
    fn stop_running_ahead(&mut self) {
        if self.background == Background::RunAhead {
            self.set_background(Background::Stop);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Load {
    ops: usize,
    output_bytes: usize,
}

impl Scheduler {
    pub(super) fn new(device: Arc<Device>) -> Arc<Self> {
        let state = State {
            device,
            queue: Queue::default(),
            running: None,
            has_background_thread: false,
            background: Background::Stop,
            programs_core: None,
            counters: Counters::default(),
        };
        Arc::new(Self { state: Mutex::new(state), progress: Condvar::new(), closed: AtomicBool::new(false) })
    }

    pub(super) fn set_device(&self, device: Arc<Device>) {
        self.state.lock().device = device;
    }

    pub(super) fn push(&self, entry: Queued) -> Pressure {
        self.state.lock().queue.push(entry)
    }

    pub(super) fn release(&self, value: Arc<Value>) {
        self.state.lock().queue.release(value);
    }

    pub(super) fn queued_view(&self, value: &Value) -> Option<(Layout, Tensor)> {
        let state = self.state.lock();
        let instruction = state.queue.instruction_of(value)?;
        Some((instruction.op.downcast::<Strided>()?.0.clone(), instruction.inputs[0].clone()))
    }

    /// The most that the unfinished ops can allocate for their outputs.
    pub fn promised_bytes(&self) -> usize {
        let state = self.state.lock();
        state.queue.output_bytes() + state.running.unwrap_or_default().output_bytes
    }

    /// The least that they will store, once a new op has taken `inputs` from among their results.
    pub(super) fn result_bytes_without(&self, inputs: &[Tensor]) -> usize {
        self.take_over().queue.result_bytes_without(inputs)
    }

    /// Near the memory limit, runs ops that keep disposed tensors alive, if those are a fair share of `limit`.
    pub(super) fn unpin(&self, limit: usize) {
        if self.state.lock().queue.pinned_bytes() < limit / 16 {
            return;
        }
        let mut state = self.take_over();
        let settled = state.queue.take_settled();
        self.drain(&mut state, settled);
        if state.queue.excess_pinned_bytes() > limit / 4 {
            let rest = state.queue.take_all();
            self.drain(&mut state, rest);
        }
    }

    /// Abandons all work that has not started.
    pub fn close(&self) {
        self.closed.store(true, Relaxed);
        self.state.lock().queue.take_all();
    }

    /// Whether it is closed, or this thread is being ended. Then values stay uncomputed.
    pub fn has_given_up(&self) -> bool {
        self.closed.load(Relaxed)
            || IS_ENDING.with_borrow(|check| check.as_ref().is_some_and(|check| check()))
    }

    pub fn unfinished_ops(&self) -> usize {
        let state = self.state.lock();
        state.queue.len() + state.running.unwrap_or_default().ops
    }

    pub fn counters(&self) -> Counters {
        self.state.lock().counters
    }

    pub fn add_counters(&self, counters: Counters) {
        self.state.lock().counters += counters;
    }

    /// Runs everything, and waits.
    pub fn flush(&self) {
        let mut state = self.take_over();
        let batch = state.queue.take_all();
        self.drain(&mut state, batch);
    }

    /// Runs what `value` depends on and nothing else, or waits for the thread that already does.
    pub fn wait_for(&self, value: &Value) {
        if value.is_ready() {
            return;
        }
        let mut state = self.state.lock();
        value.set_awaited();
        self.wait_for_drainer(&mut state, || value.is_ready());
        let batch = state.queue.take_ancestors(value);
        self.drain(&mut state, batch);
    }

    /// The state, once no other thread drains the queue.
    fn take_over(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        self.wait_for_drainer(&mut state, || false);
        state
    }

    fn wait_for_drainer(&self, state: &mut MutexGuard<State>, is_needless: impl Fn() -> bool) {
        state.stop_running_ahead();
        while state.running.is_some() && !is_needless() && !self.has_given_up() {
            self.progress.wait_for(state, WATCH_INTERVAL);
        }
    }

    /// Has a background thread run what is queued.
    pub fn start(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if !state.queue.is_empty() && !self.assign(&mut state, Background::RunAll) {
            drop(state);
            self.flush();
        }
    }

    /// A model's JavaScript can take as long as its arithmetic. With a free core, they overlap.
    pub(super) fn run_ahead(self: &Arc<Self>, spared_cores: usize) {
        let mut state = self.state.lock();
        if state.background == Background::Stop && state.device.cpu.threads.free_cores() > spared_cores {
            self.assign(&mut state, Background::RunAhead);
        }
    }

    /// What the background thread would do at this moment, on this one. Gives how many ops it has run.
    #[cfg(test)]
    pub fn run_first_layer(&self) -> usize {
        let mut state = self.take_over();
        let layer = state.queue.take_first_layer();
        let ops = layer.len();
        self.drain(&mut state, layer);
        ops
    }

    /// Returns whether there is a thread for the task.
    fn assign(self: &Arc<Self>, state: &mut State, task: Background) -> bool {
        if !state.has_background_thread {
            let scheduler = self.clone();
            state.has_background_thread = background::spawn(move || scheduler.work_in_background()).is_ok();
        }
        if state.has_background_thread {
            state.set_background(task);
        }
        state.has_background_thread
    }

    fn work_in_background(&self) {
        let mut state = self.state.lock();
        loop {
            self.progress.wait_while(&mut state, |state| {
                state.running.is_some() && state.background != Background::Stop
            });
            let batch = match state.background {
                Background::Stop => break,
                Background::RunAhead => state.queue.take_first_layer(),
                Background::RunAll => {
                    state.set_background(Background::Stop);
                    state.queue.take_all()
                }
            };
            if batch.is_empty() {
                // The program's next layer starts it again.
                state.stop_running_ahead();
            }
            self.drain(&mut state, batch);
        }
        state.has_background_thread = false;
    }

    fn drain(&self, state: &mut MutexGuard<State>, batch: Vec<Queued>) {
        if batch.is_empty() || self.has_given_up() {
            return;
        }
        if state.queue.is_empty() {
            // Whatever is queued next may be half a chain.
            state.set_background(Background::Stop);
        }
        let output_bytes = batch.iter().map(|entry| entry.output.bytes()).sum();
        state.running = Some(Load { ops: batch.len(), output_bytes });
        let device = state.device.clone();
        // Ops report their own failures. After a bug in planning, readers find their values uncomputed.
        _ = MutexGuard::unlocked(state, || {
            guard(|| {
                self.run_batch(&device, batch);
                Ok(())
            })
        });
        state.running = None;
        self.progress.notify_all();
    }

    fn run_batch(&self, device: &Device, batch: Vec<Queued>) {
        let _core = cores::occupy();
        let Batch { listing, given, observed } = Batch::new(batch);
        let plan = Plan::new(listing, true);
        self.add_counters(plan.counters);
        for finished in Execution::new(&plan, device, given, observed) {
            let mut state = self.state.lock();
            state.counters.reused_buffers += usize::from(finished.has_overwritten);
            match finished.value {
                Some(value) if value.is_awaited() => _ = self.progress.notify_all(),
                // Its handle may be gone already, with a queued op as its only owner.
                Some(value) => state.queue.pin(value.bytes()),
                None => {}
            }
            drop(state);
            if self.has_given_up() {
                return;
            }
        }
    }
}
