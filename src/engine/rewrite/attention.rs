//! A product, any scaling and masking, a softmax and a second product become one pass that stores no scores.
//!
//! The copies that split the heads before it and join them after it go too. If something else reads the weights,
//! the pass ends with the softmax.

use std::sync::Arc;

use smallvec::SmallVec;

use super::counters::Counters;
use super::unused::remove_unused;
use crate::engine::listing::{Listing, Reference, Shaped};
use crate::kernels::attention::{BLOCK_ROWS, Matrices, Sizes};
use crate::kernels::layout::Layout;
use crate::kernels::split::Unit;
use crate::ops::Instruction;
use crate::ops::attention::{Adjustment, Attention};
use crate::ops::chain::{Chain, Link, Map, Origin};
use crate::ops::compare::{Predicate, Select};
use crate::ops::matmul::MatMul;
use crate::ops::normalize::Softmax;
use crate::ops::pack::{Order, Pack};
use crate::ops::view::Strided;
use crate::tensor::DType;

/// How many elementwise ops may lie between the first product and the softmax.
const MAX_ADJUSTMENTS: usize = 8;

type Listed = Instruction<Reference>;
type Inputs = SmallVec<[Reference; 2]>;

/// An elementwise op, and which of its operands is the scores.
type Stage<'a> = (&'a Listed, usize);

pub fn fuse(listing: &mut Listing, counters: &mut Counters) {
    let is_softmax = |line: &usize| listing.instruction(*line).is_some_and(|each| each.op.is::<Softmax>());
    let softmaxes: Vec<_> = (0..listing.lines.len()).filter(is_softmax).collect();
    if softmaxes.is_empty() {
        return;
    }
    let mut last_readers = vec![0; listing.lines.len()];
    for line in 0..listing.lines.len() {
        let inputs = listing.instruction(line).into_iter().flat_map(|reader| &reader.inputs);
        inputs.for_each(|input| last_readers[input.line] = line);
    }
    for softmax in softmaxes {
        let Some((line, op, inputs)) = Search { listing, last_readers: &last_readers }.around(softmax) else {
            continue;
        };
        counters.chained_ops += op.before_softmax.len() + op.after_softmax.len();
        let last = listing.take(line);
        last.inputs.iter().for_each(|input| listing.lines[input.line].uses -= 1);
        inputs.iter().for_each(|input| listing.lines[input.line].uses += 1);
        listing.put(line, Instruction { op: Arc::new(op), inputs, ..last });
    }
    remove_unused(listing);
}

struct Search<'a> {
    listing: &'a Listing,
    last_readers: &'a [usize],
}

/// From the softmax to the second product.
struct Tail<'a> {
    stages: Vec<Stage<'a>>,
    line: usize,
    width: usize,
    unit: Unit,
    values: (Reference, Matrices),
}

impl<'a> Search<'a> {
    /// The op, its inputs, and the line that it stands on.
    fn around(&self, softmax: usize) -> Option<(usize, Attention, Inputs)> {
        let scores = &self.listing.instruction(softmax)?.inputs[0];
        let (first, stages) = self.back_to_product(scores, MAX_ADJUSTMENTS)?;
        let product: &MatMul = first.op.downcast()?;
        let (queries, keys, depth) = (product.rows, product.panels.columns, product.panels.depth);
        if scores.shape.last() != Some(&keys) || depth == 0 {
            return None;
        }
        let heads = scores.count() / (queries * keys);
        let mut sizes = Sizes { heads, queries, keys, depth, width: keys, sharing: 1, interleaving: 1 };

        let picks = product.batches.as_ref().map_or_else(|| in_turn(heads), |[left, _]| left.clone());
        let (query_input, query_rows) = self.matrices(&first.inputs[0], [queries, depth], picks, true);
        let (key_input, key_columns) = self.right_side(first, heads)?;
        let mut inputs = Inputs::from([query_input, key_input]);
        let (mut line, mut values, mut later_stages) = (softmax, None, Vec::new());
        let mut units = [product.unit, Unit::Vector];
        if let Some(tail) = self.on_to_product(softmax, sizes) {
            (sizes.width, units[1]) = (tail.width, tail.unit);
            (line, sizes.interleaving) = self.joining(tail.line, sizes).unwrap_or((tail.line, 1));
            inputs.push(tail.values.0);
            (values, later_stages) = (Some(tail.values.1), tail.stages);
        }
        let [before_softmax, after_softmax] = [stages, later_stages]
            .map(|stages| stages.into_iter().map(|stage| self.adjustment(stage, &mut inputs)).collect());
        let op = Attention {
            sizes,
            units,
            queries: query_rows,
            keys: transposed(key_columns),
            values,
            before_softmax,
            after_softmax,
            limits: None,
            sinks: None,
            spares_blind_queries: false,
        };
        Some((line, op, inputs))
    }

    /// The product that a value comes from, and the ops in between.
    fn back_to_product(&self, value: &Reference, most: usize) -> Option<(&'a Listed, Vec<Stage<'a>>)> {
        let source = self.listing.private_source(value)?;
        if source.op.is::<MatMul>() {
            return Some((source, Vec::new()));
        }
        let most = most.checked_sub(1)?;
        (0..source.inputs.len()).filter(|&at| can_adjust(source, at)).find_map(|at| {
            let (product, mut stages) = self.back_to_product(&source.inputs[at], most)?;
            stages.push((source, at));
            Some((product, stages))
        })
    }

