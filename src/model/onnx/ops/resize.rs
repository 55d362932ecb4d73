//! Resizing, in all the conventions that exporters have asked for.

use super::movement::chosen_axes;
use super::prelude::*;
use crate::model::call::size;
use crate::model::common::movement::rearrange;
use crate::model::view::{align, channels_last};
use crate::ops::compare::select;
use crate::ops::elementwise::clamp;
use crate::ops::resample::{Interpolation, cubic, triangle};
use crate::ops::resize::sample;

pub const OPS: &[TableLine] = &[
    ("Resize", |s| resize(s, if s.opset < 11 { Rules::Old } else { Rules::New })),
    ("Upsample", |s| resize(s, Rules::Old)),
];

/// Opset 11 changed the inputs, the coordinates and the rounding.
#[derive(PartialEq)]
enum Rules {
    Old,
    New,
}

fn resize(s: &Site, rules: Rules) -> Lowered {
    let resize = Resize::of(s, rules);
    op(move |cx, c| resize.apply(cx, c.view(0)?, &resize.stretches(c)?))
}

/// What becomes of one axis.
#[derive(Clone, Copy)]
struct Stretch {
    input: usize,
    output: usize,
    scale: f32,
    /// From 0 to 1.
    region: [f32; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    Symmetric,
    Pytorch,
    AlignCorners,
    Asymmetric,
    Centres,
    Crop,
}

impl Coordinates {
    /// Where an output position is in the input.
    fn locate(self, Stretch { input, output, scale, region: [from, to] }: Stretch, index: usize) -> f32 {
        let (at, input, output) = (index as f32, input as f32, output as f32);
        match self {
            Self::Pytorch | Self::AlignCorners if output == 1.0 => 0.0,
            Self::HalfPixel | Self::Pytorch => (at + 0.5) / scale - 0.5,
            Self::Symmetric => (input - output / scale) / 2.0 + (at + 0.5) / scale - 0.5,
            Self::AlignCorners => at * (input - 1.0) / (output - 1.0),
            Self::Asymmetric => at / scale,
            Self::Centres => (at + 0.5) / scale,
            Self::Crop if output == 1.0 => 0.5 * (from + to) * (input - 1.0),
            Self::Crop => from * (input - 1.0) + at * (to - from) * (input - 1.0) / (output - 1.0),
        }
    }
}

/// Picks a pixel for a coordinate, given the scale.
type Rounding = fn(f32, f32) -> f32;

/// Halfway between two pixels, but for the rounding of the scale.
fn is_tie(at: f32) -> bool {
    (at - at.floor() - 0.5).abs() <= 1e-6
}

/// Picks one of two scales.
type Choice = fn(f32, f32) -> f32;

#[derive(Clone, Copy)]
enum Mode {
    Nearest(Rounding),
    Linear,
    Cubic(f32),
}

struct Resize {
    mode: Mode,
    coordinates: Coordinates,
    antialias: bool,
    exclude_outside: bool,
    outside: f32,
    axes: Option<Vec<i64>>,
    /// Chooses the one scale that keeps the aspect ratio.
    common_scale: Option<Choice>,
    scales: Option<Vec<f32>>,
    is_old: bool,
}

impl Resize {
    fn of(s: &Site, rules: Rules) -> Self {
        use Coordinates::*;
        let is_old = rules == Rules::Old;
        let roundings: [(_, Rounding); 4] = [
            ("round_prefer_floor", |at, _| if is_tie(at) { at.floor() } else { at.round() }),
            ("round_prefer_ceil", |at, _| if is_tie(at) { at.ceil() } else { at.round() }),
            ("floor", |at, _| at.floor()),
            ("ceil", |at, _| at.ceil()),
        ];
        let old_rounding: Rounding = |at, scale| if scale < 1.0 { at.ceil() } else { at.floor() };
        let nearest = Mode::Nearest(if is_old { old_rounding } else { s.choice("nearest_mode", &roundings) });
        let cubic = Mode::Cubic(s.real("cubic_coeff_a", -0.75) as f32);
        let conventions = [
            ("half_pixel", HalfPixel),
            ("half_pixel_symmetric", Symmetric),
            ("pytorch_half_pixel", Pytorch),
            ("align_corners", AlignCorners),
            ("asymmetric", Asymmetric),
            ("tf_half_pixel_for_nn", Centres),
            ("tf_crop_and_resize", Crop),
        ];
        let policies: [(_, Option<Choice>); 3] =
            [("stretch", None), ("not_larger", Some(f32::min)), ("not_smaller", Some(f32::max))];
        Self {
            mode: s.choice(
                "mode",
                &[
                    ("nearest", nearest),
                    ("linear", Mode::Linear),
                    ("bilinear", Mode::Linear),
                    ("cubic", cubic),
                ],
            ),
            coordinates: if is_old {
                Asymmetric
            } else {
                s.choice("coordinate_transformation_mode", &conventions)
            },
            antialias: s.flag("antialias", false),
            exclude_outside: s.flag("exclude_outside", false),
            outside: s.real("extrapolation_value", 0.0) as f32,
            axes: s.ints("axes"),
            common_scale: s.choice("keep_aspect_ratio_policy", &policies),
            scales: s.reals("scales"),
            is_old,
        }
    }

