//! The ops that the builder lowers itself, because they need more than their own attributes.

use crate::kernels::math::Binary;

#[derive(Clone, Copy, PartialEq)]
pub enum Special {
    Constant,
    Placeholder,
    Identity,
    Restore,
    Control(ControlOp),
    State(StateOp),
    /// Not supported. It is known to close a loop, so that the refusal names it and not a cycle.
    RefNextIteration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ControlOp {
    Call,
    If,
    Case,
    While,
    Switch,
    Merge,
    Enter,
    Exit,
    NextIteration,
    LoopCondition,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StateOp {
    VariableHandle,
    TableHandle,
    /// TensorFlow 1's, which is a handle and a read in one.
    Variable,
    Read,
    Gather,
    GatherNd,
    Shape,
    IsInitialized(Access),
    Find,
    TableSize,
    Import,
    ImportFile,
    /// With a function, it combines the old value and the new.
    Assign(Access, Option<Binary>),
}

/// How an op is given its variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Handle,
    /// The node of a TensorFlow 1 variable.
    Reference,
}

/// One list gives both a `match`, which every edge of a file goes through, and the names.
macro_rules! table {
    ($($($name:literal)|+ => $special:expr,)*) => {
        const NAMES: &[&str] = &[$($($name,)+)*];

        pub fn find(name: &str) -> Option<Special> {
            use Special::{Control, State};
            match name {
                $($($name)|+ => Some($special),)*
                _ => None,
            }
        }
    };
}

table! {
    "Const" => Special::Constant,
    "Placeholder" | "PlaceholderV2" => Special::Placeholder,
    "Identity" => Special::Identity,
    "RestoreV2" => Special::Restore,

    "PartitionedCall" | "StatefulPartitionedCall" => Control(ControlOp::Call),
    "If" | "StatelessIf" => Control(ControlOp::If),
    "Case" | "StatelessCase" => Control(ControlOp::Case),
    "While" | "StatelessWhile" => Control(ControlOp::While),
    "Switch" | "RefSwitch" => Control(ControlOp::Switch),
    "Merge" | "RefMerge" => Control(ControlOp::Merge),
    "Enter" | "RefEnter" => Control(ControlOp::Enter),
    "Exit" | "RefExit" => Control(ControlOp::Exit),
    "LoopCond" => Control(ControlOp::LoopCondition),
    "NextIteration" => Control(ControlOp::NextIteration),
    "RefNextIteration" => Special::RefNextIteration,

    "VarHandleOp" => State(StateOp::VariableHandle),
    "Variable" | "VariableV2" => State(StateOp::Variable),
    "ReadVariableOp" => State(StateOp::Read),
    "ResourceGather" => State(StateOp::Gather),
    "ResourceGatherNd" => State(StateOp::GatherNd),
    "VariableShape" => State(StateOp::Shape),
    "VarIsInitializedOp" => State(StateOp::IsInitialized(Access::Handle)),
    "IsVariableInitialized" => State(StateOp::IsInitialized(Access::Reference)),
    "AssignVariableOp" => State(StateOp::Assign(Access::Handle, None)),
    "AssignAddVariableOp" => State(StateOp::Assign(Access::Handle, Some(Binary::Add))),
    "AssignSubVariableOp" => State(StateOp::Assign(Access::Handle, Some(Binary::Sub))),
    "Assign" => State(StateOp::Assign(Access::Reference, None)),
    "AssignAdd" => State(StateOp::Assign(Access::Reference, Some(Binary::Add))),
    "AssignSub" => State(StateOp::Assign(Access::Reference, Some(Binary::Sub))),

    "HashTable" | "HashTableV2" | "MutableHashTableV2" => State(StateOp::TableHandle),
    "LookupTableFind" | "LookupTableFindV2" => State(StateOp::Find),
    "LookupTableSize" | "LookupTableSizeV2" => State(StateOp::TableSize),
    "LookupTableImportV2" | "InitializeTable" | "InitializeTableV2" => State(StateOp::Import),
    "InitializeTableFromTextFile" | "InitializeTableFromTextFileV2" => State(StateOp::ImportFile),
}

/// Those that are supported.
pub fn names() -> impl Iterator<Item = &'static str> {
    NAMES.iter().copied().filter(|name| find(name) != Some(Special::RefNextIteration))
}

impl Special {
    pub fn is_writer(self) -> bool {
        matches!(self, Self::State(StateOp::Assign(..) | StateOp::Import | StateOp::ImportFile))
    }

    pub fn closes_loop(self) -> bool {
        matches!(self, Self::Control(ControlOp::NextIteration) | Self::RefNextIteration)
    }
}

/// Of an op that no table has, only the name tells. A writer must fail at load, and not be passed over.
pub fn sounds_like_writer(name: &str) -> bool {
    let verbs = ["Assign", "Scatter", "Apply", "Insert", "Remove", "Import", "CountUpTo"];
    verbs.iter().any(|verb| name.contains(verb))
}
