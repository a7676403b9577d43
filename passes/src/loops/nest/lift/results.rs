//! Finds the values of a nest that are used after it.

use super::Lifter;
use crate::ir::flow::{Edge, defining_block};
use crate::loops::Refusal;
use crate::loops::kernel::Place;
use crate::loops::nest::region::Control;

impl Lifter<'_> {
    /// Copies what code after the main exit uses into scalars.
    pub(super) fn keep_results(&mut self, exit: Edge) -> Result<(), Refusal> {
        let Control { func, flow, .. } = self.region.control;
        self.logic.budget.spend(3 * func.dfg.num_insts())?;
        let passed = exit.args(func).filter_map(|arg| arg.as_value());
        let passed = passed.map(|value| (func.dfg.resolve_aliases(value), exit.target(func)));
        // A block under a side exit's own target is never reached from the main one.
        let side_exits = self.region.blocks.exits(func).map(|edge| edge.target(func));
        let side_exits: Vec<_> = side_exits
            .filter(|&target| {
                let mut sources = flow.incoming(target).iter();
                target != exit.target(func)
                    && sources.all(|edge| self.region.blocks.contains(edge.source))
            })
            .collect();
        for (value, user) in passed.chain(self.region.outside_uses()) {
            let home =
                defining_block(func, value).filter(|&home| self.region.blocks.contains(home));
            if home.is_none_or(|home| !flow.dominates(home, exit.source))
                || side_exits.iter().any(|&side| flow.dominates(side, user))
                || self.nest.results.iter().any(|result| result.0 == value)
            {
                continue;
            }
            if let Some((&kind, polled)) = self
                .bookkeeping
                .values
                .get(&value)
                .zip(self.polled.as_mut())
            {
                polled.results.push((value, kind));
                continue;
            }
            let term = self.term_at(exit.target(func), value)?;
            let scalar = self.new_scalar(term.ty);
            self.assign(Place::Scalar(scalar), term)?;
            self.nest.results.push((value, scalar));
        }
        Ok(())
    }
}
