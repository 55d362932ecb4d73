//! Typed buffers, and the bounded pool that they return to.

use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use super::DType;
use crate::error::{Result, bail, ensure};

/// A cache line, so that no vector load straddles two.
const ALIGNMENT: usize = 64;
/// The system allocator recycles smaller blocks well by itself.
const MIN_POOLED_BYTES: usize = 16 << 10;
/// Room for a 48-megapixel photo beside the activations of a large model.
const USUAL_ROOM: usize = 256 << 20;
/// Work that keeps asking for what the pool had to drop, such as a large batch, earns more, up to this.
const MAX_ROOM: usize = 1 << 30;
const MAX_POOLED_BLOCKS: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub live_buffers: usize,
    pub live_bytes: usize,
    pub peak_bytes: usize,
    pub pooled_bytes: usize,
    pub limit: usize,
    /// Counts the allocations that the pool could serve, so that an observer can tell when they stop.
    pub requests: u64,
}

struct State {
    usage: Usage,
    /// Most recently released last: that is the one most likely to be in cache.
    free: Vec<Box<[u8]>>,
    room: usize,
    /// What has been dropped for lack of room, and not yet been missed.
    dropped_bytes: usize,
}

impl State {
    /// Drops the oldest free blocks until the rest fit in `bytes`.
    fn shrink_to(&mut self, bytes: usize) {
        while self.usage.pooled_bytes > bytes || self.free.len() > MAX_POOLED_BLOCKS {
            self.usage.pooled_bytes -= self.free.remove(0).len();
        }
    }

    fn reuse(&mut self, bytes: usize) -> Option<Box<[u8]>> {
        self.usage.requests += 1;
        let up_to = |most: usize| self.free.iter().rposition(|block| (bytes..=most).contains(&block.len()));
        // A block that keeps its size keeps its parts on the same cores. Only a large pool settles for less.
        let loose = || up_to(2 * bytes).filter(|_| self.usage.pooled_bytes > USUAL_ROOM / 4);
        let Some(index) = up_to(bytes + bytes / 8).or_else(loose) else {
            let missed = bytes.min(self.dropped_bytes);
            (self.room, self.dropped_bytes) = (MAX_ROOM.min(self.room + missed), self.dropped_bytes - missed);
            return None;
        };
        self.usage.pooled_bytes -= self.free[index].len();
        Some(self.free.remove(index))
    }
}

pub struct Pool(Mutex<State>);

impl Pool {
    pub fn new() -> Arc<Self> {
        let usage = Usage { limit: isize::MAX as usize, ..Usage::default() };
        Arc::new(Self(Mutex::new(State { usage, free: Vec::new(), room: USUAL_ROOM, dropped_bytes: 0 })))
    }

    pub fn usage(&self) -> Usage {
        self.0.lock().usage
    }

    pub fn set_limit(&self, bytes: usize) {
        self.0.lock().usage.limit = bytes;
    }

    /// Gives all free blocks back to the allocator.
    pub fn trim(&self) {
        let state = &mut *self.0.lock();
        state.shrink_to(0);
        (state.room, state.dropped_bytes) = (USUAL_ROOM, 0);
    }

    /// Trims, and has the allocator pass the pages on to the system. This can take milliseconds.
    pub fn return_to_system(&self) {
        if self.usage().pooled_bytes > 0 {
            self.trim();
            release_free_pages();
        }
    }

    /// A buffer of `len` elements, which hold whatever was there before.
    pub fn allocate(self: &Arc<Self>, dtype: DType, len: usize) -> Result<Buffer> {
        let bytes = len.saturating_mul(dtype.size());
        let reused = self.reserve(bytes)?;
        // From here on, dropping the buffer undoes the reservation.
        let mut buffer = Buffer { block: Box::default(), start: 0, bytes, dtype, pool: self.clone() };
        let fresh = || bytemuck::allocation::try_zeroed_slice_box(bytes + ALIGNMENT).ok();
        let after_trim = || {
            self.trim();
            fresh()
        };
        let Some(block) = reused.or_else(fresh).or_else(after_trim) else {
            bail!(OutOfMemory, "the system refused {bytes} bytes; {}", leak_hint(&self.usage()));
        };
        buffer.start = block.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        buffer.block = block;
        if cfg!(test) {
            // All ones is a NaN, which exposes a kernel that leaves part of its output unwritten.
            buffer.of_mut::<u8>().fill(0xff);
        }
        Ok(buffer)
    }

