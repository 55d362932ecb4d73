//! Results in a form that two engines must agree on.

use bytemuck::pod_read_unaligned;

use crate::tensor::DType;

pub fn comparable_bytes(bytes: &[u8], dtype: DType) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    // Which NaN comes out is up to the compiler.
    let is_nan: fn(&[u8]) -> bool = match dtype {
        DType::F16 => |bits| pod_read_unaligned::<half::f16>(bits).is_nan(),
        DType::F32 | DType::Complex64 => |bits| pod_read_unaligned::<f32>(bits).is_nan(),
        DType::F64 => |bits| pod_read_unaligned::<f64>(bits).is_nan(),
        _ => |_| false,
    };
    let size = if dtype == DType::Complex64 { 4 } else { dtype.size() };
    bytes.chunks_exact_mut(size).filter(|bits| is_nan(bits)).for_each(|bits| bits.fill(0xff));
    bytes
}
