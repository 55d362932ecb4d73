//! The process-wide threads that help a caller with an op.
//!
//! A caller offers its work to some helpers, and starts on it. When it runs out, it withdraws the offers. So it
//! waits only for a helper that is in the middle of a piece, and never for one that has yet to get a core.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
// Unlike parking_lot's, this lock does not yield before it sleeps, which could give away a whole time slice.
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use rayon::{ThreadPool, ThreadPoolBuilder};
use smallvec::SmallVec;

use super::cores;
use super::governor::{self, Timing};
use super::stopwatch::Stopwatch;

/// How long a helper stays awake for the next op. Waking one takes longer than a small layer does.
const LINGER: Duration = Duration::from_micros(150);
/// How long a caller spins for a helper's last piece. After that, the helper has most likely lost its core.
const PATIENCE: Duration = Duration::from_micros(600);

/// Its argument numbers the threads that share it. The caller is 0.
pub type Work<'a> = dyn Fn(usize) + Sync + 'a;

pub struct Helpers {
    pool: ThreadPool,
    desks: Box<[Arc<CachePadded<Desk>>]>,
}

/// The process-wide pool, replaced when someone asks for more threads than it has.
static HELPERS: parking_lot::Mutex<Option<Arc<Helpers>>> = parking_lot::Mutex::new(None);

impl Helpers {
    fn start(count: usize) -> Option<Self> {
        let builder = ThreadPoolBuilder::new().num_threads(count).thread_name(|i| format!("tenon-{i}"));
        Some(Self { pool: builder.build().ok()?, desks: (0..count).map(|_| Arc::default()).collect() })
    }

    pub fn at_least(count: usize) -> Option<Arc<Self>> {
        let mut shared = HELPERS.lock();
        if shared.as_ref().is_none_or(|helpers| helpers.desks.len() < count) {
            // Where the system refuses more threads, those that exist will do.
            *shared = Self::start(count).map(Arc::new).or(shared.take());
        }
        shared.clone()
    }

    /// Whether one would start on an offer at once.
    pub fn is_awake(&self) -> bool {
        self.desks.first().is_some_and(|desk| desk.is_awake.load(Relaxed))
    }

    /// Up to `wanted` helpers that no other caller has, from among the first `allowed`.
    pub fn claim(&self, wanted: usize, allowed: usize) -> Team<'_> {
        let free = self.desks.iter().take(allowed).filter(|desk| !desk.is_claimed.swap(true, Acquire));
        Team { pool: &self.pool, desks: free.take(wanted).collect() }
    }
}

/// Where one helper finds its work.
#[derive(Default)]
struct Desk {
    is_claimed: AtomicBool,
    /// What the helper watches while it spins.
    has_offer: AtomicBool,
    is_awake: AtomicBool,
    callers_core: AtomicUsize,
    /// The helper holds this lock for as long as it works.
    tray: Mutex<Tray>,
}

#[derive(Default)]
struct Tray {
    offer: Option<(&'static Work<'static>, usize)>,
    panic: Option<Box<dyn Any + Send>>,
}

/// Spins until `attempt` gives something, for at most `patience`.
fn spin<T>(patience: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let outcome = attempt();
        if outcome.is_some() || start.elapsed() >= patience {
            return outcome;
        }
        std::hint::spin_loop();
    }
}

/// Takes a lock that a thread holds for one piece of work, which is over sooner than a sleeper could be woken.
pub fn lock_soon<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    spin(PATIENCE, || mutex.try_lock().ok())
        .unwrap_or_else(|| mutex.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Desk {
    fn lock(&self) -> MutexGuard<'_, Tray> {
        lock_soon(&self.tray)
    }

    /// Takes offers until they stop coming, which for a model is at the end of its run.
    fn serve(&self) {
        loop {
            while spin(LINGER, || self.has_offer.load(Acquire).then_some(())).is_some() {
                self.has_offer.store(false, Relaxed);
                // Before the lock, since getting the other core may take a time slice.
                cores::leave(self.callers_core.load(Relaxed));
                self.take_offer();
            }
            self.is_awake.store(false, SeqCst);
            // An offer that came just now has found this helper awake, and so has called no other.
            if !self.has_offer.load(SeqCst) || self.is_awake.swap(true, SeqCst) {
                return;
            }
        }
    }

    fn take_offer(&self) {
        let mut tray = self.lock();
        if let Some((work, number)) = tray.offer.take() {
            tray.panic = catch_unwind(AssertUnwindSafe(|| work(number))).err();
        }
    }
}

