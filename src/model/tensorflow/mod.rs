//! TensorFlow SavedModels: TensorFlow 1 graphs, and the functions that TensorFlow 2 and Keras export.

mod attributes;
mod build;
mod bundle;
mod control;
mod frame;
pub(super) mod ops;
mod proto;
mod resource;
mod set_up;
mod source;
mod special;
mod state;
mod values;
mod vocabulary;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use build::{Builder, Mode, node_name};
use bundle::Bundle;
use parking_lot::Mutex;
use prost::bytes::Bytes;
pub use source::Resources;
use source::{INIT_SIGNATURE, Source};
use special::Special;

use super::lowering::refuse_problems;
use super::strings::Strings;
use super::{Dialect, Folder, Port, Program, Signature, wire};
use crate::engine::Engine;
use crate::error::{Result, bail, ensure};

const FILE: &str = "saved_model.pb";
/// Where TensorFlow 1 lists them.
const ASSET_COLLECTION: &str = "saved_model_assets";

pub fn op_names() -> Vec<&'static str> {
    special::names().chain(ops::names()).collect()
}

pub struct MetaGraphInfo {
    pub tags: Vec<String>,
    pub signatures: BTreeMap<String, Signature>,
}

/// The variables of the models that are loaded, so that signatures of one model share them.
#[derive(Default)]
pub struct Loaded(Mutex<HashMap<u64, Weak<Resources>>>);

impl Loaded {
    fn variables(&self, fingerprint: u64) -> Arc<Resources> {
        let mut known = self.0.lock();
        known.retain(|_, variables| variables.strong_count() > 0);
        let variables = known.get(&fingerprint).and_then(Weak::upgrade).unwrap_or_default();
        known.insert(fingerprint, Arc::downgrade(&variables));
        variables
    }
}

fn parse(folder: &Folder) -> Result<(Bytes, Vec<proto::MetaGraph>)> {
    let file = match (folder.open(FILE), folder) {
        (Err(_), Folder::Disk(path)) if !path.join(FILE).exists() => {
            bail!(Io, "There is no {FILE} file in the directory: {}", path.display());
        }
        (file, _) => file?.read_all()?,
    };
    let meta_graphs = wire::decode::<proto::SavedModel>(FILE, file.clone())?.meta_graphs;
    ensure!(!meta_graphs.is_empty(), Model, "{FILE} is truncated or corrupt: it has no graph");
    Ok((file, meta_graphs))
}

fn signature_of(signature: &proto::Signature) -> Signature {
    let port = |(key, proto::TensorInfo { name, dtype, shape }): (&String, &proto::TensorInfo)| Port {
        key: key.clone(),
        name: name.clone(),
        type_number: *dtype,
        shape: (!shape.unknown_rank)
            .then(|| shape.dims.iter().map(|dim| (dim.size, dim.name.clone())).collect()),
    };
    // tfjs-node takes its order from an object, in which JavaScript puts keys that are numbers first.
    let place = |port: &Port| {
        port.key.parse().ok().filter(|index: &u32| index.to_string() == port.key).unwrap_or(u32::MAX)
    };
    let ports = |infos: &BTreeMap<String, proto::TensorInfo>| {
        let mut ports: Vec<_> = infos.iter().map(port).collect();
        ports.sort_by_key(place);
        ports
    };
    Signature { inputs: ports(&signature.inputs), outputs: ports(&signature.outputs) }
}

fn assets_of(meta: &proto::MetaGraph) -> Result<HashMap<String, String>> {
    let collected =
        meta.collections.get(ASSET_COLLECTION).into_iter().flat_map(|collection| &collection.messages.each);
    let collected = collected.map(|message| wire::decode::<proto::Asset>(FILE, message.encoded.clone()));
    let entry =
        |asset: proto::Asset| (node_name(&asset.tensor.name).into(), format!("assets/{}", asset.file_name));
    collected.chain(meta.assets.iter().cloned().map(Ok)).map(|asset| asset.map(entry)).collect()
}

fn public_signatures(meta: &proto::MetaGraph) -> impl Iterator<Item = (&String, &proto::Signature)> {
    meta.signatures.iter().filter(|(name, _)| *name != INIT_SIGNATURE)
}

pub fn describe(folder: &Folder) -> Result<Vec<MetaGraphInfo>> {
    let info = |meta: &proto::MetaGraph| MetaGraphInfo {
        tags: meta.info.tags.clone(),
        signatures: public_signatures(meta)
            .map(|(name, signature)| (name.clone(), signature_of(signature)))
            .collect(),
    };
    Ok(parse(folder)?.1.iter().map(info).collect())
}

