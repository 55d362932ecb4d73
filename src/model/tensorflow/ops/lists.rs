//! Tensor lists, and TensorFlow 1's tensor arrays. An array is the list that its `flow` carries.

use super::prelude::*;
use crate::model::call::sizes;
use crate::model::common::movement::{int_tensor, int_vector, split, unstack};
use crate::model::item::{Item, List};
use crate::ops::concat::{concat, stack};
use crate::ops::create::fill;

pub const OPS: &[TableLine] = &[
    ("EmptyTensorList", |_| making(|_, c| reserve(c, 0, 0))),
    ("TensorListReserve", |_| making(|_, c| reserve(c, 0, c.size(1)?))),
    ("TensorListFromTensor", |_| {
        making(|cx, c| {
            let (x, axis) = (c.view(0)?, c.view(0)?.axis(0)?);
            let mut list = List::of(unstack(cx, x, axis)?);
            list.element_shape = Some(x.shape()[1..].into());
            Ok(list)
        })
    }),
    ("TensorListSplit", |_| {
        making(|cx, c| {
            let parts = split(cx, c.view(0)?, c.view(0)?.axis(0)?, &c.sizes(2)?)?;
            Ok(List::of(parts.iter().map(|part| part.plain(cx)).collect::<Result<Vec<_>>>()?))
        })
    }),
    ("TensorListScatter TensorListScatterV2", |_| {
        making(|_, c| {
            scatter(c, reserve(c, 2, c.optional(3, Call::int)?.unwrap_or(0).max(0) as usize)?, 1, 0)
        })
    }),
    ("TensorListScatterIntoExistingList", |_| {
        making(|_, c| c.take_list(0).and_then(|list| scatter(c, list, 2, 1)))
    }),
    ("TensorListSetItem", |s| {
        let grows = s.flag("resize_if_index_out_of_bounds", false);
        making(move |cx, c| set(cx, c.take_list(0)?, c.size(1)?, c.tensor(2)?, grows))
    }),
    ("TensorListPushBack", |_| {
        making(|cx, c| {
            let end = c.list(0)?.elements.len();
            set(cx, c.take_list(0)?, end, c.tensor(1)?, true)
        })
    }),
    ("TensorListResize", |_| {
        making(|cx, c| {
            let mut list = c.take_list(0)?;
            list.resize(cx, c.size(1)?).map(|()| list)
        })
    }),
    ("TensorListLength", |_| {
        op(|cx, c| int_tensor(cx, &[], [c.list(0)?.elements.len()])).typed([DType::I32])
    }),
    ("TensorListGetItem", |s| reading(s, 0, Some(2), |reader, c| reader.get(c.size(1)?))),
    ("TensorListGather", |s| reading(s, 0, Some(2), |reader, c| reader.stack(c.sizes(1)?))),
    ("TensorListStack", |s| {
        let wanted = s.int("num_elements", -1);
        reading(s, 0, Some(1), move |reader, _| {
            let len = reader.list.elements.len();
            ensure!(wanted < 0 || wanted == len as i64, Shape, "the list has {len} elements, not {wanted}");
            reader.stack(0..len)
        })
    }),
    ("TensorListConcatV2", |s| concatenation(s, 0)),
    ("TensorListPopBack", |s| {
        let dtype = element_type(s);
        let pop = move |_: &dyn Context, c: &mut Call| {
            let reader = Reader::new(c, 0, Some(1), dtype)?;
            let last = reader.get(reader.list.elements.len().wrapping_sub(1))?;
            let mut list = c.take_list(0)?;
            list.elements.pop();
            Ok([Item::from(list), last.into()])
        };
        op(pop).typed([None, Some(dtype)])
    }),
    ("TensorArrayV3", |s| {
        let element_shape = s.ints("element_shape").and_then(|shape| sizes(&shape).ok());
        let create = move |cx: &dyn Context, c: &mut Call| {
            let mut list = List::shaped(element_shape.clone());
            list.resize(cx, c.size(0)?).map(|()| [Item::Nothing, list.into()])
        };
        op(create).typed([None, None])
    }),
    ("TensorArrayWriteV3", |_| making(|cx, c| set(cx, c.take_list(3)?, c.size(1)?, c.tensor(2)?, true))),
    ("TensorArrayScatterV3", |_| making(|_, c| c.take_list(3).and_then(|list| scatter(c, list, 1, 2)))),
    ("TensorArrayReadV3", |s| reading(s, 2, None, |reader, c| reader.get(c.size(1)?))),
    ("TensorArrayGatherV3", |s| reading(s, 2, None, |reader, c| reader.stack(c.sizes(1)?))),
    ("TensorArrayConcatV3", |s| concatenation(s, 1)),
    ("TensorArraySizeV3", |_| {
        op(|cx, c| int_tensor(cx, &[], [c.list(1)?.elements.len()])).typed([DType::I32])
    }),
    ("TensorArrayCloseV3", |_| op(|_, _| Ok(())).typed::<DType>([])),
];

