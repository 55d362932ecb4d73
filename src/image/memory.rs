//! Working memory whose size a file decides, and whose lack must be an error rather than an abort.

use crate::error::{Code, Error, Result};

pub fn exhausted(bytes: usize) -> Error {
    Error::new(Code::OutOfMemory, format!("could not allocate {bytes} bytes of working memory for an image"))
}

pub fn zeroed(len: usize) -> Result<Vec<u8>> {
    zeroed_as(len)
}

pub fn zeroed_as<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| exhausted(len.saturating_mul(size_of::<T>())))
}

pub fn with_capacity(capacity: usize) -> Result<Vec<u8>> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(capacity).map_err(|_| exhausted(capacity))?;
    Ok(buffer)
}

pub fn copy(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = with_capacity(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

pub fn append(file: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    file.try_reserve(bytes.len()).map_err(|_| exhausted(2 * file.len()))?;
    file.extend_from_slice(bytes);
    Ok(())
}

/// Asks for, and gives back, the memory that a codec is about to allocate with no way to fail.
pub fn check_available(bytes: usize) -> Result<()> {
    // The optimiser would remove an allocation that nothing looks at.
    with_capacity(bytes).map(|buffer| drop(std::hint::black_box(buffer)))
}
