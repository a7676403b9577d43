//! The clock that times guests.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Calls `work`, and says how long it took by [`now`].
pub(super) fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = now();
    let result = work();
    (result, now() - start)
}

/// The CPU time that this thread has spent.
///
/// Unlike wall time, that leaves out the moments when another process had the core. Where the
/// system counts CPU time in ticks, wall time is the lesser evil.
pub(super) fn now() -> Duration {
    static WALL_START: LazyLock<Option<Instant>> = LazyLock::new(|| {
        let step = (0..3).map(|_| cpu_time_step()).min();
        let is_fine = step.is_some_and(|step| step < Duration::from_micros(20));
        (!is_fine).then(Instant::now)
    });
    WALL_START.map_or_else(cpu_time, |start| start.elapsed())
}

/// Calls `work`, which may use other threads, and says how much CPU time they all spent.
pub(super) fn all_threads_timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = read(libc::CLOCK_PROCESS_CPUTIME_ID);
    let result = work();
    (result, read(libc::CLOCK_PROCESS_CPUTIME_ID) - start)
}

fn cpu_time_step() -> Duration {
    let start = cpu_time();
    let mut steps = (0..1000).map(|_| cpu_time() - start);
    steps.find(|step| !step.is_zero()).unwrap_or(Duration::MAX)
}

fn cpu_time() -> Duration {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// Stays at zero if the system has no such clock.
fn read(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call writes only to `time`, which outlives it.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
