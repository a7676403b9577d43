//! The absolute difference of two frames.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(out: &mut [u8], a: &[u8], b: &[u8]) {
    for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
        *out = a.abs_diff(*b);
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (a, b, out) = (arena.random(n), arena.random(n), arena.random(n));
    move || {
        kernel(out, a, b);
        0
    }
}
