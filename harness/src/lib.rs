//! Test runners, fuzzers and benchmarks for Flyjib.
//!
//! A module that is a subcommand of `flyjib-harness` has an `Args` and a `run`.

pub mod filetest;
pub mod isolate;
pub mod native;
pub mod panics;
