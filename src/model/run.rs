//! Walks a plan and submits its ops to a queue of its own.
//!
//! The walk keeps its own stack, so it can stop for a hook or at a deadline and go on from any thread.

use std::sync::Arc;
use std::time::Instant;

use super::Program;
use super::call::Call;
use super::graph::{Controller, Edge, Kernel, Kind, Next, Node, ROOT};
use super::item::Item;
use super::plan::{Operand, Plan, Step, settle};
use super::strings::Strings;
use crate::engine::Engine;
use crate::error::{Result, bail, ensure};
use crate::ops::Context;
use crate::ops::cast::cast;
use crate::tensor::{DType, Tensor};

/// A loop runs what it has queued once the outputs of that pass this, since they may pin as much.
const MAX_PROMISED_BYTES: usize = 256 << 20;

pub enum Pause {
    /// A loop has passed the deadline.
    Time,
    /// A hooked node has run. These are its outputs, computed, where they are tensors.
    Hook(usize, Vec<Option<Tensor>>),
    /// The fetched values, computed.
    Done(Vec<Tensor>),
}

struct Frame {
    scope: usize,
    next_step: usize,
    parameters: Vec<Item>,
    /// Belongs to the next step, while that is in one of its scopes.
    controller: Option<Controller>,
}

pub struct Run {
    pub engine: Engine,
    pub strings: Strings,
    pub program: Arc<Program>,
    plan: Arc<Plan>,
    max_image_pixels: u64,
    feeds: Vec<Item>,
    slots: Vec<Item>,
    fetched: Vec<Item>,
    frames: Vec<Frame>,
    /// The outputs of the hooked node, during its pause.
    held: Option<Vec<Item>>,
}

impl Run {
    pub(super) fn new(engine: Engine, program: Arc<Program>, plan: Arc<Plan>, max_image_pixels: u64) -> Self {
        Self {
            strings: Strings::extending(&plan.strings),
            slots: vec![Item::Nothing; plan.slot_count],
            fetched: vec![Item::Dead; plan.request.fetches.len()],
            frames: vec![Frame { scope: ROOT, next_step: 0, parameters: Vec::new(), controller: None }],
            feeds: Vec::new(),
            held: None,
            engine,
            program,
            plan,
            max_image_pixels,
        }
    }

    /// Gives the next of the requested feeds.
    pub fn feed(&mut self, value: Tensor) -> Result<()> {
        let edge = self.plan.request.feeds[self.feeds.len()];
        self.feeds.push(self.admit(edge, &value)?.into());
        Ok(())
    }

