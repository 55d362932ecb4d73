//! Einstein summation, as a series of batched matrix products.

use super::elementwise::binary;
use super::matmul::matmul;
use super::prelude::*;
use super::reduce::{Reduction, reduce};
use super::view::transpose;
use crate::kernels::math::Binary;

/// A tensor with a label on each axis.
struct Term {
    tensor: Tensor,
    labels: Vec<usize>,
}

/// `labels` names the axes of each operand, and `output` those that are not summed over.
pub fn einsum(
    cx: &dyn Context,
    operands: &[Tensor],
    labels: &[Vec<usize>],
    output: &[usize],
) -> Result<Tensor> {
    let distinct =
        |labels: &[usize]| labels.iter().enumerate().all(|(at, label)| !labels[..at].contains(label));
    let fits = operands.len() == labels.len()
        && operands.iter().zip(labels).all(|(x, labels)| x.rank() == labels.len() && distinct(labels))
        && distinct(output)
        && output.iter().all(|label| labels.iter().any(|labels| labels.contains(label)));
    ensure!(fits, InvalidArgument, "the labels {labels:?} -> {output:?} do not suit the operands");

    let mut result: Option<Term> = None;
    for (index, operand) in operands.iter().enumerate() {
        let later =
            |label: &usize| output.contains(label) || labels[index + 1..].iter().any(|l| l.contains(label));
        let term = Term { tensor: operand.clone(), labels: labels[index].clone() };
        result = Some(match result {
            None => term.keep(cx, later)?,
            Some(left) => {
                left.times(cx, &term.keep(cx, |label| later(label) || left.labels.contains(label))?, later)?
            }
        });
    }
    let Some(result) = result else { bail!(InvalidArgument, "there are no operands") };
    transpose(cx, &result.tensor, &result.axes(output))
}

impl Term {
    fn axes(&self, labels: &[usize]) -> Shape {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    fn sizes(&self, labels: &[usize]) -> Shape {
        self.axes(labels).iter().map(|&axis| self.tensor.shape()[axis]).collect()
    }

    /// Sums over the labels that are not wanted.
    fn keep(self, cx: &dyn Context, wanted: impl Fn(&usize) -> bool) -> Result<Self> {
        let (labels, summed): (Vec<_>, Vec<_>) = self.labels.iter().partition(|label| wanted(label));
        Ok(Self { tensor: reduce(cx, Reduction::Sum, &self.tensor, &self.axes(&summed), false)?, labels })
    }

    /// The tensor with each group of labels merged into one axis.
    fn grouped(&self, cx: &dyn Context, groups: [&[usize]; 3]) -> Result<Tensor> {
        let shape = groups.map(|group| self.sizes(group).iter().product());
        transpose(cx, &self.tensor, &self.axes(&groups.concat()))?.reshape(&shape)
    }

    fn times(&self, cx: &dyn Context, right: &Self, wanted: impl Fn(&usize) -> bool) -> Result<Self> {
        let (shared, rows): (Vec<_>, Vec<_>) =
            self.labels.iter().partition(|label| right.labels.contains(label));
        let columns: Vec<_> = right.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let shapes = (self.tensor.shape(), right.tensor.shape());
        ensure!(
            self.sizes(&shared) == right.sizes(&shared),
            Shape,
            "shapes {shapes:?} differ on a shared label"
        );
        let (batch, summed): (Vec<_>, Vec<_>) = shared.iter().partition(|label| wanted(label));

        let (a, b) =
            (self.grouped(cx, [&batch, &rows, &summed])?, right.grouped(cx, [&batch, &summed, &columns])?);
        let product = if summed.is_empty() {
            binary(cx, Binary::Mul, &a, &b)?
        } else {
            matmul(cx, &a, &b, false, false)?
        };
        let shape = [&self.sizes(&batch)[..], &self.sizes(&rows), &right.sizes(&columns)].concat();
        Ok(Self { tensor: product.reshape(&shape)?, labels: [batch, rows, columns].concat() })
    }
}
