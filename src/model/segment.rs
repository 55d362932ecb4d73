//! A stretch of a schedule, compiled for one set of shapes.
//!
//! Its nodes are translated to ops once, on stand-ins for their inputs. It ends before the first node that needs
//! more than shapes: one that reads data, has an effect or a hook, or works on lists or strings. It also ends
//! before one that extends a decoder's cache, which would otherwise have it compiled again for each token.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::call::Call;
use super::graph::{Kernel, ModelGraph};
use super::item::Item;
use super::schedule::{Visit, settle};
use super::strings::Strings;
use super::view::View;
use crate::engine::{Engine, Recorder, Recording};
use crate::error::{Code, Error, Result, bail, ensure};
use crate::ops::Context;
use crate::tensor::{DType, Shape, Tensor};

/// Work of this length may hold up the event loop.
pub const BRIEF: Duration = Duration::from_millis(1);

const NEVER: u64 = u64::MAX;

/// What a slot of a run holds.
#[derive(Clone, Default)]
pub struct Held {
    pub item: Item,
    /// Whether it follows from constants and shapes alone. A later segment may then be compiled for its value.
    pub is_known: bool,
}

impl From<Item> for Held {
    fn from(item: Item) -> Self {
        Self { item, is_known: false }
    }
}

/// All that a segment knows about a slot that it reads or writes.
enum Description {
    /// A tensor with any values.
    Tensor {
        dtype: DType,
        shape: Shape,
        order: Shape,
    },
    Known(Item),
    /// A list or a resource, at which the segment has ended.
    Other,
}

impl Description {
    fn of(item: &Item, is_known: bool) -> Self {
        match item {
            Item::List(_) | Item::Resource(_) => Self::Other,
            Item::Tensor(view) if !is_known => Self::Tensor {
                dtype: view.dtype(),
                shape: view.stored().shape().into(),
                order: view.order().into(),
            },
            _ => Self::Known(item.clone()),
        }
    }

    fn fits(&self, Held { item, is_known }: &Held) -> bool {
        match (self, item) {
            (Self::Tensor { dtype, shape, order }, Item::Tensor(view)) => {
                view.is_laid_out(*dtype, shape, order)
            }
            (Self::Known(Item::Tensor(known)), Item::Tensor(view)) => *is_known && are_equal(known, view),
            (Self::Known(Item::Dead), Item::Dead) | (Self::Known(Item::Nothing), Item::Nothing) => true,
            (Self::Other, Item::List(_) | Item::Resource(_)) => true,
            _ => false,
        }
    }

    fn own_bytes(&self) -> usize {
        match self {
            Self::Known(Item::Tensor(view)) if view.stored().value().weight().is_none() => {
                size_of::<Self>() + view.stored().value().bytes()
            }
            _ => size_of::<Self>(),
        }
    }
}

fn are_equal(a: &View, b: &View) -> bool {
    let values = [a, b].map(|view| view.stored().value());
    // To look at a weight would bring back its dropped elements.
    let bytes = values.map(|value| value.buffer_at_hand().map(|buffer| buffer.of::<u8>()));
    let have_equal_values = Arc::ptr_eq(values[0], values[1]) || (bytes[0].is_some() && bytes[0] == bytes[1]);
    b.is_laid_out(a.dtype(), a.stored().shape(), a.order()) && have_equal_values
}

pub struct Segment {
    /// How many visits it stands for. It is 0 if the very first needs more than shapes.
    pub visits: usize,
    /// Not if a lack of memory, which may pass, has cut it short.
    pub is_reusable: bool,
    last_run_ns: AtomicU64,
    inputs: Vec<(usize, Description)>,
    outputs: Vec<(usize, Description)>,
    /// The slots that hold something when it starts, and that nothing reads after it.
    releases: Vec<usize>,
    pub recording: Recording,
}

impl Segment {
    /// Compiles as many of the `visits` as it can, for what the `slots` hold now.
    pub fn compile(
        engine: &Engine,
        strings: &mut Strings,
        graph: &ModelGraph,
        visits: &[Visit],
        slots: &[Held],
    ) -> Self {
        let recorder = Recorder::new(engine);
        let mut tracer = Tracer::new(&recorder, slots);
        let mut call = Call { cx: &recorder, args: Vec::new(), strings, max_image_pixels: 0 };
        let (mut count, mut is_reusable) = (0, true);
        for visit in visits.iter().take_while(|visit| visit.is_recordable) {
            // Whatever has gone wrong happens again when the node gets real values, unless it was the lack of those.
            if let Err(error) = tracer.trace(visit, graph, &mut call) {
                is_reusable = error.code != Code::OutOfMemory;
                break;
            }
            count += 1;
        }
        drop(call);

        let Tracer { inputs, written, mut seen, .. } = tracer;
        let mut releases = Vec::new();
        for &slot in visits[..count].iter().flat_map(|visit| &visit.releases) {
            seen.remove(&slot);
            if !matches!(slots[slot].item, Item::Nothing) {
                releases.push(slot);
            }
        }
        let items = || written.iter().filter_map(|&slot| Some((slot, seen.get(&slot)?)));
        let outputs =
            items().map(|(slot, item)| (slot, Description::of(item, stand_in(item).is_none()))).collect();
        let recording = recorder.finish(items().filter_map(|(_, item)| stand_in(item)));
        Self {
            visits: count,
            is_reusable,
            last_run_ns: AtomicU64::new(NEVER),
            inputs,
            outputs,
            releases,
            recording,
        }
    }

