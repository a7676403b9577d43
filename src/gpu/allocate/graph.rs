//! The control flow that a single lane sees in structured code.

use crate::gpu::isa::{Inst, Kernel, Op};
use std::ops::Range;

/// The blocks that a lane can reach, in the order of the code. Each ends in a control instruction.
///
/// No edge is critical: only an `if` has two successors, and it is their only predecessor.
pub(super) struct Graph {
    pub blocks: Vec<Node>,
}

#[derive(Default)]
pub(super) struct Node {
    pub insts: Range<usize>,
    pub successors: Vec<usize>,
    /// The block's predecessors, in rising order.
    pub predecessors: Vec<usize>,
}

fn ends_block(inst: &Inst) -> bool {
    use Op::*;
    matches!(
        inst.op,
        If | Else | EndIf | Do | Loop | Break | Continue | Halt
    ) || matches!(inst.op, Trap(_)) && inst.predicate.is_none()
}

impl Graph {
    pub fn of(kernel: &Kernel) -> Self {
        let partners = kernel.partners().expect("selected branches nest");
        // By position. At first, a successor is the position of a block's first instruction.
        let (mut reached, mut numbers) = (vec![false; partners.len() + 1], vec![0; partners.len()]);
        let (mut blocks, mut loops, mut start) = (Vec::new(), Vec::new(), 0);
        reached[0] = true;
        for (end, inst) in kernel
            .code
            .iter()
            .enumerate()
            .filter(|(_, inst)| ends_block(inst))
        {
            let successors = match (inst.op, loops.last()) {
                (Op::If, _) => vec![end + 1, partners[end] + 1],
                (Op::Else, _) => vec![partners[end] + 1],
                (Op::EndIf | Op::Do, _) => vec![end + 1],
                (Op::Break, Some(&inner)) => vec![partners[inner] + 1],
                (Op::Continue | Op::Loop, Some(&inner)) => vec![inner + 1],
                _ => Vec::new(),
            };
            match inst.op {
                Op::Do => loops.push(end),
                Op::Loop => drop(loops.pop()),
                _ => {}
            }
            if reached[start] {
                successors.iter().for_each(|&next| reached[next] = true);
                numbers[start] = blocks.len();
                blocks.push(Node {
                    insts: start..end + 1,
                    successors,
                    predecessors: Vec::new(),
                });
            }
            start = end + 1;
        }
        for block in 0..blocks.len() {
            for edge in 0..blocks[block].successors.len() {
                let successor = numbers[blocks[block].successors[edge]];
                blocks[block].successors[edge] = successor;
                blocks[successor].predecessors.push(block);
            }
        }
        Self { blocks }
    }

    /// The immediate dominator of each block. Back edges change none in structured code.
    pub fn dominators(&self) -> Vec<usize> {
        let mut dominators = vec![0; self.blocks.len()];
        for (block, node) in self.blocks.iter().enumerate() {
            let forward = node
                .predecessors
                .iter()
                .copied()
                .filter(|&from| from < block);
            let common = forward.rev().reduce(|mut a, mut b| {
                while a != b {
                    (a, b) = (dominators[a.max(b)], a.min(b));
                }
                a
            });
            dominators[block] = common.unwrap_or(0);
        }
        dominators
    }

    /// Walks back from the blocks in `work`, at whose start a value is live, along each edge by
    /// which it arrives. `enter` says of an edge's source whether the walk goes on from its start.
    pub fn walk_back(&self, mut work: Vec<usize>, mut enter: impl FnMut(usize) -> bool) {
        while let Some(block) = work.pop() {
            let sources = self.blocks[block].predecessors.iter().copied();
            work.extend(sources.filter(|&source| enter(source)));
        }
    }
}
