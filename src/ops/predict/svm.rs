//! Support vector machines, and linear models, which are those with one vector for each score.

use std::ops::{Range, RangeInclusive};
use std::slice::ChunksExact;

use ndarray::aview1;

use super::Predictor;
use super::scores::{Single, Transform, best, logistic};
use crate::error::{Result, ensure};

#[derive(Clone, Copy)]
pub enum Kernel {
    Linear,
    Polynomial { gamma: f64, shift: f64, degree: f64 },
    Radial { gamma: f64 },
    Sigmoid { gamma: f64, shift: f64 },
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    aview1(a).dot(&aview1(b))
}

/// The vectors that a row is compared with.
pub struct Vectors {
    values: Vec<f64>,
    len: usize,
    kernel: Kernel,
}

impl Vectors {
    pub fn new(values: Vec<f64>, count: usize, kernel: Kernel) -> Result<Self> {
        let fits = count > 0 && !values.is_empty() && values.len().is_multiple_of(count);
        ensure!(fits, Model, "{} numbers for {count} vectors", values.len());
        Ok(Self { len: values.len() / count, values, kernel })
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.len
    }

    fn compare(&self, row: &[f64]) -> Vec<f64> {
        let likeness = |vector: &[f64]| match self.kernel {
            Kernel::Linear => dot(row, vector),
            Kernel::Polynomial { gamma, shift, degree } => (gamma * dot(row, vector) + shift).powf(degree),
            Kernel::Sigmoid { gamma, shift } => (gamma * dot(row, vector) + shift).tanh(),
            Kernel::Radial { gamma } => {
                (-gamma * row.iter().zip(vector).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()).exp()
            }
        };
        self.values.chunks_exact(self.len).map(likeness).collect()
    }
}

/// What a row's likeness to each vector becomes. A classifier's scores are followed by the number of the best class.
pub enum Decision {
    /// Each is a score of its own, once an intercept is added.
    Targets {
        intercepts: Vec<f64>,
    },
    Classes {
        intercepts: Vec<f64>,
    },
    /// The one vector separates two classes.
    TwoClasses {
        intercept: f64,
    },
    /// One weighted sum. A detector of outliers gives only its sign.
    Sum {
        weights: Vec<f64>,
        intercept: f64,
        gives_sign: bool,
    },
    Duels(Duels),
}

pub struct Machine {
    vectors: Vectors,
    decision: Decision,
    transform: Transform,
}

impl Machine {
    pub fn new(vectors: Vectors, decision: Decision, transform: Transform) -> Result<Self> {
        let (count, given) = match &decision {
            Decision::Targets { intercepts } | Decision::Classes { intercepts } => {
                (vectors.count(), intercepts.len())
            }
            Decision::TwoClasses { .. } => (vectors.count(), 1),
            Decision::Sum { weights, .. } => (vectors.count(), weights.len()),
            Decision::Duels(duels) => (vectors.count(), duels.vector_count()),
        };
        ensure!(count == given, Model, "{given} coefficients or intercepts for {count} vectors");
        Ok(Self { vectors, decision, transform })
    }

    fn decide(&self, likenesses: &[f64], out: &mut [f64]) {
        let add = |intercepts: &[f64], out: &mut [f64]| {
            out.iter_mut()
                .zip(likenesses.iter().zip(intercepts))
                .for_each(|(out, (x, shift))| *out = x + shift);
        };
        match &self.decision {
            Decision::Targets { intercepts } => {
                add(intercepts, out);
                self.transform.apply_to_targets(out);
            }
            Decision::Classes { intercepts } => {
                let (scores, class) = out.split_at_mut(intercepts.len());
                add(intercepts, scores);
                class[0] = best(scores) as f64;
                self.transform.apply(scores);
            }
            Decision::TwoClasses { intercept } => {
                let score = likenesses[0] + intercept;
                out[..2].copy_from_slice(&Single::Probability.spread(score, self.transform));
                out[2] = Single::Margin.is_positive(score).into();
            }
            Decision::Sum { weights, intercept, gives_sign } => {
                let sum = dot(weights, likenesses) + intercept;
                out[0] = if *gives_sign { 2.0 * f64::from(sum > 0.0) - 1.0 } else { sum };
            }
            Decision::Duels(duels) => duels.decide(likenesses, self.transform, out),
        }
    }
}

impl Predictor for Machine {
    fn features(&self) -> RangeInclusive<usize> {
        self.vectors.len..=self.vectors.len
    }

    fn width(&self) -> usize {
        match &self.decision {
            Decision::Targets { intercepts } => intercepts.len(),
            Decision::Classes { intercepts } => intercepts.len() + 1,
            Decision::TwoClasses { .. } => 3,
            Decision::Sum { .. } => 1,
            Decision::Duels(duels) => duels.score_count() + 1,
        }
    }

