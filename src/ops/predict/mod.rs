//! Classical models, which turn each row of features into a row of scores: trees, linear models and SVMs.

pub mod forest;
pub mod scores;
pub mod svm;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::cast::cast;
use super::prelude::*;

/// About how many features a predictor gets at a time. A tree stays in cache while all of their rows go down it.
const BLOCK_FEATURES: usize = 4096;

pub trait Predictor: Send + Sync {
    /// How many features a row may have. It is never 0.
    fn features(&self) -> RangeInclusive<usize>;

    /// How many results a row has.
    fn width(&self) -> usize;

    /// About how many cycles a row takes.
    fn cost(&self) -> usize;

    fn predict(&self, rows: std::slice::ChunksExact<f64>, out: &mut [f64]);
}

/// The results as `[rows, width]` doubles. A vector is one row.
pub fn predict(cx: &dyn Context, model: &Arc<dyn Predictor>, x: &Tensor) -> Result<Tensor> {
    let ([rows, features], needed) =
        (if x.rank() == 1 { [1, x.len()] } else { x.dims("the input")? }, model.features());
    ensure!(needed.contains(&features), Shape, "the model has {} features, not {features}", needed.start());
    let x = cast(cx, x, DType::F64)?;
    cx.apply(Predict { model: model.clone(), features }, &[&x], &[rows, model.width()], DType::F64)
}

/// Two are equal only if they have the very same model.
struct Predict {
    model: Arc<dyn Predictor>,
    features: usize,
}

impl Op for Predict {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let (Self { model, features }, width) = (self, self.model.width());
        let block_rows = BLOCK_FEATURES.div_ceil(*features);
        cpu.threads.for_rows(out.of::<f64>(), width, model.cost(), |first, out| {
            for (top, out) in (first..).step_by(block_rows).zip(out.chunks_mut(block_rows * width)) {
                let block = &inputs[0].of::<f64>()[top * features..][..out.len() / width * features];
                model.predict(block.chunks_exact(*features), out);
            }
        });
        Ok(())
    }
}

impl PartialEq for Predict {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.model, &other.model) && self.features == other.features
    }
}

impl Eq for Predict {}

impl Hash for Predict {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.features, self.model.width()).hash(state);
    }
}

impl fmt::Debug for Predict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Predict({} from {} features)", self.model.width(), self.features)
    }
}
