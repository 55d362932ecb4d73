//! The process-wide pool of threads that help a caller.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

use super::cores;

/// How long a helper stays awake for the next op. Waking one takes longer than a small layer does.
const LINGER: Duration = Duration::from_micros(150);

pub struct Helpers {
    pool: ThreadPool,
    idle: AtomicUsize,
}

/// The process-wide pool, replaced when someone asks for more threads than it has.
static HELPERS: Mutex<Option<Arc<Helpers>>> = Mutex::new(None);

impl Helpers {
    pub fn at_least(count: usize) -> Option<Arc<Self>> {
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

    pub fn has_idle(&self) -> bool {
        self.idle.load(Relaxed) > 0
    }

    pub fn claim(&self, wanted: usize) -> usize {
        let before = self.idle.fetch_update(AcqRel, Acquire, |idle| Some(idle.saturating_sub(wanted)));
        before.map_or(0, |idle| idle.min(wanted))
    }

    /// Runs `work` on the caller and on the helpers that it has claimed: `threads` in all.
    pub fn run_on(&self, threads: usize, work: &(dyn Fn() + Sync)) {
        if threads == 1 {
            return work();
        }
        let working = AtomicUsize::new(threads - 1);
        let (callers_core, must_wake) = (cores::current(), AWAKE.load(Relaxed) < threads - 1);
        self.pool.in_place_scope(|scope| {
            for _ in 1..threads {
                let shift = Shift { idle: &self.idle, working: &working };
                scope.spawn(move |_| {
                    cores::leave(callers_core);
                    work();
                    if !LINGERING.get() {
                        rayon::spawn(linger);
                    }
                    drop(shift);
                });
            }
            if must_wake {
                // A helper that was woken onto this core needs a moment on it, to leave.
                std::thread::yield_now();
            }
            work();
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

/// How many helpers are lingering.
static AWAKE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static LINGERING: Cell<bool> = const { Cell::new(false) };
}

fn linger() {
    if LINGERING.replace(true) {
        return;
    }
    AWAKE.fetch_add(1, Relaxed);
    let mut last_job = Instant::now();
    while last_job.elapsed() < LINGER {
        match rayon::yield_now() {
            Some(Yield::Executed) => last_job = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
    AWAKE.fetch_sub(1, Relaxed);
    LINGERING.set(false);
}
