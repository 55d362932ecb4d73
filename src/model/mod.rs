//! SavedModels and ONNX models. Each format is parsed and lowered to one kind of graph, which one runner walks,
//! submitting the same ops that TF.js does.

mod call;
mod common;
mod edit;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod graph;
mod item;
mod lowering;
pub mod onnx;
mod plan;
mod run;
mod strings;
pub mod tensorflow;
mod view;
mod wire;

use std::sync::Arc;
use std::time::Duration;

pub use files::{Folder, ModelFile};
use graph::Kind;
pub use graph::{Edge, ModelGraph, Node};
use parking_lot::Mutex;
use plan::Plan;
pub use plan::Request;
pub use run::{Pause, Run};
use strings::Strings;

use crate::engine::Engine;
use crate::error::{Result, ensure};
use crate::tensor::DType;

/// Each plan holds its folded constants.
const MAX_PLANS: usize = 4;
/// Loading cannot be aborted, so a loop in what restores the variables gets this long.
const MAX_SET_UP_TIME: Duration = Duration::from_secs(if cfg!(any(test, fuzzing)) { 1 } else { 30 });

/// Which dtypes the caller has.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// All of them.
    Exact,
    /// TF.js's, and int64.
    Tfjs,
}

impl Dialect {
    /// The dtype as which the caller gets a value.
    fn carrier(self, dtype: DType) -> DType {
        match (self, dtype) {
            (Self::Tfjs, DType::I8 | DType::I16 | DType::U16) => DType::I32,
            (Self::Tfjs, DType::U32 | DType::U64) => DType::I64,
            (Self::Tfjs, DType::F16 | DType::F64) => DType::F32,
            _ => dtype,
        }
    }

    fn admits(self, given: DType, wanted: DType) -> bool {
        let is_int = |dtype: DType| dtype.is_integer() && dtype != DType::Bool;
        let converts = (is_int(given) && is_int(wanted)) || (given, wanted) == (DType::F32, DType::U8);
        given == self.carrier(wanted) || (self == Self::Tfjs && converts)
    }
}

/// An input or an output, as the file declares it.
#[derive(Clone)]
pub struct Port {
    pub key: String,
    /// The value in the graph.
    pub name: String,
    /// In the format's own numbering.
    pub type_number: i32,
    /// `None` if even the rank is unknown. An unknown size is -1, and may have a name.
    pub shape: Option<Vec<(i64, String)>>,
}

#[derive(Clone, Default)]
pub struct Signature {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// A loaded model. It never changes: an edit makes another, and runs in progress keep this one.
pub struct Program {
    pub graph: ModelGraph,
    pub signature: Signature,
    dialect: Dialect,
    strings: Arc<Strings>,
    has_switches: bool,
    /// Most recently used last.
    plans: Mutex<Vec<Arc<Plan>>>,
}

impl Program {
    fn new(
        graph: ModelGraph,
        signature: Signature,
        dialect: Dialect,
        strings: Arc<Strings>,
    ) -> Result<Arc<Self>> {
        graph.check()?;
        let has_switches = graph.nodes.iter().any(|node| node.is(Kind::Switch));
        Ok(Arc::new(Self { graph, signature, dialect, strings, has_switches, plans: Mutex::default() }))
    }

    /// `hooks` are nodes, as [`Self::select`] gives them.
    pub fn request(&self, feeds: &[String], fetches: &[String], mut hooks: Vec<usize>) -> Result<Request> {
        let edges =
            |names: &[String]| names.iter().map(|name| self.graph.find_edge(name)).collect::<Result<_>>();
        hooks.sort_unstable();
        hooks.dedup();
        Ok(Request { feeds: edges(feeds)?, fetches: edges(fetches)?, hooks })
    }

    /// The nodes that have this name or this op.
    pub fn select(&self, name_or_op: &str) -> Result<Vec<usize>> {
        let (named, nodes) = (self.graph.find_node(name_or_op), &self.graph.nodes);
        let selected: Vec<_> =
            (0..nodes.len()).filter(|&node| Some(node) == named || nodes[node].op == name_or_op).collect();
        ensure!(
            !selected.is_empty(),
            InvalidArgument,
            "the model has no node or op type named '{name_or_op}'"
        );
        Ok(selected)
    }

    /// The request for the signature's outputs from its inputs.
    pub fn whole_request(&self) -> Result<Request> {
        let names = |ports: &[Port]| ports.iter().map(|port| port.name.clone()).collect::<Vec<_>>();
        self.request(&names(&self.signature.inputs), &names(&self.signature.outputs), Vec::new())
    }

    /// Begins a run on a guest engine, and folds constants unless it has for this request before.
    pub fn start(self: &Arc<Self>, engine: Engine, request: &Request, max_image_pixels: u64) -> Result<Run> {
        let known = self.plans.lock().iter().find(|plan| plan.request == *request).cloned();
        // On a queue of its own, so that an abort cannot leave a half-folded plan to later runs.
        let plan = known.map_or_else(
            || Plan::new(&engine.guest(None), self, request, max_image_pixels).map(Arc::new),
            Ok,
        )?;
        let mut plans = self.plans.lock();
        plans.retain(|plan| plan.request != *request);
        plans.push(plan.clone());
        if plans.len() > MAX_PLANS {
            plans.remove(0);
        }
        Ok(Run::new(engine, self.clone(), plan, max_image_pixels))
    }

    pub fn rewire(&self, node: &str, input: usize, source: &str) -> Result<Arc<Self>> {
        let graph = edit::rewire(&self.graph, node, input, source)?;
        Self::new(graph, self.signature.clone(), self.dialect, self.strings.clone())
    }
}
