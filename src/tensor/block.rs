//! The memory under a buffer.

use std::ops::{Deref, DerefMut};

/// A cache line, so that no vector load straddles two.
pub const ALIGNMENT: usize = 64;
const TINY_BYTES: usize = 512;

pub enum Block {
    Heap(Box<[u8]>),
    #[cfg(target_os = "linux")]
    Mapped(Box<huge::Pages>),
}

impl Block {
    /// It is `bytes + ALIGNMENT` long.
    pub fn new(bytes: usize) -> Option<Self> {
        let len = bytes + ALIGNMENT;
        // glibc serves a small block from the thread's own cache, unless it is asked for zeros.
        if bytes <= TINY_BYTES {
            return Some(Self::Heap(vec![1; len].into()));
        }
        #[cfg(target_os = "linux")]
        if let Some(pages) = huge::Pages::new(len) {
            return Some(Self::Mapped(Box::new(pages)));
        }
        bytemuck::allocation::try_zeroed_slice_box(len).ok().map(Self::Heap)
    }
}

impl Default for Block {
    fn default() -> Self {
        Self::Heap(Box::default())
    }
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            #[cfg(target_os = "linux")]
            Self::Mapped(pages) => &pages.map[pages.used.clone()],
        }
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            #[cfg(target_os = "linux")]
            Self::Mapped(pages) => &mut pages.map[pages.used.clone()],
        }
    }
}

/// A model's weights span far more small pages than the CPU keeps addresses for, and looking one up is slow in a
/// virtual machine.
#[cfg(target_os = "linux")]
mod huge {
    use std::ops::Range;
    use std::sync::LazyLock;

    use memmap2::{Advice, MmapMut};

    pub const PAGE_BYTES: usize = 2 << 20;

    /// Whether the system gives huge pages only where it is asked. If it always does or never, a mapping gains nothing
    /// over the heap, which can also recycle memory.
    pub static ARE_ON_REQUEST: LazyLock<bool> = LazyLock::new(|| {
        let setting = |name| std::fs::read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}"));
        setting("enabled").is_ok_and(|modes| modes.contains("[madvise]"))
            && setting("hpage_pmd_size").is_ok_and(|size| size.trim().parse() == Ok(PAGE_BYTES))
    });

    pub struct Pages {
        pub map: MmapMut,
        /// It starts on a huge page. The rest is never touched, and so takes no memory.
        pub used: Range<usize>,
    }

    impl Pages {
        pub fn new(len: usize) -> Option<Self> {
            if len < PAGE_BYTES || !*ARE_ON_REQUEST {
                return None;
            }
            let map = MmapMut::map_anon(len.checked_add(PAGE_BYTES)?).ok()?;
            let start = map.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
            // The last part gets small pages, so that none is half empty.
            map.advise_range(Advice::HugePage, start, len - len % PAGE_BYTES).ok()?;
            Some(Self { map, used: start..start + len })
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_large_block_starts_on_a_huge_page_where_the_system_wants_to_be_asked() {
        for bytes in [1000, huge::PAGE_BYTES - ALIGNMENT - 1, huge::PAGE_BYTES, 5 * huge::PAGE_BYTES / 2] {
            let mut block = Block::new(bytes).unwrap();
            let is_mapped = matches!(block, Block::Mapped(_));
            assert_eq!(is_mapped, bytes >= huge::PAGE_BYTES && *huge::ARE_ON_REQUEST);
            assert!(!is_mapped || block.as_ptr().addr().is_multiple_of(huge::PAGE_BYTES));
            block.fill(7);
            assert!(block[..] == vec![7; bytes + ALIGNMENT]);
        }
    }
}
