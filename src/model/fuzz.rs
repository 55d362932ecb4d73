//! Hostile models and hostile nodes, for `cargo fuzz` and for a seeded test. None may panic or leak.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::bytes::Bytes;

use super::call::{Call, size};
use super::graph::Kernel;
use super::item::{Item, List};
use super::lowering::{Attribute, Site};
use super::strings::Strings;
use super::view::{View, channels_last, plain_order};
use super::{Folder, ModelFile, Program, Run, onnx, tensorflow};
use crate::engine::Engine;
use crate::error::{Code, Result};
use crate::kernels::Cpu;
use crate::ops::Context;
use crate::ops::cast::cast;
use crate::parallel::Threads;
use crate::tensor::{DType, Shape, Tensor};

const MEMORY_LIMIT: usize = 1 << 20;
/// Stands between the files of a SavedModel in one input.
const SEPARATOR: &[u8] = b"\n--next file--\n";
const SAVED_MODEL_FILES: [&str; 3] =
    ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"];
const ATTRIBUTES: &str = "axes axis batch_axis batch_dim batch_dims begin_mask block_size blocksize ceil_mode \
    count_include_pad dilations ellipsis_mask end end_mask explicit_paddings group kernel_shape ksize layout new_axis \
    new_axis_mask num num_groups num_partitions num_split output_padding output_shape pads perm sampling_ratio \
    select_last_index seq_dim shrink_axis_mask size squeeze_dims start strides antialias half_pixel_centers";
const EXTREMES: [i64; 8] = [-1, -2, -5, 64, 1 << 16, i32::MAX as i64, i64::MAX, i64::MIN];

/// Gives whether it succeeded.
fn on_new_engine(body: impl FnOnce(&Engine) -> Result<()>) -> bool {
    let host = Engine::new(Cpu { level: fearless_simd::Level::new(), threads: Threads::SERIAL });
    host.device().pool.set_limit(MEMORY_LIMIT);
    let outcome = body(&host.guest(None));
    assert_eq!(host.device().pool.usage().headroom(), MEMORY_LIMIT, "a leak");
    outcome.inspect_err(|error| assert_ne!(error.code, Code::Internal, "{error}")).is_ok()
}

fn run(engine: &Engine, program: &Arc<Program>) -> Result<()> {
    let request = program.whole_request()?;
    let mut run = Run::start(program, engine.guest(None), &request, 1 << 16)?;
    let mut choices = Choices([3, 1, 4, 1, 5, 9, 2, 6].repeat(64).into_iter());
    for (port, &edge) in program.signature.inputs.iter().zip(&request.feeds) {
        let shape = port
            .shape
            .iter()
            .flatten()
            .map(|&(declared, _)| if declared < 0 { Ok(2) } else { size(declared) });
        let dtype = program.dialect.carrier(program.graph.dtype(edge).unwrap_or(DType::F32));
        let value =
            choices.tensor(&run.engine, &mut run.strings, &shape.collect::<Result<Shape>>()?, dtype)?;
        run.feed(value)?;
    }
    run.advance(Some(Instant::now() + Duration::from_millis(20))).map(drop)
}

pub fn run_onnx(file: &[u8]) -> bool {
    let folder = Folder::Memory([("data".into(), Bytes::from_static(&[1; 256]))].into(), None);
    on_new_engine(|engine| {
        run(engine, &onnx::load(engine, ModelFile::in_memory("", Bytes::copy_from_slice(file)), &folder)?)
    })
}

/// Runs every signature.
pub fn run_saved_model(files: &[u8]) -> bool {
    let ends = memchr::memmem::find_iter(files, SEPARATOR).chain([files.len()]);
    let parts = ends.scan(0, |start, end| Some(&files[std::mem::replace(start, end + SEPARATOR.len())..end]));
    let folder = Folder::Memory(
        SAVED_MODEL_FILES.map(String::from).into_iter().zip(parts.map(Bytes::copy_from_slice)).collect(),
        None,
    );
    on_new_engine(|engine| {
        let mut outcome = Ok(());
        for meta in tensorflow::describe(&folder)? {
            for name in meta.signatures.keys() {
                let loaded =
                    tensorflow::load(engine, &tensorflow::Loaded::default(), &folder, &meta.tags, name);
                outcome = outcome.and(loaded.and_then(|(program, _)| run(engine, &program)));
            }
        }
        outcome
    })
}

