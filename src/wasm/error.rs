//! Why an engine could not be built.

use std::fmt;

/// Why an engine could not be built. The plug-in never falls back to a stock engine by itself.
#[derive(Debug)]
#[non_exhaustive]
pub enum EngineError {
    /// No [`Tap`](super::Tap) receives Wasmtime's records.
    TapMissing,
    /// One of the `log` crate's `max_level_*` features has compiled those records out.
    TraceCompiledOut,
    /// The plug-in cannot work with a setting of the `Config`.
    #[non_exhaustive]
    Unsupported {
        /// The setting.
        setting: &'static str,
        /// What stands in the way.
        reason: &'static str,
    },
    /// This Wasmtime does not behave as the plug-in needs it to.
    Incompatible(String),
    /// The Rust that built the program lays out log messages in a way that the plug-in cannot read.
    UnknownLayout(&'static str),
    /// Wasmtime refused the `Config`.
    Wasmtime(Box<dyn std::error::Error + Send + Sync>),
}

impl EngineError {
    pub(super) fn wasmtime(error: wasmtime::Error) -> Self {
        Self::Wasmtime(error.into_boxed_dyn_error())
    }
}

impl fmt::Display for EngineError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TapMissing => write!(
                f,
                "Flyjib cannot hear Wasmtime's compiler: call `flyjib::wasm::Tap::new().install()` \
                 first, hand your own logger to `Tap::forward_to`, and do not lower \
                 `log::set_max_level` below `Debug` afterwards"
            ),
            Self::TraceCompiledOut => write!(
                f,
                "Flyjib needs trace-level logging, which is compiled out: remove the `max_level_*` \
                 or `release_max_level_*` feature of the `log` crate"
            ),
            Self::Unsupported { setting, reason } => {
                write!(f, "Flyjib does not support {setting}: {reason}")
            }
            Self::Incompatible(cause) => {
                write!(f, "Flyjib does not work with this Wasmtime: {cause}")
            }
            Self::UnknownLayout(cause) => write!(
                f,
                "Flyjib does not work with the Rust that built this program, where {cause}: \
                 update Flyjib, or build with Rust {}",
                env!("CARGO_PKG_RUST_VERSION")
            ),
            Self::Wasmtime(_) => write!(f, "Wasmtime refused the configuration"),
        }
    }
}

impl std::error::Error for EngineError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Wasmtime(cause) => Some(&**cause),
            _ => None,
        }
    }
}
