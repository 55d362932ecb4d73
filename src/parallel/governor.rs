//! Decides how many threads may share an op, from how the last ones went.
//!
//! A helper that has only part of a core still helps, so a busy neighbour alone changes nothing. Threads are
//! dropped when the callers pay for them: by being kept off their own cores, or by waiting for a helper that has
//! lost its core in mid-piece. Then the machine or the quota is used up, and sharing an op only adds to its cost.
//!
//! All threads come back at each full second of the system's clock. Processes therefore try, and give up, together.
//! If each kept its own time, the first to come back would take over the core that another had just left in peace.
//! A try costs time too, so once two in a row have found the cores used up, only every fourth second has one.
//!
//! The cause may be gone long before that: V8 compiles in bursts, and a virtual machine's host has hiccups. So in
//! between, threads come back a few at a time while cores stand idle.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::cores;
use super::notice::{Notice, Topic};

/// Many of the system's time slices, and more than a quota's usual period.
const WINDOW: Duration = Duration::from_millis(125);
const WINDOWS_PER_ROUND: u128 = 8;
const ROUNDS_PER_TRY_WHEN_CROWDED: u128 = 4;
/// The share of their time that callers may lose. On two cores they lose about 0.1 beside one busy thread, where
/// the helper pays, and 0.3 to 0.4 beside another process with two, where it does not.
const TOLERATED_LOSS: f64 = 0.18;
/// From this loss on, a process says that it is strained. Of two that are, each does better with fewer threads.
const STRAINING_LOSS: f64 = 0.05;
/// The loss to bear once another Tenon process has given way: any sign of shared cores is enough to follow it.
const TOLERATED_LOSS_AMONG_PEERS: f64 = 0.02;
/// A thread that only takes turns with others is back on its core by then.
const LONGEST_SLICE: Duration = Duration::from_millis(16);
/// This much of one core's time, idle, counts as a free core. It is measured in 10 ms ticks.
const FREE_SHARE: f64 = 0.7;
const UNLIMITED: usize = usize::MAX;

/// How shared ops went for their callers.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// The most that shared one.
    pub threads: usize,
    pub total: Duration,
    /// The part of that in which the caller had work, and no core.
    pub descheduled: Duration,
    /// The part in which it waited for a helper that was overdue.
    pub stalled: Duration,
}

impl Timing {
    /// A quota stops all threads, and it is chance whether the caller was working or waiting just then. Without
    /// one, so long a wait is a hiccup of the machine.
    fn allowing_for_quota(self, has_quota: impl FnOnce() -> bool) -> Self {
        if self.stalled <= LONGEST_SLICE || !has_quota() {
            return self;
        }
        Self { descheduled: self.descheduled + self.stalled, stalled: Duration::ZERO, ..self }
    }

    fn has_lacked_cores(&self) -> bool {
        self.descheduled > self.total.max(WINDOW / 3) / 3
    }

    /// How many threads would have done better, if any.
    fn better_count(&self, tolerated_loss: f64) -> Option<usize> {
        let Self { threads, total, descheduled, stalled } = *self;
        // A few ops say little, and so count as this much time.
        let total = total.max(WINDOW / 3);
        if self.has_lacked_cores() {
            return Some(threads / 2);
        }
        (descheduled + stalled > total.mul_f64(tolerated_loss)).then(|| threads - threads.div_ceil(4))
    }
}

struct Governor {
    /// Counted from the start of the system's clock.
    window: u128,
    timing: Timing,
    limit: usize,
    /// Its notices for this round.
    strained: Option<Notice>,
    gave_way: Option<Notice>,
    /// Whether this try has found the cores used up, and whether the one before did.
    is_crowded: bool,
    was_crowded: bool,
    /// When it last looked, since it has had a limit, and the cores' idle time then.
    last_look: (Duration, Option<Duration>),
}

impl Governor {
    const NEW: Self = Self {
        window: 0,
        timing: Timing {
            threads: 0,
            total: Duration::ZERO,
            descheduled: Duration::ZERO,
            stalled: Duration::ZERO,
        },
        limit: UNLIMITED,
        strained: None,
        gave_way: None,
        is_crowded: false,
        was_crowded: false,
        last_look: (Duration::ZERO, None),
    };

