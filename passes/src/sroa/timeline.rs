//! Numbers the instructions in reverse postorder, and guesses how often each block runs.

use crate::flow::Flow;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function};

/// An instruction's number. It is higher than that of each instruction that dominates it.
pub(super) type Time = u32;

/// How many times more often a loop's body runs than the code around it, as a power of two.
const LOOP_SHIFT: u32 = 3;
const MAX_DEPTH: u32 = 4;

#[derive(Clone, Copy, Default)]
pub(super) struct BlockTimes {
    pub start: Time,
    pub end: Time,
    /// Nothing before this runs again once the block has run.
    pub horizon: Time,
    pub weight: u64,
}

#[derive(Default)]
pub(super) struct Timeline {
    pub blocks: SecondaryMap<Block, BlockTimes>,
    /// The number of instructions.
    pub len: Time,
    /// The calls that no rewrite removes, in order.
    pub calls: Vec<Time>,
}

impl Timeline {
    /// Completes a timeline that has each block's start and end. A loop is taken to be all that
    /// lies between the target of a back edge and its source, which errs on the large side.
    pub fn find_loops(&mut self, func: &Function, flow: &Flow) {
        let mut loop_ends: Vec<Time> = Vec::new();
        let mut horizon = 0;
        for &block in flow.domtree.cfg_rpo() {
            let start = self.blocks[block].start;
            while loop_ends.pop_if(|end| *end <= start).is_some() {}
            if loop_ends.is_empty() {
                horizon = start;
            }
            let sources = flow.incoming(block).iter();
            let last = sources.map(|edge| self.blocks[edge.source].end).max();
            loop_ends.extend(last.filter(|&end| end > start));

            let depth = (loop_ends.len() as u32).min(MAX_DEPTH);
            let times = &mut self.blocks[block];
            times.horizon = if loop_ends.is_empty() {
                Time::MAX
            } else {
                horizon
            };
            times.weight = if func.layout.is_cold(block) {
                1
            } else {
                4 << (LOOP_SHIFT * depth)
            };
        }
    }

    /// The earliest instruction that can run at or after `time`, which is in `block`.
    pub fn horizon(&self, block: Block, time: Time) -> Time {
        self.blocks[block].horizon.min(time)
    }

    pub fn has_call_between(&self, first: Time, last: Time) -> bool {
        let next = self.calls.partition_point(|&call| call < first);
        self.calls.get(next).is_some_and(|&call| call < last)
    }
}
