//! Packs 32-bit pixels into 16 bits.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(out: &mut [u16], pixels: &[u32]) {
    for (i, &p) in pixels.iter().enumerate() {
        out[i] = ((p >> 8 & 0xf800) | (p >> 5 & 0x07e0) | (p >> 3 & 0x001f)) as u16;
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (pixels, out) = (arena.random(n), arena.random(n));
    move || {
        kernel(out, pixels);
        0
    }
}
