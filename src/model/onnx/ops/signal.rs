//! Fourier transforms and their windows. A signal's last axis is a real part, or a real and an imaginary one.

use std::f64::consts::TAU;

use super::prelude::*;
use crate::model::common::movement::{narrow, pad, rearrange};
use crate::model::view::axis_last;
use crate::ops::complex::{complex, imaginary, real};
use crate::ops::concat::stack;
use crate::ops::fourier::fourier;
use crate::ops::view::frames;

pub const OPS: &[TableLine] = &[
    ("DFT", dft),
    ("STFT", stft),
    ("HannWindow", |s| cosine_window(s, [0.5, 0.5, 0.0])),
    ("HammingWindow", |s| cosine_window(s, [25.0 / 46.0, 21.0 / 46.0, 0.0])),
    ("BlackmanWindow", |s| cosine_window(s, [0.42, 0.5, 0.08])),
    ("MelWeightMatrix", |s| op(|_, c| mel_weights(c)).typed([output_type(s)])),
];

fn output_type(s: &Site) -> DType {
    type_attribute(s, "output_datatype").unwrap_or(DType::F32)
}

/// The real part and any imaginary one, without the last axis.
fn parts(cx: &dyn Context, signal: &View) -> Result<Vec<View>> {
    let (shape, last) = (signal.shape(), signal.axis(-1)?);
    ensure!((1..=2).contains(&shape[last]), Shape, "shape {shape:?} is neither real nor complex");
    (0..shape[last]).map(|part| narrow(cx, signal, last, part, 1)?.squeezed(&[last])).collect()
}

/// Transforms along the last axis, and gives the first `kept` of the real and the imaginary results.
fn transform(cx: &dyn Context, parts: &[Tensor], is_inverse: bool, kept: usize) -> Result<Vec<Tensor>> {
    let signal = match parts {
        [real, imaginary] => complex(cx, real, imaginary)?,
        _ => float(cx, &parts[0])?,
    };
    let spectrum = View::from(fourier(cx, &signal, is_inverse)?);
    let spectrum = narrow(cx, &spectrum, spectrum.axis(-1)?, 0, kept)?.plain(cx)?;
    Ok(vec![real(cx, &spectrum)?, imaginary(cx, &spectrum)?])
}

/// Cut or padded to `len` along an axis.
fn resized(cx: &dyn Context, x: &View, axis: usize, len: usize) -> Result<View> {
    let (given, mut amounts) = (x.shape()[axis], vec![[0, 0]; x.rank()]);
    amounts[axis][1] = len.saturating_sub(given);
    pad(cx, &narrow(cx, x, axis, 0, len.min(given))?, &amounts, None)
}

/// One part of the spectrum of a real signal, from its first half. The second half mirrors that, times `sign`.
fn mirrored(cx: &dyn Context, half: &View, axis: usize, len: usize, sign: f32) -> Result<Tensor> {
    let whole = rearrange(cx, &resized(cx, half, axis, len / 2 + 1)?, axis, len, |at| at.min(len - at))?;
    let signs = cx.build(&[len], DType::F32, |signs: &mut [f32]| {
        signs.fill(sign);
        signs[..=len / 2].fill(1.0);
        Ok(())
    })?;
    binary(cx, Binary::Mul, &whole.in_order(cx, &axis_last(half.rank(), axis))?, &signs)
}

