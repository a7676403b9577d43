//! Readies a function for edits to its edges.

use super::Flow;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, InstructionData};

/// Prepares `func` so that `flow` lists every edge, each can be edited alone, and no operand is an
/// alias.
pub(crate) fn make_editable(func: &mut Function, flow: &Flow) {
    remove_unreachable_blocks(func, flow);
    unshare_tables(func);
    crate::ir::insts::labels::resolve_aliases(func);
}

/// Removes the unreachable blocks. `flow` does not list their edges, so they would miss every
/// change of parameters.
fn remove_unreachable_blocks(func: &mut Function, flow: &Flow) {
    let blocks = func.layout.blocks();
    let unreachable: Vec<Block> = blocks.filter(|&b| !flow.domtree.is_reachable(b)).collect();
    for block in unreachable {
        while let Some(inst) = func.layout.first_inst(block) {
            func.layout.remove_inst(inst);
        }
        func.layout.remove_block(block);
    }
}

/// Gives each branch a jump table or an exception table of its own, so that its edges can be edited
/// alone.
fn unshare_tables(func: &mut Function) {
    let (mut jump_tables, mut exception_tables) = (EntitySet::new(), EntitySet::new());
    let stencil = &mut func.stencil;
    let (layout, dfg) = (&stencil.layout, &mut stencil.dfg);
    for inst in layout.blocks().filter_map(|block| layout.last_inst(block)) {
        match &mut dfg.insts[inst] {
            InstructionData::BranchTable { table, .. } if !jump_tables.insert(*table) => {
                let mut copy = dfg.jump_tables[*table].clone();
                for call in copy.all_branches_mut() {
                    *call = call.deep_clone(&mut dfg.value_lists);
                }
                *table = dfg.jump_tables.push(copy);
            }
            InstructionData::TryCall { exception, .. }
            | InstructionData::TryCallIndirect { exception, .. }
                if !exception_tables.insert(*exception) =>
            {
                let copy = dfg.exception_tables[*exception].deep_clone(&mut dfg.value_lists);
                *exception = dfg.exception_tables.push(copy);
            }
            _ => {}
        }
    }
}
