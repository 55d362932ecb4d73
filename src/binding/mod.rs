//! The only code that knows Node. js/core/native.ts has the types of all this, and is its only caller.

mod args;
mod arrays;
mod frame;
#[cfg(any(test, fuzzing))]
#[path = "../../fuzz/drivers/ops.rs"]
pub mod fuzz;
mod handles;
pub mod image;
pub mod insight;
pub mod jobs;
pub mod kept;
pub mod models;
mod reads;
mod registry;
pub mod runs;
mod typescript;

use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{ToNapiValue, TypedArray};
use napi_derive::napi;

use crate::engine::{self, Deferral, Engine};
use crate::error::{Code, Error, Result, ensure, guard};
use crate::kernels::{Cpu, peak, simd_levels};
use crate::model::tensorflow;
use crate::ops::Context;
use crate::parallel::{Threads, cores};
use crate::tensor::{DType, Value};
use frame::Frame;
use handles::Handles;

/// Runs a call from JavaScript, whose errors and panics become an `Error` with a `code`.
fn entry<T>(body: impl FnOnce() -> Result<T>) -> napi::Result<T, Code> {
    guard(body).map_err(|error| napi::Error::new(error.code, error.message))
}

fn best_cpu(threads: usize) -> Cpu {
    // Node would unload the addon with its last worker, under the feet of the threads.
    napi::bindgen_prelude::retain_current_module_for_unload_safety();
    Cpu::new(fearless_simd::Level::new(), Threads::new(threads))
}

/// Whether this worker has been told to end. No hook says so while a call is in progress, but from then on
/// Node-API refuses whatever could run JavaScript, and it counts a comparison among that. (It also does
/// while an exception is pending, but no op runs then.)
fn is_ending(env: Env) -> bool {
    ().into_unknown(&env).and_then(|undefined| env.strict_equals(undefined, undefined)).is_err()
}

#[napi]
pub fn op_names() -> Vec<&'static str> {
    registry::OPS.iter().map(|op| op.name).collect()
}

/// What js/core/protocol.ts must hold.
#[napi]
pub fn protocol() -> String {
    typescript::module()
}

#[napi]
pub fn available_simd() -> Vec<&'static str> {
    simd_levels().into_iter().map(|(name, _)| name).collect()
}

/// The cores that CPU affinity and the cgroup's quota leave this process.
#[napi]
pub fn available_threads() -> u32 {
    cores::sustained() as u32
}

#[napi]
pub fn measure_fma_peak(threads: f64) -> napi::Result<f64, Code> {
    entry(|| Ok(peak::measure(&best_cpu(thread_count(threads)?))))
}

fn thread_count(threads: f64) -> Result<usize> {
    ensure!(
        (1.0..=1024.0).contains(&threads),
        InvalidArgument,
        "threads must be from 1 to 1024, not {threads}"
    );
    Ok(threads as usize)
}

#[napi(object)]
pub struct Stats {
    pub handles: f64,
    pub live_bytes: f64,
    pub peak_bytes: f64,
    pub pooled_bytes: f64,
    pub queued_ops: f64,
}

#[napi(object)]
pub struct FusionCounts {
    pub passes: f64,
    pub epilogue_ops: f64,
    pub chained_ops: f64,
    pub folded_pads: f64,
    pub sampled_ops: f64,
    pub reused_buffers: f64,
    pub streamed_layers: f64,
}

/// An engine and its handles. Each Node environment has one.
#[napi]
pub struct Session {
    engine: Engine,
    handles: Handles,
    saved_models: Arc<tensorflow::Loaded>,
    gauges: Arc<insight::Gauges>,
    requests_at_last_look: u64,
}

#[napi]
impl Session {
    #[napi(constructor)]
    pub fn new(env: Env) -> Self {
        engine::give_up_when(move || is_ending(env));
        let (engine, handles) = (Engine::new(best_cpu(1)), Handles::new());
        Self {
            gauges: insight::Gauges::enrol(&engine, handles.shared_len()),
            engine,
            handles,
            saved_models: Arc::default(),
            requests_at_last_look: 0,
        }
    }

