//! Variables and lookup tables, and the ops that fill them at load.

use std::sync::Arc;

use parking_lot::Mutex;

use super::build::{Builder, Built, Mode, Place};
use super::resource::{assign, contents, find, import, table, variable};
use super::special::{Access, StateOp};
use super::values::type_attribute;
use super::vocabulary::import_file;
use crate::error::{Result, ensure};
use crate::model::common::movement::{element, int_tensor, int_vector};
use crate::model::graph::{Edge, Kernel, Kind, OpClass};
use crate::model::item::{Item, Resource};
use crate::model::lowering::{Lowered, Site, op};
use crate::ops::create::fill;
use crate::ops::gather::{gather, gather_nd};
use crate::tensor::DType;

impl Builder<'_> {
    pub fn lower_state(
        &mut self,
        state: StateOp,
        s: &Site,
        inputs: &mut Vec<Edge>,
        place: &Place,
    ) -> Result<Lowered> {
        let reading = if self.mode == Mode::Frozen { Kind::Pure } else { Kind::Effect };
        let typed = |lowered: Lowered, name| lowered.kind(reading).typed([type_attribute(s, name, None)]);
        Ok(match state {
            StateOp::VariableHandle | StateOp::TableHandle => self.handle(state, s, place),
            StateOp::Variable => {
                let handle = self.handle(state, s, place);
                let at =
                    Place { name: format!("{}/handle", place.name), scope: place.scope, after: Vec::new() };
                *inputs = vec![Edge::first(self.add("VarHandleOp", at, &[], handle)?)];
                typed(op(|_, c| variable(c)), "dtype").class(OpClass::Variable)
            }
            StateOp::Read => typed(op(|_, c| variable(c)), "dtype"),
            StateOp::Gather => {
                let batch_axes = s.size("batch_dims", 0);
                typed(
                    op(move |cx, c| gather(cx, &variable(c)?, &c.tensor(1)?, batch_axes, batch_axes)),
                    "dtype",
                )
            }
            StateOp::GatherNd => typed(op(|cx, c| gather_nd(cx, &variable(c)?, &c.tensor(1)?)), "dtype"),
            StateOp::Shape => op(|cx, c| int_vector(cx, variable(c)?.shape()))
                .kind(reading)
                .typed([type_attribute(s, "out_type", Some(DType::I32))]),
            StateOp::IsInitialized(access) => {
                if access == Access::Reference {
                    self.refer_to_handle(inputs);
                }
                op(|cx, c| fill(cx, &[], DType::Bool, contents(c).is_ok().into()))
                    .kind(reading)
                    .typed([DType::Bool])
            }
            StateOp::Find => op(|_, c| find(c)).kind(reading).typed([s.input(2)]),
            StateOp::TableSize => {
                op(|cx, c| int_tensor(cx, &[], [table(c)?.0.len()])).kind(reading).typed([DType::I64])
            }
            StateOp::Import => {
                op(|_, c| import(c, &c.tensor(1)?, &c.tensor(2)?)).kind(Kind::Effect).typed::<DType>([])
            }
            StateOp::ImportFile => import_file(s, self.source.folder.clone()),
            StateOp::Assign(access, change) => {
                let by_reference = access == Access::Reference;
                if by_reference {
                    self.refer_to_handle(inputs);
                }
                let is_loading = self.mode == Mode::SettingUp;
                op(move |_, c| assign(c, change, is_loading))
                    .kind(Kind::Effect)
                    .typed(by_reference.then_some(s.input(1)))
            }
        })
    }

    /// A TensorFlow 1 variable's node reads it. An op that takes a reference needs the handle behind that.
    fn refer_to_handle(&self, inputs: &mut [Edge]) {
        let Some(reference) = inputs.first_mut() else { return };
        if let Some(&Some(handle)) = self.graph.nodes[reference.node].inputs.first() {
            *reference = handle;
        }
    }

    fn handle(&mut self, state: StateOp, s: &Site, place: &Place) -> Lowered {
        let name = Some(s.text("shared_name", ""))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| place.name.clone());
        // Each model numbers strings in its own way, so only numeric variables are shared between signatures.
        let is_shared =
            state != StateOp::TableHandle && type_attribute(s, "dtype", None) != Some(DType::String);
        let table_types = ["key_dtype", "value_dtype"].map(|name| type_attribute(s, name, None));
        let mut known =
            if is_shared { self.source.variables.0.lock() } else { self.source.own_resources.0.lock() };
        let resource = known
            .entry(name.clone())
            .or_insert_with(|| Arc::new(Resource { name, table_types, contents: Mutex::default() }));
        self.resources.push(resource.clone());
        Lowered::new(Kernel::Constant(Item::Resource(resource.clone()))).typed([None])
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
