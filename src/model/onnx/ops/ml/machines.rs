//! Linear models and support vector machines.

use super::super::prelude::*;
use super::{class_labels, classifier, numbers, regressor, transform};
use crate::ops::predict::svm::{Decision, Duels, Kernel, Machine, Vectors};

pub const OPS: &[TableLine] = &[
    ("ai.onnx.ml.LinearRegressor", |s| regressor(s, linear_regressor(s), Some(DType::F32))),
    ("ai.onnx.ml.SVMRegressor", |s| regressor(s, svm_regressor(s), Some(DType::F32))),
    ("ai.onnx.ml.LinearClassifier", |s| {
        let labels = class_labels(s);
        classifier(s, linear_classifier(s, labels.len()), labels)
    }),
    ("ai.onnx.ml.SVMClassifier", |s| {
        let labels = class_labels(s);
        classifier(s, svm_classifier(s, labels.len()), labels)
    }),
];

/// One vector of coefficients for each score.
fn hyperplanes(s: &Site, count: usize) -> Result<Vectors> {
    Vectors::new(numbers(s, "coefficients"), count, Kernel::Linear)
}

fn linear_regressor(s: &Site) -> Result<Machine> {
    let (mut intercepts, transform) = (numbers(s, "intercepts"), transform(s));
    let vectors = hyperplanes(s, s.size("targets", 1))?;
    if intercepts.is_empty() {
        intercepts.resize(vectors.count(), 0.0);
    }
    Machine::new(vectors, Decision::Targets { intercepts }, transform)
}

fn linear_classifier(s: &Site, classes: usize) -> Result<Machine> {
    s.ignore(&["multi_class"]);
    let (mut intercepts, transform) = (numbers(s, "intercepts"), transform(s));
    if intercepts.is_empty() {
        intercepts.resize(classes, 0.0);
    }
    let (count, decision) = match intercepts[..] {
        [intercept] if classes == 2 => (1, Decision::TwoClasses { intercept }),
        _ => (classes, Decision::Classes { intercepts }),
    };
    Machine::new(hyperplanes(s, count)?, decision, transform)
}

fn kernel(s: &Site) -> Kernel {
    let parameters = numbers(s, "kernel_params");
    let [gamma, shift, degree] = [0, 1, 2].map(|at| parameters.get(at).copied().unwrap_or(0.0));
    let kernels = [
        ("LINEAR", Kernel::Linear),
        ("POLY", Kernel::Polynomial { gamma, shift, degree }),
        ("RBF", Kernel::Radial { gamma }),
        ("SIGMOID", Kernel::Sigmoid { gamma, shift }),
    ];
    s.choice("kernel_type", &kernels)
}

fn svm_regressor(s: &Site) -> Result<Machine> {
    let (kernel, transform, gives_sign) = (kernel(s), transform(s), s.flag("one_class", false));
    let (supports, intercept) =
        (numbers(s, "support_vectors"), numbers(s, "rho").first().copied().unwrap_or(0.0));
    let (weights, vectors) = match s.size("n_supports", 0) {
        0 => (vec![1.0], hyperplanes(s, 1)?),
        count => (numbers(s, "coefficients"), Vectors::new(supports, count, kernel)?),
    };
    Machine::new(vectors, Decision::Sum { weights, intercept, gives_sign }, transform)
}

fn svm_classifier(s: &Site, classes: usize) -> Result<Machine> {
    let (kernel, transform, counts) =
        (kernel(s), transform(s), s.sizes("vectors_per_class").unwrap_or_default());
    let [supports, weights, intercepts, slopes, shifts] =
        ["support_vectors", "coefficients", "rho", "prob_a", "prob_b"].map(|name| numbers(s, name));
    let count = counts.iter().sum();
    if count == 0 {
        let intercepts = vec![intercepts.first().copied().unwrap_or(0.0); classes];
        return Machine::new(hyperplanes(s, classes)?, Decision::Classes { intercepts }, transform);
    }
    ensure!(counts.len() == classes, Model, "vectors for {} of {classes} classes", counts.len());
    let duels =
        Duels::new(&counts, weights, intercepts, slopes.into_iter().zip(shifts).map(Into::into).collect())?;
    Machine::new(Vectors::new(supports, count, kernel)?, Decision::Duels(duels), transform)
}
