//! Keeps the source location of a trap whose block a pass has emptied.
//!
//! Cranelift folds a branch to a bare trap into a conditional trap, which it reports at the branch.
//! A sequence point emits no code, and keeps the block from being bare.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, InstBuilder, Opcode};

pub(super) fn keep_places(before: &Function, after: &mut Function) {
    let mut pos = FuncCursor::new(after);
    while let Some(block) = pos.next_block() {
        let Some(last) = pos.func.layout.last_inst(block) else {
            continue;
        };
        if pos.func.dfg.insts[last].opcode() == Opcode::Trap
            && !pos.func.srcloc(last).is_default()
            && before.layout.is_block_inserted(block)
            && effects(before, block) > 1
            && effects(pos.func, block) == 1
        {
            pos.goto_inst(last);
            pos.ins().sequence_point();
        }
    }
}

fn effects(func: &Function, block: Block) -> usize {
    let insts = func.layout.block_insts(block);
    let opcodes = insts.map(|inst| func.dfg.insts[inst].opcode());
    let is_effect = |op: &Opcode| {
        op.can_load() || op.can_store() || op.can_trap() || op.is_call() || op.other_side_effects()
    };
    opcodes.filter(is_effect).count()
}
