//! What the standard's float ops can do with quantised inputs. See [`crate::model::shortcuts`].

use std::sync::Arc;

use super::super::network::Convolution;
use super::super::prelude::*;
use super::blocked::as_blocked;
use super::convert::spread;
use super::products::{Bias, Product, keeping_shape};
use super::tables::gather;
use super::wrapped::sum;
use crate::model::common::quantized::{Operand, Operands, Quantized};
use crate::model::graph::{LayerRole, Role};
use crate::ops::quantized::blocked;

/// How far a bias's scale may be from that of the sums: a few roundings.
const SCALE_TOLERANCE: f32 = 1e-6;

/// `op` has its domain in front, unless that is the standard's.
pub fn role(op: &str, s: &Site) -> Option<Role> {
    Some(match op {
        "QuantizeLinear" | "com.microsoft.QuantizeLinear" => Role::Quantize(spread(s)),
        "DequantizeLinear" | "com.microsoft.DequantizeLinear" => Role::Dequantize(spread(s)),
        "Cast" if (s.input(0), type_attribute(s, "to")) == (Some(DType::F16), Some(DType::F32)) => {
            Role::Widen
        }
        "Transpose" => Role::Transpose(s.sizes("perm")),
        "Gather" => {
            let axis = s.int("axis", 0);
            Role::Gather(Arc::new(move |cx, table, indices| gather(cx, table, indices, axis)))
        }
        "Slice" | "Split" => Role::Pick,
        "MaxPool" if s.outputs == 1 => Role::Pick,
        "Concat" => Role::Join,
        "Add" => Role::Layer(LayerRole { translate: Arc::new(add), takes_floats: false }),
        "Conv" => Layer::new(Product::Conv(Convolution::of(s))).into(),
        "MatMul" => Layer::new(Product::MatMul).into(),
        "Gemm" => {
            let transposed = Some(["transA", "transB"].map(|name| s.flag(name, false)));
            Layer {
                product: Product::MatMul,
                transposed,
                alpha: s.real("alpha", 1.0),
                beta: s.real("beta", 1.0),
            }
            .into()
        }
        _ => return None,
    })
}

fn add(cx: &dyn Context, operands: &Operands) -> Result<Option<View>> {
    let Operands { left: Operand::Quantized(left), right, target: Some(target), .. } = operands else {
        return Ok(None);
    };
    sum(cx, [left, right], target).map(Some)
}

/// `alpha` times a product, plus `beta` times a bias.
struct Layer {
    product: Product,
    /// For sides that must be matrices.
    transposed: Option<[bool; 2]>,
    alpha: f64,
    beta: f64,
}

impl From<Layer> for Role {
    fn from(layer: Layer) -> Self {
        let takes_floats = matches!(layer.product, Product::MatMul);
        let translate = Arc::new(move |cx: &dyn Context, operands: &Operands| layer.apply(cx, operands));
        Self::Layer(LayerRole { translate, takes_floats })
    }
}

impl Layer {
    fn new(product: Product) -> Self {
        Self { product, transposed: None, alpha: 1.0, beta: 1.0 }
    }

    fn axes(&self, side: usize) -> Option<[usize; 2]> {
        self.transposed.map(|flags| if flags[side] { [1, 0] } else { [0, 1] })
    }

    fn upright(&self, cx: &dyn Context, x: &Quantized, side: usize) -> Result<Quantized> {
        self.axes(side).map_or_else(|| Ok(x.clone()), |axes| x.transposed(cx, &axes))
    }

    fn apply(&self, cx: &dyn Context, operands: &Operands) -> Result<Option<View>> {
        let right = self.upright(cx, &operands.right, 1)?;
        let bias = operands.bias.as_ref().filter(|_| self.beta != 0.0);
        let left = match &operands.left {
            Operand::Quantized(left) => self.upright(cx, left, 0)?,
            Operand::Float(left) => {
                let result = self.on_floats(cx, left, &right, bias)?;
                let Some(target) = &operands.target else { return Ok(result) };
                return result.map(|result| target.quantize(cx, &result)).transpose();
            }
        };
        let sides = [&left, &right];
        if !self.product.has_common_scales(sides) {
            return Ok(None);
        }
        let bias = match bias {
            Some(Operand::Quantized(bias)) if self.is_in_units_of_sums(cx, bias, sides)? => {
                Some(Bias::Whole(bias.values.plain(cx)?))
            }
            Some(bias) => Some(Bias::Float(self.float_bias(cx, bias)?)),
            None => None,
        };
        self.product.scaled(cx, sides, self.alpha, bias, operands.target.as_ref()).map(Some)
    }

    fn on_floats(
        &self,
        cx: &dyn Context,
        left: &View,
        right: &Quantized,
        bias: Option<&Operand>,
    ) -> Result<Option<View>> {
        let Some(matrix) = as_blocked(cx, right)? else { return Ok(None) };
        let left = self.axes(0).map_or_else(|| Ok(left.clone()), |axes| left.transposed(&axes))?;
        let product = blocked::product(cx, &left.plain(cx)?, &matrix, false)?;
        let result = scaled(cx, &product, self.alpha)?.into();
        let Some(bias) = bias else { return Ok(Some(result)) };
        keeping_shape(cx, Binary::Add, &result, &self.float_bias(cx, bias)?).map(Some)
    }

    fn float_bias(&self, cx: &dyn Context, bias: &Operand) -> Result<Tensor> {
        scaled(cx, &bias.floats(cx)?.plain(cx)?, self.beta)
    }

    /// Whether the bias can join the integer sums, as the quantiser means it to.
    fn is_in_units_of_sums(
        &self,
        cx: &dyn Context,
        bias: &Quantized,
        sides: [&Quantized; 2],
    ) -> Result<bool> {
        let is_plain =
            bias.values.dtype() == DType::I32 && bias.values.rank() == 1 && bias.scaling.spread.block == 0;
        if !is_plain || self.alpha != self.beta || !sides[0].scaling.is_single() {
            return Ok(false);
        }
        let read =
            |x: &View| Ok::<_, crate::error::Error>(cx.read(&float(cx, x.stored())?)?.of::<f32>().to_vec());
        let [left, right] = [read(&sides[0].scaling.scale)?, read(&sides[1].scaling.scale)?];
        let own = read(&bias.scaling.scale)?;
        let mut pairs = right.iter().cycle().zip(own.iter().cycle()).take(right.len().max(own.len()));
        let has_same_scale =
            pairs.all(|(right, own)| (left[0] * right - own).abs() <= SCALE_TOLERANCE * own.abs());
        Ok(has_same_scale && cx.read(bias.scaling.zero.stored())?.of::<i32>().iter().all(|&zero| zero == 0))
    }
}
