//! Counts the characters of UTF-8 text.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let text = arena.random(n);
    move || kernel(text) as u64
}
