//! What `flyjib` and `flyjib-harness` share. This is no part of the library's API.

mod clif_errors;
mod engine;
mod logging;
mod pass_flags;
mod progress;
mod text;

pub use crate::panics::contain as contain_panic;
pub use clif_errors::{explain_clif_error, parse_clif};
pub use engine::{check_target, wasmtime_config};
pub use logging::Logger;
pub use pass_flags::PassFlags;
pub use progress::Progress;
pub use text::{NotText, assemble, decode_text, read_text};
