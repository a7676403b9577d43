//! Interrupts the guest's thread at random moments, from a second thread.

use anyhow::{Result, ensure};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{mem, ptr, thread};

/// Nothing else here uses it, and its default is to do nothing.
const SIGNAL: c_int = libc::SIGURG;

/// Its last argument is the interrupted thread's context.
pub(super) type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Does `work`, while `handler` interrupts it at gaps of up to `gap_micros`.
///
/// # Safety
///
/// `handler` must be safe to run at any point of this thread, also after this call.
pub(super) unsafe fn during<T>(
    handler: Handler,
    gap_micros: u64,
    work: impl FnOnce() -> T,
) -> Result<T> {
    /// Stops the second thread even if `work` panics.
    struct End<'a>(&'a AtomicBool);
    impl Drop for End<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }

    // SAFETY: zeros are a valid `sigaction`, and the caller vouches for the handler.
    let status = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO;
        libc::sigaction(SIGNAL, &action, ptr::null_mut())
    };
    ensure!(status == 0, "cannot handle a signal");
    // SAFETY: this only reads the thread's own handle.
    let guest = unsafe { libc::pthread_self() } as usize;
    let is_over = AtomicBool::new(false);
    Ok(thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(gap_micros);
            while !is_over.load(SeqCst) {
                thread::sleep(Duration::from_micros(random.u64(..gap_micros)));
                // SAFETY: the guest's thread outlives the scope.
                unsafe { libc::pthread_kill(guest as libc::pthread_t, SIGNAL) };
            }
        });
        let _end = End(&is_over);
        work()
    }))
}
