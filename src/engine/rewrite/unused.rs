//! An op whose result nothing reads is dropped.

use crate::engine::listing::Listing;

pub fn remove_unused(listing: &mut Listing) {
    for number in (0..listing.lines.len()).rev() {
        let line = &mut listing.lines[number];
        let is_unused = line.uses == 0 && !line.is_observed && !line.is_check;
        if let Some(instruction) = line.instruction.take_if(|_| is_unused) {
            instruction.inputs.iter().for_each(|input| listing.lines[input.line].uses -= 1);
        }
    }
}