    fn on_to_product(&self, mut line: usize, sizes: Sizes) -> Option<Tail<'a>> {
        let mut stages = Vec::new();
        loop {
            let (value, next) = (&self.listing.lines[line], self.last_readers[line]);
            let reader = self.listing.instruction(next)?;
            let at = reader.inputs.iter().position(|input| input.line == line)?;
            if value.is_observed || value.uses != 1 + usize::from(self.replaces_nans((reader, at))) {
                return None;
            }
            if let Some(MatMul { rows, panels, unit, .. }) = reader.op.downcast() {
                let fits = (at, *rows, panels.depth) == (0, sizes.queries, sizes.keys)
                    && reader.output_len() == sizes.heads * rows * panels.columns;
                let values = self.right_side(reader, sizes.heads).filter(|_| fits)?;
                return Some(Tail { stages, line: next, width: panels.columns, unit: *unit, values });
            }
            stages.push(can_adjust(reader, at).then_some((reader, at))?);
            line = next;
        }
    }

    /// Whether it is `where(is_nan(x), value, x)`, as PyTorch writes for queries that see no key.
    fn replaces_nans(&self, (select, at): Stage) -> bool {
        let tests_scores = |test: &Listed| {
            test.op.equals(&Predicate::IsNan)
                && (test.inputs[0].line, &select.inputs[0].shape)
                    == (select.inputs[2].line, &select.inputs[2].shape)
        };
        select.op.is::<Select>()
            && at == 2
            && self.listing.private_source(&select.inputs[0]).is_some_and(tests_scores)
    }

    /// Adds its other operands to `inputs`.
    fn adjustment(&self, stage @ (instruction, at): Stage, inputs: &mut Inputs) -> Adjustment {
        let mut input = |operand: usize| {
            inputs.push(instruction.inputs[operand].clone());
            inputs.len() - 1
        };
        let shape = instruction.shape.clone();
        match instruction.op.downcast::<Map>() {
            Some(&map) => {
                let origin =
                    |operand| if operand == at { Origin::Result(0) } else { Origin::Input(input(operand)) };
                let operands = (0..instruction.inputs.len()).map(origin).collect();
                Adjustment::Maps(Chain(vec![Link { map, shape, operands }]))
            }
            None if self.replaces_nans(stage) => Adjustment::ReplaceNans { value: input(1) },
            None => Adjustment::Mask { condition: input(0), when: at == 2, value: input(3 - at), shape },
        }
    }

    /// What a product's right side is packed from, as matrices with the depth down their columns.
    fn right_side(&self, product: &Listed, heads: usize) -> Option<(Reference, Matrices)> {
        let MatMul { rows, panels, unit, batches } = product.op.downcast()?;
        // Many heads with a few queries each are one product for the matrix unit, but would be many here.
        if *unit == Unit::Matrix && *rows <= BLOCK_ROWS {
            return None;
        }
        let packing = self.listing.private_source(&product.inputs[1])?;
        let picks =
            batches.as_ref().map_or_else(|| Layout::new(0, &[heads], &[0]), |[_, right]| right.clone());
        let source = &packing.inputs[0];
        match packing.op.downcast::<Pack>().filter(|_| packing.dtype == DType::F32)?.order {
            Order::RowMajor => Some(self.matrices(source, [panels.depth, panels.columns], picks, false)),
            Order::Transposed => {
                let (source, matrices) = self.matrices(source, [panels.columns, panels.depth], picks, false);
                Some((source, transposed(matrices)))
            }
            _ => None,
        }
    }

    /// Where to read a stack of matrices: in what it is copied from, if that has them evenly spaced.
    fn matrices(
        &self,
        stack: &Reference,
        [rows, columns]: [usize; 2],
        picks: Layout,
        needs_unbroken_rows: bool,
    ) -> (Reference, Matrices) {
        let uncopied = self.listing.private_source(stack).and_then(|copy| {
            let (column_step, row_starts) = copy.op.downcast::<Strided>()?.0.split_runs(columns)?;
            let (row_step, starts) = row_starts.split_runs(rows)?;
            let matrices = Matrices { picks: picks.clone(), starts, row_step, column_step };
            (column_step == 1 || !needs_unbroken_rows).then(|| (copy.inputs[0].clone(), matrices))
        });
        uncopied.unwrap_or_else(|| {
            let starts = Layout::new(0, &[stack.count() / (rows * columns)], &[(rows * columns) as isize]);
            (stack.clone(), Matrices { picks, starts, row_step: columns, column_step: 1 })
        })
    }

    /// The copy that puts the heads of each query side by side, and how many those are.
    fn joining(&self, line: usize, Sizes { heads, queries, width, .. }: Sizes) -> Option<(usize, usize)> {
        let next = self.last_readers[line];
        let copy = self.listing.instruction(next).filter(|_| self.listing.lines[line].is_private())?;
        let &[.., joined, _] = &copy.shape[..] else { return None };
        let strides = [joined * queries * width, width, queries * width, 1].map(|stride| stride as isize);
        let expected = Strided(Layout::new(0, &[heads / joined, queries, joined, width], &strides));
        (heads % joined == 0 && copy.op.equals(&expected)).then_some((next, joined))
    }
}

/// Whether the op can change its operand number `at` in place.
fn can_adjust(instruction: &Listed, at: usize) -> bool {
    let Instruction { op, inputs, .. } = instruction;
    let is_mask = op.is::<Select>() && at > 0 && inputs[3 - at].count() == 1;
    (op.is::<Map>() || is_mask) && inputs[at].count() == instruction.output_len()
}

fn in_turn(count: usize) -> Layout {
    Layout::new(0, &[count], &[1])
}

fn transposed(matrices: Matrices) -> Matrices {
    Matrices { row_step: matrices.column_step, column_step: matrices.row_step, ..matrices }
}
