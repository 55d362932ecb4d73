//! Variables and lookup tables, and the ops that fill them at load.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::build::{Builder, Built, Mode, Place};
use super::values::type_attribute;
use super::vocabulary::import_file;
use crate::error::{Result, bail, ensure};
use crate::kernels::math::Binary;
use crate::model::call::Call;
use crate::model::common::movement::{element, int_tensor, int_vector};
use crate::model::graph::{Edge, Kernel, Kind, ModelGraph};
use crate::model::item::{Contents, Item, Resource};
use crate::model::lowering::{Lowered, Site, op};
use crate::ops::cast::cast;
use crate::ops::compare::{Comparison, compare, select};
use crate::ops::create::fill;
use crate::ops::elementwise::binary;
use crate::ops::gather::{gather, gather_nd, take};
use crate::ops::lookup::{find_rows, string_numbers};
use crate::tensor::{DType, Tensor};

pub const READERS: &str = "VarHandleOp VariableV2 Variable HashTable HashTableV2 MutableHashTableV2 RestoreV2 \
                           ReadVariableOp ResourceGather ResourceGatherNd VariableShape VarIsInitializedOp \
                           IsVariableInitialized LookupTableFind LookupTableFindV2 LookupTableSize LookupTableSizeV2";
pub const WRITERS: &str = "AssignVariableOp AssignAddVariableOp AssignSubVariableOp Assign AssignAdd AssignSub \
                           LookupTableImportV2 InitializeTable InitializeTableV2 InitializeTableFromTextFile \
                           InitializeTableFromTextFileV2";

pub fn is_writer(op: &str) -> bool {
    WRITERS.split_whitespace().any(|writer| writer == op)
}

/// Also true of the writers that Tenon lacks, which must fail and not be passed over.
pub fn may_write(op: &str) -> bool {
    let verbs = ["Assign", "Scatter", "Apply", "Insert", "Remove", "Import", "CountUpTo"];
    is_writer(op) || verbs.iter().any(|verb| op.contains(verb))
}

/// The resource that a node's first input is, if that is known before the run.
pub fn target(graph: &ModelGraph, node: usize) -> Option<&Arc<Resource>> {
    let mut edge = (*graph.nodes[node].inputs.first()?)?;
    loop {
        match &graph.nodes[edge.node] {
            source if matches!(&source.op[..], "Identity" | "Variable" | "VariableV2") => {
                edge = (*source.inputs.first()?)?
            }
            source => {
                return if let Kernel::Constant(Item::Resource(resource)) = &source.kernel {
                    Some(resource)
                } else {
                    None
                };
            }
        }
    }
}

