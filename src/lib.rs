//! The optimizing mid-end that Cranelift leaves out, as a plug-in.
//!
//! A frontend wraps its module in an [`OptimizingModule`], or hands each function to an
//! [`Optimizer`] before it compiles it. A Wasmtime embedder
//! builds its engine with `wasm::engine`, and goes on as ever.

include!("releases.rs");

mod backend;
mod broadcasts;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "gpu")]
pub mod gpu;
mod module;
mod optimizer;
pub mod ownership;
mod spills;
#[cfg(feature = "_seam")]
pub mod wasm;

pub use flyjib_passes::{
    Bulk, CallSite, Callee, CalleeFacts, Check, Counting, Culprit, Error, Extent, Facts,
    FactsError, FunctionProfile, Heap, Host, KernelText, NoHost, Options, Outcome, Ownership,
    PassInfo, PassRun, PointerFacts, Poll, Remark, RemarkKind, Report, Sandbox, Trial, passes,
    structure,
};
pub use module::OptimizingModule;
pub use optimizer::{Optimizer, lowering_isa};
#[doc(hidden)]
pub use spills::Listing;
pub use spills::Spills;

/// Has the tests compile the manual's Rust code.
#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/frontends.md")]
#[doc = include_str!("../docs/profiles.md")]
#[doc = include_str!("../docs/wasmtime.md")]
struct Manual;

#[cfg(any(feature = "gpu", feature = "_seam"))]
use flyjib_passes::panics;
