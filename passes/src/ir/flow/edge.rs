//! A control-flow edge, and the edits that split or redirect it.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::instructions::ValueListPool;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Function, Inst, InstBuilder, Opcode};

/// A branch and a position among its destinations. Two blocks would not do: both arms of a branch
/// may reach one block with different arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub source: Block,
    pub inst: Inst,
    pub index: usize,
}

impl Edge {
    pub fn leaving(func: &Function, source: Block) -> impl Iterator<Item = Self> + Clone + use<> {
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

    pub fn set_args(self, func: &mut Function, args: impl IntoIterator<Item = BlockArg>) {
        self.edit(func, |call, pool| {
            call.clear(pool);
            call.extend(args, pool);
        });
    }

    /// Splits the edge with a new block, and returns the edge that leaves that block.
    pub fn split(self, func: &mut Function) -> Self {
        let target = self.target(func);
        let block = func.dfg.make_block();
        func.layout.insert_block_after(block, self.source);
        if func.layout.is_cold(target) || func.layout.is_cold(self.source) {
            func.layout.set_cold(block);
        }
        // The results and the payload of a `try_call` exist only on its own edges.
        let (mut incoming, mut outgoing) = (Vec::new(), self.args(func).collect::<Vec<_>>());
        for (index, arg) in outgoing.iter_mut().enumerate() {
            if arg.as_value().is_none() {
                let ty = func.dfg.value_type(func.dfg.block_params(target)[index]);
                let param = BlockArg::Value(func.dfg.append_block_param(block, ty));
                incoming.push(std::mem::replace(arg, param));
            }
        }
        self.edit(func, |call, pool| {
            *call = BlockCall::new(block, incoming, pool);
        });
        let srcloc = func.srcloc(self.inst);
        let mut pos = FuncCursor::new(func).with_srcloc(srcloc).at_bottom(block);
        Self {
            source: block,
            inst: pos.ins().jump(target, &outgoing),
            index: 0,
        }
    }

    /// Leads `edges`, which have one target, through a new block, and returns it.
    pub fn funnel(func: &mut Function, edges: &[Self]) -> Block {
        let (target, last) = (edges[0].target(func), edges[edges.len() - 1].source);
        let block = func.dfg.make_block();
        func.layout.insert_block_after(block, last);
        let is_cold = |block| func.layout.is_cold(block);
        if is_cold(target) || edges.iter().all(|edge| is_cold(edge.source)) {
            func.layout.set_cold(block);
        }

        let types: Vec<_> = func.dfg.block_param_types(target).collect();
        let params = types
            .iter()
            .map(|&ty| func.dfg.append_block_param(block, ty));
        let args: Vec<BlockArg> = params.map(BlockArg::from).collect();
        let mut pos = FuncCursor::new(func).at_bottom(block);
        pos.ins().jump(target, &args);
        for edge in edges {
            edge.edit(func, |call, pool| call.set_block(block, pool));
        }
        block
    }
}

fn destinations(func: &Function, inst: Inst) -> &[BlockCall] {
    func.dfg.insts[inst].branch_destination(&func.dfg.jump_tables, &func.dfg.exception_tables)
}

/// Whether `block` is cold, or leads straight to a trap, as a panic does.
pub(crate) fn ends_badly(func: &Function, mut block: Block) -> bool {
    for _ in 0..8 {
        let last = func
            .layout
            .last_inst(block)
            .map(|inst| func.dfg.insts[inst].opcode());
        if func.layout.is_cold(block) || last == Some(Opcode::Trap) {
            return true;
        }
        match Edge::leaving(func, block).next() {
            Some(edge) if last == Some(Opcode::Jump) => block = edge.target(func),
            _ => break,
        }
    }
    false
}
