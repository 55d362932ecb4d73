//! Decodes a large baseline JPEG on two threads, to the same pixels as one.
//!
//! A scan can only be read from its start, but stepping over its codes is several times quicker than
//! decoding them. So while one thread decodes the top, the other finds where the bottom starts, and makes a
//! file of that for the decoder.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{ScanlineReadStatus, ScanlineStatus};

use super::scan::Scan;
use super::zune::{Decoder, abortable_decoder};
use crate::image::abort::Abort;
use crate::image::format::Format;
use crate::image::panics::contain_panic;
use crate::parallel::Threads;

/// Half a millisecond of decoding.
const MIN_PIXELS: usize = 1 << 18;

/// Returns whether it has filled `out`. If not, the file is damaged or of another kind.
pub fn decode(
    file: &[u8],
    settings: DecoderOptions,
    threads: &Threads,
    abort: &Abort,
    row_len: usize,
    out: &mut [u8],
) -> bool {
    let height = out.len() / row_len;
    let Some(scan) = (out.len() >= 3 * MIN_PIXELS).then(|| Scan::of(file)).flatten() else {
        return false;
    };
    // Measured, in nanoseconds. Both threads are done together if the first has this share.
    let (skimming, decoding) = (scan.skim_cost(), 0.4 * out.len() as f64 + 8.0 * file.len() as f64);
    let share = 1.0 / (2.0 - skimming / decoding);
    let Some(start) = scan.entry_row((share * height as f64) as usize / scan.mcu_height()) else {
        return false;
    };
    // The bottom starts one row of blocks early, because its chroma is interpolated with the row above.
    let Some((top, bottom)) = out.split_at_mut_checked((start + 1) * scan.mcu_height() * row_len) else {
        return false;
    };

    let (is_whole, top_rows) = (AtomicBool::new(true), top.len() / row_len);
    threads.for_each([(false, top), (true, bottom)].into_iter(), |(is_bottom, out)| {
        let outcome = contain_panic(Format::Jpeg, || {
            Ok(match is_bottom.then(|| scan.file_from(start)) {
                None => decode_rows(abortable_decoder(file, settings, abort), 0, row_len, out, false),
                Some(Some(rest)) => decode_rows(
                    abortable_decoder(&rest, settings, abort),
                    scan.mcu_height(),
                    row_len,
                    out,
                    true,
                ),
                Some(None) => {
                    decode_rows(abortable_decoder(file, settings, abort), top_rows, row_len, out, true)
                }
            })
        });
        is_whole.fetch_and(matches!(outcome, Ok(Some(()))), Relaxed);
    });
    is_whole.into_inner()
}

fn decode_rows(
    mut decoder: Decoder<'_>,
    skipped: usize,
    row_len: usize,
    mut out: &mut [u8],
    is_last: bool,
) -> Option<()> {
    let progress = |status| match status {
        Ok(ScanlineReadStatus::RowsProcessed { rows: rows @ 1.. }) => Some(rows),
        _ => None,
    };
    let mut scanlines = decoder.scanline_output();
    scanlines.start().ok()?;
    while scanlines.output_scanline() < skipped {
        progress(scanlines.skip_scanlines(skipped - scanlines.output_scanline()))?;
    }
    while !out.is_empty() {
        let rows = progress(scanlines.read_scanlines(out, row_len))?;
        out = &mut out[rows * row_len..];
    }
    (!is_last || matches!(scanlines.finish(), Ok(ScanlineStatus::Complete))).then_some(())
}

#[cfg(test)]
mod tests {
    use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

    use super::*;
    use crate::image::jpeg::eighth;
    use crate::image::jpeg::zune::decoder;

    fn photo(random: &mut fastrand::Rng) -> (Vec<u8>, usize) {
        let width = if random.bool() { random.usize(5..100) } else { random.usize(100..2000) };
        let height = MIN_PIXELS.div_ceil(width) + random.usize(..32);
        let noise = 1 << random.u32(..8);
        let wave = |at: usize| 128.0 + 100.0 * ((at / 3 / width) as f32 / 9.0 + (at % 3) as f32).sin();
        let pixels: Vec<_> = (0..width * height * 3).map(|at| wave(at) as u8 ^ random.u8(..noise)).collect();
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, random.u8(10..=100));
        encoder
            .set_sampling_factor(SamplingFactor::from_factors(random.u8(1..=2), random.u8(1..=2)).unwrap());
        encoder.set_restart_interval(if random.bool() { 0 } else { random.u16(1..=2) });
        encoder.encode(&pixels, width as u16, height as u16, ColorType::Rgb).unwrap();
        (file, 3 * width)
    }

    #[test]
    fn an_eighth_has_the_pixels_that_the_decoder_gives() {
        let settings = DecoderOptions::default().jpeg_set_scale(Some(zune_jpeg::JpegScale::Eighth));
        for seed in 0..30 {
            let (file, row_len) = photo(&mut fastrand::Rng::with_seed(seed));
            let expected = decoder(&file, settings).decode().unwrap();
            let mut actual = vec![0xaa; expected.len()];
            let width = (row_len / 3).div_ceil(8);
            let outcome = eighth::decode(&file, width, &Abort::default(), actual.as_chunks_mut().0);
            assert!(outcome.is_some() && actual == expected, "seed {seed}");
        }
    }

    #[test]
    fn two_halves_give_the_pixels_of_one_pass() {
        let settings = DecoderOptions::default().set_strict_mode(true);
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut file, row_len) = photo(&mut random);
            let expected = decoder(&file, settings).decode().unwrap();
            assert!(Scan::of(&file).unwrap().file_from(2).is_some(), "seed {seed}");
            let mut actual = vec![0xaa; expected.len()];
            assert!(
                decode(&file, settings, &Threads::exactly(2), &Abort::default(), row_len, &mut actual),
                "seed {seed}"
            );
            assert!(actual == expected, "seed {seed}");

            // Damage may be refused, but what is accepted must be what one pass gives.
            let at = random.usize(file.len() * 3 / 4..file.len());
            file[at] = random.u8(..);
            if decode(&file, settings, &Threads::exactly(2), &Abort::default(), row_len, &mut actual) {
                assert!(decoder(&file, settings).decode().ok() == Some(actual), "damaged seed {seed}");
            }
        }
    }
}
