//! Regular expressions. Both formats have RE2's, which the `regex` crate follows but for a few spellings.

use regex::bytes::{Regex, RegexBuilder};

use crate::error::{Result, bail};
use crate::model::call::Call;
use crate::model::lowering::{Lowered, Site, identity};
use crate::tensor::{DType, Tensor};

/// Of one compiled expression.
const MAX_BYTES: usize = 8 << 20;

pub fn anchored(pattern: &str) -> String {
    format!(r"\A(?:{pattern})\z")
}

pub fn with_pattern(s: &Site, adapt: fn(&str) -> String, lower: impl FnOnce(Regex) -> Lowered) -> Lowered {
    let pattern = s.text("pattern", "");
    let compiled = compile(&adapt(&pattern));
    s.require(compiled.is_ok(), || format!("the pattern {pattern}"));
    compiled.map_or_else(|_| identity(), lower)
}

pub fn compile(pattern: &str) -> Result<Regex> {
    let compiled = RegexBuilder::new(&respelled(pattern)).size_limit(MAX_BYTES).octal(true).build();
    compiled.or_else(|cause| bail!(InvalidArgument, "the pattern is not valid: {cause}"))
}

fn take_letter(rest: &mut &str) -> Option<char> {
    let letter = rest.chars().next()?;
    *rest = &rest[letter.len_utf8()..];
    Some(letter)
}

/// Takes the text up to `end`, or all of it, and drops `end`.
fn take_until<'a>(rest: &mut &'a str, end: &str) -> &'a str {
    let (taken, after) = rest.split_once(end).unwrap_or((rest, ""));
    *rest = after;
    taken
}

fn skip(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).inspect(|after| *rest = after).is_some()
}

fn respelled(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some(letter) = take_letter(&mut rest) {
        match letter {
            '\\' => out += &respelled_escape(&mut rest),
            '[' => out += &respelled_set(&mut rest),
            '{' if !starts_with_count(rest) => out += r"\{",
            _ => out.push(letter),
        }
    }
    out
}

/// In RE2, a brace is a plain character unless it opens `{2}`, `{2,}` or `{2,5}`.
fn starts_with_count(rest: &str) -> bool {
    let after_least = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let most = after_least.strip_prefix(',').unwrap_or(after_least);
    after_least.len() < rest.len()
        && most.trim_start_matches(|letter: char| letter.is_ascii_digit()).starts_with('}')
}

/// In RE2, Perl's classes are ASCII.
fn respelled_escape(rest: &mut &str) -> String {
    match take_letter(rest).unwrap_or('\\') {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        's' => r"[\t\n\f\r ]".into(),
        'S' => r"[^\t\n\f\r ]".into(),
        'w' => "[0-9A-Za-z_]".into(),
        'W' => "[^0-9A-Za-z_]".into(),
        edge @ ('b' | 'B') => format!(r"(?-u:\{edge})"),
        plain @ ('<' | '>') => plain.into(),
        'Q' => regex::escape(take_until(rest, r"\E")),
        'p' if skip(rest, "{^") => format!(r"\P{{{}}}", take_until(rest, "}")),
        'P' if skip(rest, "{^") => format!(r"\p{{{}}}", take_until(rest, "}")),
        kind @ ('p' | 'P' | 'x') if skip(rest, "{") => format!(r"\{kind}{{{}}}", take_until(rest, "}")),
        other => format!(r"\{other}"),
    }
}

/// In RE2, a set has no operators and no sets inside, and a hyphen is plain wherever it cannot make a range.
fn respelled_set(rest: &mut &str) -> String {
    let mut out = String::from(if skip(rest, "^") { "[^" } else { "[" });
    let (mut is_first, mut can_start_range, mut is_in_range) = (true, false, false);
    while let Some(letter) = take_letter(rest) {
        if letter == ']' && !is_first {
            return out + "]";
        }
        if letter == '-' && can_start_range && !rest.starts_with(']') {
            out.push('-');
            (can_start_range, is_in_range) = (false, true);
            continue;
        }
        let item = match letter {
            '\\' => respelled_escape(rest),
            '[' if rest.starts_with(':') && rest.contains(":]") => format!("[{}:]", take_until(rest, ":]")),
            _ => regex::escape(&letter.to_string()),
        };
        let is_class = ["[", r"\p", r"\P"].iter().any(|start| item.starts_with(start));
        (is_first, can_start_range, is_in_range) = (false, !is_class && !is_in_range, false);
        out += &item;
    }
    out
}

pub fn test(c: &Call, pattern: &Regex) -> Result<Tensor> {
    let matches: Vec<_> = c.texts(0)?.iter().map(|text| u8::from(pattern.is_match(text))).collect();
    c.cx.constant(&c.view(0)?.shape(), DType::Bool, &matches)
}
