//! From blocks to symbols.

use super::blocks::{Block, Layout};
use super::codes::Sink;
use crate::error::Result;

const END_OF_BLOCK: u32 = 0;
const SIXTEEN_ZEROS: u32 = 0xf0;
/// The most blocks whose ends one symbol can stand for.
const MAX_ENDS: u32 = 0x7fff;

#[derive(Clone, Copy)]
pub enum Scan {
    /// All that a baseline file has.
    Whole,
    /// The DC coefficients of all components.
    Levels,
    /// Some AC coefficients of one component.
    Band { component: usize, first: u8, last: u8 },
}

impl Scan {
    /// From coarse to fine.
    pub fn progression(layout: Layout) -> Vec<Self> {
        let band = |component, first, last| Self::Band { component, first, last };
        let chroma = (1..layout.channels).map(|component| band(component, 1, 63));
        [Self::Levels, band(0, 1, 5)].into_iter().chain(chroma).chain([band(0, 6, 63)]).collect()
    }

    pub fn code(self, blocks: &[Block], layout: Layout, sink: &mut impl Sink) -> Result<()> {
        match self {
            Self::Whole => code_mcus(blocks, layout, true, &mut [0; 3], sink),
            Self::Levels => code_mcus(blocks, layout, false, &mut [0; 3], sink),
            Self::Band { component, first, last } => {
                code_band(blocks_of(component, blocks, layout), dc_table(component) + 1, first, last, sink)
            }
        }
    }
}

/// The table for its AC coefficients is the next.
fn dc_table(component: usize) -> usize {
    2 * component.min(1)
}

/// `levels` holds each component's last DC coefficient, from which the next is told.
pub fn code_mcus(
    blocks: &[Block],
    layout: Layout,
    with_ac: bool,
    levels: &mut [i32; 3],
    sink: &mut impl Sink,
) -> Result<()> {
    for mcu in blocks.chunks_exact(layout.blocks_per_mcu()) {
        sink.make_room()?;
        for (number, block) in mcu.iter().enumerate() {
            let component = (number + 1).saturating_sub(layout.luma_blocks());
            let (table, level) = (dc_table(component), block.coefficient(0));
            put_value(sink, table, 0, level - std::mem::replace(&mut levels[component], level));
            if with_ac && put_coefficients(sink, table + 1, block, block.nonzero & !1, 1) < 64 {
                sink.put(table + 1, END_OF_BLOCK, 0, 0);
            }
        }
    }
    Ok(())
}

/// Row by row, without those that only fill an MCU.
fn blocks_of(component: usize, blocks: &[Block], layout: Layout) -> impl Iterator<Item = &Block> {
    let (side, first) =
        if component == 0 { (layout.luma_side, 0) } else { (1, layout.luma_blocks() + component - 1) };
    let [down, across] = [layout.height, layout.width].map(|len| (len * side).div_ceil(8 * layout.luma_side));
    (0..down).flat_map(move |y| {
        let strip = &blocks[y / side * layout.blocks_per_strip() + first + y % side * side..];
        strip.chunks(layout.blocks_per_mcu()).flat_map(move |mcu| &mcu[..side]).take(across)
    })
}

fn code_band<'a>(
    blocks: impl Iterator<Item = &'a Block>,
    table: usize,
    first: u8,
    last: u8,
    sink: &mut impl Sink,
) -> Result<()> {
    let band = (u64::MAX << first) & (u64::MAX >> (63 - last));
    let mut ends = 0;
    for block in blocks {
        let nonzero = block.nonzero & band;
        if nonzero != 0 || ends == MAX_ENDS {
            sink.make_room()?;
            put_ends(sink, table, std::mem::take(&mut ends));
        }
        ends += u32::from(put_coefficients(sink, table, block, nonzero, first.into()) <= last.into());
    }
    put_ends(sink, table, ends);
    Ok(())
}

fn put_ends(sink: &mut impl Sink, table: usize, ends: u32) {
    if let Some(size) = ends.checked_ilog2() {
        sink.put(table, size << 4, ends - (1 << size), size);
    }
}

/// Returns the place after the last coefficient that it has put.
#[inline(always)]
fn put_coefficients(
    sink: &mut impl Sink,
    table: usize,
    block: &Block,
    mut nonzero: u64,
    mut next: u32,
) -> u32 {
    while nonzero != 0 {
        let place = nonzero.trailing_zeros();
        let mut zeros = place - next;
        while zeros >= 16 {
            sink.put(table, SIXTEEN_ZEROS, 0, 0);
            zeros -= 16;
        }
        put_value(sink, table, zeros, block.coefficient(place));
        (nonzero, next) = (nonzero & (nonzero - 1), place + 1);
    }
    next
}

#[inline(always)]
fn put_value(sink: &mut impl Sink, table: usize, zeros: u32, value: i32) {
    let size = (2 * value.unsigned_abs() + 1).ilog2();
    // A negative value is stored less one, which gives it a leading zero.
    sink.put(table, zeros << 4 | size, (value + (value >> 31)) as u32 & ((1 << size) - 1), size);
}