    #[napi]
    pub fn configure(
        &mut self,
        threads: f64,
        simd: String,
        defer: bool,
        memory_limit: f64,
        async_reads: Option<bool>,
    ) -> napi::Result<(), Code> {
        entry(|| {
            let Some((_, level)) = simd_levels().into_iter().find(|(name, _)| *name == simd) else {
                let message = format!(
                    "this machine has no SIMD level '{simd}'; it has {}",
                    available_simd().join(", ")
                );
                return Err(Error::new(Code::InvalidArgument, message));
            };
            self.engine.set_cpu(Cpu::new(level, Threads::new(thread_count(threads)?)));
            self.engine.set_deferral(if defer { Deferral::UnlessTiny } else { Deferral::None });
            self.engine.set_replay(defer);
            self.engine.favour_event_loop(async_reads.unwrap_or(false));
            self.engine.device().pool.set_limit((memory_limit as usize).min(isize::MAX as usize));
            Ok(())
        })
    }

    /// Copies `len` elements from the start of `data` into a new tensor.
    #[napi]
    pub fn write(&mut self, dtype: f64, len: f64, data: TypedArray) -> napi::Result<f64, Code> {
        entry(|| {
            let (dtype, len): (DType, usize) = (frame::one(dtype)?, frame::one(len)?);
            let bytes = arrays::prefix(&data.arraybuffer, len * dtype.size())?;
            let mut buffer = self.engine.allocate(dtype, len)?;
            match dtype {
                DType::Bool => {
                    buffer.of_mut().iter_mut().zip(bytes).for_each(|(out, &byte)| *out = u8::from(byte != 0))
                }
                _ => buffer.of_mut().copy_from_slice(bytes),
            }
            self.handles.insert(Value::ready(buffer))
        })
    }

    /// Runs op number `op` on the first `len` numbers of `frame`, and writes its outputs back there.
    #[napi]
    pub fn run(&mut self, op: f64, len: f64, mut frame: TypedArray) -> napi::Result<(), Code> {
        entry(|| {
            let Some(registered) = registry::OPS.get(frame::one::<usize>(op)?) else {
                return Err(Error::new(Code::InvalidArgument, format!("there is no op number {op}")));
            };
            let frame = arrays::elements_mut::<f64>(&mut frame)?;
            let mut args = Frame::new(arrays::prefix(frame, frame::one(len)?)?, &self.handles);
            let outputs =
                (registered.call)(&self.engine, &mut args).map_err(|error| error.in_op(registered.name))?;
            frame::write_outputs(outputs, &mut self.handles, frame)
        })
    }

    #[napi]
    pub fn dispose(&mut self, handle: f64) -> napi::Result<(), Code> {
        entry(|| {
            self.engine.release(self.handles.remove(handle)?);
            Ok(())
        })
    }

    #[napi]
    pub fn flush(&self) -> napi::Result<(), Code> {
        entry(|| {
            self.engine.scheduler().flush();
            Ok(())
        })
    }

    /// Starts what is queued in the background.
    #[napi]
    pub fn start(&self) -> napi::Result<(), Code> {
        entry(|| {
            self.engine.scheduler().start();
            Ok(())
        })
    }

    /// Empties the buffer pool if nothing has used it since the last call, and says whether it did.
    #[napi]
    pub fn trim_if_idle(&mut self) -> bool {
        let pool = &self.engine.device().pool;
        let requests = pool.usage().requests;
        let is_idle = std::mem::replace(&mut self.requests_at_last_look, requests) == requests
            && self.engine.scheduler().unfinished_ops() == 0;
        if is_idle {
            pool.return_to_system();
        }
        is_idle
    }

    /// How many more bytes the memory limit allows.
    #[napi]
    pub fn headroom(&self) -> f64 {
        self.engine.device().pool.usage().headroom() as f64
    }

    #[napi]
    pub fn stats(&self) -> Stats {
        let usage = self.engine.device().pool.usage();
        Stats {
            handles: self.handles.len() as f64,
            live_bytes: usage.live_bytes as f64,
            peak_bytes: usage.peak_bytes as f64,
            pooled_bytes: usage.pooled_bytes as f64,
            queued_ops: self.engine.scheduler().unfinished_ops() as f64,
        }
    }

    #[napi]
    pub fn fusion_counts(&self) -> FusionCounts {
        let counters = self.engine.scheduler().counters();
        FusionCounts {
            passes: counters.passes as f64,
            epilogue_ops: counters.epilogue_ops as f64,
            chained_ops: counters.chained_ops as f64,
            folded_pads: counters.folded_pads as f64,
            sampled_ops: counters.sampled_ops as f64,
            reused_buffers: counters.reused_buffers as f64,
            streamed_layers: counters.streamed_layers as f64,
        }
    }
}
