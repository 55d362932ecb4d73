//! Writes a JPEG: baseline or progressive, grey or YCbCr.

mod blocks;
mod codes;
mod scans;
mod standard;

use super::ZIGZAG;
use super::segments::{END_OF_IMAGE, START_OF_IMAGE, START_OF_SCAN};
use crate::error::{Result, bail, ensure};
use crate::image::encode::check_shape;
use crate::image::memory;
use blocks::{Block, Layout, Transformer};
use codes::{Codes, Counts, Writer};
use scans::Scan;

#[derive(Clone, Copy, Debug)]
pub enum DensityUnit {
    Inch = 1,
    Centimetre = 2,
}

#[derive(Clone, Debug)]
pub struct JpegEncoding {
    /// From 0 to 100.
    pub quality: u8,
    pub progressive: bool,
    /// Fits the Huffman tables to the image.
    pub optimize_size: bool,
    /// 4:2:0 instead of 4:4:4.
    pub chroma_downsampling: bool,
    pub density_unit: DensityUnit,
    pub density: (u16, u16),
    /// An XMP packet, or nothing.
    pub xmp: String,
}

const XMP_NAMESPACE: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";
/// What a JPEG segment's 16-bit length leaves for the packet.
const MAX_XMP_LEN: usize = u16::MAX as usize - 2 - XMP_NAMESPACE.len();

/// `shape` is `[height, width, channels]`.
pub fn encode_jpeg(pixels: &[u8], shape: [usize; 3], encoding: &JpegEncoding) -> Result<Vec<u8>> {
    // The format allows 65535, but libjpeg reads no more than this.
    check_shape(pixels, shape, 65500)?;
    let [height, width, channels @ (1 | 3)] = shape else {
        bail!(Shape, "A JPEG has 1 or 3 channels, but the image has shape {shape:?}");
    };
    let JpegEncoding { quality, progressive, optimize_size, ref xmp, .. } = *encoding;
    ensure!(quality <= 100, InvalidArgument, "`quality` must be from 0 to 100 but got {quality}");
    ensure!(xmp.len() <= MAX_XMP_LEN, InvalidArgument, "`xmpMetadata` is longer than {MAX_XMP_LEN} bytes");

    let luma_side = if encoding.chroma_downsampling && channels == 3 { 2 } else { 1 };
    let layout = Layout { height, width, channels, luma_side };
    let steps = standard::quantization_steps(quality);
    let mut file = Vec::new();
    write_headers(&mut file, layout, &steps, encoding)?;
    let mut transformer = Transformer::new(layout, &steps)?;
    if progressive || optimize_size {
        write_fitted_scans(&mut file, layout, &mut transformer, pixels, progressive)?;
    } else {
        write_standard_scan(&mut file, layout, &mut transformer, pixels)?;
    }
    memory::append(&mut file, &[0xff, END_OF_IMAGE])?;
    Ok(file)
}

/// With tables that are known beforehand, one strip of blocks at a time will do.
fn write_standard_scan(
    file: &mut Vec<u8>,
    layout: Layout,
    transformer: &mut Transformer,
    pixels: &[u8],
) -> Result<()> {
    let tables = standard::huffman_tables();
    let tables = &tables[..2 * layout.channels.min(2)];
    write_scan_header(file, layout, Scan::Whole, tables)?;
    let mut writer = Writer::new(file, tables);
    let (mut blocks, mut levels) = (memory::zeroed_as(layout.blocks_per_strip())?, [0; 3]);
    for strip in pixels.chunks(layout.strip_len()) {
        transformer.transform(strip, &mut blocks);
        scans::code_mcus(&blocks, layout, true, &mut levels, &mut writer)?;
    }
    writer.finish()
}

