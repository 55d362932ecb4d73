//! Running a model, one stretch at a time. Between two, JavaScript calls its hooks, and other work gets a turn.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use napi_derive::napi;
use parking_lot::Mutex;

use super::jobs::Job;
use super::models::Model;
use super::{Session, entry, frame};
use crate::engine::Scheduler;
use crate::error::{Code, Result, bail, ensure};
use crate::model::{Pause, Run};
use crate::ops::Graph;
use crate::tensor::{DType, Shape, Tensor, element_count};

/// How long a loop keeps a thread, which Node cannot take back even to end a worker.
const STRETCH: Duration = Duration::from_millis(20);

/// A tensor on its way in or out. Strings cross as bytes: each one's length in four, and then the string.
#[napi(object)]
pub struct Crossing {
    pub handle: f64,
    pub dtype: f64,
    pub shape: Vec<f64>,
    /// Of what the handle holds.
    pub length: f64,
}

#[napi(object, object_to_js = false)]
pub struct RunRequest {
    pub feeds: Vec<String>,
    pub values: Vec<Crossing>,
    pub fetches: Vec<String>,
    pub hooks: Vec<u32>,
    pub max_image_pixels: f64,
}

#[napi(object, object_from_js = false)]
pub struct Stop {
    pub is_done: bool,
    /// The hooked node, if that is why the run has stopped.
    pub node: Option<u32>,
    pub values: Vec<Option<Crossing>>,
}

/// A tensor of the session's, which may still be in its queue.
struct Arrival {
    queue: Arc<Scheduler>,
    contents: Tensor,
    text_shape: Option<Shape>,
}

impl Arrival {
    fn enter(self, run: &mut Run) -> Result<Tensor> {
        self.queue.wait_for(self.contents.value());
        let mut bytes = self.contents.value().buffer()?.of::<u8>();
        let Some(shape) = self.text_shape else { return Ok(self.contents) };
        let texts = std::iter::from_fn(|| {
            let (len, rest) = bytes.split_first_chunk()?;
            let text;
            (text, bytes) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
            Some(text)
        });
        run.strings.tensor(&run.engine, &shape, texts)
    }
}

/// A tensor, and what its handle is to hold.
fn depart(run: &Run, tensor: Tensor) -> Result<[Tensor; 2]> {
    if tensor.dtype() != DType::String {
        return Ok([tensor.clone(), tensor]);
    }
    let (g, texts) = (&run.engine as &dyn Graph, run.strings.read(&run.engine, &tensor)?);
    let bytes =
        g.build(&[texts.iter().map(|text| 4 + text.len()).sum()], DType::U8, |out: &mut [u8]| {
            let all = texts
                .iter()
                .flat_map(|text| (text.len() as u32).to_le_bytes().into_iter().chain(text.iter().copied()));
            out.iter_mut().zip(all).for_each(|(out, byte)| *out = byte);
            Ok(())
        })?;
    Ok([tensor, bytes])
}

struct Stopped {
    is_done: bool,
    node: Option<u32>,
    values: Vec<Option<[Tensor; 2]>>,
}

#[derive(Default)]
enum Stage {
    Waiting(Box<dyn FnOnce() -> Result<Run> + Send>),
    Paused(Box<Run>),
    /// Also while a thread has the run.
    #[default]
    Ended,
}

struct Shared {
    stage: Mutex<Stage>,
    aborted: AtomicBool,
}

impl Shared {
    fn advance(&self) -> Result<Stopped> {
        let stage = std::mem::take(&mut *self.stage.lock());
        ensure!(!self.aborted.load(Relaxed), Aborted, "The run was aborted");
        let mut run = match stage {
            Stage::Waiting(start) => Box::new(start()?),
            Stage::Paused(run) => run,
            Stage::Ended => bail!(InvalidHandle, "the run has ended"),
        };
        let (is_done, node, values) = match run.advance(Some(Instant::now() + STRETCH), &self.aborted)? {
            Pause::Time => (false, None, Vec::new()),
            Pause::Hook(node, values) => (false, Some(node as u32), values),
            Pause::Done(values) => (true, None, values.into_iter().map(Some).collect()),
        };
        let values = values
            .into_iter()
            .map(|value| value.map(|value| depart(&run, value)).transpose())
            .collect::<Result<_>>()?;
        if !is_done {
            *self.stage.lock() = Stage::Paused(run);
        }
        Ok(Stopped { is_done, node, values })
    }
}