    fn advance_to(&mut self, now: Duration) {
        let window = now.as_millis() / WINDOW.as_millis();
        if window == self.window {
            return;
        }
        let (round, last_round) = (window / WINDOWS_PER_ROUND, self.round());
        let is_try_due = round / ROUNDS_PER_TRY_WHEN_CROWDED != last_round / ROUNDS_PER_TRY_WHEN_CROWDED;
        if round == last_round {
            self.judge();
        } else if self.is_crowded && self.was_crowded && !is_try_due {
            self.gave_way = Notice::post(Topic::GaveWay, round);
        } else {
            *self = Self { was_crowded: self.is_crowded, ..Self::NEW };
        }
        self.window = window;
    }

    /// Raises the limit by half of the cores that have been free since the last look. Others may see them too.
    fn look_for_free_cores(&mut self, now: Duration, idle_time: impl FnOnce() -> Option<Duration>) {
        let (then, idle_then) = self.last_look;
        let passed = now.saturating_sub(then);
        if self.limit == UNLIMITED || passed < WINDOW {
            return;
        }
        let idle = idle_time();
        self.last_look = (now, idle);
        if let Some((idle, idle_then)) = idle.zip(idle_then) {
            let free = idle.saturating_sub(idle_then).div_duration_f64(passed) + 1.0 - FREE_SHARE;
            self.limit = self.limit.saturating_add((free as usize).div_ceil(2));
        }
    }

    fn round(&self) -> u128 {
        self.window / WINDOWS_PER_ROUND
    }

    fn judge(&mut self) {
        let timing = std::mem::take(&mut self.timing);
        let Some(fewer) = timing.better_count(TOLERATED_LOSS_AMONG_PEERS) else { return };
        let round = self.round();
        let mut has_rival = self.gave_way.is_none() && Notice::is_posted(Topic::GaveWay, round);
        if self.strained.is_none() && timing.better_count(STRAINING_LOSS).is_some() {
            self.strained = Notice::post(Topic::Strained, round);
            has_rival |= self.strained.is_none() && Notice::is_posted(Topic::Strained, round);
        }
        if has_rival || timing.better_count(TOLERATED_LOSS).is_some() {
            self.limit = self.limit.min(fewer).max(1);
            self.is_crowded |= has_rival || timing.has_lacked_cores();
            self.gave_way = self.gave_way.take().or_else(|| Notice::post(Topic::GaveWay, round));
        }
    }

    fn add(&mut self, op: Timing) {
        self.timing.threads = self.timing.threads.max(op.threads);
        self.timing.total += op.total;
        self.timing.descheduled += op.descheduled;
        self.timing.stalled += op.stalled;
        // The rest of the window could not make up for this.
        if self.timing.descheduled + self.timing.stalled > WINDOW.mul_f64(TOLERATED_LOSS) {
            self.judge();
        }
    }
}

static GOVERNOR: Mutex<Governor> = Mutex::new(Governor::NEW);
/// A copy of its limit, so that an idle machine pays one load for it.
static LIMIT: AtomicUsize = AtomicUsize::new(UNLIMITED);

/// The most threads that should share an op now.
pub fn limit() -> usize {
    if LIMIT.load(Relaxed) != UNLIMITED {
        record(Timing::default());
    }
    LIMIT.load(Relaxed)
}

/// Whether callers have lately had their cores to themselves.
pub fn is_calm() -> bool {
    GOVERNOR.try_lock().is_some_and(|governor| governor.timing.descheduled < WINDOW / 50)
}

