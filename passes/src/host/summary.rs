//! What the passes have learned of a function, for its callers.

use super::CalleeFacts;
use cranelift_codegen::ir::Function;

/// What the callers of a function in the same module may know of it.
#[derive(Clone, Debug)]
pub struct Summary {
    /// What it does through its pointers. These say nothing of ownership.
    pub(crate) facts: CalleeFacts,
    /// Its body, or why that is not to be inlined.
    pub(crate) body: Result<Body, Opacity>,
}

#[derive(Clone, Debug)]
pub(crate) struct Body {
    pub func: Function,
    /// The instructions that become machine code.
    pub size: usize,
}

/// Why a function is inlined nowhere.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Opacity {
    TooLarge,
    /// It, or a debugger or the runtime, relies on its having a frame.
    NeedsFrame,
    /// Its accesses make promises that hold only while it runs.
    LocalPromises,
    /// Its role tells `copy-prop` more than its body would.
    Counts,
    /// A fact without a size would take that from the slot of its caller.
    Unsized,
}
