//! What a product prefetches while it multiplies. Addresses here are never read, so they need no owner.

use fearless_simd::Simd;

use super::{LINE, prefetch};

/// From this pace on, memory hardly keeps up. A product with 30 rows has it.
const HURRIED_PACE: usize = 24;

/// Two stretches of memory of one length. Side by side, they are fetched quicker than one that is twice as long.
#[derive(Clone, Copy)]
pub struct Region {
    address: usize,
    /// The bytes from the first stretch to the second.
    gap: usize,
    bytes_each: usize,
}

impl Region {
    pub const NONE: Self = Self::halves(0, 0);

    const fn halves(address: usize, bytes: usize) -> Self {
        Self { address, gap: bytes / 2, bytes_each: bytes / 2 }
    }

    pub fn of<T>(values: &[T]) -> Self {
        Self::at(values.as_ptr(), values.len())
    }

    pub fn at<T>(first: *const T, len: usize) -> Self {
        Self::halves(first.addr(), len * size_of::<T>())
    }

    pub fn both<T>(first: *const T, second: *const T, len: usize) -> Self {
        Self {
            address: first.addr(),
            gap: second.addr().wrapping_sub(first.addr()),
            bytes_each: len * size_of::<T>(),
        }
    }

    /// The cache lines in a stretch.
    pub fn lines_each(self) -> usize {
        self.bytes_each.div_ceil(LINE * size_of::<f32>())
    }

    pub fn bytes(self) -> usize {
        2 * self.bytes_each
    }

    /// One of `count` equal parts.
    pub fn part(self, number: usize, count: usize) -> Self {
        let bytes_each = self.bytes_each / count;
        Self { address: self.address + number * bytes_each, bytes_each, ..self }
    }

    /// At most so many bytes. They are the first ones, where the stretches are halves of one.
    pub fn up_to(self, bytes: usize) -> Self {
        let bytes_each = self.bytes_each.min(bytes / 2);
        Self { gap: if self.gap == self.bytes_each { bytes_each } else { self.gap }, bytes_each, ..self }
    }
}

/// The weights of a later op. Its threads would wait for their first ones, unless the op before fetches those.
#[derive(Clone, Copy)]
pub struct NextWeights {
    all: Region,
    /// Whether each thread reads a part of them. Otherwise each reads them all.
    are_divided: bool,
}

impl NextWeights {
    pub const NONE: Self = Self { all: Region::NONE, are_divided: false };
    /// Fewer are not worth prefetching.
    pub const MIN_BYTES: usize = 32 << 10;

    /// For an op whose input and output take `other_bytes`.
    pub fn new(weights: &[u8], other_bytes: usize) -> Self {
        Self { all: Region::of(weights), are_divided: weights.len() / 2 > other_bytes }
    }

    pub fn first_read_by(self, thread: usize, threads: usize) -> Region {
        let bytes = self.all.bytes() / threads;
        if self.are_divided { Region::halves(self.all.address + thread * bytes, bytes) } else { self.all }
    }
}

/// What the tiles of a share prefetch, besides their own rows and outputs.
pub struct Fetching {
    pub next_weights: Option<Ahead>,
    /// Whether the widest tiles are [wary](super::gemm::Manner::Wary).
    pub is_wary: bool,
}

/// The path of a tile's prefetches through a [`Region`].
#[derive(Clone, Copy)]
pub struct Ahead {
    address: usize,
    gap: usize,
    /// How many bytes it moves on for a step in depth.
    pace: usize,
    /// How far it jumps after a prefetch, forth and back by turns. That makes four streams of two.
    leap: usize,
}

impl Ahead {
    /// Evenly over so many steps. A burst would hold up the tile's own loads.
    pub fn over(Region { address, gap, bytes_each }: Region, steps: usize) -> Option<Self> {
        (bytes_each > 0).then(|| Self { address, gap, pace: bytes_each.div_ceil(steps.max(1)), leap: 0 })
    }

    /// [`Self::over`] for a tile that calls [`Self::leap`] after each fetch. In a hurry, it takes four
    /// streams, which come quicker than two.
    pub fn in_leaps(region: Region, steps: usize) -> Option<Self> {
        let ahead = Self::over(region, steps)?;
        let leaping = Self { pace: ahead.pace.div_ceil(2), leap: region.bytes_each / 2, ..ahead };
        Some(if ahead.pace < HURRIED_PACE { ahead } else { leaping })
    }

    /// So many rows of `len` floats that lie end to end, while the same number are multiplied.
    #[inline(always)]
    pub fn rows(first: *const f32, count: usize, len: usize) -> Self {
        let pace = count / 2 * size_of::<f32>();
        Self { address: first.addr(), gap: pace * len, pace, leap: 0 }
    }

    /// Stays on what is in the cache already.
    #[inline(always)]
    pub fn nothing(cached: &[f32]) -> Self {
        Self { address: cached.as_ptr().addr(), gap: 0, pace: 0, leap: 0 }
    }

    /// Splits off the next steps.
    #[inline(always)]
    pub fn take(&mut self, steps: usize) -> Self {
        let taken = *self;
        self.address = self.address.wrapping_add(steps * self.pace);
        taken
    }

    #[inline(always)]
    pub fn fetch<S: Simd>(&mut self, simd: S, steps: usize) {
        let first = std::ptr::without_provenance::<u8>(self.take(steps).address);
        prefetch(simd.level(), first);
        prefetch(simd.level(), first.wrapping_add(self.gap));
    }

    #[inline(always)]
    pub fn leap(&mut self) {
        self.address = self.address.wrapping_add(self.leap);
        self.leap = self.leap.wrapping_neg();
    }
}
