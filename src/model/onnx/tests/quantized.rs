//! The plans of quantised models.

use super::{Draft, int, ints, load, new_engine, run};
use crate::tensor::DType;

impl Draft {
    fn convert(&mut self, op: &str, x: &str, scale: f32) -> String {
        let (scale, zero) = (self.constant(DType::F32, &[], &[scale]), self.constant(DType::I8, &[], &[0i8]));
        self.node(op, &[x, &scale, &zero])
    }

    fn round_trip(&mut self, x: &str, scale: f32) -> String {
        let bytes = self.convert("QuantizeLinear", x, scale);
        self.convert("DequantizeLinear", &bytes, scale)
    }

    fn quantized_ones(&mut self, dims: &[i64]) -> String {
        let ones = self.constant(DType::I8, dims, &vec![1i8; dims.iter().product::<i64>() as usize]);
        self.convert("DequantizeLinear", &ones, 1.0)
    }
}

/// Runs the model on ones. Gives its result, and each pass's op and type.
fn passes(draft: Draft, y: &str, shape: &[usize]) -> (Vec<f32>, Vec<(String, DType)>) {
    let engine = new_engine();
    let program = load(&engine, &draft.file(&[y]));
    let ones = vec![1f32; shape.iter().product()];
    let results = run(&engine, &program, |cx| vec![cx.constant(shape, DType::F32, &ones).unwrap()]);
    let [segment] = &program.segments()[..] else { panic!("the model is one segment") };
    let passes = segment.recording.plan.passes.iter().map(|pass| {
        let name =
            format!("{:?}", pass.instruction.op).chars().take_while(char::is_ascii_alphabetic).collect();
        (name, pass.instruction.dtype)
    });
    (results[0].value().buffer().unwrap().of().to_vec(), passes.collect())
}

#[test]
fn values_stay_bytes_between_quantised_layers() {
    let mut draft = Draft::default();
    let x = draft.input(DType::F32);
    let x = draft.round_trip(&x, 0.5);
    let (filter, depthwise) = (draft.quantized_ones(&[2, 3, 1, 1]), draft.quantized_ones(&[2, 1, 1, 1]));
    let conv = draft.node("Conv", &[&x, &filter]);
    let active = draft.node("Relu", &[&conv]);
    let x = draft.round_trip(&active, 1.0);
    let pooled = draft.node_with("MaxPool", &[&x], vec![ints("kernel_shape", &[2, 2])]);
    let x = draft.round_trip(&pooled, 1.0);
    let conv = draft.node_with("Conv", &[&x, &depthwise], vec![int("group", 2)]);
    let branch = draft.round_trip(&conv, 0.25);
    let sum = draft.node("Add", &[&x, &branch]);
    let sum = draft.round_trip(&sum, 2.0);
    let gate = draft.node("Sigmoid", &[&sum]);
    let gate = draft.round_trip(&gate, 0.5);
    let joined = draft.node_with("Concat", &[&sum, &gate], vec![int("axis", 1)]);
    let joined = draft.round_trip(&joined, 1.0);
    let flat = draft.node("Flatten", &[&joined]);
    let (flat, weights) = (draft.round_trip(&flat, 1.0), draft.quantized_ones(&[4, 2]));
    let product = draft.node("MatMul", &[&flat, &weights]);
    let y = draft.round_trip(&product, 1.0);

    let (result, passes) = passes(draft, &y, &[1, 3, 2, 2]);
    assert_eq!(result, [14.0, 14.0]);
    let (last, earlier) = passes.split_last().unwrap();
    assert!(last.1 == DType::F32 && earlier.iter().all(|pass| pass.1 == DType::I8), "{passes:?}");
}

#[test]
fn a_dynamic_layer_is_one_pass_after_its_input_is_quantised() {
    let mut draft = Draft::default();
    let x = draft.input(DType::F32);
    let bytes = draft.node("DynamicQuantizeLinear", &[&x]);
    draft.graph.nodes[0].outputs.extend(["scale".into(), "zero".into()]);
    let weights = draft.constant(DType::I8, &[3, 2], &[1i8, -1, 1, -1, 1, -1]);
    let [scales, bias] = [[2f32, 2.0], [1.0, 1.0]].map(|values| draft.constant(DType::F32, &[2], &values));
    let sums = draft.node("MatMulInteger", &[&bytes, &weights, "zero"]);
    let floats = draft.node_with("Cast", &[&sums], vec![int("to", 1)]);
    let units = draft.node("Mul", &["scale", &scales]);
    let scaled = draft.node("Mul", &[&floats, &units]);
    let shifted = draft.node("Add", &[&bias, &scaled]);
    let y = draft.node("Relu", &[&shifted]);

    let (result, passes) = passes(draft, &y, &[2, 3]);
    assert!(result.iter().zip([7.0, 0.0, 7.0, 0.0]).all(|(actual, wanted)| (actual - wanted).abs() < 1e-5));
    let names: Vec<_> = passes.iter().map(|pass| &pass.0[..]).collect();
    // The casts are of the zero point, and the lone product is of the scales.
    assert_eq!(names, ["Calibrate", "Cast", "Cast", "Quantize", "Binary", "Layer"]);
}
