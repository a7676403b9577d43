//! Smooths a grid again and again, with every index checked.

#![no_std]

#[path = "../../kernels/support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(grid: &mut [f64], next: &mut [f64], n: usize, steps: usize) {
    for _ in 0..steps {
        for y in 1..n - 1 {
            for x in 1..n - 1 {
                let at = y * n + x;
                next[at] = 0.25 * (grid[at - n] + grid[at - 1] + grid[at + 1] + grid[at + n]);
            }
        }
        grid.copy_from_slice(next);
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (grid, next) = (arena.floats(n * n, 100.0), arena.floats(n * n, 100.0));
    move || {
        kernel(grid, next, n, n / 10 + 2);
        0
    }
}
