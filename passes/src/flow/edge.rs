//! One way out of a block.

use cranelift_codegen::ir::instructions::ValueListPool;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Function, Inst};

/// A branch and a position among its destinations. Two blocks would not do: both arms of a branch
/// may reach one block with different arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub source: Block,
    pub inst: Inst,
    pub index: usize,
}

impl Edge {
    pub fn leaving(func: &Function, source: Block) -> impl Iterator<Item = Self> + use<> {
        let last = func.layout.last_inst(source);
        let count = last.map_or(0, |inst| destinations(func, inst).len());
        last.into_iter().flat_map(move |inst| {
            (0..count).map(move |index| Self {
                source,
                inst,
                index,
            })
        })
    }

    pub fn target(self, func: &Function) -> Block {
        destinations(func, self.inst)[self.index].block(&func.dfg.value_lists)
    }

    pub fn args(self, func: &Function) -> impl Iterator<Item = BlockArg> {
        destinations(func, self.inst)[self.index].args(&func.dfg.value_lists)
    }

    pub fn edit(self, func: &mut Function, edit: impl FnOnce(&mut BlockCall, &mut ValueListPool)) {
        let dfg = &mut func.stencil.dfg;
        let calls = dfg.insts[self.inst]
            .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
        edit(&mut calls[self.index], &mut dfg.value_lists);
    }
}

fn destinations(func: &Function, inst: Inst) -> &[BlockCall] {
    func.dfg.insts[inst].branch_destination(&func.dfg.jump_tables, &func.dfg.exception_tables)
}
