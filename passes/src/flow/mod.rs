//! Control flow: edges, dominators and innermost loops.

mod edge;
mod leaf_loops;

pub(crate) use edge::Edge;
pub(crate) use leaf_loops::{Loop, leaf_loops};

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function};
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
