//! Flyjib's analyses and passes: CLIF in, CLIF out.
//!
//! Use the `flyjib` crate, which re-exports this one's API. What is hidden from this page serves
//! Flyjib's own crates, and may change in any release.
//!
//! Nothing here knows of a particular runtime: what a pass must know of one comes through [`Host`].
//!
//! A module uses only those in the rows below its own, which `tests/layers.rs` checks:
//!
//! ```text
//! pipeline                                  the pass table, the driver, options and reports
//! loops  frontend  scalar  cfg  sandbox     four families of passes, and their checker
//! pass                                      what a pass is given, and what it gives back
//! analysis                                  what several passes need to know
//! ir                                        instructions, control flow and SSA form
//! budget  host                              the meter of work, and what a runtime promises
//! ```

#[cfg(feature = "cranelift-0.134")]
extern crate cranelift_codegen_134 as cranelift_codegen;
#[cfg(feature = "cranelift-0.136")]
extern crate cranelift_codegen_136 as cranelift_codegen;
#[cfg(feature = "cranelift-0.137")]
extern crate cranelift_codegen_137 as cranelift_codegen;
#[cfg(feature = "cranelift-0.138")]
extern crate cranelift_codegen_138 as cranelift_codegen;
#[cfg(feature = "cranelift-0.139")]
extern crate cranelift_codegen_139 as cranelift_codegen;

mod analysis;
mod budget;
mod cfg;
mod frontend;
mod host;
mod ir;
mod loops;
mod pass;
mod pipeline;
mod release;
mod sandbox;
mod scalar;
#[cfg(test)]
mod testing;

pub use cfg::structure;
pub use frontend::ownership;
pub use host::{
    Bulk, CallSite, Callee, CalleeFacts, Check, Counting, Extent, Facts, FactsError,
    FunctionProfile, Heap, Host, NoHost, Ownership, PointerFacts, Poll, Sandbox, Trial,
};
pub use pass::{Culprit, KernelText, Outcome, PassRun, Remark, RemarkKind};
pub use pipeline::{Error, Options, PassInfo, Report, passes};

#[doc(hidden)]
pub use analysis::chains;
#[doc(hidden)]
pub use host::Summary;
#[doc(hidden)]
pub use pass::{FastCopy, Interest, Interests};
#[doc(hidden)]
pub use pipeline::{BottomUp, Pipeline, Unit, all_passes, panics, twin};
#[doc(hidden)]
pub use scalar::local_dataflow::listing as chains_listing;
#[doc(hidden)]
pub use scalar::widen_arguments::has_narrow_stack_arguments;
#[doc(hidden)]
pub use {ir::stack::has_stack_room, release::stack_limit};

/// A hash of this crate's sources.
#[doc(hidden)]
pub const SOURCES: &str = env!("FLYJIB_SOURCES");
