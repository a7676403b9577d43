//! Brings the references that are SSA values to a fixed point.
//!
//! Each iteration lifts the function afresh and counts its references. That verifies the input in the
//! first iteration, and the last iteration's work in each other one. It then places the copies and
//! destroys, or, if they are in place, moves producers.

use super::refusal::{self, Refusal};
use super::{lifetimes, missed, pairing, producers};
use crate::budget::{Budget, Exhausted};
use crate::frontend::ownership::names::Names;
use crate::frontend::ownership::needs::Needs;
use crate::frontend::ownership::{self, Analysis, Violation, desugar, edit};
use crate::ir::flow::Flow;
use crate::pass::PassContext;
use cranelift_codegen::ir::Function;
use std::borrow::Cow;

/// The most iterations. One uncovers work for the next only by moving or removing a producer.
const MAX_ITERATIONS: usize = 8;

/// Optimizes the references of `func`, which starts as `input`.
pub(super) fn optimize<'a>(
    input: &'a Function,
    func: &mut Cow<'a, Function>,
    cx: &mut PassContext,
    budget: &Budget,
) -> Result<(), Exhausted> {
    let (settings, flow) = (cx.host.ownership(input), Flow::of(input));
    // Copies and destroys alone are verified by their counts. Their names matter only for a report.
    let mut has_unchecked_names = false;
    if desugar::is_stated(input) {
        match desugar::desugar(input, &flow) {
            Ok(counted) if counted.had_structure && is_broken(input, None, cx, budget)? => {
                return Ok(());
            }
            Ok(counted) => {
                has_unchecked_names = !counted.had_structure;
                *func = Cow::Owned(counted.func);
            }
            Err(violation) => return is_broken(input, Some(violation), cx, budget).map(drop),
        }
    }
    let names = Names::of(func, &flow);
    let (mut shape, mut kept) = ((flow, names), Vec::new());
    let (mut was_sound, mut is_canonical) = (false, false);
    for iteration in 1..=MAX_ITERATIONS {
        let mut form = ownership::lift(func, shape, cx.host, &settings, budget)?;
        let pairs = pairing::take(func, &mut form);
        let analysis = Analysis::of(func, form, budget)?;
        let (form, violations) = (&analysis.form, analysis.violations(func));
        if let (true, [violation, ..]) = (was_sound, &violations[..]) {
            panic!("the ownership verifier objects: {violation}");
        }
        was_sound = violations.is_empty();

        if iteration < MAX_ITERATIONS && !(is_canonical && pairs.is_empty()) {
            let needs = Needs::of(func, form, &analysis.counts, budget)?;
            let is_suspect = needs.has_stray_field || analysis.faults().next().is_some();
            if std::mem::take(&mut has_unchecked_names)
                && is_suspect
                && is_broken(input, None, cx, budget)?
            {
                *func = Cow::Borrowed(input);
                return Ok(());
            }
            let plan = lifetimes::plan(func, form, &needs, pairs, budget)?;
            (kept, is_canonical) = (refusal::of_copies(form, &needs, &plan), true);
            if !plan.is_empty() {
                let keeps_flow = plan.keeps_flow();
                plan.apply(edit::open(func, &form.flow), form, cx);
                shape = match keeps_flow {
                    true => (analysis.form.flow, analysis.form.names),
                    false => ownership::shape(func),
                };
                continue;
            }
        }
        if iteration < MAX_ITERATIONS {
            let plan = producers::plan(func, &analysis, cx.host, budget)?;
            if !plan.is_empty() {
                plan.apply(edit::open(func, &form.flow), cx);
                (shape, is_canonical) = ((analysis.form.flow, analysis.form.names), false);
                continue;
            }
        }
        let broken = violations
            .into_iter()
            .map(|it| (it.inst, Refusal::Broken(it)));
        for (inst, refusal) in broken.chain(refusal::of_webs(&analysis)).chain(kept) {
            missed(cx, func, inst, refusal);
        }
        break;
    }
    Ok(())
}

/// Verifies stated ownership name by name, and reports what is wrong, or else what is `known` to be.
fn is_broken(
    input: &Function,
    known: Option<Violation>,
    cx: &mut PassContext,
    budget: &Budget,
) -> Result<bool, Exhausted> {
    let mut violations = ownership::verify_values(input, cx.host, budget)?;
    if violations.is_empty() {
        violations.extend(known);
    }
    let is_broken = !violations.is_empty();
    for violation in violations {
        missed(cx, input, violation.inst, Refusal::Broken(violation));
    }
    Ok(is_broken)
}