/// The helpers that one caller has for one op.
pub struct Team<'a> {
    pool: &'a ThreadPool,
    desks: SmallVec<[&'a Arc<CachePadded<Desk>>; 8]>,
}

impl Team<'_> {
    /// With the caller.
    pub fn size(&self) -> usize {
        1 + self.desks.len()
    }

    /// Runs `work` here, and on each helper that arrives before that has returned. It has `pieces` in all.
    pub fn run(self, pieces: usize, work: &Work) {
        let (threads, stopwatch) = (self.size(), Stopwatch::start());
        // SAFETY: Only the lifetime changes. The reference goes nowhere but into trays, and a helper uses it only
        // while it holds its tray's lock. Dropping `self` takes each of those locks and empties the tray, and
        // happens before this function returns or unwinds.
        #[expect(unsafe_code)]
        self.offer(unsafe { std::mem::transmute::<&Work, &'static Work<'static>>(work) });
        work(0);
        let (working, descheduled) = (stopwatch.elapsed(), stopwatch.off_core());
        drop(self);

        let total = stopwatch.elapsed();
        // Waiting for as long as one piece takes is no sign of trouble.
        let piece = working.saturating_sub(descheduled).div_f64((pieces / threads).max(1) as f64);
        let stalled = Some(total - working).filter(|&wait| wait > PATIENCE + piece).unwrap_or_default();
        governor::record(Timing { threads, total, descheduled, stalled });
    }

    fn offer(&self, work: &'static Work<'static>) {
        let core = cores::current().unwrap_or_default();
        let mut has_woken = false;
        for (number, &desk) in (1..).zip(&self.desks) {
            desk.lock().offer = Some((work, number));
            desk.callers_core.store(core, Relaxed);
            desk.has_offer.store(true, SeqCst);
            if !desk.is_awake.swap(true, SeqCst) {
                let desk = desk.clone();
                self.pool.spawn(move || desk.serve());
                has_woken = true;
            }
        }
        // A helper that was woken onto this core needs a moment on it, to leave. But beside other work, a yield
        // gives away a whole time slice.
        if has_woken && governor::is_calm() {
            std::thread::yield_now();
        }
    }
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        let mut panic = None;
        for desk in &self.desks {
            let tray = std::mem::take(&mut *desk.lock());
            desk.is_claimed.store(false, Release);
            panic = panic.or(tray.panic);
        }
        if let Some(panic) = panic.filter(|_| !std::thread::panicking()) {
            resume_unwind(panic);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn no_one_waits_for_a_helper_that_has_not_started() {
        let helpers = Helpers::start(1).unwrap();
        let (release, released) = mpsc::channel::<()>();
        helpers.pool.spawn(move || _ = released.recv());
        let workers = parking_lot::Mutex::new(Vec::new());
        helpers.claim(1, 1).run(2, &|number| workers.lock().push(number));

        // Once it does start, it finds the old offer gone, and takes the next.
        drop(release);
        let both = Barrier::new(2);
        helpers.claim(1, 1).run(2, &|_| _ = both.wait());
        assert_eq!(workers.into_inner(), [0]);
    }

    #[test]
    fn a_caller_that_panics_still_waits_for_its_helper() {
        let helpers = Helpers::start(1).unwrap();
        let (both, has_finished) = (Barrier::new(2), AtomicBool::new(false));
        let work = |number| {
            both.wait();
            assert_ne!(number, 0, "planted");
            std::thread::sleep(Duration::from_millis(20));
            has_finished.store(true, Relaxed);
        };
        assert!(catch_unwind(AssertUnwindSafe(|| helpers.claim(1, 1).run(2, &work))).is_err());
        assert!(has_finished.load(Relaxed));
    }

    #[test]
    fn a_helpers_panic_reaches_its_caller() {
        let (helpers, both) = (Helpers::start(1).unwrap(), Barrier::new(2));
        let work = |number| {
            both.wait();
            assert_eq!(number, 0, "planted");
        };
        assert!(catch_unwind(AssertUnwindSafe(|| helpers.claim(1, 1).run(2, &work))).is_err());
        helpers.claim(1, 1).run(2, &|_| _ = both.wait());
    }

    #[test]
    fn a_helper_serves_one_caller_at_a_time() {
        let helpers = Helpers::start(3).unwrap();
        let first = helpers.claim(2, 3);
        assert_eq!([first.size(), helpers.claim(2, 3).size(), helpers.claim(2, 2).size()], [3, 2, 1]);
        drop(first);
        assert_eq!(helpers.claim(5, 5).size(), 4);
    }
}
