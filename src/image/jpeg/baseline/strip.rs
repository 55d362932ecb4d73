//! Some rows of a picture, first as coefficients and then as a plane of samples for each component.

use fearless_simd::prelude::*;

use super::colours::{Line, RUN};
use super::transform::{Coefficients, HIGH_PLACES, PLACES, flat_sample, transform};
use crate::image::jpeg::scan::{Cursor, Scan};

/// What all strips of a picture share.
pub struct Layout<'a> {
    pub scan: &'a Scan,
    pub width: usize,
    rows: usize,
    mcus_across: usize,
    /// Of every plane, so that each block's lines lie equally far apart.
    stride: usize,
    steps: [Coefficients; 3],
}

impl<'a> Layout<'a> {
    /// `rows` are whole MCUs.
    pub fn new(scan: &'a Scan, width: usize, rows: usize) -> Self {
        let mcus_across = width.div_ceil(8 * scan.finest[0]);
        let mut steps = [[0; 64]; 3];
        for (placed, zigzag) in steps.iter_mut().zip(&scan.steps) {
            PLACES.iter().zip(zigzag).for_each(|(&place, &step)| placed[usize::from(place)] = step.into());
        }
        // An odd number of cache lines spreads a block over the cache's sets.
        let stride = (mcus_across * 8 * scan.finest[0]).next_multiple_of(64) | 64;
        Self { scan, width, rows, mcus_across, stride, steps }
    }

    /// Where a component's sample for a pixel is.
    #[inline(always)]
    fn place(&self, component: usize, y: usize, x: usize) -> usize {
        let [across, down] = if component == 0 { [1, 1] } else { self.scan.finest };
        (component * self.rows + (y >> (down - 1))) * self.stride + (x >> (across - 1))
    }
}

#[derive(Clone, Copy, Default)]
struct Block {
    /// Of its first sample.
    place: u32,
    /// Where its AC coefficients are.
    slot: u32,
    dc: i16,
    component: u8,
}

pub struct Strip<'a> {
    layout: &'a Layout<'a>,
    /// Those that are flat, those with only low frequencies, and the others. Each kind then has a loop of its own,
    /// with no branch to mispredict.
    blocks: Vec<Block>,
    /// Where each kind ends. It starts at its third.
    ends: [usize; 3],
    /// All zero between two strips.
    slots: Vec<Coefficients>,
    samples: Vec<u8>,
}

impl<'a> Strip<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let count = layout.rows / (8 * layout.scan.finest[1]) * layout.mcus_across * layout.scan.blocks.len();
        Self {
            layout,
            blocks: vec![Block::default(); 3 * count],
            ends: [0; 3],
            slots: vec![[0; 64]; count],
            samples: vec![0; 3 * layout.rows * layout.stride],
        }
    }

    /// Gives the place after the last block, or `None` if the file is damaged.
    #[inline(never)]
    pub fn read<'c, S: Simd>(&mut self, simd: S, cursor: Cursor<'c>, rows: usize) -> Option<Cursor<'c>> {
        let (layout, blocks, slots) = (self.layout, &mut self.blocks[..], &mut self.slots[..]);
        let ends = &mut self.ends;
        *ends = [0, slots.len(), 2 * slots.len()];
        let [across, down] = layout.scan.finest;
        simd.vectorize(
            #[inline(always)]
            || {
                let (mut cursor, mut slot) = (cursor, 0);
                for top in (0..rows).step_by(8 * down) {
                    // For each block of an MCU: its component, its place in the row's first, and its width.
                    let parts = layout.scan.blocks.iter().map(|block| {
                        let [(left, _), (upper, _)] = block.cells;
                        let step = if block.component == 0 { 8 * across } else { 8 };
                        (block.component, layout.place(block.component, top + 8 * upper, 8 * left), step)
                    });
                    let parts: Vec<_> = parts.collect();
                    for mcu in 0..layout.mcus_across {
                        cursor.enter_mcu()?;
                        for &(component, first, step) in &parts {
                            let (coefficients, mut places) = (&mut slots[slot], 0);
                            let dc = cursor.read_block(component, |zigzag, value| {
                                coefficients[usize::from(PLACES[zigzag]) % 64] = value;
                                places |= PLACES[zigzag];
                            })?;
                            let kind = usize::from(places != 0) + usize::from(places & HIGH_PLACES != 0);
                            let place = (first + mcu * step) as u32;
                            blocks[ends[kind]] =
                                Block { place, slot: slot as u32, dc, component: component as u8 };
                            ends[kind] += 1;
                            slot += usize::from(places != 0);
                        }
                    }
                }
                Some(cursor)
            },
        )
    }

    #[inline(always)]
    pub fn transform<S: Simd>(&mut self, simd: S) {
        let Layout { stride, ref steps, .. } = *self.layout;
        for &Block { place, dc, component, .. } in &self.blocks[..self.ends[0]] {
            let sample = flat_sample(dc, steps[usize::from(component)][0]);
            store_block(&[[sample; 8]; 8], stride, &mut self.samples[place as usize..]);
        }
        self.transform_kind::<S, false>(simd);
        self.transform_kind::<S, true>(simd);
    }

    #[inline(always)]
    fn transform_kind<S: Simd, const HAS_HIGH: bool>(&mut self, simd: S) {
        let Layout { stride, ref steps, .. } = *self.layout;
        let kind = 1 + usize::from(HAS_HIGH);
        let blocks = &self.blocks[kind * self.slots.len()..self.ends[kind]];
        // Apart from the loads below, each of which would wait for the narrower store before it.
        blocks.iter().for_each(|block| self.slots[block.slot as usize][0] = block.dc);
        for &Block { place, slot, component, .. } in blocks {
            let coefficients = &mut self.slots[slot as usize];
            let samples = transform::<S, HAS_HIGH>(simd, coefficients, &steps[usize::from(component)]);
            coefficients[..if HAS_HIGH { 64 } else { 32 }].fill(0);
            store_block(&samples, stride, &mut self.samples[place as usize..]);
        }
    }

    #[inline(always)]
    pub fn line(&self, y: usize) -> Line<'_> {
        let layout = self.layout;
        let (width, start) = (layout.width.next_multiple_of(RUN), layout.place(1, y, 0));
        let (chroma, len) = (&self.samples[start..], width >> (layout.scan.finest[0] - 1));
        [
            &self.samples[y * layout.stride..][..width],
            &chroma[..len],
            &chroma[layout.rows * layout.stride..][..len],
        ]
    }
}

#[inline(always)]
fn store_block(samples: &[[u8; 8]; 8], stride: usize, out: &mut [u8]) {
    // A stride that cannot overflow leaves one bounds check for the eight lines.
    let (out, stride) = (out.as_chunks_mut::<8>().0, usize::from((stride / 8) as u16));
    let out = &mut out[..=7 * stride];
    for (y, &line) in samples.iter().enumerate() {
        out[y * stride] = line;
    }
}
