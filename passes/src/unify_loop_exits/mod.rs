//! Gives each natural loop one exit block.
//!
//! ```text
//! block1(v1):                        block1(v1):
//!     brif v1, block2, block3            brif v1, block2, block5(1, 0)
//! block2:                            block2:
//!     v2 = ushr v1, v0                   v2 = ushr v1, v0
//!     brif v2, block1(v2), block4        brif v2, block1(v2), block5(0, v2)
//!                                    block5(v3: i8, v4: i64):
//!                                        brif v3, block3, block4
//! block4:                            block4:
//!     return v2                          return v4
//! ```
//!
//! The exit block is the start of a [hub](crate::hub). Its extra paths take dominance from the
//! loop's own blocks only, so it is enough to pass the loop's values through it. An exit that a
//! value's definition does not dominate passes a placeholder. That is never used: a run that went
//! on from there to a use would show that the definition did not dominate the use.
//!
//! Loops go outermost first. A loop then has at most one target outside its parent, so each block
//! of its hub can reach the parent's header, and joins that loop.
//!
//! The cost is near-linear, plus a step for each edge and value and each loop that it leaves.

mod plan;
mod rewrite;

pub(crate) use plan::Plan;
pub(crate) use rewrite::apply;

use crate::RemarkKind;
use crate::driver::{Interest, Pass, PassContext};
use crate::flow::{Flow, make_editable};
use crate::hub::{Budget, Refusal, Router, keep_trap_places};
use cranelift_codegen::ir::Function;

pub(crate) const PASS: Pass = Pass {
    name: "unify-loop-exits",
    summary: "gives each loop one exit block",
    // Only a structured target gains by it.
    by_default: false,
    interest: Interest::Everything,
    run,
};

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    try_run(func, cx).unwrap_or_else(|refusal| {
        cx.remark(RemarkKind::Missed, func, None, refusal);
        None
    })
}

fn try_run(func: &Function, cx: &mut PassContext) -> Result<Option<Function>, Refusal> {
    let flow = Flow::of(func);
    let mut router = Router::new(Budget::of(func), cx.options.get_hub_flag_limit());
    let plan = Plan::of(func, &flow, &mut router.budget)?;
    if plan.loops.is_empty() {
        return Ok(None);
    }
    if cx.host.sandbox().is_some() {
        return Err(Refusal::Sandboxed);
    }

    let mut output = func.clone();
    make_editable(&mut output, &flow);
    apply(&mut output, &flow, &plan, &mut router)?;
    keep_trap_places(func, &mut output);
    for lp in &plan.loops {
        let header = plan.forest.header(lp.id);
        cx.remark(RemarkKind::Applied, func, Some(header), "unified the exits");
    }
    cx.count("loops unified", plan.loops.len());
    Ok(Some(output))
}
