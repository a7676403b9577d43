//! Keeps the source locations of traps that new branches lead to.
//!
//! Cranelift folds a `brif` to a block that only traps into a conditional trap, which it reports at
//! the branch's location. It tries the first arm, and then the second.

use crate::flow::Edge;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode};

/// Mends `after`, which is `before` with rerouted edges.
pub(crate) fn keep_trap_places(before: &Function, after: &mut Function) {
    for block in after.layout.blocks().collect::<Vec<Block>>() {
        let mut edges = Edge::leaving(after, block);
        let (Some(first), Some(second)) = (edges.next(), edges.next()) else {
            continue;
        };
        let branch = first.inst;
        if after.dfg.insts[branch].opcode() != Opcode::Brif {
            continue;
        }
        let traps = [first, second].map(|edge| located_trap(after, edge));
        let is_for_first = if before.dfg.inst_is_valid(branch) {
            first.target(before) != first.target(after) && located_trap(before, first).is_some()
        } else {
            if let Some(trap) = traps[0].or(traps[1]) {
                after.set_srcloc(branch, after.srcloc(trap));
            }
            traps[0].is_some()
        };
        // One location cannot serve two traps. Such a branch is in no loop, so this adds no exit.
        if is_for_first && traps[1].is_some() {
            Edge::funnel(after, &[second]);
        }
    }
}

/// The trap that ends the target of `edge`, if it has a location.
fn located_trap(func: &Function, edge: Edge) -> Option<Inst> {
    let last = func.layout.last_inst(edge.target(func))?;
    let is_trap = func.dfg.insts[last].opcode() == Opcode::Trap;
    (is_trap && !func.srcloc(last).is_default()).then_some(last)
}
