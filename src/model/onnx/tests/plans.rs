//! What is compiled of a model, and when.

use std::sync::Arc;

use super::{Draft, int, load, new_engine, run};
use crate::model::segment_cache::MAX_BYTES;
use crate::ops::Context;
use crate::tensor::{DType, Tensor};

fn ones(cx: &dyn Context, shape: &[usize]) -> Tensor {
    cx.constant(shape, DType::F32, &vec![1f32; shape.iter().product()]).unwrap()
}

fn floats(tensor: &Tensor) -> &[f32] {
    tensor.value().buffer().unwrap().of()
}

#[test]
fn a_plan_shows_its_fusion_and_its_buffers() {
    let mut draft = Draft::default();
    let x = draft.input(DType::F32);
    let [weights, bias] = [&[3, 8][..], &[8]].map(|dims| {
        let ones = vec![1f32; dims.iter().product::<i64>() as usize];
        draft.constant(DType::F32, dims, &ones)
    });
    let product = draft.node("MatMul", &[&x, &weights]);
    let sum = draft.node("Add", &[&product, &bias]);
    let shape = draft.node("Shape", &[&sum]);
    let sum = draft.node("Reshape", &[&sum, &shape]);
    let bounds = [0, 4, 8].map(|bound| draft.list(&[bound]));
    let axis = draft.list(&[1]);
    let [left, right] =
        [0, 1].map(|half| draft.node("Slice", &[&sum, &bounds[half], &bounds[half + 1], &axis]));
    let [left, right] = [draft.node("Neg", &[&left]), draft.node("Sqrt", &[&right])];
    let joined = draft.node_with("Concat", &[&left, &right], vec![int("axis", 1)]);
    let y = draft.node("Abs", &[&joined]);

    let engine = new_engine();
    let program = load(&engine, &draft.file(&[&y]));
    let results = run(&engine, &program, |cx| vec![ones(cx, &[1, 3])]);
    assert_eq!(floats(&results[0]), [4.0, 4.0, 4.0, 4.0, 2.0, 2.0, 2.0, 2.0]);
    let [segment] = &program.segments()[..] else { panic!("the model is one segment") };
    let expected = "\
        %4 = Layer { head: MatMul { rows: 1, panels: Panels { depth: 3, columns: 8, vectors: 2, lanes: 4 }, \
        unit: Vector, batches: None }, shape: [1, 8], own_inputs: 2, \
        epilogue: Chain([Link { map: Binary(Add), shape: [1, 8], operands: [Result(0), Input(0)] }]) } \
        of (%0, %1, %3): float32[1, 8], ends %0, ends %1, ends %3\n\
        %9+0 = Unary(Neg) of (%4+0): float32[1, 4]\n\
        %9+16 = Unary(Sqrt) of (%4+16): float32[1, 4], ends %4\n\
        %9 = Concat { rows: 1 } of (%9+0, %9+16): float32[1, 8]\n\
        %10 = Unary(Abs) of (%9): float32[1, 8], over %9, ends %9\n";
    assert_eq!(segment.recording.plan.to_string(), expected);
}

#[test]
fn a_layer_norm_is_one_pass() {
    let mut draft = Draft::default();
    let (x, scale) = (draft.input(DType::F32), draft.constant(DType::F32, &[2], &[3f32, 4.0]));
    let y = draft.node("LayerNormalization", &[&x, &scale, &scale]);
    let engine = new_engine();
    let program = load(&engine, &draft.file(&[&y]));
    let results = run(&engine, &program, |cx| {
        vec![cx.constant(&[2, 2], DType::F32, &[0f32, 900.0, 900.0, 0.0]).unwrap()]
    });
    assert!(
        floats(&results[0])
            .iter()
            .zip([0.0, 8.0, 6.0, 0.0])
            .all(|(actual, wanted)| (actual - wanted).abs() < 1e-5)
    );
    let plan = program.segments()[0].recording.plan.to_string();
    assert!(plan.lines().count() == 1 && plan.contains("Layer { head: Standardize { row_len: 2"), "{plan}");
}

#[test]
fn a_growing_cache_leaves_the_plans_around_it_as_they_are() {
    let mut draft = Draft::default();
    let (x, past) = (draft.input(DType::F32), draft.input(DType::F32));
    let step = draft.node("Abs", &[&x]);
    let attended = draft.node("Attention", &[&step, &step, &step, "", &past, &past]);
    let y = draft.node("Neg", &[&attended]);
    let engine = new_engine();
    let program = load(&engine, &draft.file(&[&y]));
    let counts = [1, 3, 7].map(|known| {
        let results = run(&engine, &program, |cx| vec![ones(cx, &[1, 1, 1, 4]), ones(cx, &[1, 1, known, 4])]);
        assert_eq!(floats(&results[0]), [-1.0; 4]);
        program.segments().len()
    });
    assert_eq!(counts, [2; 3]);
}

#[test]
fn a_loop_is_compiled_once_however_often_it_turns() {
    let mut draft = Draft::default();
    let (x, turns) = (draft.input(DType::F32), draft.input(DType::I64));
    let y = draft.repeat(&turns, &x, |body, sum| body.node("Add", &[sum, &x]));
    let engine = new_engine();
    let program = load(&engine, &draft.file(&[&y]));
    let [few, many] = [2i64, 300].map(|turns| {
        let results = run(&engine, &program, |cx| {
            vec![ones(cx, &[2]), cx.constant(&[], DType::I64, &[turns]).unwrap()]
        });
        assert_eq!(floats(&results[0]), [turns as f32 + 1.0; 2]);
        program.segments()
    });
    assert_eq!((few.len(), many.len()), (1, 1));
    assert!(Arc::ptr_eq(&few[0], &many[0]));
}

#[test]
fn plans_for_ever_new_shapes_stay_within_their_bound() {
    let mut draft = Draft::default();
    let x = draft.input(DType::F32);
    let y = (0..400).fold(x, |x, _| draft.node("Softmax", &[&x]));
    let engine = new_engine();
    let program = load(&engine, &draft.file(&[&y]));
    let run_on = |len: usize| run(&engine, &program, |cx| vec![ones(cx, &[len])]);
    run_on(1);
    let often_used = program.segments().remove(0);
    for len in 2..100 {
        assert_eq!(run_on(len)[0].len(), len);
        run_on(1);
    }
    let kept = program.segments();
    assert!((10..90).contains(&kept.len()), "{} plans are kept", kept.len());
    assert!(kept.iter().map(|segment| segment.own_bytes()).sum::<usize>() <= MAX_BYTES);
    assert!(kept.iter().any(|segment| Arc::ptr_eq(segment, &often_used)));
}
