//! Finds the loudest sample.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(samples: &[i16]) -> u16 {
    samples.iter().map(|s| s.unsigned_abs()).max().unwrap_or(0)
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let samples = arena.random(n);
    move || kernel(samples).into()
}
