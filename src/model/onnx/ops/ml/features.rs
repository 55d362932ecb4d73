//! The steps of a pipeline before and after its model.

use super::super::prelude::*;
use super::list::List;
use super::numbers;
use crate::model::common::math::{map, reduce, sum_between};
use crate::model::common::movement::{concat, narrow, pad};
use crate::model::graph::Kind;
use crate::ops::compare::{Comparison, Predicate, compare, select, test};
use crate::ops::gather::gather;
use crate::ops::reduce::Reduction;

pub const OPS: &[TableLine] = &[
    ("ai.onnx.ml.Scaler", |s| {
        let [offsets, scales] = ["offset", "scale"].map(|name| s.reals(name).unwrap_or_default());
        let lowered = op(move |cx, c| {
            let vector = |values: &[f32]| cx.constant(&[values.len()], DType::F32, values);
            let centred = binary(cx, Binary::Sub, &c.tensor(0)?, &vector(&offsets)?)?;
            binary(cx, Binary::Mul, &centred, &vector(&scales)?)
        });
        lowered.typed([DType::F32])
    }),
    ("ai.onnx.ml.Normalizer", normalizer),
    ("ai.onnx.ml.Binarizer", |s| {
        let threshold = s.real("threshold", 0.0) as f32;
        map(move |cx, x| compare(cx, Comparison::Greater, x, &cx.scalar(threshold)?))
    }),
    ("ai.onnx.ml.Imputer", imputer),
    ("ai.onnx.ml.LabelEncoder", label_encoder),
    ("ai.onnx.ml.CategoryMapper", |s| {
        let mut lists = ["cats_int64s", "cats_strings"].map(|name| List::read(s, &[name]));
        if s.input(0) == Some(DType::String) {
            lists.reverse();
        }
        mapping(s, lists)
    }),
    ("ai.onnx.ml.OneHotEncoder", one_hot),
    ("ai.onnx.ml.ArrayFeatureExtractor", |_| {
        op(|cx, c| {
            let (x, indices) = (c.tensor(0)?, c.tensor(1)?);
            let x = if x.rank() < 2 { x.reshape(&[1, x.len()])? } else { x };
            gather(cx, &x, &indices.reshape(&[indices.len()])?, x.rank() - 1, 0)
        })
    }),
    ("ai.onnx.ml.FeatureVectorizer", vectorizer),
    // A model that has it loads, as in onnxruntime-node, and its other outputs can be fetched.
    ("ai.onnx.ml.ZipMap", |s| {
        s.ignore(&["classlabels_int64s", "classlabels_strings"]);
        let lowered = op(|_, _| -> Result<()> {
            bail!(
                Unsupported,
                "its output is a list of maps. Fetch only the label, or export with zipmap=False"
            );
        });
        lowered.kind(Kind::Effect).typed([None])
    }),
];

#[derive(Clone, Copy)]
enum Norm {
    Max,
    L1,
    L2,
}

/// A row whose norm is zero stays as it is.
fn normalizer(s: &Site) -> Lowered {
    let norm = s.choice("norm", &[("MAX", Norm::Max), ("L1", Norm::L1), ("L2", Norm::L2)]);
    let lowered = op(move |cx, c| {
        let x = View::from(float(cx, &c.tensor(0)?)?);
        let axes = &[x.axis(-1)?];
        let norms = match norm {
            Norm::Max => reduce(cx, Reduction::Max, &x, axes, true)?,
            Norm::L1 => sum_between(cx, [Some(Unary::Abs), None], &x, axes)?,
            Norm::L2 => sum_between(cx, [Some(Unary::Square), Some(Unary::Sqrt)], &x, axes)?,
        };
        let divisors =
            select(cx, &test(cx, Predicate::IsZero, norms.stored())?, &cx.scalar(1.0)?, norms.stored())?;
        binary(cx, Binary::Div, x.stored(), &divisors)
    });
    lowered.typed([DType::F32])
}

