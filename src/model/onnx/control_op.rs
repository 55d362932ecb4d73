//! The ops that have subgraphs.

#[derive(Clone, Copy, PartialEq)]
pub enum ControlOp {
    If,
    Loop,
    Scan,
}

const TABLE: [(&str, ControlOp); 3] =
    [("If", ControlOp::If), ("Loop", ControlOp::Loop), ("Scan", ControlOp::Scan)];

pub fn names() -> impl Iterator<Item = &'static str> {
    TABLE.into_iter().map(|(name, _)| name)
}

pub fn find(name: &str) -> Option<ControlOp> {
    TABLE.into_iter().find(|&(known, _)| known == name).map(|(_, op)| op)
}
