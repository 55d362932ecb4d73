//! All parallelism goes through [`Threads::for_each`].
//!
//! The calling thread works too, and borrows only those pool threads that are idle. A pool thread therefore
//! never waits for a lock or for another caller, and a busy process degrades to one thread per caller.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

/// Below this many cycles (about 20 µs), sharing work costs more than it saves.
const MIN_SHARED_COST: usize = 60_000;
/// Enough tasks for a thread that falls behind to be relieved in small steps.
const TASKS_PER_THREAD: usize = 16;
const MIN_TASK_COST: usize = 15_000;
/// How long a helper stays awake for the next op. Waking one takes longer than a small layer does.
const LINGER: Duration = Duration::from_micros(150);

struct Helpers {
    pool: ThreadPool,
    idle: AtomicUsize,
}

/// The process-wide pool, replaced when someone asks for more threads than it has.
static HELPERS: Mutex<Option<Arc<Helpers>>> = Mutex::new(None);

impl Helpers {
    fn at_least(count: usize) -> Option<Arc<Self>> {
        let mut shared = HELPERS.lock();
        if shared.as_ref().is_none_or(|helpers| helpers.pool.current_num_threads() < count) {
            let builder = ThreadPoolBuilder::new().num_threads(count).thread_name(|i| format!("tenon-{i}"));
            // Where the system refuses more threads, those that exist will do.
            if let Ok(pool) = builder.build() {
                *shared = Some(Arc::new(Self { pool, idle: count.into() }));
            }
        }
        shared.clone()
    }

    fn claim(&self, wanted: usize) -> usize {
        let before = self.idle.fetch_update(AcqRel, Acquire, |idle| Some(idle.saturating_sub(wanted)));
        before.map_or(0, |idle| idle.min(wanted))
    }
}

#[derive(Clone)]
pub struct Threads {
    count: usize,
    helpers: Option<Arc<Helpers>>,
}

impl Threads {
    pub const SERIAL: Self = Self { count: 1, helpers: None };

    pub fn new(count: usize) -> Self {
        if count > 1 { Self { count, helpers: Helpers::at_least(count - 1) } } else { Self::SERIAL }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Into how many tasks to cut work that takes about `cost` cycles.
    pub fn task_count(&self, cost: usize) -> usize {
        if self.count == 1 || cost < MIN_SHARED_COST {
            return 1;
        }
        (cost / MIN_TASK_COST).min(self.count * TASKS_PER_THREAD)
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

    /// Runs every task. Neighbouring tasks tend to share a thread, and so its cache.
    pub fn for_each<T: Send>(&self, tasks: impl Iterator<Item = T>, run: impl Fn(T) + Sync) {
        match &self.helpers {
            Some(helpers) if tasks.size_hint().1 != Some(1) => {
                let tasks: Vec<_> = tasks.map(|task| Mutex::new(Some(task))).collect();
                self.share(helpers, tasks.len(), &|index| {
                    let task = tasks[index].lock().take();
                    task.into_iter().for_each(&run);
                });
            }
            _ => tasks.for_each(run),
        }
    }

    fn share(&self, helpers: &Helpers, tasks: usize, run: &(dyn Fn(usize) + Sync)) {
        let claimed = helpers.claim(self.count.min(tasks).saturating_sub(1));
        if claimed == 0 {
            return (0..tasks).for_each(run);
        }
        // Each thread starts on a share of its own, so it reads what it wrote in the previous op.
        let threads = claimed + 1;
        let share_start = |thread: usize| tasks * thread / threads;
        let cursors: Vec<_> = (0..threads).map(|thread| AtomicUsize::new(share_start(thread))).collect();
        let work = |thread: usize| {
            for owner in (thread..threads).chain(0..thread) {
                let next = || Some(cursors[owner].fetch_add(1, Relaxed));
                std::iter::from_fn(next).take_while(|&task| task < share_start(owner + 1)).for_each(run);
            }
        };
        let working = AtomicUsize::new(claimed);
        helpers.pool.in_place_scope(|scope| {
            for thread in 1..threads {
                let (work, shift) = (&work, Shift { idle: &helpers.idle, working: &working });
                scope.spawn(move |_| {
                    work(thread);
                    if !LINGERING.get() {
                        rayon::spawn(linger);
                    }
                    drop(shift);
                });
            }
            work(0);
            // Leaving the scope any earlier would put this thread to sleep for the last few microseconds.
            let patience = Instant::now() + 4 * LINGER;
            while working.load(Acquire) > 0 && Instant::now() < patience {
                std::thread::yield_now();
            }
        });
    }
}

/// Hands a helper back, also when its task panics.
struct Shift<'a> {
    idle: &'a AtomicUsize,
    working: &'a AtomicUsize,
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        self.idle.fetch_add(1, Release);
        self.working.fetch_sub(1, Release);
    }
}

thread_local! {
    static LINGERING: Cell<bool> = const { Cell::new(false) };
}

fn linger() {
    if LINGERING.replace(true) {
        return;
    }
    let mut last_job = Instant::now();
    while last_job.elapsed() < LINGER {
        match rayon::yield_now() {
            Some(Yield::Executed) => last_job = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
    LINGERING.set(false);
}

#[cfg(test)]
mod tests {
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
