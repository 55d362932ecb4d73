//! A file whose last two bytes choose the options. What decodes is encoded again.

#![no_main]

use tenon::error::{Code, Result};
use tenon::image::{self, DensityUnit, DecodeMode, JpegEncoding, JpegOptions, Options};

libfuzzer_sys::fuzz_target!(
    // libFuzzer's hook would abort at a codec's panic, which Tenon reports as a corrupt file.
    init: drop(std::panic::take_hook()),
    |input: &[u8]| {
        if let Some((file, &choices)) = input.split_last_chunk()
            && let Err(error) = round_trip(file, u16::from_le_bytes(choices).into())
        {
            assert_ne!(error.code, Code::Internal, "{error}");
        }
    }
);

fn round_trip(file: &[u8], choices: usize) -> Result<()> {
    let flag = |bit: usize| choices >> bit & 1 == 1;
    let options = Options {
        mode: [DecodeMode::Image, DecodeMode::FirstFrame, DecodeMode::Gif, DecodeMode::Still][choices & 3],
        channels: [0, 1, 3, 4][choices >> 2 & 3],
        auto_orient: flag(4),
        threads: tenon::parallel::Threads::new(1 + usize::from(!flag(15))),
        max_pixels: 1 << 16,
        extras: image::Extras {
            min_side: flag(11).then_some(8),
            frames: flag(12).then_some(3),
            background: flag(13).then_some([255; 3]),
            ..Default::default()
        },
        jpeg: JpegOptions {
            ratio: 1 << (choices >> 5 & 3),
            fancy_upscaling: !flag(7),
            recover_truncated: flag(8),
            acceptable_fraction: if flag(9) { 0.3 } else { 1.0 },
        },
    };
    let decode_over = |garbage: u8| {
        let plan = image::probe(file, &options)?;
        let (shape, mut pixels) = (plan.shape(), vec![garbage; plan.byte_len()]);
        plan.decode_into(&mut pixels).map(|()| (shape, pixels))
    };
    let (shape, pixels) = decode_over(0)?;
    assert!(pixels == decode_over(0xff)?.1, "the buffer's earlier contents show through");

    let &[height, width, channels] = &shape[..] else { return Ok(()) };
    if flag(10) {
        return image::encode_png(&pixels, [height, width, channels], 1).map(drop);
    }
    let encoding = JpegEncoding {
        quality: if flag(11) { 0 } else { 100 },
        progressive: flag(12),
        optimize_size: flag(13),
        chroma_downsampling: flag(14),
        density_unit: DensityUnit::Inch,
        density: (300, 300),
        xmp: String::new(),
    };
    image::encode_jpeg(&pixels, [height, width, channels], &encoding).map(drop)
}
