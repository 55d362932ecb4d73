//! An animated AVIF, whose frames are the samples of a video track.

use super::boxes::{Contents, Name};
use super::source::{Layer, Sample, Source};

/// An hour of video. Each takes memory before any pixel limit is checked.
const MAX_SAMPLES: usize = 1 << 18;

pub fn source(file: &[u8]) -> Option<Source<'_>> {
    let tracks = || Contents(file).find(b"moov").unwrap_or_default().all(b"trak");
    let refers = |track: Contents, how: &Name| track.find(b"tref").and_then(|all| all.find(how)).is_some();
    let is_av1 = |track: &Contents| description(*track).is_some();
    let colours = tracks().filter(is_av1).find(|&track| !refers(track, b"auxl"))?;
    let alpha = tracks().filter(is_av1).find(|&track| refers(track, b"auxl"));
    Some(Source {
        colours: layer(file, colours)?,
        alpha: alpha.and_then(|track| layer(file, track)),
        is_premultiplied: refers(colours, b"prem"),
    })
}

fn sample_table(track: Contents<'_>) -> Option<Contents<'_>> {
    track.find(b"mdia")?.find(b"minf")?.find(b"stbl")
}

fn description(track: Contents<'_>) -> Option<Contents<'_>> {
    sample_table(track)?.find(b"stsd")?.after(8)?.find(b"av01")
}

fn layer<'a>(file: &'a [u8], track: Contents<'a>) -> Option<Layer<'a>> {
    let description = description(track)?;
    let mut sides = description.after(24)?;
    let (width, height) = (sides.number(2)?, sides.number(2)?);
    let mut samples = Vec::new();
    // An animation that is cut off keeps its whole frames, as a GIF does.
    _ = read_samples(file, sample_table(track)?, &mut samples);
    if samples.is_empty() {
        samples.push(Sample::new());
    }
    let properties = description.after(78)?.boxes().collect();
    Some(Layer { sides: [height, width], tile_sides: [height, width], grid: [1, 1], samples, properties })
}

/// Samples lie one after the other in chunks. One table has the chunks' places, and one their runs of equal counts.
fn read_samples<'a>(file: &'a [u8], table: Contents, samples: &mut Vec<Sample<'a>>) -> Option<()> {
    let narrow = table.find(b"stco").map(|offsets| (offsets, 4));
    let (offsets, offset_len) = narrow.or_else(|| Some((table.find(b"co64")?, 8)))?;
    let (mut offsets, mut runs) = (offsets.after(8)?, table.find(b"stsc")?.after(8)?);
    let mut lens = table.find(b"stsz")?.after(4)?;
    let (common_len, total) = (lens.number(4)?, lens.number(4)?.min(MAX_SAMPLES));

    let mut per_chunk = 0;
    for chunk in 1.. {
        if { runs }.number(4) == Some(chunk) {
            per_chunk = Contents(runs.take(12)?).after(4)?.number(4)?;
        }
        let mut data = Contents(file).after(offsets.number(offset_len)?)?;
        for _ in 0..per_chunk.min(total - samples.len()) {
            samples.push(vec![data.take(if common_len > 0 { common_len } else { lens.number(4)? })?]);
        }
    }
    Some(())
}
