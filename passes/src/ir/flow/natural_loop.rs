//! One natural loop: its blocks, and the edges into it and out of it.

use super::{Edge, Flow};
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

    /// Its blocks but for `left_out`, which is no loop if that takes the header.
    pub fn without(&self, flow: &Flow, left_out: &[Block]) -> Self {
        let blocks = self.blocks.iter().filter(|block| !left_out.contains(block));
        Self::of(flow, blocks.copied().collect())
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
