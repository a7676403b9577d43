//! A product whose rows are walked in chunks of four.

#![no_std]

#[path = "../../kernels/support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(c: &mut [f32], a: &[f32], b: &[f32], n: usize) {
    for (c_row, a_row) in c.chunks_mut(n).zip(a.chunks(n)) {
        for (factor, b_row) in a_row.iter().zip(b.chunks_exact(n)) {
            for (sums, elements) in c_row.chunks_mut(4).zip(b_row.chunks(4)) {
                for (sum, element) in sums.iter_mut().zip(elements) {
                    *sum += factor * element;
                }
            }
        }
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (a, b) = (arena.floats(n * n, 1.0), arena.floats(n * n, 1.0));
    let c = arena.floats(n * n, 1.0);
    move || {
        kernel(c, a, b, n);
        0
    }
}
