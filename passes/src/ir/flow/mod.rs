//! Control flow: edges, dominators and loops.

mod edge;
mod editable;
mod forest;
mod natural_loop;
pub(crate) mod stretch;

pub(crate) use edge::{Edge, ends_badly};
pub(crate) use editable::make_editable;
pub(crate) use forest::{Forest, LoopId, leaf_loops};
pub(crate) use natural_loop::Loop;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function, Value, ValueDef};
use smallvec::SmallVec;

/// The reachable control flow of a function. Any change to a branch's target outdates it.
pub(crate) struct Flow {
    pub domtree: DominatorTree,
    incoming: SecondaryMap<Block, SmallVec<[Edge; 2]>>,
    rank: SecondaryMap<Block, u32>,
}

impl Flow {
    pub fn of(func: &Function) -> Self {
        let cfg = ControlFlowGraph::with_function(func);
        let mut flow = Self {
            domtree: DominatorTree::with_function(func, &cfg),
            incoming: SecondaryMap::with_capacity(func.dfg.num_blocks()),
            rank: SecondaryMap::with_capacity(func.dfg.num_blocks()),
        };
        for (rank, &block) in (0..).zip(flow.domtree.cfg_rpo()) {
            flow.rank[block] = rank;
            for edge in Edge::leaving(func, block) {
                flow.incoming[edge.target(func)].push(edge);
            }
        }
        flow
    }

    /// The edges that leave reachable blocks, in reverse postorder of their sources.
    pub fn edges(&self, func: &Function) -> impl Iterator<Item = Edge> {
        let blocks = self.domtree.cfg_rpo();
        blocks.flat_map(|&block| Edge::leaving(func, block))
    }

    /// The edges into `block` from reachable blocks.
    pub fn incoming(&self, block: Block) -> &[Edge] {
        &self.incoming[block]
    }

    /// The position of `block` in reverse postorder.
    pub fn rank(&self, block: Block) -> u32 {
        self.rank[block]
    }

    pub fn dominates(&self, a: Block, b: Block) -> bool {
        self.domtree.block_dominates(a, b)
    }
}

pub(crate) fn defining_block(func: &Function, value: Value) -> Option<Block> {
    match func.dfg.value_def(value) {
        ValueDef::Result(inst, _) => func.layout.inst_block(inst),
        ValueDef::Param(block, _) => Some(block),
        ValueDef::Union(..) => None,
    }
}
