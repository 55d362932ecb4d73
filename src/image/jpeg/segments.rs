//! Walks a JPEG's markers, to mend the small faults that cameras and uploads leave in it.

use std::borrow::Cow;

use super::progress::Progress;
use crate::error::Result;
use crate::image::memory;

pub const START_OF_IMAGE: u8 = 0xd8;
pub const END_OF_IMAGE: u8 = 0xd9;
pub const START_OF_SCAN: u8 = 0xda;
pub const RESTART_INTERVAL: u8 = 0xdd;
const ADOBE: u8 = 0xee;
/// Coefficients 0 to 63 at full precision, which is all that a sequential scan can hold.
const SEQUENTIAL_SCAN: [u8; 3] = [0, 63, 0];

pub struct Mended<'a> {
    /// Always has an end marker.
    pub bytes: Cow<'a, [u8]>,
    pub had_end_marker: bool,
    /// Whether the markers account for every coefficient. The data after the last one may still be short.
    pub has_all_scans: bool,
    pub has_adobe_marker: bool,
    pub is_progressive: bool,
}

impl Mended<'_> {
    pub fn without_added_end_marker(&self) -> &[u8] {
        &self.bytes[..self.bytes.len() - if self.had_end_marker { 0 } else { 2 }]
    }

    /// A copy in which a run of 1 bits, which is never a Huffman code, follows the last scan.
    pub fn padded_with_ones(&self) -> Result<Vec<u8>> {
        const ENDING: [u8; 10] = [0xff, 0, 0xff, 0, 0xff, 0, 0xff, 0, 0xff, END_OF_IMAGE];

        let mut copy = memory::with_capacity(self.bytes.len() + ENDING.len())?;
        copy.extend_from_slice(self.without_added_end_marker());
        copy.extend(ENDING);
        Ok(copy)
    }
}

/// Copies the file only if it lacks the end marker or has wrong scan parameters.
pub fn mend(file: &[u8]) -> Result<Mended<'_>> {
    let mut progress = Progress::default();
    let (mut had_end_marker, mut has_adobe_marker, mut has_wrong_scan) = (false, false, false);
    let mut restart_interval = 0;
    for Segment { marker, header, data } in segments(file) {
        match marker {
            0xc0..=0xc3 | 0xc9..=0xcb => progress = Progress::of_frame(marker, header),
            START_OF_SCAN => {
                has_wrong_scan |= progress.is_sequential && !header.ends_with(&SEQUENTIAL_SCAN);
                progress.record_scan(header, data, restart_interval);
            }
            RESTART_INTERVAL => {
                restart_interval = header.last_chunk().map_or(0, |&pair| u16::from_be_bytes(pair))
            }
            ADOBE => has_adobe_marker |= header[4..].starts_with(b"Adobe"),
            END_OF_IMAGE => had_end_marker = true,
            _ => {}
        }
    }
    let is_sound = had_end_marker && !has_wrong_scan;
    let bytes = if is_sound { file.into() } else { rewrite(file, progress.is_sequential)?.into() };
    let (has_all_scans, is_progressive) = (progress.is_complete(), progress.is_progressive);
    Ok(Mended { bytes, had_end_marker, has_all_scans, has_adobe_marker, is_progressive })
}

fn rewrite(file: &[u8], is_sequential: bool) -> Result<Vec<u8>> {
    let mut copy = memory::with_capacity(file.len() + 2)?;
    for Segment { marker, header, data } in segments(file).filter(|segment| segment.marker != END_OF_IMAGE) {
        copy.extend_from_slice(header);
        if marker == START_OF_SCAN
            && is_sequential
            && let Some(parameters) = copy.last_chunk_mut()
        {
            *parameters = SEQUENTIAL_SCAN;
        }
        copy.extend_from_slice(data);
    }
    copy.extend([0xff, END_OF_IMAGE]);
    Ok(copy)
}

pub struct Segment<'a> {
    pub marker: u8,
    /// The marker, the length and the payload.
    pub header: &'a [u8],
    /// The entropy-coded data of a scan.
    pub data: &'a [u8],
}

/// Skips stray bytes between segments, and stops after the end marker or before an incomplete header.
pub fn segments(mut rest: &[u8]) -> impl Iterator<Item = Segment<'_>> {
    std::iter::from_fn(move || {
        rest = &rest[next_marker(rest)?..];
        let marker = rest[1];
        let header_len = match marker {
            START_OF_IMAGE | END_OF_IMAGE => 2,
            _ => 2 + usize::from(u16::from_be_bytes(*rest[2..].first_chunk()?)).max(2),
        };
        let (header, after) = rest.split_at_checked(header_len)?;
        let data_len = if marker == START_OF_SCAN { next_marker(after).unwrap_or(after.len()) } else { 0 };
        rest = if marker == END_OF_IMAGE { &[] } else { &after[data_len..] };
        Some(Segment { marker, header, data: &after[..data_len] })
    })
}

/// Stuffed zeros, restart markers and fill bytes belong to the data around them.
fn next_marker(bytes: &[u8]) -> Option<usize> {
    memchr::memchr_iter(0xff, bytes).find(|at| matches!(bytes.get(at + 1), Some(0xc0..=0xcf | 0xd8..=0xfe)))
}