/// The program for one signature, and the variables that it shares for as long as they are held.
pub fn load(
    engine: &Engine,
    loaded: &Loaded,
    folder: &Folder,
    tags: &[String],
    signature: &str,
) -> Result<(Arc<Program>, Arc<Resources>)> {
    let (file, meta_graphs) = parse(folder)?;
    let set = |tags: &[String]| tags.iter().cloned().collect::<HashSet<_>>();
    let Some(number) = meta_graphs.iter().position(|meta| set(&meta.info.tags) == set(tags)) else {
        bail!(Model, "The SavedModel does not have tags: {}", tags.join(","));
    };
    let meta = &meta_graphs[number];
    let Some(signature) =
        public_signatures(meta).find(|(name, _)| *name == signature).map(|(_, found)| signature_of(found))
    else {
        bail!(Model, "The SavedModel does not have signature: {signature}");
    };
    // The index has each variable's checksum, so a model that was saved again gets variables of its own.
    let mut fingerprint = DefaultHasher::new();
    let path = if let Folder::Disk(path) = folder { path.canonicalize().ok() } else { None };
    (path, number, file, folder.open(bundle::INDEX).and_then(|index| index.read_all()).ok())
        .hash(&mut fingerprint);

    let graph = &wire::decode::<proto::Graph>(FILE, meta.graph.clone())?;
    let source = Source {
        folder,
        graph,
        functions: graph
            .library
            .functions
            .iter()
            .map(|function| (&function.header.name[..], function))
            .collect(),
        assets: assets_of(meta)?,
        bundle: Arc::new(Bundle::open(folder)),
        variables: loaded.variables(fingerprint.finish()),
        own_resources: Resources::default(),
    };
    Ok((source.lower(engine, meta, signature)?, source.variables))
}

impl Source<'_> {
    fn lower(&self, engine: &Engine, meta: &proto::MetaGraph, signature: Signature) -> Result<Arc<Program>> {
        let ports = || signature.inputs.iter().chain(&signature.outputs);
        if let Some(port) = ports().find(|port| port.name.is_empty()) {
            bail!(Unsupported, "'{}' is a sparse or ragged tensor, which Tenon does not support", port.key);
        }
        let mut strings = Strings::default();
        let mode = if self.changes_state(meta) { Mode::Changing } else { Mode::Frozen };
        let wanted: Vec<_> = ports().map(|port| &port.name[..]).collect();
        let mut builder = Builder::new(engine, self, &mut strings, mode);
        builder.build_root(&wanted, &[])?;
        // What comes before the inputs never runs. It is kept where it can be, for those who feed it by name.
        if !builder.problems.is_empty() {
            builder = Builder::new(engine, self, &mut strings, mode);
            builder.build_root(&wanted, &signature.inputs)?;
        }
        refuse_problems(&builder.problems)?;
        let Builder { graph, resources, .. } = builder;
        let strings = self.set_up(engine, meta, strings, &resources)?;
        Program::new(graph, signature, Dialect::Tfjs, Arc::new(strings))
    }

    /// Whether any signature may write to a variable.
    fn changes_state(&self, meta: &proto::MetaGraph) -> bool {
        let nodes: HashMap<_, _> = self.graph.nodes.iter().map(|node| (&node.name[..], node)).collect();
        let (mut seen_nodes, mut seen_functions) = (HashSet::new(), HashSet::new());
        let mut find = |reference: &str| {
            nodes.get(node_name(reference)).copied().filter(|node| seen_nodes.insert(&node.name))
        };
        let outputs = public_signatures(meta).flat_map(|(_, signature)| signature.outputs.values());
        let mut pending: Vec<_> = outputs.filter_map(|output| Some((find(&output.name)?, true))).collect();
        while let Some((node, is_top_level)) = pending.pop() {
            if special::find(&node.op).is_some_and(Special::is_writer) {
                return true;
            }
            if is_top_level {
                pending.extend(node.inputs.iter().filter_map(|input| Some((find(input)?, true))));
            }
            let listed = node.attributes.values().flat_map(|value| {
                value.function.iter().chain(value.list.iter().flat_map(|list| &list.functions))
            });
            for name in listed
                .map(|function| &function.name)
                .chain([&node.op])
                .filter(|name| seen_functions.insert(*name))
            {
                pending.extend(
                    self.functions
                        .get(&name[..])
                        .into_iter()
                        .flat_map(|function| &function.nodes)
                        .map(|node| (node, false)),
                );
            }
        }
        false
    }
}
