//! Waiting for a tensor off the event loop.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use napi::bindgen_prelude::{AsyncTask, TypedArray};
use napi::{Either, Env, Task};
use napi_derive::napi;
use parking_lot::Mutex;

use super::{arrays, entry};
use crate::engine::Scheduler;
use crate::error::{Code, bail};
use crate::tensor::Value;

/// libuv's four threads serve `fs` and DNS for all workers. Reads and jobs share this many.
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

/// A `data()` call in progress. It owns the tensor's storage until `finish`, so the handle may be disposed.
#[napi]
pub struct PendingRead {
    scheduler: Arc<Scheduler>,
    value: Mutex<Option<Arc<Value>>>,
}

impl PendingRead {
    pub(super) fn new(scheduler: &Arc<Scheduler>, value: &Arc<Value>) -> Self {
        Self { scheduler: scheduler.clone(), value: Mutex::new(Some(value.clone())) }
    }
}

#[napi]
impl PendingRead {
    /// Computes the tensor on one of libuv's threads. If Tenon has its share of those already, the work
    /// starts on a thread of its own, and the result says whether to stop asking.
    #[napi]
    pub fn advance(&self) -> napi::Result<Either<AsyncTask<Wait>, bool>, Code> {
        entry(|| {
            let Some(value) = self.value.lock().clone().filter(|value| !value.is_ready()) else {
                return Ok(Either::B(true));
            };
            if let Some(place) = Place::take() {
                return Ok(Either::A(AsyncTask::new(Wait(Some((self.scheduler.clone(), value, place))))));
            }
            self.scheduler.start();
            Ok(Either::B(self.scheduler.unfinished_ops() == 0))
        })
    }

    #[napi]
    pub fn finish(&self, mut out: TypedArray) -> napi::Result<(), Code> {
        entry(|| match self.value.lock().take() {
            Some(value) => arrays::copy_out(value.buffer()?, &mut out),
            None => bail!(InvalidHandle, "the read has finished already"),
        })
    }
}

pub struct Wait(Option<(Arc<Scheduler>, Arc<Value>, Place)>);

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
