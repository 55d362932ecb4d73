//! Random numbers. The stateless ops give TensorFlow's own, from the Philox 4×32-10 generator.

use super::prelude::*;
use crate::model::common::math::{Distribution, noise};
use crate::ops::random::multinomial;

pub const OPS: &[TableLine] = &[
    ("RandomUniform", |s| stateful(s, Distribution::Uniform)),
    ("RandomStandardNormal", |s| stateful(s, Distribution::Normal)),
    ("Multinomial", |s| {
        let lowered = op(|cx, c| multinomial(cx, &c.tensor(0)?, c.size(1)?, fastrand::f64(), false));
        lowered.kind(Kind::Effect).typed(index_type(s, "output_dtype", DType::I64))
    }),
    ("StatelessRandomGetKeyCounter", |_| {
        const SCRAMBLER: u64 = 0x0246_1e29_3ec8_f720;
        let lowered = op(|cx, c| {
            let [a, b, d, e] = philox(SCRAMBLER, wide(c, 0)?);
            Ok([cx.constant(&[1], DType::U64, &[a, b])?, cx.constant(&[2], DType::U64, &[0, 0, d, e])?])
        });
        lowered.typed([DType::U64; 2])
    }),
    ("StatelessRandomUniformV2", |s| stateless(s, Distribution::Uniform)),
    ("StatelessRandomNormalV2", |s| stateless(s, Distribution::Normal)),
    ("StatelessRandomUniformIntV2", |s| {
        s.require(s.input(4) == Some(DType::I32), || "other than int32".into());
        let lowered = op(|_, c| {
            let (low, high) = (c.int(4)? as i32, c.int(5)? as i32);
            ensure!(low < high, InvalidArgument, "there is no integer from {low} to below {high}");
            draw(c, DType::I32, |pair| pair.map(|bits| low.wrapping_add_unsigned(bits % high.abs_diff(low))))
        });
        lowered.typed([DType::I32])
    }),
];

fn stateful(s: &Site, distribution: Distribution) -> Lowered {
    let is_normal = distribution == Distribution::Normal;
    op(move |cx, c| noise(cx, &c.sizes(0)?, is_normal))
        .kind(Kind::Effect)
        .typed([type_attribute(s, "dtype", None)])
}

fn stateless(s: &Site, distribution: Distribution) -> Lowered {
    s.require(type_attribute(s, "dtype", Some(DType::F32)) == Some(DType::F32), || {
        "other than float32".into()
    });
    let fraction = |bits: u32| f32::from_bits(1f32.to_bits() | bits & 0x7f_ffff) - 1.0;
    let convert = move |[a, b]: [u32; 2]| {
        if distribution == Distribution::Uniform {
            return [a, b].map(fraction);
        }
        let (radius, angle) =
            ((-2.0 * fraction(a).max(1e-7).ln()).sqrt(), std::f32::consts::TAU * fraction(b));
        [radius * angle.sin(), radius * angle.cos()]
    };
    op(move |_, c| draw(c, DType::F32, convert)).typed([DType::F32])
}

/// An input of two integers, the low half first.
fn wide(c: &Call, index: usize) -> Result<u128> {
    match c.ints(index)?[..] {
        [low, high] => Ok(u128::from(high as u64) << 64 | u128::from(low as u64)),
        _ => bail!(Shape, "input {index} must be two integers"),
    }
}

/// The inputs are the shape, the key, the counter and the algorithm.
fn draw<T: bytemuck::Pod>(c: &Call, dtype: DType, convert: impl Fn([u32; 2]) -> [T; 2]) -> Result<Tensor> {
    const THREEFRY: i64 = 2;
    ensure!(c.int(3)? != THREEFRY, Unsupported, "the ThreeFry generator is not supported");
    let (key, counter) = (c.int(1)? as u64, wide(c, 2)?);
    c.cx.build(&c.sizes(0)?, dtype, |out: &mut [T]| {
        let blocks = (0..).map(|block| philox(key, counter.wrapping_add(block)));
        let values = blocks.flat_map(|[a, b, c, d]| [[a, b], [c, d]]).flat_map(convert);
        out.iter_mut().zip(values).for_each(|(out, value)| *out = value);
        Ok(())
    })
}

fn philox(key: u64, counter: u128) -> [u32; 4] {
    let mut key: [u32; 2] = bytemuck::cast(key);
    (0..10).fold(bytemuck::cast(counter), |[a, b, c, d]: [u32; 4], _| {
        let (first, second) = (u64::from(a) * 0xd251_1f53, u64::from(c) * 0xcd9e_8d57);
        let mixed = [
            (second >> 32) as u32 ^ b ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ d ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
        mixed
    })
}
