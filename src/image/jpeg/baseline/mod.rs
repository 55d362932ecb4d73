//! Decodes a baseline colour JPEG on several threads, to the pixels that libjpeg's accurate transform gives.
//!
//! A scan can only be read from its start. So the threads take turns: one reads the codes of the next strip of the
//! picture, while the others make pixels of the strips that they have read.

mod colours;
mod strip;
mod transform;

use std::sync::Mutex;

use fearless_simd::dispatch;

use super::scan::{Cursor, Scan};
use crate::image::abort::Abort;
use crate::image::pixels::Rgb;
use crate::kernels::Cpu;
use crate::parallel::lock_soon;
use colours::{Line, Painter};
use strip::{Layout, Strip};

/// libjpeg does not interpolate the chroma of a narrower picture.
const MIN_WIDTH: usize = 5;
/// A strip's coefficients and samples stay in the L2 cache.
const STRIP_PIXELS: usize = 1 << 16;
/// Reading takes a third of the time or more, so further threads would only wait for their turn.
const MOST_THREADS: usize = 3;

/// What the threads take turns with.
struct Reading<'a> {
    /// `None` once the file has proved damaged.
    cursor: Option<Cursor<'a>>,
    strips: std::iter::Enumerate<std::slice::ChunksMut<'a, Rgb>>,
}

/// The first and the last line of a strip. Where chroma is halved downwards, they depend on the strips beside it.
struct Edges {
    strip: usize,
    lines: [[Vec<u8>; 3]; 2],
}

/// `None` if the file is damaged or of another kind, and `out` is then unfinished.
pub fn decode(file: &[u8], width: usize, cpu: &Cpu, abort: &Abort, out: &mut [Rgb]) -> Option<()> {
    let scan = Scan::of(file)?;
    let [across, down] = scan.finest;
    if width < MIN_WIDTH
        || scan.blocks.len() != across * down + 2
        || scan.blocks[across * down - 1].component != 0
    {
        return None;
    }
    let strip_rows = (STRIP_PIXELS / width).clamp(1, out.len() / width).next_multiple_of(8 * down);
    let (layout, strip_len) = (Layout::new(&scan, width, strip_rows), strip_rows * width);
    let threads = (out.len() / strip_len / 2).clamp(1, MOST_THREADS.min(cpu.threads.count()));
    let reading = Mutex::new(Reading { cursor: scan.start(), strips: out.chunks_mut(strip_len).enumerate() });
    let all_edges = Mutex::new(Vec::new());
    cpu.threads.for_each(0..threads, |_| {
        let edges = dispatch!(cpu.level, simd => take_turns(simd, &layout, &reading, abort));
        lock_soon(&all_edges).extend(edges);
    });
    reading.into_inner().ok()?.cursor?.check()?;

    let mut edges = all_edges.into_inner().ok()?;
    edges.sort_by_key(|edges| edges.strip);
    let mut painter = Painter::new(width, scan.finest);
    for (upper, lower) in edges.iter().zip(edges.iter().skip(1)) {
        let [above, below] =
            [&upper.lines[1], &lower.lines[0]].map(|line| line.each_ref().map(Vec::as_slice));
        let (first, second) = out[lower.strip * strip_len - width..].split_at_mut(width);
        dispatch!(cpu.level, simd => {
            painter.paint(simd, above, below, false, first);
            painter.paint(simd, below, above, true, &mut second[..width]);
        });
    }
    Some(())
}

#[inline(always)]
fn take_turns<S: fearless_simd::Simd>(
    simd: S,
    layout: &Layout,
    reading: &Mutex<Reading>,
    abort: &Abort,
) -> Vec<Edges> {
    let (mut strip, mut edges) = (Strip::new(layout), Vec::new());
    let mut painter = Painter::new(layout.width, layout.scan.finest);
    loop {
        let mut turn = lock_soon(reading);
        let Some((cursor, (number, out))) = turn.cursor.zip(turn.strips.next()) else { return edges };
        let rows = out.len() / layout.width;
        turn.cursor = strip.read(simd, cursor, rows).filter(|_| !abort.is_requested());
        if turn.cursor.is_none() {
            return edges;
        }
        drop(turn);

        strip.transform(simd);
        let is_halved = layout.scan.finest[1] == 2;
        for (y, out) in out.chunks_exact_mut(layout.width).enumerate() {
            let neighbour = if y % 2 == 0 { y.saturating_sub(1) } else { (y + 1).min(rows - 1) };
            let far = strip.line(if is_halved { neighbour } else { y });
            painter.paint(simd, strip.line(y), far, y % 2 == 0, out);
        }
        if is_halved {
            let copy = |line: Line| line.map(<[u8]>::to_vec);
            edges.push(Edges { strip: number, lines: [copy(strip.line(0)), copy(strip.line(rows - 1))] });
        }
    }
}