    fn reserve(&self, bytes: usize) -> Result<Option<Box<[u8]>>> {
        let state = &mut *self.0.lock();
        let Usage { live_bytes, limit, .. } = state.usage;
        ensure!(
            live_bytes.saturating_add(bytes) <= limit,
            OutOfMemory,
            "{bytes} more bytes would pass the memory limit of {limit}; {}",
            leak_hint(&state.usage)
        );
        state.usage.live_buffers += 1;
        state.usage.live_bytes += bytes;
        state.usage.peak_bytes = state.usage.peak_bytes.max(state.usage.live_bytes);
        let reused = if bytes >= MIN_POOLED_BYTES { state.reuse(bytes + ALIGNMENT) } else { None };
        state.shrink_to(limit - state.usage.live_bytes);
        Ok(reused)
    }

    fn release(&self, block: Box<[u8]>, bytes: usize) {
        let state = &mut *self.0.lock();
        state.usage.live_buffers -= 1;
        state.usage.live_bytes -= bytes;
        if (MIN_POOLED_BYTES..=USUAL_ROOM).contains(&block.len()) {
            state.usage.pooled_bytes += block.len();
            state.free.push(block);
            let offered = state.usage.pooled_bytes;
            state.shrink_to(state.room);
            if offered > state.room {
                state.dropped_bytes += offered - state.usage.pooled_bytes;
            }
        }
    }
}

/// glibc keeps blocks of up to 32 MiB in its heap, and by itself returns only what is free at the heap's top.
fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: this is glibc's signature. The function takes no pointer, and locks the heaps that it walks.
        #[allow(unsafe_code)]
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}

fn leak_hint(usage: &Usage) -> String {
    let Usage { live_buffers, live_bytes, .. } = usage;
    format!("{live_buffers} tensors are live and hold {live_bytes} bytes (is a dispose missing?)")
}

pub struct Buffer {
    block: Box<[u8]>,
    start: usize,
    bytes: usize,
    dtype: DType,
    pool: Arc<Pool>,
}

impl Buffer {
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn of<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.block[self.start..][..self.bytes])
    }

    pub fn of_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.block[self.start..][..self.bytes])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.release(std::mem::take(&mut self.block), self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Code;

    #[test]
    fn a_released_block_is_reused_and_accounted_for() {
        let pool = Pool::new();
        let first = pool.allocate(DType::F32, 100_000).unwrap();
        let address = first.of::<f32>().as_ptr();
        assert_eq!((address.addr() % ALIGNMENT, pool.usage().live_bytes), (0, 400_000));
        drop(first);
        assert_eq!(pool.usage().live_bytes, 0);
        assert_eq!(pool.allocate(DType::I32, 90_000).unwrap().of::<f32>().as_ptr(), address);
        assert!(pool.usage().pooled_bytes >= 400_000);
        pool.trim();
        assert_eq!((pool.usage().pooled_bytes, pool.usage().peak_bytes), (0, 400_000));
    }

    #[test]
    fn the_pool_is_bounded() {
        let pool = Pool::new();
        let buffers: Vec<_> = (0..1000).map(|_| pool.allocate(DType::U8, MIN_POOLED_BYTES)).collect();
        drop(buffers);
        assert_eq!(pool.usage().pooled_bytes, MAX_POOLED_BLOCKS * (MIN_POOLED_BYTES + ALIGNMENT));
    }

    #[test]
    fn the_pool_grows_only_for_work_that_comes_back() {
        let pool = Pool::new();
        let round = || {
            drop([(); 3].map(|()| pool.allocate(DType::U8, USUAL_ROOM * 2 / 5)));
            pool.usage().pooled_bytes > USUAL_ROOM
        };
        assert_eq!([round(), round()], [false, true]);
        pool.trim();
        assert!(!round());
    }

    #[test]
    fn a_refused_allocation_is_an_error_that_leaks_nothing() {
        let pool = Pool::new();
        for len in [1 << 58, usize::MAX] {
            assert_eq!(pool.allocate(DType::F32, len).err().unwrap().code, Code::OutOfMemory);
        }
        assert_eq!((pool.usage().live_bytes, pool.usage().live_buffers), (0, 0));
    }
}
