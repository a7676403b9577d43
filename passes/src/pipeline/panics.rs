//! Cranelift panics on some inputs, and so might a pass. Neither must reach the user as a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work`, and gives a panic's message as an error. The caller must discard whatever `work`
/// was changing.
pub fn contain<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let literal = payload.downcast_ref::<&str>().copied();
        formatted.or(literal).unwrap_or("no message").to_owned()
    })
}
