//! What `flyjib` and `flyjib-harness` share. This is no part of the library's API.

mod engine;
mod guest;
mod logging;
mod pass_flags;

pub use crate::panics::contain as contain_panic;
pub use engine::{cache_config, engine, wasmtime_config};
pub use guest::{Guest, GuestFlags};
pub use logging::{install_plain_logger, install_tap};
pub use pass_flags::PassFlags;
