//! Lets nodes read quantised and float16 tensors as they are, past the nodes that would make floats of them.
//!
//! A quantised model is often written as a float one, with a dequantising node before each layer and a quantising
//! one after it. Those stay in the graph, and run only if something else still reads them. A node that is fed or
//! hooked is never passed over, so this is done for each request, on a copy of the graph with the same numbers.

use std::collections::HashMap;
use std::sync::Arc;

use super::call::Call;
use super::common::quantized::{
    Operand, Operands, Quantized, QuantizedGather, QuantizedLayer, Scaling, Spread,
};
use super::graph::{Edge, Kernel, Kind, ModelGraph, Node, Role, Translation};
use super::item::Item;
use super::schedule::Request;
use crate::error::Result;
use crate::tensor::{DType, Shape};

/// `None` if there are none to take.
pub fn take(graph: &ModelGraph, request: &Request) -> Option<ModelGraph> {
    let converts = |node: &Node| matches!(node.role, Some(Role::Dequantize(_) | Role::Widen));
    if !graph.nodes.iter().any(converts) {
        return None;
    }
    let (finder, mut shortened) = (Finder::new(graph, request), graph.clone());
    for (node, copy) in graph.nodes.iter().zip(&mut shortened.nodes) {
        let shortcut = match &node.role {
            Some(Role::Layer(_)) => finder.layer(node, None).or_else(|| finder.halves(node, 1)),
            Some(Role::Pick) => finder.pick(node).or_else(|| finder.halves(node, 0)),
            Some(Role::Gather(gather)) => {
                finder.gather(node, gather.clone()).or_else(|| finder.halves(node, 0))
            }
            Some(Role::Quantize(spread)) => finder.quantized_result(node, *spread),
            _ => None,
        };
        if let Some(shortcut) = shortcut {
            *copy = Node { types: node.types.clone(), ..shortcut };
        }
    }
    Some(shortened)
}

#[derive(Clone)]
enum Transposition {
    None,
    Reversed,
    Given(Shape),
}

impl Transposition {
    fn axes(&self, rank: usize) -> Shape {
        match self {
            Self::None => (0..rank).collect(),
            Self::Reversed => (0..rank).rev().collect(),
            Self::Given(axes) => axes.clone(),
        }
    }
}

/// A dequantising node, and maybe a transposition after it.
#[derive(Clone)]
struct Source {
    /// The values, the scales and the zero points.
    inputs: [Option<Edge>; 3],
    spread: Spread,
    transposition: Transposition,
    description: String,
}

impl Source {
    /// Its inputs are the call's from number `first` on.
    fn read(&self, c: &Call, first: usize) -> Result<Quantized> {
        let quantized = Quantized::of_conversion(c, first, self.spread)
            .map_err(|error| error.in_op(&self.description))?;
        match self.transposition {
            Transposition::None => Ok(quantized),
            _ => quantized.transposed(c.cx, &self.transposition.axes(quantized.values.rank())),
        }
    }
}

struct Finder<'a> {
    graph: &'a ModelGraph,
    /// For each node, whether it is neither fed nor hooked.
    is_passable: Vec<bool>,
    is_constant: Vec<bool>,
    readers: HashMap<Edge, usize>,
}

impl<'a> Finder<'a> {
    fn new(graph: &'a ModelGraph, request: &Request) -> Self {
        let mut is_passable: Vec<_> = graph.nodes.iter().map(|node| node.after.is_empty()).collect();
        for node in request.feeds.iter().map(|edge| edge.node).chain(request.hooks.iter().copied()) {
            is_passable[node] = false;
        }
        let mut is_constant = vec![false; graph.nodes.len()];
        for (number, node) in graph.nodes.iter().enumerate() {
            let is_folded = node.is(Kind::Pure) && node.edges().all(|edge| is_constant[edge.node]);
            is_constant[number] =
                is_passable[number] && (is_folded || matches!(node.kernel, Kernel::Constant(_)));
        }
        let mut readers = HashMap::new();
        let read = (0..graph.nodes.len()).flat_map(|node| graph.dependencies(node));
        read.chain(request.fetches.iter().copied()).for_each(|edge| *readers.entry(edge).or_default() += 1);
        Self { graph, is_passable, is_constant, readers }
    }

