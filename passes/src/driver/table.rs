//! The one list of passes. It drives execution, help, timing and bisection.

use super::{Error, PassContext};
use cranelift_codegen::ir::Function;

/// Every pass, in the order of execution.
pub(super) const TABLE: &[Pass] = &[
    crate::copy_prop::PASS,
    crate::ownership::lower::PASS,
    crate::sroa::PASS,
    crate::loop_form::PASS,
    crate::loop_nest::STRESS,
    crate::loop_nest::IDENTITY,
    crate::loop_nest::PASS,
    crate::vectorize::PASS,
    crate::thread_jumps::PASS,
    crate::merge_checks::PASS,
    crate::pin_stores::PASS,
    crate::make_reducible::PASS,
    crate::unify_loop_exits::PASS,
    crate::structure::PASS,
    crate::local_dataflow::PASS,
];

/// The passes that run after Cranelift's optimizer. They are the table's last rows.
const LATE: &[&str] = &[crate::local_dataflow::PASS.name];

/// The passes that only the project's tests ask for. Users are not told of them.
const FOR_TESTS: &[&str] = &[
    crate::loop_nest::STRESS.name,
    crate::loop_nest::IDENTITY.name,
];

/// A row of the table.
pub(crate) struct Pass {
    /// Serves the pass's flag, its remarks and its test folder.
    pub name: &'static str,
    pub summary: &'static str,
    pub by_default: bool,
    pub interest: Interest,
    /// Returns a rewritten copy, if there is anything to gain. A pass that cannot touch its input
    /// cannot leave it half rewritten.
    pub run: fn(&Function, &mut PassContext) -> Option<Function>,
}

impl Pass {
    pub fn is_late(&self) -> bool {
        LATE.contains(&self.name)
    }
}

/// The functions that some passes could change. A caller may spare itself the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Functions with stack slots, counted references or accesses that have no alias region. A
    /// translation of Wasm offers these passes nothing.
    FrontendCode,
    /// Functions with a loop that does not check fuel or epochs.
    Loops,
    /// Functions that may run long: those with any loop, or with long code that has no branch.
    HotCode,
    /// Any function whose accesses have explicit checks, which cost even a short one much.
    CheckedAccesses,
    /// Any function.
    Everything,
}

/// What users are told of a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassInfo {
    /// The name that [`Options`](crate::Options) and the command line take.
    pub name: &'static str,
    /// One line on what it does.
    pub summary: &'static str,
    /// Whether it runs without being asked for.
    pub by_default: bool,
    /// Whether it runs after Cranelift's optimizer, just before lowering.
    pub is_late: bool,
}

/// Every pass, in the order of execution.
pub fn passes() -> impl Iterator<Item = PassInfo> {
    all_passes().filter(|pass| !FOR_TESTS.contains(&pass.name))
}

/// As [`passes`], with the variants that serve only to test a pass.
pub fn all_passes() -> impl Iterator<Item = PassInfo> {
    TABLE.iter().map(|pass| PassInfo {
        name: pass.name,
        summary: pass.summary,
        by_default: pass.by_default,
        is_late: pass.is_late(),
    })
}

/// Some rows of the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct PassSet(u32);

impl PassSet {
    pub fn defaults() -> Self {
        Self::of(|pass| pass.by_default)
    }

    pub fn of(is_member: impl Fn(&Pass) -> bool) -> Self {
        let rows = TABLE.iter().enumerate();
        Self(rows.map(|(row, p)| u32::from(is_member(p)) << row).sum())
    }

    pub fn named(name: &str) -> Result<Self, Error> {
        match TABLE.iter().position(|pass| pass.name == name) {
            Some(row) => Ok(Self(1 << row)),
            None => Err(Error::UnknownPass(name.to_owned())),
        }
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = &'static Pass> {
        let rows = TABLE.iter().enumerate();
        rows.filter_map(move |(row, pass)| (self.0 >> row & 1 == 1).then_some(pass))
    }

    pub fn contains(self, pass: &Pass) -> bool {
        self.iter().any(|member| member.name == pass.name)
    }
}
