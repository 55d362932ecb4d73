//! What a decoder does around its attention: rotary position embeddings, and the cache of keys and values.
//!
//! Positions and lengths stay tensors, so a step of decoding is one plan whatever they are.

use super::attention::Heads;
use super::cast::cast;
use super::prelude::*;
use crate::kernels::attention::Matrices;

/// Which channels of a head are turned together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pairing {
    /// How many pairs there are. The channels after them stay as they are.
    pub pairs: usize,
    /// Whether a pair is two neighbours. Otherwise its channels are `pairs` apart.
    pub is_interleaved: bool,
}

/// Turns pairs of channels by the angles in the tables' rows, which `positions` pick for each `[batch, step]`.
pub fn rotate(
    cx: &dyn Context,
    x: &Heads,
    [cos, sin]: [&Tensor; 2],
    positions: &Tensor,
    pairing: Pairing,
) -> Result<Heads> {
    let ([batch, heads, steps, size], [_, angles]) =
        (x.sizes("the input")?, cos.dims("the table of cosines")?);
    let fits = cos.shape() == sin.shape() && pairing.pairs <= angles.min(size / 2);
    ensure!(
        fits,
        Shape,
        "tables of shapes {:?} and {:?} cannot turn {} pairs in heads of {size}",
        cos.shape(),
        sin.shape(),
        pairing.pairs
    );
    let fits = positions.dtype().is_integer()
        && [[batch, steps], [1, steps]].iter().any(|fit| positions.shape() == fit);
    ensure!(
        fits,
        Shape,
        "positions of shape {:?} do not suit {batch} times {steps} steps",
        positions.shape()
    );
    let op = Rotate { pairing, heads, steps, is_step_major: x.is_step_major };
    let inputs =
        [&float(cx, &x.stored)?, &float(cx, cos)?, &float(cx, sin)?, &cast(cx, positions, DType::I64)?];
    Ok(Heads { stored: cx.apply(op, &inputs, x.stored.shape(), DType::F32)?, ..*x })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Rotate {
    pairing: Pairing,
    heads: usize,
    steps: usize,
    is_step_major: bool,
}

impl Op for Rotate {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let &Self { pairing, heads, steps, is_step_major } = self;
        let (size, rows, angles) = (out.shape[3], inputs[1].shape[0], inputs[1].shape[1]);
        let positions = inputs[3].of::<i64>();
        if let Some(position) = positions.iter().find(|position| !(0..rows as i64).contains(position)) {
            bail!(
                OutOfRange,
                "the position {position} is not among the {rows} that the model has angles for"
            );
        }
        cpu.threads.for_rows(out.of::<f32>(), size, size + 20, |first, out| {
            let heads_in = inputs[0].of::<f32>()[first * size..].chunks_exact(size);
            for ((row, out), x) in (first..).zip(out.chunks_exact_mut(size)).zip(heads_in) {
                let step = if is_step_major { row / heads % steps } else { row % steps };
                let position = positions[(row / (heads * steps) * steps + step) % positions.len()] as usize;
                let [cos, sin] =
                    [1, 2].map(|at| &inputs[at].of::<f32>()[position * angles..][..pairing.pairs]);
                out.copy_from_slice(x);
                pairing.turn(out, cos, sin);
            }
        });
        Ok(())
    }
}

impl Pairing {
    fn turn(self, head: &mut [f32], cos: &[f32], sin: &[f32]) {
        let turned = |a: f32, b: f32, (cos, sin): (&f32, &f32)| [a * cos - b * sin, a * sin + b * cos];
        let angles = cos.iter().zip(sin);
        if self.is_interleaved {
            for (pair, angle) in head.as_chunks_mut().0.iter_mut().zip(angles) {
                *pair = turned(pair[0], pair[1], angle);
            }
        } else {
            let (firsts, seconds) = head.split_at_mut(self.pairs);
            for ((a, b), angle) in firsts.iter_mut().zip(seconds).zip(angles) {
                [*a, *b] = turned(*a, *b, angle);
            }
        }
    }
}

/// A step of decoding with a cache that each member of the batch has filled to a length of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CacheStep {
    /// How many steps are added.
    pub fresh: usize,
    /// How many there is room for, before and after.
    pub old_room: usize,
    pub new_room: usize,
    /// A prompt starts the cache anew, and may be padded at its end.
    pub is_prompt: bool,
}

