//! Lowers the nodes that a graph's outputs need, and inlines the functions that those call.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::values::Files;
use super::{control_op, ops, proto, values};
use crate::error::{Code, Error, Result, bail, ensure};
use crate::model::graph::{Edge, Kernel, MAX_NODES, ModelGraph, Node, ROOT, sort};
use crate::model::lowering::{Attribute, Lowered, Site, constant, identity, refusal};
use crate::model::strings::Strings;
use crate::ops::Context;
use crate::tensor::{DType, Tensor};

/// The last version of the standard whose ops are known to mean what they do here.
const MAX_OPSET: i64 = 29;
/// How deep calls, branches and loops may nest. A subgraph takes three of the protobuf's 100 levels.
const MAX_DEPTH: usize = 30;

pub type Attributes<'a> = BTreeMap<&'a str, &'a proto::Attribute>;

pub struct Builder<'a> {
    cx: &'a dyn Context,
    files: Files<'a>,
    opset: i64,
    functions: HashMap<[&'a str; 3], &'a proto::Function>,
    pub strings: Strings,
    pub graph: ModelGraph,
    pub problems: BTreeSet<String>,
    /// The initializers that cannot be had, by their nodes. That matters only if something reads one.
    faults: HashMap<usize, Error>,
    /// The functions being inlined.
    calls: Vec<[&'a str; 3]>,
    seen_nodes: usize,
}

/// The main graph, a subgraph, or one call of a function.
pub struct Body<'a, 'p> {
    /// `None` for an argument that the call left out.
    pub values: HashMap<&'a str, Option<Edge>>,
    outer: Option<&'p Body<'a, 'p>>,
    /// The attributes of the call.
    arguments: &'p Attributes<'a>,
    prefix: String,
    pub scope: usize,
    opset: i64,
    depth: usize,
}

impl<'a> Body<'a, '_> {
    pub fn inner(&self, scope: usize) -> Body<'a, '_> {
        Body {
            values: HashMap::new(),
            outer: Some(self),
            prefix: self.prefix.clone(),
            scope,
            depth: self.depth + 1,
            ..*self
        }
    }

    fn find(&self, name: &str) -> Result<Option<Edge>> {
        match (self.values.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(edge), _) => Ok(*edge),
            (None, Some(outer)) => outer.find(name),
            (None, None) => bail!(Model, "there is no value '{name}'"),
        }
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// A merged model may import the standard twice. As in onnxruntime, the later import holds.
fn standard_opset(opsets: &[proto::Opset]) -> Option<i64> {
    opsets.iter().rfind(|opset| is_standard(&opset.domain)).map(|opset| opset.version)
}

/// The values from outside that a node reads, also from its subgraphs.
fn uses(node: &proto::Node) -> Vec<&str> {
    let mut names: Vec<_> = node.inputs.iter().map(String::as_str).collect();
    for graph in node.attributes.iter().filter_map(|attribute| attribute.graph.as_deref()) {
        let made = graph
            .inputs
            .iter()
            .map(|input| &input.name)
            .chain(graph.nodes.iter().flat_map(|node| &node.outputs));
        let own: HashSet<_> = made.map(String::as_str).chain(graph.constant_names()).collect();
        let used =
            graph.nodes.iter().flat_map(uses).chain(graph.outputs.iter().map(|output| &output.name[..]));
        names.extend(used.filter(|name| !own.contains(name)));
    }
    names
}

impl<'a> Builder<'a> {
    pub fn new(cx: &'a dyn Context, model: &'a proto::Model, files: Files<'a>) -> Self {
        let functions =
            model.functions.iter().map(|each| ([&each.domain[..], &each.name, &each.overload], each));
        Self {
            cx,
            files,
            opset: standard_opset(&model.opsets).unwrap_or(MAX_OPSET),
            functions: functions.collect(),
            strings: Strings::default(),
            graph: ModelGraph::default(),
            problems: BTreeSet::new(),
            faults: HashMap::new(),
            calls: Vec::new(),
            seen_nodes: 0,
        }
    }

    pub fn build_root(
        &mut self,
        graph: &'a proto::Graph,
        inputs: &[&'a proto::ValueInfo],
    ) -> Result<Vec<Edge>> {
        let (arguments, values) = (&Attributes::new(), HashMap::new());
        let mut body = Body {
            values,
            outer: None,
            arguments,
            prefix: String::new(),
            scope: ROOT,
            opset: self.opset,
            depth: 0,
        };
        for input in inputs {
            let lowered = Lowered::new(Kernel::Input).typed([self.port_type(input)]);
            self.add_value(&mut body, &input.name, "Input", lowered)?;
        }
        let results = self.build_graph(body, graph)?;
        let reads = (0..self.graph.nodes.len()).flat_map(|node| self.graph.dependencies(node));
        for fault in reads.chain(results.iter().copied()).filter_map(|edge| self.faults.get(&edge.node)) {
            if fault.code != Code::Unsupported {
                return Err(fault.clone());
            }
            self.problems.insert(fault.message.clone());
        }
        Ok(results)
    }

    /// The dtype of one of the model's inputs or outputs, which must be a tensor.
    pub fn port_type(&mut self, port: &proto::ValueInfo) -> Option<DType> {
        let dtype = match port.kind.as_ref()?.tensor.as_ref() {
            Some(tensor) => values::dtype(tensor.dtype.into()),
            None => Err("a sequence, map or optional as an input".into()),
        };
        dtype.map_err(|lacking| self.problems.insert(lacking)).ok()
    }

    /// `body` has the graph's inputs already.
    pub fn build_graph(&mut self, mut body: Body<'a, '_>, graph: &'a proto::Graph) -> Result<Vec<Edge>> {
        let dense = graph.initializers.iter().map(|tensor| (tensor, false));
        for (tensor, is_sparse) in
            dense.chain(graph.sparse_initializers.iter().map(|sparse| (&sparse.values, true)))
        {
            let value = if is_sparse {
                Err(Error::new(Code::Unsupported, "sparse initializers"))
            } else {
                self.read(tensor)
            };
            let lowered = value.map_or_else(
                |fault| {
                    let lowered = refusal(format!("the initializer '{}'", tensor.name));
                    self.faults.insert(self.graph.nodes.len(), fault);
                    lowered
                },
                constant,
            );
            self.add_value(&mut body, &tensor.name, "Initializer", lowered)?;
        }
        self.build(body, &graph.nodes, graph.outputs.iter().map(|output| &output.name[..]).collect())
    }

    fn build(
        &mut self,
        mut body: Body<'a, '_>,
        nodes: &'a [proto::Node],
        wanted: Vec<&str>,
    ) -> Result<Vec<Edge>> {
        ensure!(
            body.depth <= MAX_DEPTH,
            Model,
            "graphs and functions are nested deeper than the limit of {MAX_DEPTH}"
        );
        self.seen_nodes += nodes.len();
        ensure!(
            self.seen_nodes <= MAX_NODES,
            Model,
            "the graph has more than {MAX_NODES} nodes once its functions are inlined"
        );
        if !(1..=MAX_OPSET).contains(&body.opset) {
            self.problems.insert(format!("opset {} (the last is {MAX_OPSET})", body.opset));
        }
        let mut makers = HashMap::new();
        for (number, node) in nodes.iter().enumerate() {
            for output in node.outputs.iter().filter(|output| !output.is_empty()) {
                let is_new =
                    makers.insert(&output[..], number).is_none() && !body.values.contains_key(&output[..]);
                ensure!(is_new, Model, "the value '{output}' is defined twice");
            }
        }
        let made =
            |names: &[&str]| names.iter().filter_map(|name| makers.get(name).copied()).collect::<Vec<_>>();
        let mut needed = sort(
            nodes.len(),
            made(&wanted),
            |number| Ok(made(&uses(&nodes[number]))),
            |number| node_name(&nodes[number]),
        )?;
        // The exporter's order keeps few values alive at a time.
        if needed.iter().all(|&number| made(&uses(&nodes[number])).iter().all(|&source| source < number)) {
            needed.sort_unstable();
        }
        for number in needed {
            self.lower(&mut body, &nodes[number])?;
        }
        let result = |name: &str| match body.find(name)? {
            Some(edge) => Ok(edge),
            None => bail!(Model, "the output '{name}' has no value"),
        };
        wanted.into_iter().map(result).collect()
    }

    fn lower(&mut self, body: &mut Body<'a, '_>, def: &'a proto::Node) -> Result<()> {
        let name = format!("{}{}", body.prefix, node_name(def));
        let inputs = def.inputs.iter().map(|input| body.find(input)).collect::<Result<Vec<_>>>()?;
        let resolve = |attribute: &'a proto::Attribute| match &attribute.reference[..] {
            "" => Some((&attribute.name[..], attribute)),
            reference => Some((&attribute.name[..], *body.arguments.get(reference)?)),
        };
        let attributes: Attributes = def.attributes.iter().filter_map(resolve).collect();
        let outputs = def.outputs.iter().rposition(|output| !output.is_empty()).map_or(0, |last| last + 1);
        let types = inputs.iter().map(|&edge| self.graph.dtype(edge?)).collect();
        let mut site = Site { op: &def.op, inputs: types, outputs, opset: body.opset, ..Site::default() };

        let key = [&def.domain[..], &def.op, &def.overload];
        let node = if self.functions.contains_key(&key) {
            let results = self.inline(body, key, &name, inputs, attributes)?;
            let lowered = identity().typed(results.iter().map(|&edge| self.graph.dtype(edge)));
            self.add(body, name, &def.op, results.into_iter().map(Some).collect(), lowered)?
        } else {
            for (&name, &value) in &attributes {
                site.attributes.insert(name, self.attribute(def, value)?);
            }
            self.lower_op(body, def, name, &site, inputs, &attributes)?
        };
        let types = &mut self.graph.nodes[node].types;
        // Where the types come from an op that is not supported, the count says nothing.
        site.require(types.len() >= outputs || !self.problems.is_empty(), || format!("{outputs} outputs"));
        types.resize(outputs, None);
        self.problems.extend(site.problems.take());
        for (output, name) in def.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            self.define(body, name, Edge { node, output });
        }
        Ok(())
    }

    fn lower_op(
        &mut self,
        body: &Body<'a, '_>,
        def: &proto::Node,
        name: String,
        site: &Site,
        inputs: Vec<Option<Edge>>,
        attributes: &Attributes<'a>,
    ) -> Result<usize> {
        let op = if is_standard(&def.domain) { def.op.clone() } else { format!("{}.{}", def.domain, def.op) };
        let node = match (control_op::find(&op), ops::find(&op)) {
            (Some(control), _) => self.lower_control(control, body, name, site, inputs, attributes)?,
            (_, Some(lower)) => self.add(body, name, &def.op, inputs, lower(site))?,
            _ => {
                self.problems.insert(op.clone());
                return self.add(body, name, &def.op, inputs, refusal(op));
            }
        };
        self.graph.nodes[node].role = ops::role(&op, site);
        // An attribute that nothing has looked at might change the result.
        for name in site.attributes.keys() {
            site.require(site.read.borrow().contains(*name) || name.starts_with("__"), || {
                format!("the attribute {name}")
            });
        }
        Ok(node)
    }

    fn inline(
        &mut self,
        caller: &Body,
        key: [&'a str; 3],
        name: &str,
        inputs: Vec<Option<Edge>>,
        given: Attributes<'a>,
    ) -> Result<Vec<Edge>> {
        let function = self.functions[&key];
        ensure!(!self.calls.contains(&key), Model, "the function '{}' is recursive", function.name);
        let defaults = function.defaults.iter().map(|attribute| (&attribute.name[..], attribute));
        let body = Body {
            values: function
                .inputs
                .iter()
                .map(String::as_str)
                .zip(inputs.into_iter().chain(std::iter::repeat(None)))
                .collect(),
            outer: None,
            arguments: &defaults.chain(given).collect(),
            prefix: format!("{name}/"),
            scope: caller.scope,
            opset: standard_opset(&function.opsets).unwrap_or(caller.opset),
            depth: caller.depth + 1,
        };
        self.graph.count_call()?;
        self.calls.push(key);
        let results =
            self.build(body, &function.nodes, function.outputs.iter().map(String::as_str).collect());
        self.calls.pop();
        results
    }

    fn attribute(&mut self, node: &proto::Node, value: &proto::Attribute) -> Result<Attribute> {
        Ok(match value.tensor.as_deref() {
            // These ops index their strings when they are lowered, and a tensor holds only the numbers of its own.
            Some(tensor) if node.domain == "ai.onnx.ml" && !tensor.strings.is_empty() => {
                values::texts(&tensor.strings)
            }
            Some(tensor) => self.tensor(tensor)?.map_or(Attribute::Other, Attribute::Tensor),
            None => values::attribute(value),
        })
    }

    /// The message of an `Unsupported` error is the name of a type.
    fn read(&mut self, tensor: &proto::Tensor) -> Result<Tensor> {
        let dtype = values::stored_type(tensor.dtype.into())
            .map_err(|lacking| Error::new(Code::Unsupported, lacking))?;
        let value = values::tensor(self.cx, &mut self.strings, &mut self.files, tensor, dtype);
        value.map_err(|error| error.in_op(&format!("tensor '{}'", tensor.name)))
    }

    /// `None` if its type is not supported.
    fn tensor(&mut self, tensor: &proto::Tensor) -> Result<Option<Tensor>> {
        match self.read(tensor) {
            Err(Error { code: Code::Unsupported, message }) => {
                self.problems.insert(message);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn add(
        &mut self,
        body: &Body,
        name: String,
        op: &str,
        inputs: Vec<Option<Edge>>,
        lowered: Lowered,
    ) -> Result<usize> {
        let types =
            lowered.types.unwrap_or_else(|| vec![inputs.first().and_then(|&edge| self.graph.dtype(edge?))]);
        self.graph.add(Node {
            inputs,
            class: lowered.class,
            ..Node::new(name, op, body.scope, lowered.kernel, types)
        })
    }

    /// A node without inputs, named as its one output is.
    pub fn add_value(
        &mut self,
        body: &mut Body<'a, '_>,
        name: &'a str,
        op: &str,
        lowered: Lowered,
    ) -> Result<()> {
        let node = self.add(body, format!("{}{name}", body.prefix), op, Vec::new(), lowered)?;
        self.define(body, name, Edge::first(node));
        Ok(())
    }

    fn define(&mut self, body: &mut Body<'a, '_>, name: &'a str, edge: Edge) {
        body.values.insert(name, Some(edge));
        self.graph.name_value(format!("{}{name}", body.prefix), edge, body.depth == 0);
    }
}

fn node_name(node: &proto::Node) -> &str {
    [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty()).unwrap_or(&node.op)
}
