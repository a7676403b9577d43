//! Chooses lanes for kernels, and as a pass runs innermost loops on vectors.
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
//! A loop may have several copies: one for each [guess at its strides](strides), and one for short rows.
//! A search [warms up](warm_up) in the original first. Where iterations cannot share a vector, the
//! [statements](superword) of one may, and so may those of [`straight`] code.
//!
//! [`Refusal`] lists the cases left alone. The cost is linear in the function, plus each loop's
//! share of the [budget](crate::budget), which pays for its analysis, its trials and its code.

mod arms;
mod body;
mod entry;
mod forwarding;
mod lanes;
mod lone;
mod nested;
mod packs;
mod plan;
mod polls;
mod prefix;
mod reroll;
mod speculate;
pub(crate) mod straight;
mod strides;
mod summary;
mod superword;
#[cfg(test)]
mod tests;
mod warm_up;

pub(super) use nested::{Formulas, choose_lanes};

use crate::analysis::machine::Machine;
use crate::ir::flow::{Forest, Loop, leaf_loops};
use crate::loops::analysis::{is_vector_remainder, precheck};
use crate::loops::form::LoopForm;
use crate::loops::kernel::{Code, Innermost, Kernel, Trace};
use crate::loops::verdict::{self, Verdict};
use crate::loops::{Refusal, emit};
use crate::pass::{Interest, Pass, PassContext};
use cranelift_codegen::ir::Function;
use lone::{Planner, Surroundings};
use std::cell::OnceCell;
use std::fmt;

type Message = Box<dyn fmt::Display + Send + Sync>;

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
    let (flow, forest) = (cx.flow(original), OnceCell::new());
    let mut loops = leaf_loops(&flow);
    loops.retain(|lp| !cx.is_in_fast_copy(lp.header()));
    let target = Machine::of(cx.isa).ok_or(Refusal::Target);
    let surroundings = |cx: &PassContext, lp: &Loop| {
        let forest = forest.get_or_init(|| Forest::of(&flow));
        let around = std::iter::successors(forest.innermost(lp.header()), |&lp| forest.parent(lp));
        match around.clone().any(|lp| cx.has_fast_copy(forest.header(lp))) {
            true => Surroundings::CopiedNest,
            false if around.count() > 1 => Surroundings::Loop,
            false => Surroundings::None,
        }
    };
    let tell = |cx: &mut PassContext, lp: &Loop, outcome: Result<_, Refusal>, message: Message| {
        let is_covered = cx.has_fast_copies() && surroundings(cx, lp) == Surroundings::CopiedNest;
        // The verdict on a nest that has a fast copy stands for the loops in it, and has their work.
        if outcome.is_ok() || !is_covered {
            let (func, flow, header, blocks) = (original, &*flow, lp.header(), lp.blocks());
            let work = verdict::work(func, cx, blocks.iter().copied()).filter(|_| !is_covered);
            Verdict {
                func,
                flow,
                header,
                blocks,
                outcome,
                work,
            }
            .tell(cx, message);
        }
    };
    let decline = |cx: &mut PassContext, lp: &Loop, refusal: Refusal| {
        cx.count("loops declined", 1);
        tell(cx, lp, Err(refusal), Box::new(refusal));
    };
    loops.retain(|lp| {
        let verdict = target.and_then(|_| precheck(original, cx.host, lp));
        let verdict = verdict.and_then(|()| match is_vector_remainder(original, &flow, lp) {
            true => Err(Refusal::Remainder),
            false => Ok(()),
        });
        verdict.map_err(|why| decline(cx, lp, why)).is_ok()
    });
    let target = target.ok().filter(|_| !loops.is_empty())?;

    let mut form = LoopForm::of(original, &flow, &loops);
    for lp in &form.unclosed {
        decline(cx, lp, Refusal::TooLarge("values used after it"));
    }

    let mut kernels = Vec::new();
    let budget = cx.budget.for_loops();
    let size = |lp: &Loop| lp.insts(&form.func).count();
    let mut size_left: usize = form.loops.iter().map(size).sum();
    for lp in &form.loops {
        size_left -= size(lp);
        let (share, mut trace) = (
            budget.fair_share(size(lp), size_left),
            Trace::new(cx, lp.header()),
        );
        let planner = Planner {
            form: &form,
            lp,
            surroundings: surroundings(cx, lp),
            cx,
            target,
            budget: &share,
        };
        let kernel = match kernels.len() < most_loops(original) {
            true => planner.kernels(&mut trace),
            false => Err(Refusal::TooManyLoops),
        };
        match kernel {
            Ok(kernel) => {
                let preheader = lp.entries(&form.flow).next().expect("a preheader").source;
                kernels.push((lp, kernel, preheader, trace));
            }
            Err(refusal) => {
                trace.report(cx);
                decline(cx, lp, refusal);
            }
        }
    }

    let count = kernels.len();
    for (lp, mut alternatives, preheader, mut trace) in kernels {
        let mut summaries = Vec::new();
        for kernel in &mut alternatives {
            let lp = only_loop(kernel);
            let bodies = lp.lanes.iter_mut().flat_map(|lanes| &mut lanes.bodies);
            bodies
                .filter(|_| count > FEW_LOOPS)
                .for_each(|body| body.unroll = 1);
            summaries.push(lp.summary());
            for (stat, amount) in lp.stats() {
                cx.count(stat, amount);
            }
            trace.show_finished(kernel);
        }
        cx.count("loops vectorized", 1);
        trace.report(cx);

        let first = form.func.dfg.num_blocks();
        let fast_copies = emit::version(&mut form.func, preheader, &alternatives, cx.host);
        let message = fmt::from_fn(move |f| {
            let mut separators = std::iter::once("")
                .chain(std::iter::repeat("; or "))
                .zip(&summaries);
            separators.try_for_each(|(separator, summary)| write!(f, "{separator}{summary}"))
        });
        tell(cx, lp, Ok(fast_copies[0].taken), Box::new(message));
        cx.made_for_loop(&form.func, first, lp.header());
        fast_copies.into_iter().for_each(|own| cx.fast_copy(own));
    }
    (count > 0).then_some(form.func)
}

fn only_loop(kernel: &mut Kernel) -> &mut Innermost {
    match &mut kernel.body[..] {
        [Code::Innermost(lp)] => lp,
        _ => unreachable!("the kernel of a lone loop is that loop"),
    }
}
