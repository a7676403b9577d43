//! Finds the blocks of a nest that a fast copy would stand for.
//!
//! A region is a natural loop with the loops in it. Each loop has one *main exit*, which ends it
//! by its count. Every other way out, and every block that the model cannot describe, is *barred*:
//! the test before the nest must show that no branch leads there.

use super::logic::MAX_DEPTH;
use super::scalarize::{self, has_vectors};
use crate::host::{Bulk, Host};
use crate::ir::flow::{Edge, Flow, Forest, Loop, LoopId, defining_block, ends_badly};
use crate::loops::Refusal;
use crate::loops::analysis::precheck_frequency;
use crate::loops::analysis::precheck_inst;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};
use rustc_hash::FxHashSet;

const MAX_BLOCKS: usize = 256;
const MAX_INSTS: usize = 4000;

/// The control flow of a function.
#[derive(Clone, Copy)]
pub(super) struct Control<'a> {
    pub func: &'a Function,
    pub flow: &'a Flow,
    pub forest: &'a Forest,
    pub host: &'a dyn Host,
}

impl Control<'_> {
    pub fn bulk(&self, inst: Inst) -> Option<Bulk> {
        Bulk::of(self.func, self.host, inst)
    }
}

#[derive(Clone)]
pub(super) struct Region<'a> {
    pub control: Control<'a>,
    pub root: LoopId,
    pub blocks: Loop,
    /// Whether the root is only there to make one region of a [sequence](super::sequence) of nests.
    pub is_sequence: bool,
    /// The loops that do their work in vectors.
    pub vector_loops: Vec<LoopId>,
    barred: FxHashSet<Block>,
}

impl<'a> Region<'a> {
    pub fn of(control: Control<'a>, root: LoopId) -> Result<Self, Refusal> {
        let Control {
            func, flow, forest, ..
        } = control;
        let blocks = forest.blocks(flow, root, MAX_BLOCKS);
        let blocks = blocks.ok_or(Refusal::TooLarge("blocks"))?;
        precheck_frequency(func, control.host, blocks.blocks())?;
        if blocks.insts(func).nth(MAX_INSTS).is_some() {
            return Err(Refusal::TooLarge("instructions"));
        }
        let mut region = Self {
            control,
            root,
            blocks,
            is_sequence: false,
            vector_loops: Vec::new(),
            barred: FxHashSet::default(),
        };
        if region.loops().any(|lp| region.depth(lp) >= MAX_DEPTH) {
            return Err(Refusal::TooLarge("depth"));
        }
        region.find_vector_loops()?;
        let reason = region.bar_blocks()?;
        // A loop that always runs, but could never finish an iteration, would fail much later.
        let latch = region.back_edge(root)?.source;
        for lp in region
            .loops()
            .filter(|&lp| flow.dominates(forest.header(lp), latch))
        {
            if region.spine(lp)?.any(|block| region.bars(block)) {
                return Err(reason);
            }
        }
        Ok(region)
    }

    pub fn of_sequence(control: Control<'a>, root: LoopId) -> Result<Self, Refusal> {
        Ok(Self {
            is_sequence: true,
            ..Self::of(control, root)?
        })
    }

    /// A loop around others counts only if it stores vectors: the rest of its vector instructions
    /// serve the loops in it.
    fn find_vector_loops(&mut self) -> Result<(), Refusal> {
        let Control { func, forest, .. } = self.control;
        let mut outer = EntitySet::new();
        outer.extend(self.loops().filter_map(|lp| forest.parent(lp)));
        for &block in self.blocks.blocks() {
            let insts = func.layout.block_insts(block);
            for inst in insts.filter(|&inst| has_vectors(func, inst)) {
                scalarize::precheck(func, inst)?;
                let stores = func.dfg.insts[inst].opcode().can_store();
                let lp = forest.innermost(block);
                (self.vector_loops).extend(lp.filter(|&lp| stores || !outer.contains(lp)));
            }
        }
        self.vector_loops.sort_unstable_by_key(|lp| lp.as_u32());
        self.vector_loops.dedup();
        Ok(())
    }

    /// The same region in `func`, which must have the same blocks and edges.
    pub fn within(&self, func: &'a Function) -> Self {
        Self {
            control: Control {
                func,
                ..self.control
            },
            ..self.clone()
        }
    }

