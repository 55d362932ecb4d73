//! What a front end's op tables are written with: a node's attributes in, a kernel and its output types out.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use std::sync::Arc;

use super::call::Call;
use super::graph::{Controller, Flow, Kernel, Kind, Next, OpClass};
use super::item::{Item, Outputs};
use crate::error::{Code, Error, Result, bail, ensure};
use crate::ops::Context;
use crate::tensor::{DType, MAX_ELEMENTS, Shape, Tensor};

/// The names of some ops, with spaces between them, and how to lower one.
pub type TableLine = (&'static str, fn(&Site) -> Lowered);

/// A table of the ops that have the names of an enum's variants. `$lower` gets the variant.
macro_rules! same_names {
    ($lower:ident($enum:ident::{$($variant:ident)*})) => {
        &[$((stringify!($variant), |_| $lower($enum::$variant))),*]
    };
}
pub(super) use same_names;

pub fn names(tables: &[&'static [TableLine]]) -> Vec<&'static str> {
    tables.iter().copied().flatten().flat_map(|(names, _)| names.split_whitespace()).collect()
}

pub type Index = BTreeMap<&'static str, fn(&Site) -> Lowered>;

pub fn index(tables: &[&'static [TableLine]]) -> Index {
    let entries = tables.iter().copied().flatten();
    entries.flat_map(|&(names, lower)| names.split_whitespace().map(move |name| (name, lower))).collect()
}

/// Booleans and types are integers, and a function is its name.
#[derive(Clone)]
pub enum Attribute {
    Ints(Vec<i64>),
    Reals(Vec<f32>),
    Texts(Vec<String>),
    Tensor(Tensor),
    Other,
}

/// A node that is being lowered. What is wrong with it is noted, so that one error can list a whole model's.
#[derive(Default)]
pub struct Site<'a> {
    /// For messages. What the op is, its line of a table knows.
    pub op: &'a str,
    pub attributes: BTreeMap<&'a str, Attribute>,
    pub inputs: Vec<Option<DType>>,
    /// These two are ONNX's.
    pub outputs: usize,
    pub opset: i64,
    pub read: RefCell<BTreeSet<String>>,
    pub problems: RefCell<Vec<String>>,
}

impl Site<'_> {
    pub fn require(&self, holds: bool, problem: impl FnOnce() -> String) {
        if !holds {
            self.problems.borrow_mut().push(format!("{} ({})", self.op, problem()));
        }
    }

    fn get<T>(&self, name: &str, convert: impl FnOnce(&Attribute) -> Option<T>) -> Option<T> {
        let value = convert(self.attributes.get(name)?);
        self.read.borrow_mut().insert(name.into());
        self.require(value.is_some(), || format!("a malformed {name}"));
        value
    }

    /// Accepts attributes that cannot change the result.
    pub fn ignore(&self, names: &[&str]) {
        self.read.borrow_mut().extend(names.iter().map(|&name| name.into()));
    }

    pub fn has(&self, name: &str) -> bool {
        self.attributes.contains_key(name)
    }

    pub fn input(&self, index: usize) -> Option<DType> {
        *self.inputs.get(index)?
    }

    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        self.get(name, |value| if let Attribute::Ints(ints) = value { Some(ints.clone()) } else { None })
    }

    pub fn reals(&self, name: &str) -> Option<Vec<f32>> {
        self.get(name, |value| match value {
            Attribute::Reals(reals) => Some(reals.clone()),
            Attribute::Ints(none) if none.is_empty() => Some(Vec::new()),
            _ => None,
        })
    }

    pub fn texts(&self, name: &str) -> Option<Vec<String>> {
        self.get(name, |value| if let Attribute::Texts(texts) = value { Some(texts.clone()) } else { None })
    }

    pub fn tensor(&self, name: &str) -> Option<Tensor> {
        self.get(
            name,
            |value| if let Attribute::Tensor(tensor) = value { Some(tensor.clone()) } else { None },
        )
    }

    fn one<T>(&self, name: &str, values: Option<Vec<T>>) -> Option<T> {
        let mut values = values?;
        self.require(values.len() == 1, || format!("a malformed {name}"));
        values.pop()
    }

    pub fn maybe_int(&self, name: &str) -> Option<i64> {
        self.one(name, self.ints(name))
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.maybe_int(name).unwrap_or(default)
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name, default.into()) != 0
    }

    pub fn real(&self, name: &str, default: f32) -> f64 {
        self.one(name, self.reals(name)).unwrap_or(default).into()
    }

    pub fn text(&self, name: &str, default: &str) -> String {
        self.one(name, self.texts(name)).unwrap_or_else(|| default.into())
    }

    pub fn sizes(&self, name: &str) -> Option<Shape> {
        let ints = self.ints(name)?;
        let fits = ints.iter().all(|int| (0..=MAX_ELEMENTS as i64).contains(int));
        self.require(fits, || format!("{name} = {ints:?}"));
        fits.then(|| ints.into_iter().map(|int| int as usize).collect())
    }

    pub fn size(&self, name: &str, default: usize) -> usize {
        self.one(name, self.sizes(name).map(Shape::into_vec)).unwrap_or(default)
    }

    /// The first option is the default.
    pub fn choice<T: Copy>(&self, name: &str, options: &[(&str, T)]) -> T {
        let text = self.text(name, options[0].0);
        let chosen = options.iter().find(|(option, _)| *option == text);
        self.require(chosen.is_some(), || format!("{name} = {text}"));
        chosen.unwrap_or(&options[0]).1
    }
}

