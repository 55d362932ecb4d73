//! Attention as one op. Formats that have such a node submit it, and a rewrite finds it in those that spell it out.

use std::ops::Range;

use fearless_simd::Level;
use parking_lot::Mutex;

use super::chain::{Chain, Link, Map, Origin};
use super::create::fill;
use super::pointwise::{BLOCK, broadcast_shapes};
use super::prelude::*;
use crate::kernels::attention::{self as kernel, Matrices, Side, Sizes};
use crate::kernels::layout::{Layout, dense_strides};
use crate::kernels::math::{Binary, Unary};
use crate::kernels::program;
use crate::kernels::split::Unit;
use crate::parallel::Threads;
use crate::tensor::element_count;

/// A tensor with the axes `[batch, heads, steps, size]`, of which the middle two may be stored the other way round.
pub struct Heads {
    pub stored: Tensor,
    pub is_step_major: bool,
}

impl Heads {
    pub(super) fn sizes(&self, role: &str) -> Result<[usize; 4]> {
        let [batch, outer, inner, size] = self.stored.dims(role)?;
        Ok(if self.is_step_major { [batch, inner, outer, size] } else { [batch, outer, inner, size] })
    }

    /// Each head is used `sharing` times in a row. The rank has been checked.
    pub(super) fn matrices(&self, sharing: usize) -> Matrices {
        let (mut shape, mut strides) = (Shape::from(self.stored.shape()), dense_strides(self.stored.shape()));
        if self.is_step_major {
            shape.swap(1, 2);
            strides.swap(1, 2);
        }
        Matrices {
            picks: Layout::new(0, &[shape[0] * shape[1], sharing], &[1, 0]),
            starts: Layout::new(0, &shape[..2], &strides[..2]),
            row_step: strides[2] as usize,
            column_step: 1,
        }
    }
}

/// Which keys a query sees, besides what a bias hides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    Any,
    /// Those up to its own position, and no more than `window` of them.
    Causal {
        window: Option<usize>,
    },
}

impl Order {
    /// Which of `keys` keys a query sees, under one pair of [`Scoring::limits`].
    pub fn visible(self, [first, count]: [i32; 2], query: usize, keys: usize) -> Range<usize> {
        let count = i64::from(count).clamp(0, keys as i64);
        let Self::Causal { window } = self else { return 0..count as usize };
        let end = i64::from(first) + query as i64 + 1;
        let start = window.map_or(0, |window| end - window as i64);
        start.clamp(0, count) as usize..end.clamp(0, count) as usize
    }
}

/// How the products of queries and keys become weights.
#[derive(Default)]
pub struct Scoring {
    /// By default, one over the root of a query's length.
    pub scale: Option<f64>,
    /// Scores are squeezed to within this by a hyperbolic tangent.
    pub cap: Option<f64>,
    /// They broadcast to `[batch, heads, queries, keys]`, and are added after the cap.
    pub biases: Vec<Tensor>,
    /// The int32 pairs are, for each member of the batch or for all: the position of its first query among the
    /// keys, and how many keys it has.
    pub limits: Option<(Order, Tensor)>,
    /// For each head, a score that takes part in the softmax and has no value.
    pub sinks: Option<Tensor>,
}