    /// Bars each block that cannot be described or leads only to such, and returns the first cause.
    fn bar_blocks(&mut self) -> Result<Refusal, Refusal> {
        let (control, mut reason) = (self.control, Refusal::Irreducible);
        let Control { func, flow, .. } = control;
        let precheck = |inst| match precheck_inst(func, inst) {
            Err(Refusal::Call) if control.bulk(inst).is_some() => Ok(()),
            _ if has_vectors(func, inst) => Ok(()),
            verdict => verdict,
        };
        for &block in self.blocks.blocks().iter().rev() {
            let mut targets = Edge::leaving(func, block).map(|edge| edge.target(func));
            let retreats = |to| self.blocks.contains(to) && flow.rank(to) <= flow.rank(block);
            if targets
                .clone()
                .any(|to| retreats(to) && !flow.dominates(to, block))
            {
                return Err(Refusal::Irreducible);
            }
            let refusal = func.layout.block_insts(block).try_for_each(precheck).err();
            reason = refusal.unwrap_or(reason);
            if refusal.is_some() || targets.all(|target| self.bars(target)) {
                self.barred.insert(block);
            }
        }
        Ok(reason)
    }

    pub fn header(&self) -> Block {
        self.blocks.header()
    }

    /// The blocks that every whole iteration of `lp` passes, last first.
    fn spine(&self, lp: LoopId) -> Result<impl Iterator<Item = Block>, Refusal> {
        let Control { flow, forest, .. } = self.control;
        let dominators = std::iter::successors(Some(self.back_edge(lp)?.source), |&block| {
            flow.domtree.idom(block)
        });
        Ok(dominators.take_while(move |&block| forest.contains(lp, block)))
    }

    /// Whether the fast copy must never reach `block`, unless by the root's main exit.
    pub fn bars(&self, block: Block) -> bool {
        !self.blocks.contains(block) || self.barred.contains(&block)
    }

    /// Outer loops before inner ones, and siblings in the order in which they run.
    pub fn loops(&self) -> impl Iterator<Item = LoopId> {
        self.blocks
            .blocks()
            .iter()
            .filter_map(|&block| self.headed_by(block))
    }

    pub fn headed_by(&self, block: Block) -> Option<LoopId> {
        let forest = self.control.forest;
        forest
            .innermost(block)
            .filter(|&lp| forest.header(lp) == block)
    }

    /// Whether `lp` is a loop of the nest.
    pub fn has_counter(&self, lp: LoopId) -> bool {
        self.blocks.contains(self.control.forest.header(lp))
            && !(self.is_sequence && lp == self.root)
    }

    pub fn depth(&self, lp: LoopId) -> usize {
        let outward = std::iter::successors(Some(lp), |&lp| self.control.forest.parent(lp));
        outward
            .skip(1)
            .take_while(|&lp| self.has_counter(lp))
            .count()
    }

    pub fn back_edge(&self, lp: LoopId) -> Result<Edge, Refusal> {
        let Control { flow, forest, .. } = self.control;
        let edges = flow.incoming(forest.header(lp)).iter();
        let mut edges = edges.filter(|edge| forest.contains(lp, edge.source));
        match (edges.next(), edges.next()) {
            (Some(&edge), None) => Ok(edge),
            _ => Err(Refusal::BackEdges),
        }
    }

    /// The last way out that every iteration passes, and that leads to no trap if there is a choice.
    pub fn main_exit(&self, lp: LoopId) -> Result<Edge, Refusal> {
        let Control { func, forest, .. } = self.control;
        let is_exit = |edge: &Edge| match edge.target(func) {
            _ if func.dfg.insts[edge.inst].opcode() != Opcode::Brif => false,
            target if lp == self.root => !self.blocks.contains(target),
            target => !self.bars(target) && forest.left_by(edge.source, target).eq([lp]),
        };
        let own = self
            .spine(lp)?
            .filter(|&block| forest.innermost(block) == Some(lp));
        let exits = own
            .flat_map(|block| Edge::leaving(func, block))
            .filter(is_exit);
        let best = exits.min_by_key(|edge| ends_badly(func, edge.target(func)));
        best.ok_or(Refusal::Uncounted)
    }

    /// Each value of the region that is used outside it, with the block of that use.
    pub fn outside_uses(&self) -> Vec<(Value, Block)> {
        let Control { func, flow, .. } = self.control;
        let outside = flow
            .domtree
            .cfg_rpo()
            .filter(|&&block| !self.blocks.contains(block));
        let uses = outside.flat_map(|&block| {
            let values = func
                .layout
                .block_insts(block)
                .flat_map(|inst| func.dfg.inst_values(inst));
            values.map(move |value| (func.dfg.resolve_aliases(value), block))
        });
        let is_own =
            |value| defining_block(func, value).is_some_and(|home| self.blocks.contains(home));
        uses.filter(|&(value, _)| is_own(value)).collect()
    }

    /// How many branches are neither a loop's main exit nor part of an access.
    pub fn conditions(&self) -> usize {
        let branches = |&&block: &&Block| Edge::leaving(self.control.func, block).count() > 1;
        let branching = self.blocks.blocks().iter().filter(branches).count();
        branching.saturating_sub(self.loops().count())
    }
}
