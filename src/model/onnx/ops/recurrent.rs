//! Recurrent layers, unrolled into products and elementwise ops.

use super::activation::Activation;
use super::prelude::*;
use super::quantized::layers::RecurrentMatrix;
use crate::model::common::movement::{narrow, reverse_sequences, unstack};
use crate::ops::compare::select;
use crate::ops::concat::stack;
use crate::ops::create::fill;
use crate::ops::elementwise::clamp;
use crate::ops::matmul::matmul;
use crate::ops::view::stretch_once;

pub const OPS: &[TableLine] = &[
    ("RNN", |s| recurrent(s, Cell::Simple)),
    ("GRU", |s| recurrent(s, Cell::Gated(s.flag("linear_before_reset", false)))),
    ("LSTM", |s| recurrent(s, Cell::Memory)),
    ("com.microsoft.DynamicQuantizeLSTM", |s| {
        lowered(s, Layer { is_quantized: true, ..Layer::of(s, Cell::Memory) })
    }),
];

fn recurrent(s: &Site, cell: Cell) -> Lowered {
    lowered(s, Layer::of(s, cell))
}

fn lowered(s: &Site, layer: Layer) -> Lowered {
    op(move |cx, c| layer.run(cx, c)).typed([s.input(0); 3])
}

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Simple,
    /// Whether the reset gate applies after the recurrent product.
    Gated(bool),
    Memory,
}

struct Layer {
    cell: Cell,
    /// For each direction, whether it goes backwards.
    directions: &'static [bool],
    activations: Vec<Activation>,
    bound: f64,
    is_batch_major: bool,
    /// Then its weights are transposed bytes, and their scales and zero points are inputs 8 to 11.
    is_quantized: bool,
}

/// One direction of a layer.
struct Pass<'a> {
    cx: &'a dyn Context,
    layer: &'a Layer,
    size: usize,
    activations: &'a [Activation],
    weights: Recurrence,
    /// The recurrent bias of each gate.
    biases: Vec<Tensor>,
    peepholes: Option<Tensor>,
}

enum Recurrence {
    /// A matrix for each gate.
    Floats(Vec<Tensor>),
    Quantized(RecurrentMatrix),
}

