//! Branches and loops.

use std::mem::take;

use super::build::{Attributes, Body, Builder};
use super::control_op::ControlOp;
use super::proto;
use crate::error::{Result, bail, ensure};
use crate::model::call::Call;
use crate::model::common::movement::{int_tensor, unstack};
use crate::model::graph::{Controller, Edge, Next};
use crate::model::item::{Item, List};
use crate::model::lowering::{Site, branching, looping, parameter};
use crate::model::view::resolve_axis;
use crate::ops::Context;
use crate::ops::concat::{concat, stack};
use crate::ops::create::fill;
use crate::tensor::{DType, Shape, Tensor};

impl<'a> Builder<'a> {
    pub fn lower_control(
        &mut self,
        op: ControlOp,
        body: &Body<'a, '_>,
        name: String,
        site: &Site,
        inputs: Vec<Option<Edge>>,
        attributes: &Attributes<'a>,
    ) -> Result<usize> {
        let subgraph = |label: &str| {
            site.ignore(&[label]);
            match attributes.get(label).and_then(|attribute| attribute.graph.as_deref()) {
                Some(graph) => Ok(graph),
                None => bail!(Model, "node '{name}' has no {label}"),
            }
        };
        let (lowered, graphs, parameters) = match op {
            ControlOp::If => (
                branching(|c| Ok(usize::from(!c.flag(0)?))),
                vec![subgraph("then_branch")?, subgraph("else_branch")?],
                Vec::new(),
            ),
            ControlOp::Loop => {
                let (graph, carried) = (subgraph("body")?, site.inputs.get(2..).unwrap_or_default());
                ensure!(
                    graph.outputs.len() > carried.len(),
                    Model,
                    "the body of '{name}' has too few outputs"
                );
                let (count, logs) = (carried.len(), logs(site, &graph.outputs[1 + carried.len()..]));
                let parameters = [&[Some(DType::I64), Some(DType::Bool)], carried].concat();
                (looping(move || repeat(count, logs.clone())), vec![graph], parameters)
            }
            ControlOp::Scan => {
                site.require(site.opset >= 9, || "opset 8".into());
                let (graph, scanned) = (subgraph("body")?, site.size("num_scan_inputs", 0));
                let carried = site.inputs.len().saturating_sub(scanned);
                let fits = (1..=site.inputs.len()).contains(&scanned) && graph.outputs.len() >= carried;
                ensure!(fits, Model, "the inputs and outputs of '{name}' do not add up");
                let (ways, logs) = (ways(site, "input", scanned), logs(site, &graph.outputs[carried..]));
                (looping(move || scan(carried, ways.clone(), logs.clone())), vec![graph], site.inputs.clone())
            }
        };
        let owner = self.add(body, name.clone(), site.op, inputs, lowered)?;
        for graph in graphs {
            let mut inner = body.inner(self.graph.add_scope(owner));
            let (scope, count) = (inner.scope, parameters.len());
            // Old exporters list initializers after the true inputs.
            ensure!(
                graph.inputs.len() >= count || site.opset < 9,
                Model,
                "the body of '{name}' must take {count} inputs"
            );
            for (index, (input, &dtype)) in graph.inputs.iter().zip(&parameters).enumerate() {
                self.add_value(&mut inner, &input.name, "Input", parameter(index, dtype))?;
            }
            let results = self.build_graph(inner, graph)?;
            let outputs = results.iter().skip(usize::from(op == ControlOp::Loop));
            self.graph.nodes[owner].types = outputs.map(|&edge| self.graph.dtype(edge)).collect();
            self.graph.scopes[scope].results = results;
        }
        Ok(owner)
    }
}

/// The axis that a loop steps along, and whether from its end.
type Way = (i64, bool);

fn ways(site: &Site, side: &str, count: usize) -> Vec<Way> {
    let [axes, directions] =
        ["axes", "directions"].map(|what| site.ints(&format!("scan_{side}_{what}")).unwrap_or_default());
    (0..count).map(|at| (axes.get(at).copied().unwrap_or(0), directions.get(at) == Some(&1))).collect()
}

/// An output that stacks a value from every turn.
#[derive(Clone)]
struct Log {
    way: Way,
    /// For a loop that makes no turn.
    declared: Shape,
    /// The earlier turns, stacked [`Log::BLOCK`] at a time.
    blocks: Vec<Tensor>,
    entries: Vec<Tensor>,
}

impl Log {
    /// A small tensor's record is many times its size, so a long loop does not keep one for each turn.
    const BLOCK: usize = 256;