fn making(make: impl Fn(&dyn Context, &mut Call) -> Result<List> + Send + Sync + 'static) -> Lowered {
    op(make).typed([None])
}

/// A shape that is not fully known has a -1 in it, or is one.
fn known_shape(c: &Call, index: usize) -> Result<Option<Shape>> {
    Ok(sizes(&c.ints(index)?).ok())
}

fn reserve(c: &Call, shape_at: usize, len: usize) -> Result<List> {
    let mut list = List::shaped(known_shape(c, shape_at)?);
    list.resize(c.cx, len).map(|()| list)
}

fn set(cx: &dyn Context, mut list: List, index: usize, value: Tensor, grows: bool) -> Result<List> {
    let len = list.elements.len();
    ensure!(index < len || grows, OutOfRange, "index {index} is outside a list of {len}");
    list.resize(cx, len.max(index + 1))?;
    list.elements[index] = Some(value);
    Ok(list)
}

fn scatter(c: &Call, mut list: List, indices_at: usize, values_at: usize) -> Result<List> {
    let (indices, values) = (c.sizes(indices_at)?, c.view(values_at)?);
    let elements = unstack(c.cx, values, values.axis(0)?)?;
    ensure!(
        indices.len() == elements.len(),
        Shape,
        "{} indices do not suit shape {:?}",
        indices.len(),
        values.shape()
    );
    list.element_shape.get_or_insert_with(|| values.shape()[1..].into());
    indices
        .into_iter()
        .zip(elements)
        .try_fold(list, |list, (index, value)| set(c.cx, list, index, value, true))
}

fn element_type(s: &Site) -> DType {
    let dtype = type_attribute(s, if s.has("dtype") { "dtype" } else { "element_dtype" }, None);
    s.require(dtype.is_some(), || "elements that are not tensors".into());
    dtype.unwrap_or(DType::F32)
}

struct Reader<'c> {
    c: &'c Call<'c>,
    list: &'c List,
    shape_at: Option<usize>,
    dtype: DType,
}

impl<'c> Reader<'c> {
    fn new(c: &'c Call, list_at: usize, shape_at: Option<usize>, dtype: DType) -> Result<Self> {
        Ok(Self { c, list: c.list(list_at)?, shape_at, dtype })
    }

    fn element_shape(&self) -> Result<Shape> {
        let given = self.shape_at.map(|at| known_shape(self.c, at)).transpose()?.flatten();
        let seen = || self.list.elements.iter().flatten().next().map(|element| element.shape().into());
        match self.list.element_shape.clone().or(given).or_else(seen) {
            Some(shape) => Ok(shape),
            None => bail!(Shape, "the list has no element yet, and does not know their shape"),
        }
    }

    fn get(&self, index: usize) -> Result<Tensor> {
        match self.list.elements.get(index) {
            Some(Some(element)) => Ok(element.clone()),
            Some(None) => fill(self.c.cx, &self.element_shape()?, self.dtype, 0.0),
            None => bail!(
                OutOfRange,
                "index {} is outside a list of {}",
                index as isize,
                self.list.elements.len()
            ),
        }
    }

    fn stack(&self, indices: impl IntoIterator<Item = usize>) -> Result<Tensor> {
        let elements = indices.into_iter().map(|index| self.get(index)).collect::<Result<Vec<_>>>()?;
        if elements.is_empty() {
            return fill(self.c.cx, &[&[0], &self.element_shape()?[..]].concat(), self.dtype, 0.0);
        }
        stack(self.c.cx, &elements, 0)
    }
}

fn reading(
    s: &Site,
    list_at: usize,
    shape_at: Option<usize>,
    read: impl Fn(&Reader, &Call) -> Result<Tensor> + Send + Sync + 'static,
) -> Lowered {
    let dtype = element_type(s);
    op(move |_, c| read(&Reader::new(c, list_at, shape_at, dtype)?, c)).typed([dtype])
}

/// The elements joined along their first axis, and their lengths along it.
fn concatenation(s: &Site, list_at: usize) -> Lowered {
    let dtype = element_type(s);
    let join = move |cx: &dyn Context, c: &mut Call| {
        let reader = Reader::new(c, list_at, None, dtype)?;
        let elements =
            (0..reader.list.elements.len()).map(|index| reader.get(index)).collect::<Result<Vec<_>>>()?;
        let joined =
            if elements.is_empty() { fill(cx, &[0], dtype, 0.0)? } else { concat(cx, &elements, 0)? };
        Ok([joined, int_vector(cx, &elements.iter().map(|element| element.shape()[0]).collect::<Vec<_>>())?])
    };
    op(join).typed([dtype, DType::I64])
}
