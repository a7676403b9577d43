//! Lifts the scalar loop after a vector loop twice, if it starts from two places.
//!
//! ```text
//! i = 0                                if n >= 6:
//! if n >= 6:                               vector loop up to n & -2
//!     vector loop; i = n & -2    =>        scalar loop from n & -2
//! scalar loop from i                   else:
//!                                          scalar loop from 0
//! ```
//!
//! No polynomial gives `i` on both ways. This is tail duplication: each way gets its own statements,
//! and [`canonicalize`](crate::loops::nest::canonicalize) then finds that they do the same.

use super::Lifter;
use super::integers::REACH;
use crate::ir::flow::{Edge, LoopId, defining_block};
use crate::loops::Refusal;
use crate::loops::nest::guard::Guard;
use cranelift_codegen::ir::Block;

struct Remainder {
    /// The ways into it through the vector loop, and around that.
    groups: [Vec<(Edge, Guard)>; 2],
    /// The block that they meet in, and those that it dominates.
    tail: Vec<Block>,
    exits: Vec<Edge>,
}

impl Lifter<'_> {
    /// The headers of the vector loops that lie directly in `lp`.
    pub(super) fn vector_loops_in(&self, lp: LoopId) -> impl Iterator<Item = Block> {
        let forest = self.region.control.forest;
        self.logic.budget.charge(2 * self.region.vector_loops.len());
        let own = self.region.vector_loops.iter();
        let own = own.filter(move |&&inner| forest.parent(inner) == Some(lp));
        own.map(|&inner| forest.header(inner))
    }

    /// If `join` starts such a remainder in `lp`, lifts it, and returns its blocks.
    pub(super) fn lift_remainder(
        &mut self,
        (lp, exit): (LoopId, Edge),
        join: Block,
    ) -> Result<Option<Vec<Block>>, Refusal> {
        let Some(Remainder {
            groups,
            tail,
            exits,
        }) = self.as_remainder((lp, exit), join)
        else {
            return Ok(None);
        };
        let mut guards = vec![Guard::NEVER; exits.len()];
        for group in groups {
            let known = self.snapshot()?;
            self.join(join, &group)?;
            self.lift_insts((lp, exit), join, &Guard::NEVER)?;
            for &block in &tail[1..] {
                self.lift_block((lp, exit), block, &Guard::NEVER)?;
            }
            for (edge, all) in exits.iter().zip(&mut guards) {
                if let Some(own) = self.taken.remove(&(edge.inst, edge.index)) {
                    if let Some(branch) = self.predicate_of(*edge).first() {
                        return Err(Refusal::Condition(branch.value));
                    }
                    *all = all.clone().or(own, self.logic, &self.context);
                }
            }
            self.restore(known);
        }
        self.nest.undone.insert("with a remainder lifted twice");
        for (edge, guard) in exits.into_iter().zip(guards) {
            self.take(edge, guard);
        }
        Ok(Some(tail))
    }

    fn as_remainder(&mut self, (lp, exit): (LoopId, Edge), join: Block) -> Option<Remainder> {
        let ways = &Some(self.ways_into(join)).filter(|ways| ways.len() > 1)?;
        let (func, region, flow) = (self.func, self.region, self.region.control.flow);
        let is_after_vectors = |way: &(Edge, Guard)| {
            let mut headers = self.vector_loops_in(lp);
            headers.any(|own| flow.dominates(own, way.0.source) && !flow.dominates(own, join))
        };
        let groups: [Vec<_>; 2] = <[_; 2]>::from(ways.iter().cloned().partition(is_after_vectors));
        let is_plain = groups.iter().all(|group| !group.is_empty())
            && ways.iter().all(|way| self.predicate_of(way.0).is_empty())
            && !flow.dominates(join, exit.source)
            && !flow.dominates(join, region.back_edge(lp).ok()?.source);
        is_plain.then_some(())?;
        (0..func.dfg.num_block_params(join)).find(|&position| {
            let mut args = ways
                .iter()
                .map(|way| way.0.args(func).nth(position)?.as_value());
            args.all(|arg| arg.is_some_and(|arg| self.integer_at(join, arg, REACH).is_some()))
                && self.merge_integers(join, position, ways).is_none()
        })?;

        self.logic.budget.charge(10 * region.blocks.blocks().len());
        let blocks = region.blocks.blocks().iter().copied();
        let tail: Vec<_> = blocks.filter(|&own| flow.dominates(join, own)).collect();
        let exits = tail.iter().flat_map(|&block| Edge::leaving(func, block));
        let exits: Vec<_> = exits
            .filter(|edge| !flow.dominates(join, edge.target(func)))
            .collect();
        // What the tail computes has two meanings, so none of it may be used later.
        let mut passed = exits.iter().flat_map(|edge| edge.args(func));
        let is_closed = passed.all(|arg| {
            arg.as_value().is_some_and(|arg| {
                self.bookkeeping.has_value(arg)
                    || defining_block(func, arg).is_some_and(|home| !flow.dominates(join, home))
            })
        });
        is_closed.then_some(Remainder {
            groups,
            tail,
            exits,
        })
    }
}
