//! Samples this thread's program counter.

use crate::bench::signals;
use anyhow::{Result, ensure};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const GAP_MICROS: u64 = 100;

/// A handler cannot allocate. Samples beyond these are dropped.
static SAMPLES: [AtomicUsize; 1 << 18] = [const { AtomicUsize::new(0) }; _];
static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// At least `count` addresses at which the thread was found, in as many calls of `work` as that takes.
pub(super) fn addresses(count: usize, mut work: impl FnMut() -> Result<()>) -> Result<Vec<usize>> {
    extern "C" fn record(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
        if let Some(sample) = SAMPLES.get(TAKEN.fetch_add(1, Relaxed)) {
            // SAFETY: the kernel hands a handler a valid context.
            sample.store(program_counter(unsafe { &*context.cast() }), Relaxed);
        }
    }
    TAKEN.store(0, Relaxed);
    let repeat = || {
        while TAKEN.load(Relaxed) < count.min(SAMPLES.len()) {
            work()?;
        }
        anyhow::Ok(())
    };
    // SAFETY: the handler only reads its context and uses atomics.
    unsafe { signals::during(record, GAP_MICROS, repeat) }??;
    let samples = SAMPLES.iter().take(TAKEN.load(Relaxed));
    let addresses = Vec::from_iter(samples.map(|sample| sample.load(Relaxed)));
    ensure!(
        addresses.iter().any(|&address| address != 0),
        "`--refusals` needs Linux on x86-64 or aarch64"
    );
    Ok(addresses)
}

/// Zero where the context's layout is not known.
fn program_counter(context: &libc::ucontext_t) -> usize {
    cfg_select! {
        all(target_os = "linux", target_arch = "x86_64") => {
            context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
        }
        all(target_os = "linux", target_arch = "aarch64") => { context.uc_mcontext.pc as usize }
        _ => {
            let _ = context;
            0
        }
    }
}
