//! The domain `ai.onnx.ml`, in which scikit-learn, XGBoost and LightGBM export their pipelines.

pub mod features;
mod list;
pub mod machines;
pub mod trees;

use std::sync::Arc;

use list::List;

use super::prelude::*;
use crate::model::common::movement::narrow;
use crate::model::lowering::refusal;
use crate::ops::predict::scores::Transform;
use crate::ops::predict::{Predictor, predict};

/// In the order of their numbers.
const TRANSFORMS: [(&str, Transform); 5] = [
    ("NONE", Transform::None),
    ("SOFTMAX", Transform::Softmax),
    ("LOGISTIC", Transform::Logistic),
    ("SOFTMAX_ZERO", Transform::SoftmaxOfNonzero),
    ("PROBIT", Transform::Probit),
];

fn transform(s: &Site) -> Transform {
    s.choice("post_transform", &TRANSFORMS)
}

/// The floats of an attribute, or the doubles of its twin that is a tensor. Without either, there are none.
fn numbers(s: &Site, name: &str) -> Vec<f64> {
    List::read(s, &[name, &format!("{name}_as_tensor")]).map_or_else(Vec::new, |list| list.numbers(s))
}

fn class_labels(s: &Site) -> List {
    let labels = List::read(s, &["classlabels_strings", "classlabels_ints", "classlabels_int64s"]);
    labels.unwrap_or(List::Ints(Vec::new(), DType::I64))
}

/// A model that makes no sense is listed with the other problems.
fn with_model(
    s: &Site,
    model: Result<impl Predictor + 'static>,
    lower: impl FnOnce(Arc<dyn Predictor>) -> Lowered,
) -> Lowered {
    match model {
        Ok(model) => lower(Arc::new(model)),
        Err(error) => {
            s.require(false, || error.message.clone());
            refusal(error.message).typed([None; 2])
        }
    }
}

fn regressor(s: &Site, model: Result<impl Predictor + 'static>, dtype: Option<DType>) -> Lowered {
    with_model(s, model, |model| op(move |cx, c| predict(cx, &model, &c.tensor(0)?)).typed([dtype]))
}

/// Its outputs are the best label of each row, and the scores.
fn classifier(s: &Site, model: Result<impl Predictor + 'static>, labels: List) -> Lowered {
    with_model(s, model, |model| {
        let (types, score_count) = ([labels.dtype(), DType::F32], model.width() - 1);
        let lowered = op(move |cx, c| {
            let results = View::from(predict(cx, &model, &c.tensor(0)?)?);
            let classes = narrow(cx, &results, 1, score_count, 1)?.plain(cx)?;
            let classes = cx.read(&classes)?.of::<f64>();
            let best = labels.pick(c, &[classes.len()], classes.iter().map(|&class| class as usize))?;
            Ok([best.into(), narrow(cx, &results, 1, 0, score_count)?])
        });
        lowered.typed(types)
    })
}
