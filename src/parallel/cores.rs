//! The machine's cores, and how many of them this process has at work.

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How many threads the process can keep running: its affinity and its cgroup's quota both count.
pub fn sustained() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(allowed_now);
    *COUNT
}

/// [`sustained`], read anew, since a quota can change under a process that runs. This takes some system calls.
pub fn allowed_now() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many can run at one moment. A quota does not lower this.
pub fn at_once() -> usize {
    #[cfg(target_os = "linux")]
    if let Ok(allowed) = rustix::thread::sched_getaffinity(None) {
        return allowed.count() as usize;
    }
    sustained()
}

/// For how long this process's cores have had nothing to do, in sum. Only Linux says. `None` under a quota too,
/// where an idle core is not one that the process may use.
pub fn idle_time() -> Option<Duration> {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{CpuSet, sched_getaffinity};
        let allowed = sched_getaffinity(None).ok().filter(|set| set.count() as usize <= allowed_now())?;
        let table = std::fs::read_to_string("/proc/stat").ok()?;
        Some(idle_time_in(&table, |core| core < CpuSet::MAX_CPU && allowed.is_set(core)))
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// A core's line in `/proc/stat` has its name, and then its user, nice, system and idle times.
#[cfg(target_os = "linux")]
fn idle_time_in(table: &str, is_allowed: impl Fn(usize) -> bool) -> Duration {
    const TICK_MS: u64 = 10;
    let ticks = table.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        let core = fields.next()?.strip_prefix("cpu")?.parse().ok()?;
        fields.nth(3)?.parse::<u64>().ok().filter(|_| is_allowed(core))
    });
    Duration::from_millis(TICK_MS * ticks.sum::<u64>())
}

static OCCUPIED: AtomicUsize = AtomicUsize::new(0);

/// Marks a core as taken by a thread that is not a helper, so that no helper is called to it.
pub struct Occupied(());

pub fn occupy() -> Occupied {
    OCCUPIED.fetch_add(1, Relaxed);
    Occupied(())
}

pub fn occupied() -> usize {
    OCCUPIED.load(Relaxed)
}

impl Drop for Occupied {
    fn drop(&mut self) {
        OCCUPIED.fetch_sub(1, Relaxed);
    }
}

/// The core that this thread is on. Only Linux says.
pub fn current() -> Option<usize> {
    #[cfg(target_os = "linux")]
    return Some(rustix::thread::sched_getcpu());
    #[cfg(not(target_os = "linux"))]
    return None;
}

/// Moves this thread off `core` if it is there, without pinning it anywhere.
///
/// Where no core is idle, Linux wakes a helper on its caller's core and leaves it there, since that is as even as
/// any other place. But there it can only take turns with the thread that it is meant to help.
pub fn leave(core: usize) {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
        if current() == Some(core)
            && core < CpuSet::MAX_CPU
            && let Ok(allowed) = sched_getaffinity(None)
        {
            let mut others = allowed;
            others.unset(core);
            if sched_setaffinity(None, &others).is_ok() {
                _ = sched_setaffinity(None, &allowed);
            }
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = core;
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_the_allowed_cores_count_as_idle() {
        let table = "cpu  3 3 3 321 3\ncpu0 1 1 1 1 1\ncpu1 1 1 1 20 1\ncpu12 1 1 1 300 1\nintr 9 9 9 9 9\n";
        assert_eq!(idle_time_in(table, |core| core != 1), Duration::from_millis(3010));
    }
}
