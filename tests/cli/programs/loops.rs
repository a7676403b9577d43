//! Loops whose code lies in the standard library. A comment stands above each line that the tests look for.

#![no_std]

#[panic_handler]
fn stop(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}

#[inline(always)]
fn add(to: &mut [i32], from: &[i32]) {
    // add
    for (x, y) in to.iter_mut().zip(from) {
        *x = x.wrapping_add(*y);
    }
}

#[unsafe(no_mangle)]
pub fn mix(to: &mut [i32], from: &[i32]) {
    add(to, from);
}

#[unsafe(no_mangle)]
pub fn energy(samples: &[f32]) -> f32 {
    // energy
    samples.iter().map(|x| x * x).sum()
}
