//! The passes for what a language frontend emits: stack slots and counted references.

pub(crate) mod copy_prop;
pub mod ownership;
pub(crate) mod sroa;
