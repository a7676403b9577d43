//! Keeps the source location of each `trap`, whatever a pass did around it.
//!
//! Cranelift folds a `brif` to a block that only traps into a conditional trap, which it reports at
//! the branch. A pass can bring that about by emptying the block, or by leading another branch to
//! it. A sequence point emits no code, and keeps the block from being bare.

use crate::ir::flow::Edge;
use crate::ir::insts::has_effect;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, Opcode, SourceLoc};
use rustc_hash::{FxHashMap, FxHashSet};

/// Allows in `after` only the folds that `before` has too, and those that move no trap.
pub(super) fn keep(before: &Function, after: &mut Function) {
    let mut traps = bare_traps(after);
    traps.retain(|_, &mut trap| !after.srcloc(trap).is_default());
    if traps.is_empty() {
        return;
    }
    let old_traps = bare_traps(before);
    // Of two such arms Cranelift folds one, and does not say which.
    let old_fold = |block| {
        let fold = |arm: Edge| Some(Fold::of(before, arm, *old_traps.get(&arm.target(before))?));
        let mut folds = arms(before, block).filter_map(fold);
        folds.next().xor(folds.next())
    };
    let old_folds: FxHashSet<Fold> = before.layout.blocks().filter_map(old_fold).collect();

    let all_arms = after.layout.blocks().flat_map(|block| arms(after, block));
    for arm in all_arms.collect::<Vec<Edge>>() {
        let target = arm.target(after);
        if let Some(&trap) = traps.get(&target)
            && after.srcloc(arm.inst) != after.srcloc(trap)
            && !old_folds.contains(&Fold::of(after, arm, trap))
        {
            traps.remove(&target);
            FuncCursor::new(after).at_inst(trap).ins().sequence_point();
        }
    }
}

/// A fold as the program's user sees it, so that a copy of a branch is the same as its original.
#[derive(PartialEq, Eq, Hash)]
enum Fold {
    Moves { from: SourceLoc, to: SourceLoc },
    Loses { from: SourceLoc, branch: Inst },
}

impl Fold {
    fn of(func: &Function, arm: Edge, trap: Inst) -> Self {
        let (from, to, branch) = (func.srcloc(trap), func.srcloc(arm.inst), arm.inst);
        match to.is_default() {
            true => Self::Loses { from, branch },
            false => Self::Moves { from, to },
        }
    }
}

fn arms(func: &Function, block: Block) -> impl Iterator<Item = Edge> {
    Edge::leaving(func, block).take_while(|arm| func.dfg.insts[arm.inst].opcode() == Opcode::Brif)
}

/// The blocks that do nothing but trap, with their traps.
fn bare_traps(func: &Function) -> FxHashMap<Block, Inst> {
    let bare_trap = |block| {
        let mut insts = func.layout.block_insts(block).rev();
        let last = insts.next()?;
        let is_trap = func.dfg.insts[last].opcode() == Opcode::Trap;
        (is_trap && insts.all(|inst| is_pure(func, inst))).then_some((block, last))
    };
    func.layout.blocks().filter_map(bare_trap).collect()
}

/// As Cranelift's optimizer judges it.
fn is_pure(func: &Function, inst: Inst) -> bool {
    let data = &func.dfg.insts[inst];
    let flags = data.memflags_data(&func.dfg);
    let floats = data.opcode() == Opcode::Load
        && flags.is_some_and(|flags| flags.readonly() && flags.notrap() && flags.can_move());
    func.dfg.inst_results(inst).len() == 1
        && !has_effect(data.opcode())
        && (floats || !data.opcode().can_load())
}
