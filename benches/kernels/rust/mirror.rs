//! Flips a row of pixels.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(out: &mut [u32], row: &[u32]) {
    for (out, pixel) in out.iter_mut().zip(row.iter().rev()) {
        *out = *pixel;
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (row, out) = (arena.random(n), arena.random(n));
    move || {
        kernel(out, row);
        0
    }
}
