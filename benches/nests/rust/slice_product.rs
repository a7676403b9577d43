//! The textbook product, with every index checked.

#![no_std]

#[path = "../../kernels/support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(c: &mut [f64], a: &[f64], b: &[f64], n: usize) {
    for i in 0..n {
        for j in 0..n {
            let mut sum = 0.0;
            for k in 0..n {
                sum += a[i * n + k] * b[k * n + j];
            }
            c[i * n + j] = sum;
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
