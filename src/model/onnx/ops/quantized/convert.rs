//! From floats to integers, and back.

use super::super::prelude::*;
use crate::model::common::quantized::{Quantized, Scaling, Spread};
use crate::model::onnx::values::stored_type;
use crate::ops::quantized::convert::quantize_to_fit;

pub const OPS: &[TableLine] = &[
    ("QuantizeLinear com.microsoft.QuantizeLinear", |s| {
        s.ignore(&["saturate"]);
        let (spread, dtype) = (spread(s), s.input(2).or(output_type(s)).unwrap_or(DType::U8));
        op(move |cx, c| Scaling::of_conversion(c, 1, spread, c.view(0)?, dtype)?.quantize(cx, c.view(0)?))
            .typed([dtype])
    }),
    ("DequantizeLinear com.microsoft.DequantizeLinear", |s| {
        let spread = spread(s);
        op(move |cx, c| Quantized::of_conversion(c, 0, spread)?.dequantize(cx))
            .typed([output_type(s).or(s.input(1))])
    }),
    ("DynamicQuantizeLinear", |_| {
        let lowered = op(|cx, c| {
            let Quantized { values, scaling } = fitted(cx, c.view(0)?)?;
            Ok([values, scaling.scale, scaling.zero])
        });
        lowered.typed([DType::U8, DType::F32, DType::U8])
    }),
];

pub fn spread(s: &Site) -> Spread {
    Spread { axis: s.int("axis", 1), block: s.size("block_size", 0) }
}

fn output_type(s: &Site) -> Option<DType> {
    let number = Some(s.int("output_dtype", 0)).filter(|&number| number != 0)?;
    stored_type(number).map_err(|lacking| s.require(false, || lacking)).ok()
}

/// `x` as unsigned bytes, with the scale and zero point that its range needs.
pub fn fitted(cx: &dyn Context, x: &View) -> Result<Quantized> {
    let [values, scale, zero] = quantize_to_fit(cx, x.stored())?;
    let scaling = Scaling { scale: scale.into(), zero: zero.into(), spread: Spread::along(0) };
    Ok(Quantized { values: View::new(values, x.order()), scaling })
}
