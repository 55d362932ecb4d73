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
    cx.defer(&[&probabilities], &[rows, samples], DType::I32, move |_, inputs, out| {
        let mut random = fastrand::Rng::with_seed(seed.to_bits());
        let rows = inputs[0].of::<f32>().chunks_exact(classes);
        for (out, row) in out.of_mut::<i32>().chunks_exact_mut(samples).zip(rows) {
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
    })
}
