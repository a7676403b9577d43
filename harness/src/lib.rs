//! Test runners, fuzzers and benchmarks for Flyjib.
//!
//! A module that is a subcommand of `flyjib-harness` has an `Args` and a `run`.

pub mod aarch64;
pub mod bench;
pub mod engine;
pub mod figures;
pub mod filetest;
pub mod fuzz;
pub mod isolate;
pub mod native;
pub mod panics;
pub mod reduce;
pub mod roto;
mod stages;
pub mod tally;
pub mod terminal;
pub mod wast;
