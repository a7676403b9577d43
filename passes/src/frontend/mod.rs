//! The passes for what a language frontend emits: calls, stack slots and counted references.

mod callees;
pub(crate) mod copy_prop;
pub(crate) mod hoist;
pub(crate) mod inline;
pub mod ownership;
pub(crate) mod sroa;
pub(crate) mod summary;
