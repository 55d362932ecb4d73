//! The nodes that give some values from some others: pruned, in order, and with constants folded.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::call::Call;
use super::edit::guards;
use super::graph::{Edge, Flow, Kernel, Kind, ModelGraph, Node, OpClass, ROOT, sort};
use super::item::Item;
use super::strings::Strings;
use crate::engine::Engine;
use crate::error::{Result, ensure};
use crate::ops::cast::cast;
use crate::ops::{Context, MIN_WEIGHT_BYTES};
use crate::tensor::{DType, Tensor, Value};

#[derive(Clone, Default, PartialEq)]
pub struct Request {
    pub feeds: Vec<Edge>,
    pub fetches: Vec<Edge>,
    /// The nodes after which the run pauses, in order of their numbers.
    pub hooks: Vec<usize>,
}

#[derive(Clone)]
pub enum Supply {
    Constant(Item),
    Slot(usize),
}

/// A node, and where its values come from and go.
#[derive(Default)]
pub struct Visit {
    pub node: usize,
    pub inputs: Vec<Supply>,
    pub after: Vec<Supply>,
    /// Outputs that something uses, and their slots.
    pub stores: Vec<(usize, usize)>,
    /// The slots that no later visit reads. Fusion and in-place reuse depend on their being emptied.
    pub releases: Vec<usize>,
    /// Those of them that its scopes read, and which therefore last until it ends.
    pub late_releases: Vec<usize>,
    /// Outputs that a feed replaces unless they are dead, and the slots of those feeds.
    pub overrides: Vec<(usize, usize)>,
    /// Outputs that are fetched, and their slots.
    pub captures: Vec<(usize, usize)>,
    pub is_hooked: bool,
    /// Whether its ops are to be recorded, for all that is known without its inputs.
    pub is_recordable: bool,
}

impl Supply {
    pub fn fetch(&self, read: impl FnOnce(usize) -> Result<Item>) -> Result<Item> {
        match self {
            Self::Constant(item) => Ok(item.clone()),
            Self::Slot(slot) => read(*slot),
        }
    }
}

impl Visit {
    /// `None` if the node is dead: it is on a side of a switch that was not taken.
    pub fn arguments(
        &self,
        node: &Node,
        mut read: impl FnMut(usize) -> Result<Item>,
    ) -> Result<Option<Vec<Item>>> {
        let mut args = Vec::with_capacity(self.inputs.len());
        for input in &self.inputs {
            args.push(input.fetch(&mut read)?);
        }
        let mut is_dead = !node.is(Kind::Merge) && args.iter().any(Item::is_dead);
        for awaited in &self.after {
            is_dead |= awaited.fetch(&mut read)?.is_dead();
        }
        Ok((!is_dead).then_some(args))
    }

    /// A node that is dead has no outputs.
    pub fn store(&self, outputs: Option<Vec<Item>>, mut write: impl FnMut(usize, Item)) {
        let outputs = outputs.filter(|all| all.is_empty() || !all.iter().all(Item::is_dead));
        let item = |output: usize| match &outputs {
            Some(all) => all.get(output).cloned().unwrap_or_default(),
            None => Item::Dead,
        };
        for &(output, slot) in &self.stores {
            write(slot, item(output));
        }
        for &(output, slot) in self.captures.iter().filter(|(output, _)| !item(*output).is_dead()) {
            write(slot, item(output));
        }
    }
}

/// The visits of one scope.
#[derive(Default)]
pub struct Route {
    pub visits: Vec<Visit>,
    pub results: Vec<Supply>,
    /// The slots that last until the results are taken.
    pub releases: Vec<usize>,
}

pub struct Schedule {
    pub request: Request,
    /// One for each scope. The root's results are the fetches that no visit captures.
    pub routes: Vec<Route>,
    /// The first slots are the feeds, and the next the fetches.
    pub slot_count: usize,
    pub strings: Arc<Strings>,
}

