//! Runs jobs in a child process, so that a trap, a wild store or an endless loop ends only the job.
//!
//! The child writes one record for each job: a kind and a length, both `u64` in little-endian
//! order, then that many bytes. A child that dies is replaced by one that starts at the next job.

use crate::panics;
use anyhow::{Context, Result};
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;
use std::{mem, ptr};

/// The job's output.
const RETURNED: u64 = 0;
/// A signal's number and the program counter. The child ends after it.
const FAULTED: u64 = 1;
/// A panic's message.
const PANICKED: u64 = 2;

/// Why a job has no output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Crash {
    /// An instruction raised a signal.
    Fault {
        /// The signal's number.
        signal: i32,
        /// The instruction's address.
        pc: usize,
    },
    /// It used up its processor time.
    Timeout,
    /// It panicked with this message.
    Panic(String),
    /// The process ended with no word on why.
    Died(ExitStatus),
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fault { signal, .. } => match *signal {
                libc::SIGSEGV | libc::SIGBUS => write!(f, "crashed on a memory access"),
                libc::SIGILL => write!(f, "crashed on an illegal instruction"),
                libc::SIGFPE => write!(f, "crashed on an arithmetic fault"),
                libc::SIGTRAP => write!(f, "stopped at a breakpoint"),
                signal => write!(f, "crashed with signal {signal}"),
            },
            Self::Timeout => write!(f, "ran out of time"),
            Self::Panic(message) => write!(f, "panicked: {message}"),
            Self::Died(status) => write!(f, "ended its process ({status})"),
        }
    }
}

/// Runs `job(0)` to `job(count - 1)` in a fork of this process, each with `limit` of processor
/// time.
///
/// A job sees what earlier jobs did to memory, back to the last crash. It must not print, or take
/// any other lock that another thread may have held at the fork; allocating is fine.
pub fn run_each(
    count: usize,
    limit: Duration,
    mut job: impl FnMut(usize) -> Vec<u8>,
) -> Result<Vec<Result<Vec<u8>, Crash>>> {
    panics::install_hook();
    collect(count, |first| {
        let mut records = tempfile::tempfile().context("cannot create a temporary file")?;
        // SAFETY: the child keeps to the rule above, and ends without returning or unwinding.
        let child = match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()).context("cannot start a child process"),
            0 => serve(&records, first..count, limit, &mut job),
            child => child,
        };
        let status = wait(child).context("cannot wait for a child process")?;
        let mut bytes = Vec::new();
        records.rewind()?;
        records.read_to_end(&mut bytes)?;
        Ok((bytes, status))
    })
}

/// Gathers `count` results from children. `spawn` runs one from the given job on, and returns its
/// records.
pub(crate) fn collect(
    count: usize,
    mut spawn: impl FnMut(usize) -> Result<(Vec<u8>, ExitStatus)>,
) -> Result<Vec<Result<Vec<u8>, Crash>>> {
    let mut results = Vec::with_capacity(count);
    while results.len() < count {
        let (bytes, status) = spawn(results.len())?;
        let mut rest = &bytes[..];
        while let Some(result) = take_record(&mut rest) {
            results.push(result);
        }
        let explained = status.success() && !bytes.is_empty();
        if !explained {
            results.push(Err(match status.signal() {
                Some(libc::SIGPROF | libc::SIGALRM) => Crash::Timeout,
                _ => Crash::Died(status),
            }));
        }
    }
    results.truncate(count);
    Ok(results)
}

fn take_record(bytes: &mut &[u8]) -> Option<Result<Vec<u8>, Crash>> {
    let (kind, length) = (take_word(bytes)?, take_word(bytes)?);
    let mut body = bytes.split_off(..usize::try_from(length).ok()?)?;
    Some(match kind {
        RETURNED => Ok(body.to_vec()),
        FAULTED => Err(Crash::Fault {
            signal: take_word(&mut body)? as i32,
            pc: take_word(&mut body)? as usize,
        }),
        _ => Err(Crash::Panic(String::from_utf8_lossy(body).into_owned())),
    })
}

fn take_word(bytes: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
}

