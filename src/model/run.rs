//! Walks a schedule. It runs a compiled segment wherever it can, and makes the visits in between with real values.
//!
//! The walk keeps its own stack, so it can stop for a hook or at a deadline and go on from any thread.

use std::sync::Arc;
use std::time::Instant;

use super::call::Call;
use super::graph::{Controller, Edge, Kernel, Next, Node, ROOT};
use super::item::Item;
use super::program::{Compiled, Program};
use super::schedule::{Request, Schedule, Supply, Visit, settle};
use super::segment::{BRIEF, Held, Segment};
use super::segment_cache::Start;
use super::strings::Strings;
use crate::engine::Engine;
use crate::error::{Result, bail, ensure};
use crate::ops::Context;
use crate::ops::cast::cast;
use crate::tensor::{DType, Tensor};

/// A run computes what it has queued once the outputs of that pass this, since they may pin as much.
const MAX_PROMISED_BYTES: usize = 256 << 20;

pub enum Pause {
    /// A loop has passed the deadline, or a brief stretch has come to something that may take long.
    Time,
    /// A hooked node has run. These are its outputs, computed, where they are tensors.
    Hook(usize, Vec<Option<Tensor>>),
    /// The fetched values, computed.
    Done(Vec<Tensor>),
}

struct Level {
    scope: usize,
    next_visit: usize,
    parameters: Vec<Item>,
    /// Belongs to the next visit, while that is in one of its scopes.
    controller: Option<Controller>,
}

pub struct Run {
    pub engine: Engine,
    pub strings: Strings,
    pub program: Arc<Program>,
    compiled: Arc<Compiled>,
    max_image_pixels: u64,
    slots: Vec<Held>,
    /// How many feeds it has been given.
    fed: usize,
    levels: Vec<Level>,
    /// The outputs of the hooked node, during its pause.
    held: Option<Vec<Item>>,
}

impl Run {
    /// Begins a run on a guest engine, and folds constants unless that has been done for this request.
    pub fn start(
        program: &Arc<Program>,
        engine: Engine,
        request: &Request,
        max_image_pixels: u64,
    ) -> Result<Self> {
        let compiled = program.compiled(&engine, request, max_image_pixels)?;
        let mut slots = vec![Held::default(); compiled.schedule.slot_count];
        slots[request.feeds.len()..][..request.fetches.len()].fill(Item::Dead.into());
        Ok(Self {
            strings: Strings::extending(&compiled.schedule.strings),
            slots,
            fed: 0,
            levels: vec![Level { scope: ROOT, next_visit: 0, parameters: Vec::new(), controller: None }],
            held: None,
            engine,
            program: program.clone(),
            compiled,
            max_image_pixels,
        })
    }

    /// Gives the next of the requested feeds.
    pub fn feed(&mut self, value: Tensor) -> Result<()> {
        let edge = self.compiled.schedule.request.feeds[self.fed];
        self.slots[self.fed] = Item::from(self.admit(edge, &value)?).into();
        self.fed += 1;
        Ok(())
    }

    /// Replaces an output of the node that the run has paused at.
    pub fn replace(&mut self, output: usize, value: Tensor) -> Result<()> {
        let Some(Item::Tensor(view)) = self.held.as_ref().and_then(|outputs| outputs.get(output)) else {
            bail!(InvalidArgument, "the run is not waiting for output {output} of a node");
        };
        let edge = Edge { node: self.visit(&self.compiled.schedule).expect("the held visit").node, output };
        let (shape, name) = (view.shape(), self.program.graph.edge_name(edge));
        ensure!(
            value.shape() == &shape[..],
            Shape,
            "'{name}' has shape {shape:?}, and its hook gave {:?}",
            value.shape()
        );
        let admitted = self.admit(edge, &value)?;
        self.held.as_mut().expect("checked above")[output] = admitted.into();
        Ok(())
    }

    fn admit(&self, edge: Edge, value: &Tensor) -> Result<Tensor> {
        let (name, given) = (|| self.program.graph.edge_name(edge), value.dtype());
        let Some(dtype) = self.program.graph.dtype(edge) else {
            bail!(DType, "'{}' is not a tensor", name())
        };
        ensure!(
            self.program.dialect.admits(given, dtype),
            DType,
            "'{}' must be {dtype}, not {given}",
            name()
        );
        cast(&self.engine, value, dtype)
    }