fn dft(s: &Site) -> Lowered {
    let (is_inverse, is_one_sided) = (s.flag("inverse", false), s.flag("onesided", false));
    let default_axis = if s.opset < 20 { s.int("axis", 1) } else { -2 };
    op(move |cx, c| {
        let (signal, is_to_real) = (c.view(0)?, is_inverse && is_one_sided);
        let axis = signal.axis(c.optional(2, Call::int)?.unwrap_or(default_axis))?;
        let (rank, given) = (signal.rank() - 1, signal.shape()[axis]);
        ensure!(axis < rank, InvalidArgument, "the last axis holds the parts of a number, and is no signal");
        let len = c.optional(1, Call::size)?.unwrap_or(if is_to_real {
            2 * given.saturating_sub(1)
        } else {
            given
        });
        ensure!(len > 0, InvalidArgument, "a transform cannot have a length of 0");

        let mut order = axis_last(rank, axis);
        let prepare = |(part, sign): (&View, f32)| match is_to_real {
            true => mirrored(cx, part, axis, len, sign),
            false => resized(cx, part, axis, len)?.in_order(cx, &order),
        };
        let parts = parts(cx, signal)?.iter().zip([1.0, -1.0]).map(prepare).collect::<Result<Vec<_>>>()?;
        let kept = if is_one_sided && !is_inverse { len / 2 + 1 } else { len };
        let results = transform(cx, &parts, is_inverse, kept)?;
        order.push(rank);
        Ok(View::new(stack(cx, &results[..if is_to_real { 1 } else { 2 }], rank)?, &order))
    })
}

fn stft(s: &Site) -> Lowered {
    let is_one_sided = s.flag("onesided", true);
    op(move |cx, c| {
        let (signal, hop, window) = (c.view(0)?, c.size(1)?, c.optional(2, Call::tensor)?);
        let Some(len) = c.optional(3, Call::size)?.or(window.as_ref().map(Tensor::len)) else {
            bail!(InvalidArgument, "there is neither a window nor a frame length");
        };
        let framed = |part: &View| {
            let frames = frames(cx, &part.plain(cx)?.reshape(&exactly::<2>(&part.shape())?)?, len, hop)?;
            let Some(window) = &window else { return Ok(frames) };
            binary(cx, Binary::Mul, &frames, &window.reshape(&[len])?)
        };
        // PyTorch leaves out the last axis of a real signal.
        let parts = if signal.rank() == 2 { vec![signal.clone()] } else { parts(cx, signal)? };
        let parts = parts.iter().map(framed).collect::<Result<Vec<_>>>()?;
        stack(cx, &transform(cx, &parts, false, if is_one_sided { len / 2 + 1 } else { len })?, 3)
    })
}

fn cosine_window(s: &Site, [level, first, second]: [f64; 3]) -> Lowered {
    let is_periodic = s.flag("periodic", true);
    let lowered = op(move |cx, c| {
        let len = c.size(0)?;
        let step = TAU / (len as f64 - f64::from(!is_periodic));
        cx.build(&[len], DType::F64, |out: &mut [f64]| {
            for (at, out) in out.iter_mut().enumerate() {
                let angle = at as f64 * step;
                *out = level - first * angle.cos() + second * (2.0 * angle).cos();
            }
            Ok(())
        })
    });
    lowered.typed([output_type(s)])
}

/// Triangles whose corners are evenly spaced in mels, and then rounded down to bins.
fn mel_weights(c: &Call) -> Result<Tensor> {
    let (bands, len, rate) = (c.size(0)?, c.size(1)?, c.real(2)?);
    let [low, high] = [c.real(3)?, c.real(4)?].map(|hertz| 2595.0 * (1.0 + hertz / 700.0).log10());
    let corner = |index: usize| {
        let mel = low + index as f64 * (high - low) / (bands + 2) as f64;
        ((len + 1) as f64 * 700.0 * (10f64.powf(mel / 2595.0) - 1.0) / rate).floor()
    };
    c.cx.build(&[len / 2 + 1, bands], DType::F64, |out: &mut [f64]| {
        for band in 0..bands {
            let [left, peak, right] = [band, band + 1, band + 2].map(corner);
            for (bin, out) in out[band..].iter_mut().step_by(bands).enumerate() {
                *out = match bin as f64 {
                    bin if bin == peak => 1.0,
                    bin if left < bin && bin < peak => (bin - left) / (peak - left),
                    bin if peak < bin && bin < right => (right - bin) / (right - peak),
                    _ => 0.0,
                };
            }
        }
        Ok(())
    })
}
