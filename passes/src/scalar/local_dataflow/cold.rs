//! Marks the blocks that rarely run, so that they are laid out of line.

use crate::host::FunctionProfile;
use crate::ir::flow::{Edge, Flow};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::Function;

/// Marks the blocks that lead only to a trap or to cold code, those that only cold code reaches,
/// and those that never ran in `profile`. Returns how many.
pub(super) fn mark(func: &mut Function, flow: &Flow, profile: Option<&FunctionProfile>) -> usize {
    let mut doomed = EntitySet::new();
    // A back edge's target is not yet known to be doomed, so no loop ever is.
    for &block in flow.domtree.cfg_postorder() {
        let mut targets = Edge::leaving(func, block).map(|edge| edge.target(func));
        let is_doomed = match targets.next() {
            None => func.is_effectively_cold(block),
            Some(first) => doomed.contains(first) && targets.all(|next| doomed.contains(next)),
        };
        if is_doomed {
            doomed.insert(block);
        }
    }
    // In a function that never returns, leading only to a trap does not make a block rare.
    if func
        .layout
        .entry_block()
        .is_some_and(|b| doomed.contains(b))
    {
        return 0;
    }
    let mut marked = 0;
    for &block in flow.domtree.cfg_rpo().skip(1) {
        let mut sources = flow.incoming(block).iter().map(|edge| edge.source);
        let is_cold = match profile.and_then(|profile| profile.count(block)) {
            Some(count) => count == 0,
            None => doomed.contains(block) || sources.all(|source| func.layout.is_cold(source)),
        };
        if is_cold && !func.is_effectively_cold(block) {
            func.layout.set_cold(block);
            marked += 1;
        }
    }
    marked
}
