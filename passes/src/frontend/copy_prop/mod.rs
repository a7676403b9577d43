//! Leaves each counted reference the fewest copies and destroys that its lifetime needs.
//!
//! ```text
//! v1 = call %make()           v1 = call %make()
//! call %retain(v1)
//! call %read(v1)              call %read(v1)
//! call %release(v1)       =>
//! call %retain(v1)
//! call %consume(v1)           call %consume(v1)
//! call %release(v1)
//! ```
//!
//! Nothing is paired by pattern. The [ownership form](crate::frontend::ownership) says where each reference
//! is needed. `lifetimes` throws away the copies and destroys that were written, and places new
//! ones: a copy for each consumer but the last, and a destroy after a last use that only borrows.
//!
//! It is sound because the function holds a count at every need, and never where it held none.
//! Anything that could depend on an unnamed reference is a need of all of them, and a barrier is a
//! need of all lexical ones, so no free moves up across either. The verifier runs before and after.
//!
//! `memory` does the same for values that live in memory. Work is linear in the function's size
//! times the references held at once, under a budget.

mod lifetimes;
mod memory;
mod pairing;
mod producers;
mod refusal;
#[cfg(test)]
mod tests;
mod values;

use crate::frontend::ownership::{self, Marker};
use crate::host::{CallSite, Host, Role};
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext, RemarkKind};
use cranelift_codegen::ir::{Function, Inst};
use refusal::Refusal;
use std::borrow::Cow;

pub(crate) const PASS: Pass = Pass {
    name: "copy-prop",
    summary: "removes the copies and destroys that counted references do not need",
    interest: Interest::FrontendCode,
    run,
};

fn run(input: &Function, cx: &mut PassContext) -> Option<Function> {
    let offer = Offer::of(input, cx.host);
    if !(offer.counts || offer.clones) {
        return None;
    }
    let (mut func, budget) = (Cow::Borrowed(input), ownership::share(cx.budget, input));
    // Each step leaves the function whole, so the work done so far stands.
    let mut finished = Ok(());
    if offer.counts {
        finished = values::optimize(input, &mut func, cx, &budget);
    }
    if offer.clones {
        finished = finished.and_then(|()| memory::optimize(&mut func, cx, &budget));
    }
    if finished.is_err() {
        cx.remark(RemarkKind::Missed, input, None, Refusal::TooLarge);
    }
    match func {
        Cow::Borrowed(_) => None,
        Cow::Owned(func) => Some(func),
    }
}

/// Whether a function has count operations and clones for this pass to work on.
#[derive(Default)]
struct Offer {
    counts: bool,
    clones: bool,
}

impl Offer {
    fn of(func: &Function, host: &dyn Host) -> Self {
        let mut offer = Self::default();
        let own_role = || host.definition(func).and_then(|own| own.ownership.role);
        // A function that is itself a retain or a release routine is unbalanced by design.
        if host.sandbox().is_some() || func.dfg.signatures.is_empty() || own_role().is_some() {
            return offer;
        }
        for inst in insts::all(func) {
            if !func.dfg.insts[inst].opcode().is_call() {
                continue;
            } else if Marker::of(func, inst).is_some() {
                offer.counts = true;
                continue;
            }
            let facts = CallSite::of(func, inst).and_then(|site| host.callee(&site));
            match facts.and_then(|facts| facts.ownership.role) {
                Some(Role::Retain(_) | Role::Release(_)) => offer.counts = true,
                Some(Role::Clone { .. }) => offer.clones = true,
                _ => {}
            }
        }
        offer
    }
}

fn missed(cx: &mut PassContext, func: &Function, inst: Inst, refusal: Refusal) {
    cx.remark_on(RemarkKind::Missed, func, inst, refusal);
}
