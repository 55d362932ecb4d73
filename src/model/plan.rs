//! The steps that give some values from some others: pruned, in order, and with constants folded.

use std::collections::HashMap;
use std::sync::Arc;

use super::Program;
use super::call::Call;
use super::edit::guards;
use super::graph::{Edge, Flow, Kernel, Kind, ModelGraph, Node, ROOT, sort};
use super::item::Item;
use super::strings::Strings;
use crate::engine::Engine;
use crate::error::{Result, ensure};
use crate::ops::cast::cast;
use crate::tensor::DType;

#[derive(Clone, Default, PartialEq)]
pub struct Request {
    pub feeds: Vec<Edge>,
    pub fetches: Vec<Edge>,
    /// The nodes after which the run pauses, in order of their numbers.
    pub hooks: Vec<usize>,
}

#[derive(Clone)]
pub enum Operand {
    Constant(Item),
    Feed(usize),
    Slot(usize),
}

#[derive(Default)]
pub struct Step {
    pub node: usize,
    pub inputs: Vec<Operand>,
    pub after: Vec<Operand>,
    /// Outputs that something uses, and their slots.
    pub stores: Vec<(usize, usize)>,
    /// The slots that no later step reads. Fusion and in-place reuse depend on their being emptied.
    pub releases: Vec<usize>,
    /// Those of them that its scopes read, and which therefore last until it ends.
    pub late_releases: Vec<usize>,
    /// Outputs that a feed replaces unless they are dead, and those feeds.
    pub overrides: Vec<(usize, usize)>,
    /// Outputs that are fetched, and their places among the results.
    pub captures: Vec<(usize, usize)>,
    pub is_hooked: bool,
}

#[derive(Default)]
pub struct Block {
    pub steps: Vec<Step>,
    pub results: Vec<Operand>,
    /// The slots that last until the results are taken.
    pub releases: Vec<usize>,
}

pub struct Plan {
    pub request: Request,
    /// One for each scope. The root's results are the fetches that no step captures.
    pub blocks: Vec<Block>,
    pub slot_count: usize,
    pub strings: Arc<Strings>,
}

impl Plan {
    pub fn new(engine: &Engine, program: &Program, request: &Request, max_image_pixels: u64) -> Result<Self> {
        let graph = &program.graph;
        // A value in a branch made of switches must die with that branch, so its node has to run.
        let guarded = if program.has_switches { guards(graph)? } else { Vec::new() };
        let is_guarded = |edge: Edge| {
            guarded.get(edge.node).is_some_and(|guards| !guards.is_empty())
                || graph.nodes[edge.node].is(Kind::Switch)
        };
        let is_hooked_input = |edge: Edge| {
            matches!(graph.nodes[edge.node].kernel, Kernel::Input) && request.hooks.contains(&edge.node)
        };
        let fed = request.feeds.iter().copied().zip(0..);
        let mut planner = Planner {
            graph,
            operands: fed
                .filter(|&(edge, _)| !is_guarded(edge) && !is_hooked_input(edge))
                .map(|(edge, at)| (edge, Operand::Feed(at)))
                .collect(),
            blocks: graph.scopes.iter().map(|_| Block::default()).collect(),
            places: HashMap::new(),
            slots: Vec::new(),
            last_reads: HashMap::new(),
        };
        let mut strings = Strings::extending(&program.strings);
        let mut call = Call { cx: engine, args: Vec::new(), strings: &mut strings, max_image_pixels };
        for node in planner.needed(request)? {
            planner.add(node, request, &mut call)?;
        }
        drop(call);
        let (blocks, slot_count) = planner.finish(request);
        // By now only the steps hold constants, so the ones in between fuse away.
        engine.scheduler().flush();
        let operands = blocks
            .iter()
            .flat_map(|block| block.steps.iter().flat_map(|step| &step.inputs).chain(&block.results));
        for operand in operands {
            if let Operand::Constant(Item::Tensor(view)) = operand {
                view.stored().value().buffer()?;
            }
        }
        Ok(Self { request: request.clone(), blocks, slot_count, strings: Arc::new(strings) })
    }
}

