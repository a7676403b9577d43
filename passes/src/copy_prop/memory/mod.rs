//! Removes clones of values that live in memory.
//!
//! ```text
//! call %clone(v1, v0)                                     call %clone(v1, v0)
//! call %take(v1)      =>  copy the words of v0 to v1      call %take(v1)      =>  call %twin(v0)
//! call %drop(v0)          call %take(v1)                  ... v0 lives on ...
//! ```
//!
//! The first is a move: the clone takes the source's count, and the source's drops go. The second
//! is a loan: the clone needs no count while its source lives, and its own drops go. Either way one
//! value is followed from the clone to its ends, through word copies. Only memory that nothing
//! else can reach is reasoned about: stack slots, and the arguments that the function takes.

mod access;
mod effects;
mod plan;
mod rewrite;
mod word_copies;

use super::missed;
use super::refusal::Refusal;
use crate::RemarkKind;
use crate::driver::PassContext;
use crate::ownership::{Budget, Exhausted};
use access::Memory;
use cranelift_codegen::ir::Function;
use plan::{Stop, Way};
use std::borrow::Cow;

/// Each sweep lets the removal of one clone in a chain uncover the next.
const MAX_SWEEPS: usize = 4;

pub(super) fn optimize(
    func: &mut Cow<Function>,
    cx: &mut PassContext,
    budget: &Budget,
) -> Result<(), Exhausted> {
    let mut memory = Memory::of(func, cx.host, cx.isa.pointer_type());
    let clones = memory.clones.iter();
    let mut pending: Vec<_> = clones.map(|&inst| (inst, [None; 2])).collect();
    for _ in 0..MAX_SWEEPS {
        let before = pending.len();
        // Moves come first: a loan leaves its copy no count to pass on.
        for way in [Way::Move, Way::Loan] {
            for (inst, mut hindrances) in std::mem::take(&mut pending) {
                match plan::plan(func, &memory, inst, way, budget) {
                    Ok(plan) => {
                        let (stat, message) = match way {
                            Way::Move => ("clones moved", "a clone became a move"),
                            Way::Loan => ("clones lent", "a clone became a loan"),
                        };
                        let block = func.layout.inst_block(inst);
                        cx.remark(RemarkKind::Applied, func, block, message);
                        cx.count(stat, 1);
                        rewrite::apply(func.to_mut(), &mut memory, plan);
                    }
                    Err(Stop::Hindered(hindrance)) => {
                        hindrances[way as usize] = Some(hindrance);
                        pending.push((inst, hindrances));
                    }
                    Err(Stop::Exhausted) => return Err(Exhausted),
                }
            }
        }
        if pending.len() == before {
            break;
        }
    }
    cx.count("clones kept", pending.len());
    for (inst, hindrances) in pending {
        if let (Some(clone), [Some(moving), Some(lending)]) = (memory.clone_at(inst), hindrances) {
            let dst = func.dfg.inst_variable_args(inst)[clone.dst_arg];
            missed(cx, func, inst, Refusal::Clone(dst, moving, lending));
        }
    }
    Ok(())
}
