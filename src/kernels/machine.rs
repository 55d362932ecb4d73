//! What the sizes of tiles and blocks follow from.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use fearless_simd::prelude::*;

/// How many vector registers a level has, whose vectors hold so many floats.
pub const fn registers(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") { 32 } else { 16 }
}

pub const fn has_32_registers<S: Simd>() -> bool {
    registers(S::f32s::LEN) == 32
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

/// AMD's Zen 5 sustains two additions and two multiply-adds in a cycle, and later families are taken to. Intel's
/// cores share ports between the two, and earlier AMD cores are not measured.
pub fn has_spare_adders() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        const ZEN_5: u8 = 0x1a;
        static HAS_THEM: LazyLock<bool> = LazyLock::new(|| {
            let id = raw_cpuid::CpuId::new();
            id.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "AuthenticAMD")
                && id.get_feature_info().is_some_and(|features| features.family_id() >= ZEN_5)
        });
        *HAS_THEM
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

fn cache_kib(index: usize, plausible: RangeInclusive<usize>) -> Option<usize> {
    let text =
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")).ok()?;
    text.trim().strip_suffix('K')?.parse().ok().filter(|kib| plausible.contains(kib))
}
