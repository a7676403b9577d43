//! Estimates how often each block runs, from the shape of the code or from a profile.

use super::odds;
use crate::host::FunctionProfile;
use crate::ir::flow::{Edge, Flow, Forest, LoopId};
use crate::ir::insts;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function};

/// A loop is taken to run this many iterations, up to this depth.
const ITERATIONS: u64 = 8;
const MAX_DEPTH: u32 = 6;
/// The weight of the entry block.
const ONCE: u64 = 1 << 12;
/// The greatest weight.
const HOTTEST: u64 = ONCE * ITERATIONS.pow(MAX_DEPTH);

/// The loops of a function, and the weight of its blocks.
#[derive(Default)]
pub(crate) struct BlockFrequency {
    pub forest: Forest,
    depth: SecondaryMap<LoopId, u32>,
    /// Loops with a call in a block that is not cold.
    calling: EntitySet<LoopId>,
    /// Loops that have a fast copy, and those in them.
    brief: EntitySet<LoopId>,
    weight: SecondaryMap<Block, u64>,
}

impl BlockFrequency {
    pub fn of(
        func: &Function,
        flow: &Flow,
        profile: Option<&FunctionProfile>,
        has_fast_copy: impl Fn(Block) -> bool,
    ) -> Self {
        let mut frequency = Self {
            forest: Forest::of(flow),
            depth: SecondaryMap::new(),
            calling: EntitySet::new(),
            brief: EntitySet::new(),
            weight: SecondaryMap::new(),
        };
        for lp in frequency.forest.outermost_first() {
            let outer = frequency.forest.parent(lp);
            frequency.depth[lp] = outer.map_or(0, |outer| frequency.depth[outer]) + 1;
            if outer.is_some_and(|outer| frequency.is_brief(outer))
                || has_fast_copy(frequency.forest.header(lp))
            {
                frequency.brief.insert(lp);
            }
        }
        let shares = frequency.shares(func, flow);
        for block in func.layout.blocks() {
            let mut insts = func.layout.block_insts(block);
            let calls = insts.any(|inst| insts::opcode(func, inst).is_call());
            if func.is_effectively_cold(block) && (calls || !frequency.is_out_of_line(func, block))
            {
                continue;
            }
            frequency.weight[block] =
                shares[block].max(1) * ITERATIONS.pow(frequency.depth(block).min(MAX_DEPTH));
            let mut around = frequency.forest.innermost(block).filter(|_| calls);
            while let Some(lp) = around.filter(|&lp| frequency.calling.insert(lp)) {
                around = frequency.forest.parent(lp);
            }
        }
        profile.inspect(|profile| frequency.measure(func, flow, profile));
        frequency
    }

    /// Takes the weights from `profile`. A block that it does not know keeps its estimated ratio to
    /// its dominator.
    fn measure(&mut self, func: &Function, flow: &Flow, profile: &FunctionProfile) {
        let counts = func
            .layout
            .blocks()
            .filter_map(|block| profile.count(block));
        let greatest = counts.max().unwrap_or(0).max(1);
        let estimated = self.weight.clone();
        let scale = |value: u64, up: u64, down: u64| {
            let scaled = u128::from(value) * u128::from(up) / u128::from(down.max(1));
            scaled.clamp(1, HOTTEST.into()) as u64
        };
        for &block in flow
            .domtree
            .cfg_rpo()
            .filter(|&&block| estimated[block] > 0)
        {
            self.weight[block] = match (profile.count(block), flow.domtree.idom(block)) {
                (Some(count), _) => scale(count, HOTTEST, greatest),
                (None, Some(above)) => {
                    scale(self.weight[above], estimated[block], estimated[above])
                }
                (None, None) => estimated[block],
            };
        }
    }

    /// Whether `block` is in a loop that is cold as a whole. A fast copy is marked so only to be laid
    /// out of line, and runs as often as its original would have.
    fn is_out_of_line(&self, func: &Function, block: Block) -> bool {
        let header = self
            .forest
            .innermost(block)
            .map(|lp| self.forest.header(lp));
        header.is_some_and(|header| func.layout.is_cold(header))
    }

    /// How likely each block is to run, if each loop ran one iteration. The exits of a loop are
    /// equally likely.
    fn shares(&self, func: &Function, flow: &Flow) -> SecondaryMap<Block, u64> {
        let is_warm = |edge: &Edge| !func.is_effectively_cold(edge.target(func));
        let left = |edge: Edge| {
            let inner = self.forest.innermost(edge.source);
            inner.filter(|&lp| !self.forest.contains(lp, edge.target(func)))
        };
        let mut exits = SecondaryMap::<LoopId, u64>::new();
        (flow.edges(func).filter(is_warm).filter_map(left)).for_each(|lp| exits[lp] += 1);

        let mut shares = SecondaryMap::<Block, u64>::new();
        (func.layout.entry_block().into_iter()).for_each(|entry| shares[entry] = ONCE);
        for &block in flow.domtree.cfg_rpo() {
            if let Some(above) = flow
                .domtree
                .idom(block)
                .filter(|_| func.layout.is_cold(block))
            {
                shares[block] = shares[above];
                continue;
            }
            let edges = || Edge::leaving(func, block).filter(is_warm);
            let odds = odds::of(func, block);
            let part = |edge: Edge| odds.map_or(1, |odds| odds[edge.index]);
            let staying: u64 = edges().filter(|&edge| left(edge).is_none()).map(part).sum();
            for edge in edges().filter(|edge| flow.rank(edge.target(func)) > flow.rank(block)) {
                let share = match left(edge) {
                    Some(lp) => shares[self.forest.header(lp)] / exits[lp],
                    None => shares[block] * part(edge) / staying,
                };
                let target = &mut shares[edge.target(func)];
                *target = ONCE.min(*target + share);
            }
        }
        shares
    }

    pub fn depth(&self, block: Block) -> u32 {
        self.forest.innermost(block).map_or(0, |lp| self.depth[lp])
    }

    /// The estimated frequency of `block`. It is zero for a cold block, unless its whole loop is
    /// cold.
    pub fn weight(&self, block: Block) -> u64 {
        self.weight[block]
    }

    /// The estimated frequencies of the two edges of the `brif` that ends `block`.
    pub fn branch_weights(&self, func: &Function, flow: &Flow, block: Block) -> [u64; 2] {
        let own = |edge: Edge| {
            let target = edge.target(func);
            (flow.incoming(target).len() == 1 || self.weight(target) == 0)
                .then(|| self.weight(target))
        };
        let mut edges = Edge::leaving(func, block).map(own);
        let all = self.weight(block);
        match [(); 2].map(|()| edges.next().flatten()) {
            [Some(first), Some(second)] => [first, second],
            [Some(first), None] => [first, all.saturating_sub(first)],
            [None, Some(second)] => [all.saturating_sub(second), second],
            [None, None] => [all / 2; 2],
        }
    }

    /// Whether a loop runs only a few iterations, because a fast copy takes the long runs.
    pub fn is_brief(&self, lp: LoopId) -> bool {
        self.brief.contains(lp)
    }

    pub fn has_quiet_loops(&self) -> bool {
        self.forest.outermost_first().any(|lp| self.is_quiet(lp))
    }

    /// Whether only the cold blocks of a loop make calls.
    pub fn is_quiet(&self, lp: LoopId) -> bool {
        !self.calling.contains(lp)
    }
}