    fn stretches(&self, c: &Call) -> Result<Vec<Stretch>> {
        let (shape, axes) = (c.view(0)?.shape(), chosen_axes(c.view(0)?, self.axes.as_deref())?);
        let floats = |index: usize| {
            c.optional(index, |c, index| c.values::<f32>(index, DType::F32)).map(Option::unwrap_or_default)
        };
        let scales = self.scales.clone().map_or_else(|| floats(if self.is_old { 1 } else { 2 }), Ok)?;
        let sizes = c.optional(3, Call::sizes)?.unwrap_or_default();
        let region = if self.coordinates == Coordinates::Crop {
            floats(1)?
        } else {
            [0.0, 1.0].map(|end| vec![end; axes.len()]).concat()
        };
        let fits = scales.len() + sizes.len() == axes.len()
            && (scales.is_empty() || sizes.is_empty())
            && region.len() == 2 * axes.len();
        ensure!(
            fits,
            Shape,
            "the scales {scales:?}, sizes {sizes:?} and region {region:?} do not suit shape {shape:?}"
        );
        let ratio = |at: usize| sizes[at] as f32 / shape[axes[at]] as f32;
        let common = self.common_scale.and_then(|choose| (0..sizes.len()).map(ratio).reduce(choose));
        let mut stretches: Vec<_> = shape
            .iter()
            .map(|&len| Stretch { input: len, output: len, scale: 1.0, region: [0.0, 1.0] })
            .collect();
        for (at, &axis) in axes.iter().enumerate() {
            let input = shape[axis];
            let (output, scale) = match (scales.get(at), common) {
                (Some(&scale), _) => (size((input as f32 * scale) as i64)?, scale),
                (None, Some(scale)) => (size((input as f32 * scale).round() as i64)?, scale),
                (None, None) => (sizes[at], if input == sizes[at] { 1.0 } else { ratio(at) }),
            };
            ensure!(
                scale > 0.0 && scale.is_finite(),
                InvalidArgument,
                "axis {axis} of shape {shape:?} cannot be scaled by {scale}"
            );
            stretches[axis] = Stretch { input, output, scale, region: [region[at], region[axes.len() + at]] };
        }
        Ok(stretches)
    }

    fn apply(&self, cx: &dyn Context, x: &View, stretches: &[Stretch]) -> Result<View> {
        let changes = |stretch: &Stretch| stretch.scale != 1.0 || stretch.region != [0.0, 1.0];
        let (mode, coordinates) = (self.mode, self.coordinates);
        let locate = move |stretch: Stretch, index: usize| match mode {
            Mode::Nearest(round) => round(coordinates.locate(stretch, index), stretch.scale),
            _ => coordinates.locate(stretch, index),
        };
        let is_simple =
            !matches!(mode, Mode::Cubic(_)) && !self.antialias && coordinates != Coordinates::Crop;
        if let (&[batch, channels, rows, columns], true, DType::F32) = (stretches, is_simple, x.dtype())
            && !changes(&batch)
            && !changes(&channels)
        {
            let find = |axis: usize, index: usize| locate([rows, columns][axis], index);
            return x.map_in(cx, &channels_last(4), |x| {
                sample(cx, x, [rows.output, columns.output], matches!(mode, Mode::Linear), find)
            });
        }
        let mut result = x.clone();
        // onnxruntime rounds and clips integers after each axis, from the last, except in plain linear resizes.
        let is_rounded = x.dtype().is_integer() && (self.antialias || matches!(mode, Mode::Cubic(_)));
        let [lowest, highest] = if is_rounded { x.dtype().integer_range() } else { [0.0; 2] };
        let settle = |x: Tensor| {
            if is_rounded { clamp(cx, &unary(cx, Unary::Round, &x)?, lowest, highest) } else { Ok(x) }
        };
        for (axis, &stretch) in stretches.iter().enumerate().rev().filter(|(_, stretch)| changes(stretch)) {
            let (locate, exclude_outside) = (&|index| locate(stretch, index), self.exclude_outside);
            let filter = |kernel: &dyn Fn(f32) -> f32, radius: f32| {
                let width = if self.antialias { stretch.scale.recip().max(1.0) } else { 1.0 };
                let filter = Interpolation { locate, kernel, radius, stretch: width, exclude_outside };
                result.map(|stored| {
                    settle(filter.apply(cx, stored, result.stored_axis(axis), stretch.output)?)
                })
            };
            result = match mode {
                Mode::Nearest(_) => rearrange(cx, &result, axis, stretch.output, |at| {
                    (locate(at) as usize).min(stretch.input - 1)
                })?,
                Mode::Linear => filter(&triangle, 1.0)?,
                Mode::Cubic(slope) => filter(&|distance| cubic(slope, distance), 2.0)?,
            };
        }
        let cropped = stretches
            .iter()
            .enumerate()
            .filter(|(_, stretch)| coordinates == Coordinates::Crop && changes(stretch));
        cropped
            .into_iter()
            .try_fold(result, |result, (axis, &stretch)| self.blank_outside(cx, &result, axis, stretch))
    }

    fn blank_outside(&self, cx: &dyn Context, x: &View, axis: usize, stretch: Stretch) -> Result<View> {
        let is_inside = cx.build(&[stretch.output], DType::Bool, |out: &mut [u8]| {
            let inside = 0.0..=stretch.input as f32 - 1.0;
            out.iter_mut()
                .enumerate()
                .for_each(|(at, out)| *out = inside.contains(&self.coordinates.locate(stretch, at)).into());
            Ok(())
        })?;
        let (operands, order) = align(cx, &[&along(&is_inside, axis, x.rank())?, x])?;
        Ok(View::new(
            select(cx, &operands[0], &operands[1], &cast(cx, &cx.scalar(self.outside)?, x.dtype())?)?,
            &order,
        ))
    }
}
