//! Decodes a baseline colour JPEG at an eighth of its size, to the same pixels as the decoder, in less time.
//!
//! At that size a block is one pixel: its DC coefficient. The other 63 only have to be stepped over.

use super::scan::{Cursor, Scan};
use crate::image::abort::Abort;
use crate::image::pixels::{Rgb, ycbcr_to_rgb};

/// The pixels of an MCU, of which there are at most two each way.
type Cells = [[[u8; 3]; 2]; 2];

/// `None` if the file is damaged or of another kind, and `out` is then unfinished.
pub fn decode(file: &[u8], width: usize, abort: &Abort, out: &mut [Rgb]) -> Option<()> {
    let scan = Scan::of(file)?;
    let ([across, down], mut cursor) = (scan.finest, scan.start()?);

    for rows in out.chunks_mut(width * down) {
        abort.check().ok()?;
        for left in (0..width).step_by(across) {
            cursor.enter_mcu()?;
            let mut cells = Cells::default();
            for block in &scan.blocks {
                let (component, steps) = (block.component, &scan.steps[block.component]);
                let [columns, lines] = block.cells;
                if block.cells == [(0, 1); 2] {
                    let samples = two_by_two(&mut cursor, component, steps)?;
                    for (cell, sample) in cells.as_flattened_mut().iter_mut().zip(samples) {
                        cell[component] = sample;
                    }
                } else {
                    let dc = i64::from(cursor.read_block(component, |_, _| {})?) * i64::from(steps[0]);
                    cells[lines.0][columns.0][component] = sample(dc, 3);
                    cells[lines.1][columns.1][component] = sample(dc, 3);
                }
            }
            for (row, cells) in rows.chunks_exact_mut(width).zip(cells) {
                for (pixel, cell) in row[left..].iter_mut().zip(cells).take(across) {
                    *pixel = ycbcr_to_rgb(cell);
                }
            }
        }
    }
    cursor.check()
}

fn descale(value: i64, bits: u32) -> i64 {
    (value + (1 << (bits - 1))) >> bits
}

fn sample(value: i64, bits: u32) -> u8 {
    (descale(value, bits) + 128).clamp(0, 255) as u8
}

/// The mean of each quarter of a block, row by row. Chroma that is halved both ways needs this.
#[inline(always)]
fn two_by_two(cursor: &mut Cursor, component: usize, steps: &[u8; 64]) -> Option<[u8; 4]> {
    /// What each frequency adds to the first half, in 13-bit fixed point. An odd one takes as much from the second.
    const WEIGHTS: [i64; 8] = [32768, 29692, 0, -10426, 0, 6967, 0, -5906];

    // By the parity of the vertical frequency, and then by the horizontal frequency.
    let mut sums = [[0; 8]; 2];
    let dc = cursor.read_block(component, |place, value| {
        let (row, column) = (usize::from(super::ZIGZAG[place] / 8), usize::from(super::ZIGZAG[place] % 8));
        sums[row % 2][column] += i64::from(value) * i64::from(steps[place]) * WEIGHTS[row];
    })?;
    sums[0][0] += i64::from(dc) * i64::from(steps[0]) * WEIGHTS[0];
    let halves = |sign: i64| {
        let term = |column: usize| descale(sums[0][column] + sign * sums[1][column], 13) * WEIGHTS[column];
        let (even, odd) = (term(0), term(1) + term(3) + term(5) + term(7));
        [sample(even + odd, 20), sample(even - odd, 20)]
    };
    let ([top_left, top_right], [bottom_left, bottom_right]) = (halves(1), halves(-1));
    Some([top_left, top_right, bottom_left, bottom_right])
}