    fn export(&self, edge: Edge, item: &Item) -> Result<Option<Tensor>> {
        let Item::Tensor(view) = item else { return Ok(None) };
        let dtype: DType = self.program.graph.dtype(edge).unwrap_or(view.dtype());
        let declared = cast(&self.engine, &view.plain(&self.engine)?, dtype)?;
        cast(&self.engine, &declared, self.program.dialect.carrier(dtype)).map(Some)
    }

    fn visit<'a>(&self, schedule: &'a Schedule) -> Option<&'a Visit> {
        let level = self.levels.last()?;
        schedule.routes[level.scope].visits.get(level.next_visit)
    }

    fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("the root is never left")
    }

    fn gather(&self, operands: &[Supply]) -> Result<Vec<Item>> {
        operands.iter().map(|operand| operand.fetch(|slot| Ok(self.slots[slot].item.clone()))).collect()
    }

    fn release(&mut self, slots: &[usize]) {
        slots.iter().for_each(|&slot| self.slots[slot] = Held::default());
    }

    fn call(&mut self, args: Vec<Item>) -> Call<'_> {
        Call { cx: &self.engine, args, strings: &mut self.strings, max_image_pixels: self.max_image_pixels }
    }

    /// Closing the engine's scheduler aborts the run after the op that it is in.
    pub fn advance(&mut self, deadline: Option<Instant>) -> Result<Pause> {
        self.walk(deadline, false)
    }

    /// Goes only as far as branches, loops and segments that have been brief before lead.
    pub fn advance_briefly(&mut self) -> Result<Pause> {
        self.walk(Some(Instant::now() + BRIEF), true)
    }

    fn walk(&mut self, deadline: Option<Instant>, is_brief: bool) -> Result<Pause> {
        let (compiled, program) = (self.compiled.clone(), self.program.clone());
        let (schedule, graph) = (&compiled.schedule, compiled.graph(&program));
        if let Some(outputs) = self.held.take() {
            self.store(self.visit(schedule).expect("the held visit"), Some(outputs));
        }
        loop {
            self.engine.check_abort()?;
            if self.engine.replays() && self.visit(schedule).is_some_and(|visit| visit.is_recordable) {
                let (start, known) = self.find_segment(&compiled);
                if is_brief && !known.as_deref().is_some_and(Segment::is_brief) {
                    return Ok(Pause::Time);
                }
                let segment = known.unwrap_or_else(|| self.compile_segment(&compiled, start));
                segment.run(&self.engine, graph, &mut self.slots)?;
                self.level().next_visit += segment.visits;
            }
            let mut results = None;
            if self.visit(schedule).is_none() {
                let route = &schedule.routes[self.level().scope];
                if self.levels.len() == 1 {
                    return self.finish(self.gather(&route.results)?);
                }
                if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                    return Ok(Pause::Time);
                }
                results = Some(self.gather(&route.results)?);
                self.release(&route.releases);
                self.levels.pop();
            }
            if self.engine.scheduler().promised_bytes() > MAX_PROMISED_BYTES || !self.engine.has_ample_room(0)
            {
                self.engine.scheduler().flush();
            }
            let visit = self.visit(schedule).expect("a visit, or the owner of the scope that has ended");
            let node = &graph.nodes[visit.node];
            if is_brief && matches!(node.kernel, Kernel::Op(..)) {
                return Ok(Pause::Time);
            }
            let progress = match results {
                Some(results) => self.steer(visit, node, results),
                None => self.begin(visit, node),
            };
            if let Some(outputs) = progress.map_err(|error| error.in_op(&node.describe()))? {
                let edges = (0..).map(|output| Edge { node: visit.node, output });
                let shown = edges.zip(&outputs).map(|(edge, item)| self.export(edge, item));
                let shown = shown.collect::<Result<Vec<_>>>()?;
                for tensor in shown.iter().flatten() {
                    self.engine.read(tensor)?;
                    tensor.value().forget_unready_derived();
                }
                self.held = Some(outputs);
                return Ok(Pause::Hook(visit.node, shown));
            }
        }
    }

    /// What leads from here to the end of the scope, or to a visit that needs real values.
    fn find_segment(&mut self, compiled: &Compiled) -> (Start, Option<Arc<Segment>>) {
        let &mut Level { scope, next_visit: visit, .. } = self.level();
        let start =
            Start { scope, visit, lanes: self.engine.device().cpu.lanes(), fuses: self.engine.fuses() };
        (start, compiled.segments.lock().find(start, &self.slots))
    }

    fn compile_segment(&mut self, compiled: &Compiled, start: Start) -> Arc<Segment> {
        let visits = &compiled.schedule.routes[start.scope].visits[start.visit..];
        let segment = Segment::compile(
            &self.engine,
            &mut self.strings,
            compiled.graph(&self.program),
            visits,
            &self.slots,
        );
        let (segment, limit) = (Arc::new(segment), self.engine.device().pool.usage().limit);
        compiled.segments.lock().offer(start, &segment, limit);
        segment
    }

    fn finish(&mut self, direct: Vec<Item>) -> Result<Pause> {
        let results = self.results(direct)?;
        self.engine.scheduler().flush();
        self.engine.check_abort()?;
        results.iter().try_for_each(|tensor| tensor.value().check())?;
        Ok(Pause::Done(results))
    }

    /// Runs a visit, or enters its first scope. Gives its outputs if a hook must see them first.
    fn begin(&mut self, visit: &Visit, node: &Node) -> Result<Option<Vec<Item>>> {
        let args = visit.arguments(node, |slot| Ok(self.slots[slot].item.clone()))?;
        self.release(&visit.releases);
        let Some(args) = args else {
            self.release(&visit.late_releases);
            self.store(visit, None);
            return Ok(None);
        };
        if let Kernel::Control(_, start) = &node.kernel {
            self.level().controller = Some(start());
            return self.steer(visit, node, args);
        }
        let outputs = match &node.kernel {
            Kernel::Constant(item) => vec![item.clone()],
            Kernel::Parameter(index) => {
                self.level().parameters.get_mut(*index).map(std::mem::take).into_iter().collect()
            }
            Kernel::Op(_, translate) => translate(&mut self.call(args))?,
            // Its feed overrides this.
            Kernel::Input => vec![Item::Nothing],
            Kernel::Control(..) => unreachable!("handled above"),
        };
        self.complete(visit, node, outputs)
    }

    fn steer(&mut self, visit: &Visit, node: &Node, args: Vec<Item>) -> Result<Option<Vec<Item>>> {
        let mut controller = self.level().controller.take().expect("set when the visit began");
        let next = controller(&mut self.call(args))?;
        match next {
            Next::Enter(index, parameters) => {
                self.level().controller = Some(controller);
                self.levels.push(Level {
                    scope: node.scopes[index],
                    next_visit: 0,
                    parameters,
                    controller: None,
                });
                Ok(None)
            }
            Next::Finish(outputs) => {
                self.release(&visit.late_releases);
                self.complete(visit, node, outputs)
            }
        }
    }

    fn complete(&mut self, visit: &Visit, node: &Node, outputs: Vec<Item>) -> Result<Option<Vec<Item>>> {
        let mut outputs = settle(&mut self.call(Vec::new()), node, outputs)?;
        for &(output, feed) in &visit.overrides {
            if !outputs[output].is_dead() {
                outputs[output] = self.slots[feed].item.clone();
            }
        }
        if visit.is_hooked {
            return Ok(Some(outputs));
        }
        self.store(visit, Some(outputs));
        Ok(None)
    }

    /// Ends a visit.
    fn store(&mut self, visit: &Visit, outputs: Option<Vec<Item>>) {
        visit.store(outputs, |slot, item| self.slots[slot] = item.into());
        self.level().next_visit += 1;
    }

    fn results(&mut self, direct: Vec<Item>) -> Result<Vec<Tensor>> {
        let (slots, mut results) = (std::mem::take(&mut self.slots), Vec::new());
        let request = &self.compiled.schedule.request;
        let items = slots.into_iter().skip(request.feeds.len()).map(|held| held.item).zip(direct);
        for ((captured, direct), &edge) in items.zip(&request.fetches) {
            let (item, name) =
                (if captured.is_dead() { direct } else { captured }, || self.program.graph.edge_name(edge));
            ensure!(
                !item.is_dead(),
                InvalidArgument,
                "'{}' is in a branch or a loop that this run did not enter",
                name()
            );
            // What is fetched only to make its node run has no value.
            if edge != Edge::done(edge.node) {
                let Some(tensor) = self.export(edge, &item)? else {
                    bail!(DType, "'{}' is not a tensor", name())
                };
                results.push(tensor);
            }
        }
        Ok(results)
    }
}
