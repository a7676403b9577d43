//! Times the scripts that are named. Each has a `main(n: u64) -> u64`.

#[path = "../timing.rs"]
mod timing;

use std::hint::black_box;
use std::path::PathBuf;

const SIZE: u64 = 128;

fn main() {
    let runtime = roto::Runtime::new();
    for path in std::env::args_os().skip(1).map(PathBuf::from) {
        let compile = || {
            let mut package = runtime
                .compile(&*path)
                .unwrap_or_else(|error| panic!("{error}"));
            package.get_function::<fn(u64) -> u64>("main").unwrap()
        };
        let name = path.file_stem().unwrap().to_string_lossy();
        timing::report(&name, compile, |main| main.call(black_box(SIZE)));
    }
}
