//! Redirecting an edge.

use std::collections::BTreeSet;

use super::graph::{Edge, Kind, ModelGraph, OpClass};
use crate::error::{Code, Error, Result, bail, ensure};
use crate::tensor::DType;

/// The switches that a value is behind, each as the node and output of its predicate, and the side taken.
type Guards = BTreeSet<[usize; 3]>;

/// A copy of the graph in which input number `index` of a node comes from `source`.
pub fn rewire(graph: &ModelGraph, name: &str, index: usize, source_name: &str) -> Result<ModelGraph> {
    let Some(number) = graph.find_node(name) else {
        bail!(InvalidArgument, "the model has no node named '{name}'")
    };
    let (node, source) = (&graph.nodes[number], graph.find_edge(source_name)?);
    let Some(&Some(old)) = node.inputs.get(index) else {
        bail!(InvalidArgument, "{} has no input {index}", node.describe());
    };
    let describe = |dtype: Option<DType>| dtype.map_or("not a tensor".into(), |dtype| dtype.to_string());
    let [wanted, given] = [old, source].map(|edge| describe(graph.dtype(edge)));
    ensure!(
        wanted == given,
        DType,
        "input {index} of {} is {wanted}, and '{source_name}' is {given}",
        node.describe()
    );

    let mut edited = graph.clone();
    edited.nodes[number].inputs[index] = Some(source);
    if node.invariants.contains(&index) {
        let is_shared =
            node.invariants.iter().any(|&other| other != index && node.inputs[other] == Some(old));
        let is_read_inside = redirect_inside(&mut edited, number, old, source);
        ensure!(
            !(is_shared && is_read_inside),
            InvalidArgument,
            "several inputs of {} are '{}'; edit the nodes inside that read it",
            node.describe(),
            graph.edge_name(old)
        );
    }
    let all = guards(graph)?;
    let [before, after] = [old, source].map(|edge| edge_guards(graph, &all, edge));
    if !before.is_subset(&after) {
        // Without its old input, the node would run whichever way the switches go.
        edited.nodes[number].after.push(old);
    }
    edited.check().map_err(|error| Error::new(Code::InvalidArgument, format!("with this edit, {error}")))?;
    let fits = if node.is(Kind::Merge) { after == before } else { after.is_subset(&all[number]) };
    ensure!(
        fits,
        InvalidArgument,
        "'{source_name}' and input {index} of {} are not in the scope of one branch",
        node.describe()
    );
    Ok(edited)
}

/// Redirects what reads `old` in a node's scopes. Gives whether anything does.
fn redirect_inside(graph: &mut ModelGraph, owner: usize, old: Edge, new: Edge) -> bool {
    let is_inside =
        |scope: usize| graph.visible_scopes(scope).any(|scope| graph.scopes[scope].owner == Some(owner));
    let inside: Vec<_> = (0..graph.scopes.len()).map(is_inside).collect();
    let inputs = graph
        .nodes
        .iter_mut()
        .filter(|node| inside[node.scope])
        .flat_map(|node| node.inputs.iter_mut().flatten());
    let results = graph
        .scopes
        .iter_mut()
        .zip(&inside)
        .filter(|(_, inside)| **inside)
        .flat_map(|(scope, _)| &mut scope.results);
    let mut is_read = false;
    for edge in inputs.chain(results).filter(|edge| **edge == old) {
        (*edge, is_read) = (new, true);
    }
    is_read
}

/// For each node, the switches that must go its way for it to run. TensorFlow 1's branches have no other scope.
pub fn guards(graph: &ModelGraph) -> Result<Vec<Guards>> {
    let mut all = vec![Guards::new(); graph.nodes.len()];
    for number in graph.check()? {
        let node = &graph.nodes[number];
        let each = node.edges().map(|edge| edge_guards(graph, &all, edge));
        let combined =
            if node.is(Kind::Merge) { each.reduce(|a, b| &a & &b) } else { each.reduce(|a, b| &a | &b) };
        all[number] = combined.unwrap_or_default();
    }
    Ok(all)
}

fn edge_guards(graph: &ModelGraph, all: &[Guards], edge: Edge) -> Guards {
    let (node, mut guards) = (&graph.nodes[edge.node], all[edge.node].clone());
    if let (true, Some(&Some(mut predicate)), 0 | 1) =
        (node.is(Kind::Switch), node.inputs.get(1), edge.output)
    {
        while let (OpClass::Identity, &[Some(inner)]) =
            (graph.nodes[predicate.node].class, &graph.nodes[predicate.node].inputs[..])
        {
            predicate = inner;
        }
        guards.insert([predicate.node, predicate.output, edge.output]);
    }
    guards
}
