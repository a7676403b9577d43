//! Collects the tests that run before a fast copy, for an innermost loop and for a nest alike.

use super::memory::{Kind, Spaces};
use crate::analysis::expr::{Expr, Graph, Sign, Space};
use crate::host::Check;
use crate::loops::Refusal;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};
use rustc_hash::FxHashSet;
use std::ops::Deref;

/// The conditions of a finished [`Entry`], in their order.
#[derive(Clone, Default)]
pub(crate) struct Conditions {
    all: Vec<Expr>,
    /// What each asks.
    pub checks: Vec<Check>,
}

impl Deref for Conditions {
    type Target = [Expr];

    fn deref(&self) -> &[Expr] {
        &self.all
    }
}

/// Conditions that must all hold. Each is one branch, and may load only what those before it show
/// to be readable.
#[derive(Default)]
pub(crate) struct Entry {
    tests: Vec<(Expr, Check)>,
    /// The `i64` values since the last branch that must not be negative. One branch tests them all.
    margins: Vec<Expr>,
}

impl Entry {
    pub fn require(&mut self, g: &mut Graph, condition: Expr, check: Check) {
        self.branch(g);
        self.tests.push((condition, check));
    }

    pub fn require_not_negative(&mut self, g: &Graph, margin: Expr) {
        if g.bounds(margin, Sign::Signed).lo < 0 && !self.margins.contains(&margin) {
            self.margins.push(margin);
        }
    }

    /// Requires that the `i64` `e` lies from 0 to `most`.
    pub fn require_up_to(&mut self, g: &mut Graph, e: Expr, most: i64) {
        let most = g.constant(types::I64, most);
        let room = g.sub(most, e);
        self.require_not_negative(g, e);
        self.require_not_negative(g, room);
    }

    /// Requires that a 64-bit index is inside its heap, so that sums with it cannot overflow.
    pub fn require_modest(&mut self, g: &mut Graph, (spaces, space): (&Spaces, Space), at: Expr) {
        if let Kind::Heap { length, index, .. } = spaces[space].kind
            && index != types::I32
        {
            let is_modest = g.compare(IntCC::UnsignedLessThanOrEqual, at, length);
            self.require(g, is_modest, Check::Bounds);
        }
    }

    /// Requires that no index from `start` up to `end` wraps or leaves its heap. Both are `i64`, and
    /// far from its limits.
    pub fn require_in_bounds(
        &mut self,
        g: &mut Graph,
        (spaces, space): (&Spaces, Space),
        [start, end]: [Expr; 2],
    ) {
        let Some(limit) = spaces.limit(g, space) else {
            return;
        };
        let room = g.sub(limit, end);
        self.require_not_negative(g, start);
        self.require_not_negative(g, room);
    }

    /// Tests the margins so far, so that what follows may rely on them.
    pub fn branch(&mut self, g: &mut Graph) {
        if !self.margins.is_empty() {
            let signs = g.fold(Opcode::Bor, types::I64, &std::mem::take(&mut self.margins));
            let holds = g.compare_const(IntCC::SignedGreaterThanOrEqual, signs, 0);
            self.tests.push((holds, Check::Bounds));
        }
    }

    /// The conditions that are not known to hold, each once.
    pub fn finish(mut self, g: &mut Graph) -> Result<Conditions, Refusal> {
        self.branch(g);
        if g.is_full() {
            return Err(Refusal::TooLarge("expressions"));
        }
        if self
            .tests
            .iter()
            .any(|&(test, _)| g.as_const(test) == Some(0))
        {
            return Err(Refusal::NeverSafe);
        }
        let mut seen = FxHashSet::default();
        (self.tests).retain(|&(test, _)| g.as_const(test).is_none() && seen.insert(test));
        let (all, checks) = self.tests.into_iter().unzip();
        Ok(Conditions { all, checks })
    }

    /// The condition that `distance` is none of the distances at which two ranges of memory would
    /// meet, which are `first` and the `width` after it.
    pub fn is_apart(g: &mut Graph, distance: Expr, first: Expr, width: Expr) -> Expr {
        let into_conflicts = g.sub(distance, first);
        g.compare(IntCC::UnsignedGreaterThan, into_conflicts, width)
    }
}
