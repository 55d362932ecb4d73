//! Decoding, resizing, and choosing boxes.

use super::prelude::*;
use crate::image::{self, DecodeMode, JpegOptions};
use crate::kernels::math::Binary;
use crate::model::common::movement::int_tensor;
use crate::ops::cast::{cast, float};
use crate::ops::elementwise::with_scalar;
use crate::ops::nms::Suppression;
use crate::ops::pad::pad;
use crate::ops::resample::{Filter, Interpolation, cubic, resample, triangle};
use crate::ops::resize::{Resize, crop_and_resize, image_dims};
use crate::ops::warp::{Border, transform};

pub const OPS: &[TableLine] = &[
    ("DecodeImage", |s| {
        let expands = s.flag("expand_animations", true);
        decode(s, if expands { DecodeMode::Image } else { DecodeMode::FirstFrame })
    }),
    ("DecodeJpeg DecodePng", |s| decode(s, DecodeMode::Still)),
    ("DecodeGif", |s| decode(s, DecodeMode::Gif)),
    ("DecodeBmp", |s| decode(s, DecodeMode::Bmp)),
    ("EncodePng", |s| {
        let compression = s.int("compression", -1).clamp(-1, 9) as i32;
        let encode = move |cx: &dyn Context, c: &mut Call| {
            let x = cast(cx, &c.tensor(0)?, DType::U8)?;
            c.strings.tensor(
                cx,
                &[],
                [image::encode_png(cx.read(&x)?.of(), x.dims("the image")?, compression)?],
            )
        };
        s.require(s.input(0) != Some(DType::U16), || "uint16".into());
        op(encode).typed([DType::String])
    }),
    ("ResizeBilinear", |s| resize(resize_rule(s)).typed([DType::F32])),
    ("ResizeNearestNeighbor", |s| {
        resize(Resize { interpolate: false, ..resize_rule(s) }).typed([s.input(0)])
    }),
    ("ResizeBilinearGrad", |s| {
        let rule = resize_rule(s);
        op(move |cx, c| rule.gradient(cx, &c.tensor(1)?, &c.tensor(0)?)).typed([s.input(1)])
    }),
    ("ResizeBicubic", bicubic),
    ("ResizeArea", area),
    ("ScaleAndTranslate", scale_and_translate),
    ("CropAndResize", |s| {
        let (interpolate, outside) = (
            s.choice("method", &[("bilinear", true), ("nearest", false)]),
            s.real("extrapolation_value", 0.0),
        );
        let crop = move |cx: &dyn Context, c: &mut Call| {
            crop_and_resize(
                cx,
                [&c.tensor(0)?, &c.tensor(1)?, &c.tensor(2)?],
                exactly(&c.sizes(3)?)?,
                interpolate,
                outside,
            )
        };
        op(crop).typed([DType::F32])
    }),
    ("ImageProjectiveTransformV2 ImageProjectiveTransformV3", |s| {
        use Border::{Constant, Nearest, Reflect, Wrap};
        let interpolate = s.choice("interpolation", &[("NEAREST", false), ("BILINEAR", true)]);
        let border = s.choice(
            "fill_mode",
            &[("CONSTANT", Constant), ("REFLECT", Reflect), ("WRAP", Wrap), ("NEAREST", Nearest)],
        );
        op(move |cx, c| {
            let fill = c.optional(3, Call::real)?.unwrap_or(0.0);
            transform(cx, [&c.tensor(0)?, &c.tensor(1)?], exactly(&c.sizes(2)?)?, interpolate, border, fill)
        })
    }),
    ("NonMaxSuppressionV2 NonMaxSuppressionV3", |s| suppress(s, Chosen::Indices)),
    ("NonMaxSuppressionV4", |s| suppress(s, Chosen::WithCount)),
    ("NonMaxSuppressionV5", |s| suppress(s, Chosen::WithScoresAndCount)),
    ("CombinedNonMaxSuppression", |s| {
        let flags = [s.flag("pad_per_class", false), s.flag("clip_boxes", true)];
        op(move |cx, c| suppress_classes(cx, c, flags)).typed([
            DType::F32,
            DType::F32,
            DType::F32,
            DType::I32,
        ])
    }),
];

