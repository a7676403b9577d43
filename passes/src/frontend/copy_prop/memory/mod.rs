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

mod plan;
mod rewrite;

use super::missed;
use super::refusal::Refusal;
use crate::budget::{Budget, Exhausted};
use crate::frontend::ownership::edit;
use crate::frontend::ownership::memory::Memory;
use crate::frontend::ownership::memory::lifetimes::{Lifetimes, Search};
use crate::ir::flow::Flow;
use crate::pass::{PassContext, RemarkKind};
use cranelift_codegen::ir::Function;
use plan::{Stop, Way};
use std::borrow::Cow;

/// The most sweeps. Each lets the removal of one clone in a chain uncover the next.
const MAX_SWEEPS: usize = 4;

pub(super) fn optimize(
    func: &mut Cow<Function>,
    cx: &mut PassContext,
    budget: &Budget,
) -> Result<(), Exhausted> {
    let flow = Flow::of(func);
    let mut memory = Memory::of(func, &flow, cx.host, cx.isa.pointer_type());
    let was_sound = verify(func, &mut memory, cx, budget)?;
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
                        cx.remark_on(RemarkKind::Applied, func, inst, message);
                        cx.count(stat, 1);
                        rewrite::apply(edit::open(func, &flow), &mut memory, plan);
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
    if was_sound
        && pending.len() < memory.clones.len()
        && let [violation, ..] =
            &Lifetimes::of(func, &memory, Search::Violations, budget)?.violations[..]
    {
        panic!("the ownership verifier objects: {violation}");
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

/// Reports the values that break the rules, and puts them out of reach. True if none can.
fn verify(
    func: &Function,
    memory: &mut Memory,
    cx: &mut PassContext,
    budget: &Budget,
) -> Result<bool, Exhausted> {
    let lifetimes = Lifetimes::of(func, memory, Search::ViewsToo, budget)?;
    for &span in &lifetimes.views {
        memory.bases[span.base].views.push(span);
    }
    for &base in &lifetimes.broken {
        memory.bases[base].escapes = true;
    }
    for violation in lifetimes.violations {
        missed(cx, func, violation.inst, Refusal::Broken(violation));
    }
    Ok(lifetimes.broken.is_empty() && !lifetimes.is_partial)
}
