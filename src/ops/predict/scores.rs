//! From a model's raw scores to what it reports.

use std::f64::consts::{PI, SQRT_2};

#[derive(Clone, Copy, PartialEq)]
pub enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax in which a score of zero stays zero.
    SoftmaxOfNonzero,
    Probit,
}

pub fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// With Winitzki's approximation of the inverse error function, as onnxruntime has it.
fn probit(probability: f64) -> f64 {
    const A: f64 = 0.147;
    let x = 2.0 * probability - 1.0;
    let log = (1.0 - x * x).ln();
    let middle = 2.0 / (PI * A) + log / 2.0;
    SQRT_2 * ((middle * middle - log / A).sqrt() - middle).sqrt().copysign(x)
}

impl Transform {
    pub fn apply(self, scores: &mut [f64]) {
        match self {
            Self::None => {}
            Self::Logistic => scores.iter_mut().for_each(|score| *score = logistic(*score)),
            Self::Probit => scores.iter_mut().for_each(|score| *score = probit(*score)),
            Self::Softmax | Self::SoftmaxOfNonzero => {
                let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                for score in &mut *scores {
                    let stays_zero = self == Self::SoftmaxOfNonzero && score.abs() <= 1e-7;
                    *score = if stays_zero { 0.0 } else { (*score - largest).exp() };
                }
                let sum: f64 = scores.iter().sum();
                scores.iter_mut().for_each(|score| *score /= sum);
            }
        }
    }

    /// onnxruntime leaves a regressor's only score as it is, unless the transform is the probit.
    pub fn apply_to_targets(self, scores: &mut [f64]) {
        if scores.len() > 1 || self == Self::Probit {
            self.apply(scores);
        }
    }
}

/// What the one score of a model with two classes is.
#[derive(Clone, Copy, PartialEq)]
pub enum Single {
    Probability,
    Margin,
}

impl Single {
    pub fn is_positive(self, score: f64) -> bool {
        score > if self == Self::Probability { 0.5 } else { 0.0 }
    }

    /// A score for each of the two classes.
    pub fn spread(self, score: f64, transform: Transform) -> [f64; 2] {
        match (self, transform) {
            (_, Transform::Logistic) => [logistic(-score), logistic(score)],
            (Self::Probability, _) => [1.0 - score, score],
            (Self::Margin, _) => [-score, score],
        }
    }
}

/// The place of the first largest score. A NaN never wins.
pub fn best(scores: &[f64]) -> usize {
    let numbers = scores.iter().enumerate().filter(|(_, score)| !score.is_nan());
    numbers.reduce(|best, next| if next.1 > best.1 { next } else { best }).map_or(0, |(place, _)| place)
}
