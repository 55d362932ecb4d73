//! All parallelism goes through [`Threads::for_each`].
//!
//! The calling thread works too, and borrows only those pool threads that are idle. A pool thread therefore
//! never waits for a lock or for another caller, and a busy process degrades to one thread per caller.

pub mod cores;
mod helpers;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use helpers::Helpers;
use parking_lot::Mutex;

/// Below this many cycles (about 20 µs), sharing work costs more than it saves.
const MIN_SHARED_COST: usize = 60_000;
/// Enough tasks for a thread that falls behind to be relieved in small steps.
const TASKS_PER_THREAD: usize = 8;
const MIN_TASK_COST: usize = 20_000;

#[derive(Clone)]
pub struct Threads {
    count: usize,
    helpers: Option<Arc<Helpers>>,
    /// Whether one core is left to the program, which is busy with something else.
    spares_core: Option<Arc<AtomicBool>>,
}

impl Threads {
    pub const SERIAL: Self = Self { count: 1, helpers: None, spares_core: None };

    pub fn new(count: usize) -> Self {
        if count == 1 {
            return Self::SERIAL;
        }
        Self { count, helpers: Helpers::at_least(count - 1), spares_core: Some(Arc::default()) }
    }

    /// The same threads, unaffected by [`Self::spare_core`] on these.
    pub fn unshared(&self) -> Self {
        Self { spares_core: None, ..self.clone() }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Has these threads and their clones work with one fewer, or with all again, even in mid-op.
    pub fn spare_core(&self, spare: bool) {
        self.spares_core.iter().for_each(|flag| flag.store(spare, Relaxed));
    }

    pub fn has_idle_helper(&self) -> bool {
        self.usable() > 1 && self.helpers.as_ref().is_some_and(|helpers| helpers.has_idle())
    }

    fn usable(&self) -> usize {
        self.count - usize::from(self.spares_core.as_ref().is_some_and(|flag| flag.load(Relaxed)))
    }

    /// Into how many tasks to cut work that takes about `cost` cycles.
    pub fn task_count(&self, cost: usize) -> usize {
        if self.count == 1 || cost < MIN_SHARED_COST {
            return 1;
        }
        match cost / MIN_TASK_COST {
            tasks if tasks < self.count => tasks,
            tasks => (tasks / self.count).min(TASKS_PER_THREAD) * self.count,
        }
    }

    /// Cuts `out` between rows of `row_len`, and calls `run` with each piece and the index of its first row.
    pub fn for_rows<T: Send>(
        &self,
        out: &mut [T],
        row_len: usize,
        row_cost: usize,
        run: impl Fn(usize, &mut [T]) + Sync,
    ) {
        if out.is_empty() {
            return;
        }
        let rows = out.len().div_ceil(row_len);
        let rows_per_task = rows.div_ceil(self.task_count(rows.saturating_mul(row_cost)));
        let pieces = out.chunks_mut(rows_per_task * row_len).enumerate();
        self.for_each(pieces, |(task, piece)| run(task * rows_per_task, piece));
    }

    /// Runs every task. Each thread starts on a stretch of them, and then helps the others from the far end.
    pub fn for_each<T: Send>(&self, tasks: impl Iterator<Item = T>, run: impl Fn(T) + Sync) {
        let Some(helpers) = self.helpers.as_ref().filter(|_| tasks.size_hint().1 != Some(1)) else {
            return tasks.for_each(run);
        };
        let mut tasks: VecDeque<_> = tasks.collect();
        std::iter::from_fn(|| (self.usable() == 1).then(|| tasks.pop_front())?).for_each(&run);
        let count = tasks.len();
        let threads = 1 + helpers.claim(self.usable().min(count).saturating_sub(1));
        let shares = (0..threads).rev().map(|share| tasks.split_off(count * share / threads));
        let shares: Vec<_> =
            shares.map(|tasks| CachePadded::new((AtomicBool::new(false), Mutex::new(tasks)))).collect();
        helpers.run_on(threads, &|| {
            // A core takes the same share of every op, so it reads what it wrote and writes where it wrote
            // before. Where cores do not share a cache, that is worth as much as the second core itself.
            let mut order = shares.iter().cycle().skip(cores::current() % threads);
            let own = order.find(|share| !share.0.swap(true, Relaxed)).expect("one share for each thread");
            std::iter::from_fn(|| own.1.lock().pop_front()).for_each(&run);
            for share in order.take(threads - 1) {
                std::iter::from_fn(|| share.1.lock().pop_back()).for_each(&run);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn concurrent_callers_each_run_every_row_once() {
        std::thread::scope(|scope| {
            for count in [1, 2, 3, 8] {
                scope.spawn(move || {
                    for rows in 0..200 {
                        let mut out = vec![0; rows * 3];
                        Threads::new(count).for_rows(&mut out, 3, MIN_SHARED_COST, |first, piece| {
                            piece.iter_mut().zip(first * 3..).for_each(|(value, index)| *value += index);
                        });
                        assert!(out.into_iter().eq(0..rows * 3));
                    }
                });
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_lives_on() {
        let threads = Threads::new(4);
        let failed = crate::error::guard(|| {
            threads.for_each(0..64, |task| assert_ne!(task, 63, "planted"));
            Ok(())
        });
        assert!(failed.unwrap_err().message.contains("planted"));
        let sum = AtomicUsize::new(0);
        threads.for_each(0..64, |task| _ = sum.fetch_add(task, Relaxed));
        assert_eq!(sum.into_inner(), 63 * 64 / 2);
    }
}