impl Schedule {
    pub fn new(
        engine: &Engine,
        graph: &ModelGraph,
        strings: &Arc<Strings>,
        request: &Request,
        max_image_pixels: u64,
    ) -> Result<Self> {
        let has_switches = graph.nodes.iter().any(|node| node.is(Kind::Switch));
        // A value in a branch made of switches must die with that branch, so its node has to run.
        let guarded = if has_switches { guards(graph)? } else { Vec::new() };
        let is_guarded = |edge: Edge| {
            guarded.get(edge.node).is_some_and(|guards| !guards.is_empty())
                || graph.nodes[edge.node].is(Kind::Switch)
        };
        let is_hooked_input = |edge: Edge| {
            matches!(graph.nodes[edge.node].kernel, Kernel::Input) && request.hooks.contains(&edge.node)
        };
        let fed = request.feeds.iter().copied().zip(0..);
        let mut scheduling = Scheduling {
            graph,
            operands: fed
                .filter(|&(edge, _)| !is_guarded(edge) && !is_hooked_input(edge))
                .map(|(edge, at)| (edge, Supply::Slot(at)))
                .collect(),
            routes: graph.scopes.iter().map(|_| Route::default()).collect(),
            places: HashMap::new(),
            ports: request.feeds.len() + request.fetches.len(),
            slots: Vec::new(),
            last_reads: HashMap::new(),
        };
        let mut strings = Strings::extending(strings);
        let mut call = Call { cx: engine, args: Vec::new(), strings: &mut strings, max_image_pixels };
        for node in scheduling.needed(request)? {
            scheduling.add(node, request, &mut call)?;
        }
        drop(call);
        let (mut routes, slot_count) = scheduling.finish(request);
        // By now only the visits hold constants, so the ones in between fuse away.
        engine.scheduler().flush();
        let mut adopted = HashMap::new();
        for Route { visits, results, .. } in &mut routes {
            for operand in visits.iter_mut().flat_map(|visit| &mut visit.inputs).chain(results) {
                if let Supply::Constant(Item::Tensor(view)) = operand {
                    *view = view.map(|constant| as_weight(engine, constant, &mut adopted))?.into();
                }
            }
        }
        Ok(Self { request: request.clone(), routes, slot_count, strings: Arc::new(strings) })
    }
}

/// Moves a folded constant to the store of weights. `adopted` has those that have been, by their old addresses.
fn as_weight(
    cx: &dyn Context,
    constant: &Tensor,
    adopted: &mut HashMap<*const Value, Arc<Value>>,
) -> Result<Tensor> {
    let value = constant.value();
    value.check()?;
    if value.weight().is_some() || value.bytes() < MIN_WEIGHT_BYTES || value.uniform().is_some() {
        return Ok(constant.clone());
    }
    if let Some(weight) = adopted.get(&Arc::as_ptr(value)) {
        return Tensor::new(constant.shape().into(), weight.clone());
    }
    let weight = cx.build_weight(constant.shape(), constant.dtype(), |out| {
        out.copy_from_slice(value.buffer()?.of());
        Ok(())
    })?;
    adopted.insert(Arc::as_ptr(value), weight.value().clone());
    Ok(weight)
}

struct Scheduling<'a> {
    graph: &'a ModelGraph,
    operands: HashMap<Edge, Supply>,
    routes: Vec<Route>,
    /// Where each node's visit is in its route.
    places: HashMap<usize, usize>,
    /// How many slots the feeds and fetches take. Those are never emptied.
    ports: usize,
    /// The scope of each other slot.
    slots: Vec<usize>,
    /// For a slot and a scope, the last visit there that reads it; `usize::MAX` for the scope's results.
    last_reads: HashMap<[usize; 2], usize>,
}

