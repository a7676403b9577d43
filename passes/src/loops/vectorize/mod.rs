//! Runs innermost loops on 128-bit vectors.
//!
//! ```text
//!                             if enough iterations, in bounds, no overlap, no wrap:
//!                                 for each group of 16 iterations:
//!                                     dst[i..i + 16] = src[i..i + 16] + 1
//! for i in 0..n:       =>     for the iterations that are left:
//!     dst[i] = src[i] + 1         dst[i] = src[i] + 1
//! ```
//!
//! The original loop stays. The fast copy runs a *prefix* of its iterations and then hands it the
//! variables, so the remainder, every trap and every side exit happen in the original code.
//!
//! That is sound because the tests before the loop show that no iteration of the prefix leaves the
//! loop or the memory, and that a group of iterations may load first and store afterwards. What cannot
//! be tested ahead, such as a division by zero, is tested for each group before it stores anything.
//! Each lane does the scalar code's own float operations; only integer reductions, and float minima
//! and maxima without ties of `-0.0` and `0.0`, are reordered.
//!
//! [`Refusal`] lists the cases left alone. The cost is linear in the function, plus each loop's
//! share of the [budget](crate::budget), which pays for its analysis, its trials and its code.

mod code;
mod cost;
mod emit;
mod kernel;
mod lanes;
mod plan;
mod refusal;
mod rewrite;
mod speculate;
#[cfg(test)]
mod tests;

use crate::analysis::machine::Machine;
use crate::ir::flow::{Flow, Loop, leaf_loops};
use crate::loops::analysis::{LoopRefusal, precheck};
use crate::loops::form::LoopForm;
use crate::pass::RemarkKind::{Applied, Missed};
use crate::pass::{Interest, Pass, PassContext};
use cranelift_codegen::ir::Function;
use plan::Plan;
use refusal::Refusal;

pub(crate) use lanes::vector_of;

pub(crate) const PASS: Pass = Pass {
    name: "vectorize",
    summary: "runs innermost loops on 128-bit vectors",
    interest: Interest::Loops,
    run,
};

/// The most groups that one pass through a fast loop does.
const MAX_UNROLL: usize = 4;

/// Of many loops in one function, most are cold. Unrolling them would double the time that their
/// fast copies take to compile, for the last third of their speed.
const FEW_LOOPS: usize = 3;

/// A fast copy takes about five times as long to compile as a minimal loop does, so a function
/// must be large to afford many.
fn most_loops(func: &Function) -> usize {
    (6 + func.dfg.num_insts() / 64).min(64)
}

fn run(original: &Function, cx: &mut PassContext) -> Option<Function> {
    let flow = Flow::of(original);
    let mut loops = leaf_loops(&flow);
    // `loop-nest` leaves warm the loops that it hands on. The user never wrote the others.
    loops.retain(|lp| !(original.layout.is_cold(lp.header()) && cx.is_in_fast_copy(lp.header())));
    let target = Machine::of(cx.isa).ok_or(LoopRefusal::Target);
    let decline = |cx: &mut PassContext, lp: &Loop, refusal: Refusal| {
        cx.count("loops declined", 1);
        cx.remark(Missed, original, Some(lp.header()), refusal);
    };
    loops.retain(|lp| {
        let verdict = target.and_then(|_| precheck(original, lp));
        verdict.map_err(|why| decline(cx, lp, why.into())).is_ok()
    });
    let target = target.ok().filter(|_| !loops.is_empty())?;

    let mut form = LoopForm::of(original, &flow, &loops);
    for lp in &form.unclosed {
        decline(cx, lp, LoopRefusal::TooLarge("values used after it").into());
    }

    let mut plans = Vec::new();
    let budget = cx.budget.for_loops();
    let size = |lp: &Loop| lp.insts(&form.func).count();
    let mut size_left: usize = form.loops.iter().map(size).sum();
    for lp in &form.loops {
        size_left -= size(lp);
        let plan = if plans.len() < most_loops(original) {
            Plan::of(
                &form,
                lp,
                cx.host,
                target,
                &budget.fair_share(size(lp), size_left),
            )
        } else {
            Err(Refusal::TooManyLoops)
        };
        match plan {
            Ok(plan) => plans.push(plan),
            Err(refusal) => decline(cx, lp, refusal),
        }
    }

    if plans.len() > FEW_LOOPS {
        plans
            .iter_mut()
            .flat_map(|plan| &mut plan.kernels)
            .for_each(|kernel| kernel.unroll = 1);
    }

    for plan in &plans {
        let first = form.func.dfg.num_blocks();
        let fast_copy = rewrite::apply(&mut form.func, plan, cx.host);
        cx.made_for_loop(&form.func, first, plan.header);
        cx.fast_copy(fast_copy);
        cx.remark(Applied, original, Some(plan.header), plan.summary());
        for (stat, amount) in plan.stats() {
            cx.count(stat, amount);
        }
    }
    (!plans.is_empty()).then_some(form.func)
}
