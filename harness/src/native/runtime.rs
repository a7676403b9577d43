//! What compiled code may call: Cranelift's library calls, and a way to raise an exception.

use super::code_map::Handler;
use super::link::THROW;
use std::arch::asm;
use std::cell::Cell;

/// The memory routines come from the C library, which may not have the mathematical ones.
pub(super) fn symbols() -> Vec<(&'static str, *const u8)> {
    macro_rules! math {
        ($name:literal, $ty:ident::$method:ident($($arg:ident),*)) => {{
            extern "C" fn shim($($arg: $ty),*) -> $ty {
                let result = $ty::$method($($arg),*);
                // Arithmetic quiets a signalling NaN, as the instructions that these replace do.
                if result.is_nan() { result + std::hint::black_box(0.0) } else { result }
            }
            ($name, shim as *const u8)
        }};
    }
    vec![
        math!("ceilf", f32::ceil(x)),
        math!("ceil", f64::ceil(x)),
        math!("floorf", f32::floor(x)),
        math!("floor", f64::floor(x)),
        math!("truncf", f32::trunc(x)),
        math!("trunc", f64::trunc(x)),
        math!("nearbyintf", f32::round_ties_even(x)),
        math!("nearbyint", f64::round_ties_even(x)),
        math!("fmaf", f32::mul_add(x, y, z)),
        math!("fma", f64::mul_add(x, y, z)),
        #[cfg(target_arch = "x86_64")]
        ("__cranelift_x86_pshufb", x86::pshufb as *const u8),
        (THROW, throw as *const u8),
    ]
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::__m128i;
    use std::mem::transmute;

    /// Stands in for the instruction where SSSE3 is off.
    #[expect(
        improper_ctypes_definitions,
        reason = "Cranelift passes vector registers"
    )]
    pub extern "C" fn pshufb(table: __m128i, indexes: __m128i) -> __m128i {
        // SAFETY: both types are 16 bytes, any of which are valid.
        let [table, indexes] =
            unsafe { transmute::<[__m128i; 2], [[u8; 16]; 2]>([table, indexes]) };
        let picked = indexes.map(|index| match index {
            0x80.. => 0,
            _ => table[usize::from(index % 16)],
        });
        // SAFETY: as above.
        unsafe { transmute::<[u8; 16], __m128i>(picked) }
    }
}

thread_local! {
    static HANDLERS: Cell<*const [Handler]> = const { Cell::new(&[]) };
}

/// Runs `body`, in which a throw finds these handlers.
pub(super) fn with_handlers(handlers: &[Handler], body: impl FnOnce()) {
    let outer = HANDLERS.replace(handlers);
    body();
    HANDLERS.set(outer);
}

/// What a frame pointer points at.
#[repr(C)]
struct Frame {
    caller: *const Frame,
    return_address: usize,
}

/// Resumes at the nearest handler for `tag` in the frames from `exit`'s caller up to `entry`.
///
/// # Safety
///
/// Frame pointers must lead from `exit` to `entry`, through compiled code alone.
unsafe extern "C" fn throw(
    entry: *const Frame,
    exit: *const Frame,
    _exit_pc: usize,
    tag: u32,
    first: usize,
    second: usize,
) -> ! {
    // SAFETY: compiled code runs only inside `with_handlers`, which borrows them.
    let handlers = unsafe { &*HANDLERS.get() };
    let mut frame = exit;
    while frame != entry {
        // SAFETY: the caller's promise.
        let (caller, return_address) = unsafe { ((*frame).caller, (*frame).return_address) };
        let catches = |handler: &&Handler| {
            handler.return_address == return_address && handler.tag.is_none_or(|t| t == tag)
        };
        if let Some(handler) = handlers.iter().find(catches) {
            let stack = caller.addr() - handler.frame_size;
            // SAFETY: a handler expects its frame and the payload, and no other register.
            unsafe {
                std::cfg_select! {
                    target_arch = "x86_64" => {
                        asm!(
                            "mov rbp, rsi", "mov rsp, rdi", "jmp rcx",
                            in("rsi") caller, in("rdi") stack, in("rcx") handler.address,
                            in("rax") first, in("rdx") second, options(noreturn),
                        )
                    }
                    target_arch = "aarch64" => {
                        asm!(
                            "mov x29, x2", "mov sp, x3", "br x4",
                            in("x2") caller, in("x3") stack, in("x4") handler.address,
                            in("x0") first, in("x1") second, options(noreturn),
                        )
                    }
                }
            }
        }
        frame = caller;
    }
    std::process::abort()
}
