//! What a pass is, what it is given, and what it gives back.

mod allowance;
mod context;
mod origins;
mod record;
#[cfg(test)]
mod tests;

pub use record::{KernelText, Outcome, PassRun, Remark, RemarkKind};

pub(crate) use allowance::kept_insts;
pub(crate) use context::{FastCopy, Limits, PassContext};
pub(crate) use origins::Origins;

use cranelift_codegen::ir::Function;

/// What a pass says of itself.
pub(crate) struct Pass {
    /// Serves the pass's flag, its remarks and its test folder.
    pub name: &'static str,
    pub summary: &'static str,
    pub interest: Interest,
    /// Returns a rewritten copy, if there is anything to gain. A pass that cannot touch its input
    /// cannot leave it half rewritten.
    pub run: fn(&Function, &mut PassContext) -> Option<Function>,
}

/// The functions that some passes could change. A caller may spare itself the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Functions with stack slots, counted references or accesses that have no alias region. A
    /// translation of Wasm offers these passes nothing.
    FrontendCode,
    /// Functions with a loop.
    Loops,
    /// Functions that may run long: those with any loop, or with long code that has no branch.
    HotCode,
    /// Functions with much arithmetic between two branches.
    Arithmetic,
    /// Any function whose accesses have explicit checks, which cost even a short one much.
    CheckedAccesses,
    /// Any function that checks fuel or epochs, as even a short one does at its entry.
    Polls,
    /// Any function.
    Everything,
}
