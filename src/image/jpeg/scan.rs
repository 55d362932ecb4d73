//! A colour JPEG that has one interleaved Huffman scan: its layout, and cutting off its top without decoding it.

use super::huffman::{BitWriter, Bits, Table};
use super::segments::{END_OF_IMAGE, RESTART_INTERVAL, START_OF_IMAGE, START_OF_SCAN, Segment, segments};
use crate::image::memory;

const BASELINE_FRAME: u8 = 0xc0;
const HUFFMAN_TABLES: u8 = 0xc4;
const QUANTIZATION_TABLES: u8 = 0xdb;
const FIRST_RESTART: u8 = 0xd0;

/// A block of each MCU, which is the smallest group of blocks that has all components.
#[derive(Clone, Copy)]
pub struct McuBlock<'a> {
    pub component: usize,
    /// The first and the last of the MCU's squares of 8 by 8 pixels that it covers: across, and down.
    pub cells: [(usize, usize); 2],
    /// The definitions of its DC and AC codes.
    tables: [&'a [u8]; 2],
}

pub struct Scan<'a> {
    headers: Vec<Segment<'a>>,
    data: &'a [u8],
    pub blocks: Vec<McuBlock<'a>>,
    /// Each component's id, sampling and quantization table.
    components: [[u8; 3]; 3],
    /// How many squares of 8 by 8 pixels an MCU has: across, and down.
    pub finest: [usize; 2],
    height: usize,
    mcu_height: usize,
    mcus_across: usize,
    pub restart_interval: usize,
}

impl<'a> Scan<'a> {
    pub fn of(file: &'a [u8]) -> Option<Self> {
        let mut headers: Vec<_> = segments(file).collect();
        headers.pop_if(|last| last.marker == END_OF_IMAGE)?;
        let (mut frame, mut restart_interval, mut tables) = (None, 0, [[None; 4]; 2]);
        let (scan, before) = headers.split_last().filter(|(last, _)| last.marker == START_OF_SCAN)?;
        for segment in before {
            let mut payload = segment.header.get(4..).unwrap_or_default();
            match segment.marker {
                BASELINE_FRAME if frame.is_none() => frame = Some(payload),
                RESTART_INTERVAL => restart_interval = u16::from_be_bytes(*payload.first_chunk()?).into(),
                HUFFMAN_TABLES => {
                    while let Some(&id) = payload.split_off_first() {
                        let symbols: usize = payload.get(..16)?.iter().map(|&count| usize::from(count)).sum();
                        *tables.get_mut(usize::from(id >> 4))?.get_mut(usize::from(id & 15))? =
                            Some(payload.split_off(..16 + symbols)?);
                    }
                }
                START_OF_IMAGE | QUANTIZATION_TABLES | 0xe0..=0xef | 0xfe => {}
                _ => return None,
            }
        }

        let (&[8, height_high, height_low, width_high, width_low, 3], components) =
            frame?.split_first_chunk()?
        else {
            return None;
        };
        let (&[_, _, _, _, 3], selectors) = scan.header.split_first_chunk()? else { return None };
        let components: [[u8; 3]; 3] = *components.as_chunks().0.first_chunk()?;
        let sampling = components.map(|[_, sampling, _]| [sampling >> 4, sampling & 15].map(usize::from));
        let finest = [0, 1].map(|axis| sampling.iter().fold(1, |finest, factors| factors[axis].max(finest)));
        let mut blocks = Vec::new();
        for (component, factors) in sampling.into_iter().enumerate() {
            let (id, &[scanned, chosen]) =
                (components[component][0], selectors.as_chunks().0.get(component)?);
            if id != scanned || !factors.iter().all(|factor| (1..=2).contains(factor)) {
                return None;
            }
            let tables =
                [(*tables[0].get(usize::from(chosen >> 4))?)?, (*tables[1].get(usize::from(chosen & 15))?)?];
            let span = |axis: usize, at: usize| (at, at + finest[axis] - factors[axis]);
            blocks.extend((0..factors[0] * factors[1]).map(|number| McuBlock {
                component,
                cells: [span(0, number % factors[0]), span(1, number / factors[0])],
                tables,
            }));
        }
        let [height, width] = [[height_high, height_low], [width_high, width_low]]
            .map(|pair| usize::from(u16::from_be_bytes(pair)));
        let (data, mcu_height, mcus_across) = (scan.data, 8 * finest[1], width.div_ceil(8 * finest[0]));
        Some(Self {
            headers,
            data,
            blocks,
            components,
            finest,
            height,
            mcu_height,
            mcus_across,
            restart_interval,
        })
    }

    /// The DC and AC codes of each block of an MCU.
    pub fn tables(&self) -> Option<Vec<(Table, Table)>> {
        self.blocks
            .iter()
            .map(|block| Some((Table::new(block.tables[0])?, Table::new(block.tables[1])?)))
            .collect()
    }

