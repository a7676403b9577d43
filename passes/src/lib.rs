//! Flyjib's analyses and passes: CLIF in, CLIF out.
//!
//! Use the `flyjib` crate, which re-exports this one's API. What is hidden from this page serves
//! Flyjib's own crates, and may change in any release.
//!
//! Nothing here knows of a particular runtime: what a pass must know of one comes through [`Host`].

mod budget;
#[doc(hidden)]
pub mod chains;
mod copy_prop;
mod driver;
mod expr;
mod flow;
mod host;
mod hub;
mod insts;
mod local_dataflow;
mod loop_form;
mod loop_nest;
mod loops;
mod make_reducible;
mod merge_checks;
pub mod ownership;
#[doc(hidden)]
pub mod panics;
mod pin_stores;
mod sandbox;
mod sets;
mod sroa;
mod ssa;
pub mod structure;
#[cfg(test)]
mod testing;
mod thread_jumps;
mod unify_loop_exits;
mod vectorize;

pub use driver::{Error, Options, Outcome, PassInfo, PassRun, Remark, RemarkKind, Report, passes};
pub use host::{
    Bulk, CallSite, Callee, CalleeFacts, Counting, Extent, Facts, FactsError, Heap, Host, NoHost,
    Ownership, PointerFacts, Sandbox,
};

#[doc(hidden)]
pub use driver::{Interest, Pipeline, all_passes};
#[doc(hidden)]
pub use local_dataflow::listing as chains_listing;

/// A hash of this crate's sources.
#[doc(hidden)]
pub const SOURCES: &str = env!("FLYJIB_SOURCES");
