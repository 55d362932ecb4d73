//! Non-maximum suppression.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::prelude::*;

#[derive(Clone, Copy)]
pub struct Suppression {
    pub max_boxes: usize,
    pub max_overlap: f64,
    pub min_score: f64,
    /// Above zero, an overlap lowers a score by a Gaussian of this width instead of removing the box.
    pub sigma: f64,
}

struct Candidate {
    score: f32,
    index: usize,
    /// How many of the chosen boxes the score already accounts for.
    compared: usize,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.total_cmp(&other.score).then(Reverse(self.index).cmp(&Reverse(other.index)))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

impl Suppression {
    /// The indices and the scores of the boxes that remain, best first.
    pub fn apply(self, cx: &dyn Context, boxes: &Tensor, scores: &Tensor) -> Result<[Tensor; 2]> {
        let [count] = scores.dims("the scores")?;
        ensure!(
            boxes.shape() == [count, 4],
            Shape,
            "the boxes have shape {:?}, not [{count}, 4]",
            boxes.shape()
        );
        let (boxes, scores) = (float(cx, boxes)?, float(cx, scores)?);
        let (indices, scores) = self.choose(cx.read(&boxes)?.of(), cx.read(&scores)?.of());
        let shape = [indices.len()];
        Ok([cx.constant(&shape, DType::I32, &indices)?, cx.constant(&shape, DType::F32, &scores)?])
    }

    pub fn choose(self, boxes: &[[f32; 4]], scores: &[f32]) -> (Vec<i32>, Vec<f32>) {
        let passes = |score: f32| score > self.min_score as f32;
        let all = scores.iter().enumerate().map(|(index, &score)| Candidate { score, index, compared: 0 });
        let mut candidates: BinaryHeap<_> = all.filter(|candidate| passes(candidate.score)).collect();
        let (mut chosen, mut chosen_scores) = (Vec::<i32>::new(), Vec::new());
        while let Some(Candidate { score, index, compared }) =
            candidates.pop().filter(|_| chosen.len() < self.max_boxes)
        {
            let mut overlaps =
                chosen[compared..].iter().rev().map(|&other| overlap(boxes[index], boxes[other as usize]));
            let decayed = if self.sigma > 0.0 {
                overlaps.fold(score, |score, overlap| {
                    score * (-0.5 / self.sigma as f32 * overlap * overlap).exp()
                })
            } else if overlaps.any(|overlap| overlap > self.max_overlap as f32) {
                continue;
            } else {
                score
            };
            if decayed == score {
                chosen.push(index as i32);
                chosen_scores.push(score);
            } else if passes(decayed) {
                candidates.push(Candidate { score: decayed, index, compared: chosen.len() });
            }
        }
        (chosen, chosen_scores)
    }
}

/// Intersection over union. Either pair of opposite corners may describe a box.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let ordered = |[y0, x0, y1, x1]: [f32; 4]| [y0.min(y1), x0.min(x1), y0.max(y1), x0.max(x1)];
    let area = |[top, left, bottom, right]: [f32; 4]| (bottom - top).max(0.0) * (right - left).max(0.0);
    let (a, b) = (ordered(a), ordered(b));
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}