impl Layer {
    fn of(s: &Site, cell: Cell) -> Self {
        s.ignore(&["hidden_size", "linear_before_reset"]);
        s.require(!s.flag("input_forget", false), || "input_forget".into());
        let directions = s.choice::<&[_]>(
            "direction",
            &[("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])],
        );
        let defaults: &[_] = match cell {
            Cell::Simple => &["Tanh"],
            Cell::Gated(_) => &["Sigmoid", "Tanh"],
            Cell::Memory => &["Sigmoid", "Tanh", "Tanh"],
        };
        Self {
            cell,
            directions,
            activations: Activation::all_of(s, &defaults.repeat(directions.len())),
            bound: s.real("clip", f32::INFINITY),
            is_batch_major: s.flag("layout", false),
            is_quantized: false,
        }
    }

    /// All hidden states, the last of them, and the last memory.
    fn run(&self, cx: &dyn Context, c: &Call) -> Result<Vec<View>> {
        let time_major = |index: usize| {
            c.view(index)?.transposed(if self.is_batch_major { &[1, 0, 2] } else { &[0, 1, 2] })
        };
        let (x, dims) = (time_major(0)?, c.tensor(2)?.dims::<3>("the recurrent weights")?);
        let size = dims[if self.is_quantized { 1 } else { 2 }];
        let [steps, batch] = [0, 1].map(|axis| x.shape()[axis]);
        ensure!(size > 0, Shape, "a recurrent layer cannot have 0 units");
        if steps == 0 || batch == 0 {
            let (ways, zeros) = (self.directions.len(), |shape: &[usize]| fill(cx, shape, DType::F32, 0.0));
            return self.in_layout([
                zeros(&[steps, ways, batch, size])?,
                zeros(&[ways, batch, size])?,
                zeros(&[ways, batch, size])?,
            ]);
        }
        ensure!(!x.stored().is_empty(), Shape, "the steps of a sequence of shape {:?} are empty", x.shape());
        let lengths = c.optional(4, Call::sizes)?.unwrap_or_else(|| Shape::from_elem(steps, batch));
        let fits = lengths.len() == batch && lengths.iter().all(|&len| len <= steps);
        ensure!(fits, Shape, "the lengths {lengths:?} do not suit a batch of {batch} with {steps} steps");
        let gate_count = match self.cell {
            Cell::Simple => 1,
            Cell::Gated(_) => 3,
            Cell::Memory => 4,
        };
        let mut outputs = [const { Vec::new() }; 3];
        for (direction, (&is_backwards, activations)) in self
            .directions
            .iter()
            .zip(self.activations.chunks(self.activations.len() / self.directions.len()))
            .enumerate()
        {
            let own = |all: &View, shape: &[usize]| {
                narrow(cx, all, all.axis(0)?, direction, 1)?.plain(cx)?.reshape(shape)
            };
            let or_zeros = |all: Option<View>, shape: &[usize]| {
                all.map_or_else(|| fill(cx, shape, DType::F32, 0.0), |all| own(&all, shape))
            };
            let in_turn = |x: &View| {
                if is_backwards { reverse_sequences(cx, x, &lengths, 1, 0) } else { Ok(x.clone()) }
            };
            let biases = unstack(
                cx,
                &or_zeros(c.optional(3, Call::view)?.cloned(), &[2, gate_count * size])?.into(),
                0,
            )?;
            let sequence = in_turn(&x)?.plain(cx)?;
            let (products, weights) = if self.is_quantized {
                let products = RecurrentMatrix::of(c, [1, 8, 9], direction)?.multiply(cx, &sequence)?;
                (products, Recurrence::Quantized(RecurrentMatrix::of(c, [2, 10, 11], direction)?))
            } else {
                let own = rows(cx, &c.tensor(1)?, direction * gate_count * size, gate_count * size)?;
                let gate =
                    |gate: usize| rows(cx, &c.tensor(2)?, (direction * gate_count + gate) * size, size);
                let gates = (0..gate_count).map(gate).collect::<Result<_>>()?;
                (matmul(cx, &sequence, &own, false, true)?, Recurrence::Floats(gates))
            };
            let inputs = binary(cx, Binary::Add, &products, &biases[0])?;
            let peepholes = c.optional(7, |c, at| own(c.view(at)?, &[3 * size]))?;
            let pass = Pass {
                cx,
                layer: self,
                size,
                activations,
                weights,
                biases: (0..gate_count)
                    .map(|gate| part(cx, &biases[1], gate, size))
                    .collect::<Result<_>>()?,
                peepholes,
            };
            let start =
                |index: usize| or_zeros(c.optional(index, |_, index| time_major(index))?, &[batch, size]);
            let (history, [hidden, memory]) =
                pass.unroll(&inputs.into(), &lengths, [start(5)?, start(6)?])?;
            outputs
                .iter_mut()
                .zip([in_turn(&history.into())?.plain(cx)?, hidden, memory])
                .for_each(|(all, own)| all.push(own));
        }
        let [history, hidden, memory] = &outputs;
        self.in_layout([stack(cx, history, 1)?, stack(cx, hidden, 0)?, stack(cx, memory, 0)?])
    }

    /// From outputs whose batch comes after their steps and directions.
    fn in_layout(&self, outputs: [Tensor; 3]) -> Result<Vec<View>> {
        let arrange = |output: View| match (self.is_batch_major, output.rank()) {
            (false, _) => Ok(output),
            (true, 4) => output.transposed(&[2, 0, 1, 3]),
            (true, _) => output.transposed(&[1, 0, 2]),
        };
        outputs.into_iter().map(View::from).map(arrange).collect()
    }
}

/// Some rows of a stack of matrices. They are kept with it, so that they are packed once.
fn rows(cx: &dyn Context, all: &Tensor, first: usize, count: usize) -> Result<Tensor> {
    let [_, _, width] = all.dims("the weights")?;
    stretch_once(cx, all, first * width, &[count, width])
}

/// One gate's share of the last axis.
fn part(cx: &dyn Context, x: &Tensor, gate: usize, size: usize) -> Result<Tensor> {
    narrow(cx, &x.clone().into(), x.rank() - 1, gate * size, size)?.plain(cx)
}

impl Pass<'_> {
    /// A member of the batch whose sequence has ended keeps its state, and gives zeros.
    fn unroll(
        &self,
        inputs: &View,
        lengths: &[usize],
        mut state: [Tensor; 2],
    ) -> Result<(Tensor, [Tensor; 2])> {
        let (cx, mut history) = (self.cx, Vec::new());
        for (step, input) in unstack(cx, inputs, 0)?.iter().enumerate() {
            let [hidden, memory] = self.step(input, &state)?;
            if lengths.iter().all(|&len| step < len) {
                history.push(hidden.clone());
                state = [hidden, memory];
            } else {
                let goes_on = self.flags(lengths, step)?;
                history.push(select(cx, &goes_on, &hidden, &cx.scalar(0.0)?)?);
                state =
                    [select(cx, &goes_on, &hidden, &state[0])?, select(cx, &goes_on, &memory, &state[1])?];
            }
        }
        if lengths.contains(&0) {
            // For a sequence of no steps, onnxruntime gives zeros and not the initial state.
            let has_run = self.flags(lengths, 0)?;
            state = [
                select(cx, &has_run, &state[0], &cx.scalar(0.0)?)?,
                select(cx, &has_run, &state[1], &cx.scalar(0.0)?)?,
            ];
        }
        Ok((stack(cx, &history, 0)?, state))
    }

    /// A column that says which members of the batch have this step.
    fn flags(&self, lengths: &[usize], step: usize) -> Result<Tensor> {
        let flags: Vec<_> = lengths.iter().map(|&len| u8::from(step < len)).collect();
        self.cx.constant(&[lengths.len(), 1], DType::Bool, &flags)
    }

    fn step(&self, input: &Tensor, [hidden, memory]: &[Tensor; 2]) -> Result<[Tensor; 2]> {
        let (cx, size) = (self.cx, self.size);
        let (add, mul) = (
            |a: &Tensor, b: &Tensor| binary(cx, Binary::Add, a, b),
            |a: &Tensor, b: &Tensor| binary(cx, Binary::Mul, a, b),
        );
        let (gates, all_gates) = match &self.weights {
            Recurrence::Floats(gates) => (&gates[..], None),
            Recurrence::Quantized(matrix) => (&[][..], Some(matrix.multiply(cx, hidden)?)),
        };
        let recur = |gate: usize, from: &Tensor| {
            let product = match &all_gates {
                Some(all) => part(cx, all, gate, size)?,
                None => matmul(cx, from, &gates[gate], false, true)?,
            };
            add(&product, &self.biases[gate])
        };
        let activate = |number: usize, x: &Tensor| self.activations[number].apply(cx, x);
        let open = |gate: usize, number: usize, recurrent: Tensor| {
            activate(
                number,
                &clamp(
                    cx,
                    &add(&recurrent, &part(cx, input, gate, size)?)?,
                    -self.layer.bound,
                    self.layer.bound,
                )?,
            )
        };
        match self.layer.cell {
            Cell::Simple => Ok([open(0, 0, recur(0, hidden)?)?, memory.clone()]),
            Cell::Gated(resets_after) => {
                let (update, reset) = (open(0, 0, recur(0, hidden)?)?, open(1, 0, recur(1, hidden)?)?);
                let fresh = open(
                    2,
                    1,
                    if resets_after {
                        mul(&recur(2, hidden)?, &reset)?
                    } else {
                        recur(2, &mul(hidden, &reset)?)?
                    },
                )?;
                Ok([add(&mul(&binary(cx, Binary::Sub, hidden, &fresh)?, &update)?, &fresh)?, memory.clone()])
            }
            Cell::Memory => {
                // The gates are input, output, forget and cell.
                let gate = |gate: usize, memory: &Tensor| match &self.peepholes {
                    Some(all) => {
                        open(gate, 0, add(&recur(gate, hidden)?, &mul(memory, &part(cx, all, gate, size)?)?)?)
                    }
                    None => open(gate, 0, recur(gate, hidden)?),
                };
                let next = add(
                    &mul(&gate(2, memory)?, memory)?,
                    &mul(&gate(0, memory)?, &open(3, 1, recur(3, hidden)?)?)?,
                )?;
                Ok([mul(&gate(1, &next)?, &activate(2, &next)?)?, next])
            }
        }
    }
}
