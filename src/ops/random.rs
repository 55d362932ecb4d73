use super::normalize::softmax;
use super::prelude::*;

/// Draws `samples` classes from each row of logits, or of probabilities if `normalized`.
pub fn multinomial(
    cx: &dyn Context,
    x: &Tensor,
    samples: usize,
    seed: f64,
    normalized: bool,
) -> Result<Tensor> {
    let [rows, classes] = x.dims("the logits")?;
    ensure!(classes > 0, Shape, "logits of shape {:?} have no classes", x.shape());
    let probabilities = if normalized { float(cx, x)? } else { softmax(cx, x)? };
    cx.apply(Draw { seed: seed.to_bits() }, &[&probabilities], &[rows, samples], DType::I32)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Draw {
    seed: u64,
}

impl Op for Draw {
    fn run(&self, Work { inputs, out, .. }: Work) -> Result<()> {
        let (classes, samples) = (inputs[0].shape[1], out.shape[1]);
        let mut random = fastrand::Rng::with_seed(self.seed);
        let rows = inputs[0].of::<f32>().chunks_exact(classes);
        for (out, row) in out.of::<i32>().chunks_exact_mut(samples).zip(rows) {
            let mut total = 0.0;
            let mut add = |&probability: &f32| {
                total += f64::from(probability);
                total
            };
            let bounds: Vec<_> = row.iter().map(&mut add).collect();
            out.fill_with(|| {
                let drawn = random.f64() * total;
                bounds[..classes - 1].partition_point(|&bound| bound <= drawn) as i32
            });
        }
        Ok(())
    }
}
