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

/// A function on its way to machine code.
pub struct Versions {
    /// The target, with the settings that stock compiles for.
    pub isa: OwnedTargetIsa,
    /// As it came to Flyjib.
    pub input: Function,
    /// After the early passes.
    pub early: Option<Function>,
    /// What its code is made of, unless that is stock's.
    pub parts: Option<Parts>,
    /// Whether those have been through Cranelift's optimizer, and are for [`crate::lowering_isa`].
    pub is_lowered_alone: bool,
}

/// A function as Cranelift's back end gets it.
pub struct Parts {
    /// The function itself.
    pub main: Function,
    /// The fast copies that were moved out of it.
    pub copies: Vec<Function>,
    /// The bytes of their code, and of the stubs of its polls.
    pub appended_bytes: u32,
}

impl Parts {
    /// Those of a function that stays whole.
    pub fn whole(main: Function) -> Self {
        Self {
            main,
            copies: Vec::new(),
            appended_bytes: 0,
        }
    }

    /// The function, and then its fast copies.
    pub fn all(&self) -> impl Iterator<Item = &Function> {
        [&self.main].into_iter().chain(&self.copies)
    }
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
            parts: None,
            is_lowered_alone: false,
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
    /// It hardly ran in the profile.
    Cold,
    /// It has counters instead, for a profile that is being recorded.
    Profiled,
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
            Self::Cold => write!(f, "it hardly ran in the profile"),
            Self::Profiled => write!(f, "it has counters instead, to record a profile"),
            Self::InlinedIntrinsic => write!(f, "an intrinsic of Wasmtime's was inlined into it"),
            Self::Unseen => write!(
                f,
                "Flyjib did not see it in the form, or with the settings, that it is compiled with"
            ),
        }
    }
}
