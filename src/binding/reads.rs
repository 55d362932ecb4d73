//! Waiting for a tensor off the event loop.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use napi::{Env, Task};

use crate::engine::Scheduler;
use crate::tensor::Value;

/// libuv's four threads serve `fs` and DNS for all workers. Reads and image jobs share this many.
const MAX_WAITING: usize = 2;

static WAITING: AtomicUsize = AtomicUsize::new(0);

/// One of the [`MAX_WAITING`] places. Given up in `Drop`, since Node skips a task's end when a worker exits.
pub struct Place;

impl Place {
    pub fn take() -> Option<Self> {
        WAITING.fetch_update(Relaxed, Relaxed, |count| (count < MAX_WAITING).then_some(count + 1)).ok()?;
        Some(Self)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        WAITING.fetch_sub(1, Relaxed);
    }
}

pub struct Wait(Option<(Arc<Scheduler>, Arc<Value>, Place)>);

impl Wait {
    /// `None` if there is no place free.
    pub fn new(scheduler: &Arc<Scheduler>, value: &Arc<Value>) -> Option<Self> {
        Some(Self(Some((scheduler.clone(), value.clone(), Place::take()?))))
    }
}

impl Task for Wait {
    type Output = ();
    type JsValue = bool;

    fn compute(&mut self) -> napi::Result<()> {
        if let Some((scheduler, value, _place)) = self.0.take() {
            // This cannot unwind: the scheduler guards all the work that it runs.
            scheduler.wait_for(&value);
        }
        Ok(())
    }

    fn resolve(&mut self, _: Env, (): ()) -> napi::Result<bool> {
        Ok(true)
    }
}
