//! A parsed SavedModel.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::bundle::Bundle;
use super::proto;
use crate::error::{Code, Error, Result};
use crate::model::files::Folder;
use crate::model::item::Resource;

pub const INIT_SIGNATURE: &str = "__saved_model_init_op";

/// Variables and tables by name.
#[derive(Default)]
pub struct Resources(pub(super) Mutex<HashMap<String, Arc<Resource>>>);

/// All that lowering reads.
pub struct Source<'a> {
    pub folder: &'a Folder,
    pub graph: &'a proto::Graph,
    pub functions: HashMap<&'a str, &'a proto::Function>,
    /// The nodes that stand for the paths of assets.
    pub assets: HashMap<String, String>,
    /// An error only matters if a variable is needed.
    pub bundle: Arc<Result<Bundle>>,
    pub variables: Arc<Resources>,
    pub own_resources: Resources,
}

impl<'a> Source<'a> {
    pub fn function(&self, name: &str) -> Result<&'a proto::Function> {
        self.functions
            .get(name)
            .copied()
            .ok_or_else(|| Error::new(Code::Model, format!("there is no function '{name}'")))
    }
}
