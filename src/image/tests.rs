//! What the JavaScript tests cannot reach: the contents of the caller's buffer, and rare JPEG layouts.

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

use super::*;
use crate::error::Code;
use crate::parallel::Threads;

const HEIGHT: usize = 37;
const WIDTH: usize = 53;

fn options(channels: usize) -> Options {
    Options {
        mode: DecodeMode::Image,
        channels,
        auto_orient: false,
        max_pixels: 1 << 20,
        jpeg: JpegOptions::default(),
        extras: Extras::default(),
        threads: Threads::SERIAL,
    }
}

fn decode_over(garbage: u8, file: &[u8], options: &Options) -> Result<Vec<u8>> {
    let plan = probe(file, options)?;
    let mut out = vec![garbage; plan.byte_len()];
    plan.decode_into(&mut out).map(|()| out)
}

fn gradient(channels: usize) -> Vec<u8> {
    let pixel = |at: usize| [at % WIDTH * 2 + 40, at / WIDTH * 3 + 30, 200 - at % WIDTH - at / WIDTH, 60];
    (0..HEIGHT * WIDTH).flat_map(|at| pixel(at).into_iter().take(channels)).map(|level| level as u8).collect()
}

fn jpeg(colours: ColorType, channels: usize, configure: impl FnOnce(&mut Encoder<&mut Vec<u8>>)) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 95);
    encoder.set_chroma_subsampling_method(jpeg_encoder::ChromaSubsamplingMethod::Average);
    configure(&mut encoder);
    encoder.encode(&gradient(channels), WIDTH as u16, HEIGHT as u16, colours).unwrap();
    file
}