struct Planner<'a> {
    graph: &'a ModelGraph,
    operands: HashMap<Edge, Operand>,
    blocks: Vec<Block>,
    /// Where each node's step is in its block.
    places: HashMap<usize, usize>,
    /// The scope of each slot.
    slots: Vec<usize>,
    /// For a slot and a scope, the last step there that reads it; `usize::MAX` for the scope's results.
    last_reads: HashMap<[usize; 2], usize>,
}

impl Planner<'_> {
    fn needed(&self, request: &Request) -> Result<Vec<usize>> {
        let graph = self.graph;
        let is_computed = |edge: &Edge| !self.operands.contains_key(edge);
        // A value in a branch or a loop is computed by running that.
        let (mut roots, mut inner) = (Vec::new(), HashMap::<usize, Vec<usize>>::new());
        for edge in request.fetches.iter().copied().filter(is_computed) {
            let chain: Vec<_> = graph.enclosing(edge.node).collect();
            chain.windows(2).for_each(|pair| inner.entry(pair[1]).or_default().push(pair[0]));
            roots.extend(chain.last());
        }
        let needs = |node: usize| {
            let sources = graph.dependencies(node).filter(is_computed).map(|edge| edge.node);
            Ok(sources.chain(inner.get(&node).into_iter().flatten().copied()).collect())
        };
        sort(graph.nodes.len(), roots, needs, |node| &graph.nodes[node].name)
    }

    fn add(&mut self, number: usize, request: &Request, call: &mut Call) -> Result<()> {
        let node = &self.graph.nodes[number];
        ensure!(
            !matches!(node.kernel, Kernel::Input) || request.feeds.contains(&Edge::first(number)),
            InvalidArgument,
            "input '{}' is missing in the feeds",
            node.name
        );
        let own = |edges: &[Edge]| -> Vec<_> {
            edges
                .iter()
                .zip(0..)
                .filter(|(edge, _)| edge.node == number)
                .map(|(edge, at)| (edge.output, at))
                .collect()
        };
        let (overrides, is_hooked) = (own(&request.feeds), request.hooks.binary_search(&number).is_ok());
        if let Some(outputs) = (overrides.is_empty() && !is_hooked).then(|| self.fold(node, call)).flatten() {
            let edges = (0..).map(|output| Edge { node: number, output });
            self.operands.extend(edges.zip(outputs.into_iter().map(Operand::Constant)));
            self.operands.insert(Edge::done(number), Operand::Constant(Item::Nothing));
            return Ok(());
        }
        self.places.insert(number, self.blocks[node.scope].steps.len());
        let step =
            Step { node: number, overrides, captures: own(&request.fetches), is_hooked, ..Step::default() };
        self.blocks[node.scope].steps.push(step);
        Ok(())
    }

    /// `None` too if the op fails, since it may be in a branch that is never taken.
    fn fold(&self, node: &Node, call: &mut Call) -> Option<Vec<Item>> {
        let constant = |edge: &Edge| match self.operands.get(edge) {
            Some(Operand::Constant(item)) => Some(item.clone()),
            _ => None,
        };
        node.after.iter().try_for_each(|edge| constant(edge).map(drop))?;
        match &node.kernel {
            Kernel::Constant(item) => settle(call, node, vec![item.clone()]).ok(),
            Kernel::Op(Kind::Pure, compute) => {
                let inputs =
                    node.inputs.iter().map(|edge| edge.as_ref().map_or(Some(Item::Nothing), constant));
                call.args = inputs.collect::<Option<_>>()?;
                compute(call).and_then(|outputs| settle(call, node, outputs)).ok()
            }
            _ => None,
        }
    }

    /// Gives every step its operands, now that each has its place.
    fn finish(mut self, request: &Request) -> (Vec<Block>, usize) {
        let graph = self.graph;
        for scope in 0..self.blocks.len() {
            for place in 0..self.blocks[scope].steps.len() {
                let number = self.blocks[scope].steps[place].node;
                let node = &graph.nodes[number];
                let mut operand = |edge: Option<Edge>| {
                    edge.map_or(Operand::Constant(Item::Nothing), |edge| self.operand(edge, scope, place))
                };
                let inputs = node.inputs.iter().map(|&edge| operand(edge)).collect();
                let after = node.after.iter().map(|&edge| operand(Some(edge))).collect();
                for &inner in &node.scopes {
                    let results = graph.scopes[inner].results.iter();
                    self.blocks[inner].results =
                        results.map(|&edge| self.operand(edge, inner, usize::MAX)).collect();
                }
                let step = &mut self.blocks[scope].steps[place];
                (step.inputs, step.after) = (inputs, after);
            }
        }
        let direct = |edge: &Edge| match self.operands.get(edge) {
            Some(Operand::Slot(_)) | None => Operand::Constant(Item::Dead),
            Some(operand) => operand.clone(),
        };
        self.blocks[ROOT].results = request.fetches.iter().map(direct).collect();
        (0..self.slots.len()).for_each(|slot| self.release(slot, self.slots[slot]));
        (self.blocks, self.slots.len())
    }

    /// Empties a slot after its last read in a scope. A branch runs once, so that can be inside one, where an op
    /// then has a list to itself and need not copy it.
    fn release(&mut self, slot: usize, scope: usize) {
        let Block { steps, releases, .. } = &mut self.blocks[scope];
        let Some(step) = steps.get_mut(self.last_reads[&[slot, scope]]) else { return releases.push(slot) };
        let node = &self.graph.nodes[step.node];
        let reads = |&inner: &usize| self.last_reads.contains_key(&[slot, inner]);
        let readers: Vec<_> = node.scopes.iter().copied().filter(reads).collect();
        if readers.is_empty() { &mut step.releases } else { &mut step.late_releases }.push(slot);
        if matches!(node.kernel, Kernel::Control(Flow::Branch, _)) {
            readers.into_iter().for_each(|inner| self.release(slot, inner));
        }
    }

    /// Where the step at `place` in `scope` finds a value.
    fn operand(&mut self, edge: Edge, mut scope: usize, mut place: usize) -> Operand {
        let home = self.graph.nodes[edge.node].scope;
        let operand = self.operands.entry(edge).or_insert_with(|| {
            self.blocks[home].steps[self.places[&edge.node]].stores.push((edge.output, self.slots.len()));
            self.slots.push(home);
            Operand::Slot(self.slots.len() - 1)
        });
        while let Operand::Slot(slot) = *operand {
            let last = self.last_reads.entry([slot, scope]).or_default();
            *last = place.max(*last);
            let Some(owner) = self.graph.scopes[scope].owner.filter(|_| scope != home) else { break };
            (scope, place) = (self.graph.nodes[owner].scope, self.places[&owner]);
        }
        operand.clone()
    }
}

/// Gives a kernel's outputs their node's types, since ops widen what they compute on. Float16 is the exception:
/// it stays float32 until it leaves the graph, so that such models fuse.
pub fn settle(call: &mut Call, node: &Node, mut outputs: Vec<Item>) -> Result<Vec<Item>> {
    call.args.clear();
    ensure!(
        outputs.len() >= node.types.len(),
        Model,
        "it gave {} outputs, not {}",
        outputs.len(),
        node.types.len()
    );
    outputs.truncate(node.types.len());
    for (output, &dtype) in outputs.iter_mut().zip(&node.types) {
        // A list that is shared is not new, and has been counted.
        if let Item::List(list) = output
            && let Some(list) = Arc::get_mut(list)
        {
            list.charge_for(call.cx, list.elements.len())?;
        }
        if let (Item::Tensor(view), Some(dtype)) = (output, dtype)
            && view.dtype() != dtype
            && (view.dtype(), dtype) != (DType::F32, DType::F16)
        {
            *view = view.map(|x| cast(call.cx, x, dtype))?;
        }
    }
    Ok(outputs)
}
