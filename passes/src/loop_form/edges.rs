//! Gives each loop a preheader, one back edge, and exit blocks of its own.

use crate::flow::{Edge, Flow, Loop};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, InstructionData, Opcode};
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
            Edge::funnel(func, &entries);
        }
        let back_edges: Vec<Edge> = lp.back_edges(flow).collect();
        if back_edges.len() > 1 {
            Edge::funnel(func, &back_edges);
        }
    }
    for edges in exits.iter().flat_map(BTreeMap::values) {
        Edge::funnel(func, edges);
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
