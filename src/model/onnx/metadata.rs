//! Fills in what a file leaves unsaid about its outputs, as onnxruntime does.
//!
//! Ops know their output's shape without running. So the graph is walked with inputs that have a shape and no
//! values, a few times, with other sizes for the open axes. An axis that follows one of those gets its name.

use std::cell::Cell;
use std::collections::HashMap;

use super::values::type_number;
use crate::error::{Result, ensure};
use crate::model::call::{Call, size};
use crate::model::graph::{Edge, Kernel, ModelGraph, OpClass, ROOT};
use crate::model::item::Item;
use crate::model::schedule::settle;
use crate::model::strings::Strings;
use crate::model::{Port, Signature};
use crate::ops::{Context, Device, Instruction};
use crate::tensor::{Buffer, Charge, DType, Shape, Tensor, Value, element_count};

/// Shapes, axes and scales are computed. Anything longer is taken for data.
const MAX_COMPUTED: usize = 256;
/// Ops build tables of indices for themselves. These two bound the time that a walk adds to loading.
const MAX_TABLE: usize = 1 << 18;
const MAX_OPS: usize = 50_000;

/// The size of each open axis in a walk, from its number and whether it is a batch.
type Sizing = fn(usize, bool) -> usize;

/// Two that suit most models. Then two small ones, which tell a fixed size from a limit, and a large one, which
/// tells it from a long stride. Many models fail on some of the last three.
const SIZINGS: [Sizing; 5] = [
    |number, is_batch| if is_batch { 2 + number } else { 32 * (7 + number) },
    |number, is_batch| if is_batch { 3 + 2 * number } else { 32 * (9 + 2 * number) },
    |_, _| 1,
    |_, is_batch| if is_batch { 1 } else { 32 },
    |number, is_batch| if is_batch { 33 + number } else { 32 * (33 + number) },
];

/// A graph that computes only what is small and known.
struct Sketch<'a> {
    real: &'a dyn Context,
    ops: Cell<usize>,
}

fn blank(shape: &[usize], dtype: DType) -> Result<Tensor> {
    Tensor::new(shape.into(), Value::pending(dtype, element_count(shape)?))
}

impl Context for Sketch<'_> {
    fn device(&self) -> &Device {
        self.real.device()
    }

    fn allocate(&self, dtype: DType, len: usize) -> Result<Buffer> {
        ensure!(len <= MAX_TABLE, OutOfMemory, "too large to sketch");
        self.real.allocate(dtype, len)
    }

    fn make_room(&self, bytes: usize) {
        self.real.make_room(bytes);
    }

    fn charge(&self, charge: &mut Charge, bytes: usize) -> Result<()> {
        self.real.charge(charge, bytes)
    }

    fn submit(&self, instruction: Instruction) -> Result<Tensor> {
        ensure!(self.ops.replace(self.ops.get() + 1) < MAX_OPS, OutOfMemory, "too long to sketch");
        let is_known = instruction.inputs.iter().all(|x| x.value().is_ready());
        if element_count(&instruction.shape)? > MAX_COMPUTED || !is_known {
            return blank(&instruction.shape, instruction.dtype);
        }
        let output = self.real.submit(instruction)?;
        self.real.read(&output)?;
        Ok(output)
    }

    fn read<'a>(&self, tensor: &'a Tensor) -> Result<&'a Buffer> {
        ensure!(tensor.value().is_ready(), Unsupported, "it depends on data");
        tensor.value().buffer()
    }

    fn submit_once(&self, instruction: Instruction) -> Result<Tensor> {
        self.submit(instruction)
    }

    fn confirm(&self, _: &Tensor) -> Result<()> {
        Ok(())
    }
}

/// The model's own constants stay out of it, or they would keep forms that are never computed.
fn stand_in(cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
    if x.len() > MAX_COMPUTED {
        blank(x.shape(), x.dtype())
    } else {
        cx.constant::<u8>(x.shape(), x.dtype(), cx.read(x)?.of())
    }
}

fn outputs_of(
    call: &mut Call,
    graph: &ModelGraph,
    node: usize,
    known: &HashMap<Edge, Item>,
) -> Option<Vec<Item>> {
    let node = &graph.nodes[node];
    let outputs = match &node.kernel {
        Kernel::Constant(Item::Tensor(view)) => vec![view.map(|x| stand_in(call.cx, x)).ok()?.into()],
        Kernel::Op(_, translate) => {
            let input =
                |edge: &Option<Edge>| edge.map_or(Some(Item::Nothing), |edge| known.get(&edge).cloned());
            call.args = node.inputs.iter().map(input).collect::<Option<_>>()?;
            if node.class == OpClass::Indexing && !call.view(1).ok()?.stored().value().is_ready() {
                let zeros = call.cx.build(&call.view(1).ok()?.shape(), DType::I32, |out: &mut [i32]| {
                    out.fill(0);
                    Ok(())
                });
                call.args[1] = zeros.ok()?.into();
                call.args[0] = call.view(0).and_then(|x| x.map(|x| blank(x.shape(), x.dtype()))).ok()?.into();
            }
            translate(call).ok()?
        }
        _ => return None,
    };
    settle(call, node, outputs).ok()
}

