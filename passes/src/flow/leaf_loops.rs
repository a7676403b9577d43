//! Finds the natural loops that hold no other loop, in linear time.

use super::{Edge, Flow};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst};
use rustc_hash::FxHashMap;

/// A natural loop.
#[derive(Clone, Debug)]
pub(crate) struct Loop {
    /// In reverse postorder, so the header is first.
    blocks: Vec<Block>,
    positions: FxHashMap<Block, usize>,
}

impl Loop {
    pub(super) fn of(flow: &Flow, mut blocks: Vec<Block>) -> Self {
        blocks.sort_unstable_by_key(|&block| flow.rank(block));
        let positions = blocks.iter().copied().zip(0..).collect();
        Self { blocks, positions }
    }

    pub fn header(&self) -> Block {
        self.blocks[0]
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// Where `block` is in [`blocks`](Self::blocks).
    pub fn position(&self, block: Block) -> Option<usize> {
        self.positions.get(&block).copied()
    }

    pub fn contains(&self, block: Block) -> bool {
        self.positions.contains_key(&block)
    }

    pub fn insts(&self, func: &Function) -> impl Iterator<Item = Inst> {
        let blocks = self.blocks.iter();
        blocks.flat_map(|&block| func.layout.block_insts(block))
    }

    /// The edges into the header from outside.
    pub fn entries(&self, flow: &Flow) -> impl Iterator<Item = Edge> {
        let edges = flow.incoming(self.header()).iter().copied();
        edges.filter(|edge| !self.contains(edge.source))
    }

    pub fn back_edges(&self, flow: &Flow) -> impl Iterator<Item = Edge> {
        let edges = flow.incoming(self.header()).iter().copied();
        edges.filter(|edge| self.contains(edge.source))
    }

    pub fn exits(&self, func: &Function) -> impl Iterator<Item = Edge> {
        let edges = self.blocks.iter().flat_map(|&b| Edge::leaving(func, b));
        edges.filter(|edge| !self.contains(edge.target(func)))
    }
}

/// The innermost loops, in reverse postorder. They share no block.
pub(crate) fn leaf_loops(flow: &Flow) -> Vec<Loop> {
    // Postorder meets inner headers first, so a walk that finds another's block is an outer loop's.
    let mut walked_by = SecondaryMap::<Block, Option<Block>>::new();
    let mut loops = Vec::new();
    for &header in flow.domtree.cfg_postorder() {
        let sources = |block| flow.incoming(block).iter().map(|edge| edge.source);
        let latches = sources(header).filter(|&source| flow.dominates(header, source));
        let mut stack: Vec<Block> = latches.collect();
        if stack.is_empty() {
            continue;
        }
        walked_by[header] = Some(header);
        let mut blocks = vec![header];
        let mut is_leaf = true;
        while let Some(block) = stack.pop() {
            match walked_by[block] {
                Some(walker) => is_leaf &= walker == header,
                None => {
                    walked_by[block] = Some(header);
                    blocks.push(block);
                    stack.extend(sources(block));
                }
            }
        }
        if is_leaf {
            loops.push(Loop::of(flow, blocks));
        }
    }
    loops.reverse();
    loops
}
