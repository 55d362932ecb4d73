//! The string ops that signatures use on their way in and out.

use std::sync::Arc;

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::prelude::*;
use crate::model::common::math::axes_of;
use crate::model::common::movement::int_tensor;
use crate::model::lowering::tensor_from_bytes;
use crate::ops::elementwise::broadcast_shapes;
use crate::ops::view::broadcast;

pub const OPS: &[TableLine] = &[
    ("StringJoin", |s| join(s.text("separator", ""))),
    ("StringLength", |s| {
        s.choice("unit", &[("BYTE", ())]);
        op(|cx, c| int_tensor(cx, &c.view(0)?.shape(), c.texts(0)?.iter().map(|text| text.len())))
            .typed([DType::I32])
    }),
    ("StringLower", |s| change_case(s, Case::Lower)),
    ("StringUpper", |s| change_case(s, Case::Upper)),
    ("StringStrip", |_| each(|_, text| Ok(trimmed(text).to_vec()))),
    ("Substr", |s| {
        s.choice("unit", &[("BYTE", ())]);
        each(|c, text| {
            let (position, len) = (c.int(1)?, c.int(2)?);
            let Some(rest) =
                text.get((if position < 0 { position + text.len() as i64 } else { position }) as usize..)
            else {
                bail!(OutOfRange, "position {position} is outside a string of {} bytes", text.len());
            };
            Ok(rest[..rest.len().min(len as usize)].to_vec())
        })
    }),
    ("DecodeBase64", |_| {
        const WEB_SAFE: GeneralPurpose = GeneralPurpose::new(
            &URL_SAFE,
            GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
        );
        each(|_, text| {
            WEB_SAFE
                .decode(text)
                .or_else(|cause| bail!(InvalidArgument, "the input is not web-safe base64: {cause}"))
        })
    }),
    ("DecodeRaw", |s| {
        let dtype = type_attribute(s, "out_type", None).unwrap_or(DType::U8);
        s.require(s.flag("little_endian", true) || dtype.size() == 1, || "big-endian numbers".into());
        let decode = move |cx: &dyn Context, c: &mut Call| {
            let texts = c.texts(0)?;
            let len = texts.first().map_or(0, |text| text.len());
            ensure!(
                texts.iter().all(|text| text.len() == len),
                InvalidArgument,
                "the strings differ in length"
            );
            spend(&mut cx.device().pool.usage().limit, len * texts.len())?;
            tensor_from_bytes(
                cx,
                &[&c.view(0)?.shape()[..], &[len / dtype.size()]].concat(),
                dtype,
                &texts.concat(),
            )
        };
        op(decode).typed([dtype])
    }),
    ("ReduceJoin", |s| {
        let (keep, separator) = (s.flag("keep_dims", false), s.text("separator", ""));
        op(move |cx, c| {
            let (x, axes) = (c.view(0)?, axes_of(c.view(0)?, &c.ints(1)?)?);
            // The axis that is listed first is joined first.
            let order: Shape =
                (0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().rev().copied()).collect();
            let (texts, mut shape) = (c.strings.read(cx, &x.in_order(cx, &order)?)?, x.shape());
            let len = axes.iter().map(|&axis| std::mem::replace(&mut shape[axis], 1)).product::<usize>();
            spend(
                &mut cx.device().pool.usage().limit,
                texts.iter().map(|text| text.len() + separator.len()).sum(),
            )?;
            let joined = c.strings.tensor(
                cx,
                &shape,
                texts.chunks(len.max(1)).map(|row| row.join(separator.as_bytes())),
            )?;
            View::from(joined).squeezed(if keep { &[] } else { &axes })
        })
    }),
    ("AsString", |s| {
        let is_plain = s.int("width", -1) == -1
            && s.input(0).is_some_and(|dtype| (DType::U8..=DType::I64).contains(&dtype));
        s.require(is_plain, || "other than a plain integer".into());
        let print = |cx: &dyn Context, c: &mut Call| {
            let (shape, numbers) = (c.view(0)?.shape(), c.ints(0)?);
            c.strings.tensor(cx, &shape, numbers.iter().map(i64::to_string))
        };
        op(print).typed([DType::String])
    }),
    ("StringToNumber", |s| {
        let dtype = type_attribute(s, "out_type", Some(DType::F32)).unwrap_or(DType::F32);
        op(move |cx, c| parse_numbers(cx, &c.texts(0)?, dtype)?.reshape(&c.view(0)?.shape())).typed([dtype])
    }),
];

