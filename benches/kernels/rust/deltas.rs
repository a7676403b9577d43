//! The differences of neighbouring timestamps.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(out: &mut [u32], times: &[u32]) {
    for (out, pair) in out.iter_mut().zip(times.windows(2)) {
        *out = pair[1].wrapping_sub(pair[0]);
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (times, out) = (arena.random(n + 1), arena.random(n));
    move || {
        kernel(out, times);
        0
    }
}
