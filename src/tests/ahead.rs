//! What runs while a program is still submitting its layers. The test itself plays the background thread.

use fearless_simd::Level;

use crate::engine::Engine;
use crate::kernels::Cpu;
use crate::kernels::math::Binary;
use crate::ops::Context;
use crate::ops::conv::conv;
use crate::ops::elementwise::{binary, clamp, with_scalar};
use crate::ops::matmul::matmul;
use crate::ops::normalize::softmax;
use crate::ops::resize::Resize;
use crate::ops::view::transpose;
use crate::ops::window::{Rounding, Sliding};
use crate::parallel::Threads;
use crate::tensor::{DType, Tensor};

/// Large enough to be streamed.
const IMAGE: [usize; 4] = [1, 64, 64, 16];

struct Program(Engine);

impl Program {
    fn new() -> Self {
        Self(Engine::new(Cpu::new(Level::new(), Threads::SERIAL)))
    }

    fn ones(&self, shape: &[usize]) -> Tensor {
        let cx: &dyn Context = &self.0;
        cx.constant(shape, DType::F32, &vec![1f32; shape.iter().product()]).unwrap()
    }

    /// Its filter is so small that it is packed at the call. A size of 1 takes a stream, and one of 2 does not.
    fn conv(&self, x: &Tensor, size: usize) -> Tensor {
        let (strides, dilations) = ([1; 2][..].into(), [1; 2][..].into());
        let sliding = Sliding { strides, dilations, padding: None, rounding: Rounding::Floor };
        conv(&self.0, x, &self.ones(&[size, size, IMAGE[3], IMAGE[3]]), &sliding).unwrap()
    }

    fn relu(&self, x: &Tensor) -> Tensor {
        clamp(&self.0, x, 0.0, f64::INFINITY).unwrap()
    }

    fn run_ahead(&self) -> usize {
        std::iter::repeat_with(|| self.0.scheduler().run_first_layer()).take_while(|&ops| ops > 0).sum()
    }
}

#[test]
fn a_layer_runs_as_soon_as_the_next_is_submitted() {
    let program = Program::new();
    let first = program.relu(&program.conv(&program.ones(&IMAGE), 2));
    assert_eq!(program.run_ahead(), 0);
    let _streamed = program.conv(&first, 1);
    assert_eq!(program.run_ahead(), 0);
    let _second = program.conv(&first, 2);
    assert_eq!(program.run_ahead(), 2);
    assert!(first.value().is_ready());
}

#[test]
fn a_resize_that_is_held_runs_with_the_first_layer() {
    let program = Program::new();
    let resize = Resize { interpolate: true, align_corners: false, half_pixel_centers: false };
    let held = resize.apply(&program.0, &program.ones(&IMAGE), [40, 40]).unwrap();
    let scaled = with_scalar(&program.0, Binary::Mul, &held, 0.5).unwrap();
    let _first = program.conv(&scaled, 2);
    assert_eq!(program.run_ahead(), 2);
    assert!(scaled.value().is_ready() && !held.value().is_ready());
}

#[test]
fn what_a_skip_connection_will_read_is_computed_once() {
    let program = Program::new();
    let (mut x, mut ops) = (program.conv(&program.ones(&IMAGE), 2), 0);
    for _ in 0..6 {
        let mut branch = x.clone();
        for size in [1, 2, 1] {
            branch = program.conv(&branch, size);
            ops += program.run_ahead();
        }
        x = binary(&program.0, Binary::Add, &x, &branch).unwrap();
    }
    assert!(ops >= 4 * 4, "only {ops} ops ran ahead");
    assert_eq!(ops + program.0.scheduler().unfinished_ops(), 1 + 6 * 4);
}

#[test]
fn attention_is_not_cut_at_its_softmax() {
    let program = Program::new();
    let (cx, side) = (&program.0, program.ones(&[2, 128, 32]));
    let weights = softmax(cx, &matmul(cx, &side, &side, false, true).unwrap()).unwrap();
    let mut x = matmul(cx, &weights, &side, false, false).unwrap();
    assert_eq!(program.run_ahead(), 0);
    for _ in 0..6 {
        x = matmul(cx, &x, &program.ones(&[32, 32]), false, false).unwrap();
        program.run_ahead();
    }
    assert!(cx.scheduler().counters().passes > 0 && !weights.value().is_ready());
}

#[test]
fn a_new_layer_waits_while_a_view_of_it_is_held() {
    let program = Program::new();
    let layer = program.conv(&program.ones(&IMAGE), 2);
    let _view = transpose(&program.0, &layer, &[0, 3, 1, 2]).unwrap();
    let activated = program.relu(&layer);
    drop(layer);
    let _next = program.conv(&activated, 2);
    assert_eq!(program.run_ahead(), 0);
}
