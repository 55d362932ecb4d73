//! Whole model files, run on made-up inputs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::bytes::Bytes;

use super::bits::comparable_bytes;
use super::choices::Choices;
use super::setup::Setup;
use crate::engine::Engine;
use crate::error::{Result, bail};
use crate::model::call::size;
use crate::model::{Folder, ModelFile, Pause, Program, Run, onnx, tensorflow};
use crate::ops::Context;
use crate::tensor::{DType, Shape, Tensor};

/// Stands between the files of a SavedModel in one input.
const SEPARATOR: &[u8] = b"\n--next file--\n";
const SAVED_MODEL_FILES: [&str; 3] =
    ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"];
/// Damage can make a loop endless.
const MAX_LOOP_TIME: Duration = Duration::from_millis(20);

/// A result's shape, type and values. Strings count by their text, since their numbers may differ.
type Answer = (Shape, DType, Vec<Vec<u8>>);

fn answer(run: &Run, x: &Tensor) -> Result<Answer> {
    let values = match x.dtype() {
        DType::String => run.strings.read(&run.engine, x)?.iter().map(|text| text.to_vec()).collect(),
        dtype => vec![comparable_bytes(run.engine.read(x)?.of(), dtype)],
    };
    Ok((x.shape().into(), x.dtype(), values))
}

fn run(engine: &Engine, program: &Arc<Program>, limit: Option<Duration>) -> Result<Vec<Answer>> {
    let request = program.whole_request()?;
    let mut run = Run::start(program, engine.guest(None), &request, 1 << 16)?;
    let mut choices = Choices([3, 1, 4, 1, 5, 9, 2, 6].repeat(64).into_iter());
    for (port, &edge) in program.signature.inputs.iter().zip(&request.feeds) {
        let declared = port.shape.iter().flatten();
        let sizes = declared.map(|&(declared, _)| if declared < 0 { Ok(2) } else { size(declared) });
        let shape = sizes.collect::<Result<Shape>>()?;
        let dtype = program.dialect.carrier(program.graph.dtype(edge).unwrap_or(DType::F32));
        let value = choices.tensor(&run.engine, &mut run.strings, &shape, dtype)?;
        run.feed(value)?;
    }
    match run.advance(limit.map(|limit| Instant::now() + limit))? {
        Pause::Done(results) => results.iter().map(|x| answer(&run, x)).collect(),
        _ => bail!(Aborted, "a loop has not ended"),
    }
}

/// Gives whether it ran to its end.
pub fn run_onnx(file: &[u8]) -> bool {
    let folder = Folder::Memory([("data".into(), Bytes::from_static(&[1; 256]))].into(), None);
    let outcome = Setup::HOSTILE.run(|engine| {
        let program = onnx::load(engine, ModelFile::in_memory("", Bytes::copy_from_slice(file)), &folder)?;
        run(engine, &program, Some(MAX_LOOP_TIME))
    });
    outcome.is_ok()
}

fn split_files(files: &[u8]) -> Folder {
    let ends = memchr::memmem::find_iter(files, SEPARATOR).chain([files.len()]);
    let parts = ends.scan(0, |start, end| Some(&files[std::mem::replace(start, end + SEPARATOR.len())..end]));
    let names = SAVED_MODEL_FILES.map(String::from);
    Folder::Memory(names.into_iter().zip(parts.map(Bytes::copy_from_slice)).collect(), None)
}

/// Gives whether every signature ran to its end.
pub fn run_saved_model(files: &[u8]) -> bool {
    let folder = split_files(files);
    let outcome = Setup::HOSTILE.run(|engine| {
        let mut outcome = Ok(());
        for meta in tensorflow::describe(&folder)? {
            for name in meta.signatures.keys() {
                let loaded = tensorflow::load(engine, &Default::default(), &folder, &meta.tags, name);
                let answers = loaded.and_then(|(program, _)| run(engine, &program, Some(MAX_LOOP_TIME)));
                outcome = outcome.and(answers.map(drop));
            }
        }
        outcome
    });
    outcome.is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Deferral;

    /// Of the signatures. The others need asset files, unsupported ops, or inputs such as images.
    const MIN_PERCENT_RUN: usize = 80;
    /// The later runs replay what the earlier ones have recorded.
    const RUNS: usize = 3;

    /// Each by its name, with its files joined as a fuzzer's input.
    fn fixtures() -> Vec<(String, Vec<u8>)> {
        let root = concat!(env!("CARGO_MANIFEST_DIR"), "/__test__/fixtures/saved_models");
        let mut fixtures = Vec::new();
        for folder in std::fs::read_dir(root).unwrap() {
            let folder = folder.unwrap();
            let read = |name| std::fs::read(folder.path().join(name)).unwrap_or_default();
            let files = SAVED_MODEL_FILES.map(read).join(SEPARATOR);
            fixtures.push((folder.file_name().into_string().unwrap(), files));
        }
        fixtures.sort();
        fixtures
    }

    /// Of a model with random ops, only the shapes and types.
    fn answers(setup: Setup, folder: &Folder, tags: &[String], signature: &str) -> Result<Vec<Answer>> {
        setup.run(|engine| {
            let (program, _) = tensorflow::load(engine, &Default::default(), folder, tags, signature)?;
            let random_ops = ["RandomUniform", "RandomStandardNormal", "Multinomial"];
            let mut answers = Vec::new();
            for _ in 0..RUNS {
                answers.extend(run(engine, &program, None)?);
            }
            if random_ops.iter().any(|op| program.select(op).is_ok()) {
                answers.iter_mut().for_each(|(.., values)| values.clear());
            }
            Ok(answers)
        })
    }

    #[test]
    fn most_undamaged_saved_models_run_and_no_rewrite_changes_a_bit() {
        let plain = Setup { deferral: Deferral::None, replays: false, ..Setup::HOSTILE };
        let default = Setup { deferral: Deferral::UnlessTiny, ..Setup::HOSTILE };
        let (mut ran, mut refused) = (0, Vec::new());
        for (model, files) in fixtures() {
            let folder = split_files(&files);
            for meta in tensorflow::describe(&folder).unwrap() {
                for signature in meta.signatures.keys() {
                    let answers = |setup| answers(setup, &folder, &meta.tags, signature);
                    let expected = answers(plain);
                    for setup in [default, Setup::HOSTILE] {
                        let actual = answers(setup);
                        assert_eq!(actual.as_ref().ok(), expected.as_ref().ok(), "{model}, {signature}");
                    }
                    match expected {
                        Ok(_) => ran += 1,
                        Err(error) => refused.push(format!("{model}, {signature}: {error}")),
                    }
                }
            }
        }
        let percent = 100 * ran / (ran + refused.len());
        assert!(percent >= MIN_PERCENT_RUN, "{ran} signatures ran, and these did not: {refused:#?}");
    }

    #[test]
    fn damaged_saved_models_meet_no_panic() {
        let (mut random, mut ran) = (fastrand::Rng::with_seed(1), 0);
        for (_, files) in fixtures() {
            for _ in 0..100 {
                let mut damaged = files.clone();
                (0..3).for_each(|_| damaged[random.usize(..files.len())] ^= 1 << random.u8(..7));
                ran += usize::from(run_saved_model(&damaged));
            }
        }
        assert!(ran > 200, "only {ran} damaged models got past the parser and ran");
    }
}
