//! Maps the entities that a pass sees back to those of the function that the caller handed over.
//!
//! Passes work on copies, in which blocks and instructions keep their numbers and new ones get
//! higher numbers. Only `sroa` renumbers anything: slots, on which no later pass remarks.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Block, Function, Inst};
use std::iter::successors;
use std::ops::Range;

/// How many instructions or jumps are followed. A long block may get a remark for each instruction.
pub(super) const REACH: usize = 64;

/// The extent of the caller's function, and the blocks that were made for its loops.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origins {
    blocks: usize,
    insts: usize,
    slots: usize,
    made: Vec<(Range<usize>, AnyEntity)>,
}

impl Origins {
    pub fn of(func: &Function) -> Self {
        Self {
            blocks: func.dfg.num_blocks(),
            insts: func.dfg.num_insts(),
            slots: func.sized_stack_slots.len(),
            made: Vec::new(),
        }
    }

    /// Notes that the blocks of `func` from number `first` on do the work of `header`'s loop.
    pub fn derive(&mut self, func: &Function, first: usize, header: Block) {
        let origin = self.find(func, header.into());
        self.made.push((first..func.dfg.num_blocks(), origin));
    }

    /// `entity` if the caller knows it, or else the nearest thing that the caller does know.
    pub fn find(&self, func: &Function, entity: AnyEntity) -> AnyEntity {
        let start = match entity {
            AnyEntity::Block(block) => Some(block),
            AnyEntity::Inst(inst) if !self.has(inst) => func.layout.inst_block(inst),
            AnyEntity::StackSlot(slot) if slot.index() >= self.slots => None,
            _ => return entity,
        };
        // Preheaders and split edges belong to the place that they lead to.
        let next = |&block: &Block| func.block_successors(block).next();
        let mut path = successors(start, next).take(REACH);
        let known = path.find_map(|block| self.of_block(func, block));
        known.unwrap_or(AnyEntity::Function)
    }

    /// Whether a pass made `block` for one of the caller's loops.
    pub fn is_made(&self, block: Block) -> bool {
        (self.made.iter()).any(|(blocks, _)| blocks.contains(&block.index()))
    }

    pub fn has_copies(&self) -> bool {
        !self.made.is_empty()
    }

    /// Whether a pass made blocks for the caller's loop at `header`.
    pub fn is_copied(&self, header: Block) -> bool {
        (self.made.iter()).any(|&(_, origin)| origin == header.into())
    }

    fn of_block(&self, func: &Function, block: Block) -> Option<AnyEntity> {
        if block.index() < self.blocks {
            return Some(block.into());
        }
        let mut made = self.made.iter();
        let made = made.find(|(blocks, _)| blocks.contains(&block.index()));
        made.map(|&(_, origin)| origin).or_else(|| {
            let mut insts = func.layout.block_insts(block).take(REACH);
            insts.find(|&inst| self.has(inst)).map(AnyEntity::Inst)
        })
    }

    fn has(&self, inst: Inst) -> bool {
        inst.index() < self.insts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::function;
    use cranelift_codegen::cursor::{Cursor, FuncCursor};
    use cranelift_codegen::ir::{InstBuilder, TrapCode};

    #[test]
    fn what_a_pass_made_leads_back_to_the_input() {
        let mut func = function("function %f() {\nblock0:\njump block1\nblock1:\nnop\nreturn\n}");
        let (header, ret) = (Block::new(1), Inst::new(2));
        let mut origins = Origins::of(&func);
        let [tail, preheader, dead_end, copy] = [(); 4].map(|()| func.dfg.make_block());
        func.layout.split_block(tail, ret);
        let pos = &mut FuncCursor::new(&mut func);
        let [_, jump] = [copy, preheader].map(|block| {
            pos.insert_block(block);
            pos.ins().jump(header, [])
        });
        pos.insert_block(dead_end);
        pos.ins().trap(TrapCode::INTEGER_OVERFLOW);
        origins.derive(&func, copy.index(), Block::new(0));

        let cases: [(AnyEntity, AnyEntity); 7] = [
            (header.into(), header.into()),
            (ret.into(), ret.into()),
            (tail.into(), ret.into()),
            (preheader.into(), header.into()),
            (jump.into(), header.into()),
            (copy.into(), Block::new(0).into()),
            (dead_end.into(), AnyEntity::Function),
        ];
        for (entity, origin) in cases {
            assert_eq!(origins.find(&func, entity), origin, "{entity}");
        }
    }
}
