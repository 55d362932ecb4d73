//! Looking keys up in a table.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::pointwise::map_elements;
use super::prelude::*;

/// The numbers that a string tensor holds, as int64.
pub fn string_numbers(cx: &dyn Context, strings: &Tensor) -> Result<Tensor> {
    cx.apply(StringNumbers, &[strings], strings.shape(), DType::I64)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct StringNumbers;

impl Op for StringNumbers {
    fn run(&self, work: Work) -> Result<()> {
        map_elements(work, |number: u32| i64::from(number))
    }
}

/// The row of each int64 key, or -1.
pub fn find_rows(cx: &dyn Context, keys: &Tensor, rows: Arc<HashMap<i64, i32>>) -> Result<Tensor> {
    cx.apply(FindRows(rows), &[keys], keys.shape(), DType::I32)
}

#[derive(PartialEq, Eq)]
struct FindRows(Arc<HashMap<i64, i32>>);

impl Op for FindRows {
    fn run(&self, work: Work) -> Result<()> {
        map_elements(work, |key: i64| *self.0.get(&key).unwrap_or(&-1))
    }
}

impl Hash for FindRows {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
    }
}

impl fmt::Debug for FindRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "FindRows({} keys)", self.0.len())
    }
}
