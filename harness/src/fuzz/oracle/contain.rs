//! Lets native code fault without ending the worker. A fork for each trap would be far too slow.

use crate::fuzz::image;
use crate::isolate::program_counter;
use anyhow::{Context, Result};
use std::cell::Cell;
use std::{io, mem, ptr};

const SIGNALS: [i32; 5] = [
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGTRAP,
];
const STACK_BYTES: usize = 1 << 20;
/// Further than a 32-bit index times the size of a group of elements can reach.
const MOAT_BYTES: usize = 1 << 39;

thread_local! {
    static ARENA: Cell<*mut u8> = const { Cell::new(ptr::null_mut()) };
    static CURRENT: Cell<*mut Call<'static>> = const { Cell::new(ptr::null_mut()) };
}

/// The address of [`image::SIZE`] bytes that have inaccessible pages on both sides.
///
/// It is the same in every call on a thread, so that pointers compare equal between builds.
pub fn arena() -> Result<*mut u8> {
    if ARENA.get().is_null() {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping is nobody else's, and both ranges lie inside it.
        let arena = unsafe {
            let start = libc::mmap(
                ptr::null_mut(),
                2 * MOAT_BYTES,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            );
            let open = |offset, length| libc::mprotect(start.byte_add(offset), length, access) == 0;
            (start != libc::MAP_FAILED
                && open(MOAT_BYTES, image::SIZE)
                && open(image::SIZE, STACK_BYTES))
            .then(|| start.byte_add(MOAT_BYTES).cast())
        };
        let arena = arena.ok_or_else(io::Error::last_os_error);
        ARENA.set(arena.context("cannot reserve address space for native buffers")?);
    }
    Ok(ARENA.get())
}

/// An instruction that raised a signal.
pub struct Fault {
    pub signal: i32,
    pub pc: usize,
}

struct Call<'a> {
    body: &'a mut dyn FnMut(),
    caller: libc::ucontext_t,
    fault: Option<Fault>,
}

/// Runs `body` on a stack of its own, which a fault abandons.
///
/// # Safety
///
/// `body` must not unwind or call this function, and wherever it may fault it must be sound to
/// forget its frames.
pub unsafe fn call(body: &mut dyn FnMut()) -> Result<Option<Fault>> {
    let stack = arena()?.wrapping_sub(MOAT_BYTES - image::SIZE);
    // SAFETY: zero is valid for these plain C structs. `call` outlives both the coroutine and the
    // handlers, which are the only readers of `CURRENT`, and it is reached only through `shared`.
    unsafe {
        let mut call = Call {
            body,
            caller: mem::zeroed(),
            fault: None,
        };
        let shared = &raw mut call;
        CURRENT.set(shared.cast());
        let mut coroutine: libc::ucontext_t = mem::zeroed();
        libc::getcontext(&mut coroutine);
        coroutine.uc_stack.ss_sp = stack.cast();
        coroutine.uc_stack.ss_size = STACK_BYTES;
        coroutine.uc_link = &raw mut (*shared).caller;
        libc::makecontext(&mut coroutine, start, 0);

        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        let mut previous = [action; SIGNALS.len()];
        for (&signal, previous) in SIGNALS.iter().zip(&mut previous) {
            libc::sigaction(signal, &action, previous);
        }
        libc::swapcontext(&raw mut (*shared).caller, &coroutine);
        for (&signal, previous) in SIGNALS.iter().zip(&previous) {
            libc::sigaction(signal, previous, ptr::null_mut());
        }
        Ok((*shared).fault.take())
    }
}

extern "C" fn start() {
    // SAFETY: only `call` starts this, after it has set `CURRENT`.
    unsafe { ((*CURRENT.get()).body)() }
}

extern "C" fn on_fault(signal: i32, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
    let pc = program_counter(context) as usize;
    // SAFETY: the handler is in place only while `call` waits in `swapcontext`, in a process with
    // one thread. Resuming there also restores the signal mask.
    unsafe {
        let call = CURRENT.get();
        (*call).fault = Some(Fault { signal, pc });
        libc::setcontext(&raw const (*call).caller);
    }
}
