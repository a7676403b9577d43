//! Why control flow is not rerouted.

use crate::budget::Exhausted;
use std::fmt;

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

impl From<Exhausted> for Refusal {
    fn from(_: Exhausted) -> Self {
        Self::OverBudget
    }
}
