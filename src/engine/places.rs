//! Where each value of a plan lies.
//!
//! Most have a buffer to themselves. A slice that is one stretch of its source stays in that, and a part that is
//! one stretch of a concat is written there to begin with.

use super::listing::{Line, Listing};
use crate::ops::concat::Concat;
use crate::ops::view::Strided;

/// A view keeps all of its source alive, which must be no larger than this, or than a few times the view.
const SMALL_BYTES: usize = 64 << 10;
const MAX_SOURCE_RATIO: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    /// A buffer is named by the line that fills all of it.
    pub buffer: usize,
    /// In bytes.
    pub offset: usize,
}

impl Place {
    pub fn own(line: usize) -> Self {
        Self { buffer: line, offset: 0 }
    }

    fn shifted(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

/// The place of each line. The instructions of views are taken out, since they have nothing to do.
pub fn assign(listing: &mut Listing) -> Vec<Place> {
    let mut places: Vec<_> = (0..listing.lines.len()).map(Place::own).collect();
    let mut views = Vec::new();
    for number in 0..places.len() {
        if let Some(view) = as_view(listing, &listing.lines[number]) {
            listing.take(number);
            views.push((number, view));
        }
    }
    // Backwards, so that a concat which is a part of another has its place by then.
    for number in (0..places.len()).rev() {
        let Some(concat) = listing.instruction(number) else { continue };
        if concat.op.downcast() != Some(&Concat { rows: 1 }) {
            continue;
        }
        let mut next = places[number];
        for part in &concat.inputs {
            if listing.private_source(part).is_some() {
                places[part.line] = next;
            }
            next = next.shifted(listing.lines[part.line].bytes());
        }
    }
    for (number, (source, offset)) in views {
        places[number] = places[source].shifted(offset);
    }
    places
}

/// The line that a slice can stay in, and its offset there.
fn as_view(listing: &Listing, line: &Line) -> Option<(usize, usize)> {
    let slice = line.instruction.as_ref().filter(|_| !line.is_observed)?;
    let start = slice.op.downcast::<Strided>()?.0.stretch_start()?;
    let source = slice.inputs[0].line;
    let is_cheap = listing.lines[source].bytes() <= SMALL_BYTES.max(MAX_SOURCE_RATIO * line.bytes());
    is_cheap.then_some((source, start * line.dtype.size()))
}
