//! The lists in attributes, which may be integers, floats or strings, and plain or in a tensor.

use std::collections::HashMap;
use std::sync::Arc;

use super::super::prelude::*;
use crate::model::lowering::Attribute;

pub enum List {
    Ints(Vec<i64>, DType),
    Reals(Vec<f64>, DType),
    Texts(Vec<String>),
}

impl List {
    /// The first of the named attributes that has elements.
    pub fn read(s: &Site, names: &[&str]) -> Option<Self> {
        s.ignore(names);
        let lists = names.iter().filter_map(|&name| {
            let list = Self::of(s.attributes.get(name)?);
            s.require(list.is_some(), || format!("a malformed {name}"));
            list
        });
        lists.into_iter().find(|list| list.len() > 0)
    }

    fn of(attribute: &Attribute) -> Option<Self> {
        fn widened<T: Copy + Into<U>, U>(values: &[T]) -> Vec<U> {
            values.iter().map(|&value| value.into()).collect()
        }
        let tensor = match attribute {
            Attribute::Ints(ints) => return Some(Self::Ints(ints.clone(), DType::I64)),
            Attribute::Reals(reals) => return Some(Self::Reals(widened(reals), DType::F32)),
            Attribute::Texts(texts) => return Some(Self::Texts(texts.clone())),
            Attribute::Tensor(tensor) => tensor,
            Attribute::Other => return None,
        };
        let (values, dtype) = (tensor.value().buffer().ok()?, tensor.dtype());
        Some(match dtype {
            DType::U8 => Self::Ints(widened(values.of::<u8>()), dtype),
            DType::I16 => Self::Ints(widened(values.of::<i16>()), dtype),
            DType::I32 => Self::Ints(widened(values.of::<i32>()), dtype),
            DType::I64 => Self::Ints(values.of().to_vec(), dtype),
            DType::F16 => Self::Reals(widened(values.of::<half::f16>()), dtype),
            DType::F32 => Self::Reals(widened(values.of::<f32>()), dtype),
            DType::F64 => Self::Reals(values.of().to_vec(), dtype),
            _ => return None,
        })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Ints(ints, _) => ints.len(),
            Self::Reals(reals, _) => reals.len(),
            Self::Texts(texts) => texts.len(),
        }
    }

    pub fn dtype(&self) -> DType {
        match *self {
            Self::Ints(_, dtype) | Self::Reals(_, dtype) => dtype,
            Self::Texts(_) => DType::String,
        }
    }

    pub fn numbers(self, s: &Site) -> Vec<f64> {
        match self {
            Self::Ints(ints, _) => ints.into_iter().map(|int| int as f64).collect(),
            Self::Reals(reals, _) => reals,
            Self::Texts(_) => {
                s.require(false, || "strings in place of numbers".into());
                Vec::new()
            }
        }
    }

    /// Adds the node's default for this kind of list, or else the standard's.
    pub fn push_default(&mut self, s: &Site) {
        let given = |name: &str| Self::read(s, &["default_tensor", name]);
        match (given("default_int64"), given("default_float"), given("default_string"), self) {
            (Some(Self::Ints(default, _)), .., Self::Ints(ints, _)) => ints.push(default[0]),
            (_, Some(Self::Reals(default, _)), _, Self::Reals(reals, _)) => reals.push(default[0]),
            (.., Some(Self::Texts(default)), Self::Texts(texts)) => texts.push(default[0].clone()),
            (.., Self::Ints(ints, _)) => ints.push(-1),
            (.., Self::Reals(reals, _)) => reals.push(-0.0),
            (.., Self::Texts(texts)) => texts.push("_Unused".into()),
        }
    }

    /// A tensor of the elements at these places, which must exist.
    pub fn pick(&self, c: &mut Call, shape: &[usize], places: impl Iterator<Item = usize>) -> Result<Tensor> {
        match self {
            Self::Ints(ints, _) => {
                c.cx.constant(shape, DType::I64, &places.map(|at| ints[at]).collect::<Vec<_>>())
            }
            Self::Reals(reals, _) => {
                c.cx.constant(shape, DType::F64, &places.map(|at| reals[at]).collect::<Vec<_>>())
            }
            Self::Texts(texts) => c.strings.tensor(c.cx, shape, places.map(|at| &texts[at])),
        }
    }

    /// Of equal elements, it finds the first.
    pub fn index(self) -> Index {
        fn places<K: Eq + std::hash::Hash>(keys: Vec<K>) -> HashMap<K, usize> {
            keys.into_iter().enumerate().rev().map(|(place, key)| (key, place)).collect()
        }
        match self {
            Self::Ints(ints, _) => Index::Ints(places(ints)),
            Self::Reals(reals, _) => Index::Reals(places(reals.into_iter().map(real_key).collect())),
            Self::Texts(texts) => {
                Index::Texts(places(texts.iter().map(|text| text.as_bytes().into()).collect()))
            }
        }
    }
}

/// All NaNs are one key, and so are both zeros.
fn real_key(real: f64) -> u64 {
    if real.is_nan() { f64::NAN.to_bits() } else { (real + 0.0).to_bits() }
}

pub enum Index {
    Ints(HashMap<i64, usize>),
    Reals(HashMap<u64, usize>),
    Texts(HashMap<Arc<[u8]>, usize>),
}

impl Index {
    /// The place in the list of each element of the first input.
    pub fn find(&self, c: &Call) -> Result<Vec<Option<usize>>> {
        Ok(match self {
            Self::Ints(places) => c.ints(0)?.iter().map(|key| places.get(key).copied()).collect(),
            Self::Reals(places) => {
                c.reals(0)?.into_iter().map(|key| places.get(&real_key(key)).copied()).collect()
            }
            Self::Texts(places) => c.texts(0)?.iter().map(|key| places.get(key).copied()).collect(),
        })
    }
}