    /// The node that gives an input, if it may be passed over.
    fn before(&self, node: &Node, input: usize) -> Option<&'a Node> {
        let number = input_of(node, input)?.node;
        self.is_passable[number].then(|| &self.graph.nodes[number])
    }

    /// [`Self::before`], or the node before that if it only transposes.
    fn past_transposition(&self, node: &Node, input: usize) -> Option<(&'a Node, Transposition)> {
        let before = self.before(node, input)?;
        let Some(Role::Transpose(axes)) = &before.role else { return Some((before, Transposition::None)) };
        Some((self.before(before, 0)?, axes.clone().map_or(Transposition::Reversed, Transposition::Given)))
    }

    fn source(&self, node: &Node, input: usize) -> Option<Source> {
        let (before, transposition) = self.past_transposition(node, input)?;
        let Some(Role::Dequantize(spread)) = before.role else { return None };
        let inputs = [0, 1, 2].map(|input| input_of(before, input));
        Some(Source { inputs, spread, transposition, description: before.describe() })
    }

    fn dtype(&self, source: &Source) -> Option<DType> {
        self.graph.dtype(source.inputs[0]?)
    }

    fn has_bytes(&self, source: &Source) -> bool {
        matches!(self.dtype(source), Some(DType::U8 | DType::I8))
    }

    /// Whether the value is known to be one positive float.
    fn is_one_scale(&self, edge: Option<Edge>) -> bool {
        let constant =
            edge.filter(|edge| self.is_passable[edge.node]).map(|edge| &self.graph.nodes[edge.node].kernel);
        let Some(Kernel::Constant(Item::Tensor(scale))) = constant else { return false };
        let buffer = scale.stored().value().buffer_at_hand().filter(|buffer| buffer.dtype() == DType::F32);
        buffer.is_some_and(|buffer| matches!(buffer.of::<f32>(), &[scale] if scale > 0.0))
    }

    /// Float16 weights are widened by the kernel that reads them.
    fn halves(&self, node: &Node, input: usize) -> Option<Node> {
        let (cast, transposition) = self.past_transposition(node, input)?;
        let weights = input_of(cast, 0).filter(|edge| self.is_constant[edge.node])?;
        let (Some(Role::Widen), Some(own)) = (&cast.role, translation(node)) else { return None };
        let mut inputs = node.inputs.clone();
        inputs[input] = Some(weights);
        Some(replaced(node, inputs, move |c| {
            let weights = c.view(input)?;
            c.args[input] = weights.transposed(&transposition.axes(weights.rank()))?.into();
            own(c)
        }))
    }

    fn gather(&self, node: &Node, gather: Arc<QuantizedGather>) -> Option<Node> {
        let source = self.source(node, 0)?;
        let inputs = source.inputs.into_iter().chain([input_of(node, 1)]).collect();
        Some(replaced(node, inputs, move |c| {
            Ok(vec![gather(c.cx, &source.read(c, 0)?, &c.tensor(3)?)?.into()])
        }))
    }

    /// Picks from the bytes, and dequantises only what it has picked.
    fn pick(&self, node: &Node) -> Option<Node> {
        let source =
            self.source(node, 0).filter(|source| matches!(source.transposition, Transposition::None))?;
        if !self.has_bytes(&source) || !self.is_one_scale(source.inputs[1]) {
            return None;
        }
        let (pick, own) = (translation(node)?, node.inputs.len());
        let inputs = node.inputs[1..].iter().copied().chain(source.inputs).collect();
        Some(replaced(node, inputs, move |c| {
            let Quantized { values, scaling } = source.read(c, own - 1)?;
            c.args.truncate(own - 1);
            c.args.insert(0, values.into());
            let parts = pick(c)?;
            c.args = parts;
            c.all_views()?.into_iter().map(|part| Ok(scaling.dequantize(c.cx, part)?.into())).collect()
        }))
    }

    /// The quantising node does the work of the one before it, if nothing else reads that.
    fn quantized_result(&self, node: &Node, spread: Spread) -> Option<Node> {
        let before = self.before(node, 0).filter(|before| before.scope == node.scope)?;
        let inputs = [input_of(node, 1), input_of(node, 2)];
        if self.readers[&input_of(node, 0)?] > 1 || spread.block > 0 || !self.is_one_scale(inputs[0]) {
            return None;
        }
        let target = Target { inputs, dtype: (*node.types.first()?)?, description: node.describe() };
        match before.role {
            Some(Role::Layer(_)) => self.layer(before, Some(target)),
            Some(Role::Join) if target.dtype.size() == 1 => self.join(before, target),
            _ => None,
        }
    }

    /// Takes each part to the target's scale, and joins the bytes.
    fn join(&self, node: &Node, target: Target) -> Option<Node> {
        let (join, count) = (translation(node)?, node.inputs.len());
        let sources: Vec<_> = (0..count).map(|input| self.source(node, input)).collect();
        Some(replaced(node, inputs_through(node, &sources, Some(&target)), move |c| {
            let scaling = target.read(c, 3 * count)?;
            let part = |input: usize| scaling.quantize(c.cx, &operand(c, &sources, input)?.floats(c.cx)?);
            c.args = (0..count).map(|input| part(input).map(Item::from)).collect::<Result<_>>()?;
            join(c)
        }))
    }

    /// Either both sides are bytes, or the right one is quantised weights and the left stays floats.
    fn layer(&self, node: &Node, target: Option<Target>) -> Option<Node> {
        let Some(Role::Layer(layer)) = &node.role else { return None };
        let right =
            self.source(node, 1).filter(|right| self.dtype(right).is_some_and(|dtype| dtype.size() == 1))?;
        let is_plain = |source: &Source| self.has_bytes(source) && source.spread.block == 0;
        let left = self.source(node, 0).filter(|left| is_plain(left) && is_plain(&right));
        let is_weights = layer.takes_floats && self.is_constant[right.inputs[0]?.node];
        if left.is_none() && !is_weights {
            return None;
        }
        let sources = [left, Some(right), self.source(node, 2)];
        let inputs = inputs_through(node, &sources, target.as_ref());
        let (on_integers, on_floats) = (layer.translate.clone(), translation(node)?);
        Some(replaced(node, inputs, move |c| {
            let operands = operands(c, &sources, target.as_ref())?;
            run_layer(c, operands, &*on_integers, &*on_floats)
        }))
    }
}

