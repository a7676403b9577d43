//! Finds the call-free regions, in which a heap stays where it is.

use crate::ir::flow::Flow;
use crate::ir::insts;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst};

/// After this many sweeps, every join is taken to follow a call.
const MAX_SWEEPS: usize = 8;

/// If two places have the same call-free region and one dominates the other, no call runs between them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CallFreeRegion {
    /// This is the last call on every path.
    After(Inst),
    /// The paths into this block disagree, or it is the entry.
    From(Block),
}

/// The call-free region at the start of each reachable block.
pub(super) fn at_entries(
    func: &Function,
    flow: &Flow,
) -> SecondaryMap<Block, Option<CallFreeRegion>> {
    let mut last_call = SecondaryMap::<Block, Option<CallFreeRegion>>::new();
    for block in func.layout.blocks() {
        let mut insts = func.layout.block_insts(block);
        let call = insts.rfind(|&inst| insts::opcode(func, inst).is_call());
        last_call[block] = call.map(CallFreeRegion::After);
    }
    let mut at_entry = SecondaryMap::<Block, Option<CallFreeRegion>>::new();
    for sweep in 0.. {
        let mut changed = false;
        for &block in flow.domtree.cfg_rpo() {
            let (own, edges) = (CallFreeRegion::From(block), flow.incoming(block));
            let mut arriving = edges
                .iter()
                .filter_map(|e| last_call[e.source].or(at_entry[e.source]));
            let agreed = arriving
                .next()
                .filter(|&first| arriving.all(|next| next == first));
            let gives_up = at_entry[block] == Some(own) || (sweep >= MAX_SWEEPS && edges.len() > 1);
            let call_free = Some(agreed.filter(|_| !gives_up).unwrap_or(own));
            changed |= std::mem::replace(&mut at_entry[block], call_free) != call_free;
        }
        if !changed {
            break;
        }
    }
    at_entry
}