pub struct Lowered {
    pub kernel: Kernel,
    /// By default, the type of the first input.
    pub types: Option<Vec<Option<DType>>>,
    pub class: OpClass,
}

pub fn op<R: Outputs>(
    translate: impl Fn(&dyn Context, &mut Call) -> Result<R> + Send + Sync + 'static,
) -> Lowered {
    let translate = move |call: &mut Call| translate(call.cx, call).map(R::into_items);
    Lowered::new(Kernel::Op(Kind::Pure, Arc::new(translate)))
}

pub fn constant(value: Tensor) -> Lowered {
    let dtype = value.dtype();
    Lowered::new(Kernel::Constant(value.into())).typed([dtype])
}

pub fn identity() -> Lowered {
    op(|_, call| Ok::<Vec<Item>, _>(std::mem::take(&mut call.args)))
}

pub fn parameter(index: usize, dtype: Option<DType>) -> Lowered {
    Lowered::new(Kernel::Parameter(index)).typed([dtype])
}

/// A branch or a loop, which gets its types from its scopes.
fn control(flow: Flow, start: impl Fn() -> Controller + Send + Sync + 'static) -> Lowered {
    Lowered::new(Kernel::Control(flow, Arc::new(start))).typed::<DType>([])
}

pub fn looping(start: impl Fn() -> Controller + Send + Sync + 'static) -> Lowered {
    control(Flow::Loop, start)
}

/// Runs the one scope that `choose` picks.
pub fn branching(choose: impl Fn(&Call) -> Result<usize> + Copy + Send + Sync + 'static) -> Lowered {
    control(Flow::Branch, move || {
        let mut has_run = false;
        Box::new(move |c| match std::mem::replace(&mut has_run, true) {
            false => Ok(Next::Enter(choose(c)?, Vec::new())),
            true => Ok(Next::Finish(std::mem::take(&mut c.args))),
        })
    })
}

/// Stands in for an op that is not supported, until the model is refused.
pub fn refusal(problem: String) -> Lowered {
    op(move |_, _| Err::<(), _>(Error::new(Code::Unsupported, format!("{problem} is not supported"))))
        .kind(Kind::Effect)
}

impl Lowered {
    pub fn new(kernel: Kernel) -> Self {
        Self { kernel, types: None, class: OpClass::Other }
    }

    pub fn class(self, class: OpClass) -> Self {
        Self { class, ..self }
    }

    pub fn typed<T: Into<Option<DType>>>(self, types: impl IntoIterator<Item = T>) -> Self {
        Self { types: Some(types.into_iter().map(T::into).collect()), ..self }
    }

    pub fn kind(mut self, kind: Kind) -> Self {
        if let Kernel::Op(own, _) = &mut self.kernel {
            *own = kind;
        }
        self
    }
}

pub fn refuse_problems(problems: &BTreeSet<String>) -> Result<()> {
    let list = || problems.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
    ensure!(problems.is_empty(), Unsupported, "The model needs what Tenon does not support: {}", list());
    Ok(())
}

/// A constant from its little-endian bytes.
pub fn tensor_from_bytes(cx: &dyn Context, shape: &[usize], dtype: DType, bytes: &[u8]) -> Result<Tensor> {
    read_tensor(cx, shape, dtype, bytes.len() as u64, |out| {
        out.copy_from_slice(bytes);
        Ok(())
    })
}

/// A constant from the `len` little-endian bytes that `read` writes.
pub fn read_tensor(
    cx: &dyn Context,
    shape: &[usize],
    dtype: DType,
    len: u64,
    read: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Tensor> {
    const { assert!(cfg!(target_endian = "little")) };
    let needed = crate::tensor::element_count(shape)? * dtype.size();
    if len != needed as u64 || dtype == DType::String {
        bail!(Model, "a {dtype} tensor of shape {shape:?} needs {needed} bytes, and has {len}");
    }
    cx.build_weight(shape, dtype, |out| {
        read(out)?;
        if dtype == DType::Bool {
            out.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(())
    })
}

/// The bytes of integers that a protobuf holds in a wider field than their dtype.
pub fn narrowed<T: bytemuck::Pod>(values: &[T], dtype: DType) -> Vec<u8> {
    values.iter().flat_map(|value| bytemuck::bytes_of(value).iter().take(dtype.size())).copied().collect()
}