#[napi]
pub struct ModelRun {
    shared: Arc<Shared>,
    queue: Arc<Scheduler>,
}

#[napi]
impl ModelRun {
    #[napi]
    pub fn stretch(&self) -> Job {
        let shared = self.shared.clone();
        Job::new(move || shared.advance())
    }

    /// Stops the run after the op that it is in.
    #[napi]
    pub fn abort(&self) {
        self.shared.aborted.store(true, Relaxed);
        self.queue.close();
    }
}

#[napi]
impl Session {
    /// Checks the names, and takes a hold on the values. Nothing runs yet.
    #[napi]
    pub fn begin_run(&self, model: &Model, request: RunRequest) -> napi::Result<ModelRun, Code> {
        entry(|| {
            let (loaded, RunRequest { feeds, values, fetches, hooks, max_image_pixels }) =
                (model.loaded()?, request);
            ensure!(
                feeds.len() == values.len(),
                InvalidArgument,
                "{} feeds have {} values",
                feeds.len(),
                values.len()
            );
            let (request, engine) = (
                loaded.program.request(
                    &feeds,
                    &fetches,
                    hooks.into_iter().map(|node| node as usize).collect(),
                )?,
                self.engine.guest(loaded.threads.as_ref()),
            );
            let (arrivals, queue) = (
                values.iter().map(|value| self.arrival(value)).collect::<Result<Vec<_>>>()?,
                engine.scheduler().clone(),
            );
            let start = move || {
                let mut run = loaded.program.start(engine, &request, max_image_pixels as u64)?;
                for arrival in arrivals {
                    let value = arrival.enter(&mut run)?;
                    run.feed(value)?;
                }
                Ok(run)
            };
            let shared = Shared {
                stage: Mutex::new(Stage::Waiting(Box::new(start))),
                aborted: AtomicBool::new(false),
            };
            Ok(ModelRun { shared: Arc::new(shared), queue })
        })
    }

    #[napi]
    pub fn finish_stretch(&mut self, job: &Job) -> napi::Result<Stop, Code> {
        entry(|| {
            let Stopped { is_done, node, values } = job.take()?;
            let mut hand_over = |[tensor, contents]: [Tensor; 2]| {
                let (shape, length) =
                    (tensor.shape().iter().map(|&size| size as f64).collect(), contents.len() as f64);
                Ok(Crossing {
                    handle: self.handles.insert(contents.into_value())?,
                    dtype: tensor.dtype() as u8 as f64,
                    shape,
                    length,
                })
            };
            let values = values
                .into_iter()
                .map(|value| value.map(&mut hand_over).transpose())
                .collect::<Result<_>>()?;
            Ok(Stop { is_done, node, values })
        })
    }

    /// Replaces an output of the hooked node.
    #[napi]
    pub fn replace(&self, run: &ModelRun, output: f64, value: Crossing) -> napi::Result<(), Code> {
        entry(|| {
            let Stage::Paused(run) = &mut *run.shared.stage.lock() else {
                bail!(InvalidHandle, "the run has ended")
            };
            let value = self.arrival(&value)?.enter(run)?;
            run.replace(frame::one(output)?, value)
        })
    }

    /// Frees all that a run holds, however it has ended.
    #[napi]
    pub fn end_run(&self, run: &ModelRun) {
        *run.shared.stage.lock() = Stage::Ended;
        self.engine.scheduler().add_counters(run.queue.counters());
    }
}

impl Session {
    fn arrival(&self, Crossing { handle, dtype, shape, .. }: &Crossing) -> Result<Arrival> {
        let (value, shape) = (
            self.handles.get(*handle)?.clone(),
            shape.iter().map(|&size| frame::one(size)).collect::<Result<Shape>>()?,
        );
        element_count(&shape)?;
        let text_shape = (frame::one::<DType>(*dtype)? == DType::String).then(|| shape.clone());
        let shape = if text_shape.is_some() { Shape::from_elem(value.len(), 1) } else { shape };
        Ok(Arrival {
            queue: self.engine.scheduler().clone(),
            contents: Tensor::new(shape, value)?,
            text_shape,
        })
    }
}
