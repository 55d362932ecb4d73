//! Typed buffers, and the bounded pool that they return to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use bytemuck::Pod;
use parking_lot::Mutex;

use super::block::{ALIGNMENT, Block};
use super::dtype::DType;
use super::process;
use crate::error::{Result, bail, ensure};

/// The system allocator recycles smaller blocks well by itself.
const MIN_POOLED_BYTES: usize = 16 << 10;
/// Room for a 48-megapixel photo beside the activations of a large model.
const USUAL_ROOM: usize = 256 << 20;
/// Work that keeps asking for what the pool had to drop, such as a large batch, earns more, up to this.
const MAX_ROOM: usize = 1 << 30;
/// A larger block gets no spare room, which the memory limit does not count.
const MAX_GROWING_BYTES: usize = 16 << 20;
const MAX_POOLED_BLOCKS: usize = 256;
/// About what a tensor takes besides its elements. A million scalars are 4 MB of those, and 400 MB of this.
const RECORD_BYTES: usize = 400;
/// The records of an ordinary program are not worth counting, and so a limit can be met to the byte.
const FREE_RECORDS: usize = 4096;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub live_buffers: usize,
    pub live_bytes: usize,
    pub peak_bytes: usize,
    pub pooled_bytes: usize,
    /// What is held outside buffers, and counts against the limit all the same.
    pub charged_bytes: usize,
    pub limit: usize,
    /// Counts the allocations that the pool could serve, so that an observer can tell when they stop.
    pub requests: u64,
}

impl Usage {
    /// How many more bytes this pool's limit and the process's allow.
    pub fn headroom(&self) -> usize {
        self.own_headroom().min(process::headroom())
    }

    /// Whether three quarters of the limit would be left after so many more bytes.
    pub fn is_far_from_limit(&self, bytes: usize) -> bool {
        self.live_bytes.saturating_add(bytes) < self.limit / 4
    }

    fn own_headroom(&self) -> usize {
        let records = self.live_buffers.saturating_sub(FREE_RECORDS) * RECORD_BYTES;
        self.limit.saturating_sub(self.live_bytes + self.charged_bytes + records)
    }

    fn add_buffer(&mut self, bytes: usize) {
        self.live_buffers += 1;
        self.live_bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
    }

    fn remove_buffer(&mut self, bytes: usize) {
        self.live_buffers -= 1;
        self.live_bytes -= bytes;
    }

    fn admit(&self, bytes: usize) -> Result<()> {
        ensure!(
            bytes <= self.own_headroom(),
            OutOfMemory,
            "{bytes} more bytes would pass the memory limit of {}; {}",
            self.limit,
            leak_hint(self)
        );
        Ok(())
    }
}

struct State {
    usage: Usage,
    /// Most recently released last: that is the one most likely to be in cache.
    free: Vec<Block>,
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

    /// What is a little larger than a free block is most likely growing, as a decoder's cache is. It gets a block
    /// with room to grow in.
    fn size_of_fresh_block(&self, bytes: usize) -> usize {
        let outgrown = bytes - bytes / 32..bytes + ALIGNMENT;
        let is_growing = self.free.iter().any(|block| outgrown.contains(&block.len()));
        if is_growing && bytes <= MAX_GROWING_BYTES { bytes + bytes / 9 } else { bytes }
    }

    fn reuse(&mut self, bytes: usize) -> Option<Block> {
        self.usage.requests += 1;
        let up_to = |most: usize| self.free.iter().rposition(|block| (bytes..=most).contains(&block.len()));
        // A block that keeps its size keeps its parts on the same cores. Only a large pool settles for less,
        // and only far from the limit, which does not count the part of a block that is unused.
        let may_waste = self.usage.pooled_bytes > USUAL_ROOM / 4 && self.usage.is_far_from_limit(0);
        let loose = || up_to(2 * bytes).filter(|_| may_waste);
        let Some(index) = up_to(bytes + bytes / 8).or_else(loose) else {
            let missed = bytes.min(self.dropped_bytes);
            (self.room, self.dropped_bytes) = (MAX_ROOM.min(self.room + missed), self.dropped_bytes - missed);
            return None;
        };
        self.usage.pooled_bytes -= self.free[index].len();
        Some(self.free.remove(index))
    }
}