impl Builder<'_> {
    /// `None` for any other op.
    pub fn lower_state(
        &mut self,
        s: &Site,
        inputs: &mut Vec<Edge>,
        place: &Place,
    ) -> Result<Option<Lowered>> {
        let reading = if self.mode == Mode::Frozen { Kind::Pure } else { Kind::Effect };
        let typed = |lowered: Lowered, name| lowered.kind(reading).typed([type_attribute(s, name, None)]);
        Ok(Some(match s.op {
            "VarHandleOp" | "HashTable" | "HashTableV2" | "MutableHashTableV2" => self.handle(s, place),
            "VariableV2" | "Variable" => {
                let handle = self.handle(s, place);
                let at =
                    Place { name: format!("{}/handle", place.name), scope: place.scope, after: Vec::new() };
                *inputs = vec![Edge::first(self.add("VarHandleOp", at, &[], handle)?)];
                typed(op(|_, c| variable(c)), "dtype")
            }
            "ReadVariableOp" => typed(op(|_, c| variable(c)), "dtype"),
            "ResourceGather" => {
                let batch_axes = s.size("batch_dims", 0);
                typed(
                    op(move |cx, c| gather(cx, &variable(c)?, &c.tensor(1)?, batch_axes, batch_axes)),
                    "dtype",
                )
            }
            "ResourceGatherNd" => typed(op(|cx, c| gather_nd(cx, &variable(c)?, &c.tensor(1)?)), "dtype"),
            "VariableShape" => op(|cx, c| int_vector(cx, variable(c)?.shape()))
                .kind(reading)
                .typed([type_attribute(s, "out_type", Some(DType::I32))]),
            "VarIsInitializedOp" | "IsVariableInitialized" => {
                if s.op == "IsVariableInitialized" {
                    self.refer_to_handle(inputs);
                }
                op(|cx, c| fill(cx, &[], DType::Bool, contents(c).is_ok().into()))
                    .kind(reading)
                    .typed([DType::Bool])
            }
            "LookupTableFind" | "LookupTableFindV2" => op(|_, c| find(c)).kind(reading).typed([s.input(2)]),
            "LookupTableSize" | "LookupTableSizeV2" => {
                op(|cx, c| int_tensor(cx, &[], [table(c)?.0.len()])).kind(reading).typed([DType::I64])
            }
            "LookupTableImportV2" | "InitializeTable" | "InitializeTableV2" => {
                op(|_, c| import(c, &c.tensor(1)?, &c.tensor(2)?)).kind(Kind::Effect).typed::<DType>([])
            }
            "InitializeTableFromTextFile" | "InitializeTableFromTextFileV2" => {
                import_file(s, self.source.folder.clone())
            }
            name if is_writer(name) => {
                let by_reference = !name.ends_with("Op");
                if by_reference {
                    self.refer_to_handle(inputs);
                }
                let change = s.variant(&[("Add", Some(Binary::Add)), ("Sub", Some(Binary::Sub)), ("", None)]);
                let is_loading = self.mode == Mode::SettingUp;
                op(move |_, c| assign(c, change, is_loading))
                    .kind(Kind::Effect)
                    .typed(by_reference.then_some(s.input(1)))
            }
            _ => return Ok(None),
        }))
    }

    /// A TensorFlow 1 variable's node reads it. An op that takes a reference needs the handle behind that.
    fn refer_to_handle(&self, inputs: &mut [Edge]) {
        let Some(reference) = inputs.first_mut() else { return };
        if let Some(&Some(handle)) = self.graph.nodes[reference.node].inputs.first() {
            *reference = handle;
        }
    }

    fn handle(&mut self, s: &Site, place: &Place) -> Lowered {
        let name = Some(s.text("shared_name", ""))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| place.name.clone());
        // Each model numbers strings in its own way, so only numeric variables are shared between signatures.
        let is_shared = s.op.starts_with("Var") && type_attribute(s, "dtype", None) != Some(DType::String);
        let table_types = ["key_dtype", "value_dtype"].map(|name| type_attribute(s, name, None));
        let mut known =
            if is_shared { self.source.variables.0.lock() } else { self.source.own_resources.0.lock() };
        let resource = known
            .entry(name.clone())
            .or_insert_with(|| Arc::new(Resource { name, table_types, contents: Mutex::default() }));
        self.resources.push(resource.clone());
        Lowered { kernel: Kernel::Constant(Item::Resource(resource.clone())), types: Some(vec![None]) }
    }

    /// One node for each variable, so that only those which are needed are read.
    pub fn lower_restore(&mut self, s: &Site, inputs: &[Edge], place: &Place) -> Result<Built> {
        let (first, dtypes) = (self.graph.nodes.len(), s.ints("dtypes").unwrap_or_default());
        for (index, &dtype) in dtypes.iter().enumerate() {
            let bundle = self.source.bundle.clone();
            let lowered = op(move |cx, c| {
                let text = |input| Ok(c.strings.read(cx, &element(cx, &c.tensor(input)?, index)?)?.remove(0));
                let (key, slice) = (text(0)?, text(1)?);
                ensure!(
                    slice.is_empty(),
                    Unsupported,
                    "variable '{}' is partitioned",
                    String::from_utf8_lossy(&key)
                );
                bundle.as_ref().as_ref().map_err(Clone::clone)?.read(cx, c.strings, &key)
            });
            let at = Place { name: format!("{}/{index}", place.name), ..place.clone() };
            let keys = inputs.get(1..).unwrap_or_default();
            self.add(s.op, at, keys, lowered.kind(Kind::Effect).typed([super::values::dtype(dtype)]))?;
        }
        Ok(Built::Spread(first, dtypes.len()))
    }
}

pub(super) fn resource<'c>(c: &'c Call) -> Result<&'c Resource> {
    match c.args.first() {
        Some(Item::Resource(resource)) => Ok(resource),
        _ => bail!(Model, "input 0 is not a variable or a table"),
    }
}

fn contents<'c>(c: &'c Call) -> Result<MappedMutexGuard<'c, Contents>> {
    let resource = resource(c)?;
    MutexGuard::try_map(resource.contents.lock(), Option::as_mut)
        .or_else(|_| bail!(Model, "'{}' has no value", resource.name))
}

fn variable(c: &Call) -> Result<Tensor> {
    match &*contents(c)? {
        Contents::Variable(value) => Ok(value.clone()),
        Contents::Table { .. } => bail!(Model, "input 0 is a table, not a variable"),
    }
}

fn table(c: &Call) -> Result<(Arc<HashMap<i64, i32>>, Tensor)> {
    match &*contents(c)? {
        Contents::Table { rows, values } => Ok((rows.clone(), values.clone())),
        Contents::Variable(_) => bail!(Model, "input 0 is a variable, not a table"),
    }
}

fn assign(c: &Call, change: Option<Binary>, is_loading: bool) -> Result<Tensor> {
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

pub(super) fn import(c: &Call, listed: &Tensor, values: &Tensor) -> Result<()> {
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

fn find(c: &Call) -> Result<Tensor> {
    let (cx, (rows, values)) = (c.cx, table(c)?);
    let found = find_rows(cx, &keys(c, &c.tensor(1)?)?, rows)?;
    let is_missing = compare(cx, Comparison::Less, &found, &fill(cx, &[], DType::I32, 0.0)?)?;
    select(cx, &is_missing, &c.tensor(2)?, &take(cx, &values, &found, 0, 0)?)
}
