//! A neural network's activation, with plain indexing.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(out: &mut [f32], x: &[f32], bias: &[f32]) {
    for i in 0..out.len() {
        let v = x[i] + bias[i];
        out[i] = if v > 0.0 { v } else { 0.01 * v };
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (x, bias, out) = (
        arena.floats(n, 1.0),
        arena.floats(n, 0.1),
        arena.floats(n, 1.0),
    );
    move || {
        kernel(out, x, bias);
        0
    }
}