/// Runs one op of either format on made-up attributes and inputs. Gives whether it succeeded.
pub fn run_node(choices: &[u8]) -> bool {
    let mut choices = Choices(Vec::from(choices).into_iter());
    let (names, find) = choices.pick(&[
        (onnx::ops::names as fn() -> _, onnx::ops::find as fn(&str) -> _),
        (tensorflow::ops::names, tensorflow::ops::find),
    ]);
    let (names, number) = (names(), choices.below(256) * 256 + choices.below(256));
    let op = names[number % names.len()];
    on_new_engine(|engine| {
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
        let (Kernel::Op(_, compute), true) = (lower(&site).kernel, site.problems.borrow().is_empty()) else {
            return Ok(());
        };
        for output in
            compute(&mut Call { cx: engine, args, strings: &mut strings, max_image_pixels: 1 << 16 })?
        {
            if let Item::Tensor(view) = output {
                engine.read(&view.plain(engine)?)?;
            }
        }
        Ok(())
    })
}

struct Choices(std::vec::IntoIter<u8>);

impl Choices {
    fn below(&mut self, limit: usize) -> usize {
        self.0.next().map_or(0, |byte| usize::from(byte) % limit)
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn size(&mut self) -> usize {
        self.pick(&[1, 1, 1, 1, 2, 2, 2, 2, 3, 4, 4, 0])
    }

    fn integer(&mut self) -> i64 {
        if self.below(12) == 11 { self.pick(&EXTREMES) } else { self.pick(&[1, 1, 1, 0, 0, 2, 2, 3, -1]) }
    }

    fn tensor(
        &mut self,
        cx: &dyn Context,
        strings: &mut Strings,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        if dtype == DType::String {
            return strings.tensor(cx, shape, std::iter::repeat_with(|| self.pick(&["", "a b", "12", "é"])));
        }
        let real = |choices: &mut Self| match choices.below(8) {
            7 => choices.pick(&[f64::NAN, f64::INFINITY, 1e-9, 0.5, -1e30]),
            _ => choices.integer() as f64,
        };
        let wide = cx.build(
            shape,
            if dtype.is_integer() { DType::I64 } else { DType::F64 },
            |out: &mut [u64]| {
                out.fill_with(
                    || if dtype.is_integer() { self.integer() as u64 } else { real(self).to_bits() },
                );
                Ok(())
            },
        )?;
        let value = cast(cx, &wide, dtype)?;
        cx.read(&value)?;
        Ok(value)
    }

    /// Later inputs are mostly sizes and indices.
    fn item(
        &mut self,
        cx: &dyn Context,
        strings: &mut Strings,
        like: &[usize],
        index: usize,
    ) -> Result<Item> {
        let (rank, other): (_, Shape) = (like.len(), like.iter().map(|_| self.size()).collect());
        let shapes: [&[usize]; 11] = [
            like,
            like,
            &other,
            &[],
            &[],
            &[1],
            &[rank],
            &[rank, 2],
            &[2 * rank],
            &[2],
            &like[self.below(rank)..],
        ];
        let shape = if index == 0 && self.below(4) > 0 { like } else { self.pick(&shapes) };
        let rare = self.pick(&DType::ALL);
        let dtype = self.pick(&[
            DType::F32,
            DType::F32,
            if index == 0 { DType::F32 } else { DType::I64 },
            DType::I64,
            rare,
        ]);
        let tensor = self.tensor(cx, strings, shape, dtype)?;
        Ok(match self.below(16) {
            15 => Item::Nothing,
            14 => List::of(vec![tensor; self.below(3)]).into(),
            10.. => View::new(tensor, &channels_last(shape.len())).into(),
            _ => View::new(tensor, &plain_order(shape.len())).into(),
        })
    }
}

#[test]
fn random_nodes_meet_no_panic() {
    let (mut successes, mut panics) = (0, Vec::new());
    for seed in 0..200_000 {
        let mut choices = [0; 400];
        fastrand::Rng::with_seed(seed).fill(&mut choices);
        match std::panic::catch_unwind(|| run_node(&choices)) {
            Ok(succeeded) => successes += usize::from(succeeded),
            Err(_) => panics.push(seed),
        }
    }
    assert!(panics.is_empty(), "seeds {panics:?}");
    assert!(successes > 40_000, "only {successes} nodes ran to their end");
}

#[test]
fn damaged_saved_models_meet_no_panic() {
    let (mut random, mut whole) = (fastrand::Rng::with_seed(1), 0);
    for folder in
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/__test__/fixtures/saved_models")).unwrap()
    {
        let folder = folder.unwrap().path();
        let files = SAVED_MODEL_FILES
            .map(|name| std::fs::read(folder.join(name)).unwrap_or_default())
            .join(SEPARATOR);
        whole += usize::from(run_saved_model(&files));
        for _ in 0..100 {
            let mut damaged = files.clone();
            (0..3).for_each(|_| damaged[random.usize(..files.len())] ^= 1 << random.u8(..7));
            run_saved_model(&damaged);
        }
    }
    assert!(whole > 0, "no model ran undamaged");
}
