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
//! in is its trace log, where a record refers to each function: the [`Tap`] keeps a copy. The way
//! out is its incremental-compilation cache, which it asks by a hash of the function and the target.
//! If our copy and our target have that hash, we answer with the optimized function's machine code.
//! Otherwise we answer with nothing, and Wasmtime compiles its own.

mod appendix;
mod borrow;
mod builder;
#[cfg(feature = "_cache")]
mod cache;
mod capture;
mod demand;
mod error;
mod guards;
mod host;
mod inlining;
mod level;
mod lowering;
mod message;
mod plugin;
mod precheck;
mod probe;
mod profile;
#[cfg(feature = "wasmtime-52")]
mod region_names;
mod release;
mod report;
mod stencil;
mod store;
mod tap;
mod target;

pub use builder::{EngineBuilder, engine};
pub use error::EngineError;
pub use profile::{Profile, ProfileError, Profiler};
pub use report::{Decline, FunctionOutcome, FunctionReport};
#[doc(hidden)]
pub use report::{Parts, Versions};
pub use tap::Tap;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No lock of the seam guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