fn decode(s: &Site, mode: DecodeMode) -> Lowered {
    s.ignore(&["expand_animations"]);
    let (channels, dtype) = (s.size("channels", 0), type_attribute(s, "dtype", Some(DType::U8)));
    s.require(matches!(dtype, Some(DType::U8 | DType::U16 | DType::F32)), || "its dtype".into());
    let jpeg = JpegOptions {
        ratio: s.size("ratio", 1),
        fancy_upscaling: s.flag("fancy_upscaling", true),
        recover_truncated: s.flag("try_recover_truncated", false),
        acceptable_fraction: s.real("acceptable_fraction", 1.0),
    };
    let lowered = op(move |cx, c| {
        let threads = cx.device().cpu.threads.clone();
        let (file, options) = (
            c.text(0)?,
            image::Options {
                mode,
                channels,
                auto_orient: false,
                max_pixels: c.max_image_pixels,
                jpeg,
                extras: image::Extras::default(),
                threads,
            },
        );
        let plan = image::probe(&file, &options)?;
        let shape = plan.shape();
        if dtype != Some(DType::U8)
            && let Some(samples) = image::decode_deep_png(&file, &options)?
        {
            let samples = cx.constant(&shape, DType::U16, &samples)?;
            return if dtype == Some(DType::U16) {
                Ok(samples)
            } else {
                with_scalar(cx, Binary::Mul, &float(cx, &samples)?, 1.0 / 65535.0)
            };
        }
        let pixels = cx.build(&shape, DType::U8, |out| plan.decode_into(out))?;
        match dtype {
            Some(DType::U8) => Ok(pixels),
            // TensorFlow repeats a PNG's byte, and shifts any other's.
            Some(DType::U16) if image::Format::of(&file)? == image::Format::Png => {
                with_scalar(cx, Binary::Mul, &pixels, 257.0)
            }
            Some(DType::U16) => with_scalar(cx, Binary::Mul, &pixels, 256.0),
            _ => with_scalar(cx, Binary::Mul, &pixels, 1.0 / 255.0),
        }
    });
    lowered.typed([dtype])
}

fn resize(rule: Resize) -> Lowered {
    op(move |cx, c| rule.apply(cx, &c.tensor(0)?, exactly(&c.sizes(1)?)?))
}

fn resize_rule(s: &Site) -> Resize {
    Resize {
        interpolate: true,
        align_corners: s.flag("align_corners", false),
        half_pixel_centers: s.flag("half_pixel_centers", false),
    }
}

/// Resizes the height and then the width. `along` gets the images, the axis, and its old and new size.
fn separable(
    along: impl Fn(&Call, &Tensor, usize, [usize; 2]) -> Result<Tensor> + Send + Sync + 'static,
) -> Lowered {
    let resize = move |_: &dyn Context, c: &mut Call| {
        let (x, size) = (c.tensor(0)?, exactly::<2>(&c.sizes(1)?)?);
        let dims = image_dims(&x)?;
        [1, 2].into_iter().try_fold(x, |x, axis| along(c, &x, axis, [dims[axis], size[axis - 1]]))
    };
    op(resize).typed([DType::F32])
}

fn bicubic(s: &Site) -> Lowered {
    /// TensorFlow looks the weights up in a table with this many steps between two pixels.
    const STEPS: f32 = 1024.0;
    let rule = resize_rule(s);
    let (slope, shift) = if rule.half_pixel_centers { (-0.5, 0.5) } else { (-0.75, 0.0) };
    separable(move |c, x, axis, [input, output]| {
        let locate = &|index: usize| {
            let at = (index as f32 + shift) * rule.scale(input, output) - shift;
            at.floor() + ((at - at.floor()) * STEPS).round_ties_even() / STEPS
        };
        let kernel = &|distance| cubic(slope, distance);
        Interpolation { locate, kernel, radius: 2.0, stretch: 1.0, exclude_outside: rule.half_pixel_centers }
            .apply(c.cx, x, axis, output)
    })
}

fn area(s: &Site) -> Lowered {
    let rule = resize_rule(s);
    separable(move |c, x, axis, [input, output]| {
        let scale = rule.scale(input, output);
        let weigh = &|index: usize, weights: &mut [f32]| {
            let (start, end) = (index as f32 * scale, (index + 1) as f32 * scale);
            for (pixel, weight) in (start as i64..).zip(weights) {
                *weight = (end.min(pixel as f32 + 1.0) - start.max(pixel as f32)).max(0.0) / scale;
            }
            start as i64
        };
        resample(c.cx, x, axis, output, Filter { width: (scale.ceil() as usize).min(input) + 1, weigh })
    })
}

fn scale_and_translate(s: &Site) -> Lowered {
    fn lanczos<const RADIUS: u8>(distance: f32) -> f32 {
        let (x, radius) = (distance.abs() * std::f32::consts::PI, f32::from(RADIUS));
        match distance.abs() {
            ..=1e-3 => 1.0,
            near if near <= radius => radius * x.sin() * (x / radius).sin() / (x * x),
            _ => 0.0,
        }
    }
    type Kernel = fn(f32) -> f32;
    let kernels: [(_, (Kernel, _)); 5] = [
        ("lanczos3", (lanczos::<3>, 3.0)),
        ("lanczos1", (lanczos::<1>, 1.0)),
        ("lanczos5", (lanczos::<5>, 5.0)),
        ("triangle", (triangle, 1.0)),
        ("keyscubic", (|distance| cubic(-0.5, distance), 2.0)),
    ];
    let ((kernel, radius), antialias) = (s.choice("kernel_type", &kernels), s.flag("antialias", true));
    separable(move |c, x, axis, [input, output]| {
        let (scales, shifts) = (c.reals(2)?, c.reals(3)?);
        ensure!(
            [scales.len(), shifts.len()] == [2; 2],
            Shape,
            "the scale and the translation must be two numbers each"
        );
        let (step, shift) = (1.0 / scales[axis - 1] as f32, shifts[axis - 1] as f32);
        // A centre outside the image gives zero, as one far from it does.
        let locate = &|index: usize| match (index as f32 + 0.5 - shift) * step {
            centre if (0.0..=input as f32).contains(&centre) => centre - 0.5,
            _ => f32::MIN,
        };
        let stretch = if antialias { step.max(1.0) } else { 1.0 };
        Interpolation { locate, kernel: &kernel, radius, stretch, exclude_outside: true }
            .apply(c.cx, x, axis, output)
    })
}

