//! What became of each Wasm function.

use crate::{Error, Report, Spills};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use std::fmt;

/// What became of one Wasm function. See [`EngineBuilder::on_report`](super::EngineBuilder::on_report).
#[derive(Debug)]
#[non_exhaustive]
pub struct FunctionReport {
    /// Wasmtime's symbol for it, such as `wasm[0]::function[3]::main`.
    pub name: String,
    /// Its module's index within a component, or 0.
    pub module: u32,
    /// Its index in that module, imports included.
    pub index: u32,
    /// Whether the passes ran, and what they did.
    pub outcome: FunctionOutcome,
    /// The spills of its code, if [they were asked for](super::EngineBuilder::count_spills) and it
    /// was seen.
    pub spills: Option<Spills>,
    /// Those of stock's code, likewise.
    pub stock_spills: Option<Spills>,
    /// Its CLIF, if that was asked for and it was seen.
    #[doc(hidden)]
    pub versions: Option<Versions>,
}

/// A function on its way to machine code, which is made from the last version that is here.
pub struct Versions {
    /// The target, with the settings that stock compiles for.
    pub isa: OwnedTargetIsa,
    /// As it came to Flyjib.
    pub input: Function,
    /// After the early passes.
    pub early: Option<Function>,
    /// After Cranelift's optimizer and the late passes. It is for [`crate::lowering_isa`].
    pub late: Option<Function>,
    /// The last of those as it is compiled if its polls get stubs, and the bytes that they add.
    pub with_stubs: Option<(Function, u32)>,
}

impl fmt::Debug for Versions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Versions").finish_non_exhaustive()
    }
}

impl Versions {
    /// Those of a function that no pass has seen.
    pub fn new(isa: OwnedTargetIsa, input: Function) -> Self {
        Self {
            isa,
            input,
            early: None,
            late: None,
            with_stubs: None,
        }
    }
}

/// Whether the passes ran on a function.
#[derive(Debug)]
#[non_exhaustive]
pub enum FunctionOutcome {
    /// They ran. [`Report::changed`] tells whether its code differs from stock's.
    Optimized(Report),
    /// They did not, and it has stock code.
    Declined(Decline),
    /// Something went wrong, and it has stock code. This is a bug in Flyjib.
    Failed(Error),
}

/// Why a function was not given to the passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decline {
    /// It holds nothing that the enabled passes work on.
    NothingToGain,
    /// Wasmtime inlined one of its intrinsics into it, whose body it does not log.
    InlinedIntrinsic,
    /// Flyjib did not see it as it is compiled. That happens in an engine that `Engine::new` made
    /// from a clone of a plugged `Config`, with other settings, and under inlining when similar
    /// modules are compiled at the same time.
    Unseen,
}

impl fmt::Display for Decline {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NothingToGain => write!(f, "it holds nothing that the enabled passes work on"),
            Self::InlinedIntrinsic => write!(f, "an intrinsic of Wasmtime's was inlined into it"),
            Self::Unseen => write!(
                f,
                "Flyjib did not see it in the form, or with the settings, that it is compiled with"
            ),
        }
    }
}
