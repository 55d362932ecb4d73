//! Cutting strings into words, characters and n-grams, and hashing those.

use std::sync::Arc;

use super::prelude::*;
use super::text::{is_space, spend};
use crate::model::common::movement::int_vector;
use crate::model::item::List;

pub const OPS: &[TableLine] = &[
    ("StringSplit", |s| {
        let skips_empty = s.flag("skip_empty", true);
        splitting(move |text, delimiters| match delimiters {
            [] => Box::new(text.chunks(1)),
            _ if text.is_empty() => Box::new(std::iter::empty()),
            _ => Box::new(
                text.split(|byte| delimiters.contains(byte))
                    .filter(move |token| !(skips_empty && token.is_empty())),
            ),
        })
    }),
    ("StringSplitV2", |s| {
        let most = usize::try_from(s.int("maxsplit", -1)).unwrap_or(usize::MAX);
        splitting(move |text, separator| Box::new(split_as_python(text, separator, most)))
    }),
    ("StringNGrams", |s| {
        let rule = Grams {
            separator: s.text("separator", ""),
            pads: ["left_pad", "right_pad"].map(|name| s.text(name, "")),
            widths: s.sizes("ngram_widths").unwrap_or_default(),
            padding: usize::try_from(s.int("pad_width", 0).min(i32::MAX.into())).ok(),
            keeps_short: s.flag("preserve_short_sequences", false),
        };
        s.require(!rule.widths.contains(&0), || "an n-gram of no words".into());
        op(move |cx, c| rule.apply(cx, c)).typed([Some(DType::String), s.input(1)])
    }),
    ("StringToHashBucketFast", |s| {
        let buckets = s.int("num_buckets", 1).max(1) as u64;
        let hash = move |cx: &dyn Context, c: &mut Call| {
            let bucket = |text: &Arc<[u8]>| (farmhash::fingerprint64(text) % buckets) as i64;
            cx.constant(&c.view(0)?.shape(), DType::I64, &c.texts(0)?.iter().map(bucket).collect::<Vec<_>>())
        };
        op(hash).typed([DType::I64])
    }),
    ("UnicodeDecode", |s| {
        check_utf8(s, "input_encoding");
        s.require(!s.flag("replace_control_characters", false), || "replace_control_characters".into());
        op(decode_utf8).typed([index_type(s, "Tsplits", DType::I64)[0], Some(DType::I32)])
    }),
    ("UnicodeEncode", |s| {
        check_utf8(s, "output_encoding");
        op(encode_utf8).typed([DType::String])
    }),
];

type Tokens<'a> = Box<dyn Iterator<Item = &'a [u8]> + 'a>;

/// Gives a sparse matrix with a row of tokens for each string.
fn splitting(split: impl for<'a> Fn(&'a [u8], &'a [u8]) -> Tokens<'a> + Send + Sync + 'static) -> Lowered {
    let lowered = op(move |cx, c| {
        let (texts, separator) = (c.texts(0)?, c.text(1)?);
        let (mut tokens, mut places, mut width) = (Vec::new(), Vec::new(), 0);
        for (row, text) in texts.iter().enumerate() {
            for (column, token) in split(text, &separator).enumerate() {
                List::check_len(tokens.len() + 1)?;
                tokens.push(token);
                places.extend([row as i64, column as i64]);
                width = width.max(column + 1);
            }
        }
        let places = cx.constant(&[tokens.len(), 2], DType::I64, &places)?;
        Ok([places, c.strings.tensor(cx, &[tokens.len()], tokens)?, int_vector(cx, &[texts.len(), width])?])
    });
    lowered.typed([DType::I64, DType::String, DType::I64])
}

/// Without a separator, any run of white space is one.
fn split_as_python<'a>(
    text: &'a [u8],
    separator: &'a [u8],
    mut most: usize,
) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let mut text = rest.take()?;
        let found = if separator.is_empty() {
            text = &text[text.iter().position(|&byte| !is_space(byte))?..];
            text.iter().position(|&byte| is_space(byte))
        } else {
            memchr::memmem::find(text, separator)
        };
        let Some(end) = found.filter(|_| most > 0) else { return Some(text) };
        (rest, most) = (Some(&text[end + separator.len()..]), most - 1);
        Some(&text[..end])
    })
}