pub struct Pool {
    state: Arc<Mutex<State>>,
    /// What is live of that which was allocated through this very handle, and the most that has been.
    own_bytes: AtomicUsize,
    own_peak: AtomicUsize,
}

impl Pool {
    pub fn new() -> Arc<Self> {
        let usage = Usage { limit: isize::MAX as usize, ..Usage::default() };
        Self::over(Arc::new(Mutex::new(State {
            usage,
            free: Vec::new(),
            room: USUAL_ROOM,
            dropped_bytes: 0,
        })))
    }

    fn over(state: Arc<Mutex<State>>) -> Arc<Self> {
        Arc::new(Self { state, own_bytes: 0.into(), own_peak: 0.into() })
    }

    /// The same blocks and the same limit, with an [`Self::own_peak`] that starts at zero.
    pub fn share(&self) -> Arc<Self> {
        Self::over(self.state.clone())
    }

    pub fn own_peak(&self) -> usize {
        self.own_peak.load(Relaxed)
    }

    /// Equal for pools that are shares of each other, and for no others.
    pub fn family(&self) -> usize {
        Arc::as_ptr(&self.state).addr()
    }

    /// Its `limit` is the process's, where that is lower.
    pub fn usage(&self) -> Usage {
        let usage = self.state.lock().usage;
        Usage { limit: usage.limit.min(process::limit().unwrap_or(usize::MAX)), ..usage }
    }

    pub fn set_limit(&self, bytes: usize) {
        let state = &mut *self.state.lock();
        state.usage.limit = bytes;
        state.shrink_to(state.usage.headroom());
    }

    /// Gives all free blocks back to the allocator.
    pub fn trim(&self) {
        let state = &mut *self.state.lock();
        state.shrink_to(0);
        (state.room, state.dropped_bytes) = (USUAL_ROOM, 0);
    }

    /// Trims, and has the allocator pass the pages on to the system. This can take milliseconds.
    pub fn return_to_system(&self) {
        if self.usage().pooled_bytes > 0 {
            self.trim();
            HAS_FREED_WEIGHTS.store(false, Relaxed);
            release_free_pages();
        }
        return_freed_weights();
    }

    /// A buffer of `len` elements, which hold whatever was there before.
    pub fn allocate(self: &Arc<Self>, dtype: DType, len: usize) -> Result<Buffer> {
        let bytes = len.saturating_mul(dtype.size());
        let reused = self.reserve(bytes)?;
        // From here on, dropping the buffer undoes the reservation.
        let mut buffer = Buffer { block: Block::default(), start: 0, bytes, dtype, pool: Some(self.clone()) };
        let after_trim = || {
            self.trim();
            Block::new(bytes)
        };
        let fresh = || {
            let size =
                if bytes < MIN_POOLED_BYTES { bytes } else { self.state.lock().size_of_fresh_block(bytes) };
            Block::new(size)
        };
        let Some(block) = reused.or_else(fresh).or_else(after_trim) else {
            bail!(OutOfMemory, "the system refused {bytes} bytes; {}", leak_hint(&self.usage()));
        };
        buffer.set_block(block);
        Ok(buffer)
    }

    /// Counts a buffer from elsewhere as one of this pool's.
    pub fn claim(&self, bytes: usize) -> Result<Claim> {
        let state = &mut *self.state.lock();
        state.usage.admit(bytes)?;
        state.usage.add_buffer(bytes);
        state.shrink_to(state.usage.headroom());
        Ok(Claim { bytes, state: self.state.clone() })
    }

