//! ONNX models.

mod build;
mod control;
mod control_op;
mod metadata;
pub(super) mod ops;
mod outline;
mod proto;
#[cfg(test)]
mod tests;
mod values;

use std::collections::HashSet;
use std::sync::Arc;

use build::Builder;
use values::Files;

use super::lowering::refuse_problems;
use super::{Dialect, Folder, ModelFile, Port, Program, Signature, wire};
use crate::error::{Result, bail, ensure};
use crate::ops::Context;

pub fn op_names() -> Vec<&'static str> {
    control_op::names().chain(ops::names()).collect()
}

/// External data comes from `folder`.
pub fn load(cx: &dyn Context, mut own: ModelFile, folder: &Folder) -> Result<Arc<Program>> {
    let file = own.scan(|source, len| outline::read(source, len))?;
    ensure!(
        file.get(4..8) != Some(b"ORTM"),
        Unsupported,
        "The model is in onnxruntime's own .ort format, which Tenon does not read. Load the .onnx file that it was made from."
    );
    ensure!(
        !file.starts_with(b"version https://git-lfs"),
        Model,
        "The file is a Git LFS pointer, not the model: run `git lfs pull`"
    );
    let model: proto::Model = wire::decode("The model", file)?;
    let (Some(graph), false) = (&model.graph, model.opsets.is_empty()) else {
        bail!(Model, "The model is truncated or corrupt: it has no graph, or names no opset");
    };
    ensure!(!graph.outputs.is_empty(), Model, "The model has no outputs");
    let initialized: HashSet<_> = graph.constant_names().collect();
    let inputs: Vec<_> = graph.inputs.iter().filter(|input| !initialized.contains(&input.name[..])).collect();

    let mut builder = Builder::new(cx, &model, Files { own, folder });
    let results = builder.build_root(graph, &inputs)?;
    // As in onnxruntime-node, an output that is no tensor matters only to a run that fetches it.
    let declared =
        graph.outputs.iter().map(|output| output.tensor_type().and_then(|_| builder.port_type(output)));
    let declared: Vec<_> = declared.collect();
    refuse_problems(&builder.problems)?;
    for ((output, edge), declared) in graph.outputs.iter().zip(results).zip(declared) {
        if let Some((declared, given)) = declared.zip(builder.graph.dtype(edge)) {
            ensure!(
                declared == given,
                Model,
                "the output '{}' is declared {declared}, but is {given}",
                output.name
            );
        }
    }
    let mut signature = Signature {
        inputs: inputs.into_iter().map(port).collect(),
        outputs: graph.outputs.iter().map(port).collect(),
    };
    metadata::complete(cx, &builder.graph, &mut signature)?;
    Program::new(builder.graph, signature, Dialect::Exact, Arc::new(builder.strings))
}

fn port(value: &proto::ValueInfo) -> Port {
    let dims = value.tensor_type().and_then(|tensor| tensor.shape.as_ref()).map(|shape| &shape.dims);
    Port {
        key: value.name.clone(),
        name: value.name.clone(),
        type_number: value.tensor_type().map_or(0, |tensor| tensor.dtype),
        shape: dims
            .map(|dims| dims.iter().map(|dim| (dim.size.unwrap_or(-1).max(-1), dim.name.clone())).collect()),
    }
}
