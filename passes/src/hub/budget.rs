//! The limit on the work of rerouting, and the reasons for not starting it.

use cranelift_codegen::ir::Function;
use std::fmt;

/// Enough for a nest a thousand deep with a way out from every level.
const BASE_STEPS: usize = 1 << 22;
const STEPS_PER_INST: usize = 64;

/// Why control flow was left as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The sandbox checker could not follow an address through a hub.
    Sandboxed,
    OverBudget,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Sandboxed => "a hub would hide addresses from the sandbox checker",
            Self::OverBudget => "too many edges and values would have to pass through hubs",
        })
    }
}

/// The steps that are left. A step is about one block visited or one argument written.
pub(crate) struct Budget(usize);

impl Budget {
    pub fn of(func: &Function) -> Self {
        Self(BASE_STEPS + STEPS_PER_INST * func.dfg.num_insts())
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), Refusal> {
        self.0 = self.0.checked_sub(steps).ok_or(Refusal::OverBudget)?;
        Ok(())
    }
}
