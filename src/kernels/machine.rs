//! What the sizes of tiles and blocks follow from.

use std::sync::LazyLock;

/// How many vector registers a level has, whose vectors hold so many floats.
pub const fn registers(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") { 32 } else { 16 }
}

/// The size of one core's L2 cache. Where the system does not say, it is that of the smallest in today's servers.
pub fn l2_bytes() -> usize {
    const USUAL_KIB: usize = 512;
    /// A larger one is shared by several cores.
    const MOST_KIB: usize = 2048;
    static BYTES: LazyLock<usize> = LazyLock::new(|| {
        let text =
            std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index2/size").unwrap_or_default();
        let kib = text.trim().strip_suffix('K').and_then(|number| number.parse().ok());
        kib.filter(|kib| (USUAL_KIB / 2..=MOST_KIB).contains(kib)).unwrap_or(USUAL_KIB) << 10
    });
    *BYTES
}