/// Goes through each scan twice: to count its symbols, and to write them in the codes that suit those counts.
fn write_fitted_scans(
    file: &mut Vec<u8>,
    layout: Layout,
    transformer: &mut Transformer,
    pixels: &[u8],
    is_progressive: bool,
) -> Result<()> {
    let strips = pixels.chunks(layout.strip_len());
    let mut blocks: Vec<Block> = memory::zeroed_as(strips.len() * layout.blocks_per_strip())?;
    for (strip, blocks) in strips.zip(blocks.chunks_exact_mut(layout.blocks_per_strip())) {
        transformer.transform(strip, blocks);
    }
    for scan in if is_progressive { Scan::progression(layout) } else { vec![Scan::Whole] } {
        let mut counts = Counts::new();
        scan.code(&blocks, layout, &mut counts)?;
        let tables = counts.fitted_codes();
        write_scan_header(file, layout, scan, &tables)?;
        let mut writer = Writer::new(file, &tables);
        scan.code(&blocks, layout, &mut writer)?;
        writer.finish()?;
    }
    Ok(())
}

fn write_segment(file: &mut Vec<u8>, marker: u8, parts: &[&[u8]]) -> Result<()> {
    let payload = parts.concat();
    let [high, low] = (payload.len() as u16 + 2).to_be_bytes();
    memory::append(file, &[0xff, marker, high, low])?;
    memory::append(file, &payload)
}

fn write_headers(
    file: &mut Vec<u8>,
    layout: Layout,
    steps: &[[u8; 64]; 2],
    encoding: &JpegEncoding,
) -> Result<()> {
    const JFIF: u8 = 0xe0;
    const XMP: u8 = 0xe1;
    const QUANTIZATION_TABLE: u8 = 0xdb;
    const BASELINE_FRAME: u8 = 0xc0;
    const PROGRESSIVE_FRAME: u8 = 0xc2;

    memory::append(file, &[0xff, START_OF_IMAGE])?;
    let density = [encoding.density.0, encoding.density.1].map(u16::to_be_bytes);
    let (version, no_thumbnail) = ([1, 1], [0, 0]);
    let unit = [encoding.density_unit as u8];
    write_segment(file, JFIF, &[b"JFIF\0", &version, &unit, density.as_flattened(), &no_thumbnail])?;
    if !encoding.xmp.is_empty() {
        write_segment(file, XMP, &[XMP_NAMESPACE, encoding.xmp.as_bytes()])?;
    }
    for (number, steps) in (0..).zip(steps).take(layout.channels) {
        write_segment(file, QUANTIZATION_TABLE, &[&[number], &ZIGZAG.map(|at| steps[usize::from(at)])])?;
    }
    let sides = [layout.height, layout.width].map(|side| (side as u16).to_be_bytes());
    // Each component's id, sampling and quantization table.
    let components = [[1, 0x11 * layout.luma_side as u8, 0], [2, 0x11, 1], [3, 0x11, 1]];
    let components = components[..layout.channels].as_flattened();
    let marker = if encoding.progressive { PROGRESSIVE_FRAME } else { BASELINE_FRAME };
    write_segment(file, marker, &[&[8], sides.as_flattened(), &[layout.channels as u8], components])
}

fn write_scan_header(file: &mut Vec<u8>, layout: Layout, scan: Scan, tables: &[Codes]) -> Result<()> {
    const HUFFMAN_TABLE: u8 = 0xc4;

    for (table, codes) in (0u8..).zip(tables).filter(|(_, codes)| !codes.symbols.is_empty()) {
        let class_and_number = (table % 2) << 4 | (table / 2);
        write_segment(file, HUFFMAN_TABLE, &[&[class_and_number], &codes.counts, &codes.symbols])?;
    }
    // Each component's id and Huffman tables.
    let all = &[[1, 0], [2, 0x11], [3, 0x11]][..layout.channels];
    let (components, first, last) = match scan {
        Scan::Whole => (all, 0, 63),
        Scan::Levels => (all, 0, 0),
        Scan::Band { component, first, last } => (&all[component..=component], first, last),
    };
    write_segment(
        file,
        START_OF_SCAN,
        &[&[components.len() as u8], components.as_flattened(), &[first, last, 0]],
    )
}
