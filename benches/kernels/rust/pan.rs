//! Spreads a mono signal over interleaved stereo.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

use core::hint::black_box;

#[inline(never)]
fn kernel(stereo: &mut [f32], mono: &[f32], pan: f32) {
    for (frame, sample) in stereo.chunks_exact_mut(2).zip(mono) {
        frame[0] = sample * (1.0 - pan);
        frame[1] = sample * pan;
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (mono, stereo) = (arena.floats(n, 1.0), arena.floats(2 * n, 1.0));
    move || {
        kernel(stereo, mono, black_box(0.3));
        0
    }
}
