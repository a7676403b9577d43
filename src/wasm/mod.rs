//! Flyjib inside an unmodified Wasmtime.
//!
//! ```
//! use flyjib::wasmtime::{Config, Module};
//!
//! flyjib::wasm::Tap::new().install()?;
//! let engine = flyjib::wasm::engine(Config::new(), flyjib::Options::default())?;
//! let module = Module::new(&engine, b"\0asm\x01\0\0\0")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Wasmtime has no hook for passes, so the seam is made of two things that it does have. The way
//! in is its trace log, which carries each function's CLIF: the [`Tap`] keeps that text. The way
//! out is its incremental-compilation cache, which it asks next, on the same thread: we answer with
//! the optimized function's machine code, or with nothing, and then Wasmtime compiles its own.

mod builder;
#[cfg(feature = "cache")]
mod cache;
mod demand;
mod error;
mod host;
mod message;
mod pairing;
mod probe;
mod quick_reader;
mod report;
mod round_trip;
mod scan;
mod store;
mod tap;
mod target;

pub use builder::{EngineBuilder, engine};
pub use error::EngineError;
#[doc(hidden)]
pub use report::Versions;
pub use report::{Decline, FunctionOutcome, FunctionReport};
pub use tap::Tap;
