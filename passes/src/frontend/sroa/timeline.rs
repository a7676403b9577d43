//! Numbers the instructions in reverse postorder, and finds what may run after each.

use crate::ir::flow::Flow;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function};
use std::ops::Range;

/// An instruction's number. It is higher than that of each instruction that dominates it.
pub(super) type Time = u32;

#[derive(Clone, Copy, Default)]
pub(super) struct BlockTimes {
    pub start: Time,
    pub end: Time,
    /// Nothing before this runs again once the block has run.
    horizon: Time,
    /// Nothing from this on runs once the block has run.
    reach: Time,
    /// Where the innermost loop around it starts and ends. Both are zero outside loops.
    pub iteration: (Time, Time),
}

pub(super) struct Timeline {
    pub blocks: SecondaryMap<Block, BlockTimes>,
    /// The number of instructions.
    pub len: Time,
    /// The calls that no rewrite removes, in order.
    pub calls: Vec<Time>,
}

impl Timeline {
    pub fn new(func: &Function) -> Self {
        let mut blocks = SecondaryMap::new();
        blocks.resize(func.dfg.num_blocks());
        let (len, calls) = (0, Vec::new());
        Self { blocks, len, calls }
    }

    /// Completes a timeline that has each block's start and end. A loop is taken to be all that
    /// lies between the target of a back edge and its source, which errs on the large side.
    pub fn find_loops(&mut self, flow: &Flow) {
        let mut loops: Vec<(Time, Time)> = Vec::new();
        let mut horizon = 0;
        for &block in flow.domtree.cfg_rpo() {
            let start = self.blocks[block].start;
            while loops.pop_if(|&mut (_, end)| end <= start).is_some() {}
            if loops.is_empty() {
                horizon = start;
            }
            let sources = flow.incoming(block).iter();
            let last = sources.map(|edge| self.blocks[edge.source].end).max();
            loops.extend(last.filter(|&end| end > start).map(|end| (start, end)));

            let times = &mut self.blocks[block];
            (times.horizon, times.reach) = match loops.is_empty() {
                true => (Time::MAX, times.end),
                false => (horizon, self.len),
            };
            times.iteration = loops.last().copied().unwrap_or_default();
        }
        for &block in flow.domtree.cfg_postorder() {
            let reach = self.blocks[block].reach;
            for edge in flow.incoming(block) {
                let source = &mut self.blocks[edge.source];
                source.reach = source.reach.max(reach);
            }
        }
    }

    /// A range that holds all instructions that can run at or after `time`, which is in `block`.
    pub fn future(&self, block: Block, time: Time) -> Range<Time> {
        self.blocks[block].horizon.min(time)..self.blocks[block].reach
    }

    pub fn has_call_between(&self, first: Time, last: Time) -> bool {
        let next = self.calls.partition_point(|&call| call < first);
        self.calls.get(next).is_some_and(|&call| call < last)
    }
}
