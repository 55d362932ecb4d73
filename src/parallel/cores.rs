//! Which core a thread is on. Only Linux says; elsewhere a thread's number stands in for it.

pub fn current() -> usize {
    #[cfg(target_os = "linux")]
    return rustix::thread::sched_getcpu();
    #[cfg(not(target_os = "linux"))]
    return rayon::current_thread_index().map_or(0, |index| index + 1);
}

/// Moves this thread off `core` if it is there, without pinning it anywhere.
///
/// Linux often wakes a thread on its waker's core, and leaves both there for a whole inference while another
/// core idles. On two cores, that took a third of the time of a small model.
pub fn leave(core: usize) {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
        if current() == core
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