/// An open axis of the inputs: its name, or else its input and place.
type Symbol = (String, [usize; 2]);

struct Walk {
    sizes: Vec<(Symbol, usize)>,
    shapes: Vec<Option<Shape>>,
}

fn walk(
    real: &dyn Context,
    graph: &ModelGraph,
    order: &[usize],
    signature: &Signature,
    sizing: Sizing,
) -> Walk {
    let (mut sizes, mut known) = (Vec::<(Symbol, usize)>::new(), HashMap::new());
    for (input, port) in signature.inputs.iter().enumerate() {
        let mut size_of = |(axis, (declared, name)): (usize, &(i64, String))| {
            if *declared >= 0 {
                return size(*declared).ok();
            }
            let symbol = (name.clone(), if name.is_empty() { [input, axis] } else { [0; 2] });
            if sizes.iter().all(|(other, _)| *other != symbol) {
                sizes.push((symbol.clone(), sizing(sizes.len(), axis == 0)));
            }
            sizes.iter().find(|(other, _)| *other == symbol).map(|(_, size)| *size)
        };
        let mut feed = || {
            let shape: Shape =
                port.shape.as_ref()?.iter().enumerate().map(&mut size_of).collect::<Option<_>>()?;
            let edge = graph.find_edge(&port.name).ok()?;
            Some((edge, Item::from(blank(&shape, graph.dtype(edge)?).ok()?)))
        };
        known.extend(feed());
    }
    // onnxruntime does not follow open sizes through `Shape`. Where it has a declared name, it keeps that.
    let follows_shapes = sizes.is_empty() || signature.outputs.iter().any(|port| port.shape.is_none());
    let (sketch, mut strings) = (Sketch { real, ops: Cell::new(0) }, Strings::default());
    let mut call = Call { cx: &sketch, args: Vec::new(), strings: &mut strings, max_image_pixels: 0 };
    for &node in order.iter().filter(|&&node| follows_shapes || graph.nodes[node].class != OpClass::Shape) {
        let outputs = outputs_of(&mut call, graph, node, &known).unwrap_or_default();
        known.extend((0..).map(|output| Edge { node, output }).zip(outputs));
    }
    let shape_of = |port: &Port| match known.get(&graph.find_edge(&port.name).ok()?)? {
        Item::Tensor(view) => Some(view.shape()),
        _ => None,
    };
    Walk { sizes, shapes: signature.outputs.iter().map(shape_of).collect() }
}

/// A fixed size, or -1 and any name.
fn describe_axis(seen: &[(&Walk, &Shape)], axis: usize) -> (i64, String) {
    let (first, shape) = seen[0];
    if seen.iter().all(|(_, other)| other[axis] == shape[axis]) {
        return (shape[axis] as i64, String::new());
    }
    let is_followed = |&at: &usize| seen.iter().all(|(walk, shape)| walk.sizes[at].1 == shape[axis]);
    (-1, (0..first.sizes.len()).find(is_followed).map(|at| first.sizes[at].0.0.clone()).unwrap_or_default())
}

pub fn complete(cx: &dyn Context, graph: &ModelGraph, signature: &mut Signature) -> Result<()> {
    for port in signature.outputs.iter_mut().filter(|port| port.type_number == 0) {
        port.type_number = graph.dtype(graph.find_edge(&port.name)?).map_or(0, type_number);
    }
    let is_settled =
        |port: &Port| port.shape.as_ref().is_some_and(|shape| shape.iter().all(|(size, _)| *size >= 0));
    if signature.outputs.iter().all(is_settled) {
        return Ok(());
    }
    let mut order = graph.check()?;
    order.retain(|&node| graph.nodes[node].scope == ROOT);
    let mut walks = vec![walk(cx, graph, &order, signature, SIZINGS[0])];
    let has_open_axes = !walks[0].sizes.is_empty();
    if has_open_axes {
        walks.extend(SIZINGS[1..].iter().map(|&sizing| walk(cx, graph, &order, signature, sizing)));
    }
    for (at, port) in signature.outputs.iter_mut().enumerate() {
        let seen: Vec<_> = walks.iter().filter_map(|walk| Some((walk, walk.shapes[at].as_ref()?))).collect();
        let reached = |walk: usize| !has_open_axes || walks[walk].shapes[at].is_some();
        let Some(first) = walks[0].shapes[at].as_ref().filter(|_| reached(1)) else { continue };
        let rules_out_limit = reached(2) || reached(3);
        if seen.iter().any(|(_, shape)| shape.len() != first.len()) {
            continue;
        }
        let declared = port.shape.get_or_insert_with(|| vec![(-1, String::new()); first.len()]);
        if declared.len() != first.len() {
            continue;
        }
        for (axis, own) in declared.iter_mut().enumerate().filter(|(_, (size, _))| *size < 0) {
            let found = describe_axis(&seen, axis);
            let is_better = if found.0 >= 0 { rules_out_limit } else { own.1.is_empty() };
            if is_better {
                *own = found;
            }
        }
    }
    Ok(())
}