/// A quantising node with one scale.
struct Target {
    inputs: [Option<Edge>; 2],
    dtype: DType,
    description: String,
}

impl Target {
    fn read(&self, c: &Call, first: usize) -> Result<Scaling> {
        Scaling::single(c, first, self.dtype).map_err(|error| error.in_op(&self.description))
    }
}

fn input_of(node: &Node, input: usize) -> Option<Edge> {
    *node.inputs.get(input)?
}

fn translation(node: &Node) -> Option<Arc<Translation>> {
    let Kernel::Op(Kind::Pure, translate) = &node.kernel else { return None };
    Some(translate.clone())
}

fn replaced(
    node: &Node,
    inputs: Vec<Option<Edge>>,
    translate: impl Fn(&mut Call) -> Result<Vec<Item>> + Send + Sync + 'static,
) -> Node {
    Node { inputs, kernel: Kernel::Op(Kind::Pure, Arc::new(translate)), ..node.clone() }
}

/// Three inputs for each of the node's own, and then the target's.
fn inputs_through(node: &Node, sources: &[Option<Source>], target: Option<&Target>) -> Vec<Option<Edge>> {
    let mut inputs = Vec::new();
    for (input, source) in sources.iter().enumerate() {
        inputs.extend(source.as_ref().map_or([input_of(node, input), None, None], |source| source.inputs));
    }
    inputs.extend(target.iter().flat_map(|target| target.inputs));
    inputs
}

/// What the node's own input with this number was, in a call on [`inputs_through`].
fn operand(c: &Call, sources: &[Option<Source>], input: usize) -> Result<Operand> {
    match &sources[input] {
        Some(source) => source.read(c, 3 * input).map(Operand::Quantized),
        None => c.view(3 * input).cloned().map(Operand::Float),
    }
}

fn operands(c: &Call, sources: &[Option<Source>; 3], target: Option<&Target>) -> Result<Operands> {
    Ok(Operands {
        left: operand(c, sources, 0)?,
        right: sources[1].as_ref().expect("a quantised right side").read(c, 3)?,
        bias: c.optional(6, |c, _| operand(c, sources, 2))?,
        target: target.map(|target| target.read(c, 9)).transpose()?,
    })
}

fn run_layer(
    c: &mut Call,
    operands: Operands,
    on_integers: &QuantizedLayer,
    on_floats: &Translation,
) -> Result<Vec<Item>> {
    if let Some(result) = on_integers(c.cx, &operands)? {
        return Ok(vec![result.into()]);
    }
    let Operands { left, right, bias, target } = operands;
    let inputs = [left, Operand::Quantized(right)].into_iter().chain(bias);
    c.args = inputs.map(|input| Ok(input.floats(c.cx)?.into())).collect::<Result<_>>()?;
    let results = on_floats(c)?;
    let Some(target) = target else { return Ok(results) };
    c.args = results;
    Ok(vec![target.quantize(c.cx, c.view(0)?)?.into()])
}
