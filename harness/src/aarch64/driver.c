// Calls compiled functions as its input asks, and writes the records that `isolate.rs` describes.
//
// The input is 64-bit words: the time limit in microseconds, the number of exception handlers, the
// handlers, and then for each call a `struct call` and its slots. Addresses count from `origin`.
//
// It starts at `_start` and uses only system calls, so each of the many links and starts is quick.

#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

extern char origin[] __asm__("flyjib_function_0");

enum { RETURNED, FAULTED };
enum { MAX_HANDLERS = 1 << 16, MAX_SLOT_BYTES = 1 << 20 };

struct handler { uint64_t return_address, tag, address, frame_size; };
struct call { uint64_t trampoline, callee, slot_bytes; };
struct frame { struct frame *caller; char *return_address; };

static struct handler handlers[MAX_HANDLERS];
static struct { uint64_t microseconds, handler_count; } header;
static _Alignas(16) char slots[MAX_SLOT_BYTES], signal_stack[1 << 16];

static long kernel(long number, long a, const void *b, long c, long d) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = (long)b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
}

static _Noreturn void leave(int code) {
    for (;;)
        kernel(SYS_exit_group, code, 0, 0, 0);
}

// Reads or writes all the bytes, or says that it could not.
static int transfer(long number, int file, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        long count = kernel(number, file, (const char *)bytes + done, size - done, 0);
        if (count <= 0)
            return 0;
        done += count;
    }
    return 1;
}

static int receive(void *bytes, size_t size) {
    return transfer(SYS_read, 0, bytes, size);
}

static void record(uint64_t kind, const void *bytes, uint64_t size) {
    uint64_t head[] = {kind, size};
    if (!transfer(SYS_write, 1, head, sizeof head) || !transfer(SYS_write, 1, bytes, size))
        leave(1);
}

static void on_fault(int signal, siginfo_t *info, ucontext_t *context) {
    (void)info;
    uint64_t fault[] = {signal, context->uc_mcontext.pc - (uintptr_t)origin};
    record(FAULTED, fault, sizeof fault);
    leave(0);
}

static void report_faults(void) {
    static const int signals[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    stack_t stack = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
    // The kernel's `struct sigaction`: handler, flags, restorer and mask.
    uint64_t action[] = {(uintptr_t)on_fault, SA_SIGINFO | SA_ONSTACK, 0, 0};
    kernel(SYS_sigaltstack, (long)&stack, 0, 0, 0);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        kernel(SYS_rt_sigaction, signals[i], action, 0, sizeof action[3]);
}

_Noreturn void _start(void) {
    report_faults();
    if (!receive(&header, sizeof header) || header.handler_count > MAX_HANDLERS ||
        !receive(handlers, header.handler_count * sizeof *handlers))
        leave(1);
    struct itimerval limit = {
        .it_value = {header.microseconds / 1000000, header.microseconds % 1000000},
    };
    for (struct call call; receive(&call, sizeof call);) {
        if (call.slot_bytes > MAX_SLOT_BYTES || !receive(slots, call.slot_bytes))
            leave(1);
        kernel(SYS_setitimer, ITIMER_PROF, &limit, 0, 0);
        ((void (*)(char *, char *))(origin + call.trampoline))(origin + call.callee, slots);
        record(RETURNED, slots, call.slot_bytes);
    }
    leave(0);
}

// Resumes at the nearest handler for `tag` in the frames from `exit`'s caller up to `entry`.
_Noreturn void __cranelift_throw(struct frame *entry, struct frame *exit, char *exit_pc,
                                 uint32_t tag, uint64_t first, uint64_t second) {
    (void)exit_pc;
    for (struct frame *frame = exit; frame != entry; frame = frame->caller) {
        // The top bits of a return address may hold its signature.
        uint64_t site = (frame->return_address - origin) & 0xffffffffffff;
        for (struct handler *h = handlers; h < handlers + header.handler_count; h++) {
            if (h->return_address != site || (h->tag != tag && h->tag != UINT64_MAX))
                continue;
            register uint64_t x0 __asm__("x0") = first, x1 __asm__("x1") = second;
            register char *x2 __asm__("x2") = (char *)frame->caller;
            register char *x3 __asm__("x3") = (char *)frame->caller - h->frame_size;
            register char *x4 __asm__("x4") = origin + h->address;
            __asm__ volatile("mov x29, x2; mov sp, x3; br x4"
                             : : "r"(x0), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
        }
    }
    leave(128 + SIGABRT);
}

// The library calls that Cranelift makes on aarch64.

void *memmove(void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++) {
        size_t at = to < from ? i : size - 1 - i;
        ((char *)to)[at] = ((const char *)from)[at];
    }
    return to;
}

void *memcpy(void *to, const void *from, size_t size) {
    return memmove(to, from, size);
}

void *memset(void *to, int byte, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = byte;
    return to;
}

int memcmp(const void *left, const void *right, size_t size) {
    const unsigned char *a = left, *b = right;
    for (size_t i = 0; i < size; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}

// The compiler turns each of these into one instruction.
#define ROUNDING(name)                                                                             \
    float name##f(float x) { return __builtin_##name##f(x); }                                      \
    double name(double x) { return __builtin_##name(x); }
ROUNDING(ceil)
ROUNDING(floor)
ROUNDING(trunc)
ROUNDING(nearbyint)
float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