    /// Each component's, in zigzag order. `None` if any table has 16 bits.
    pub fn quantization_steps(&self) -> Option<[&'a [u8; 64]; 3]> {
        let mut tables = [None; 4];
        for segment in self.headers.iter().filter(|segment| segment.marker == QUANTIZATION_TABLES) {
            for table in segment.header.get(4..)?.chunks(65) {
                *tables.get_mut(usize::from(table[0]))? = table[1..].first_chunk();
            }
        }
        let [luma, cb, cr] = self.components.map(|[.., table]| *tables.get(usize::from(table))?);
        Some([luma?, cb?, cr?])
    }

    /// The data between the restart markers.
    pub fn intervals(&self) -> impl Iterator<Item = &'a [u8]> {
        let (data, has_restarts) = (self.data, self.restart_interval > 0);
        let is_marker = move |at: &usize| has_restarts && matches!(data.get(at + 1), Some(0xd0..=0xd7));
        let mut start = 0;
        let ends = memchr::memchr_iter(0xff, data).filter(is_marker).chain([data.len()]);
        ends.map(move |end| &data[std::mem::replace(&mut start, end + 2)..end])
    }

    pub fn mcu_height(&self) -> usize {
        self.mcu_height
    }

    /// About how many nanoseconds it takes to get through the whole scan without decoding it.
    pub fn skim_cost(&self) -> f64 {
        self.data.len() as f64 * if self.restart_interval == 0 { 6.0 } else { 0.5 }
    }

    /// The nearest row of MCUs above `wanted` that a file can start with, if that is near enough to pay.
    pub fn entry_row(&self, wanted: usize) -> Option<usize> {
        let starts_interval =
            |row: &usize| (row * self.mcus_across).is_multiple_of(self.restart_interval.max(1));
        (wanted.div_ceil(2).max(1)..wanted).rev().find(starts_interval)
    }

    /// A file of the image from row of MCUs `row` down. `None` if the scan is damaged or lacks a needed code.
    pub fn file_from(&self, row: usize) -> Option<Vec<u8>> {
        let height = u16::try_from(self.height.checked_sub(row * self.mcu_height)?).ok()?;
        let header_bytes: usize = self.headers.iter().map(|segment| segment.header.len()).sum();
        // Shifted bits can need stuffing where they needed none.
        let mut file = memory::with_capacity(header_bytes + 2 * self.data.len() + 64).ok()?;
        for &Segment { marker, header, .. } in &self.headers {
            let start = file.len();
            file.extend_from_slice(header);
            if marker == BASELINE_FRAME {
                file[start + 5..start + 7].copy_from_slice(&height.to_be_bytes());
            }
        }
        match self.restart_interval {
            0 => self.copy_from_mcu(row * self.mcus_across, &mut file)?,
            interval => self.copy_from_restart(row * self.mcus_across / interval, &mut file)?,
        }
        file.extend([0xff, END_OF_IMAGE]);
        Some(file)
    }

    /// Restart markers count from 0 to 7 and round again, so those that remain get new numbers.
    fn copy_from_restart(&self, skipped: usize, file: &mut Vec<u8>) -> Option<()> {
        let is_marker = |at: &usize| self.data.get(at + 1).is_some_and(|&next| next != 0);
        let mut start = None;
        for (index, at) in memchr::memchr_iter(0xff, self.data).filter(is_marker).enumerate() {
            if self.data[at + 1] != FIRST_RESTART + (index % 8) as u8 {
                return None;
            }
            if let Some(start) = start {
                file.extend_from_slice(&self.data[start..=at]);
                file.push(FIRST_RESTART + ((index - skipped) % 8) as u8);
            }
            start = (index + 1 >= skipped).then_some(at + 2);
        }
        file.extend_from_slice(&self.data[start?..]);
        Some(())
    }

    /// A block stores how its DC coefficient differs from the last, so the new first ones are written anew.
    fn copy_from_mcu(&self, skipped: usize, file: &mut Vec<u8>) -> Option<()> {
        let tables = self.tables()?;
        let mut bits = Bits::unstuffed(self.data)?;
        let mut levels = [0i32; 3];
        for _ in 0..skipped {
            for (block, (dc, ac)) in self.blocks.iter().zip(&tables) {
                levels[block.component] = levels[block.component].checked_add(bits.read_dc(dc)?)?;
                bits.skip_ac(ac)?;
            }
        }
        let mut writer = BitWriter::new(file);
        for (block, (dc, ac)) in self.blocks.iter().zip(&tables) {
            writer
                .write_dc(dc, std::mem::take(&mut levels[block.component]).checked_add(bits.read_dc(dc)?)?)?;
            let start = bits.position();
            bits.skip_ac(ac)?;
            writer.copy(&bits, start..bits.position());
        }
        writer.copy(&bits, bits.position()..bits.len());
        writer.finish();
        Some(())
    }
}
