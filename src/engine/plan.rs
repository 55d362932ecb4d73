//! Planning: from a listing to the passes that compute what is observed, and the buffers that they use.
//!
//! It looks at nothing but the listing, so a plan holds for any values of the same shapes.

use std::fmt;

use smallvec::SmallVec;

use super::listing::{Listing, Reference};
use super::places::{self, Place};
use super::rewrite::{self, Counters};
use crate::ops::Instruction;
use crate::tensor::DType;

/// One op, which crosses memory once.
pub struct Pass {
    pub line: usize,
    pub instruction: Instruction<Reference>,
    /// Buffers that the output may take over, best first. One that is given may turn out to have other owners.
    pub overwrites: SmallVec<[usize; 2]>,
    /// The buffers that no later pass reads.
    pub releases: SmallVec<[usize; 2]>,
}

/// What a plan needs to know of a line.
pub struct Slot {
    pub place: Place,
    pub dtype: DType,
    pub len: usize,
    pub is_observed: bool,
    /// Whether any pass reads or writes the line's own buffer.
    pub is_touched: bool,
}

impl Slot {
    pub fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }
}

pub struct Plan {
    pub passes: Vec<Pass>,
    /// One for each line of the listing.
    pub slots: Vec<Slot>,
    pub counters: Counters,
    /// The most that its own buffers take at one time, if nothing is overwritten.
    pub peak_bytes: usize,
}

impl Plan {
    /// Without `fuses`, each op that is needed is a pass.
    pub fn new(mut listing: Listing, fuses: bool) -> Self {
        rewrite::remove_unused(&mut listing);
        let counters = if fuses { rewrite::fuse(&mut listing) } else { Counters::default() };
        let places = places::assign(&mut listing);

        let count = listing.lines.iter().filter(|line| line.instruction.is_some()).count();
        let (mut passes, mut slots) = (Vec::with_capacity(count), Vec::with_capacity(places.len()));
        for (number, (line, place)) in listing.lines.into_iter().zip(places).enumerate() {
            let (dtype, len, is_observed) = (line.dtype, line.len, line.is_observed);
            slots.push(Slot { place, dtype, len, is_observed, is_touched: false });
            if let Some(instruction) = line.instruction {
                passes.push(Pass {
                    line: number,
                    instruction,
                    overwrites: SmallVec::new(),
                    releases: SmallVec::new(),
                });
            }
        }
        let mut plan =
            Self { counters: Counters { passes: count, ..counters }, passes, slots, peak_bytes: 0 };
        plan.find_releases();
        plan.follow_buffers();
        plan
    }

    fn find_releases(&mut self) {
        for pass in self.passes.iter_mut().rev() {
            let lines = pass.instruction.inputs.iter().map(|input| input.line).chain([pass.line]);
            for line in lines {
                let buffer = self.slots[line].place.buffer;
                if !std::mem::replace(&mut self.slots[buffer].is_touched, true) {
                    pass.releases.push(buffer);
                }
            }
        }
    }

    /// Works out the peak, and what each pass may overwrite.
    fn follow_buffers(&mut self) {
        let (mut is_allocated, mut live_bytes) = (vec![false; self.slots.len()], 0);
        for pass in &mut self.passes {
            pass.overwrites = overwritable(pass, &self.slots).collect();
            pass.overwrites.sort_by_key(|&buffer| !is_allocated[buffer]);

            let buffer = self.slots[pass.line].place.buffer;
            if !std::mem::replace(&mut is_allocated[buffer], true) {
                live_bytes += self.slots[buffer].bytes();
                self.peak_bytes = self.peak_bytes.max(live_bytes);
            }
            let freed = pass
                .releases
                .iter()
                .filter(|&&buffer| is_allocated[buffer] && !self.slots[buffer].is_observed);
            live_bytes -= freed.map(|&buffer| self.slots[buffer].bytes()).sum::<usize>();
        }
    }

    /// About how much memory the plan itself takes.
    pub fn own_bytes(&self) -> usize {
        // Each pass has an op and some operands on the heap as well.
        2 * size_of_val(&self.passes[..]) + size_of_val(&self.slots[..])
    }
}

fn overwritable(pass: &Pass, slots: &[Slot]) -> impl Iterator<Item = usize> {
    let (out, Instruction { op, inputs, .. }) = (&slots[pass.line], &pass.instruction);
    let is_possible = op.can_overwrite() && out.place == Place::own(pass.line);
    pass.releases.iter().copied().filter(move |&buffer| {
        let slot = &slots[buffer];
        let mut readers = inputs.iter().filter(|input| slots[input.line].place.buffer == buffer);
        let fits = (slot.dtype, slot.len) == (out.dtype, out.len) && buffer != pass.line;
        is_possible && fits && !slot.is_observed && readers.all(|input| input.line == buffer)
    })
}

/// A pass to a line: `%3 = Op of (%1, %2): float32[2, 5]`, and then what is special about its buffers.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = |line: usize| match self.slots[line].place {
            place if place == Place::own(line) => format!("%{line}"),
            Place { buffer, offset } => format!("%{buffer}+{offset}"),
        };
        for Pass { line, instruction: Instruction { op, inputs, shape, dtype }, overwrites, releases } in
            &self.passes
        {
            let inputs: Vec<_> = inputs.iter().map(|input| name(input.line)).collect();
            write!(f, "{} = {op:?} of ({}): {dtype}{shape:?}", name(*line), inputs.join(", "))?;
            if let Some(buffer) = overwrites.first() {
                write!(f, ", over %{buffer}")?;
            }
            for buffer in releases.iter().filter(|&&buffer| !self.slots[buffer].is_observed) {
                write!(f, ", ends %{buffer}")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
