//! The activations that a recurrent layer can name.

use super::math::hard_sigmoid;
use super::prelude::*;
use crate::model::common::math::softsign;
use crate::ops::compare::{Comparison, compare, select};
use crate::ops::elementwise::clamp;

type Function = fn(&dyn Context, &Tensor, f64, f64) -> Result<Tensor>;

/// Each with onnxruntime's defaults for the parameters that it takes: none, alpha, or alpha and beta.
const FUNCTIONS: [(&str, &[f32], Function); 11] = [
    ("Sigmoid", &[], |cx, x, _, _| unary(cx, Unary::Sigmoid, x)),
    ("Tanh", &[], |cx, x, _, _| unary(cx, Unary::Tanh, x)),
    ("Relu", &[], |cx, x, _, _| clamp(cx, x, 0.0, f64::INFINITY)),
    ("Softsign", &[], |cx, x, _, _| softsign(cx, x)),
    ("Softplus", &[], |cx, x, _, _| unary(cx, Unary::Softplus, x)),
    ("HardSigmoid", &[0.2, 0.5], hard_sigmoid),
    ("Affine", &[0.0, 0.0], |cx, x, alpha, beta| with_scalar(cx, Binary::Add, &scaled(cx, x, alpha)?, beta)),
    ("ScaledTanh", &[0.0, 0.0], |cx, x, alpha, beta| {
        scaled(cx, &unary(cx, Unary::Tanh, &scaled(cx, x, beta)?)?, alpha)
    }),
    ("LeakyRelu", &[0.01], |cx, x, alpha, _| with_scalar(cx, Binary::Prelu, x, alpha)),
    ("Elu", &[1.0], |cx, x, alpha, _| with_scalar(cx, Binary::Prelu, &unary(cx, Unary::Elu, x)?, alpha)),
    ("ThresholdedRelu", &[0.0], |cx, x, alpha, _| {
        select(cx, &compare(cx, Comparison::Greater, x, &cx.scalar(alpha as f32)?)?, x, &cx.scalar(0.0)?)
    }),
];

#[derive(Clone, Copy)]
pub struct Activation {
    function: Function,
    parameters: [f64; 2],
}

impl Activation {
    /// One for each of `defaults`. Only those that take an alpha or a beta use one up from its list.
    pub fn all_of(s: &Site, defaults: &[&str]) -> Vec<Self> {
        let given = s.texts("activations").unwrap_or_default();
        let mut lists =
            ["activation_alpha", "activation_beta"].map(|name| s.reals(name).unwrap_or_default().into_iter());
        let activation = |(at, default): (usize, &&str)| {
            let name = given.get(at).map_or(*default, String::as_str);
            let found = FUNCTIONS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name));
            s.require(found.is_some(), || format!("the activation {name}"));
            let &(_, defaults, function) = found.unwrap_or(&FUNCTIONS[0]);
            let parameter =
                |at: usize| defaults.get(at).map_or(0.0, |&default| lists[at].next().unwrap_or(default));
            Self { function, parameters: [0, 1].map(parameter).map(f64::from) }
        };
        defaults.iter().enumerate().map(activation).collect()
    }

    pub fn apply(self, cx: &dyn Context, x: &Tensor) -> Result<Tensor> {
        (self.function)(cx, x, self.parameters[0], self.parameters[1])
    }
}
