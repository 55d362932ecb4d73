//! Reading a tensor: at the call, or off the event loop and then in parts.

use std::sync::Arc;

use napi::bindgen_prelude::TypedArray;
use napi_derive::napi;

use super::jobs::Job;
use super::{Session, arrays, entry, frame};
use crate::error::Code;
use crate::ops::Context;
use crate::tensor::Value;

#[napi]
impl Session {
    /// Waits for a tensor, and copies it to the start of `out`.
    #[napi]
    pub fn read(&self, handle: f64, out: TypedArray) -> napi::Result<(), Code> {
        self.read_part(handle, 0.0, entry(|| self.handles.get(handle))?.len() as f64, out)
    }

    /// The same for the elements from `start` up to `end`.
    #[napi]
    pub fn read_part(
        &self,
        handle: f64,
        start: f64,
        end: f64,
        mut out: TypedArray,
    ) -> napi::Result<(), Code> {
        entry(|| {
            let value = self.handles.get(handle)?;
            self.engine.scheduler().wait_for(value);
            let threads = &self.engine.device().cpu.threads;
            arrays::copy_out(threads, value.buffer()?, frame::one(start)?..frame::one(end)?, &mut out)
        })
    }

    #[napi]
    pub fn is_ready(&self, handle: f64) -> napi::Result<bool, Code> {
        entry(|| Ok(self.handles.get(handle)?.is_ready()))
    }

    /// The job computes the tensor. It owns the storage, so the handle may be disposed.
    #[napi]
    pub fn begin_read(&self, handle: f64) -> napi::Result<Job, Code> {
        entry(|| {
            let (scheduler, value) = (self.engine.scheduler().clone(), self.handles.get(handle)?.clone());
            Ok(Job::new(move || {
                scheduler.wait_for(&value);
                value.buffer()?;
                Ok(value)
            }))
        })
    }

    /// A new handle to the computed tensor.
    #[napi]
    pub fn finish_read(&mut self, job: &Job) -> napi::Result<f64, Code> {
        entry(|| self.handles.insert(job.take::<Arc<Value>>()?))
    }
}
