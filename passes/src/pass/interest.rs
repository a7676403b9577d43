//! Which functions are worth which passes.

/// The functions that some passes could change. A caller may spare itself the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Functions with stack slots, counted references or accesses that have no alias region. A
    /// translation of Wasm offers these passes nothing.
    FrontendCode,
    /// Functions with a loop.
    Loops,
    /// Functions that may run long without a call: those with such a loop, with a loop around a
    /// switch, or with long code that has no branch.
    HotCode,
    /// Functions with much arithmetic between two branches.
    Arithmetic,
    /// Any function whose accesses have explicit checks, which cost even a short one much.
    CheckedAccesses,
    /// Any function that checks fuel or epochs, as even a short one does at its entry.
    Polls,
    /// Any function with a jump table.
    Switches,
    /// Any function that calls for a fill or a copy.
    BulkCalls,
    /// Any function that passes a narrow integer on the stack.
    StackArguments,
    /// Any function.
    Everything,
}

/// The interests that one function meets. The passes with other ones leave it alone unseen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interests(u16);

impl Interests {
    /// Every interest.
    pub const ALL: Self = Self(u16::MAX);

    /// Whether `interest` is one of them.
    pub fn contains(self, interest: Interest) -> bool {
        self.0 >> interest as u16 & 1 == 1
    }
}

impl Default for Interests {
    fn default() -> Self {
        Self::ALL
    }
}

impl FromIterator<Interest> for Interests {
    fn from_iter<I: IntoIterator<Item = Interest>>(interests: I) -> Self {
        Self((interests.into_iter()).fold(0, |bits, interest| bits | 1 << interest as u16))
    }
}
