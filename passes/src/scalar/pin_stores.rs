//! Keeps Cranelift 0.135 from deleting a store that an endless loop can see.
//!
//! ```text
//!     store v1, v0                        store v1, v0
//!                                  =>     sequence_point
//!     brif v2, block1, block2             brif v2, block1, block2
//! block1:                             ; calls, and never returns
//! block2:                             ; overwrites the store
//! ```
//!
//! Cranelift takes a store with no alias region for dead if it is overwritten on every path that
//! *returns*, even when a call on another path reads it. A sequence point emits no code, and makes
//! Cranelift forget the store. One goes before each branch into code that never leaves the function.
//! The cost is linear.

use crate::ir::flow::{Edge, Flow};
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext};
use crate::release::AccessFlags;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, Opcode};

pub(crate) const PASS: Pass = Pass {
    name: "pin-stores",
    summary: "keeps Cranelift from deleting a store that an endless loop can see",
    interest: Interest::FrontendCode,
    run,
};

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    insts::all(func).find(|&inst| {
        let data = &func.dfg.insts[inst];
        data.opcode().can_store() && data.access_region(&func.dfg).is_none()
    })?;

    let leaving = blocks_that_leave(func);
    let forks = leaving.iter().flat_map(|block| Edge::leaving(func, block));
    let forks = forks.filter(|edge| !leaving.contains(edge.target(func)));
    let mut branches: Vec<Inst> = forks.map(|edge| edge.inst).collect();
    branches.dedup();
    branches.retain(|&branch| {
        let previous = func.layout.prev_inst(branch);
        previous.is_none_or(|inst| func.dfg.insts[inst].opcode() != Opcode::SequencePoint)
    });
    branches.first()?;

    cx.count("branches into endless code", branches.len());
    let mut pinned = func.clone();
    for branch in branches {
        FuncCursor::new(&mut pinned)
            .at_inst(branch)
            .ins()
            .sequence_point();
    }
    Some(pinned)
}

/// The blocks from which some path returns or traps.
fn blocks_that_leave(func: &Function) -> EntitySet<Block> {
    let flow = Flow::of(func);
    let blocks = flow.domtree.cfg_postorder().iter().copied();
    let mut stack: Vec<Block> = blocks
        .filter(|&b| Edge::leaving(func, b).next().is_none())
        .collect();
    let mut leaving = EntitySet::new();
    while let Some(block) = stack.pop() {
        if leaving.insert(block) {
            stack.extend(flow.incoming(block).iter().map(|edge| edge.source));
        }
    }
    leaving
}
