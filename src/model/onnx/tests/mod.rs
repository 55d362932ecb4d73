//! Whole models, from their protobufs to their results.

mod plans;
mod quantized;
mod random_graphs;

use std::sync::Arc;

use prost::Message;

use super::proto::{self, Attribute};
use super::values::type_number;
use crate::engine::Engine;
use crate::kernels::{Cpu, simd_levels};
use crate::model::{Folder, ModelFile, Pause, Program, Run};
use crate::ops::Context;
use crate::parallel::Threads;
use crate::tensor::{DType, Tensor};

/// At the lowest level, where every machine has four lanes.
fn new_engine() -> Engine {
    Engine::new(Cpu::new(simd_levels()[0].1, Threads::SERIAL))
}

fn int(name: &str, int: i64) -> Attribute {
    Attribute { name: name.into(), kind: 2, int, ..Attribute::default() }
}

fn ints(name: &str, ints: &[i64]) -> Attribute {
    Attribute { name: name.into(), kind: 7, ints: ints.into(), ..Attribute::default() }
}

fn port(name: &str, dtype: Option<DType>) -> proto::ValueInfo {
    let mut port = proto::ValueInfo { name: name.into(), ..Default::default() };
    if let Some(dtype) = dtype {
        port.kind.get_or_insert_default().tensor.get_or_insert_default().dtype = type_number(dtype);
    }
    port
}

/// A graph that is being written. Values are named by a count that its subgraphs share.
#[derive(Default)]
struct Draft {
    graph: proto::Graph,
    names: usize,
}

impl Draft {
    fn new_name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn input(&mut self, dtype: DType) -> String {
        let name = self.new_name();
        self.graph.inputs.push(port(&name, Some(dtype)));
        name
    }

    fn constant<T: bytemuck::Pod>(&mut self, dtype: DType, dims: &[i64], values: &[T]) -> String {
        let (name, raw) = (self.new_name(), bytemuck::cast_slice(values).to_vec().into());
        let dtype = type_number(dtype);
        let tensor =
            proto::Tensor { name: name.clone(), dims: dims.into(), dtype, raw, ..Default::default() };
        self.graph.initializers.push(tensor);
        name
    }

    fn list(&mut self, values: &[i64]) -> String {
        self.constant(DType::I64, &[values.len() as i64], values)
    }

    fn node_with(&mut self, op: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        let (inputs, name) = (inputs.iter().map(|&input| input.into()).collect(), self.new_name());
        let node = proto::Node {
            op: op.into(),
            inputs,
            outputs: vec![name.clone()],
            attributes,
            ..Default::default()
        };
        self.graph.nodes.push(node);
        name
    }

    fn node(&mut self, op: &str, inputs: &[&str]) -> String {
        self.node_with(op, inputs, Vec::new())
    }

    /// The attribute for a graph that `write` adds inputs and nodes to, and gives the outputs of.
    fn subgraph(&mut self, name: &str, write: impl FnOnce(&mut Self) -> Vec<String>) -> Attribute {
        let outer = std::mem::take(&mut self.graph);
        self.graph.outputs = write(self).iter().map(|output| port(output, None)).collect();
        let graph = Some(Box::new(std::mem::replace(&mut self.graph, outer)));
        Attribute { name: name.into(), kind: 5, graph, ..Attribute::default() }
    }

    /// Applies `turn` to `x`, `turns` times.
    fn repeat(&mut self, turns: &str, x: &str, turn: impl FnOnce(&mut Self, &str) -> String) -> String {
        let body = self.subgraph("body", |body| {
            let [_, goes_on, x] = [DType::I64, DType::Bool, DType::F32].map(|dtype| body.input(dtype));
            vec![goes_on, turn(body, &x)]
        });
        self.node_with("Loop", &[turns, "", x], vec![body])
    }

    fn file(mut self, outputs: &[&str]) -> Vec<u8> {
        self.graph.outputs = outputs.iter().map(|output| port(output, Some(DType::F32))).collect();
        let opsets = vec![proto::Opset { domain: String::new(), version: 17 }];
        proto::Model { graph: Some(self.graph), opsets, functions: Vec::new() }.encode_to_vec()
    }
}

fn load(engine: &Engine, file: &[u8]) -> Arc<Program> {
    let file = ModelFile::in_memory("the model", file.to_vec().into());
    super::load(&engine.guest(None), file, &Folder::Memory(Default::default(), None)).unwrap()
}

fn run(
    engine: &Engine,
    program: &Arc<Program>,
    feeds: impl FnOnce(&dyn Context) -> Vec<Tensor>,
) -> Vec<Tensor> {
    let mut run = Run::start(program, engine.guest(None), &program.whole_request().unwrap(), 0).unwrap();
    feeds(&run.engine).into_iter().for_each(|feed| run.feed(feed).unwrap());
    let Pause::Done(results) = run.advance(None).unwrap() else { panic!("there is no hook or deadline") };
    engine.scheduler().add_counters(run.engine.scheduler().counters());
    results
}
