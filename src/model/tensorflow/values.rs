//! TensorFlow's dtypes, tensors and attributes as Tenon's.

use std::collections::BTreeMap;

use bytemuck::cast_slice;

use super::proto;
use crate::error::{Result, ensure};
use crate::model::call::size;
use crate::model::lowering::{Attribute, Site, narrowed, tensor_from_bytes};
use crate::model::strings::Strings;
use crate::ops::Context;
use crate::tensor::{DType, Shape, Tensor};

/// The one size of a shape attribute that says nothing. An unknown size is -1.
pub const UNKNOWN_RANK: i64 = -2;
const RESOURCE: i64 = 20;
const VARIANT: i64 = 21;
/// A reference to a variable has the number of its dtype plus this.
const REFERENCE: i64 = 100;

pub fn dtype(number: i64) -> Option<DType> {
    Some(match number % REFERENCE {
        1 => DType::F32,
        2 => DType::F64,
        3 => DType::I32,
        4 => DType::U8,
        5 => DType::I16,
        6 => DType::I8,
        7 => DType::String,
        8 => DType::Complex64,
        9 => DType::I64,
        10 => DType::Bool,
        17 => DType::U16,
        19 => DType::F16,
        22 => DType::U32,
        23 => DType::U64,
        _ => return None,
    })
}

pub fn describe_dtype(number: i64) -> String {
    match number {
        14 => "bfloat16".into(),
        18 => "complex128".into(),
        _ => format!("dtype number {number}"),
    }
}

/// The dtype in an attribute. `None` for a resource or a list.
pub fn type_attribute(site: &Site, name: &str, default: Option<DType>) -> Option<DType> {
    let Some(number) = site.maybe_int(name) else { return default };
    site.require(dtype(number).is_some() || matches!(number, RESOURCE | VARIANT), || describe_dtype(number));
    dtype(number)
}

pub fn shape(shape: &proto::TensorShape) -> Result<Shape> {
    shape.dims.iter().map(|dim| size(dim.size)).collect()
}

/// A list of values that is too short goes on with its last, or with zeros.
pub fn tensor(
    cx: &dyn Context,
    strings: &mut Strings,
    tensor: &proto::Tensor,
    dtype: DType,
) -> Result<Tensor> {
    let shape = shape(&tensor.shape)?;
    if !tensor.content.is_empty() {
        return tensor_from_bytes(cx, &shape, dtype, &tensor.content);
    }
    let listed = match dtype {
        DType::String => {
            return strings.tensor(
                cx,
                &shape,
                tensor.strings.iter().chain(tensor.strings.last().into_iter().cycle()),
            );
        }
        DType::Bool => tensor.bools.iter().map(|&flag| u8::from(flag != 0)).collect(),
        DType::F16 => narrowed(&tensor.halves, dtype),
        DType::F32 => cast_slice(&tensor.floats).to_vec(),
        DType::F64 => cast_slice(&tensor.doubles).to_vec(),
        DType::Complex64 => cast_slice(&tensor.complexes).to_vec(),
        DType::I64 => cast_slice(&tensor.longs).to_vec(),
        DType::U32 => cast_slice(&tensor.unsigned_ints).to_vec(),
        DType::U64 => cast_slice(&tensor.unsigned_longs).to_vec(),
        DType::U4 | DType::I4 | DType::U8 | DType::I8 | DType::I16 | DType::U16 | DType::I32 => {
            narrowed(&tensor.ints, dtype)
        }
    };
    cx.build_weight(&shape, dtype, |out| {
        let fits = listed.len() <= out.len() && listed.len() % dtype.size() == 0;
        ensure!(fits, Model, "a constant has more values than its shape {shape:?}");
        let (start, rest) = out.split_at_mut(listed.len());
        start.copy_from_slice(&listed);
        match listed.rchunks(dtype.size()).next() {
            Some(last) => {
                rest.chunks_exact_mut(dtype.size()).for_each(|element| element.copy_from_slice(last))
            }
            None => rest.fill(0),
        }
        Ok(())
    })
}

/// Tensors are left to the one op that has them.
pub fn attributes(node: &proto::Node) -> BTreeMap<&str, Attribute> {
    let convert = |value: &proto::Attribute| match value {
        proto::Attribute { list: Some(list), .. } if !list.functions.is_empty() => {
            Attribute::Texts(list.functions.iter().map(|function| function.name.clone()).collect())
        }
        proto::Attribute { list: Some(list), .. } if !list.texts.is_empty() => {
            Attribute::Texts(list.texts.iter().map(|text| String::from_utf8_lossy(text).into()).collect())
        }
        proto::Attribute { list: Some(list), .. } if !list.reals.is_empty() => {
            Attribute::Reals(list.reals.clone())
        }
        proto::Attribute { list: Some(list), .. } => Attribute::Ints([&list.ints[..], &list.dtypes].concat()),
        proto::Attribute { text: Some(text), .. } => {
            Attribute::Texts(vec![String::from_utf8_lossy(text).into()])
        }
        proto::Attribute { function: Some(function), .. } => Attribute::Texts(vec![function.name.clone()]),
        proto::Attribute { real: Some(real), .. } => Attribute::Reals(vec![*real]),
        proto::Attribute { shape: Some(shape), .. } if shape.unknown_rank => {
            Attribute::Ints(vec![UNKNOWN_RANK])
        }
        proto::Attribute { shape: Some(shape), .. } => {
            Attribute::Ints(shape.dims.iter().map(|dim| dim.size).collect())
        }
        _ => value
            .int
            .or(value.flag)
            .or(value.dtype)
            .map_or(Attribute::Other, |int| Attribute::Ints(vec![int])),
    };
    node.attributes.iter().map(|(name, value)| (name.as_str(), convert(value))).collect()
}
