//! Turns stack slots into SSA values, and removes copies between the slots that stay.
//!
//! ```text
//! v1 = stack_addr.i64 ss0
//! store v0, v1+8                  ; an f64
//! v2 = stack_addr.i64 ss1
//! v3 = load.i64 v1+8
//! store v3, v2
//! v4 = load.f64 v2
//! return v4                 =>    return v0
//! ```
//!
//! [`survey`] lists what each instruction does to each slot. [`plan`] cuts the bytes that only
//! known accesses reach into pieces, and [`promote`] makes each piece a variable. That may free
//! more slots, whose address or index lay in a piece, so it is repeated. [`forward`] then gives one
//! home to slots that are copies of each other, and [`frame`] drops the slots that are left unused.
//!
//! Promotion is sound because every use of the slot's address is accounted for, so we see each
//! read and write, and each lies inside the slot, so none traps. A slot with a run-time index
//! that is not proved to stay inside it is left exactly as it is.
//!
//! [`Refusal`] lists the cases left alone. The cost follows the accesses, not the sizes of slots,
//! and each step that could exceed that has a budget that is linear in the function.

mod bits;
mod bounds;
mod bulk;
mod choices;
mod fields;
mod forward;
mod frame;
mod operation;
mod pieces;
mod plan;
mod pointers;
mod pressure;
mod promote;
mod refusal;
mod survey;
#[cfg(test)]
mod tests;
mod timeline;

pub(super) use operation::memory_routine;

use crate::ir::flow::{Flow, make_editable};
use crate::pass::RemarkKind::{Applied, Missed};
use crate::pass::{Interest, Pass, PassContext};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, StackSlot};
use frame::FixedSlots;
use plan::Plan;
use refusal::{Refusal, Verdict};
use survey::Survey;

pub(crate) const PASS: Pass = Pass {
    name: "sroa",
    summary: "turns stack slots into SSA values, and forwards copies between slots",
    interest: Interest::FrontendCode,
    run,
};

/// The most iterations of promotion. Each sees through one more level of addresses that are kept in
/// slots.
const MAX_ITERATIONS: usize = 6;

fn run(original: &Function, cx: &mut PassContext) -> Option<Function> {
    if cx.host.sandbox().is_some() {
        return None;
    }
    for slot in original.dynamic_stack_slots.keys() {
        cx.remark_on(Missed, original, slot, Verdict::Dynamic(slot));
    }
    if original.sized_stack_slots.is_empty() {
        return None;
    }

    let flow = Flow::of(original);
    let mut func = original.clone();
    make_editable(&mut func, &flow);
    let fixed = frame::fixed_slots(original, cx.host);

    let mut outcomes = SecondaryMap::<StackSlot, Outcome>::new();
    outcomes.resize(func.sized_stack_slots.len());
    let (survey, mut changed) = match promote_all(&mut func, &flow, &fixed, &mut outcomes, cx) {
        Ok(left) => left,
        Err((slot, refusal)) => {
            cx.remark_on(Missed, original, slot, Verdict::Stays(slot, refusal));
            cx.count("slots kept", original.sized_stack_slots.len());
            return None;
        }
    };
    let (mut forwarding, mut addresses) = (forward::Plan::default(), Vec::new());
    if let Some(survey) = survey {
        forwarding = forward::Plan::of(&func, &flow, &survey);
        if !forwarding.is_empty() {
            changed = true;
            cx.count("copies forwarded", forwarding.copies());
            cx.count("slots shared without a copy", forwarding.shared());
            forwarding.apply(&mut func, &flow, &survey);
        }
        addresses = frame::addresses(&func, &survey);
    }

    let (used, mut removed) = (frame::used_slots(&func, &addresses), 0);
    for slot in original.sized_stack_slots.keys() {
        let stays = used.contains(slot) || fixed[slot].is_some();
        removed += usize::from(!stays);
        report(cx, original, slot, outcomes[slot], stays, &forwarding);
    }
    cx.count("pieces promoted", outcomes.values().map(|o| o.pieces).sum());
    cx.count("slots kept", original.sized_stack_slots.len() - removed);
    cx.count("slots removed", removed);
    (changed || removed > 0).then(|| {
        cx.run.old_slots = Some(frame::compact(&mut func, &addresses, &fixed));
        func
    })
}

/// What promotion made of one slot, over all iterations.
#[derive(Clone, Copy, Default)]
struct Outcome {
    changed: bool,
    pieces: usize,
    refusal: Option<Refusal>,
}

/// Gives a survey of the slots that are left, if any are, and tells whether `func` has changed.
fn promote_all(
    func: &mut Function,
    flow: &Flow,
    fixed: &FixedSlots,
    outcomes: &mut SecondaryMap<StackSlot, Outcome>,
    cx: &PassContext,
) -> Result<(Option<Survey>, bool), (StackSlot, Refusal)> {
    let survey_of = |func: &Function| {
        let survey = Survey::of(func, flow, fixed, cx);
        // An access outside its slot may land in any other, so the whole frame must stay as it is.
        let stray = survey
            .slots
            .iter()
            .find_map(|(slot, uses)| Some((slot, uses.stray?)));
        match stray {
            Some((slot, address)) => Err((slot, Refusal::OutOfRange(address))),
            None => Ok(survey),
        }
    };
    let (mut survey, mut changed) = (survey_of(func)?, false);
    for _ in 0..MAX_ITERATIONS {
        if choices::expand(func, flow, &survey) {
            changed = true;
            survey = survey_of(func)?;
        }
        let plan = Plan::of(func, flow, &survey, cx.limits.sroa_pieces);
        for slot in func.sized_stack_slots.keys() {
            let outcome = &mut outcomes[slot];
            outcome.refusal = plan.refusals[slot];
            if let Some(split) = &plan.slots[slot] {
                outcome.changed = true;
                outcome.pieces += split.pieces.len();
            }
        }
        if plan.is_empty() {
            break;
        }
        changed = true;
        promote::apply(func, flow, &survey, &plan);
        if frame::addresses(func, &survey).is_empty() {
            return Ok((None, changed));
        }
        survey = survey_of(func)?;
    }
    Ok((Some(survey), changed))
}

fn report(
    cx: &mut PassContext,
    func: &Function,
    slot: StackSlot,
    outcome: Outcome,
    stays: bool,
    forwarding: &forward::Plan,
) {
    let Outcome { pieces, .. } = outcome;
    let mut remark = |kind, verdict| cx.remark_on(kind, func, slot, verdict);
    if stays && outcome.changed {
        remark(Applied, Verdict::PartlyPromoted(slot, pieces));
    }
    if let Some((home, offset)) = forwarding.home(slot) {
        remark(Applied, Verdict::Forwarded(slot, home, offset));
    } else if stays {
        let refusal = outcome.refusal.unwrap_or(Refusal::Budget);
        remark(Missed, Verdict::Stays(slot, refusal));
    } else {
        remark(Applied, Verdict::Promoted(slot, pieces));
    }
    if let Some((other, conflict)) = forwarding.conflict(slot).filter(|_| stays) {
        remark(Missed, Verdict::CopyStays(slot, other, conflict));
    }
}