    fn reserve(&self, bytes: usize) -> Result<Option<Block>> {
        let state = &mut *self.state.lock();
        state.usage.admit(bytes)?;
        process::add_buffer(bytes)?;
        state.usage.add_buffer(bytes);
        self.own_peak.fetch_max(self.own_bytes.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        let reused = if bytes >= MIN_POOLED_BYTES { state.reuse(bytes + ALIGNMENT) } else { None };
        state.shrink_to(state.usage.headroom());
        Ok(reused)
    }

    fn release(&self, block: Block, bytes: usize) {
        let state = &mut *self.state.lock();
        self.own_bytes.fetch_sub(bytes, Relaxed);
        state.usage.remove_buffer(bytes);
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

static HAS_FREED_WEIGHTS: AtomicBool = AtomicBool::new(false);

/// Has the allocator pass the pages of dropped weights on to the system.
pub fn return_freed_weights() {
    if HAS_FREED_WEIGHTS.swap(false, Relaxed) {
        release_free_pages();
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
    let Usage { live_buffers, live_bytes, charged_bytes, .. } = usage;
    let besides = match charged_bytes {
        0 => String::new(),
        _ => format!(", and lists, strings and waiting files hold {charged_bytes}"),
    };
    format!("{live_buffers} tensors are live and hold {live_bytes} bytes{besides} (is a dispose missing?)")
}

/// Memory outside the pool that counts against its limit until this is dropped.
#[derive(Default)]
pub struct Charge {
    bytes: usize,
    pool: Option<Arc<Pool>>,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes it at least `bytes`, unless that would pass the limit. It stays with the first pool that it is given.
    pub fn raise_to(&mut self, pool: &Arc<Pool>, bytes: usize) -> Result<()> {
        let more = bytes.saturating_sub(self.bytes);
        if more > 0 {
            let state = &mut *self.pool.get_or_insert_with(|| pool.clone()).state.lock();
            state.usage.admit(more)?;
            process::add_charge(more)?;
            state.usage.charged_bytes += more;
            state.shrink_to(state.usage.headroom());
            self.bytes = bytes;
        }
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            pool.state.lock().usage.charged_bytes -= self.bytes;
            process::remove_charge(self.bytes);
        }
    }
}

pub struct Claim {
    bytes: usize,
    state: Arc<Mutex<State>>,
}

impl Claim {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.state.lock().usage.remove_buffer(self.bytes);
    }
}

pub struct Buffer {
    block: Block,
    start: usize,
    bytes: usize,
    dtype: DType,
    pool: Option<Arc<Pool>>,
}

impl Buffer {
    /// For a weight, which may outlive the pool of any one worker.
    pub(super) fn unpooled(dtype: DType, len: usize) -> Result<Self> {
        let bytes = len * dtype.size();
        process::add_buffer(bytes)?;
        let mut buffer = Self { block: Block::default(), start: 0, bytes, dtype, pool: None };
        let Some(block) = Block::new(bytes) else { bail!(OutOfMemory, "the system refused {bytes} bytes") };
        buffer.set_block(block);
        Ok(buffer)
    }

    fn set_block(&mut self, block: Block) {
        self.start = block.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        self.block = block;
        // All ones is a NaN, which exposes a kernel that leaves part of its output unwritten.
        #[cfg(test)]
        self.of_mut::<u8>().fill(0xff);
    }

    pub(super) fn len(&self) -> usize {
        self.bytes / self.dtype.size()
    }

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
        process::remove_buffer(self.bytes);
        match &self.pool {
            Some(pool) => pool.release(std::mem::take(&mut self.block), self.bytes),
            None => HAS_FREED_WEIGHTS.store(true, Relaxed),
        }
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
    fn a_buffer_that_keeps_growing_finds_its_blocks_again() {
        let pool = Pool::new();
        (1000..1100).for_each(|rows| drop(pool.allocate(DType::U8, rows * 100).unwrap()));
        assert_eq!(pool.state.lock().free.len(), 2);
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
    fn charges_and_the_records_of_many_buffers_count_against_the_limit() {
        let pool = Pool::new();
        pool.set_limit(1 << 20);
        let mut charge = Charge::default();
        charge.raise_to(&pool, 1 << 20).unwrap();
        assert!(pool.allocate(DType::U8, 1).is_err() && charge.raise_to(&pool, 2 << 20).is_err());
        drop(charge);
        let scalars: Vec<_> = std::iter::from_fn(|| pool.allocate(DType::F32, 1).ok()).collect();
        assert!((FREE_RECORDS..FREE_RECORDS + (1 << 20) / RECORD_BYTES).contains(&scalars.len()));
        drop(scalars);
        assert_eq!(pool.usage().headroom(), 1 << 20);
    }

    #[test]
    fn a_share_has_its_own_peak() {
        let pool = Pool::new();
        let (share, _other) = (pool.share(), pool.allocate(DType::U8, 500));
        drop([100, 200].map(|len| share.allocate(DType::U8, len)));
        drop(share.allocate(DType::U8, 250));
        assert_eq!((share.own_peak(), share.usage().peak_bytes), (300, 800));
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
