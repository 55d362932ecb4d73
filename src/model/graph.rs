//! A model as both formats are lowered to: one flat list of nodes, in a tree of scopes.
//!
//! Functions are inlined. A branch or a loop body is a scope, which its owner runs as often as it likes, and
//! whose nodes may use any value of the scopes around it.

use std::collections::HashMap;
use std::sync::Arc;

use super::call::Call;
use super::common::quantized::{QuantizedGather, QuantizedLayer, Spread};
use super::item::{Item, Resource};
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Shape};

/// Counted after inlining, where a few functions that call each other twice could make billions.
pub const MAX_NODES: usize = 500_000;
/// Such functions pass this much sooner, and real exports make a few thousand calls at most.
const MAX_CALLS: usize = 20_000;
/// Names grow with every level of inlining.
const MAX_NAME_BYTES: usize = 256 << 20;
pub const ROOT: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub node: usize,
    pub output: usize,
}

impl Edge {
    const DONE: usize = usize::MAX;

    pub fn first(node: usize) -> Self {
        Self { node, output: 0 }
    }

    /// Carries no value, and only waits for the node.
    pub fn done(node: usize) -> Self {
        Self { node, output: Self::DONE }
    }
}

/// Submits the ops that a node stands for, given its inputs' shapes. A run that replays them does not call it.
pub type Translation = dyn Fn(&mut Call) -> Result<Vec<Item>> + Send + Sync;

/// Decides what a branch or a loop does next. It gets the node's inputs, and then the results of each scope.
pub type Controller = Box<dyn FnMut(&mut Call) -> Result<Next> + Send>;

pub enum Next {
    /// Runs one of the node's scopes, with these parameters.
    Enter(usize, Vec<Item>),
    Finish(Vec<Item>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// With constant inputs, it is run once.
    Pure,
    /// It reads or changes state, or checks something.
    Effect,
    /// Its outputs are dead unless its second input chooses them.
    Switch,
    /// It runs on dead inputs too.
    Merge,
}

/// What a pass over the graph may need to know of a node's op.
#[derive(Clone, Copy, PartialEq)]
pub enum OpClass {
    Other,
    /// Its output is its input.
    Identity,
    /// It gives its input's shape.
    Shape,
    /// It reads its second input only to check that it is in range, until it runs.
    Indexing,
    /// It extends a decoder's cache, and so has new shapes at each run, while the nodes around it keep theirs.
    Growing,
    /// A TensorFlow 1 variable, which reads the handle that is its input.
    Variable,
    /// It may change the variable or table that is its first input.
    Writer,
}

/// The part that a node can play in [`super::shortcuts`].
#[derive(Clone)]
pub enum Role {
    /// The inputs of these two are the values, the scales and the zero points.
    Quantize(Spread),
    Dequantize(Spread),
    /// It casts float16 to float32.
    Widen,
    /// Without an order, it reverses the axes.
    Transpose(Option<Shape>),
    /// Its outputs are some elements of its first input, whatever their type.
    Pick,
    Gather(Arc<QuantizedGather>),
    /// Its output is all the elements of its inputs.
    Join,
    Layer(LayerRole),
}

/// A convolution, a product or a sum. Its inputs are the two sides, and maybe a bias.
#[derive(Clone)]
pub struct LayerRole {
    pub translate: Arc<QuantizedLayer>,
    /// Whether it can use quantised weights with floats.
    pub takes_floats: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// Runs one of its scopes, once.
    Branch,
    Loop,
}

#[derive(Clone)]
pub enum Kernel {
    Input,
    Constant(Item),
    /// One of the values that its scope is entered with.
    Parameter(usize),
    Op(Kind, Arc<Translation>),
    Control(Flow, Arc<dyn Fn() -> Controller + Send + Sync>),
}

#[derive(Clone)]
pub struct Node {
    pub name: String,
    /// As the file names it, for messages and for users to select by.
    pub op: String,
    pub class: OpClass,
    pub role: Option<Role>,
    pub scope: usize,
    pub inputs: Vec<Option<Edge>>,
    /// What it waits for besides its inputs, and dies with.
    pub after: Vec<Edge>,
    /// One for each output, which is cast to it. `None` if that is no tensor.
    pub types: Vec<Option<DType>>,
    pub kernel: Kernel,
    /// The scopes that it owns.
    pub scopes: Vec<usize>,
    /// The numbers of the inputs that its scopes read straight from outside, because a loop never changes them.
    pub invariants: Vec<usize>,
}

impl Node {
    pub fn new(name: String, op: &str, scope: usize, kernel: Kernel, types: Vec<Option<DType>>) -> Self {
        Self {
            name,
            op: op.into(),
            class: OpClass::Other,
            role: None,
            scope,
            inputs: Vec::new(),
            after: Vec::new(),
            types,
            kernel,
            scopes: Vec::new(),
            invariants: Vec::new(),
        }
    }

