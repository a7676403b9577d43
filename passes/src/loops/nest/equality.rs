//! Proves places, terms and statements equal or apart, where some constraints hold.

use super::logic::Logic;
use crate::analysis::expr::{Expr, Graph, Node};
use crate::analysis::sets::Poly;
use crate::loops::kernel::{Assign, Cell, Operand, Place, Term};

impl Cell {
    /// Whether the two may share a byte where `case` holds.
    pub(super) fn may_overlap(&self, other: &Self, logic: &Logic, case: &[Poly]) -> bool {
        if self.array != other.array {
            return false;
        }
        if let Some(ahead) = self.address.distance_from(&other.address) {
            return -self.size() < ahead && ahead < other.size();
        }
        let meeting: Vec<_> = self.meeting(other).collect();
        match meeting.is_empty() {
            true => !logic.has_lanes || !self.is_in_another_row(other, logic, case),
            false => !logic.is_empty(case.iter().chain(&meeting)),
        }
    }

    /// Whether the two are apart by their addresses alone. The lanes of a vector are all loaded
    /// before one is stored, so rolling them up needs this before there are subscripts.
    fn is_in_another_row(&self, other: &Self, logic: &Logic, case: &[Poly]) -> bool {
        let ahead = &self.address - &other.address;
        let gaps = [&ahead - other.size(), -&ahead - self.size()];
        gaps.iter().any(|gap| {
            let is_likely = logic.sample(gap, &[]) >= 0.0;
            is_likely
                && logic
                    .lowest(case, gap)
                    .is_some_and(|least| logic.implies(&[], &least))
        })
    }
}

impl Place {
    /// Whether the two are one place where `case` holds.
    pub(super) fn is_same(&self, other: &Self, logic: &Logic, case: &[Poly]) -> bool {
        match (self, other) {
            (Self::Cell(a), Self::Cell(b)) => {
                (a.array, a.space, a.ty) == (b.array, b.space, b.ty)
                    && logic.vanishes(case, &(&a.address - &b.address))
            }
            _ => self == other,
        }
    }

    pub(super) fn may_overlap(&self, other: &Self, logic: &Logic, case: &[Poly]) -> bool {
        logic.budget.charge(2);
        match (self, other) {
            (Self::Cell(a), Self::Cell(b)) => a.may_overlap(b, logic, case),
            _ => self == other,
        }
    }
}

impl Term {
    /// Whether the two have one value where `case` holds, a NaN's payload aside.
    pub(super) fn is_same(&self, other: &Self, logic: &Logic, case: &[Poly]) -> bool {
        let same_operands =
            |a: u32, b: u32| match (&self.operands[a as usize].0, &other.operands[b as usize].0) {
                (Operand::Read(a), Operand::Read(b)) => a.is_same(b, logic, case),
                (Operand::Index(a), Operand::Index(b)) => logic.vanishes(case, &(&**a - &**b)),
                _ => false,
            };
        (self.ty, self.size) == (other.ty, other.size)
            && match (self.formula(), other.formula()) {
                (None, None) => same_operands(0, 0),
                (Some(a), Some(b)) => match_formulas(&logic.graph(), [a, b], &same_operands),
                _ => false,
            }
    }
}

/// Whether two formulas differ only in the order of operands that commute, and in the numbers of
/// leaves that `same_operands` pairs.
fn match_formulas(g: &Graph, [a, b]: [Expr; 2], same_operands: &dyn Fn(u32, u32) -> bool) -> bool {
    if g.ty(a) != g.ty(b) || g.budget.spend(5).is_err() {
        return false;
    } else if g.is_invariant(a) || g.is_invariant(b) {
        return a == b;
    } else if let (Node::Operand(a), Node::Operand(b)) = (g.node(a), g.node(b)) {
        return same_operands(a, b);
    }
    let Some(operator) = g.operator(a).filter(|&own| Some(own) == g.operator(b)) else {
        return false;
    };
    let (left, right) = (g.operands(a), g.operands(b));
    let matches = |(&a, &b)| match_formulas(g, [a, b], same_operands);
    left.iter().zip(&right).all(matches)
        || operator.commutes() && left.iter().zip(right.iter().rev()).all(matches)
}

impl Assign {
    pub(super) fn is_same(&self, other: &Self, logic: &Logic, case: &[Poly]) -> bool {
        // The charge includes building one of the two statements for this comparison.
        logic.budget.charge(30 + 20 * self.value.operands.len());
        (self.value.size, self.is_conditional) == (other.value.size, other.is_conditional)
            && self.place.is_same(&other.place, logic, case)
            && self.value.is_same(&other.value, logic, case)
    }
}