struct Grams {
    separator: String,
    pads: [String; 2],
    widths: Shape,
    /// `None` is as much as an n-gram can use.
    padding: Option<usize>,
    keeps_short: bool,
}

impl Grams {
    fn apply(&self, cx: &dyn Context, c: &mut Call) -> Result<[Tensor; 2]> {
        let (words, splits) = (c.texts(0)?, c.sizes(1)?);
        let is_valid = splits.is_sorted() && splits.last().is_none_or(|&last| last == words.len());
        ensure!(is_valid, InvalidArgument, "the splits do not suit {} words", words.len());
        let (mut grams, mut ends) = (Vec::new(), vec![0; splits.len().min(1)]);
        let mut budget = cx.device().pool.usage().headroom();
        for row in splits.windows(2).map(|ends| &words[ends[0]..ends[1]]) {
            let before = grams.len();
            for &width in &self.widths {
                self.append(row, width, &mut budget, &mut grams)?;
            }
            if self.keeps_short && grams.len() == before && !row.is_empty() {
                self.append(row, row.len() + 2 * self.padding.unwrap_or(0), &mut budget, &mut grams)?;
            }
            ends.push(grams.len());
        }
        Ok([c.strings.tensor(cx, &[grams.len()], grams)?, int_vector(cx, &ends)?])
    }

    fn append(
        &self,
        words: &[Arc<[u8]>],
        width: usize,
        budget: &mut usize,
        grams: &mut Vec<Vec<u8>>,
    ) -> Result<()> {
        let padding = self.padding.unwrap_or(width).min(width - 1);
        let word = |at: usize| match at.checked_sub(padding) {
            None => self.pads[0].as_bytes(),
            Some(at) => words.get(at).map_or(self.pads[1].as_bytes(), |word| word),
        };
        for start in 0..(words.len() + 2 * padding + 1).saturating_sub(width) {
            List::check_len((grams.len() + 1).max(width))?;
            let parts: Vec<_> = (start..start + width).map(word).collect();
            spend(budget, parts.iter().map(|part| part.len() + self.separator.len() + 1).sum())?;
            grams.push(parts.join(self.separator.as_bytes()));
        }
        Ok(())
    }
}

/// What is not valid becomes the replacement character.
fn check_utf8(s: &Site, name: &str) {
    s.choice(name, &[("UTF-8", ()), ("utf-8", ()), ("UTF8", ()), ("utf8", ())]);
    s.choice("errors", &[("replace", ())]);
    s.require(s.int("replacement_char", 0xfffd) == 0xfffd, || "replacement_char".into());
}

fn decode_utf8(cx: &dyn Context, c: &mut Call) -> Result<[Tensor; 2]> {
    let (mut codes, mut ends) = (Vec::new(), vec![0]);
    for text in c.texts(0)? {
        List::check_len(codes.len() + text.len())?;
        codes.extend(String::from_utf8_lossy(&text).chars().map(|letter| letter as i32));
        ends.push(codes.len());
    }
    Ok([int_vector(cx, &ends)?, cx.constant(&[codes.len()], DType::I32, &codes)?])
}

fn encode_utf8(cx: &dyn Context, c: &mut Call) -> Result<Tensor> {
    let (codes, splits) = (c.values::<i32>(0, DType::I32)?, c.sizes(1)?);
    let is_valid = splits.is_sorted() && splits.last() == Some(&codes.len());
    ensure!(is_valid, InvalidArgument, "the splits do not suit {} characters", codes.len());
    let letter = |&code: &i32| char::from_u32(code as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
    let texts = splits.windows(2).map(|ends| codes[ends[0]..ends[1]].iter().map(letter).collect::<String>());
    c.strings.tensor(cx, &[splits.len() - 1], texts)
}
