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
//! Nothing is paired by pattern. The [ownership form](crate::ownership) says where each reference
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

use crate::driver::{Pass, PassContext};
use crate::host::{CallSite, Host, Ownership, Role};
use crate::ownership::{self, Analysis, Budget, Exhausted, Marker, desugar};
use crate::{Interest, RemarkKind};
use cranelift_codegen::ir::{Function, Inst};
use refusal::Refusal;
use std::borrow::Cow;

pub(crate) const PASS: Pass = Pass {
    name: "copy-prop",
    summary: "Remove the copies and destroys that counted references do not need",
    by_default: true,
    interest: Interest::FrontendCode,
    run,
};

/// A round uncovers work for the next only by moving or removing a producer.
const MAX_ROUNDS: usize = 8;

fn run(input: &Function, cx: &mut PassContext) -> Option<Function> {
    let offer = Offer::of(input, cx.host);
    if !(offer.counts || offer.clones) {
        return None;
    }
    let (mut func, budget) = (Cow::Borrowed(input), Budget::of(input));
    // Each step leaves the function whole, so the work done so far stands.
    let mut finished = Ok(());
    if offer.counts {
        finished = optimize_values(&mut func, cx, &budget);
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

/// What a function has for this pass.
#[derive(Default)]
struct Offer {
    counts: bool,
    clones: bool,
}

impl Offer {
    fn of(func: &Function, host: &dyn Host) -> Self {
        let mut offer = Self::default();
        let own_role = || host.definition(func).and_then(|own| own.ownership.role);
        // A routine that counts is unbalanced by design.
        if host.sandbox().is_some() || func.dfg.signatures.is_empty() || own_role().is_some() {
            return offer;
        }
        let insts = func
            .layout
            .blocks()
            .flat_map(|b| func.layout.block_insts(b));
        for site in insts.filter_map(|inst| CallSite::of(func, inst)) {
            match host.callee(&site).and_then(|facts| facts.ownership.role) {
                Some(Role::Retain(_) | Role::Release(_)) => offer.counts = true,
                Some(Role::Clone { .. }) => offer.clones = true,
                _ => offer.counts |= Marker::of(func, site.inst).is_some(),
            }
        }
        offer
    }
}

fn optimize_values(
    func: &mut Cow<Function>,
    cx: &mut PassContext,
    budget: &Budget,
) -> Result<(), Exhausted> {
    let settings = cx.host.ownership(func);
    if desugar::is_stated(func) && !unstate(func, cx, &settings, budget)? {
        return Ok(());
    }
    let (mut was_sound, mut is_canonical) = (false, false);
    for round in 1..=MAX_ROUNDS {
        let mut form = ownership::lift(func, cx.host, &settings, budget)?;
        let pairs = pairing::take(&mut form);
        let analysis = Analysis::from_form(func, form, &settings, budget)?;
        let violations = analysis.violations(func);
        if let (true, [violation, ..]) = (was_sound, &violations[..]) {
            panic!("the ownership verifier objects: {violation}");
        }
        was_sound = violations.is_empty();

        if round < MAX_ROUNDS && !(is_canonical && pairs.is_empty()) {
            is_canonical = true;
            let plan = lifetimes::plan(func, &analysis, pairs, budget)?;
            if !plan.is_empty() {
                plan.apply(func.to_mut(), &analysis.form, cx);
                continue;
            }
        }
        if round < MAX_ROUNDS {
            let plan = producers::plan(func, &analysis, cx.host, &settings, budget)?;
            if !plan.is_empty() {
                plan.apply(func.to_mut(), cx);
                is_canonical = false;
                continue;
            }
        }
        for violation in violations {
            missed(cx, func, violation.inst, Refusal::Broken(violation));
        }
        for (inst, refusal) in refusal::of_copies(&analysis) {
            missed(cx, func, inst, refusal);
        }
        break;
    }
    Ok(())
}

/// Verifies stated ownership, and turns it into counts. False if it breaks the rules.
fn unstate(
    func: &mut Cow<Function>,
    cx: &mut PassContext,
    settings: &Ownership,
    budget: &Budget,
) -> Result<bool, Exhausted> {
    let mut violations = Analysis::of(func, cx.host, settings, budget)?.violations(func);
    if violations.is_empty() {
        match desugar::desugar(func) {
            Ok(counted) => *func = Cow::Owned(counted),
            Err(violation) => violations.push(violation),
        }
    }
    let is_sound = violations.is_empty();
    for violation in violations {
        missed(cx, func, violation.inst, Refusal::Broken(violation));
    }
    Ok(is_sound)
}

fn missed(cx: &mut PassContext, func: &Function, inst: Inst, refusal: Refusal) {
    let block = func.layout.inst_block(inst);
    cx.remark(RemarkKind::Missed, func, block, refusal);
}