    /// Replaces an output of the node that the run has paused at.
    pub fn replace(&mut self, output: usize, value: Tensor) -> Result<()> {
        let Some(Item::Tensor(view)) = self.held.as_ref().and_then(|outputs| outputs.get(output)) else {
            bail!(InvalidArgument, "the run is not waiting for output {output} of a node");
        };
        let edge = Edge { node: self.step(&self.plan).expect("the held step").node, output };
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

    fn step<'a>(&self, plan: &'a Plan) -> Option<&'a Step> {
        let frame = self.frames.last()?;
        plan.blocks[frame.scope].steps.get(frame.next_step)
    }

    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the root is never left")
    }

    fn gather(&self, operands: &[Operand]) -> Vec<Item> {
        let item = |operand: &Operand| match operand {
            Operand::Constant(item) => item.clone(),
            Operand::Feed(at) => self.feeds[*at].clone(),
            Operand::Slot(slot) => self.slots[*slot].clone(),
        };
        operands.iter().map(item).collect()
    }

    fn release(&mut self, slots: &[usize]) {
        slots.iter().for_each(|&slot| self.slots[slot] = Item::Nothing);
    }

    fn call(&mut self, args: Vec<Item>) -> Call<'_> {
        Call { cx: &self.engine, args, strings: &mut self.strings, max_image_pixels: self.max_image_pixels }
    }

    /// Closing the engine's scheduler aborts the run after the op that it is in.
    pub fn advance(&mut self, deadline: Option<Instant>) -> Result<Pause> {
        let (plan, program) = (self.plan.clone(), self.program.clone());
        if let Some(outputs) = self.held.take() {
            self.store(self.step(&plan).expect("the held step"), Some(outputs));
        }
        loop {
            self.check_abort()?;
            let mut results = None;
            if self.step(&plan).is_none() {
                let block = &plan.blocks[self.frame().scope];
                if self.frames.len() == 1 {
                    return self.finish(self.gather(&block.results));
                }
                if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                    return Ok(Pause::Time);
                }
                results = Some(self.gather(&block.results));
                self.release(&block.releases);
                self.frames.pop();
                if self.engine.scheduler().promised_bytes() > MAX_PROMISED_BYTES
                    || !self.engine.has_ample_room(0)
                {
                    self.engine.scheduler().flush();
                }
            }
            let step = self.step(&plan).expect("a step, or the owner of the scope that has ended");
            let node = &program.graph.nodes[step.node];
            let progress = match results {
                Some(results) => self.steer(step, node, results),
                None => self.begin(step, node),
            };
            if let Some(outputs) = progress.map_err(|error| error.in_op(&node.describe()))? {
                let edges = (0..).map(|output| Edge { node: step.node, output });
                let shown = edges.zip(&outputs).map(|(edge, item)| self.export(edge, item));
                let shown = shown.collect::<Result<Vec<_>>>()?;
                for tensor in shown.iter().flatten() {
                    self.engine.read(tensor)?;
                    tensor.value().forget_unready_derived();
                }
                self.held = Some(outputs);
                return Ok(Pause::Hook(step.node, shown));
            }
        }
    }

    fn check_abort(&self) -> Result<()> {
        ensure!(!self.engine.scheduler().has_given_up(), Aborted, "The run was aborted");
        Ok(())
    }

    fn finish(&mut self, direct: Vec<Item>) -> Result<Pause> {
        let results = self.results(direct)?;
        self.engine.scheduler().flush();
        self.check_abort()?;
        results.iter().try_for_each(|tensor| tensor.value().buffer().map(drop))?;
        Ok(Pause::Done(results))
    }

    /// Runs a step, or enters its first scope. Gives its outputs if a hook must see them first.
    fn begin(&mut self, step: &Step, node: &Node) -> Result<Option<Vec<Item>>> {
        let args = self.gather(&step.inputs);
        let has_dead_input = !node.is(Kind::Merge) && args.iter().any(Item::is_dead);
        if has_dead_input || self.gather(&step.after).iter().any(Item::is_dead) {
            self.release(&step.releases);
            self.release(&step.late_releases);
            self.store(step, None);
            return Ok(None);
        }
        self.release(&step.releases);
        if let Kernel::Control(_, start) = &node.kernel {
            self.frame().controller = Some(start());
            return self.steer(step, node, args);
        }
        let outputs = match &node.kernel {
            Kernel::Constant(item) => vec![item.clone()],
            Kernel::Parameter(index) => {
                self.frame().parameters.get_mut(*index).map(std::mem::take).into_iter().collect()
            }
            Kernel::Op(_, compute) => compute(&mut self.call(args))?,
            // Its feed overrides this.
            Kernel::Input => vec![Item::Nothing],
            Kernel::Control(..) => unreachable!("handled above"),
        };
        self.complete(step, node, outputs)
    }

    fn steer(&mut self, step: &Step, node: &Node, args: Vec<Item>) -> Result<Option<Vec<Item>>> {
        let mut controller = self.frame().controller.take().expect("set when the step began");
        let next = controller(&mut self.call(args))?;
        match next {
            Next::Enter(index, parameters) => {
                self.frame().controller = Some(controller);
                self.frames.push(Frame {
                    scope: node.scopes[index],
                    next_step: 0,
                    parameters,
                    controller: None,
                });
                Ok(None)
            }
            Next::Finish(outputs) => {
                self.release(&step.late_releases);
                self.complete(step, node, outputs)
            }
        }
    }

    fn complete(&mut self, step: &Step, node: &Node, outputs: Vec<Item>) -> Result<Option<Vec<Item>>> {
        let mut outputs = settle(&mut self.call(Vec::new()), node, outputs)?;
        for &(output, feed) in &step.overrides {
            if !outputs[output].is_dead() {
                outputs[output] = self.feeds[feed].clone();
            }
        }
        if step.is_hooked {
            return Ok(Some(outputs));
        }
        let is_live = outputs.is_empty() || !outputs.iter().all(Item::is_dead);
        self.store(step, is_live.then_some(outputs));
        Ok(None)
    }

    /// Ends a step. One that is dead has no outputs.
    fn store(&mut self, step: &Step, outputs: Option<Vec<Item>>) {
        let item = |output: usize| {
            outputs.as_ref().map_or(Item::Dead, |all| all.get(output).cloned().unwrap_or_default())
        };
        step.stores.iter().for_each(|&(output, slot)| self.slots[slot] = item(output));
        for &(output, place) in step.captures.iter().filter(|(output, _)| !item(*output).is_dead()) {
            self.fetched[place] = item(output);
        }
        self.frame().next_step += 1;
    }

    fn results(&mut self, direct: Vec<Item>) -> Result<Vec<Tensor>> {
        let mut results = Vec::new();
        let items = std::mem::take(&mut self.fetched).into_iter().zip(direct);
        for ((captured, direct), &edge) in items.zip(&self.plan.request.fetches) {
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
        self.feeds.clear();
        Ok(results)
    }
}
