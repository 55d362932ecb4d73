//! What an operator can ask: the counts of the whole process, and a profile.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use napi_derive::napi;
use parking_lot::Mutex;

use super::Session;
use crate::engine::{self, Engine, Scheduler};
use crate::ops::Context;
use crate::tensor::{Pool, Shape, process};

/// What other threads may know of a session.
pub(super) struct Gauges {
    handles: Arc<AtomicUsize>,
    waiting_runs: AtomicUsize,
    running_runs: AtomicUsize,
    pool: Arc<Pool>,
    scheduler: Arc<Scheduler>,
}

static SESSIONS: Mutex<Vec<Weak<Gauges>>> = Mutex::new(Vec::new());

impl Gauges {
    /// The session counts as part of the process until this is dropped.
    pub(super) fn enrol(engine: &Engine, handles: Arc<AtomicUsize>) -> Arc<Self> {
        let (pool, scheduler) = (engine.device().pool.clone(), engine.scheduler().clone());
        let gauges =
            Arc::new(Self { handles, waiting_runs: 0.into(), running_runs: 0.into(), pool, scheduler });
        let mut sessions = SESSIONS.lock();
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Arc::downgrade(&gauges));
        gauges
    }
}

#[napi(object, object_from_js = false)]
pub struct ProcessStats {
    pub handles: f64,
    pub live_bytes: f64,
    pub peak_bytes: f64,
    pub pooled_bytes: f64,
    pub queued_ops: f64,
    pub waiting_runs: f64,
    pub running_runs: f64,
}

#[napi]
pub fn process_stats() -> ProcessStats {
    let sessions: Vec<_> = SESSIONS.lock().iter().filter_map(Weak::upgrade).collect();
    let total =
        |count: fn(&Gauges) -> usize| sessions.iter().map(|session| count(session)).sum::<usize>() as f64;
    ProcessStats {
        handles: total(|session| session.handles.load(Relaxed)),
        live_bytes: process::live_bytes() as f64,
        peak_bytes: process::peak_bytes() as f64,
        pooled_bytes: total(|session| session.pool.usage().pooled_bytes),
        queued_ops: total(|session| session.scheduler.unfinished_ops()),
        waiting_runs: total(|session| session.waiting_runs.load(Relaxed)),
        running_runs: total(|session| session.running_runs.load(Relaxed)),
    }
}

#[napi]
pub fn process_memory_limit() -> f64 {
    process::limit().map_or(f64::INFINITY, |bytes| bytes as f64)
}

#[napi]
pub fn set_process_memory_limit(bytes: f64, only_if_unset: bool) {
    if only_if_unset { process::set_first_limit(bytes as usize) } else { process::set_limit(bytes as usize) }
}

#[napi(object, object_from_js = false)]
pub struct StepShapes {
    pub inputs: Vec<Vec<u32>>,
    pub output: Vec<u32>,
}

#[napi(object, object_from_js = false)]
pub struct ProfileStep {
    pub ops: Vec<String>,
    pub shapes: StepShapes,
    pub kernel: String,
    pub ms: f64,
}

#[napi]
pub struct Profile(Option<engine::Profile>);

#[napi]
impl Profile {
    /// Ends it. A second call gives no steps.
    #[napi]
    pub fn finish(&mut self) -> Vec<ProfileStep> {
        let sizes = |shape: &Shape| shape.iter().map(|&size| size as u32).collect();
        let describe = |step: engine::Step| ProfileStep {
            ops: step.ops(),
            shapes: StepShapes {
                inputs: step.inputs.iter().map(sizes).collect(),
                output: sizes(&step.output),
            },
            kernel: step.kernel(),
            ms: step.time.as_secs_f64() * 1e3,
        };
        self.0.take().into_iter().flat_map(engine::Profile::finish).map(describe).collect()
    }
}

#[napi]
impl Session {
    #[napi]
    pub fn begin_profile(&self) -> Profile {
        Profile(Some(engine::Profile::begin(&self.engine.device().pool)))
    }

    /// JavaScript decides when a model's run starts, so it has the counts.
    #[napi]
    pub fn report_runs(&self, waiting: u32, running: u32) {
        self.gauges.waiting_runs.store(waiting as usize, Relaxed);
        self.gauges.running_runs.store(running as usize, Relaxed);
    }
}
