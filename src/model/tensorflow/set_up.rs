//! Gives a model's variables and tables their values: the restore op first, and then the init op, or main op.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::build::{Builder, Mode, node_name};
use super::source::{INIT_SIGNATURE, Source};
use super::{ops, proto};
use crate::engine::Engine;
use crate::error::{Result, bail};
use crate::model::graph::{Edge, Kernel, ModelGraph, OpClass};
use crate::model::item::{Contents, Item, Resource};
use crate::model::strings::Strings;
use crate::model::{Dialect, Pause, Program, Request, Run, Signature};

/// Loading cannot be aborted, so a loop in what restores the variables gets this long.
const MAX_SET_UP_TIME: Duration = Duration::from_secs(30);
const INIT_COLLECTIONS: [&str; 2] = ["saved_model_main_op", "legacy_init_op"];

type Resources = HashSet<*const Resource>;

fn init_op(meta: &proto::MetaGraph) -> Option<&String> {
    let signature = meta.signatures.get(INIT_SIGNATURE);
    let in_signature = signature.into_iter().flat_map(|init| init.outputs.values().map(|op| &op.name));
    let in_collection =
        INIT_COLLECTIONS.iter().filter_map(|name| meta.collections.get(*name)?.nodes.names.first());
    in_signature.chain(in_collection).next()
}

fn is_empty(resource: &Resource) -> bool {
    resource.contents.lock().is_none()
}

/// The nodes that write to one of `targets`. For one inside a branch or a loop, that is the outermost of those.
fn writers(graph: &ModelGraph, targets: &Resources) -> Vec<usize> {
    let writes = |&node: &usize| {
        let Some(target) = graph.resource_of(node).filter(|_| graph.nodes[node].class == OpClass::Writer)
        else {
            return false;
        };
        // A table is filled once.
        targets.contains(&Arc::as_ptr(target))
            && !matches!(*target.contents.lock(), Some(Contents::Table { .. }))
    };
    (0..graph.nodes.len()).filter(writes).filter_map(|node| graph.enclosing(node).last()).collect()
}

/// Adds to `targets` the empty resources that their writers use, and so on.
fn add_sources(graph: &ModelGraph, targets: &mut Resources) {
    let mut seen = HashSet::new();
    loop {
        let (mut pending, count) = (writers(graph, targets), targets.len());
        while let Some(node) = pending.pop() {
            if !seen.insert(node) {
                continue;
            }
            pending.extend(graph.dependencies(node).map(|edge| edge.node));
            if let Kernel::Constant(Item::Resource(resource)) = &graph.nodes[node].kernel {
                targets.extend(is_empty(resource).then_some(Arc::as_ptr(resource)));
            }
        }
        if targets.len() == count {
            return;
        }
    }
}

impl Source<'_> {
    /// Only what `needed` depends on is run. A variable that another signature has set up is left as it is.
    pub(super) fn set_up(
        &self,
        engine: &Engine,
        meta: &proto::MetaGraph,
        mut strings: Strings,
        needed: &[Arc<Resource>],
    ) -> Result<Strings> {
        let mut targets: Resources =
            needed.iter().filter(|resource| is_empty(resource)).map(Arc::as_ptr).collect();
        if targets.is_empty() {
            return Ok(strings);
        }
        let init = init_op(meta).map(|op| self.graph_of(engine, &mut strings, op)).transpose()?;
        init.iter().for_each(|init| add_sources(init, &mut targets));
        if !meta.saver.restore_op.is_empty() {
            let mut restore = self.graph_of(engine, &mut strings, &meta.saver.restore_op)?;
            restore.nodes.iter_mut().for_each(|node| node.after.clear());
            strings = run_writers(engine, restore, strings, &targets)?;
        }
        if let Some(init) = init {
            strings = run_writers(engine, init, strings, &targets)?;
        }
        match needed.iter().find(|resource| is_empty(resource)) {
            Some(empty) => bail!(Model, "the model gives no value to the variable or table '{}'", empty.name),
            None => Ok(strings),
        }
    }

    fn graph_of(&self, engine: &Engine, strings: &mut Strings, op: &str) -> Result<ModelGraph> {
        let mut builder = Builder::new(engine, self, strings, Mode::SettingUp);
        builder.build_root(&[&format!("^{}", node_name(op))], &[])?;
        let mut graph = builder.graph;
        // A node that is not supported fails only if it runs, so it has whichever outputs are asked of it.
        let used: Vec<_> = (0..graph.nodes.len()).flat_map(|node| graph.dependencies(node)).collect();
        for edge in used.into_iter().filter(|edge| edge.output < ops::MAX_OUTPUTS) {
            let types = &mut graph.nodes[edge.node].types;
            types.resize(types.len().max(edge.output + 1), None);
        }
        Ok(graph)
    }
}

fn run_writers(engine: &Engine, graph: ModelGraph, strings: Strings, targets: &Resources) -> Result<Strings> {
    let fetches = writers(&graph, targets).into_iter().map(Edge::done).collect();
    let program = Program::new(graph, Signature::default(), Dialect::Exact, Arc::new(strings))?;
    let mut run = Run::start(&program, engine.guest(None), &Request { fetches, ..Request::default() }, 0)?;
    match run.advance(Some(Instant::now() + MAX_SET_UP_TIME))? {
        Pause::Done(_) => Ok(run.strings),
        _ => bail!(Model, "the op that sets up the variables still loops after {MAX_SET_UP_TIME:?}"),
    }
}