impl Scheduling<'_> {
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
        let own = |edges: &[Edge], first_slot: usize| -> Vec<_> {
            edges
                .iter()
                .zip(first_slot..)
                .filter(|(edge, _)| edge.node == number)
                .map(|(edge, at)| (edge.output, at))
                .collect()
        };
        let (overrides, is_hooked) = (own(&request.feeds, 0), request.hooks.binary_search(&number).is_ok());
        if let Some(outputs) = (overrides.is_empty() && !is_hooked).then(|| self.fold(node, call)).flatten() {
            let edges = (0..).map(|output| Edge { node: number, output });
            self.operands.extend(edges.zip(outputs.into_iter().map(Supply::Constant)));
            self.operands.insert(Edge::done(number), Supply::Constant(Item::Nothing));
            return Ok(());
        }
        let is_plain = matches!(node.kernel, Kernel::Op(..)) && !node.is(Kind::Effect);
        let is_recordable = is_plain && node.class != OpClass::Growing && overrides.is_empty() && !is_hooked;
        let captures = own(&request.fetches, request.feeds.len());
        let visit = Visit { node: number, overrides, captures, is_hooked, is_recordable, ..Visit::default() };
        self.routes[node.scope].visits.push(visit);
        Ok(())
    }

    /// The nodes that go first in their scope, where they cut no segment in two: parameters, and the reads of
    /// variables that the run does not write.
    fn early_nodes(&self) -> HashSet<usize> {
        let graph = self.graph;
        let visits = || self.routes.iter().flat_map(|route| &route.visits);
        let resource = |visit: &Visit| graph.resource_of(visit.node).map(Arc::as_ptr);
        let writers = visits().filter(|visit| graph.nodes[visit.node].class == OpClass::Writer);
        let written: HashSet<_> = writers.map(resource).collect();

        let mut early = HashSet::new();
        for visit in visits().filter(|visit| !visit.is_hooked) {
            let node = &graph.nodes[visit.node];
            let is_read = node.is(Kind::Effect) && node.inputs.len() == 1 && resource(visit).is_some();
            let is_unwritten = !written.contains(&None) && !written.contains(&resource(visit));
            let is_there = |edge: Edge| {
                let is_outside = graph.nodes[edge.node].scope != node.scope;
                self.operands.contains_key(&edge) || early.contains(&edge.node) || is_outside
            };
            let may_move = matches!(node.kernel, Kernel::Parameter(_)) || (is_read && is_unwritten);
            if may_move && node.edges().all(is_there) {
                early.insert(visit.node);
            }
        }
        early
    }

    /// `None` too if the op fails, since it may be in a branch that is never taken.
    fn fold(&self, node: &Node, call: &mut Call) -> Option<Vec<Item>> {
        let constant = |edge: &Edge| match self.operands.get(edge) {
            Some(Supply::Constant(item)) => Some(item.clone()),
            _ => None,
        };
        node.after.iter().try_for_each(|edge| constant(edge).map(drop))?;
        match &node.kernel {
            Kernel::Constant(item) => settle(call, node, vec![item.clone()]).ok(),
            Kernel::Op(Kind::Pure, translate) => {
                let inputs =
                    node.inputs.iter().map(|edge| edge.as_ref().map_or(Some(Item::Nothing), constant));
                call.args = inputs.collect::<Option<_>>()?;
                translate(call).and_then(|outputs| settle(call, node, outputs)).ok()
            }
            _ => None,
        }
    }

    /// Gives every visit its operands, now that each has its place.
    fn finish(mut self, request: &Request) -> (Vec<Route>, usize) {
        let (graph, early) = (self.graph, self.early_nodes());
        for Route { visits, .. } in &mut self.routes {
            visits.sort_by_key(|visit| !early.contains(&visit.node));
            self.places.extend(visits.iter().map(|visit| visit.node).zip(0..));
        }
        for scope in 0..self.routes.len() {
            for place in 0..self.routes[scope].visits.len() {
                let number = self.routes[scope].visits[place].node;
                let node = &graph.nodes[number];
                let mut operand = |edge: Option<Edge>| {
                    edge.map_or(Supply::Constant(Item::Nothing), |edge| self.operand(edge, scope, place))
                };
                let inputs = node.inputs.iter().map(|&edge| operand(edge)).collect();
                let after = node.after.iter().map(|&edge| operand(Some(edge))).collect();
                for &inner in &node.scopes {
                    let results = graph.scopes[inner].results.iter();
                    self.routes[inner].results =
                        results.map(|&edge| self.operand(edge, inner, usize::MAX)).collect();
                }
                let visit = &mut self.routes[scope].visits[place];
                (visit.inputs, visit.after) = (inputs, after);
            }
        }
        let direct = |edge: &Edge| match self.operands.get(edge) {
            Some(&Supply::Slot(slot)) if slot >= self.ports => Supply::Constant(Item::Dead),
            operand => operand.cloned().unwrap_or(Supply::Constant(Item::Dead)),
        };
        self.routes[ROOT].results = request.fetches.iter().map(direct).collect();
        (0..self.slots.len()).for_each(|slot| self.release(self.ports + slot, self.slots[slot]));
        (self.routes, self.ports + self.slots.len())
    }

    /// Empties a slot after its last read in a scope. A branch runs once, so that can be inside one, where an op
    /// then has a list to itself and need not copy it.
    fn release(&mut self, slot: usize, scope: usize) {
        let Route { visits, releases, .. } = &mut self.routes[scope];
        let Some(visit) = visits.get_mut(self.last_reads[&[slot, scope]]) else { return releases.push(slot) };
        let node = &self.graph.nodes[visit.node];
        let reads = |&inner: &usize| self.last_reads.contains_key(&[slot, inner]);
        let readers: Vec<_> = node.scopes.iter().copied().filter(reads).collect();
        if readers.is_empty() { &mut visit.releases } else { &mut visit.late_releases }.push(slot);
        if matches!(node.kernel, Kernel::Control(Flow::Branch, _)) {
            readers.into_iter().for_each(|inner| self.release(slot, inner));
        }
    }

    /// Where the visit at `place` in `scope` finds a value.
    fn operand(&mut self, edge: Edge, mut scope: usize, mut place: usize) -> Supply {
        let home = self.graph.nodes[edge.node].scope;
        let operand = self.operands.entry(edge).or_insert_with(|| {
            let slot = self.ports + self.slots.len();
            self.routes[home].visits[self.places[&edge.node]].stores.push((edge.output, slot));
            self.slots.push(home);
            Supply::Slot(slot)
        });
        while let Supply::Slot(slot) = *operand
            && slot >= self.ports
        {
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
            *view = view.map(|x| cast(call.cx, x, dtype))?.into();
        }
    }
    Ok(outputs)
}