    pub fn is(&self, wanted: Kind) -> bool {
        matches!(self.kernel, Kernel::Op(kind, _) if kind == wanted)
    }

    pub fn edges(&self) -> impl Iterator<Item = Edge> {
        self.inputs.iter().flatten().chain(&self.after).copied()
    }

    pub fn describe(&self) -> String {
        format!("node '{}' ({})", self.name, self.op)
    }
}

#[derive(Clone, Default)]
pub struct Scope {
    pub owner: Option<usize>,
    pub results: Vec<Edge>,
    /// What must run even if no result needs it.
    pub after: Vec<Edge>,
}

#[derive(Clone)]
pub struct ModelGraph {
    pub nodes: Vec<Node>,
    pub scopes: Vec<Scope>,
    node_names: HashMap<String, usize>,
    /// ONNX names values as well as nodes.
    value_names: HashMap<String, Edge>,
    edge_names: HashMap<Edge, String>,
    name_bytes: usize,
    calls: usize,
}

impl Default for ModelGraph {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            scopes: vec![Scope::default()],
            node_names: HashMap::new(),
            value_names: HashMap::new(),
            edge_names: HashMap::new(),
            name_bytes: 0,
            calls: 0,
        }
    }
}

impl ModelGraph {
    /// A name that is taken gets a suffix.
    pub fn add(&mut self, mut node: Node) -> Result<usize> {
        let number = self.nodes.len();
        ensure!(
            number < MAX_NODES,
            Model,
            "the graph has more than {MAX_NODES} nodes once its functions are inlined"
        );
        self.name_bytes += node.name.len() * node.types.len().max(1);
        ensure!(
            self.name_bytes <= MAX_NAME_BYTES,
            Model,
            "the names of the nodes pass the limit of {MAX_NAME_BYTES} bytes"
        );
        if self.node_names.contains_key(&node.name) {
            node.name = format!("{}#{number}", node.name);
        }
        self.node_names.insert(node.name.clone(), number);
        self.nodes.push(node);
        Ok(number)
    }

    pub fn count_call(&mut self) -> Result<()> {
        self.calls += 1;
        ensure!(
            self.calls <= MAX_CALLS,
            Model,
            "the graph's nodes make more than {MAX_CALLS} calls once its functions are inlined"
        );
        Ok(())
    }

    /// Branches may reuse a name. Then the main graph's value keeps it, or else the first.
    pub fn name_value(&mut self, name: String, edge: Edge, is_main: bool) {
        if is_main || !self.value_names.contains_key(&name) {
            if let Some(displaced) = self.value_names.insert(name.clone(), edge) {
                self.edge_names.remove(&displaced);
            }
            self.edge_names.insert(edge, name);
        }
    }

    pub fn add_scope(&mut self, owner: usize) -> usize {
        self.nodes[owner].scopes.push(self.scopes.len());
        self.scopes.push(Scope { owner: Some(owner), ..Scope::default() });
        self.scopes.len() - 1
    }

    pub fn dtype(&self, edge: Edge) -> Option<DType> {
        *self.nodes[edge.node].types.get(edge.output)?
    }

    /// The resource that a node's first input is, if that is known before the run.
    pub fn resource_of(&self, node: usize) -> Option<&Arc<Resource>> {
        let source = |node: &Node| Some(&self.nodes[(*node.inputs.first()?)?.node]);
        let mut node = source(&self.nodes[node])?;
        while matches!(node.class, OpClass::Identity | OpClass::Variable) {
            node = source(node)?;
        }
        let Kernel::Constant(Item::Resource(resource)) = &node.kernel else { return None };
        Some(resource)
    }