    fn push(&mut self, cx: &dyn Context, entry: Tensor) -> Result<()> {
        List::check_len(self.blocks.len() * Self::BLOCK + self.entries.len() + 1)?;
        if self.entries.len() == Self::BLOCK {
            let block = self.stack_entries(cx)?;
            cx.read(&block)?;
            self.blocks.push(block);
        }
        self.entries.push(entry);
        Ok(())
    }

    fn axis(&self) -> Result<usize> {
        resolve_axis(self.way.0, 1 + self.entries.first().map_or(self.declared.len(), Tensor::rank))
    }

    fn in_order(&self, mut parts: Vec<Tensor>) -> Vec<Tensor> {
        if self.way.1 {
            parts.reverse();
        }
        parts
    }

    fn stack_entries(&mut self, cx: &dyn Context) -> Result<Tensor> {
        let (axis, entries) = (self.axis()?, take(&mut self.entries));
        stack(cx, &self.in_order(entries), axis)
    }

    fn finish(mut self, cx: &dyn Context) -> Result<Tensor> {
        let axis = self.axis()?;
        if self.entries.is_empty() {
            self.declared.insert(axis, 0);
            return fill(cx, &self.declared, DType::F32, 0.0);
        }
        let (last, mut blocks) = (self.stack_entries(cx)?, take(&mut self.blocks));
        if blocks.is_empty() {
            return Ok(last);
        }
        blocks.push(last);
        concat(cx, &self.in_order(blocks), axis)
    }
}

fn logs(site: &Site, outputs: &[proto::ValueInfo]) -> Vec<Log> {
    let log = |(output, way): (&proto::ValueInfo, Way)| {
        let dims =
            output.tensor_type().into_iter().flat_map(|tensor| &tensor.shape).flat_map(|shape| &shape.dims);
        Log {
            way,
            declared: dims.map(|dim| dim.size.unwrap_or(0).max(0) as usize).collect(),
            blocks: Vec::new(),
            entries: Vec::new(),
        }
    };
    outputs.iter().zip(ways(site, "output", outputs.len())).map(log).collect()
}

/// Takes the results from number `first` on out of the call.
fn record(c: &mut Call, first: usize, logs: &mut [Log]) -> Result<()> {
    for (index, log) in (first..).zip(logs) {
        log.push(c.cx, c.tensor(index)?)?;
    }
    c.args.truncate(first);
    Ok(())
}

fn finish(c: &Call, mut outputs: Vec<Item>, logs: Vec<Log>) -> Result<Next> {
    for log in logs {
        outputs.push(log.finish(c.cx)?.into());
    }
    Ok(Next::Finish(outputs))
}

fn repeat(carried: usize, mut logs: Vec<Log>) -> Controller {
    let (mut turn, mut limit) = (0, i64::MAX);
    Box::new(move |c| {
        if turn == 0 {
            limit = c.optional(0, Call::int)?.unwrap_or(limit);
            c.args.resize(carried + 2, Item::Nothing);
            c.args.remove(0);
        } else {
            record(c, 1 + carried, &mut logs)?;
        }
        let goes_on = turn < limit && c.optional(0, Call::flag)?.unwrap_or(true);
        let state = c.args.split_off(1);
        if !goes_on {
            return finish(c, state, take(&mut logs));
        }
        let head = [int_tensor(c.cx, &[], [turn as usize])?, fill(c.cx, &[], DType::Bool, 1.0)?];
        turn += 1;
        Ok(Next::Enter(0, head.into_iter().map(Item::from).chain(state).collect()))
    })
}

fn scan(carried: usize, ways: Vec<Way>, mut logs: Vec<Log>) -> Controller {
    // The slices that each input has left, last first.
    let mut pending: Vec<Vec<Tensor>> = Vec::new();
    Box::new(move |c| {
        if pending.is_empty() {
            for (index, &(axis, reversed)) in (carried..).zip(&ways) {
                let mut slices = unstack(c.cx, c.view(index)?, c.view(index)?.axis(axis)?)?;
                if !reversed {
                    slices.reverse();
                }
                pending.push(slices);
            }
            ensure!(
                pending.iter().all(|slices| slices.len() == pending[0].len()),
                Shape,
                "the scanned inputs differ in length"
            );
            c.args.truncate(carried);
        } else {
            record(c, carried, &mut logs)?;
        }
        let mut state = take(&mut c.args);
        if pending[0].is_empty() {
            return finish(c, state, take(&mut logs));
        }
        state.extend(pending.iter_mut().filter_map(Vec::pop).map(Item::from));
        Ok(Next::Enter(0, state))
    })
}
