//! What the drivers share.

use std::fmt::Debug;
use std::hint::black_box;
use std::time::{Duration, Instant};

/// Prints the line that `table.mjs` reads.
pub fn report<C, R: Debug>(
    name: &str,
    mut compile: impl FnMut() -> C,
    mut run: impl FnMut(&mut C) -> R,
) {
    let mut code = compile();
    let result = run(&mut code);
    let (compile, run) = (time(compile), time(|| run(&mut code)));
    println!("{name}\tcompile {compile}\trun {run}\tresult {result:?}");
}

/// The least nanoseconds that `work` takes, over batches of at least a millisecond.
fn time<T>(mut work: impl FnMut() -> T) -> f64 {
    let (start, mut calls, mut least) = (Instant::now(), 1, f64::MAX);
    while start.elapsed() < Duration::from_millis(100) {
        let batch = Instant::now();
        (0..calls).for_each(|_| drop(black_box(work())));
        match batch.elapsed() {
            took if took < Duration::from_millis(1) => calls *= 2,
            took => least = least.min(took.as_nanos() as f64 / f64::from(calls)),
        }
    }
    least
}
