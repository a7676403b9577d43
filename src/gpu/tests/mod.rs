//! The shared runtests, the filetests and the fuzzer check results. These check the rest.

mod compile;
mod machine;
mod memory;
mod races;
mod text;
mod words;

use super::Kernel;

/// A kernel of 8 lanes that takes an `i32`, which is in `r0`, and gives what `body` leaves in `r1`.
fn wrap(body: &str) -> String {
    format!(
        "simd-gpu 1
        .kernel %test
        .width 8
        .registers 8
        .slots 8
        .spills 4
        .param i32
        .result i32
        arg (8) r0.0<1>:ud, 0:ud
        {body}
        result (8) 0:ud, r1.0<1>:ud
        .end"
    )
}

fn assemble(body: &str) -> Kernel {
    wrap(body).parse().unwrap()
}
