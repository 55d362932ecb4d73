//! Who runs the queue. One thread at a time drains it: a reader, a flush, or a background thread.
//! The lock is never held while an op runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::execute::{self, Counters};
use super::plan::{Group, plan};
use super::queue::{Entry, Pressure, Queue};
use crate::error::{Code, Error, guard};
use crate::ops::Context;
use crate::parallel::cores;
use crate::tensor::Value;

pub struct Scheduler {
    state: Mutex<State>,
    /// Signalled when a drain ends, and when a value that a thread waits for is ready.
    progress: Condvar,
}

/// Ops that have left the queue, and not yet run.
pub struct Backlog(std::vec::IntoIter<Group>);

struct State {
    context: Arc<Context>,
    queue: Queue,
    /// What the drainer has taken and not yet finished.
    running: Option<Load>,
    has_background_thread: bool,
    background: Background,
    closed: bool,
    counters: Counters,
}

/// What the background thread should do next.
#[derive(Clone, Copy, PartialEq)]
enum Background {
    Stop,
    /// Run a model layer by layer behind the program that is calling it, and leave a core to that.
    RunAhead,
    RunAll,
}

/// How long it waits for the program to submit more, before it concludes that the program is done.
const PATIENCE: Duration = Duration::from_micros(300);

impl State {
    fn set_background(&mut self, task: Background) {
        self.background = task;
        self.context.cpu.threads.spare_core(task == Background::RunAhead);
    }

    /// The program has stopped to wait, so all cores are free, and it takes over.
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
    pub(super) fn new(context: Arc<Context>) -> Arc<Self> {
        let state = State {
            context,
            queue: Queue::default(),
            running: None,
            has_background_thread: false,
            background: Background::Stop,
            closed: false,
            counters: Counters::default(),
        };
        Arc::new(Self { state: Mutex::new(state), progress: Condvar::new() })
    }

    pub(super) fn set_context(&self, context: Arc<Context>) {
        self.state.lock().context = context;
    }

    pub(super) fn push(&self, entry: Entry) -> Pressure {
        self.state.lock().queue.push(entry)
    }

    pub(super) fn release(&self, value: Arc<Value>) {
        self.state.lock().queue.release(value);
    }

    /// The most that the unfinished ops can allocate for their outputs.
    pub fn promised_bytes(&self) -> usize {
        let state = self.state.lock();
        state.queue.output_bytes() + state.running.unwrap_or_default().output_bytes
    }

    /// Abandons all work that has not started.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.queue.take_all();
    }

    pub fn unfinished_ops(&self) -> usize {
        let state = self.state.lock();
        state.queue.len() + state.running.unwrap_or_default().ops
    }

    pub fn counters(&self) -> Counters {
        self.state.lock().counters
    }

    /// Takes over the counts of a guest that has finished.
    pub fn add_counters(&self, counters: Counters) {
        self.state.lock().counters += counters;
    }

    /// Runs everything, and waits.
    pub fn flush(&self) {
        let mut state = self.state.lock();
        state.stop_running_ahead();
        self.progress.wait_while(&mut state, |state| state.running.is_some());
        let batch = state.queue.take_all();
        self.drain(&mut state, batch);
    }

    /// Takes all that is queued, for a guest to run in stretches. Nothing may be submitted until it has.
    pub fn take_backlog(&self) -> Backlog {
        Backlog(plan(self.state.lock().queue.take_all()).into_iter())
    }

    /// Gives whether all of it has run.
    pub fn work_off(&self, Backlog(groups): &mut Backlog, deadline: Option<Instant>) -> bool {
        let context = self.state.lock().context.clone();
        for group in &mut *groups {
            if self.run_group(&context, group).closed
                || deadline.is_some_and(|deadline| Instant::now() > deadline)
            {
                break;
            }
        }
        groups.len() == 0
    }

    /// Runs what `value` depends on and nothing else, or waits for the thread that already does.
    pub fn wait_for(&self, value: &Value) {
        if value.is_ready() {
            return;
        }
        let mut state = self.state.lock();
        state.stop_running_ahead();
        value.set_awaited();
        self.progress.wait_while(&mut state, |state| state.running.is_some() && !value.is_ready());
        let batch = state.queue.take_ancestors(value);
        self.drain(&mut state, batch);
    }

    /// Has a background thread run what is queued. The thread ends when it has.
    pub fn start(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if !state.queue.is_empty() && !self.assign(&mut state, Background::RunAll) {
            drop(state);
            self.flush();
        }
    }

    /// A model's JavaScript can take as long as its arithmetic. With a second core, they overlap.
    pub(super) fn run_ahead(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.background == Background::Stop && state.context.cpu.threads.count() > 1 {
            self.assign(&mut state, Background::RunAhead);
        }
    }

    /// Returns whether there is a thread for the task.
    fn assign(self: &Arc<Self>, state: &mut State, task: Background) -> bool {
        if !state.has_background_thread {
            let (scheduler, callers_core) = (self.clone(), cores::current());
            let thread = std::thread::Builder::new().name("tenon-queue".into()).spawn(move || {
                cores::leave(callers_core);
                scheduler.work_in_background();
            });
            state.has_background_thread = thread.is_ok();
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
            if batch.is_empty() && state.background == Background::RunAhead {
                let last_ticket = state.queue.last_ticket();
                MutexGuard::unlocked(&mut state, || std::thread::sleep(PATIENCE));
                if state.queue.last_ticket() == last_ticket {
                    state.stop_running_ahead();
                }
            }
            self.drain(&mut state, batch);
        }
        state.has_background_thread = false;
    }

    /// Takes the lock only once the group has run.
    fn run_group(&self, context: &Context, group: Group) -> MutexGuard<'_, State> {
        let counters = execute::run(context, group);
        let mut state = self.state.lock();
        state.counters += counters;
        state
    }

    fn drain(&self, state: &mut MutexGuard<State>, batch: Vec<Entry>) {
        if batch.is_empty() {
            return;
        }
        if state.queue.is_empty() {
            // Whatever is queued next may be half a chain.
            state.set_background(Background::Stop);
        }
        let output_bytes = batch.iter().map(|entry| entry.output.bytes()).sum();
        state.running = Some(Load { ops: batch.len(), output_bytes });
        let context = state.context.clone();
        // Ops report their own failures. After a bug in planning, readers find their values uncomputed.
        _ = MutexGuard::unlocked(state, || {
            guard(|| {
                plan(batch).into_iter().try_for_each(|group| {
                    let (output, is_shared) = (group.output().clone(), group.is_shared);
                    let mut state = self.run_group(&context, group);
                    if output.is_awaited() {
                        self.progress.notify_all();
                    } else if is_shared {
                        // Its handle may be gone already, with a queued op as its only owner.
                        state.queue.pin(output.bytes());
                    }
                    if state.closed {
                        Err(Error::new(Code::Internal, "the engine is closed"))
                    } else {
                        Ok(())
                    }
                })
            })
        });
        state.running = None;
        self.progress.notify_all();
    }
}
