//! `(x - mean(x)) / sqrt(mean((x - mean(x))²) + epsilon)` along the last axis becomes one pass, as does the same
//! with a reciprocal square root. The scale and shift that follow it become its epilogue.

use std::sync::Arc;

use super::counters::Counters;
use crate::engine::listing::{Listing, Reference, Shaped};
use crate::error::Result;
use crate::kernels::math::{Binary, Unary};
use crate::kernels::program::Step;
use crate::kernels::standardize::{Scaling, Standardizer};
use crate::ops::chain::Map;
use crate::ops::reduce::{Reduce, Reduction};
use crate::ops::{Instruction, Op, Producer, Work};
use crate::tensor::DType;

/// Its inputs are `x` and `epsilon`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Standardize {
    row_len: usize,
    scaling: Scaling,
}

impl Producer for Standardize {
    fn produce(&self, Work { cpu, inputs, out, .. }: Work, steps: &[Step]) -> Result<()> {
        let (&Self { row_len, scaling }, epsilon) = (self, inputs[1].of()[0]);
        Standardizer { row_len, epsilon, scaling, steps }.run(cpu, inputs[0].of(), out.of());
        Ok(())
    }
}

struct Found {
    op: Standardize,
    inputs: [Reference; 2],
    /// The lines in between.
    inner: [usize; 6],
}

pub fn fuse(listing: &mut Listing, counters: &mut Counters) {
    for line in 0..listing.lines.len() {
        let Some(Found { op, inputs, inner }) = find(listing, line) else { continue };
        inner.into_iter().for_each(|line| drop(listing.take(line)));
        // The pattern read it twice.
        listing.lines[inputs[0].line].uses -= 1;
        let last = listing.take(line);
        listing.put(line, Instruction { op: Arc::new(op), inputs: inputs.into(), ..last });
        counters.chained_ops += inner.len();
    }
}

fn find(listing: &Listing, line: usize) -> Option<Found> {
    let last = listing.instruction(line)?;
    let (scaling, root) = match last.op.downcast()? {
        Map::Binary(Binary::Div) => (Scaling::ByDivision, Unary::Sqrt),
        Map::Binary(Binary::Mul) => (Scaling::ByReciprocal, Unary::Rsqrt),
        _ => return None,
    };
    let (centred, spread) = (&last.inputs[0], &last.inputs[1]);
    let [sum] = inputs_of(listing.private_source(spread), Map::Unary(root))?;
    let [variance, epsilon] = inputs_of(listing.private_source(sum), Map::Binary(Binary::Add))?;
    let row_len = *centred.shape.last()?;
    let mean_of_rows = || Reduce { op: Reduction::Mean, sizes: [spread.count(), row_len, 1] };
    let [squares] = inputs_of(listing.private_source(variance), mean_of_rows())?;
    let [squared] = inputs_of(listing.private_source(squares), Map::Unary(Unary::Square))?;
    let [x, mean] = inputs_of(listing.instruction(centred.line), Map::Binary(Binary::Sub))?;
    let [averaged] = inputs_of(listing.private_source(mean), mean_of_rows())?;

    let is_per_row = |whole: &Reference, part: &Reference| {
        let outer = whole.shape.strip_suffix(&[row_len]);
        outer.is_some() && outer == part.shape.strip_suffix(&[1])
    };
    let between = &listing.lines[centred.line];
    let is_closed =
        squared.line == centred.line && averaged.line == x.line && between.uses == 2 && !between.is_observed;
    let are_floats = [x, epsilon].iter().all(|input| listing.lines[input.line].dtype == DType::F32);
    let fits = is_per_row(centred, spread) && is_per_row(x, mean) && epsilon.count() == 1;
    (is_closed && are_floats && fits).then(|| Found {
        op: Standardize { row_len, scaling },
        inputs: [x.clone(), epsilon.clone()],
        inner: [spread, sum, variance, squares, centred, mean].map(|value| value.line),
    })
}

fn inputs_of<const N: usize>(
    instruction: Option<&Instruction<Reference>>,
    op: impl Op,
) -> Option<&[Reference; N]> {
    instruction.filter(|instruction| instruction.op.equals(&op))?.inputs[..].try_into().ok()
}
