//! What a pass is, what it is given, and what it gives back.

mod allowance;
mod context;
mod interest;
mod origins;
mod record;
#[cfg(test)]
mod tests;

pub use interest::{Interest, Interests};
pub use record::{Culprit, FastCopy, KernelText, Outcome, PassRun, Remark, RemarkKind};

pub(crate) use allowance::kept_insts;
pub(crate) use context::{Limits, PassContext};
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