fn wait(child: libc::pid_t) -> io::Result<ExitStatus> {
    let mut status = 0;
    // SAFETY: `status` is valid for writes.
    while unsafe { libc::waitpid(child, &mut status, 0) } == -1 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(ExitStatus::from_raw(status))
}

/// The whole life of a child.
fn serve(
    mut records: &File,
    jobs: std::ops::Range<usize>,
    limit: Duration,
    job: &mut impl FnMut(usize) -> Vec<u8>,
) -> ! {
    report_faults_to(records);
    for index in jobs {
        start_timers(limit);
        let (kind, body) = match panics::catch(|| job(index)) {
            Ok(output) => (RETURNED, output),
            Err(message) => (PANICKED, message.into_bytes()),
        };
        let length = body.len() as u64;
        let record = [&kind.to_le_bytes()[..], &length.to_le_bytes(), &body].concat();
        if records.write_all(&record).is_err() {
            exit(1);
        }
    }
    exit(0)
}

fn exit(code: i32) -> ! {
    // SAFETY: always sound. It skips the exit handlers, which are the parent's.
    unsafe { libc::_exit(code) }
}

/// Processor time is fair on a busy machine. The far longer alarm ends a job that blocks.
pub(crate) fn start_timers(limit: Duration) {
    // SAFETY: zero is valid for this plain C struct, and the calls only read it.
    unsafe {
        let mut timer: libc::itimerval = mem::zeroed();
        timer.it_value.tv_sec = limit.as_secs() as _;
        timer.it_value.tv_usec = limit.subsec_micros() as _;
        libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut());
        libc::alarm((limit.as_secs() as u32).saturating_mul(10).max(60));
    }
}

static RECORDS: AtomicI32 = AtomicI32::new(-1);

fn report_faults_to(records: &File) {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    RECORDS.store(records.as_raw_fd(), Ordering::Relaxed);
    // A stack of its own lets the handler report a stack overflow.
    let stack = vec![0u8; 1 << 16].leak();
    // SAFETY: zero is valid for these plain C structs, the stack is never freed, and the handler
    // makes only calls that are safe in one.
    unsafe {
        let mut alternate: libc::stack_t = mem::zeroed();
        alternate.ss_sp = stack.as_mut_ptr().cast();
        alternate.ss_size = stack.len();
        libc::sigaltstack(&alternate, ptr::null_mut());
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for signal in [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP] {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

extern "C" fn on_fault(signal: i32, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
    let record = [FAULTED, 16, signal as u64, program_counter(context)].map(u64::to_le);
    let file = RECORDS.load(Ordering::Relaxed);
    // SAFETY: the length is the array's own.
    let written = unsafe { libc::write(file, record.as_ptr().cast(), size_of_val(&record)) };
    exit(i32::from(written < 0))
}

pub(crate) fn program_counter(context: &libc::ucontext_t) -> u64 {
    std::cfg_select! {
        all(target_os = "linux", target_arch = "x86_64") => {
            context.uc_mcontext.gregs[libc::REG_RIP as usize] as u64
        }
        all(target_os = "linux", target_arch = "aarch64") => { context.uc_mcontext.pc }
        _ => {
            let _ = context;
            0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_ends_only_its_own_job() {
        let results = run_each(7, Duration::from_millis(200), |index| match index {
            // SAFETY: raising a signal touches no memory.
            1 => vec![unsafe { libc::raise(libc::SIGILL) } as u8],
            2 => panic!("job {index}"),
            3 => loop {
                std::hint::spin_loop();
            },
            5 => exit(3),
            _ => vec![index as u8; index],
        });
        let results = results.unwrap();
        let show = |result: &Result<_, Crash>| match result {
            Ok(bytes) => format!("{bytes:?}"),
            Err(crash) => crash.to_string(),
        };
        let expected = [
            "[]",
            "crashed on an illegal instruction",
            "panicked: job 2",
            "ran out of time",
            "[4, 4, 4, 4]",
            "ended its process (exit status: 3)",
            "[6, 6, 6, 6, 6, 6]",
        ];
        assert_eq!(results.iter().map(show).collect::<Vec<_>>(), expected);
    }
}