pub fn record(op: Timing) {
    let op = op.allowing_for_quota(|| cores::allowed_now() < op.threads);
    // Losing one op's figures is better than waiting for a thread that may have no core.
    let Some(mut governor) = GOVERNOR.try_lock() else { return };
    governor.add(op);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    governor.advance_to(now);
    governor.look_for_free_cores(now, cores::idle_time);
    LIMIT.store(governor.limit, Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Notices are machine-wide, so each test has rounds that no other test or process uses.
    fn unused_round() -> Duration {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Duration::from_secs((u64::from(std::process::id()) << 32) + 16 * COUNT.fetch_add(1, Relaxed) as u64)
    }

    fn governor_at(start: Duration) -> Governor {
        let mut governor = Governor::NEW;
        governor.advance_to(start);
        governor
    }

    fn window_with(threads: usize, shares: [f64; 2]) -> Timing {
        let [descheduled, stalled] = shares.map(|share| WINDOW.mul_f64(share));
        Timing { threads, total: WINDOW, descheduled, stalled }
    }

    /// The limit after each window of one round and the first of the next, if ops go as `machine` says.
    fn limits(threads: usize, machine: impl Fn(usize) -> [f64; 2]) -> Vec<usize> {
        let start = unused_round();
        let mut governor = governor_at(start);
        let run_window = |window: u32| {
            let threads = threads.min(governor.limit);
            governor.add(window_with(threads, machine(threads)));
            governor.advance_to(start + WINDOW * window);
            governor.limit
        };
        (1..=WINDOWS_PER_ROUND as u32).map(run_window).map(|limit| limit.min(threads)).collect()
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_process_that_shares_cores_follows_one_that_gives_way() {
        let start = unused_round();
        let governors = [[0.4, 0.0], [0.02, 0.04], [0.0, 0.0]].map(|shares| {
            let mut governor = governor_at(start);
            governor.add(window_with(2, shares));
            governor.advance_to(start + WINDOW);
            governor
        });
        assert_eq!(governors.map(|governor| governor.limit), [1, 1, UNLIMITED]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn two_processes_that_would_each_bear_their_loss_both_give_way() {
        let start = unused_round();
        let mut governors = [(); 2].map(|()| governor_at(start));
        let limits = [1, 2].map(|window| {
            governors.each_mut().map(|governor| {
                governor.add(window_with(2, [0.1, 0.0]));
                governor.advance_to(start + WINDOW * window);
                governor.limit
            })
        });
        assert_eq!(limits, [[UNLIMITED, 1], [1, 1]]);
    }

    #[test]
    fn tries_grow_rare_while_the_cores_stay_used_up() {
        let start = unused_round();
        let mut governor = governor_at(start);
        let has_try = |&second: &u64| {
            governor.advance_to(start + Duration::from_secs(second));
            let has_try = governor.limit > 1;
            if has_try {
                governor.add(window_with(2, [if second < 8 { 0.5 } else { 0.0 }, 0.0]));
            }
            has_try
        };
        assert_eq!((0..11).filter(has_try).collect::<Vec<_>>(), [0, 1, 4, 8, 9, 10]);
    }

    #[test]
    fn threads_come_back_while_cores_stand_idle() {
        let start = unused_round();
        let mut governor = governor_at(start);
        governor.add(window_with(8, [0.5, 0.0]));
        let (mut now, mut idle) = (start, Duration::from_secs(1000));
        let limits = [None, Some(0.0), Some(0.5), Some(0.9), Some(4.0)].map(|idle_cores| {
            now += WINDOW;
            idle += WINDOW.mul_f64(idle_cores.unwrap_or_default());
            governor.look_for_free_cores(now, || idle_cores.and(Some(idle)));
            governor.limit
        });
        assert_eq!(limits, [4, 4, 4, 5, 7]);
    }

    #[test]
    fn a_helper_that_a_quota_stops_shows_the_cores_to_be_used_up() {
        for has_quota in [false, true] {
            let mut governor = governor_at(unused_round());
            governor.add(window_with(2, [0.0, 0.4]).allowing_for_quota(|| has_quota));
            assert_eq!((governor.limit, governor.is_crowded), (1, has_quota));
        }
    }

    #[test]
    fn a_helper_with_half_a_core_stays() {
        assert_eq!(limits(2, |_| [0.02, 0.1]), [2; 8]);
    }

    #[test]
    fn a_helper_that_costs_more_than_it_saves_goes_until_the_next_round() {
        for shares in [[0.5, 0.0], [0.05, 0.25]] {
            assert_eq!(limits(2, |_| shares), [&[1; 7][..], &[2]].concat());
        }
    }

    #[test]
    fn a_large_machine_keeps_the_cores_that_are_free() {
        let four_are_busy = |threads| [0.0, if threads > 12 { 0.6 } else { 0.1 }];
        assert_eq!(limits(16, four_are_busy)[..7], [12; 7]);
        let quota_of_four = |threads| [1.0 - 4.0 / (threads as f64).max(4.0), 0.0];
        assert_eq!(limits(32, quota_of_four)[..5], [16, 8, 4, 4, 4]);
    }

    #[test]
    fn one_lost_time_slice_decides_nothing() {
        let slice = Duration::from_millis(4);
        assert_eq!(
            Timing { threads: 2, total: slice, descheduled: slice, stalled: Duration::ZERO }
                .better_count(TOLERATED_LOSS),
            None
        );
    }

    #[test]
    fn processes_that_give_up_at_different_times_come_back_together() {
        for start in [0, 3, 6] {
            let mut governor = Governor::NEW;
            governor.advance_to(WINDOW * start);
            governor.add(Timing { threads: 2, total: WINDOW, descheduled: WINDOW, ..Timing::default() });
            let back = (start + 1..).find(|&window| {
                governor.advance_to(WINDOW * window);
                governor.limit > 1
            });
            assert_eq!(back.map(|window| WINDOW * window), Some(Duration::from_secs(1)));
        }
    }
}
