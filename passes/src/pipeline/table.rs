//! The one list of passes. It drives execution, help, timing and bisection.

use super::Error;
use crate::cfg::{make_reducible, structure, unify_loop_exits};
use crate::frontend::{copy_prop, hoist, inline, ownership, sroa};
use crate::loops::{form, nest, vectorize};
use crate::pass::Pass;
use crate::scalar::{
    cheap_polls, inline_bulk, local_dataflow, lower_switches, merge_checks, pin_stores,
    rotate_loops, thread_jumps, widen_arguments,
};

/// Every pass, in the order of execution.
pub(super) const TABLE: &[Row] = &[
    early(inline::PASS, Selection::Default),
    // A callee's constants are now in its caller's loops.
    early(hoist::PASS, Selection::Default).after(&["inline"]),
    // The clones and drops of a caller and its callees meet.
    early(copy_prop::PASS, Selection::Default).after(&["inline", "hoist-constants"]),
    // Markers do not link, and `copy-prop` is the only pass that understands them.
    early(ownership::lower::PASS, Selection::Required).after(&["copy-prop"]),
    // Removing a copy can make its slot private.
    early(sroa::PASS, Selection::Default).after(&["copy-prop", "lower-ownership"]),
    // The loop passes prepare the loops that they want by themselves.
    early(form::PASS, Selection::OnRequest),
    early(nest::STRESS, Selection::ForTests),
    early(nest::IDENTITY, Selection::ForTests),
    // A counter that lives in a slot is no counter to the loop passes.
    early(nest::PASS, Selection::Default).after(&["sroa"]),
    // A nest is modelled in scalar form.
    early(vectorize::PASS, Selection::Default).after(&["sroa", "loop-nest"]),
    // A loop gains more than its statements do alone.
    early(vectorize::straight::PASS, Selection::Default).after(&["vectorize"]),
    // It must see the polls that the loop passes leave or add.
    early(cheap_polls::PASS, Selection::Default).after(&["loop-nest", "vectorize"]),
    early(thread_jumps::PASS, Selection::Default),
    // The loop passes know only the checks that the runtime made.
    early(merge_checks::PASS, Selection::Default).after(&["loop-nest", "vectorize"]),
    // A nest takes a fill or a copy as one statement.
    early(inline_bulk::PASS, Selection::Default).after(&["loop-nest"]),
    // One switch is easier to see through than its tests.
    early(lower_switches::PASS, Selection::Default).after(&["vectorize", "thread-jumps"]),
    early(rotate_loops::PASS, Selection::Default).after(&["loop-nest", "vectorize"]),
    early(widen_arguments::PASS, Selection::Default),
    // It must see every store.
    early(pin_stores::PASS, Selection::Default).after(&["sroa", "loop-nest", "vectorize"]),
    // Only a structured target gains by these, and its back end calls `structurize` itself.
    early(make_reducible::PASS, Selection::OnRequest).after(&["thread-jumps"]),
    early(unify_loop_exits::PASS, Selection::OnRequest).after(&["make-reducible"]),
    early(structure::PASS, Selection::OnRequest).after(&["unify-loop-exits"]),
    late(local_dataflow::PASS, Selection::Default),
];

/// A pass, and when it runs.
pub(super) struct Row {
    pub pass: Pass,
    pub stage: Stage,
    pub selection: Selection,
    /// The passes that must come before it. A test holds the table to this.
    #[cfg_attr(not(test), expect(dead_code, reason = "only that test reads it"))]
    after: &'static [&'static str],
}

/// Whether a pass runs before Cranelift's optimizer or after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Early,
    Late,
}

/// What it takes for a pass to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Selection {
    /// Nothing: no choice of passes and no bisection limit keeps it from running.
    Required,
    Default,
    OnRequest,
    /// A request by the project's own tests. Users are not told of it.
    ForTests,
}

pub(super) const fn early(pass: Pass, selection: Selection) -> Row {
    Row {
        pass,
        stage: Stage::Early,
        selection,
        after: &[],
    }
}

const fn late(pass: Pass, selection: Selection) -> Row {
    Row {
        stage: Stage::Late,
        ..early(pass, selection)
    }
}

impl Row {
    const fn after(self, after: &'static [&'static str]) -> Self {
        Self { after, ..self }
    }

    fn is_default(&self) -> bool {
        matches!(self.selection, Selection::Required | Selection::Default)
    }

    fn info(&self) -> PassInfo {
        PassInfo {
            name: self.pass.name,
            summary: self.pass.summary,
            by_default: self.is_default(),
            is_required: self.selection == Selection::Required,
            is_late: self.stage == Stage::Late,
        }
    }
}

/// What users are told of a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassInfo {
    /// The name that [`Options`](crate::pipeline::Options) and the command line take.
    pub name: &'static str,
    /// One line on what it does.
    pub summary: &'static str,
    /// Whether it runs without being asked for.
    pub by_default: bool,
    /// Whether it runs on any function that needs it, even if it is not chosen.
    pub is_required: bool,
    /// Whether it runs after Cranelift's optimizer, just before lowering.
    pub is_late: bool,
}

/// Every pass, in the order of execution.
pub fn passes() -> impl Iterator<Item = PassInfo> {
    let listed = TABLE
        .iter()
        .filter(|row| row.selection != Selection::ForTests);
    listed.map(Row::info)
}

/// As [`passes`], with the variants that serve only to test a pass.
pub fn all_passes() -> impl Iterator<Item = PassInfo> {
    TABLE.iter().map(Row::info)
}

/// Some rows of the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct PassSet(u32);

impl PassSet {
    pub fn defaults() -> Self {
        Self::of(Row::is_default)
    }

    fn of(is_member: impl Fn(&Row) -> bool) -> Self {
        let rows = TABLE.iter().enumerate();
        Self(rows.map(|(at, row)| u32::from(is_member(row)) << at).sum())
    }

    pub fn named(name: &str) -> Result<Self, Error> {
        match TABLE.iter().position(|row| row.pass.name == name) {
            Some(row) => Ok(Self(1 << row)),
            None => Err(Error::UnknownPass(name.to_owned())),
        }
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn with_required(self) -> Self {
        self.with(Self::of(|row| row.selection == Selection::Required))
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = &'static Row> {
        let rows = TABLE.iter().enumerate();
        rows.filter_map(move |(at, row)| (self.0 >> at & 1 == 1).then_some(row))
    }

    pub fn at(self, stage: Stage) -> impl Iterator<Item = &'static Row> {
        self.iter().filter(move |row| row.stage == stage)
    }

    pub fn contains(self, pass: &Pass) -> bool {
        self.iter().any(|member| member.pass.name == pass.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pass_stands_after_those_that_it_needs() {
        for (at, row) in TABLE.iter().enumerate() {
            let is_before = |name| TABLE[..at].iter().any(|earlier| earlier.pass.name == name);
            assert!(
                !is_before(row.pass.name),
                "{} is listed twice",
                row.pass.name
            );
            for &needed in row.after {
                assert!(is_before(needed), "{} must follow {needed}", row.pass.name);
            }
        }
        assert!(TABLE.is_sorted_by_key(|row| row.stage == Stage::Late));
    }
}
