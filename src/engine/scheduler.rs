//! Who runs the queue. One thread at a time drains it: a reader, a flush, or a background thread.
//! The lock is never held while an op runs.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::execute::{self, Counters};
use super::plan::plan;
use super::queue::{Entry, Pressure, Queue};
use crate::error::{Code, Error, guard};
use crate::ops::Context;
use crate::tensor::Value;

pub struct Scheduler {
    state: Mutex<State>,
    /// Signalled when a drain ends, and when a value that a thread waits for is ready.
    progress: Condvar,
}

struct State {
    context: Arc<Context>,
    queue: Queue,
    /// What the drainer has taken and not yet finished.
    running: Option<Load>,
    has_background_thread: bool,
    /// Whether the background thread should take what is queued.
    start_wanted: bool,
    closed: bool,
    counters: Counters,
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
            start_wanted: false,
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
    pub(super) fn promised_bytes(&self) -> usize {
        let state = self.state.lock();
        state.queue.output_bytes() + state.running.unwrap_or_default().output_bytes
    }

    /// Abandons all work that has not started.
    pub(super) fn close(&self) {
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

    /// Runs everything, and waits.
    pub fn flush(&self) {
        let mut state = self.state.lock();
        self.progress.wait_while(&mut state, |state| state.running.is_some());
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
        self.progress.wait_while(&mut state, |state| state.running.is_some() && !value.is_ready());
        let batch = state.queue.take_ancestors(value);
        self.drain(&mut state, batch);
    }

    /// Has a background thread run what is queued. The thread ends when it has.
    pub fn start(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.start_wanted = !state.queue.is_empty();
        if !state.start_wanted || state.has_background_thread {
            return;
        }
        let scheduler = self.clone();
        let thread = std::thread::Builder::new().name("tenon-queue".into());
        state.has_background_thread = thread.spawn(move || scheduler.work_in_background()).is_ok();
        if !state.has_background_thread {
            drop(state);
            self.flush();
        }
    }

    fn work_in_background(&self) {
        let mut state = self.state.lock();
        while state.start_wanted {
            self.progress.wait_while(&mut state, |state| state.running.is_some());
            // Another drainer may have emptied the queue meanwhile, and what is there now may be half a chain.
            if std::mem::take(&mut state.start_wanted) {
                let batch = state.queue.take_all();
                self.drain(&mut state, batch);
            }
        }
        state.has_background_thread = false;
    }

    fn drain(&self, state: &mut MutexGuard<State>, batch: Vec<Entry>) {
        if batch.is_empty() {
            return;
        }
        state.start_wanted &= !state.queue.is_empty();
        let output_bytes = batch.iter().map(|entry| entry.output.bytes()).sum();
        state.running = Some(Load { ops: batch.len(), output_bytes });
        let context = state.context.clone();
        // Ops report their own failures. After a bug in planning, readers find their values uncomputed.
        _ = MutexGuard::unlocked(state, || {
            guard(|| {
                plan(batch).into_iter().try_for_each(|group| {
                    let (output, is_shared) = (group.output().clone(), group.is_shared);
                    let counters = execute::run(&context, group);
                    let mut state = self.state.lock();
                    state.counters += counters;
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