impl CacheStep {
    /// The limits that attention takes, from the position of each member's last step. All layers share them.
    pub fn limits(self, cx: &dyn Context, last_positions: &Tensor) -> Result<Tensor> {
        let last_positions = cast(cx, last_positions, DType::I32)?;
        cx.derive(self, &last_positions, &[last_positions.len(), 2], DType::I32)
    }

    /// The position of each new step.
    pub fn positions(self, cx: &dyn Context, limits: &Tensor) -> Result<Tensor> {
        cx.derive(Positions { steps: self.fresh }, limits, &[limits.len() / 2, self.fresh], DType::I64)
    }

    /// The cache after this step: each member's past, its new steps, and then zeros.
    pub fn append(
        self,
        cx: &dyn Context,
        past: Option<&Tensor>,
        new: &Heads,
        limits: &Tensor,
    ) -> Result<Heads> {
        let sizes @ [batch, heads, steps, size] = new.sizes("the new steps")?;
        let of_past = [batch, heads, self.old_room, size];
        let fits = past.map_or(self.old_room == 0, |past| past.shape() == of_past) && steps == self.fresh;
        ensure!(
            fits,
            Shape,
            "shape {sizes:?} does not suit a cache of shape {:?}",
            past.map_or(&[][..], Tensor::shape)
        );
        ensure!(
            limits.len() == 2 * batch,
            Shape,
            "{} lengths do not suit a batch of {batch}",
            limits.len() / 2
        );
        let mut inputs = vec![limits.clone(), float(cx, &new.stored)?];
        inputs.extend(past.map(|past| float(cx, past)).transpose()?);
        let (op, shape) = (Append { step: self, new: new.matrices(1) }, [batch, heads, self.new_room, size]);
        let stored = cx.apply(op, &inputs.iter().collect::<Vec<_>>(), &shape, DType::F32)?;
        Ok(Heads { stored, is_step_major: false })
    }
}

impl Op for CacheStep {
    fn run(&self, Work { inputs, out, .. }: Work) -> Result<()> {
        let [fresh, old_room, new_room] = [self.fresh, self.old_room, self.new_room].map(|len| len as i64);
        for (limits, &last) in out.of::<[i32; 2]>().iter_mut().zip(inputs[0].of::<i32>()) {
            let count = i64::from(last) + 1;
            let first = if self.is_prompt { 0 } else { count - fresh };
            ensure!(
                (0..=old_room).contains(&first)
                    && (0..=new_room).contains(&count)
                    && first + fresh <= new_room,
                OutOfRange,
                "a length of {count} does not suit {fresh} steps after a cache of {old_room}, with {new_room} in all"
            );
            *limits = [first as i32, count as i32];
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Positions {
    steps: usize,
}

impl Op for Positions {
    fn run(&self, Work { inputs, out, .. }: Work) -> Result<()> {
        for (out, &[first, _]) in out.of::<i64>().chunks_exact_mut(self.steps).zip(inputs[0].of::<[i32; 2]>())
        {
            out.iter_mut().zip(i64::from(first)..).for_each(|(out, position)| *out = position);
        }
        Ok(())
    }
}

/// Its inputs are the limits, the new steps and any past.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Append {
    step: CacheStep,
    new: Matrices,
}

impl Op for Append {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let (CacheStep { fresh, old_room, new_room, .. }, heads, size) =
            (self.step, out.shape[1], out.shape[3]);
        let head_len = new_room * size;
        cpu.threads.for_rows(out.of::<f32>(), head_len, head_len / 2, |first, out| {
            for (head, out) in (first..).zip(out.chunks_exact_mut(head_len)) {
                let [kept, _] = inputs[0].of::<[i32; 2]>()[head / heads];
                let (old, rest) = out.split_at_mut(kept as usize * size);
                let (new, unused) = rest.split_at_mut(fresh * size);
                if let Some(past) = inputs.get(2) {
                    old.copy_from_slice(&past.of()[head * old_room * size..][..old.len()]);
                }
                for (step, out) in new.chunks_exact_mut(size).enumerate() {
                    let start = self.new.starts.position(head) + step * self.new.row_step;
                    out.copy_from_slice(&inputs[1].of()[start..][..size]);
                }
                unused.fill(0.0);
            }
        });
        Ok(())
    }
}
