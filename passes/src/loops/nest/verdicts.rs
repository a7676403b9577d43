//! Tells of a function's nests, in terms of the function that the pass was given.

use super::summary::Summary;
use crate::ir::flow::{Flow, Forest, Loop, LoopId};
use crate::loops::Refusal;
use crate::loops::verdict::{self, Verdict};
use crate::pass::PassContext;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function};
use std::rc::Rc;

/// In a larger nest the cause of a refusal is not looked for.
const MAX_BLOCKS: usize = 128;

pub(super) struct Verdicts<'a> {
    func: &'a Function,
    flow: Rc<Flow>,
    forest: Forest,
    /// The instructions that each loop ran, without and with those of its inner loops.
    works: SecondaryMap<LoopId, [u64; 2]>,
    /// The nests that have a fast copy, and those in them that have come up.
    covered: EntitySet<LoopId>,
}

impl<'a> Verdicts<'a> {
    pub fn of(func: &'a Function, cx: &PassContext) -> Self {
        let flow = cx.flow(func);
        let (forest, mut works) = (Forest::of(&flow), SecondaryMap::<_, [u64; 2]>::new());
        for block in func.layout.blocks() {
            if let Some((work, lp)) = verdict::work(func, cx, [block]).zip(forest.innermost(block))
            {
                works[lp] = works[lp].map(|sum| sum.saturating_add(work));
            }
        }
        for lp in Vec::from_iter(forest.outermost_first()).into_iter().rev() {
            if let Some(parent) = forest.parent(lp) {
                works[parent][1] = works[parent][1].saturating_add(works[lp][1]);
            }
        }
        Self {
            func,
            flow,
            forest,
            works,
            covered: EntitySet::new(),
        }
    }

    /// Outer nests come first. The verdict on one that has a fast copy stands for those in it.
    pub fn tell(
        &mut self,
        cx: &mut PassContext,
        header: Block,
        outcome: Result<Block, Refusal>,
        summary: Summary,
    ) {
        let (func, flow, forest) = (self.func, &*self.flow, &self.forest);
        let Some(lp) = forest.innermost(header) else {
            return;
        };
        let is_covered = forest
            .parent(lp)
            .is_some_and(|outer| self.covered.contains(outer));
        if is_covered || outcome.is_ok() {
            self.covered.insert(lp);
        }
        if outcome.is_ok() || !is_covered {
            let nest = outcome
                .err()
                .and_then(|_| forest.blocks(flow, lp, MAX_BLOCKS));
            let blocks = nest.as_ref().map_or(&[][..], Loop::blocks);
            let work = cx
                .host
                .profile()
                .filter(|_| !is_covered)
                .map(|_| self.works[lp][usize::from(outcome.is_ok())]);
            Verdict {
                func,
                flow,
                header,
                blocks,
                outcome,
                work,
            }
            .tell(cx, summary);
        }
    }
}
