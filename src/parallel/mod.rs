//! All parallelism goes through [`Threads::for_each_with`].
//!
//! The calling thread works too, and borrows only helpers that are free, for cores that are free. A busy process
//! or a busy machine therefore degrades to one thread for each caller.

pub mod background;
pub mod cores;
mod governor;
mod helpers;
mod notice;
mod stopwatch;

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use helpers::Helpers;
pub use helpers::lock_soon;
use parking_lot::Mutex;

/// Below this many cycles (about 20 µs), waking a helper costs more than it saves.
const MIN_SHARED_COST: usize = 60_000;
/// Enough tasks for a thread that falls behind to be relieved in small steps.
const TASKS_PER_THREAD: usize = 8;
const MIN_TASK_COST: usize = 10_000;

#[derive(Clone)]
pub struct Threads {
    most: usize,
    helpers: Option<Arc<Helpers>>,
    /// Whether it makes do with fewer when cores are short.
    adapts: bool,
}

impl Threads {
    pub const SERIAL: Self = Self { most: 1, helpers: None, adapts: false };

    /// Up to `most` threads, and no more than there are cores.
    pub fn new(most: usize) -> Self {
        Self { most: most.min(cores::at_once()), adapts: true, ..Self::exactly(most) }
    }

    /// Cuts work for `count` threads on any machine and under any load, which makes a test repeatable.
    pub fn exactly(count: usize) -> Self {
        if count <= 1 {
            return Self::SERIAL;
        }
        Self { most: count, helpers: Helpers::at_least(count - 1), adapts: false }
    }

    /// How many threads to cut work for. It can change from one call to the next.
    pub fn count(&self) -> usize {
        if self.adapts { self.most.min(governor::limit()) } else { self.most }
    }

    /// How many cores the process has for helpers at this moment.
    pub fn free_cores(&self) -> usize {
        if self.most == 1 {
            return 0;
        }
        if !self.adapts {
            return usize::MAX;
        }
        let cores = cores::sustained().max(self.most).min(governor::limit());
        cores.saturating_sub(cores::occupied().max(1))
    }

    /// Into how many tasks to cut work that takes about `cost` cycles.
    pub fn task_count(&self, cost: usize) -> usize {
        let is_awake = || self.helpers.as_ref().is_some_and(|helpers| helpers.is_awake());
        if cost < 2 * MIN_TASK_COST || (cost < MIN_SHARED_COST && !is_awake()) {
            return 1;
        }
        match (cost / MIN_TASK_COST, self.count()) {
            (_, 1) => 1,
            (tasks, threads) if tasks < threads => tasks,
            (tasks, threads) => (tasks / threads).min(TASKS_PER_THREAD) * threads,
        }
    }

    /// Wakes the helpers for work that is about to come, so that they are there for its first op.
    pub fn rouse(&self) {
        self.for_each(0..self.count(), |_| {});
    }

    /// Cuts `out` between rows of `row_len`, and calls `run` with each piece and the index of its first row.
    pub fn for_rows<T: Send>(
        &self,
        out: &mut [T],
        row_len: usize,
        row_cost: usize,
        run: impl Fn(usize, &mut [T]) + Sync,
    ) {
        self.share_rows(out, row_len, row_cost, &run);
    }

    /// One copy for each type of element. One for each caller would add a twentieth to the binary.
    #[inline(never)]
    fn share_rows<T: Send>(
        &self,
        out: &mut [T],
        row_len: usize,
        row_cost: usize,
        run: &(dyn Fn(usize, &mut [T]) + Sync),
    ) {
        if out.is_empty() {
            return;
        }
        let rows = out.len().div_ceil(row_len);
        let rows_per_task = rows.div_ceil(self.task_count(rows.saturating_mul(row_cost)));
        let pieces = out.chunks_mut(rows_per_task * row_len).enumerate();
        self.for_each(pieces, |(task, piece)| run(task * rows_per_task, piece));
    }

    /// Runs every task. Each thread starts on a stretch of them, and then takes the far half of another's.
    pub fn for_each<T: Send>(&self, tasks: impl Iterator<Item = T>, run: impl Fn(T) + Sync) {
        self.for_each_with(tasks, |(): &mut (), task| run(task));
    }

    /// [`Self::for_each`], with something that each thread keeps from one of its tasks to the next.
    pub fn for_each_with<T: Send, Kept: Default>(
        &self,
        tasks: impl Iterator<Item = T>,
        run: impl Fn(&mut Kept, T) + Sync,
    ) {
        let mut kept = Kept::default();
        let Some(helpers) = self.helpers.as_ref().filter(|_| tasks.size_hint().1 != Some(1)) else {
            return tasks.for_each(|task| run(&mut kept, task));
        };
        let mut tasks: VecDeque<_> = tasks.collect();
        // Alone for as long as it must be: a core may come free in mid-op.
        let team = loop {
            let team = helpers.claim(self.most.min(tasks.len()).saturating_sub(1), self.free_cores());
            if team.size() > 1 {
                break team;
            }
            let Some(task) = tasks.pop_front() else { return };
            run(&mut kept, task);
        };
        drop(kept);
        let (threads, count) = (team.size(), tasks.len());
        let shares = (0..threads).rev().map(|share| tasks.split_off(count * share / threads));
        let shares: Vec<_> = shares.map(|tasks| CachePadded::new(Mutex::new(tasks))).collect();
        team.run(count, &|thread| {
            let mut kept = Kept::default();
            // A thread takes the same share of every op, so it reads what it wrote and writes where it wrote
            // before. Where cores do not share a cache, that is worth as much as the second core itself.
            loop {
                std::iter::from_fn(|| shares[thread].lock().pop_front())
                    .for_each(|task| run(&mut kept, task));
                let mut others = shares.iter().cycle().skip(thread + 1).take(threads - 1);
                let Some(half) = others.find_map(|share| far_half(&mut share.lock())) else { return };
                *shares[thread].lock() = half;
            }
        });
    }
}

fn far_half<T>(tasks: &mut VecDeque<T>) -> Option<VecDeque<T>> {
    (!tasks.is_empty()).then(|| tasks.split_off(tasks.len() / 2))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    #[test]
    fn concurrent_callers_each_run_every_row_once() {
        std::thread::scope(|scope| {
            for count in [1, 2, 3, 8] {
                scope.spawn(move || {
                    for rows in 0..200 {
                        let mut out = vec![0; rows * 3];
                        Threads::exactly(count).for_rows(&mut out, 3, MIN_SHARED_COST, |first, piece| {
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
        let threads = Threads::exactly(4);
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
