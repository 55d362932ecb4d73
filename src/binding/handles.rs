//! The numbers by which JavaScript names storage.
//!
//! A slotmap key has 64 bits and a number only 53, so a handle is 24 bits of slot and 29 of generation, and a
//! slot that runs out of generations is retired. Handles are then scrambled with a secret of their table:
//! one that is guessed, miscomputed or from another worker is as good as random.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use slotmap::{DefaultKey, Key, KeyData, SlotMap};

use crate::error::{Code, Error, Result, bail};
use crate::tensor::Value;

const SLOT_BITS: u32 = 24;
const HANDLE_MASK: u64 = (1 << 53) - 1;
const LAST_GENERATION: u64 = HANDLE_MASK >> SLOT_BITS;
/// Each other's inverse, modulo any power of two.
const SCRAMBLE: u64 = 0x9e37_79b9_7f4a_7c15;
const UNSCRAMBLE: u64 = 0xf1de_83e1_9937_733d;

pub struct Handles {
    /// `None` marks a retired slot.
    slots: SlotMap<DefaultKey, Option<Arc<Value>>>,
    retired: usize,
    last_generation: u64,
    secret: u64,
    shared_len: Arc<AtomicUsize>,
}

/// A slotmap's version is odd while the slot is in use, so its lowest bit need not be kept.
fn slot_and_generation(key: DefaultKey) -> (u64, u64) {
    let bits = key.data().as_ffi();
    (bits & u64::from(u32::MAX), bits >> 33)
}

impl Handles {
    pub fn new() -> Self {
        let secret = RandomState::new().hash_one(());
        Self {
            slots: SlotMap::new(),
            retired: 0,
            last_generation: LAST_GENERATION,
            secret,
            shared_len: Arc::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.retired
    }

    /// Follows [`Self::len`], for other threads to read.
    pub fn shared_len(&self) -> Arc<AtomicUsize> {
        self.shared_len.clone()
    }

    pub fn insert(&mut self, value: Arc<Value>) -> Result<f64> {
        let key = self.slots.insert(Some(value));
        let (slot, generation) = slot_and_generation(key);
        if slot >> SLOT_BITS != 0 {
            self.slots.remove(key);
            bail!(OutOfMemory, "{} tensors are live, which is the limit (is a dispose missing?)", self.len());
        }
        self.shared_len.store(self.len(), Relaxed);
        Ok(((generation << SLOT_BITS | slot).wrapping_mul(SCRAMBLE).wrapping_add(self.secret) & HANDLE_MASK)
            as f64)
    }

    fn key(&self, handle: f64) -> Option<DefaultKey> {
        let bits = Some(handle as u64).filter(|&bits| bits <= HANDLE_MASK && bits as f64 == handle)?;
        let plain = bits.wrapping_sub(self.secret).wrapping_mul(UNSCRAMBLE) & HANDLE_MASK;
        let (slot, generation) = (plain & ((1 << SLOT_BITS) - 1), plain >> SLOT_BITS);
        Some(KeyData::from_ffi((generation << 1 | 1) << 32 | slot).into())
    }

    pub fn get(&self, handle: f64) -> Result<&Arc<Value>> {
        self.key(handle).and_then(|key| self.slots.get(key)?.as_ref()).ok_or_else(|| invalid(handle))
    }

    pub fn remove(&mut self, handle: f64) -> Result<Arc<Value>> {
        let taken = self.key(handle).and_then(|key| Some((key, self.slots.get_mut(key)?.take()?)));
        let (key, value) = taken.ok_or_else(|| invalid(handle))?;
        if slot_and_generation(key).1 == self.last_generation {
            self.retired += 1;
        } else {
            self.slots.remove(key);
        }
        self.shared_len.store(self.len(), Relaxed);
        Ok(value)
    }
}

fn invalid(handle: f64) -> Error {
    let causes = "it was disposed, belongs to another thread, or never existed";
    Error::new(Code::InvalidHandle, format!("handle {handle} names no tensor: {causes}"))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::tensor::DType;

    #[test]
    fn a_slot_retires_before_its_handles_could_repeat() {
        let mut table = Handles { last_generation: 99, ..Handles::new() };
        let mut seen = HashSet::new();
        for _ in 0..1000 {
            let handle = table.insert(Value::pending(DType::F32, 1)).unwrap();
            assert!(seen.insert(handle.to_bits()));
            table.remove(handle).unwrap();
            assert_eq!(table.remove(handle).err().unwrap().code, Code::InvalidHandle);
        }
        assert_eq!((table.retired, table.len()), (10, 0));
    }

    #[test]
    fn only_the_exact_handle_on_its_own_table_is_valid() {
        let (mut table, mut other) = (Handles::new(), Handles::new());
        let mut insert = |_| {
            other.insert(Value::pending(DType::F32, 1)).unwrap();
            table.insert(Value::pending(DType::F32, 1)).unwrap()
        };
        let handles: Vec<_> = (0..1000).map(&mut insert).collect();
        for handle in handles {
            assert!(table.get(handle).is_ok() && other.get(handle).is_err());
            for forged in [handle + 1.0, handle - 1.0, -handle, handle + 2f64.powi(53), f64::NAN, 0.5] {
                assert!(table.get(forged).is_err());
            }
        }
    }
}