    pub fn fits(&self, slots: &[Held]) -> bool {
        self.inputs.iter().all(|(slot, description)| description.fits(&slots[*slot]))
    }

    fn last_run(&self) -> Option<Duration> {
        Some(self.last_run_ns.load(Relaxed)).filter(|&ns| ns != NEVER).map(Duration::from_nanos)
    }

    /// Whether its last run took less than [`BRIEF`].
    pub fn is_brief(&self) -> bool {
        self.last_run().is_some_and(|time| time < BRIEF)
    }

    pub fn own_bytes(&self) -> usize {
        let descriptions =
            self.inputs.iter().chain(&self.outputs).map(|(_, description)| description.own_bytes());
        size_of::<Self>() + descriptions.sum::<usize>() + self.recording.own_bytes()
    }

    /// Does to `slots`, which it [`Self::fits`], what its visits would.
    pub fn run(&self, engine: &Engine, graph: &ModelGraph, slots: &mut [Held]) -> Result<()> {
        if self.visits == 0 {
            return Ok(());
        }
        let arguments =
            self.inputs.iter().filter_map(|(slot, description)| match (description, &slots[*slot].item) {
                (Description::Tensor { .. }, Item::Tensor(view)) => Some(view.stored().value().clone()),
                _ => None,
            });
        let arguments = arguments.collect();
        self.releases.iter().for_each(|&slot| slots[slot] = Held::default());

        let explain = |error: Error, node: usize| error.in_op(&graph.nodes[node].describe());
        if self.last_run().is_some_and(|time| time >= BRIEF) {
            engine.device().cpu.threads.rouse();
        }
        let start = Instant::now();
        let mut results = self.recording.run(engine, arguments, explain)?.into_iter();
        self.last_run_ns.store(start.elapsed().as_nanos() as u64, Relaxed);
        for (slot, description) in &self.outputs {
            slots[*slot] = match description {
                Description::Tensor { shape, order, .. } => {
                    let stored = Tensor::new(shape.clone(), results.next().expect("one for each stand-in"))?;
                    Item::from(View::new(stored, order)).into()
                }
                Description::Known(item) => Held { item: item.clone(), is_known: true },
                Description::Other => unreachable!("a node that gives a list is not recorded"),
            };
        }
        Ok(())
    }
}

fn stand_in(item: &Item) -> Option<&Tensor> {
    let Item::Tensor(view) = item else { return None };
    Some(view.stored()).filter(|stored| !stored.value().is_ready())
}

fn has_strings(item: &Item) -> bool {
    matches!(item, Item::Tensor(view) if view.dtype() == DType::String)
}

/// Makes visits as a run would, on slots of its own.
struct Tracer<'a> {
    recorder: &'a Recorder<'a>,
    real: &'a [Held],
    seen: HashMap<usize, Item>,
    inputs: Vec<(usize, Description)>,
    written: Vec<usize>,
}

impl<'a> Tracer<'a> {
    fn new(recorder: &'a Recorder<'a>, real: &'a [Held]) -> Self {
        Self { recorder, real, seen: HashMap::new(), inputs: Vec::new(), written: Vec::new() }
    }

    fn read(&mut self, slot: usize) -> Result<Item> {
        if let Some(item) = self.seen.get(&slot) {
            return Ok(item.clone());
        }
        let Held { item, is_known } = &self.real[slot];
        self.inputs.push((slot, Description::of(item, *is_known)));
        let item = match &self.inputs[self.inputs.len() - 1].1 {
            Description::Tensor { dtype, shape, order } => {
                View::new(self.recorder.argument(shape, *dtype)?, order).into()
            }
            Description::Known(item) => item.clone(),
            Description::Other => bail!(Unsupported, "a list or a resource cannot be recorded"),
        };
        Ok(self.seen.entry(slot).or_insert(item).clone())
    }

    fn trace(&mut self, visit: &Visit, graph: &ModelGraph, call: &mut Call) -> Result<()> {
        let node = &graph.nodes[visit.node];
        let Kernel::Op(_, translate) = &node.kernel else { unreachable!("only ops are recordable") };
        self.recorder.label(visit.node);
        let mut outputs = None;
        if let Some(args) = visit.arguments(node, |slot| self.read(slot))? {
            // The numbers that stand for strings hold only within one run.
            ensure!(!args.iter().any(has_strings), Unsupported, "strings cannot be recorded");
            call.args = args;
            let items = translate(call).and_then(|items| settle(call, node, items))?;
            let is_plain =
                |item: &Item| !matches!(item, Item::List(_) | Item::Resource(_)) && !has_strings(item);
            ensure!(items.iter().all(is_plain), Unsupported, "only tensors of numbers can be recorded");
            outputs = Some(items);
        }
        visit.store(outputs, |slot, item| {
            self.seen.insert(slot, item);
            self.written.push(slot);
        });
        Ok(())
    }
}
