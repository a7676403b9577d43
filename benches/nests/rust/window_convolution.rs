//! Filters each row of an image, as dot products with a sliding window.

#![no_std]

#[path = "../../kernels/support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(out: &mut [f32], image: &[f32], width: usize, taps: &[f32]) {
    for (out_row, row) in out.chunks_exact_mut(width).zip(image.chunks_exact(width)) {
        for (pixel, window) in out_row.iter_mut().zip(row.windows(taps.len())) {
            *pixel = window.iter().zip(taps).map(|(x, tap)| x * tap).sum();
        }
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (out, image) = (arena.floats(n * n, 1.0), arena.floats(n * n, 1.0));
    let taps = arena.floats(n / 32 + 5, 1.0);
    move || {
        kernel(out, image, n, taps);
        0
    }
}
