//! Checks that the work of compiling a case follows its size.
//!
//! Work is the steps that the passes charge to their budgets, so the verdict never varies. Whether
//! steps are true to time is for `bench cost` to show.

use super::{Culprit, Finding, Symptom};
use crate::fuzz::case::{Case, Language};

/// About 0.1 ms a byte.
const STEPS_PER_BYTE: u64 = 10_000;

/// `work` is that of all passes on all functions of `case`.
pub fn check(case: &Case, work: u64) -> Result<(), Finding> {
    // The first functions of a module, and all that have no sandbox, have a least budget.
    let (bytes, least) = match case.language {
        Language::Wasm => {
            let binary = flyjib::cli::assemble(None, &case.program);
            (binary.map_or(0, |binary| binary.len()), 2_000_000)
        }
        // An instruction takes about three bytes of Wasm.
        Language::Clif => (3 * case.program.lines().count(), 5_000_000),
    };
    let limit = STEPS_PER_BYTE * bytes as u64 + least;
    if work <= limit {
        return Ok(());
    }
    let message = format!("its {bytes} bytes took {work} steps to compile, and may take {limit}");
    Err(Finding::new(Culprit::Flyjib, Symptom::Cost, message))
}