/// What a suppression gives of the boxes that remain.
#[derive(PartialEq)]
enum Chosen {
    Indices,
    WithCount,
    WithScoresAndCount,
}

fn suppress(s: &Site, outputs: Chosen) -> Lowered {
    let (pads, has_scores) = (s.flag("pad_to_max_output_size", false), outputs == Chosen::WithScoresAndCount);
    let lowered = op(move |cx, c| {
        let (max_boxes, min_score) = (c.size(2)?, c.optional(4, Call::real)?.unwrap_or(f64::NEG_INFINITY));
        let rule = Suppression {
            max_boxes,
            max_overlap: c.real(3)?,
            min_score,
            sigma: c.optional(5, Call::real)?.unwrap_or(0.0),
        };
        let chosen = rule.apply(cx, &c.tensor(0)?, &c.tensor(1)?)?;
        let (count, kept) = (chosen[0].len(), &chosen[..1 + usize::from(has_scores)]);
        let padded = kept.iter().map(|x| pad(cx, x, &[[0, if pads { max_boxes - count } else { 0 }]], 0.0));
        padded.chain([int_tensor(cx, &[], [count])]).collect::<Result<Vec<_>>>()
    });
    let int = Some(DType::I32);
    lowered.typed(match outputs {
        Chosen::Indices => vec![int],
        Chosen::WithCount => vec![int, int],
        Chosen::WithScoresAndCount => vec![int, s.input(1), int],
    })
}

/// The best boxes of each image over all classes: their corners, scores and classes, padded, and their count.
fn suppress_classes(cx: &dyn Context, c: &Call, [pads_per_class, clips]: [bool; 2]) -> Result<[Tensor; 4]> {
    let (boxes, scores) = (float(cx, &c.tensor(0)?)?, float(cx, &c.tensor(1)?)?);
    let [batch, count, classes] = scores.dims("the scores")?;
    let [_, _, kinds, _] = boxes.dims("the boxes")?;
    let fits = boxes.shape() == [batch, count, kinds, 4] && (kinds == 1 || kinds == classes);
    ensure!(
        fits,
        Shape,
        "boxes of shape {:?} do not suit scores of shape {:?}",
        boxes.shape(),
        scores.shape()
    );
    let rule =
        Suppression { max_boxes: c.size(2)?, max_overlap: c.real(4)?, min_score: c.real(5)?, sigma: 0.0 };
    let room = c.size(3)?.min(if pads_per_class { rule.max_boxes * classes } else { usize::MAX });
    let (boxes, scores) = (cx.read(&boxes)?.of::<[f32; 4]>(), cx.read(&scores)?.of::<f32>());
    let mut valid = cx.allocate(DType::I32, batch)?;
    // Each row is four corners, a score and a class.
    let rows = cx.build(&[batch, room, 6], DType::F32, |out: &mut [[f32; 6]]| {
        out.fill([0.0; 6]);
        for (image, valid) in valid.of_mut::<i32>().iter_mut().enumerate() {
            let mut found = Vec::new();
            for class in (0..classes).take_while(|_| count > 0) {
                let members = || image * count..(image + 1) * count;
                let corners: Vec<_> = members().map(|at| boxes[at * kinds + class % kinds]).collect();
                let (chosen, scores) = rule
                    .choose(&corners, &members().map(|at| scores[at * classes + class]).collect::<Vec<_>>());
                found.extend(chosen.into_iter().zip(scores).map(|(at, score)| {
                    let [a, b, c, d] = corners[at as usize]
                        .map(|corner| if clips { corner.clamp(0.0, 1.0) } else { corner });
                    [a, b, c, d, score, class as f32]
                }));
            }
            found.sort_by(|a, b| b[4].total_cmp(&a[4]));
            found.truncate(room);
            out[image * room..][..found.len()].copy_from_slice(&found);
            *valid = found.len() as i32;
        }
        Ok(())
    })?;
    let columns = |first, width| crate::ops::view::slice(cx, &rows, &[0, 0, first], &[batch, room, width]);
    let column = |at| columns(at, 1)?.reshape(&[batch, room]);
    Ok([columns(0, 4)?, column(4)?, column(5)?, cx.constant(&[batch], DType::I32, valid.of::<i32>())?])
}
