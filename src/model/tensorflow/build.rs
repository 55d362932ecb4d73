//! Lowers the nodes that some outputs need, and inlines the functions that those call.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::frame::Frames;
use super::source::Source;
use super::special::{self, ControlOp, Special};
use super::{attributes, ops, proto, values};
use crate::error::{Result, bail, ensure};
use crate::model::Port;
use crate::model::graph::{Edge, Kernel, Kind, MAX_NODES, ModelGraph, Node, OpClass, ROOT, sort};
use crate::model::item::Resource;
use crate::model::lowering::{Lowered, Site, constant, identity, refusal};
use crate::model::strings::Strings;
use crate::ops::Context;

/// How deep calls, branches and loops may nest.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Variables never change, so reading one is a constant.
    Frozen,
    Changing,
    /// The graph runs once, at load.
    SettingUp,
}

pub struct Builder<'a> {
    pub cx: &'a dyn Context,
    pub source: &'a Source<'a>,
    pub strings: &'a mut Strings,
    pub mode: Mode,
    pub graph: ModelGraph,
    pub problems: BTreeSet<String>,
    pub resources: Vec<Arc<Resource>>,
    /// For each node, whether waiting for it can make a difference: it has an effect, may be dead, or needs
    /// one that does. Other control edges are dropped, so that they keep nothing alive that a feed cuts off.
    matters: Vec<bool>,
    /// The functions being inlined.
    calls: Vec<&'a str>,
    seen_nodes: usize,
}

/// The top-level graph, or one call of a function.
pub struct Body<'a> {
    pub nodes: &'a [proto::Node],
    numbers: HashMap<&'a str, usize>,
    arguments: HashMap<&'a str, Edge>,
    built: Vec<Option<Built>>,
    pub place: Place,
    pub frames: Frames<'a>,
}

/// Where a node goes.
#[derive(Clone, Default)]
pub struct Place {
    pub name: String,
    pub scope: usize,
    pub after: Vec<Edge>,
}

#[derive(Clone, Copy)]
pub enum Built {
    Node(usize),
    /// Each output has a node of its own, from this one on.
    Spread(usize, usize),
}

/// The node's name in `node`, `node:1`, `node:values:0` or `^node`.
pub fn node_name(reference: &str) -> &str {
    reference.trim_start_matches('^').split(':').next().unwrap_or_default()
}

impl<'a> Body<'a> {
    fn new(nodes: &'a [proto::Node], arguments: HashMap<&'a str, Edge>, place: Place) -> Self {
        let numbers = nodes.iter().zip(0..).map(|(node, number)| (&node.name[..], number)).collect();
        Self { nodes, numbers, arguments, built: vec![None; nodes.len()], place, frames: Frames::default() }
    }

    /// `None` for an argument.
    fn number(&self, reference: &str) -> Result<Option<usize>> {
        let name = node_name(reference);
        let number = self
            .numbers
            .get(name)
            .copied()
            .filter(|_| reference.contains(':') || !self.arguments.contains_key(name));
        ensure!(
            number.is_some() || self.arguments.contains_key(name),
            Model,
            "there is no node '{}{name}'",
            self.place.name
        );
        Ok(number)
    }

    pub fn is_back_edge(&self, user: &proto::Node, reference: &str) -> bool {
        if special::find(&user.op) != Some(Special::Control(ControlOp::Merge)) {
            return false;
        }
        let source = self.numbers.get(node_name(reference)).map(|&number| &self.nodes[number]);
        source.and_then(|source| special::find(&source.op)).is_some_and(Special::closes_loop)
    }

    /// The place, also waiting for whatever this call of a function waits for.
    pub fn with_waits(&self, mut place: Place) -> Place {
        place.after.extend(&self.place.after);
        place
    }

    pub fn edge(&self, reference: &str) -> Result<Edge> {
        let Some(number) = self.number(reference)? else { return Ok(self.arguments[node_name(reference)]) };
        let position =
            |name| ops::output_names(&self.nodes[number].op).iter().position(|known| *known == name);
        let output = match reference.split(':').collect::<Vec<_>>()[1..] {
            [] => Some(0),
            [index] => index.parse::<u32>().ok(),
            [name, index] => index.parse().ok().map(|index| position(name).map_or(index, |at| at as u32)),
            _ => None,
        };
        match (self.built[number], output.map(|output| output as usize)) {
            (Some(Built::Node(node) | Built::Spread(node, 1..)), _) if reference.starts_with('^') => {
                Ok(Edge::done(node))
            }
            (Some(Built::Node(node)), Some(output)) => Ok(Edge { node, output }),
            (Some(Built::Spread(first, count)), Some(output)) if output < count => {
                Ok(Edge::first(first + output))
            }
            _ => bail!(Model, "there is no value '{}{reference}'", self.place.name),
        }
    }
}

