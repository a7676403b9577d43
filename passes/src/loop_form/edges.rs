//! Gives each loop a preheader, one back edge, and exit blocks of its own.

use crate::flow::{Edge, Flow, Loop};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, BlockArg, Function, InstBuilder, InstructionData, Opcode};
use std::collections::BTreeMap;

/// Adds the blocks that `loops` lack. That outdates `flow` and `loops`.
pub(super) fn isolate(func: &mut Function, flow: &Flow, loops: &[Loop]) {
    remove_unreachable_blocks(func, flow);
    unshare_jump_tables(func);

    // Gathered first, because `flow` describes the edges as they are now.
    let exits: Vec<_> = loops
        .iter()
        .map(|lp| shared_exits(func, flow, lp))
        .collect();
    for lp in loops {
        let entries: Vec<Edge> = lp.entries(flow).collect();
        if !matches!(entries[..], [edge] if func.dfg.insts[edge.inst].opcode() == Opcode::Jump) {
            funnel(func, &entries);
        }
        let back_edges: Vec<Edge> = lp.back_edges(flow).collect();
        if back_edges.len() > 1 {
            funnel(func, &back_edges);
        }
    }
    for edges in exits.iter().flat_map(BTreeMap::values) {
        funnel(func, edges);
    }
}

/// The exits of `lp`, by target, whose target other code reaches too.
fn shared_exits(func: &Function, flow: &Flow, lp: &Loop) -> BTreeMap<Block, Vec<Edge>> {
    let mut exits = BTreeMap::<Block, Vec<Edge>>::new();
    for edge in lp.exits(func) {
        exits.entry(edge.target(func)).or_default().push(edge);
    }
    exits.retain(|&target, edges| flow.incoming(target).len() > edges.len());
    exits
}

/// Leads `edges`, which have one target, through a new block.
fn funnel(func: &mut Function, edges: &[Edge]) {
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
}

/// `flow` does not list their edges, so they would miss every change of parameters.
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

/// An edge can be edited only if no other branch has the same table.
fn unshare_jump_tables(func: &mut Function) {
    let mut seen = EntitySet::new();
    let stencil = &mut func.stencil;
    for inst in stencil
        .layout
        .blocks()
        .filter_map(|b| stencil.layout.last_inst(b))
    {
        let dfg = &mut stencil.dfg;
        if let InstructionData::BranchTable { table, .. } = &mut dfg.insts[inst]
            && !seen.insert(*table)
        {
            let mut copy = dfg.jump_tables[*table].clone();
            for call in copy.all_branches_mut() {
                *call = call.deep_clone(&mut dfg.value_lists);
            }
            *table = dfg.jump_tables.push(copy);
        }
    }
}
