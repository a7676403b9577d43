//! Finds the loops with several exit blocks, and the values that leave them.

use super::exits::{Unification, loops_to_unify};
use crate::budget::Budget;
use crate::cfg::hub::Refusal;
use crate::ir::flow::{Flow, Forest, LoopId, defining_block};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use rustc_hash::FxHashMap;

pub(crate) struct Plan {
    pub(super) forest: Forest,
    /// The loops to unify, outermost first. Unifying one leaves each later one with several targets
    /// still: at least one of them is in its parent.
    pub(super) loops: Vec<Unification>,
    /// For each value that leaves one of those loops, its uses outside the innermost.
    pub(super) users: FxHashMap<Value, Vec<User>>,
}

pub(super) type User = (Inst, Block);

impl Plan {
    pub(super) fn of(func: &Function, flow: &Flow, budget: &Budget) -> Result<Self, Refusal> {
        let forest = Forest::of(flow);
        let mut plan = Self {
            loops: loops_to_unify(func, flow, &forest),
            users: FxHashMap::default(),
            forest,
        };
        if !plan.loops.is_empty() {
            plan.find_values(func, flow, budget)?;
        }
        Ok(plan)
    }

    fn find_values(
        &mut self,
        func: &Function,
        flow: &Flow,
        budget: &Budget,
    ) -> Result<(), Refusal> {
        let Self {
            forest,
            loops,
            users,
        } = self;
        // For each loop, the innermost one of `loops` that is it or holds it.
        let mut nearest = SecondaryMap::<LoopId, Option<usize>>::new();
        for (index, lp) in loops.iter().enumerate() {
            nearest[lp.id] = Some(index);
        }
        for lp in forest.outermost_first() {
            nearest[lp] = nearest[lp].or_else(|| nearest[forest.parent(lp)?]);
        }

        // For each value, the innermost one of `loops` around it that it is not known to leave.
        let mut frontiers = FxHashMap::default();
        for &block in flow.domtree.cfg_rpo() {
            for inst in func.layout.block_insts(block) {
                for value in func.dfg.inst_values(inst) {
                    let value = func.dfg.resolve_aliases(value);
                    let home = defining_block(func, value).and_then(|b| forest.innermost(b));
                    let home = home.and_then(|lp| nearest[lp]);
                    if home.is_none_or(|index| forest.contains(loops[index].id, block)) {
                        continue;
                    }
                    users.entry(value).or_default().push((inst, block));
                    let frontier = frontiers.entry(value).or_insert(home);
                    while let Some(index) = *frontier
                        && !forest.contains(loops[index].id, block)
                    {
                        budget.spend(1)?;
                        loops[index].values.push(value);
                        *frontier = forest.parent(loops[index].id).and_then(|lp| nearest[lp]);
                    }
                }
            }
        }
        Ok(())
    }
}