impl<'a> Builder<'a> {
    pub fn new(cx: &'a dyn Context, source: &'a Source<'a>, strings: &'a mut Strings, mode: Mode) -> Self {
        Self {
            cx,
            source,
            strings,
            mode,
            graph: ModelGraph::default(),
            problems: BTreeSet::new(),
            resources: Vec::new(),
            matters: Vec::new(),
            calls: Vec::new(),
            seen_nodes: 0,
        }
    }

    /// The nodes of `fed` become inputs, whatever they are in the file.
    pub fn build_root(&mut self, wanted: &[&str], fed: &[Port]) -> Result<()> {
        let place = Place { scope: ROOT, ..Place::default() };
        let mut body = Body::new(&self.source.graph.nodes, HashMap::new(), place);
        for port in fed {
            let Some(number) = body.number(&port.name)?.filter(|&number| body.built[number].is_none()) else {
                continue;
            };
            body.built[number] = Some(self.add_inputs(node_name(&port.name), fed)?);
        }
        self.build(body, wanted).map(drop)
    }

    /// One node for each output of the node `name`, up to the last that is fed.
    fn add_inputs(&mut self, name: &str, fed: &[Port]) -> Result<Built> {
        let index = |port: &Port| {
            port.name.split_once(':').and_then(|(_, index)| index.parse::<u16>().ok()).unwrap_or(0)
        };
        let own = || fed.iter().filter(|port| node_name(&port.name) == name);
        let (first, last) = (self.graph.nodes.len(), own().map(index).max().unwrap_or(0));
        for output in 0..=last {
            let name = if output == 0 { name.into() } else { format!("{name}:{output}") };
            let lowered = match own().find(|port| index(port) == output) {
                Some(port) => Lowered::new(Kernel::Input).typed([values::dtype(port.type_number.into())]),
                None => refusal(format!("computing '{name}', whose node is fed,")),
            };
            self.add("Placeholder", Place { name, scope: ROOT, after: Vec::new() }, &[], lowered)?;
        }
        Ok(Built::Spread(first, usize::from(last) + 1))
    }

    /// Gives a function's results, and what else must run.
    pub fn inline(&mut self, name: &str, arguments: &[Edge], place: Place) -> Result<(Vec<Edge>, Vec<Edge>)> {
        let proto::Function { header, nodes, returns, control_returns } = self.source.function(name)?;
        ensure!(!self.calls.contains(&name), Model, "the function '{name}' is recursive");
        ensure!(
            self.calls.len() < MAX_DEPTH,
            Model,
            "functions are nested deeper than the limit of {MAX_DEPTH}"
        );
        let count = header.inputs.len();
        ensure!(
            count == arguments.len(),
            Model,
            "the function '{name}' takes {count} inputs, not {}",
            arguments.len()
        );
        let arguments =
            header.inputs.iter().map(|input| &input.name[..]).zip(arguments.iter().copied()).collect();
        let results =
            header.outputs.iter().map(|output| returns.get(&output.name).map_or("", String::as_str));
        let controls: Vec<_> = control_returns.values().map(|node| format!("^{node}")).collect();
        let wanted: Vec<_> = results.chain(controls.iter().map(String::as_str)).collect();
        self.graph.count_call()?;
        self.calls.push(&header.name);
        let mut results =
            self.build(Body::new(nodes, arguments, Place { name: place.name + "/", ..place }), &wanted)?;
        self.calls.pop();
        let after = results.split_off(header.outputs.len());
        Ok((results, self.that_matter(after)))
    }

    fn build(&mut self, mut body: Body<'a>, wanted: &[&str]) -> Result<Vec<Edge>> {
        let mut pending = wanted.to_vec();
        // A loop's back edges are followed in a later round, once its head exists.
        while !pending.is_empty() {
            self.seen_nodes += body.nodes.len() + wanted.len();
            ensure!(
                self.seen_nodes <= 8 * MAX_NODES,
                Model,
                "the graph has more than {MAX_NODES} nodes once its functions are inlined"
            );
            let unbuilt = |references: Vec<&str>| -> Result<Vec<_>> {
                let numbers = references
                    .into_iter()
                    .map(|reference| body.number(reference))
                    .collect::<Result<Vec<_>>>()?;
                Ok(numbers.into_iter().flatten().filter(|&number| body.built[number].is_none()).collect())
            };
            let (nodes, roots) = (body.nodes, unbuilt(std::mem::take(&mut pending))?);
            let needs = |number: usize| {
                let inputs = nodes[number].inputs.iter().map(String::as_str);
                let (later, now): (Vec<_>, _) =
                    inputs.partition(|input| body.is_back_edge(&nodes[number], input));
                pending.extend(later);
                unbuilt(now)
            };
            for number in sort(nodes.len(), roots, needs, |number| &nodes[number].name)? {
                body.built[number] = Some(self.lower(&mut body, &nodes[number])?);
            }
        }
        self.close_frames(&body)?;
        wanted.iter().map(|reference| body.edge(reference)).collect()
    }

    pub fn that_matter(&self, mut edges: Vec<Edge>) -> Vec<Edge> {
        edges.retain(|edge| self.matters[edge.node]);
        edges
    }

