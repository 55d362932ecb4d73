//! Strings, and the counting of n-grams in them.

use std::collections::{HashMap, HashSet};

use super::prelude::*;
use crate::model::common::movement::int_tensor;
use crate::model::common::pattern::{anchored, test, with_pattern};
use crate::model::item::List;
use crate::ops::elementwise::broadcast_shapes;
use crate::ops::view::broadcast;

pub const OPS: &[TableLine] = &[
    ("StringConcat", |_| op(|_, c| concatenate(c))),
    ("StringSplit", split),
    ("StringNormalizer", normalizer),
    ("RegexFullMatch", |s| {
        with_pattern(s, anchored, |pattern| op(move |_, c| test(c, &pattern))).typed([DType::Bool])
    }),
    ("TfIdfVectorizer", |s| {
        let grams = Grams::of(s);
        op(move |_, c| grams.count(c)).typed([DType::F32])
    }),
];

fn words(c: &Call, input: usize) -> Result<Vec<String>> {
    Ok(c.texts(input)?.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect())
}

fn concatenate(c: &mut Call) -> Result<Tensor> {
    let shape = broadcast_shapes(&c.view(0)?.shape(), &c.view(1)?.shape())?;
    let side = |at: usize| c.strings.read(c.cx, &broadcast(c.cx, &c.tensor(at)?, &shape)?);
    let (starts, ends) = (side(0)?, side(1)?);
    c.strings.tensor(c.cx, &shape, starts.iter().zip(&ends).map(|(start, end)| [&start[..], end].concat()))
}

/// At most `most` parts. Without a delimiter, runs of spaces separate them.
fn parts<'a>(text: &'a str, delimiter: &str, most: usize) -> Vec<&'a str> {
    if !delimiter.is_empty() {
        return if text.is_empty() { Vec::new() } else { text.splitn(most, delimiter).collect() };
    }
    let (mut parts, mut rest) = (Vec::new(), text.trim_matches(' '));
    while !rest.is_empty() {
        let (part, after) = rest.split_once(' ').filter(|_| parts.len() + 1 < most).unwrap_or((rest, ""));
        parts.push(part);
        rest = after.trim_start_matches(' ');
    }
    parts
}

fn split(s: &Site) -> Lowered {
    let delimiter = s.text("delimiter", "");
    let most = usize::try_from(s.int("maxsplit", -1)).map_or(usize::MAX, |splits| splits.saturating_add(1));
    let lowered = op(move |cx, c| {
        let (shape, texts) = (c.view(0)?.shape(), c.texts(0)?);
        let parts_of = |text: &[u8]| -> Vec<String> {
            parts(&String::from_utf8_lossy(text), &delimiter, most).into_iter().map(String::from).collect()
        };
        let counts: Vec<_> = texts.iter().map(|text| parts_of(text).len()).collect();
        let width = counts.iter().copied().max().unwrap_or(0);
        List::check_len(width.saturating_mul(texts.len()))?;
        let padded = texts
            .iter()
            .flat_map(|text| parts_of(text).into_iter().chain(std::iter::repeat(String::new())).take(width));
        Ok([c.strings.tensor(cx, &[&shape[..], &[width]].concat(), padded)?, int_tensor(cx, &shape, counts)?])
    });
    lowered.typed([DType::String, DType::I64])
}

fn normalizer(s: &Site) -> Lowered {
    type Case = fn(&str) -> String;
    s.ignore(&["locale"]);
    let cases: [(&str, Case); 3] =
        [("NONE", str::to_owned), ("LOWER", str::to_lowercase), ("UPPER", str::to_uppercase)];
    let recase = s.choice("case_change_action", &cases);
    let comparable: Case = if s.flag("is_case_sensitive", false) { str::to_owned } else { str::to_lowercase };
    let stop_words: HashSet<_> =
        s.texts("stopwords").unwrap_or_default().iter().map(|word| comparable(word)).collect();
    op(move |cx, c| {
        let mut shape = c.view(0)?.shape();
        ensure!(matches!(shape[..], [_] | [1, _]), Shape, "shape {shape:?} is not one row of words");
        let (last, mut kept) = (shape.len() - 1, words(c, 0)?);
        kept.retain(|word| !stop_words.contains(&comparable(word)));
        // If none is left, the result is one empty string.
        shape[last] = kept.len().max(1);
        c.strings.tensor(cx, &shape, kept.iter().map(|word| recase(word)))
    })
}

