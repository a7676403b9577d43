//! The passes that reshape control flow for a target with no `goto`.

pub(crate) mod make_reducible;
pub mod structure;
pub(crate) mod unify_loop_exits;

mod hub;