fn imputer(s: &Site) -> Lowered {
    let (missing_int, missing_real) = (s.int("replaced_value_int64", 0), s.real("replaced_value_float", 0.0));
    let (ints, reals) =
        (s.ints("imputed_value_int64s").unwrap_or_default(), numbers(s, "imputed_value_floats"));
    op(move |cx, c| {
        let x = c.tensor(0)?;
        let (missing, fills) = match x.dtype().is_integer() {
            true => (
                cx.constant(&[], DType::I64, &[missing_int])?,
                cx.constant(&[ints.len()], DType::I64, &ints)?,
            ),
            false => (cx.scalar(missing_real as f32)?, cx.constant(&[reals.len()], DType::F64, &reals)?),
        };
        let is_missing = match missing_real.is_nan() && !x.dtype().is_integer() {
            true => test(cx, Predicate::IsNan, &x)?,
            false => compare(cx, Comparison::Equal, &x, &missing)?,
        };
        select(cx, &is_missing, &cast(cx, &fills, x.dtype())?, &x)
    })
}

fn label_encoder(s: &Site) -> Lowered {
    let list = |side: &str| {
        let names = ["strings", "int64s", "floats", "tensor"].map(|kind| format!("{side}_{kind}"));
        List::read(s, &names.each_ref().map(String::as_str))
    };
    // In its first version, it went between the classes and their numbers.
    let Some(classes) = List::read(s, &["classes_strings"]) else {
        return mapping(s, [list("keys"), list("values")]);
    };
    let places = List::Ints((0..classes.len() as i64).collect(), DType::I64);
    let lists = if s.input(0) == Some(DType::String) { [classes, places] } else { [places, classes] };
    mapping(s, lists.map(Some))
}

fn mapping(s: &Site, lists: [Option<List>; 2]) -> Lowered {
    let [keys, mut values] = lists.map(|list| list.unwrap_or(List::Texts(Vec::new())));
    let count = values.len();
    s.require(keys.len() == count, || format!("{} keys for {count} values", keys.len()));
    values.push_default(s);
    let (index, dtype) = (keys.index(), values.dtype());
    let lowered = op(move |_, c| {
        let (shape, places) = (c.view(0)?.shape(), index.find(c)?);
        values.pick(c, &shape, places.into_iter().map(|place| place.unwrap_or(count)))
    });
    lowered.typed([dtype])
}

fn one_hot(s: &Site) -> Lowered {
    let categories = List::read(s, &["cats_int64s", "cats_strings"]);
    s.require(categories.is_some(), || "no categories".into());
    let categories = categories.unwrap_or(List::Texts(Vec::new()));
    let (count, index, allows_unknown) = (categories.len(), categories.index(), s.flag("zeros", true));
    let lowered = op(move |cx, c| {
        let places = index.find(c)?;
        let is_allowed = allows_unknown || places.iter().all(Option::is_some);
        ensure!(is_allowed, InvalidArgument, "the input has a category that the model does not know");
        cx.build(&[&c.view(0)?.shape()[..], &[count]].concat(), DType::F32, |out: &mut [f32]| {
            out.fill(0.0);
            let ones = places.iter().enumerate().filter_map(|(row, place)| Some(row * count + (*place)?));
            ones.for_each(|at| out[at] = 1.0);
            Ok(())
        })
    });
    lowered.typed([DType::F32])
}

/// Puts the inputs side by side, each cut or padded to its width.
fn vectorizer(s: &Site) -> Lowered {
    let widths = s.sizes("inputdimensions").unwrap_or_default();
    s.require(widths.len() == s.inputs.len(), || {
        format!("{} widths for {} inputs", widths.len(), s.inputs.len())
    });
    let lowered = op(move |cx, c| {
        let part = |(at, &width): (usize, &usize)| {
            let x = float(cx, &c.tensor(at)?)?;
            let [_, rows, given] = if x.rank() < 2 { [1, 1, x.len()] } else { x.around(0)? };
            let kept = narrow(cx, &x.reshape(&[rows, given])?.into(), 1, 0, given.min(width))?;
            pad(cx, &kept, &[[0, 0], [0, width.saturating_sub(given)]], None)
        };
        let parts = widths.iter().enumerate().map(part).collect::<Result<Vec<_>>>()?;
        concat(cx, &parts.iter().collect::<Vec<_>>(), 1)
    });
    lowered.typed([DType::F32])
}
