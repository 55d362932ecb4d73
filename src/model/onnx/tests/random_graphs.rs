//! Seeded random models must give the same bits with rewrites and replay on and off.

use fastrand::Rng;

use super::{Draft, int, ints, load, new_engine, run};
use crate::engine::{Counters, Deferral};
use crate::ops::Context;
use crate::tensor::{DType, Tensor};

/// Every image has the batch, height and width of the model's input. Only the channels differ.
const WIDTH: i64 = 6;

#[derive(Clone)]
struct Image {
    name: String,
    channels: i64,
}

struct Generator {
    draft: Draft,
    rng: Rng,
    images: Vec<Image>,
    /// Inputs: some numbers from -2 to 1, and a zero that the compiler cannot know about.
    indices: String,
    zero: String,
}

fn random_floats(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

impl Generator {
    fn weights(&mut self, dims: &[i64]) -> String {
        let values = random_floats(&mut self.rng, dims.iter().product::<i64>() as usize);
        self.draft.constant(DType::F32, dims, &values)
    }

    /// Mostly the last one, which makes chains.
    fn pick(&mut self, fits: impl Fn(&Image) -> bool) -> Image {
        let fitting: Vec<_> = self.images.iter().filter(|image| fits(image)).collect();
        fitting[if self.rng.u8(..4) == 0 { self.rng.usize(..fitting.len()) } else { fitting.len() - 1 }]
            .clone()
    }

    fn convolution(&mut self, x: &Image) -> Image {
        let (is_depthwise, size) = (self.rng.u8(..3) == 0, [1, 3][self.rng.usize(..2)]);
        let channels = if is_depthwise { x.channels } else { [2, 5, 16, 40][self.rng.usize(..4)] };
        let groups = if is_depthwise { channels } else { 1 };
        let [filter, bias] =
            [&[channels, x.channels / groups, size, size][..], &[channels]].map(|dims| self.weights(dims));
        let (mut input, mut margin) = (x.name.clone(), size / 2);
        if self.rng.bool() {
            let pads = self.draft.list(&[0, 0, margin, margin].repeat(2));
            (input, margin) = (self.draft.node("Pad", &[&input, &pads]), 0);
        }
        let attributes = vec![int("group", groups), ints("pads", &[margin; 4])];
        Image { name: self.draft.node_with("Conv", &[&input, &filter, &bias], attributes), channels }
    }

    fn elementwise(&mut self, x: &Image) -> String {
        let other = match self.rng.u8(..4) {
            0 => return self.draft.node(["Relu", "Tanh", "Neg", "Softmax"][self.rng.usize(..4)], &[&x.name]),
            1 => self.weights(&[x.channels, 1, 1]),
            2 => self.weights(&[]),
            _ => self.pick(|image| image.channels == x.channels).name,
        };
        let mut inputs = [&x.name[..], &other];
        self.rng.shuffle(&mut inputs);
        self.draft.node(["Add", "Sub", "Mul", "Max"][self.rng.usize(..4)], &inputs)
    }

    /// Two images as one batch, and then one of its halves.
    fn join_and_cut(&mut self, x: &Image) -> String {
        let parts = [self.elementwise(x), self.pick(|image| image.channels == x.channels).name];
        let both = self.draft.node_with("Concat", &[&parts[0], &parts[1]], vec![int("axis", 0)]);
        let batch = self.draft.node_with("Shape", &[&x.name], vec![int("end", 1)]);
        let bounds = [self.draft.list(&[0]), batch, self.draft.list(&[i64::MAX])];
        let half = self.rng.usize(..2);
        self.draft.node("Slice", &[&both, &bounds[half], &bounds[half + 1], &bounds[0]])
    }

    fn shrink_and_enlarge(&mut self, x: &Image) -> String {
        let (small, shape) = (self.draft.list(&[2, 3]), self.draft.node("Shape", &[&x.name]));
        let outer = self.draft.node_with("Shape", &[&x.name], vec![int("end", 2)]);
        let sizes = self.draft.node_with("Concat", &[&outer, &small], vec![int("axis", 0)]);
        let shrunk = self.draft.node("Resize", &[&x.name, "", "", &sizes]);
        self.draft.node("Resize", &[&shrunk, "", "", &shape])
    }

    /// A branch that depends on data, and uses a shape from outside.
    fn branch(&mut self, x: &Image) -> String {
        let (sum, nought) = (self.draft.node("ReduceSum", &[&x.name]), self.weights(&[]));
        let (condition, shape) =
            (self.draft.node("Greater", &[&sum, &nought]), self.draft.node("Shape", &[&x.name]));
        let sides = [("then_branch", "Abs"), ("else_branch", "Sigmoid")].map(|(side, op)| {
            self.draft.subgraph(side, |side| {
                let flat = side.node("Flatten", &[&x.name]);
                let result = side.node(op, &[&flat]);
                vec![side.node("Reshape", &[&result, &shape])]
            })
        });
        self.draft.node_with("If", &[&condition], sides.into())
    }

    fn repeat(&mut self, x: &Image) -> String {
        let (turns, matrix) = (self.draft.constant(DType::I64, &[], &[3i64]), self.weights(&[WIDTH, WIDTH]));
        self.draft.repeat(&turns, &x.name, |body, state| {
            let product = body.node("MatMul", &[state, &matrix]);
            body.node("Add", &[&product, &x.name])
        })
    }

    /// In either spelling. What it makes on the way may be picked later, which keeps it from being rewritten.
    fn layer_norm(&mut self, x: &Image) -> String {
        if self.rng.bool() {
            let scale = self.weights(&[WIDTH]);
            return self.draft.node("LayerNormalization", &[&x.name, &scale]);
        }
        let (axis, two) = (self.rng.i64(1..4), self.draft.constant(DType::F32, &[], &[2f32]));
        let mean = self.draft.node_with("ReduceMean", &[&x.name], vec![ints("axes", &[axis])]);
        let centred = self.draft.node("Sub", &[&x.name, &mean]);
        let squares = self.draft.node("Pow", &[&centred, &two]);
        let variance = self.draft.node_with("ReduceMean", &[&squares], vec![ints("axes", &[axis])]);
        let sum = self.draft.node("Add", &[&variance, &two]);
        let deviation = self.draft.node("Sqrt", &[&sum]);
        self.images.push(Image { name: centred.clone(), channels: x.channels });
        self.draft.node("Div", &[&centred, &deviation])
    }

    fn reshape_by_data(&mut self, x: &Image) -> String {
        let (shape, flat) = (self.draft.node("Shape", &[&x.name]), self.draft.node("Flatten", &[&x.name]));
        let shape = self.draft.node("Add", &[&shape, &self.zero]);
        self.draft.node("Reshape", &[&flat, &shape])
    }

    fn add_image(&mut self) {
        let x = self.pick(|_| true);
        let alike = |name| Image { name, channels: x.channels };
        let image = match self.rng.u8(..22) {
            0..5 => self.convolution(&x),
            5 => {
                let other = self.pick(|image| image.channels <= 40);
                let name = self.draft.node_with("Concat", &[&x.name, &other.name], vec![int("axis", 1)]);
                Image { name, channels: x.channels + other.channels }
            }
            6 => Image {
                name: self.draft.node_with("Gather", &[&x.name, &self.indices], vec![int("axis", 1)]),
                channels: 3,
            },
            7 | 8 => alike(self.join_and_cut(&x)),
            9 => alike(self.shrink_and_enlarge(&x)),
            10 => alike(self.branch(&x)),
            11 => alike(self.repeat(&x)),
            12 => alike(self.reshape_by_data(&x)),
            13 | 14 => alike(self.layer_norm(&x)),
            _ => alike(self.elementwise(&x)),
        };
        self.images.push(image);
    }
}

fn random_model(seed: u64) -> Vec<u8> {
    let mut draft = Draft::default();
    let [name, indices, zero] = [DType::F32, DType::I64, DType::I64].map(|dtype| draft.input(dtype));
    let images = vec![Image { name, channels: 3 }];
    let mut generator = Generator { draft, rng: Rng::with_seed(seed), images, indices, zero };
    (0..generator.rng.usize(2..16)).for_each(|_| generator.add_image());
    let Generator { draft, mut rng, images, .. } = generator;
    let outputs = [images.len() - 1, rng.usize(..images.len() - 1)];
    draft.file(&outputs.map(|at| &images[at].name[..]))
}

fn feeds(cx: &dyn Context, rng: &mut Rng, [batch, height]: [usize; 2]) -> Vec<Tensor> {
    let shape = [batch, 3, height, WIDTH as usize];
    let image = cx.constant(&shape, DType::F32, &random_floats(rng, shape.iter().product()));
    let indices = cx.constant(&[3], DType::I64, &[(); 3].map(|()| rng.i64(-2..2)));
    [image, indices, cx.constant(&[], DType::I64, &[0i64])].map(Result::unwrap).into()
}

/// Which NaN comes out is up to the compiler.
fn bits(tensor: &Tensor) -> (Vec<usize>, Vec<Option<u32>>) {
    let values = tensor.value().buffer().unwrap().of::<f32>().iter();
    (tensor.shape().into(), values.map(|value| (!value.is_nan()).then(|| value.to_bits())).collect())
}

#[test]
fn rewrites_and_replay_change_no_bit() {
    let (mut counters, mut segments) = (Counters::default(), 0);
    for seed in 0..300 {
        let file = random_model(seed);
        let ways =
            [(Deferral::None, false), (Deferral::All, false), (Deferral::None, true), (Deferral::All, true)];
        let [reference, others @ ..] = ways.map(|(deferral, replays)| {
            let (mut engine, mut rng) = (new_engine(), Rng::with_seed(seed));
            engine.set_deferral(deferral);
            engine.set_replay(replays);
            let program = load(&engine, &file);
            // Each shape comes back with other values.
            let shapes = [[1, 5], [2, 9], [1, 5], [1, 5], [2, 9]];
            let results = shapes.map(|shape| run(&engine, &program, |cx| feeds(cx, &mut rng, shape)));
            if replays {
                counters += engine.scheduler().counters();
                segments += program.segments().len();
            }
            results.iter().flatten().map(bits).collect::<Vec<_>>()
        });
        for (way, results) in (1..).zip(others) {
            assert!(results == reference, "seed {seed} differs in way {way}");
        }
    }
    let Counters { epilogue_ops, chained_ops, folded_pads, sampled_ops, reused_buffers, .. } = counters;
    let counts = [epilogue_ops, chained_ops, folded_pads, sampled_ops, reused_buffers, segments];
    assert!(counts.iter().all(|&count| count >= 20), "too little is exercised: {counts:?}");
}
