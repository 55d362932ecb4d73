//! Colour spaces and adjustments, on images whose last axis is red, green and blue.

use super::prelude::*;
use crate::kernels::math::Binary;
use crate::model::common::math::{axes_of, combine, reduce};
use crate::ops::cast::float;
use crate::ops::reduce::Reduction;

type Pixel = [f32; 3];

pub const OPS: &[TableLine] = &[
    ("RGBToHSV", |_| op(|_, c| recolour(c, to_hsv))),
    ("HSVToRGB", |_| op(|_, c| recolour(c, to_rgb))),
    ("AdjustHue", |_| in_hsv(|[hue, saturation, value], by| [hue + by, saturation, value])),
    ("AdjustSaturation", |_| {
        in_hsv(|[hue, saturation, value], by| [hue, (saturation * by).clamp(0.0, 1.0), value])
    }),
    ("AdjustContrastv2", |_| {
        op(|cx, c| {
            let x = c.view(0)?;
            let mean = reduce(cx, Reduction::Mean, x, &axes_of(x, &[-3, -2])?, true)?;
            combine(
                cx,
                Binary::Add,
                &combine(cx, Binary::Mul, &combine(cx, Binary::Sub, x, &mean)?, c.view(1)?)?,
                &mean,
            )
        })
    }),
];

fn in_hsv(adjust: fn(Pixel, f32) -> Pixel) -> Lowered {
    op(move |_, c| {
        let by = c.real(1)? as f32;
        recolour(c, |pixel| to_rgb(adjust(to_hsv(pixel), by)))
    })
}

fn recolour(c: &Call, convert: impl Fn(Pixel) -> Pixel) -> Result<Tensor> {
    let x = float(c.cx, &c.tensor(0)?)?;
    ensure!(x.shape().last() == Some(&3), Shape, "shape {:?} does not have three channels", x.shape());
    let pixels = c.cx.read(&x)?.of::<Pixel>();
    c.cx.build(x.shape(), DType::F32, |out: &mut [Pixel]| {
        out.iter_mut().zip(pixels).for_each(|(out, &pixel)| *out = convert(pixel));
        Ok(())
    })
}

fn to_hsv([red, green, blue]: Pixel) -> Pixel {
    let value = red.max(green).max(blue);
    let range = value - red.min(green).min(blue);
    let sector = match value {
        _ if range <= 0.0 => 0.0,
        _ if value == red => (green - blue) / range,
        _ if value == green => (blue - red) / range + 2.0,
        _ => (red - green) / range + 4.0,
    };
    [(sector / 6.0).rem_euclid(1.0), if value > 0.0 { range / value } else { 0.0 }, value]
}

fn to_rgb([hue, saturation, value]: Pixel) -> Pixel {
    [5.0, 3.0, 1.0].map(|offset| {
        let sector = (offset + 6.0 * hue).rem_euclid(6.0);
        value * (1.0 - saturation * sector.min(4.0 - sector).clamp(0.0, 1.0))
    })
}
