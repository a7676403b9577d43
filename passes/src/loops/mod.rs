//! The passes that give loops a fast copy, which is loop versioning: a test before the loop picks
//! the rewritten version where it is safe and pays, and the original otherwise.

pub(crate) mod form;
pub(crate) mod nest;
pub(crate) mod vectorize;

mod analysis;