/// Without values, it gives the weights. A query that may see no key gives zeros.
pub fn attend(
    cx: &dyn Context,
    [queries, keys]: [&Heads; 2],
    values: Option<&Heads>,
    scoring: &Scoring,
    is_step_major: bool,
) -> Result<Heads> {
    let (of_queries, of_keys) = (queries.sizes("the queries")?, keys.sizes("the keys")?);
    let ([batch, heads, steps, depth], [_, groups, known, _]) = (of_queries, of_keys);
    let fits = of_keys == [batch, groups, known, depth] && depth > 0 && groups > 0 && heads % groups == 0;
    ensure!(fits, Shape, "queries of shape {of_queries:?} do not suit keys of shape {of_keys:?}");
    let of_values = values.map_or(Ok([batch, groups, known, known]), |values| values.sizes("the values"))?;
    let fits = of_values[..3] == of_keys[..3];
    ensure!(fits, Shape, "values of shape {of_values:?} do not suit keys of shape {of_keys:?}");
    let (width, sharing) = (of_values[3], heads / groups);
    let shape = if is_step_major { [batch, steps, heads, width] } else { [batch, heads, steps, width] };
    if known == 0 || element_count(&shape)? == 0 {
        return Ok(Heads { stored: fill(cx, &shape, DType::F32, 0.0)?, is_step_major });
    }

    let sides = [queries, keys].into_iter().chain(values);
    let mut inputs = sides.map(|side| float(cx, &side.stored)).collect::<Result<Vec<_>>>()?;
    let before_softmax = scoring.adjustments(cx, [batch, heads, steps, known], depth, &mut inputs)?;
    let mut add_input = |input: Tensor| {
        inputs.push(input);
        inputs.len() - 1
    };
    let mut limits = None;
    if let Some((order, pairs)) = &scoring.limits {
        let fits = pairs.dtype() == DType::I32 && [[1, 2], [batch, 2]].iter().any(|fit| pairs.shape() == fit);
        ensure!(fits, Shape, "{} lengths do not suit a batch of {batch}", pairs.len() / 2);
        limits = Some((*order, add_input(pairs.clone())));
    }
    let mut sinks = None;
    if let Some(scores) = &scoring.sinks {
        ensure!(
            [1, heads].contains(&scores.len()),
            Shape,
            "{} sinks do not suit {heads} heads",
            scores.len()
        );
        sinks = Some(add_input(float(cx, scores)?));
    }
    let interleaving = if is_step_major { heads } else { 1 };
    let op = Attention {
        sizes: Sizes {
            heads: batch * heads,
            queries: steps,
            keys: known,
            depth,
            width,
            sharing,
            interleaving,
        },
        units: [Unit::Vector; 2],
        queries: queries.matrices(1),
        keys: keys.matrices(sharing),
        values: values.map(|values| values.matrices(sharing)),
        before_softmax,
        after_softmax: Vec::new(),
        limits,
        sinks,
        spares_blind_queries: true,
    };
    let stored = cx.apply(op, &inputs.iter().collect::<Vec<_>>(), &shape, DType::F32)?;
    Ok(Heads { stored, is_step_major })
}

impl Scoring {
    /// Adds their operands to `inputs`.
    fn adjustments(
        &self,
        cx: &dyn Context,
        shape: [usize; 4],
        depth: usize,
        inputs: &mut Vec<Tensor>,
    ) -> Result<Vec<Adjustment>> {
        let scale = self.scale.unwrap_or((depth as f64).sqrt().recip());
        let times = |factor: f64| Ok((Map::Binary(Binary::Mul), Some(cx.scalar(factor as f32)?)));
        let mut maps = match self.cap {
            Some(cap) => vec![times(scale / cap)?, (Map::Unary(Unary::Tanh), None), times(cap)?],
            None => vec![times(scale)?],
        };
        for bias in &self.biases {
            let fits = broadcast_shapes(bias.shape(), &shape).is_ok_and(|both| both[..] == shape);
            ensure!(
                fits,
                Shape,
                "a mask of shape {:?} does not suit scores of shape {shape:?}",
                bias.shape()
            );
            maps.push((Map::Binary(Binary::Add), Some(float(cx, bias)?)));
        }
        let link = |(index, (map, operand)): (usize, (Map, Option<Tensor>))| {
            let other = operand.is_some().then_some(Origin::Input(inputs.len()));
            inputs.extend(operand);
            Link {
                map,
                shape: shape[..].into(),
                operands: [Origin::Result(index)].into_iter().chain(other).collect(),
            }
        };
        Ok(vec![Adjustment::Maps(Chain(maps.into_iter().enumerate().map(link).collect()))])
    }
}

/// An elementwise change to the scores. The numbers are those of the op's inputs.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Adjustment {
    Maps(Chain),
    /// Puts a single value wherever the condition, which broadcasts to `shape`, is `when`.
    Mask {
        condition: usize,
        when: bool,
        value: usize,
        shape: Shape,
    },
    ReplaceNans {
        value: usize,
    },
}

