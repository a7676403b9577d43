//! The sum of the squares in each column.

#![no_std]

#[path = "../../kernels/support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(energy: &mut [f64], table: &[f64], rows: usize) {
    let columns = energy.len();
    for (column, total) in energy.iter_mut().enumerate() {
        *total = (0..rows)
            .map(|row| table[row * columns + column])
            .map(|cell| cell * cell)
            .sum();
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let (energy, table) = (arena.floats(n, 1.0), arena.floats((n + 1) * n, 1.0));
    move || {
        kernel(energy, table, n + 1);
        0
    }
}
