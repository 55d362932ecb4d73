//! Reads and writes of the variable or table that is a node's first input.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, MutexGuard};

use crate::error::{Result, bail, ensure};
use crate::kernels::math::Binary;
use crate::model::call::Call;
use crate::model::item::{Contents, Item, Resource};
use crate::ops::cast::cast;
use crate::ops::compare::{Comparison, compare, select};
use crate::ops::create::fill;
use crate::ops::elementwise::binary;
use crate::ops::gather::take;
use crate::ops::lookup::{find_rows, string_numbers};
use crate::tensor::{DType, Tensor};

pub fn resource<'c>(c: &'c Call) -> Result<&'c Resource> {
    match c.args.first() {
        Some(Item::Resource(resource)) => Ok(resource),
        _ => bail!(Model, "input 0 is not a variable or a table"),
    }
}

pub fn contents<'c>(c: &'c Call) -> Result<MappedMutexGuard<'c, Contents>> {
    let resource = resource(c)?;
    MutexGuard::try_map(resource.contents.lock(), Option::as_mut)
        .or_else(|_| bail!(Model, "'{}' has no value", resource.name))
}

pub fn variable(c: &Call) -> Result<Tensor> {
    match &*contents(c)? {
        Contents::Variable(value) => Ok(value.clone()),
        Contents::Table { .. } => bail!(Model, "input 0 is a table, not a variable"),
    }
}

pub fn table(c: &Call) -> Result<(Arc<HashMap<i64, i32>>, Tensor)> {
    match &*contents(c)? {
        Contents::Table { rows, values } => Ok((rows.clone(), values.clone())),
        Contents::Variable(_) => bail!(Model, "input 0 is a variable, not a table"),
    }
}

pub fn assign(c: &Call, change: Option<Binary>, is_loading: bool) -> Result<Tensor> {
    let (cx, mut value) = (c.cx, c.tensor(1)?);
    cx.confirm(&value)?;
    // Held throughout, so that of two runs that add at once, neither is lost.
    let mut contents = resource(c)?.contents.lock();
    if let (Some(change), Some(Contents::Variable(old))) = (change, &*contents) {
        value = cast(cx, &binary(cx, change, old, &value)?, old.dtype())?;
        cx.confirm(&value)?;
    }
    let outlives_run = value.dtype() == DType::String && contents.is_some() && !is_loading;
    ensure!(!outlives_run, Unsupported, "a string variable cannot change after loading");
    *contents = Some(Contents::Variable(value.clone()));
    Ok(value)
}

/// Strings are looked up by their numbers.
fn keys(c: &Call, keys: &Tensor) -> Result<Tensor> {
    if keys.dtype() == DType::String { string_numbers(c.cx, keys) } else { cast(c.cx, keys, DType::I64) }
}

pub fn import(c: &Call, listed: &Tensor, values: &Tensor) -> Result<()> {
    let (resource, numbers) = (resource(c)?, keys(c, listed)?);
    ensure!(
        listed.shape() == values.shape(),
        Shape,
        "keys {:?} do not suit values {:?}",
        listed.shape(),
        values.shape()
    );
    crate::model::item::List::check_len(listed.len() / 4)?;
    let rows = Arc::new(c.cx.read(&numbers)?.of::<i64>().iter().copied().zip(0..).collect());
    c.cx.confirm(values)?;
    let mut contents = resource.contents.lock();
    ensure!(contents.is_none(), Unsupported, "the table '{}' cannot change after loading", resource.name);
    *contents = Some(Contents::Table { rows, values: values.reshape(&[values.len()])? });
    Ok(())
}

pub fn find(c: &Call) -> Result<Tensor> {
    let (cx, (rows, values)) = (c.cx, table(c)?);
    let found = find_rows(cx, &keys(c, &c.tensor(1)?)?, rows)?;
    let is_missing = compare(cx, Comparison::Less, &found, &fill(cx, &[], DType::I32, 0.0)?)?;
    select(cx, &is_missing, &c.tensor(2)?, &take(cx, &values, &found, 0, 0)?)
}