type Prepared<'a> = Box<dyn Fn(usize, &mut [f32]) + Sync + 'a>;

impl Adjustment {
    fn prepare<'a>(&self, level: Level, inputs: &[Input<'a>]) -> Prepared<'a> {
        match *self {
            Self::Maps(ref chain) => {
                let steps = chain.steps(inputs);
                Box::new(move |start, scores| program::apply(level, &steps, start, scores))
            }
            Self::Mask { condition, when, value, ref shape } => {
                let (condition, value) = (inputs[condition], inputs[value].of::<f32>()[0]);
                let layout = Layout::broadcast(condition.shape, shape);
                Box::new(move |start, scores| {
                    let mut holds = [0u8; BLOCK];
                    for (start, scores) in (start..).step_by(BLOCK).zip(scores.chunks_mut(BLOCK)) {
                        layout.read(condition.of(), start, &mut holds[..scores.len()], |x| x);
                        for (score, holds) in scores.iter_mut().zip(&holds) {
                            *score = if (*holds != 0) == when { value } else { *score };
                        }
                    }
                })
            }
            Self::ReplaceNans { value } => {
                let value = inputs[value].of::<f32>()[0];
                Box::new(move |_, scores| {
                    scores.iter_mut().for_each(|score| *score = if score.is_nan() { value } else { *score });
                })
            }
        }
    }
}

/// Its first inputs are the queries, the keys and any values.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    pub sizes: Sizes,
    pub units: [Unit; 2],
    pub queries: Matrices,
    pub keys: Matrices,
    pub values: Option<Matrices>,
    pub before_softmax: Vec<Adjustment>,
    pub after_softmax: Vec<Adjustment>,
    /// These two name inputs. [`Scoring`] says what those hold.
    pub limits: Option<(Order, usize)>,
    pub sinks: Option<usize>,
    pub spares_blind_queries: bool,
}

impl Op for Attention {
    fn run(&self, Work { cpu, pool, inputs, out }: Work) -> Result<()> {
        let [before_softmax, after_softmax] =
            [&self.before_softmax, &self.after_softmax].map(|adjustments| {
                let prepared: Vec<_> =
                    adjustments.iter().map(|each| each.prepare(cpu.level, inputs)).collect();
                move |start: usize, scores: &mut [f32]| {
                    prepared.iter().for_each(|adjust| adjust(start, scores))
                }
            });
        let sight = self.limits.map(|(order, input)| {
            let (Sizes { heads, keys, .. }, pairs) = (self.sizes, inputs[input].of::<[i32; 2]>());
            move |head: usize, query: usize| order.visible(pairs[head / (heads / pairs.len())], query, keys)
        });
        let attention = kernel::Attention {
            sizes: self.sizes,
            units: self.units,
            queries: Side { matrices: &self.queries, values: inputs[0].of() },
            keys: Side { matrices: &self.keys, values: inputs[1].of() },
            values: self.values.as_ref().map(|matrices| Side { matrices, values: inputs[2].of() }),
            before_softmax: &before_softmax,
            after_softmax: &after_softmax,
            sight: sight.as_ref().map(|sight| sight as kernel::Sight),
            sinks: self.sinks.map_or(&[], |input| inputs[input].of()),
            spares_blind_queries: self.spares_blind_queries,
        };

        let (tasks, scratch_len) = (cpu.threads.task_count(attention.cost(cpu)), attention.scratch_len(cpu));
        element_count(&[scratch_len])?;
        let team = if tasks > 1 { &cpu.threads } else { &Threads::SERIAL };
        let outcome = Mutex::new(Ok(()));
        team.for_each(attention.shares(tasks, out.of()).into_iter(), |share| {
            match pool.allocate(DType::F32, scratch_len) {
                Ok(mut scratch) => attention.fill(cpu, share, scratch.of_mut()),
                Err(error) => *outcome.lock() = Err(error),
            }
        });
        outcome.into_inner()
    }
}
