//! Checks that a function can still be interrupted.
//!
//! A loop of the original that polls must still poll in every cycle through it, the cycles over a
//! fast copy's chunks included. So each cycle without a poll either lies wholly in new code, or was a
//! cycle without a poll before. How long new code runs is not checked here.

use crate::host::Host;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst};

/// The branch of a block of `before` that lies on a new cycle without a poll.
pub(super) fn unpolled_cycle(before: &Function, after: &Function, host: &dyn Host) -> Option<Inst> {
    let is_poll = |func: &Function, block| {
        let branch = func.layout.last_inst(block);
        branch.is_some_and(|branch| host.poll(func, branch).is_some())
    };
    let mut polls = EntitySet::new();
    polls.extend(
        before
            .layout
            .blocks()
            .filter(|&block| is_poll(before, block)),
    );
    polls.iter().next()?;
    let unpolled = on_cycles(before, |block| polls.contains(block));

    // A pass may rewrite a poll's slow path, so that the host no longer knows it.
    let still_polls = |block| {
        let branch = after.layout.last_inst(block);
        let home = branch
            .filter(|&inst| before.dfg.inst_is_valid(inst))
            .and_then(|inst| before.layout.inst_block(inst));
        home.is_some_and(|home| polls.contains(home) && before.layout.last_inst(home) == branch)
            || is_poll(after, block)
    };
    let is_suspect =
        |&block: &Block| before.layout.is_block_inserted(block) && !unpolled.contains(block);
    let block = on_cycles(after, still_polls).iter().find(is_suspect)?;
    after.layout.last_inst(block)
}

/// The blocks that lie on a cycle through no `barrier`, by Tarjan's algorithm.
fn on_cycles(func: &Function, is_barrier: impl Fn(Block) -> bool) -> EntitySet<Block> {
    const CLOSED: usize = usize::MAX;
    // For an open block, the lowest position in `open` that it reaches, counted from 1.
    let mut lowest = SecondaryMap::<Block, usize>::new();
    for block in func.layout.blocks().filter(|&block| is_barrier(block)) {
        lowest[block] = CLOSED;
    }
    let (mut found, mut open) = (EntitySet::new(), Vec::new());
    for root in func.layout.blocks() {
        let (mut path, mut next) = (Vec::new(), Some(root).filter(|&root| lowest[root] == 0));
        loop {
            if let Some(block) = next.take() {
                open.push(block);
                lowest[block] = open.len();
                path.push((block, open.len(), func.block_successors(block).peekable()));
            }
            let Some((block, position, successors)) = path.last_mut() else {
                break;
            };
            match successors.peek().copied() {
                Some(target) if lowest[target] == 0 => next = Some(target),
                Some(target) => {
                    found.extend((target == *block).then_some(target));
                    lowest[*block] = lowest[*block].min(lowest[target]);
                    successors.next();
                }
                None => {
                    if lowest[*block] == *position {
                        let component = open.split_off(*position - 1);
                        component.iter().for_each(|&block| lowest[block] = CLOSED);
                        found.extend(component.iter().copied().filter(|_| component.len() > 1));
                    }
                    path.pop();
                }
            }
        }
    }
    found
}
