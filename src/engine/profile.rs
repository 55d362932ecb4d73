//! Notes which passes run, and how long each takes, while someone asks.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::rewrite::{Layer, Quantizing, Streamed};
use crate::error::Result;
use crate::ops::chain::{Chain, Map};
use crate::ops::quantized::layer::{FloatLayer, IntegerLayer};
use crate::ops::{Op, Work};
use crate::tensor::{Pool, Shape};

/// One pass that has run.
#[derive(Clone)]
pub struct Step {
    op: Arc<dyn Op>,
    pub inputs: Vec<Shape>,
    pub output: Shape,
    pub time: Duration,
}

impl Step {
    /// The ops that the pass has fused, in their order.
    pub fn ops(&self) -> Vec<String> {
        parts(&*self.op).into_iter().map(|(name, _)| name).collect()
    }

    /// The loop that does most of the work.
    pub fn kernel(&self) -> String {
        let own: Vec<_> = parts(&*self.op).into_iter().filter_map(|(_, kernel)| kernel).collect();
        if own.is_empty() { "Elementwise".into() } else { own.join("+") }
    }
}

/// Each op's name and, unless it is elementwise, its kernel's.
fn parts(op: &dyn Op) -> Vec<(String, Option<String>)> {
    if let Some(Streamed(stages)) = op.downcast() {
        stages.iter().flat_map(|stage| parts(&stage.layer)).collect()
    } else if let Some(Layer { head, epilogue, .. }) = op.downcast() {
        [parts(&**head), parts(epilogue)].concat()
    } else if let Some(quantizing) = op.downcast::<Quantizing>() {
        [parts(quantizing.source()), vec![("Quantize".into(), None)]].concat()
    } else if op.is::<FloatLayer>() || op.is::<IntegerLayer>() {
        vec![("IntegerLayer".into(), Some("IntegerLayer".into()))]
    } else if let Some(Chain(links)) = op.downcast() {
        links.iter().flat_map(|link| parts(&link.map)).collect()
    } else {
        let name = match op.downcast() {
            Some(Map::Unary(function)) => variant(function),
            Some(Map::Binary(function)) => variant(function),
            _ => variant(op),
        };
        let kernel = op.downcast::<Map>().is_none().then(|| name.clone());
        vec![(name, kernel)]
    }
}

/// The name of a struct or a variant, without its fields.
fn variant(value: &(impl std::fmt::Debug + ?Sized)) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
}

struct Log {
    /// Of the pool. The runs of a worker's models share it with that worker's own ops.
    family: usize,
    steps: Mutex<Vec<Step>>,
}

static OPEN_LOGS: Mutex<Vec<Arc<Log>>> = Mutex::new(Vec::new());
static IS_ANY_OPEN: AtomicBool = AtomicBool::new(false);

/// Collects the steps of all engines that share a pool, until it is dropped.
pub struct Profile(Arc<Log>);

impl Profile {
    pub fn begin(pool: &Pool) -> Self {
        let log = Arc::new(Log { family: pool.family(), steps: Mutex::default() });
        let mut logs = OPEN_LOGS.lock();
        logs.push(log.clone());
        IS_ANY_OPEN.store(true, Relaxed);
        Self(log)
    }

    pub fn finish(self) -> Vec<Step> {
        std::mem::take(&mut self.0.steps.lock())
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        let mut logs = OPEN_LOGS.lock();
        logs.retain(|log| !Arc::ptr_eq(log, &self.0));
        IS_ANY_OPEN.store(!logs.is_empty(), Relaxed);
    }
}

#[inline]
pub fn run(op: &Arc<dyn Op>, work: Work) -> Result<()> {
    if IS_ANY_OPEN.load(Relaxed) { run_timed(op, work) } else { op.run(work) }
}

#[cold]
fn run_timed(op: &Arc<dyn Op>, work: Work) -> Result<()> {
    let inputs = work.inputs.iter().map(|input| Shape::from_slice(input.shape)).collect();
    let (family, output) = (work.pool.family(), Shape::from_slice(work.out.shape));
    let start = Instant::now();
    let outcome = op.run(work);
    let step = Step { op: op.clone(), inputs, output, time: start.elapsed() };
    for log in OPEN_LOGS.lock().iter().filter(|log| log.family == family) {
        log.steps.lock().push(step.clone());
    }
    outcome
}
