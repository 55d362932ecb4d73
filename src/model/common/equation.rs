//! Einstein summation from its equation, such as `...ij,jk->...ik`.

use crate::error::{Result, bail, ensure};
use crate::model::view::View;
use crate::ops::Context;
use crate::ops::create::sequence;
use crate::ops::gather::take;
use crate::ops::view::broadcast;
use crate::tensor::{DType, MAX_RANK, Shape, Tensor};

/// The axes of an ellipsis get the labels below this, right-aligned. A letter is its code, which is above.
const ELLIPSIS_END: usize = MAX_RANK;

fn labels(term: &str, ellipsis_rank: impl FnOnce(usize) -> usize) -> Vec<usize> {
    let letters = |part: &str| part.bytes().map(usize::from).collect::<Vec<_>>();
    let Some((before, after)) = term.split_once("...") else { return letters(term) };
    let rank = ellipsis_rank(before.len() + after.len());
    [letters(before), (ELLIPSIS_END - rank..ELLIPSIS_END).collect(), letters(after)].concat()
}

pub fn einsum(cx: &dyn Context, equation: &str, operands: &[Tensor]) -> Result<Tensor> {
    let equation = equation.replace(' ', "");
    let (left, right) =
        equation.split_once("->").map_or((&equation[..], None), |(left, right)| (left, Some(right)));
    let is_term = |term: &str| term.replacen("...", "", 1).bytes().all(|byte| byte.is_ascii_alphabetic());
    let fits = left.split(',').count() == operands.len() && left.split(',').chain(right).all(is_term);
    ensure!(fits, InvalidArgument, "the equation '{equation}' does not suit {} operands", operands.len());
    let mut terms = Vec::new();
    for (term, x) in left.split(',').zip(operands) {
        let labels = labels(term, |letters| x.rank().saturating_sub(letters));
        ensure!(labels.len() == x.rank(), Shape, "the term '{term}' does not suit shape {:?}", x.shape());
        terms.push((x.clone(), labels));
    }
    let all = || terms.iter().flat_map(|(x, labels)| labels.iter().copied().zip(x.shape().iter().copied()));
    let ellipsis_start = all().map(|(label, _)| label).fold(ELLIPSIS_END, usize::min);
    let output = match right {
        Some(right) => labels(right, |_| ELLIPSIS_END - ellipsis_start),
        None => {
            let is_kept =
                |&label: &usize| label < ELLIPSIS_END || all().filter(|other| other.0 == label).count() == 1;
            (ellipsis_start..=usize::from(b'z')).filter(is_kept).collect()
        }
    };
    let size_of =
        |label: &usize| all().find(|other| other.0 == *label && other.1 != 1).map_or(1, |other| other.1);
    let prepare = |(x, labels): &(Tensor, Vec<usize>)| {
        diagonals(cx, broadcast(cx, x, &labels.iter().map(size_of).collect::<Shape>())?, labels.clone())
    };
    let (operands, labels): (Vec<_>, Vec<_>) = terms.iter().map(prepare).collect::<Result<_>>()?;
    crate::ops::einsum::einsum(cx, &operands, &labels, &output)
}

/// Takes the diagonal for each label that is repeated.
fn diagonals(cx: &dyn Context, mut x: Tensor, mut labels: Vec<usize>) -> Result<(Tensor, Vec<usize>)> {
    while let Some(pair) =
        (0..labels.len()).find_map(|b| Some([labels[..b].iter().position(|&a| a == labels[b])?, b]))
    {
        let others = (0..labels.len()).filter(|axis| !pair.contains(axis));
        let order: Shape = others.chain(pair).collect();
        let moved = View::from(x).in_order(cx, &order)?;
        let [ref outer @ .., len, _] = *moved.shape() else { bail!(Internal, "two axes are missing") };
        let places = sequence(cx, len, DType::I32, 0.0, len as f64 + 1.0)?;
        x = take(cx, &moved.reshape(&[outer, &[len * len]].concat())?, &places, outer.len(), 0)?;
        labels = order[..order.len() - 1].iter().map(|&axis| labels[axis]).collect();
    }
    Ok((x, labels))
}
