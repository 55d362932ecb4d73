//! Work that runs at the call, or on a background thread: a read, images, loading a model, and a stretch of its run.

use std::any::Any;
use std::sync::Arc;

use napi::bindgen_prelude::{Function, TypedArray};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;
use parking_lot::Mutex;

use super::{arrays, entry};
use crate::error::{Code, Result, bail, guard};
use crate::image::Abort;
use crate::parallel::background;

type Output = Box<dyn Any + Send>;

struct Progress {
    work: Option<Box<dyn FnOnce() -> Result<Output> + Send>>,
    output: Option<Result<Output>>,
    abort: Option<Abort>,
}

/// Running drops the job's input and taking drops its output, so no memory waits for the garbage collector.
fn run(progress: &Mutex<Progress>) {
    let Some(work) = progress.lock().work.take() else { return };
    let output = guard(work);
    let mut progress = progress.lock();
    if !progress.abort.as_ref().is_some_and(Abort::is_requested) {
        progress.output = Some(output);
    }
}

/// It waits in JavaScript for its turn.
#[napi]
pub struct Job(Arc<Mutex<Progress>>);

impl Job {
    pub(super) fn new<T: Any + Send>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        let work = Box::new(|| work().map(|output| Box::new(output) as Output));
        Self(Arc::new(Mutex::new(Progress { work: Some(work), output: None, abort: None })))
    }

    /// For work that watches `abort`.
    pub(super) fn abortable<T: Any + Send>(
        abort: Abort,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Self {
        let job = Self::new(work);
        job.0.lock().abort = Some(abort);
        job
    }

    /// The result of a job that has run, or its error.
    pub(super) fn take<T: Any>(&self) -> Result<T> {
        match self.0.lock().output.take().transpose()?.map(Box::<dyn Any + Send>::downcast) {
            Some(Ok(output)) => Ok(*output),
            _ => bail!(InvalidArgument, "the job has no result of this kind"),
        }
    }
}

#[napi]
impl Job {
    #[napi]
    pub fn run_now(&self) {
        run(&self.0);
    }

    /// Drops its input and its result. Returns whether it is running, and so holds memory a little longer.
    #[napi]
    pub fn abort(&self) -> bool {
        let mut progress = self.0.lock();
        progress.abort.iter().for_each(Abort::request);
        let (work, output) = (progress.work.take(), progress.output.take());
        work.is_none() && output.is_none()
    }

    /// Calls `done` on the event loop when it has run. If the system refuses a thread, it runs here.
    #[napi]
    pub fn run_later(&self, done: Function<(), ()>) -> napi::Result<()> {
        // napi-rs guards a call against the end of its worker, but not a release. So the event loop releases.
        let slot = Arc::new(Mutex::new(None));
        let (progress, to_release) = (self.0.clone(), slot.clone());
        let callback = done.build_threadsafe_function().build_callback(move |_| {
            to_release.lock().take();
            Ok(())
        })?;
        *slot.lock() = Some(callback);
        let task = move || {
            run(&progress);
            if let Some(callback) = &*slot.lock() {
                callback.call((), ThreadsafeFunctionCallMode::NonBlocking);
            }
        };
        if background::spawn(task.clone()).is_err() {
            task();
        }
        Ok(())
    }

    /// Throws the error of a job that failed.
    #[napi]
    pub fn file_length(&self) -> napi::Result<f64, Code> {
        entry(|| {
            let file = self.take::<Vec<u8>>()?;
            let len = file.len();
            self.0.lock().output = Some(Ok(Box::new(file)));
            Ok(len as f64)
        })
    }

    #[napi]
    pub fn take_file(&self, mut out: TypedArray) -> napi::Result<(), Code> {
        entry(|| {
            let out = arrays::elements_mut::<u8>(&mut out)?;
            match self.take::<Vec<u8>>()? {
                file if file.len() == out.len() => out.copy_from_slice(&file),
                _ => bail!(InvalidArgument, "the job has no file of {} bytes", out.len()),
            }
            Ok(())
        })
    }
}
