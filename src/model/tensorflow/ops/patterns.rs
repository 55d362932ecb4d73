//! The ops that match and replace regular expressions.

use regex::bytes::{Captures, Regex};

use super::prelude::*;
use super::text::{each, spend};
use crate::model::common::pattern::{anchored, compile, test, with_pattern};

pub const OPS: &[TableLine] = &[
    ("StaticRegexReplace", |s| {
        let (rewrite, is_global) = (s.text("rewrite", ""), s.flag("replace_global", true));
        with_pattern(
            s,
            |pattern| pattern.into(),
            |pattern| each(move |c, text| replace(c, &pattern, text, rewrite.as_bytes(), is_global)),
        )
    }),
    ("RegexReplace", |s| {
        let is_global = s.flag("replace_global", true);
        op(move |cx, c| {
            let (pattern, rewrite) = (compile(&String::from_utf8_lossy(&c.text(1)?))?, c.text(2)?);
            super::text::convert_each(cx, c, |c, text| replace(c, &pattern, text, &rewrite, is_global))
        })
    }),
    ("StaticRegexFullMatch", |s| {
        with_pattern(s, anchored, |pattern| op(move |_, c| test(c, &pattern))).typed([DType::Bool])
    }),
    ("RegexFullMatch", |_| {
        op(|_, c| test(c, &compile(&anchored(&String::from_utf8_lossy(&c.text(1)?)))?)).typed([DType::Bool])
    }),
];

fn replace(c: &Call, pattern: &Regex, text: &[u8], rewrite: &[u8], is_global: bool) -> Result<Vec<u8>> {
    let (mut out, mut copied, mut budget) = (Vec::new(), 0, c.cx.device().pool.usage().headroom());
    for found in pattern.captures_iter(text).take(if is_global { usize::MAX } else { 1 }) {
        let whole = found.get_match();
        // An empty match is between two characters, never inside one.
        if whole.is_empty() && text.get(whole.start()).is_some_and(|byte| byte & 0xc0 == 0x80) {
            continue;
        }
        out.extend_from_slice(&text[copied..whole.start()]);
        for part in expansion(rewrite, &found) {
            spend(&mut budget, part.len())?;
            out.extend_from_slice(part);
        }
        copied = whole.end();
    }
    out.extend_from_slice(&text[copied..]);
    Ok(out)
}

/// The pieces of a rewrite, in which `\1` stands for a group.
fn expansion<'a>(mut rewrite: &'a [u8], found: &'a Captures) -> impl Iterator<Item = &'a [u8]> {
    std::iter::from_fn(move || match *rewrite {
        [b'\\', digit @ b'0'..=b'9', ..] => {
            rewrite = &rewrite[2..];
            Some(found.get(usize::from(digit - b'0')).map_or(&[][..], |group| group.as_bytes()))
        }
        [b'\\', b'\\', ..] => rewrite.split_off(..2).map(|pair| &pair[1..]),
        _ => rewrite.split_off(..1),
    })
}
