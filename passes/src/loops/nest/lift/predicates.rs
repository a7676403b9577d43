//! If-conversion: turns branches on data into selections. Both arms run, and an arm that is not
//! taken leaves the old values.

use super::Lifter;
use super::conditions::peel;
use crate::ir::flow::Edge;
use crate::loops::Refusal;
use crate::loops::kernel::{Place, Term};
use crate::loops::nest::guard::Guard;
use cranelift_codegen::ir::{Block, Value};

const MAX_NESTING: usize = 4;

#[derive(Clone, PartialEq)]
pub(super) struct Branch {
    pub value: Value,
    condition: Term,
    is_set: bool,
}

/// The branches on data that lead to a block, outermost first.
pub(super) type Predicate = Vec<Branch>;

impl Lifter<'_> {
    /// `value` where `predicate` holds, and else what `place` holds.
    pub(super) fn select(&self, predicate: &[Branch], value: Term, place: &Place) -> Term {
        let (g, old) = (&mut self.logic.graph(), Term::read(place.clone(), value.ty));
        predicate.iter().rev().fold(value, |new, branch| {
            let mut parts = [branch.condition.clone(), new, old.clone()];
            parts[1..].rotate_left(usize::from(!branch.is_set));
            Term::combine(g, &parts, |g, parts| {
                let condition = g.truth(parts[0]);
                g.select(condition, parts[1], parts[2])
            })
        })
    }

    pub(super) fn predicate_of(&self, edge: Edge) -> &[Branch] {
        &self.predicates[&(edge.inst, edge.index)]
    }

    /// Takes both `edges` of a branch on `value`.
    pub(super) fn fork(
        &mut self,
        block: Block,
        value: Value,
        edges: &[Edge],
    ) -> Result<(), Refusal> {
        if self.predicate.len() == MAX_NESTING {
            return Err(Refusal::Condition(value));
        }
        let (tested, negated) = peel(self.func, value);
        let condition = self.term_at(block, tested)?;
        for (&edge, is_set) in edges.iter().zip([!negated, negated]) {
            self.predicate.push(Branch {
                value,
                condition: condition.clone(),
                is_set,
            });
            self.take(edge, self.guard.clone());
            self.predicate.pop();
        }
        Ok(())
    }

    /// Finds the predicate of the block that `ways` lead to, and says whether data chooses among them.
    pub(super) fn merge_predicates(&mut self, ways: &[(Edge, Guard)]) -> Result<bool, Refusal> {
        let mut open: Vec<&[Branch]> = ways.iter().map(|way| self.predicate_of(way.0)).collect();
        let Some(deepest) = open
            .iter()
            .max_by_key(|own| own.len())
            .and_then(|own| own.last())
        else {
            self.predicate.clear();
            return Ok(false);
        };
        let refusal = Refusal::Condition(deepest.value);
        // The two arms of one branch make up what led to it.
        while open.len() > 1 {
            open.sort_by_key(|own| own.len());
            let (last, outer) = open.pop().and_then(<[Branch]>::split_last).ok_or(refusal)?;
            let sibling = [
                outer,
                &[Branch {
                    is_set: !last.is_set,
                    ..last.clone()
                }],
            ]
            .concat();
            *open
                .iter_mut()
                .find(|own| **own == sibling)
                .ok_or(refusal)? = outer;
        }
        self.predicate = open[0].to_vec();
        ways.iter()
            .all(|way| way.1 == ways[0].1)
            .then_some(true)
            .ok_or(refusal)
    }
}