/// The n-grams that a vectorizer knows. A word is its place in the vocabulary.
struct Grams {
    vocabulary: HashMap<Vec<u8>, i64>,
    columns: HashMap<Vec<i64>, usize>,
    /// One for each column, if the mode uses them.
    weights: HashMap<usize, f32>,
    lengths: Vec<usize>,
    most_skipped: usize,
    counts_once: bool,
}

impl Grams {
    fn of(s: &Site) -> Self {
        let (counts_once, is_weighted) =
            s.choice("mode", &[("TF", (false, false)), ("IDF", (true, true)), ("TFIDF", (false, true))]);
        let (mut vocabulary, mut pool) = (HashMap::new(), s.ints("pool_int64s").unwrap_or_default());
        for word in s.texts("pool_strings").unwrap_or_default() {
            let next = vocabulary.len() as i64;
            pool.push(*vocabulary.entry(word.into_bytes()).or_insert(next));
        }
        let [starts, places] =
            ["ngram_counts", "ngram_indexes"].map(|name| s.sizes(name).unwrap_or_default());
        let ends = starts.iter().skip(1).copied().chain([pool.len()]);
        let stretches = starts.iter().zip(ends).map(|(&start, end)| pool.get(start..end).unwrap_or_default());
        let grams: Vec<_> = stretches.zip(1..).flat_map(|(words, len)| words.chunks_exact(len)).collect();
        s.require(grams.len() == places.len(), || {
            format!("{} places for {} n-grams", places.len(), grams.len())
        });
        let weights = s.reals("weights").filter(|_| is_weighted).unwrap_or_default();
        Self {
            vocabulary,
            columns: grams.into_iter().map(<[_]>::to_vec).zip(places).collect(),
            weights: weights.into_iter().enumerate().collect(),
            lengths: (s.size("min_gram_length", 1).max(1)..=s.size("max_gram_length", 1).min(starts.len()))
                .collect(),
            most_skipped: s.size("max_skip_count", 0),
            counts_once,
        }
    }

    fn count(&self, c: &Call) -> Result<Tensor> {
        let mut shape = c.view(0)?.shape();
        ensure!((1..=2).contains(&shape.len()), Shape, "shape {shape:?} is not rows of words");
        let words = match c.view(0)?.dtype() {
            DType::String => {
                c.texts(0)?.iter().map(|word| *self.vocabulary.get(&word[..]).unwrap_or(&-1)).collect()
            }
            _ => c.ints(0)?,
        };
        let (last, width) = (shape.len() - 1, self.columns.values().max().map_or(0, |last| last + 1));
        let row_len = std::mem::replace(&mut shape[last], width);
        c.cx.build(&shape, DType::F32, |out: &mut [f32]| {
            out.fill(0.0);
            for (row, counts) in words.chunks(row_len.max(1)).zip(out.chunks_mut(width.max(1))) {
                self.count_row(row, counts);
            }
            Ok(())
        })
    }

    fn count_row(&self, words: &[i64], counts: &mut [f32]) {
        let mut gram = Vec::new();
        for &len in &self.lengths {
            let widest = if len == 1 { 1 } else { (self.most_skipped + 1).min(words.len()) };
            for step in 1..=widest {
                for span in words.windows((len - 1) * step + 1) {
                    gram.clear();
                    gram.extend(span.iter().step_by(step));
                    if let Some(&column) = self.columns.get(&gram) {
                        let before = if self.counts_once { 0.0 } else { counts[column] };
                        counts[column] = before + self.weights.get(&column).unwrap_or(&1.0);
                    }
                }
            }
        }
    }
}
