//! Where assignments meet: iterated dominance frontiers, within a budget.

use crate::budget::Budget;
use crate::ir::flow::Flow;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Block;
use smallvec::SmallVec;

/// Answers for one variable after another, until the budget that they share is spent.
pub(crate) struct Joins<'a> {
    flow: &'a Flow,
    /// The dominance frontier of each block. None if computing them exceeded the budget.
    frontiers: Option<SecondaryMap<Block, SmallVec<[Block; 2]>>>,
    /// The last question in which each block was found to be a join.
    found_in: SecondaryMap<Block, u32>,
    question: u32,
    budget: &'a Budget,
}

impl<'a> Joins<'a> {
    /// `budget` bounds the steps taken here, and the branch arguments that the answers call for.
    pub fn new(flow: &'a Flow, budget: &'a Budget) -> Self {
        Self {
            flow,
            frontiers: frontiers(flow, budget),
            found_in: SecondaryMap::with_capacity(flow.domtree.cfg_postorder().len()),
            question: 0,
            budget,
        }
    }

    /// The blocks that need a parameter for a variable that is assigned in the blocks `assigned`.
    pub fn of(&mut self, assigned: &[Block]) -> Option<SmallVec<[Block; 4]>> {
        let frontiers = self.frontiers.as_ref()?;
        self.question += 1;
        let mut joins = SmallVec::new();
        let mut next = 0_usize;
        loop {
            let Some(&block) = assigned
                .get(next)
                .or_else(|| joins.get(next - assigned.len()))
            else {
                return Some(joins);
            };
            next += 1;
            for &join in &frontiers[block] {
                let mut cost = 1;
                if std::mem::replace(&mut self.found_in[join], self.question) != self.question {
                    joins.push(join);
                    cost += self.flow.incoming(join).len();
                }
                self.budget.spend(cost).ok()?;
            }
        }
    }
}

/// The dominance frontiers, as Cooper, Harvey and Kennedy find them: up from each edge, to the
/// dominator of its target.
fn frontiers(flow: &Flow, budget: &Budget) -> Option<SecondaryMap<Block, SmallVec<[Block; 2]>>> {
    let mut frontiers =
        SecondaryMap::<Block, SmallVec<_>>::with_capacity(flow.domtree.cfg_postorder().len());
    for &join in flow.domtree.cfg_rpo() {
        let dominator = flow.domtree.idom(join);
        for edge in flow.incoming(join) {
            let mut runner = Some(edge.source);
            while let Some(block) = runner
                && runner != dominator
                && frontiers[block].last() != Some(&join)
            {
                budget.spend(1).ok()?;
                frontiers[block].push(join);
                runner = flow.domtree.idom(block);
            }
        }
    }
    Some(frontiers)
}
