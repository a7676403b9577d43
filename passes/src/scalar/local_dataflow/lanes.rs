//! Forwards a lane from where it is inserted to where it is extracted, and drops those that nothing
//! reads.

use super::Replacements;
use super::describe::Values;
use crate::analysis::chains::{Chains, Divergence};
use crate::ir::insts;
use cranelift_codegen::ir::{Function, Inst, Opcode};

/// Returns how many instructions it made needless.
pub(super) fn simplify(func: &Function, chains: &mut Chains, replaced: &mut Replacements) -> usize {
    let is = |inst: Inst, opcode| insts::opcode(func, inst) == opcode;
    let mut counts = None;
    let mut removed = 0;
    for block in func.layout.blocks() {
        if !(func.layout.block_insts(block)).any(|inst| is(inst, Opcode::Insertlane)) {
            continue;
        }
        let counts = counts.get_or_insert_with(|| insts::use_counts(func));
        let values = Values::of(func, block, counts);
        let body = Vec::from_iter(func.layout.block_insts(block));
        chains.rebuild(Divergence::Uniform, &body, |&inst, effects| {
            values.describe(effects, func, inst);
        });

        for (position, &inst) in body.iter().enumerate() {
            let Some(lane) = chains
                .defs(position)
                .last()
                .filter(|_| is(inst, Opcode::Insertlane))
            else {
                continue;
            };
            let args = func.dfg.inst_args(inst);
            let mut is_needed = chains.escapes(lane);
            for &used in chains.reached(lane) {
                let user = body[chains.use_site(used).inst];
                if is(user, Opcode::Extractlane) {
                    replaced.insert(func.dfg.first_result(user), args[1]);
                    removed += 1;
                } else {
                    is_needed = true;
                }
            }
            if !is_needed {
                replaced.insert(func.dfg.first_result(inst), args[0]);
                removed += 1;
            }
        }
    }
    removed
}