/// Every sampling, as one scan, with restart markers, as a scan per component, and progressive.
fn colour_jpegs() -> Vec<(String, Vec<u8>)> {
    let mut files = Vec::new();
    for (across, down) in [(1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (4, 2), (1, 4)] {
        for scans in ["one", "restarts", "separate", "progressive", "progressive restarts"] {
            let file = jpeg(ColorType::Rgb, 3, |encoder| {
                encoder.set_sampling_factor(SamplingFactor::from_factors(across, down).unwrap());
                encoder.set_restart_interval(if scans.ends_with("restarts") { 2 } else { 0 });
                encoder.set_optimized_huffman_tables(scans == "separate");
                encoder.set_progressive(scans.starts_with("progressive"));
            });
            files.push((format!("{across}x{down} {scans}"), file));
        }
    }
    files
}

fn assert_close(actual: &[u8], expected: &[u8], what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let total: usize = actual.iter().zip(expected).map(|(a, b)| usize::from(a.abs_diff(*b))).sum();
    let mean = total as f64 / actual.len() as f64;
    assert!(mean < 2.0, "{what}: off by {mean} on average");
}

#[test]
fn every_jpeg_layout_decodes_to_colour_and_to_grey() {
    let mut grey = vec![0; HEIGHT * WIDTH];
    pixels::convert(&gradient(3), 3, &mut grey, 1);
    let mut blocky = options(3);
    blocky.jpeg.fancy_upscaling = false;
    for (name, file) in colour_jpegs() {
        assert_close(&decode_over(0, &file, &options(3)).unwrap(), &gradient(3), &name);
        assert_close(&decode_over(0, &file, &blocky).unwrap(), &gradient(3), &format!("{name}, blocky"));
        assert_close(&decode_over(0, &file, &options(1)).unwrap(), &grey, &format!("{name}, grey"));
    }
}

#[test]
fn cmyk_is_inverted_only_under_an_adobe_marker() {
    let expected = |inks: fn([u8; 4]) -> [u8; 4]| {
        let mut rgb = vec![0; HEIGHT * WIDTH * 3];
        pixels::map(&gradient(4), &mut rgb, |pixel| pixels::cmyk_to_rgb(inks(pixel)));
        rgb
    };
    for colours in [ColorType::Cmyk, ColorType::CmykAsYcck] {
        let decoded = decode_over(0, &jpeg(colours, 4, |_| {}), &options(0)).unwrap();
        assert_close(&decoded, &expected(|inks| inks), &format!("{colours:?}"));
    }
    let mut unmarked = jpeg(ColorType::Cmyk, 4, |_| {});
    let payload = memchr::memmem::find(&unmarked, b"Adobe").unwrap();
    unmarked[payload - 3] = 0xfe;
    let decoded = decode_over(0, &unmarked, &options(0)).unwrap();
    assert_close(&decoded, &expected(|inks| inks.map(|ink| 255 - ink)), "no marker");
}

#[test]
fn a_jpeg_may_lose_its_end_marker_but_nothing_more() {
    for (name, file) in colour_jpegs().into_iter().filter(|(name, _)| name.starts_with("2x2")) {
        let whole = decode_over(0, &file, &options(3)).unwrap();
        for len in 3..file.len() {
            match decode_over(0, &file[..len], &options(3)) {
                Ok(decoded) => assert!(len >= file.len() - 2 && decoded == whole, "{name} passed at {len}"),
                Err(error) => {
                    assert!(len < file.len() - 2, "{name} failed at {len} of {}: {error}", file.len());
                    assert_eq!(error.message, "Invalid JPEG data: the file is cut off");
                }
            }
        }
    }
}

fn lossless_files() -> Vec<(String, Vec<u8>)> {
    let (width, height) = (WIDTH as u32, HEIGHT as u32);
    let mut webp = Vec::new();
    let webp_encoder = image_webp::WebPEncoder::new(&mut webp);
    webp_encoder.encode(&gradient(4), width, height, image_webp::ColorType::Rgba8).unwrap();
    let mut tiff = std::io::Cursor::new(Vec::new());
    let mut tiff_encoder = ::tiff::encoder::TiffEncoder::new(&mut tiff).unwrap();
    tiff_encoder.write_image::<::tiff::encoder::colortype::RGB8>(width, height, &gradient(3)).unwrap();
    let mut gif = Vec::new();
    let mut gif_encoder = ::gif::Encoder::new(&mut gif, 60, 40, &gradient(3)[..768]).unwrap();
    for dispose in [::gif::DisposalMethod::Previous, ::gif::DisposalMethod::Background] {
        let frame = ::gif::Frame::from_indexed_pixels(WIDTH as u16, HEIGHT as u16, gradient(1), Some(50));
        gif_encoder.write_frame(&::gif::Frame { dispose, ..frame }).unwrap();
    }
    gif_encoder.into_inner().unwrap();
    let png = encode_png(&gradient(3), [HEIGHT, WIDTH, 3], 1).unwrap();
    [("WebP", webp), ("TIFF", tiff.into_inner()), ("GIF", gif), ("PNG", png)]
        .map(|(name, file)| (name.to_owned(), file))
        .into()
}

/// Buffers come from a pool, so a gap would show one user a piece of another's picture.
#[test]
fn a_damaged_file_never_leaves_old_bytes_in_the_buffer() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut decoded = 0;
    for (name, sound) in colour_jpegs().into_iter().chain(lossless_files()) {
        for round in 0..60 {
            let mut file = sound.clone();
            let at = random.usize(3..file.len() - 1);
            match round % 4 {
                0 => file.truncate(at),
                1 => file[at..at + 2].copy_from_slice(&[0xff, random.u8(0xd0..=0xda)]),
                _ => file[at] = random.u8(..),
            }
            let mut options = options(random.choice([0, 1, 3]).unwrap());
            options.jpeg.ratio = random.choice([1, 1, 1, 2, 8]).unwrap();
            options.jpeg.fancy_upscaling = random.u8(..4) > 0;
            options.jpeg.recover_truncated = true;
            if let Ok(over_zeros) = decode_over(0, &file, &options) {
                assert!(over_zeros == decode_over(255, &file, &options).unwrap(), "{name}, round {round}");
                decoded += 1;
            }
        }
    }
    assert!(decoded > 500, "only {decoded} damaged files decoded");
}

#[test]
fn a_codec_panic_is_a_corrupt_image() {
    let outcome: Result<()> = contain_panic(Format::Tiff, || panic!("index out of bounds"));
    assert_eq!(outcome.unwrap_err().code, Code::ImageCorrupt);
}

#[test]
fn a_buffer_of_the_wrong_size_is_refused() {
    let file = encode_png(&gradient(3), [HEIGHT, WIDTH, 3], 1).unwrap();
    assert_eq!(probe(&file, &options(0)).unwrap().decode_into(&mut [0; 3]).unwrap_err().code, Code::Shape);
}

#[test]
fn memory_that_cannot_be_had_is_an_error() {
    let too_much = isize::MAX as usize / 2;
    assert_eq!(memory::zeroed(too_much).unwrap_err().code, Code::OutOfMemory);
    assert_eq!(memory::check_available(too_much).unwrap_err().code, Code::OutOfMemory);
}
