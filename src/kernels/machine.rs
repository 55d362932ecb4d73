//! What the sizes of tiles and blocks follow from.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// How many vector registers a level has, whose vectors hold so many floats.
pub const fn registers(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") { 32 } else { 16 }
}

/// The size of one core's L1 cache for data.
pub fn l1_bytes() -> usize {
    static BYTES: LazyLock<usize> = LazyLock::new(|| cache_kib(0, 32..=64).unwrap_or(32) << 10);
    *BYTES
}

/// The size of one core's L2 cache. Where the system does not say, it is that of the smallest in today's servers.
pub fn l2_bytes() -> usize {
    // One of more than 2 MiB is shared by several cores.
    static BYTES: LazyLock<usize> = LazyLock::new(|| cache_kib(2, 256..=2048).unwrap_or(512) << 10);
    *BYTES
}

fn cache_kib(index: usize, plausible: RangeInclusive<usize>) -> Option<usize> {
    let text =
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")).ok()?;
    text.trim().strip_suffix('K')?.parse().ok().filter(|kib| plausible.contains(kib))
}
