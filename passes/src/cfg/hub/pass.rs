//! The driver that all passes which build hubs share.

use super::{Refusal, Router};
use crate::budget::Budget;
use crate::ir::flow::{Flow, make_editable};
use crate::pass::{PassContext, RemarkKind};
use cranelift_codegen::ir::{Block, Function};

/// A plan for some hubs.
pub(crate) trait Rerouting: Sized {
    /// The remark on each place that gets a hub, and the name of their count.
    const REMARK: &str;
    const COUNTER: &str;

    fn plan(func: &Function, flow: &Flow, budget: &Budget) -> Result<Self, Refusal>;

    /// A block of the original for each hub.
    fn places(&self) -> impl Iterator<Item = Block>;

    /// Builds the hubs. `func` is [editable](make_editable), and `flow` goes out of date. How much
    /// a hub carries depends on those before it, so the budget is spent as they grow.
    fn apply(&self, func: &mut Function, flow: &Flow, router: &mut Router) -> Result<(), Refusal>;
}

/// Runs `R` as a pass, with a remark if it declines.
pub(crate) fn run<R: Rerouting>(func: &Function, cx: &mut PassContext) -> Option<Function> {
    try_run::<R>(func, cx).unwrap_or_else(|refusal| {
        cx.remark(RemarkKind::Missed, func, None, refusal);
        None
    })
}

fn try_run<R: Rerouting>(
    func: &Function,
    cx: &mut PassContext,
) -> Result<Option<Function>, Refusal> {
    let flow = Flow::of(func);
    let mut router = Router::new(func, cx.budget, cx.limits.hub_flags);
    let plan = R::plan(func, &flow, &router.budget)?;
    if plan.places().next().is_none() {
        return Ok(None);
    }
    if cx.host.sandbox().is_some() {
        return Err(Refusal::Sandboxed);
    }

    let mut output = func.clone();
    make_editable(&mut output, &flow);
    plan.apply(&mut output, &flow, &mut router)?;
    for block in plan.places() {
        cx.remark(RemarkKind::Applied, func, Some(block), R::REMARK);
    }
    cx.count(R::COUNTER, plan.places().count());
    Ok(Some(output))
}

/// Plans and rewrites in place, as one step of some larger work. Gives the number of hubs.
pub(crate) fn reroute<R: Rerouting>(
    func: &mut Function,
    flow: &Flow,
    router: &mut Router,
) -> Result<usize, Refusal> {
    let plan = R::plan(func, flow, &router.budget)?;
    plan.apply(func, flow, router)?;
    Ok(plan.places().count())
}
