//! Amplifies 16-bit samples by a fixed-point factor, with clipping.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

use core::hint::black_box;

#[inline(never)]
fn kernel(out: &mut [i16], samples: &[i16], gain: i16) {
    for (out, &sample) in out.iter_mut().zip(samples) {
        let scaled = (i32::from(sample) * i32::from(gain)) >> 8;
        *out = scaled.clamp(i16::MIN.into(), i16::MAX.into()) as i16;
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (samples, out) = (arena.random(n), arena.random(n));
    move || {
        kernel(out, samples, black_box(300));
        0
    }
}