    fn cost(&self) -> usize {
        self.vectors.values.len() + 30 * (self.vectors.count() + self.width())
    }

    fn predict(&self, rows: ChunksExact<f64>, out: &mut [f64]) {
        for (row, out) in rows.zip(out.chunks_exact_mut(self.width())) {
            self.decide(&self.vectors.compare(row), out);
        }
    }
}

/// LIBSVM's classifier: each pair of classes has a margin, and the class that wins most pairs is chosen.
pub struct Duels {
    /// The vectors of each class.
    spans: Vec<Range<usize>>,
    /// A vector has a weight against each other class: `[classes - 1, vectors]`.
    weights: Vec<f64>,
    intercepts: Vec<f64>,
    /// For each pair, the slope and shift that turn its margin into a probability. It may be empty.
    calibration: Vec<[f64; 2]>,
}

impl Duels {
    pub fn new(
        counts: &[usize],
        weights: Vec<f64>,
        intercepts: Vec<f64>,
        calibration: Vec<[f64; 2]>,
    ) -> Result<Self> {
        let mut end = 0;
        let spans = counts.iter().map(|count| {
            end += count;
            end - count..end
        });
        let duels = Self { spans: spans.collect(), weights, intercepts, calibration };
        let (classes, pairs) = (counts.len(), counts.len() * counts.len().saturating_sub(1) / 2);
        let fits = classes >= 2
            && Some(duels.weights.len()) == duels.vector_count().checked_mul(classes - 1)
            && duels.intercepts.len() == pairs
            && [0, pairs].contains(&duels.calibration.len());
        ensure!(fits, Model, "coefficients that do not suit {classes} classes");
        Ok(duels)
    }

    fn vector_count(&self) -> usize {
        self.spans.last().map_or(0, |span| span.end)
    }

    fn score_count(&self) -> usize {
        if self.calibration.is_empty() { self.intercepts.len().max(2) } else { self.spans.len() }
    }

    fn pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        let classes = self.spans.len();
        (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| [first, second]))
    }

    fn decide(&self, likenesses: &[f64], transform: Transform, out: &mut [f64]) {
        let support = |class: usize, row: usize| {
            let span = self.spans[class].clone();
            dot(&self.weights[row * likenesses.len()..][span.clone()], &likenesses[span])
        };
        let (mut wins, mut margins) = (vec![0.0; self.spans.len()], self.intercepts.clone());
        for ([first, second], margin) in self.pairs().zip(&mut margins) {
            *margin += support(first, second - 1) + support(second, first);
            wins[if *margin > 0.0 { first } else { second }] += 1.0;
        }
        let (scores, class) = out.split_at_mut(self.score_count());
        class[0] = best(&wins) as f64;
        match margins[..] {
            _ if !self.calibration.is_empty() => self.couple(&margins, scores),
            [margin] => {
                let single = if transform == Transform::None { Single::Margin } else { Single::Probability };
                return scores.copy_from_slice(&single.spread(margin, transform));
            }
            _ => scores.copy_from_slice(&margins),
        }
        transform.apply(scores);
    }

    /// The probabilities of the classes that best explain those of the pairs: method 2 of Wu, Lin and Weng (2004).
    /// It stops where LIBSVM does, well before the last digits have settled.
    fn couple(&self, margins: &[f64], chances: &mut [f64]) {
        let classes = self.spans.len();
        let mut costs = vec![vec![0.0; classes]; classes];
        for (([first, second], margin), [slope, shift]) in self.pairs().zip(margins).zip(&self.calibration) {
            let win = logistic(-(slope * margin + shift)).clamp(1e-7, 1.0 - 1e-7);
            costs[first][first] += (1.0 - win) * (1.0 - win);
            costs[second][second] += win * win;
            costs[first][second] = -win * (1.0 - win);
            costs[second][first] = costs[first][second];
        }
        chances.fill(1.0 / classes as f64);
        let slopes_at = |chances: &[f64]| costs.iter().map(|row| dot(row, chances)).collect::<Vec<_>>();
        for _ in 0..100 {
            let mut slopes = slopes_at(chances);
            let mean = dot(chances, &slopes);
            if slopes.iter().all(|slope| (slope - mean).abs() < 0.005 / classes as f64) {
                break;
            }
            for (class, row) in costs.iter().enumerate() {
                let step = (dot(chances, &slopes) - slopes[class]) / row[class];
                chances[class] += step;
                chances.iter_mut().for_each(|chance| *chance /= 1.0 + step);
                slopes
                    .iter_mut()
                    .zip(row)
                    .for_each(|(slope, cost)| *slope = (*slope + step * cost) / (1.0 + step));
            }
        }
    }
}
