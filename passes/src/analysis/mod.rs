//! Analyses that belong to no one pass. None of them changes a function.

pub mod chains;
pub(crate) mod expr;
pub(crate) mod frequency;
pub(crate) mod heap_address;
pub(crate) mod machine;
mod odds;
pub(crate) mod sets;
