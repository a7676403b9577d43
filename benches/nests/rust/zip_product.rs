//! A product of rows that iterators hand out.

#![no_std]

#[path = "../../kernels/support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(c: &mut [f32], a: &[f32], b: &[f32], n: usize) {
    for (c_row, a_row) in c.chunks_exact_mut(n).zip(a.chunks_exact(n)) {
        c_row.fill(0.0);
        for (factor, b_row) in a_row.iter().zip(b.chunks_exact(n)) {
            for (sum, element) in c_row.iter_mut().zip(b_row) {
                *sum += factor * element;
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
