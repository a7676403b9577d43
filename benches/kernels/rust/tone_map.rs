//! Exposes a float image and converts it to bytes, with the saturation of `as`.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

use core::hint::black_box;

#[inline(never)]
fn kernel(out: &mut [u8], light: &[f32], exposure: f32) {
    for (out, light) in out.iter_mut().zip(light) {
        *out = (light.abs() * exposure * 255.0 + 0.5) as u8;
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (light, out) = (arena.floats(n, 1.0), arena.random(n));
    move || {
        kernel(out, light, black_box(1.2));
        0
    }
}
