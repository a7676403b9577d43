//! What `flyjib` and `flyjib-harness` share. This is no part of the library's API.

mod pass_flags;

pub use pass_flags::PassFlags;
