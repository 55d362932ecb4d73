//! Sequences and optionals inside a graph. Their edges have the dtype of their elements.

use super::prelude::*;
use crate::model::common::movement::{int_tensor, split, unstack};
use crate::model::item::{Item, List};
use crate::model::lowering::identity;
use crate::model::view::resolve_axis;
use crate::ops::concat::{concat, stack};
use crate::ops::create::fill;

pub const OPS: &[TableLine] = &[
    ("SequenceEmpty", |s| {
        op(|_, _| Ok(List::default())).typed([type_attribute(s, "dtype").unwrap_or(DType::F32)])
    }),
    ("SequenceConstruct", |_| op(|_, c| Ok(List::of(c.all_tensors()?)))),
    ("SequenceLength", |_| op(|cx, c| int_tensor(cx, &[], [c.list(0)?.elements.len()])).typed([DType::I64])),
    ("SequenceAt", |_| op(|_, c| Ok(Vec::from_iter(c.list(0)?.elements[position(c, 1, 0)?].clone())))),
    ("SequenceInsert", |_| {
        op(|_, c| {
            let (element, at, mut list) = (c.tensor(1)?, position(c, 2, 1)?, c.take_list(0)?);
            List::check_len(list.elements.len() + 1)?;
            list.elements.insert(at, Some(element));
            Ok(list)
        })
    }),
    ("SequenceErase", |_| {
        op(|_, c| {
            let (at, mut list) = (position(c, 1, 0)?, c.take_list(0)?);
            list.elements.remove(at);
            Ok(list)
        })
    }),
    ("SplitToSequence", |s| {
        let (axis, keep) = (s.int("axis", 0), s.flag("keepdims", true));
        op(move |cx, c| {
            let (x, axis) = (c.view(0)?, c.view(0)?.axis(axis)?);
            let len = x.shape()[axis];
            List::check_len(len)?;
            let sizes = match c.optional(1, Call::view)?.map(View::rank) {
                None if !keep => return Ok(List::of(unstack(cx, x, axis)?)),
                None | Some(0) => {
                    let share = c.optional(1, Call::size)?.unwrap_or(1).max(1);
                    (0..len).step_by(share).map(|start| share.min(len - start)).collect()
                }
                Some(_) => c.sizes(1)?,
            };
            Ok(List::of(
                split(cx, x, axis, &sizes)?.iter().map(|part| part.plain(cx)).collect::<Result<Vec<_>>>()?,
            ))
        })
    }),
    ("ConcatFromSequence", |s| {
        let (axis, is_new) = (s.int("axis", 0), s.flag("new_axis", false));
        op(move |cx, c| {
            let parts: Vec<_> = c.list(0)?.elements.iter().flatten().cloned().collect();
            let Some(first) = parts.first() else { bail!(InvalidArgument, "the sequence is empty") };
            (if is_new { stack } else { concat })(
                cx,
                &parts,
                resolve_axis(axis, first.rank() + usize::from(is_new))?,
            )
        })
    }),
    ("Optional", |s| {
        s.ignore(&["type"]);
        op(|_, c| Ok::<Item, _>(c.args.pop().unwrap_or_default()))
    }),
    ("OptionalHasElement", |_| {
        op(|cx, c| fill(cx, &[], DType::Bool, u8::from(c.has(0)).into())).typed([DType::Bool])
    }),
    ("OptionalGetElement", |_| identity()),
];

/// A place in the sequence, or in the `beyond` places after it. By default it is the last of those.
fn position(c: &Call, index: usize, beyond: i64) -> Result<usize> {
    let len = c.list(0)?.elements.len() as i64;
    let at = c.optional(index, Call::int)?.unwrap_or(len + beyond - 1);
    ensure!((-len..len + beyond).contains(&at), OutOfRange, "position {at} is outside a sequence of {len}");
    Ok(if at < 0 { at + len } else { at } as usize)
}
