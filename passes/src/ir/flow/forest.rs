//! All natural loops and their nesting, in near-linear time however deep the nest.

use super::{Flow, Loop};
use cranelift_codegen::entity::packed_option::PackedOption;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::Block;
use std::ops::Range;

/// A loop of a [`Forest`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct LoopId(u32);
entity_impl!(LoopId, "loop");

struct Nest {
    header: Block,
    parent: Option<LoopId>,
    /// The preorder numbers of this loop and of those in it.
    span: Range<u32>,
}

/// The natural loops of a function.
#[derive(Default)]
pub(crate) struct Forest {
    /// Each loop comes before its parent.
    loops: PrimaryMap<LoopId, Nest>,
    innermost: SecondaryMap<Block, PackedOption<LoopId>>,
}

impl Forest {
    pub fn of(flow: &Flow) -> Self {
        let mut forest = Self {
            loops: PrimaryMap::new(),
            innermost: SecondaryMap::new(),
        };
        // Leads from each loop towards the outermost one that is known to hold it.
        let mut outer = PrimaryMap::<LoopId, LoopId>::new();
        let sources = |block| flow.incoming(block).iter().map(|edge| edge.source);
        for &header in flow.domtree.cfg_postorder() {
            let latches = sources(header).filter(|&source| flow.dominates(header, source));
            let mut stack: Vec<Block> = latches.collect();
            if stack.is_empty() {
                continue;
            }
            let lp = forest.loops.push(Nest {
                header,
                parent: None,
                span: 0..1,
            });
            outer.push(lp);
            forest.innermost[header] = lp.into();
            while let Some(block) = stack.pop() {
                let Some(mut child) = forest.innermost(block) else {
                    forest.innermost[block] = lp.into();
                    stack.extend(sources(block));
                    continue;
                };
                while outer[child] != child {
                    outer[child] = outer[outer[child]];
                    child = outer[child];
                }
                if child != lp {
                    outer[child] = lp;
                    forest.adopt(lp, child);
                    stack.extend(sources(forest.header(child)));
                }
            }
        }
        forest.number();
        forest
    }

    /// Makes `child` a loop of `parent`. Until [`number`](Self::number), a span is relative to the
    /// parent's.
    fn adopt(&mut self, parent: LoopId, child: LoopId) {
        let (start, size) = (self.loops[parent].span.end, self.loops[child].span.end);
        self.loops[parent].span.end += size;
        self.loops[child].span = start..start + size;
        self.loops[child].parent = Some(parent);
    }

    fn number(&mut self) {
        let mut next_root = 0;
        for lp in self.outermost_first() {
            let Range { start, end } = self.loops[lp].span;
            let origin = match self.parent(lp) {
                Some(parent) => self.loops[parent].span.start,
                None => {
                    next_root += end;
                    next_root - end
                }
            };
            self.loops[lp].span = origin + start..origin + end;
        }
    }

    pub fn outermost_first(&self) -> impl Iterator<Item = LoopId> + use<> {
        self.loops.keys().rev()
    }

    pub fn header(&self, lp: LoopId) -> Block {
        self.loops[lp].header
    }

    pub fn parent(&self, lp: LoopId) -> Option<LoopId> {
        self.loops[lp].parent
    }

    pub fn innermost(&self, block: Block) -> Option<LoopId> {
        self.innermost[block].expand()
    }

    pub fn contains(&self, lp: LoopId, block: Block) -> bool {
        let number = self
            .innermost(block)
            .map(|inner| self.loops[inner].span.start);
        number.is_some_and(|number| self.loops[lp].span.contains(&number))
    }

    /// `lp` with the loops in it, unless it has more than `limit` blocks.
    pub fn blocks(&self, flow: &Flow, lp: LoopId, limit: usize) -> Option<Loop> {
        let (mut blocks, mut next) = (vec![self.header(lp)], 0);
        while let Some(&block) = blocks.get(next).filter(|_| blocks.len() <= limit) {
            blocks.extend(
                flow.domtree
                    .children(block)
                    .filter(|&child| self.contains(lp, child)),
            );
            next += 1;
        }
        (blocks.len() <= limit).then(|| Loop::of(flow, blocks))
    }

    /// The loops that hold `source` but not `target`, innermost first.
    pub fn left_by(&self, source: Block, target: Block) -> impl Iterator<Item = LoopId> {
        let around = std::iter::successors(self.innermost(source), |&lp| self.parent(lp));
        around.take_while(move |&lp| !self.contains(lp, target))
    }
}

/// The innermost loops, in reverse postorder. They share no block.
pub(crate) fn leaf_loops(flow: &Flow) -> Vec<Loop> {
    let forest = Forest::of(flow);
    let is_leaf = |&lp: &LoopId| forest.loops[lp].span.len() == 1;
    let leaves = forest.outermost_first().filter(is_leaf);
    Vec::from_iter(leaves.filter_map(|lp| forest.blocks(flow, lp, usize::MAX)))
}