    fn lower(&mut self, body: &mut Body<'a>, def: &'a proto::Node) -> Result<Built> {
        let (mut inputs, mut after) = (Vec::new(), Vec::new());
        for reference in def.inputs.iter().filter(|input| !body.is_back_edge(def, input)) {
            if reference.starts_with('^') { &mut after } else { &mut inputs }.push(body.edge(reference)?);
        }
        let after = self.that_matter(after);
        // A node is in the innermost loop that any of its inputs is in.
        let scopes = inputs.iter().chain(&after).map(|edge| self.graph.nodes[edge.node].scope);
        let scope =
            scopes.chain([body.place.scope]).max_by_key(|&scope| self.graph.visible_scopes(scope).count());
        let place =
            Place { name: format!("{}{}", body.place.name, def.name), scope: scope.unwrap_or(ROOT), after };
        let types = inputs.iter().map(|&edge| self.graph.dtype(edge)).collect();
        let site =
            Site { op: &def.op, attributes: values::attributes(def), inputs: types, ..Site::default() };

        let built = match special::find(&def.op) {
            Some(Special::Control(control)) => {
                Built::Node(self.lower_control(control, body, def, &site, &inputs, place)?)
            }
            _ if self.source.functions.contains_key(site.op) => {
                Built::Node(self.call(&site, site.op, &inputs, body.with_waits(place))?)
            }
            Some(Special::Restore) => self.lower_restore(&site, &inputs, &place)?,
            special => {
                let lowered = self.lower_op(special, def, &site, &mut inputs, &place)?;
                let inherited = if matches!(lowered.kernel, Kernel::Op(Kind::Effect, _)) {
                    &body.place.after[..]
                } else {
                    &[]
                };
                let place = Place { after: [&place.after, inherited].concat(), ..place };
                Built::Node(self.add(&def.op, place, &inputs, lowered)?)
            }
        };
        if !self.problems.contains(&def.op) {
            attributes::refuse_unread(&site, def);
        }
        self.problems.extend(site.problems.take());
        Ok(built)
    }

    fn lower_op(
        &mut self,
        special: Option<Special>,
        def: &proto::Node,
        site: &Site,
        inputs: &mut Vec<Edge>,
        place: &Place,
    ) -> Result<Lowered> {
        if special == Some(Special::Constant) {
            site.ignore(&["value"]);
        }
        if let Some(asset) = self.source.assets.get(&place.name[..]) {
            return self.strings.tensor(self.cx, &[], [asset]).map(constant);
        }
        if let Some(special @ Special::State(state)) = special {
            let lowered = self.lower_state(state, site, inputs, place)?;
            return Ok(if special.is_writer() { lowered.class(OpClass::Writer) } else { lowered });
        }
        let lowered = match (special, def.attributes.get("value").and_then(|value| value.tensor.as_deref())) {
            (Some(Special::Identity), _) => identity().class(OpClass::Identity),
            (Some(Special::Placeholder), _) => {
                Lowered::new(Kernel::Input).typed([values::type_attribute(site, "dtype", None)])
            }
            (Some(Special::Constant), Some(value)) => match values::dtype(value.dtype.into()) {
                Some(dtype) => constant(
                    values::tensor(self.cx, self.strings, value, dtype)
                        .map_err(|error| error.in_op(&place.name))?,
                ),
                None => {
                    site.require(false, || values::describe_dtype(value.dtype.into()));
                    identity()
                }
            },
            _ => ops::find(site.op).map_or_else(|| self.refuse(site.op), |lower| lower(site)),
        };
        let problem = site.problems.borrow().first().cloned();
        Ok(problem.map_or(lowered, refusal))
    }

    fn refuse(&mut self, op: &str) -> Lowered {
        self.problems.insert(op.into());
        let class = if special::sounds_like_writer(op) { OpClass::Writer } else { OpClass::Other };
        refusal(op.into()).class(class)
    }

    pub fn add(
        &mut self,
        op: &str,
        Place { name, scope, after }: Place,
        inputs: &[Edge],
        lowered: Lowered,
    ) -> Result<usize> {
        let types =
            lowered.types.unwrap_or_else(|| vec![inputs.first().and_then(|&edge| self.graph.dtype(edge))]);
        let inputs = inputs.iter().copied().map(Some).collect();
        let node = Node::new(name, op, scope, lowered.kernel, types);
        let node = self.graph.add(Node { inputs, after, class: lowered.class, ..node })?;
        self.matters.push(false);
        self.note_dependencies(node);
        Ok(node)
    }

    pub fn note_dependencies(&mut self, node: usize) {
        let is_special = matches!(self.graph.nodes[node].kernel, Kernel::Op(kind, _) if kind != Kind::Pure);
        self.matters[node] = is_special || self.graph.dependencies(node).any(|edge| self.matters[edge.node]);
    }

    pub fn mark_as_mattering(&mut self, node: usize) {
        self.matters[node] = true;
    }
}
