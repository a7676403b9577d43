//! Gives each loop a preheader, one back edge, and exit blocks of its own.

use crate::ir::flow::{Edge, Flow, Loop, make_editable};
use cranelift_codegen::ir::{Block, Function, Opcode};
use std::collections::BTreeMap;

/// Adds the blocks that `loops` lack. That outdates `flow` and `loops`.
pub(super) fn isolate(func: &mut Function, flow: &Flow, loops: &[Loop]) {
    make_editable(func, flow);

    // The exits are gathered first, because `flow` describes the edges as they are now.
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
    // A bare trap uses no value, and Cranelift folds it into a branch that leads straight to it.
    let is_trap = |block| {
        func.layout
            .first_inst(block)
            .is_some_and(|inst| func.dfg.insts[inst].opcode() == Opcode::Trap)
    };
    exits.retain(|&target, edges| flow.incoming(target).len() > edges.len() && !is_trap(target));
    exits
}