    /// The node, then the owner of its scope, and so on.
    pub fn enclosing(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.scopes[self.nodes[node].scope].owner)
    }

    /// The scope, and those around it.
    pub fn visible_scopes(&self, scope: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(scope), |&scope| Some(self.nodes[self.scopes[scope].owner?].scope))
    }

    pub fn find_node(&self, name: &str) -> Option<usize> {
        self.node_names.get(name).copied().or_else(|| Some(self.value_names.get(name)?.node))
    }

    /// A value's name, a node's name, or `node:output`.
    pub fn find_edge(&self, name: &str) -> Result<Edge> {
        let numbered = || {
            let (node, output) = name.rsplit_once(':')?;
            Some(Edge { node: *self.node_names.get(node)?, output: output.parse().ok()? })
        };
        let named = self.value_names.get(name).copied().or_else(|| self.find_node(name).map(Edge::first));
        match named.or_else(numbered).filter(|edge| edge.output < self.nodes[edge.node].types.len()) {
            Some(edge) => Ok(edge),
            None => bail!(InvalidArgument, "the model has no value named '{name}'"),
        }
    }

    pub fn edge_name(&self, edge: Edge) -> String {
        match (self.edge_names.get(&edge), &self.nodes[edge.node].name, edge.output) {
            (Some(name), ..) | (None, name, 0) => name.clone(),
            (None, name, output) => format!("{name}:{output}"),
        }
    }

    /// What must run before a node can finish.
    pub fn dependencies(&self, node: usize) -> impl Iterator<Item = Edge> {
        let scopes = self.nodes[node].scopes.iter().map(|&scope| &self.scopes[scope]);
        self.nodes[node]
            .edges()
            .chain(scopes.flat_map(|scope| scope.results.iter().chain(&scope.after)).copied())
    }

    /// Checks that every edge leads to an output that exists and is in scope, and gives all nodes in an order
    /// in which they could run.
    pub fn check(&self) -> Result<Vec<usize>> {
        let of_nodes =
            self.nodes.iter().flat_map(|node| node.edges().map(move |edge| (node, node.scope, edge)));
        let of_scopes = self.scopes.iter().enumerate().flat_map(|(number, scope)| {
            let owner = scope.owner.map(|owner| &self.nodes[owner]);
            scope.results.iter().chain(&scope.after).filter_map(move |&edge| Some((owner?, number, edge)))
        });
        for (user, scope, edge) in of_nodes.chain(of_scopes) {
            let source = &self.nodes[edge.node];
            let exists = edge.output < source.types.len() || edge.output == Edge::DONE;
            ensure!(
                exists,
                Model,
                "{} uses output {} of {}, which has none such",
                user.describe(),
                edge.output,
                source.describe()
            );
            ensure!(
                self.visible_scopes(scope).any(|visible| visible == source.scope),
                Model,
                "{} is inside a branch or a loop, and {} is outside that scope",
                source.describe(),
                user.describe()
            );
        }
        let mut members = vec![Vec::new(); self.scopes.len()];
        self.nodes.iter().enumerate().for_each(|(number, node)| members[node.scope].push(number));
        let needs = |node: usize| {
            let inner = self.nodes[node].scopes.iter().flat_map(|&scope| &members[scope]).copied();
            Ok(self.dependencies(node).map(|edge| edge.node).chain(inner).collect())
        };
        sort(self.nodes.len(), members[ROOT].clone(), needs, |node| &self.nodes[node].name)
    }
}

/// The nodes that the roots need, each after those that it needs. A chain of any length fits the stack.
pub fn sort<'a>(
    count: usize,
    roots: Vec<usize>,
    mut needs: impl FnMut(usize) -> Result<Vec<usize>>,
    name: impl Fn(usize) -> &'a str,
) -> Result<Vec<usize>> {
    let (mut is_open, mut is_sorted, mut order) = (vec![false; count], vec![false; count], Vec::new());
    let mut stack = vec![(None, roots.into_iter())];
    while let Some((node, pending)) = stack.last_mut() {
        if let Some(next) = pending.find(|&next| !is_sorted[next]) {
            ensure!(!is_open[next], Model, "the graph has a cycle through node '{}'", name(next));
            is_open[next] = true;
            stack.push((Some(next), needs(next)?.into_iter()));
        } else {
            node.iter().for_each(|&node| is_sorted[node] = true);
            order.extend(*node);
            stack.pop();
        }
    }
    Ok(order)
}
