//! ONNX's dtypes, tensors and attributes as Tenon's.

use bytemuck::cast_slice;

use super::proto;
use crate::error::{Code, Error, Result, bail, ensure};
use crate::model::call::sizes;
use crate::model::files::{Folder, ModelFile};
use crate::model::lowering::{Attribute, Site, narrowed, read_tensor, tensor_from_bytes};
use crate::model::strings::Strings;
use crate::ops::Context;
use crate::ops::quantized::convert::from_nibbles;
use crate::tensor::{DType, Tensor, element_count};

/// The error is the name of a type that Tenon lacks.
pub fn dtype(number: i64) -> std::result::Result<DType, String> {
    use DType::{Bool, F16, F32, F64, I8, I16, I32, I64, String, U8, U16, U32, U64};
    match number {
        1..=13 => {
            Ok([F32, U8, I8, U16, I16, I32, I64, String, Bool, F16, F64, U32, U64][number as usize - 1])
        }
        14 | 15 => Err("complex numbers".into()),
        16 => Err("bfloat16".into()),
        17..=20 | 24 => Err("8-bit floats".into()),
        21..=23 => Err("4-bit numbers".into()),
        _ => Err(format!("element type number {number}")),
    }
}

/// [`dtype`], and the types that only quantised values have.
pub fn stored_type(number: i64) -> std::result::Result<DType, String> {
    match number {
        21 => Ok(DType::U4),
        22 => Ok(DType::I4),
        _ => dtype(number),
    }
}

pub fn type_number(wanted: DType) -> i32 {
    (1..=13).find(|&number| dtype(number.into()) == Ok(wanted)).unwrap_or(0)
}

pub fn type_attribute(site: &Site, name: &str) -> Option<DType> {
    dtype(site.maybe_int(name)?).map_err(|lacking| site.require(false, || lacking)).ok()
}

/// Where a model's tensors are.
pub struct Files<'a> {
    pub own: ModelFile,
    /// For external data.
    pub folder: &'a Folder,
}

pub fn tensor(
    cx: &dyn Context,
    strings: &mut Strings,
    files: &mut Files,
    tensor: &proto::Tensor,
    dtype: DType,
) -> Result<Tensor> {
    let shape = sizes(&tensor.dims).and_then(|shape| element_count(&shape).map(|_| shape));
    let shape = shape.map_err(|error| Error::new(Code::Model, error.message))?;
    match dtype {
        DType::U4 | DType::I4 => {
            let pairs =
                elements(cx, strings, files, tensor, &[element_count(&shape)?.div_ceil(2)], DType::U8)?;
            from_nibbles(cx, &pairs, &shape, dtype)
        }
        _ => elements(cx, strings, files, tensor, &shape, dtype),
    }
}

fn elements(
    cx: &dyn Context,
    strings: &mut Strings,
    files: &mut Files,
    tensor: &proto::Tensor,
    shape: &[usize],
    dtype: DType,
) -> Result<Tensor> {
    match dtype {
        DType::String => {
            let count = tensor.strings.len();
            ensure!(count == element_count(shape)?, Model, "{count} strings do not fit shape {shape:?}");
            strings.tensor(cx, shape, &tensor.strings)
        }
        _ if tensor.is_external => external(cx, files.folder, tensor, shape, dtype),
        _ if !tensor.raw_extent.is_empty() => {
            let &[.., offset, len] = &tensor.raw_extent[..] else { bail!(Model, "its data is corrupt") };
            stretch_of(cx, &mut files.own, offset, len, shape, dtype)
        }
        _ if !tensor.raw.is_empty() => tensor_from_bytes(cx, shape, dtype, &tensor.raw),
        DType::F32 => tensor_from_bytes(cx, shape, dtype, cast_slice(&tensor.floats)),
        DType::F64 => tensor_from_bytes(cx, shape, dtype, cast_slice(&tensor.doubles)),
        DType::I64 => tensor_from_bytes(cx, shape, dtype, cast_slice(&tensor.longs)),
        DType::U32 | DType::U64 => {
            tensor_from_bytes(cx, shape, dtype, &narrowed(&tensor.unsigned_longs, dtype))
        }
        _ => tensor_from_bytes(cx, shape, dtype, &narrowed(&tensor.ints, dtype)),
    }
}

fn external(
    cx: &dyn Context,
    folder: &Folder,
    tensor: &proto::Tensor,
    shape: &[usize],
    dtype: DType,
) -> Result<Tensor> {
    let property =
        |key: &str| tensor.external.iter().find(|property| property.key == key).map(|found| &found.value[..]);
    let number = |key: &str, default: u64| {
        property(key)
            .map_or(Ok(default), str::parse)
            .map_err(|_| Error::new(Code::Model, format!("the {key} of its data is not a number")))
    };
    let needed = (element_count(shape)? * dtype.size()) as u64;
    let (offset, len) = (number("offset", 0)?, number("length", 0)?);
    // Some writers give the length as 0 instead of leaving it out.
    ensure!(
        len == needed || len == 0,
        Model,
        "a {dtype} tensor of shape {shape:?} needs {needed} bytes, and has {len}"
    );
    let Some(location) = property("location") else {
        return Err(Error::new(Code::Model, "its external data has no location"));
    };
    stretch_of(cx, &mut folder.open(location)?, offset, needed, shape, dtype)
}

fn stretch_of(
    cx: &dyn Context,
    file: &mut ModelFile,
    offset: u64,
    len: u64,
    shape: &[usize],
    dtype: DType,
) -> Result<Tensor> {
    file.check_range(offset, len)?;
    read_tensor(cx, shape, dtype, len, |out| file.read_into(offset, out))
}

/// Tensors and graphs are left to the builder.
pub fn attribute(value: &proto::Attribute) -> Attribute {
    match value.kind {
        1 => Attribute::Reals(vec![value.real]),
        2 => Attribute::Ints(vec![value.int]),
        3 => texts(std::slice::from_ref(&value.text)),
        6 => Attribute::Reals(value.reals.clone()),
        7 => Attribute::Ints(value.ints.clone()),
        8 => texts(&value.texts),
        _ => Attribute::Other,
    }
}

pub fn texts(texts: &[prost::bytes::Bytes]) -> Attribute {
    Attribute::Texts(texts.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect())
}
