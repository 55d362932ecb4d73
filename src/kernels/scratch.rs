//! Working memory for one task, which its thread keeps for the next.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

const CACHE_LINE: usize = 64;
/// A larger block goes back to the system.
const MAX_KEPT_BYTES: usize = 2 << 20;

thread_local! {
    static FREE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Starts on a cache line, and holds whatever an earlier task left.
pub struct Scratch<T> {
    block: Vec<u8>,
    start: usize,
    bytes: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Self {
        let bytes = len * size_of::<T>();
        let mut block = FREE.with_borrow_mut(Vec::pop).unwrap_or_default();
        if block.len() < bytes + CACHE_LINE {
            block = vec![0; bytes + CACHE_LINE];
        }
        let start = block.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Self { block, start, bytes, element: PhantomData }
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        cast_slice(&self.block[self.start..][..self.bytes])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        cast_slice_mut(&mut self.block[self.start..][..self.bytes])
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if self.bytes <= MAX_KEPT_BYTES {
            FREE.with_borrow_mut(|free| free.push(std::mem::take(&mut self.block)));
        }
    }
}
