//! The memory of all threads together, and the one limit on it. A weight that workers share counts once.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Result, bail};

const NO_LIMIT: usize = isize::MAX as usize;

/// Zero until it is first set.
static LIMIT: AtomicUsize = AtomicUsize::new(0);
/// All that the limit counts: tensors, and what is charged besides.
static HELD: AtomicUsize = AtomicUsize::new(0);
static CHARGED: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

pub fn limit() -> Option<usize> {
    Some(LIMIT.load(Relaxed)).filter(|limit| (1..NO_LIMIT).contains(limit))
}

pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes.max(1), Relaxed);
}

/// A worker that starts must not undo what the program has set since the process started.
pub fn set_first_limit(bytes: usize) {
    _ = LIMIT.compare_exchange(0, bytes.max(1), Relaxed, Relaxed);
}

pub fn live_bytes() -> usize {
    HELD.load(Relaxed).saturating_sub(CHARGED.load(Relaxed))
}

pub fn peak_bytes() -> usize {
    PEAK.load(Relaxed)
}

pub(super) fn headroom() -> usize {
    limit().map_or(usize::MAX, |limit| limit.saturating_sub(HELD.load(Relaxed)))
}

fn hold(bytes: usize) -> Result<()> {
    let limit = limit().unwrap_or(NO_LIMIT);
    let add = |held: usize| held.checked_add(bytes).filter(|&total| total <= limit || bytes == 0);
    match HELD.fetch_update(Relaxed, Relaxed, add) {
        Ok(_) => Ok(()),
        Err(held) => bail!(
            OutOfMemory,
            "{bytes} more bytes would pass the process's memory limit of {limit}; \
             all threads together hold {held} bytes (is a dispose missing?)"
        ),
    }
}

pub(super) fn add_buffer(bytes: usize) -> Result<()> {
    hold(bytes)?;
    let live = live_bytes();
    if live > PEAK.load(Relaxed) {
        PEAK.fetch_max(live, Relaxed);
    }
    Ok(())
}

pub(super) fn remove_buffer(bytes: usize) {
    HELD.fetch_sub(bytes, Relaxed);
}

pub(super) fn add_charge(bytes: usize) -> Result<()> {
    hold(bytes)?;
    CHARGED.fetch_add(bytes, Relaxed);
    Ok(())
}

pub(super) fn remove_charge(bytes: usize) {
    CHARGED.fetch_sub(bytes, Relaxed);
    HELD.fetch_sub(bytes, Relaxed);
}
