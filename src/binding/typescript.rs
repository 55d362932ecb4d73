//! Writes js/core/protocol.ts from the registry.

use super::args::{Members, choices, records};
use super::registry::OPS;

const HEAD: &str = "\
// Generated from src/binding/registry.rs and args.rs by `npm run protocol`. Do not edit.

import type { ChoiceOf, FieldsOf, Optional, TensorArgument } from './arguments';
";

pub fn module() -> String {
    let mut parts = vec![
        HEAD.into(),
        enums(),
        ops("The arguments of each op that has one output.", "SingleOps", 1),
        ops("The arguments of each op that has two outputs.", "PairOps", 2),
    ];
    parts.extend(records().iter().map(|(name, fields)| packer(name, fields)));
    parts.join("\n")
}

fn enums() -> String {
    let mut text =
        String::from("/** An option crosses as its place in its list. */\nexport const CHOICES = {\n");
    for (name, options) in choices() {
        text += &format!("  {name}: ['{}'],\n", options.join("', '"));
    }
    text + "} as const;\n"
}

fn ops(comment: &str, interface: &str, output_count: usize) -> String {
    let mut text = format!("/** {comment} */\nexport interface {interface} {{\n");
    for op in OPS.iter().filter(|op| (op.output_count)() == output_count) {
        text += &format!("  {}: [{}];\n", op.name, declarations(&(op.arguments)()).join(", "));
    }
    text + "}\n"
}

/// A function that takes a struct's fields by name, and lists them in order.
fn packer(name: &str, fields: &Members) -> String {
    let mut text = format!("export function pack{name}(fields: {{\n");
    for declaration in declarations(fields) {
        text += &format!("  {declaration};\n");
    }
    let values: Vec<_> = fields.iter().map(|(field, _)| format!("fields.{}", camel_case(field))).collect();
    text += &format!("}}): FieldsOf<'{name}'> {{\n");
    text += &format!("  return [{}] as unknown as FieldsOf<'{name}'>;\n", values.join(", "));
    text + "}\n"
}

fn declarations(members: &Members) -> Vec<String> {
    members.iter().map(|(name, typescript)| format!("{}: {typescript}", camel_case(name))).collect()
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}