#[derive(Clone, Copy)]
enum Case {
    Lower,
    Upper,
}

fn change_case(s: &Site, case: Case) -> Lowered {
    let is_unicode = s.choice("encoding", &[("", false), ("utf-8", true)]);
    each(move |_, text| {
        Ok(match (is_unicode, case) {
            (false, Case::Lower) => text.to_ascii_lowercase(),
            (false, Case::Upper) => text.to_ascii_uppercase(),
            (true, Case::Lower) => String::from_utf8_lossy(text).to_lowercase().into(),
            (true, Case::Upper) => String::from_utf8_lossy(text).to_uppercase().into(),
        })
    })
}

/// As in C, where a vertical tab is one too.
pub fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

fn trimmed(text: &[u8]) -> &[u8] {
    let end = text.iter().rposition(|&byte| !is_space(byte)).map_or(0, |last| last + 1);
    &text[text.iter().position(|&byte| !is_space(byte)).unwrap_or(0)..end]
}

pub fn each(convert: impl Fn(&Call, &[u8]) -> Result<Vec<u8>> + Send + Sync + 'static) -> Lowered {
    op(move |cx, c| convert_each(cx, c, &convert))
}

pub fn convert_each(
    cx: &dyn Context,
    c: &mut Call,
    convert: impl Fn(&Call, &[u8]) -> Result<Vec<u8>>,
) -> Result<Tensor> {
    let (shape, mut budget) = (c.view(0)?.shape(), cx.device().pool.usage().limit);
    let convert = |text: &Arc<[u8]>| {
        let converted = convert(c, text)?;
        spend(&mut budget, converted.len().max(text.len())).map(|()| converted)
    };
    let texts = c.texts(0)?.iter().map(convert).collect::<Result<Vec<_>>>()?;
    c.strings.tensor(cx, &shape, texts)
}

/// A tensor can name one long string millions of times, so copies are counted before they are made.
pub fn spend(budget: &mut usize, bytes: usize) -> Result<()> {
    ensure!(bytes <= *budget, OutOfMemory, "the strings would pass the memory limit");
    *budget -= bytes;
    Ok(())
}

pub fn join(separator: String) -> Lowered {
    op(move |cx, c| {
        let parts = c.all_tensors()?;
        let shape =
            parts.iter().try_fold(Shape::new(), |shape, part| broadcast_shapes(&shape, part.shape()))?;
        let columns = parts
            .iter()
            .map(|part| c.strings.read(cx, &broadcast(cx, part, &shape)?))
            .collect::<Result<Vec<_>>>()?;
        let bytes = columns.iter().flatten().map(|text| text.len() + separator.len()).sum();
        spend(&mut cx.device().pool.usage().limit, bytes)?;
        let row = |at: usize| {
            columns
                .iter()
                .map(|column| column[at].clone())
                .collect::<Vec<Arc<[u8]>>>()
                .join(separator.as_bytes())
        };
        c.strings.tensor(cx, &shape, (0..columns[0].len()).map(row))
    })
}

/// A vector. A number that is out of an integer type's range is an error.
pub fn parse_numbers(cx: &dyn Context, texts: &[impl AsRef<[u8]>], dtype: DType) -> Result<Tensor> {
    fn parse<T: std::str::FromStr + bytemuck::Pod>(
        cx: &dyn Context,
        texts: &[impl AsRef<[u8]>],
        dtype: DType,
    ) -> Result<Tensor> {
        let number = |text: &[u8]| {
            let text = String::from_utf8_lossy(trimmed(text));
            text.parse::<T>().or_else(|_| bail!(InvalidArgument, "'{text}' is not a number of type {dtype}"))
        };
        cx.constant(
            &[texts.len()],
            dtype,
            &texts.iter().map(|text| number(text.as_ref())).collect::<Result<Vec<_>>>()?,
        )
    }
    match dtype {
        DType::I32 => parse::<i32>(cx, texts, dtype),
        DType::U32 => parse::<u32>(cx, texts, dtype),
        DType::I64 => parse::<i64>(cx, texts, dtype),
        DType::U64 => parse::<u64>(cx, texts, dtype),
        DType::F32 => parse::<f32>(cx, texts, dtype),
        DType::F64 => parse::<f64>(cx, texts, dtype),
        _ => bail!(DType, "text cannot be read as {dtype}"),
    }
}
