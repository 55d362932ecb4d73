//! One node at a time, with made-up attributes and inputs.

use super::choices::Choices;
use super::setup::Setup;
use crate::error::{Result, bail};
use crate::model::call::Call;
use crate::model::graph::Kernel;
use crate::model::item::Item;
use crate::model::lowering::{Attribute, Site};
use crate::model::strings::Strings;
use crate::model::{onnx, tensorflow};
use crate::ops::Context;
use crate::tensor::Shape;

const ATTRIBUTES: &str = "axes axis batch_axis batch_dim batch_dims begin_mask block_size blocksize ceil_mode \
    count_include_pad dilations ellipsis_mask end end_mask explicit_paddings group kernel_shape ksize layout new_axis \
    new_axis_mask num num_groups num_partitions num_split output_padding output_shape pads perm sampling_ratio \
    select_last_index seq_dim shrink_axis_mask size squeeze_dims start strides antialias half_pixel_centers";

/// Runs one op of either format on made-up attributes and inputs. Gives whether it succeeded.
pub fn run_node(choices: &[u8]) -> bool {
    let mut choices = Choices(Vec::from(choices).into_iter());
    let (names, find) = choices.pick(&[
        (onnx::ops::names as fn() -> _, onnx::ops::find as fn(&str) -> _),
        (tensorflow::ops::names, tensorflow::ops::find),
    ]);
    let (names, number) = (names(), choices.below(256) * 256 + choices.below(256));
    let op = names[number % names.len()];
    let outcome = Setup::HOSTILE.run(|engine| {
        let (mut strings, rank) = (Strings::default(), choices.pick(&[1, 2, 2, 3, 4, 4, 4, 5]));
        let like: Shape = (0..rank).map(|_| choices.size()).collect();
        let count = choices.pick(&[1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 9, 0]);
        let args =
            (0..count).map(|at| choices.item(engine, &mut strings, &like, at)).collect::<Result<Vec<_>>>()?;
        let inputs = args
            .iter()
            .map(|item| if let Item::Tensor(view) = item { Some(view.dtype()) } else { None })
            .collect();
        let mut site = Site {
            op,
            inputs,
            outputs: 1 + choices.below(3),
            opset: choices.pick(&[21, 21, 9]),
            ..Site::default()
        };
        // Lowering once shows which of the attributes this op reads.
        site.attributes = ATTRIBUTES.split_whitespace().map(|name| (name, Attribute::Other)).collect();
        let lower = find(op).expect("a listed op");
        lower(&site);
        site.attributes.retain(|name, _| site.read.borrow().contains(*name) && choices.below(3) > 0);
        for (name, value) in &mut site.attributes {
            let is_list = name.ends_with('s') && !name.ends_with("_dims")
                || ["ksize", "perm"].contains(name)
                || name.contains("put_")
                || name.ends_with("shape");
            let len = if is_list {
                choices.pick(&[rank, rank.max(2) - 2, 2 * rank.max(2) - 4, 2 * rank, 1])
            } else {
                1
            };
            *value = Attribute::Ints((0..len).map(|_| choices.integer()).collect());
        }
        site.problems.take();
        let (Kernel::Op(_, translate), true) = (lower(&site).kernel, site.problems.borrow().is_empty())
        else {
            bail!(Unsupported, "the node is refused, or has nothing to compute");
        };
        for output in
            translate(&mut Call { cx: engine, args, strings: &mut strings, max_image_pixels: 1 << 16 })?
        {
            if let Item::Tensor(view) = output {
                engine.read(&view.plain(engine)?)?;
            }
        }
        Ok(())
    });
    outcome.is_ok()
}

#[test]
fn random_nodes_meet_no_panic() {
    let (mut successes, mut panics) = (0, Vec::new());
    for seed in 0..220_000 {
        let mut choices = [0; 400];
        fastrand::Rng::with_seed(seed).fill(&mut choices);
        match std::panic::catch_unwind(|| run_node(&choices)) {
            Ok(succeeded) => successes += usize::from(succeeded),
            Err(_) => panics.push(seed),
        }
    }
    assert!(panics.is_empty(), "seeds {panics:?}");
    assert!(successes > 60_000, "only {successes} nodes ran to their end");
}
