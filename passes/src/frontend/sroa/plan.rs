//! Decides which slots to promote, and in which pieces.

use super::fields::Fields;
use super::operation::Operation;
use super::pieces::{Cutter, Pins, Split, frees_an_access};
use super::pressure;
use super::refusal::Refusal;
use super::survey::{Access, Effect, Manner, SlotUses, Survey};
use crate::budget::Budget;
use crate::ir::flow::Flow;
use crate::ir::ssa::Joins;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, StackSlot};
use smallvec::SmallVec;

/// The fixed cost of a call of `memcpy`, in instructions.
const CALL_COST: u64 = 12;
const BYTES_PER_INSTRUCTION: u64 = 16;

#[derive(Default)]
pub(super) struct Plan {
    pub slots: SecondaryMap<StackSlot, Option<Split>>,
    /// Why a slot, or the rest of one, stays.
    pub refusals: SecondaryMap<StackSlot, Option<Refusal>>,
}

impl Plan {
    /// Plans the promotion of all slots. A `piece_limit` of zero means no limit.
    pub fn of(func: &Function, flow: &Flow, survey: &Survey, piece_limit: usize) -> Self {
        let mut plan = Self::default();
        plan.slots.resize(func.sized_stack_slots.len());
        plan.refusals.resize(func.sized_stack_slots.len());
        for (slot, uses) in survey.slots.iter() {
            let refusal = uses
                .refusal
                .or(uses.opaque)
                .or(uses.lent_as.map(Refusal::Lent));
            plan.refusals[slot] = refusal;
            // An address that leads to no access is dead code, and goes with the rest.
            if refusal.is_none() && uses.accesses.is_empty() && !uses.addresses.is_empty() {
                plan.slots[slot] = Some(Split::default());
            }
        }
        let pins = Pins::of(survey);
        if pins.candidates().next().is_none() {
            return plan;
        }

        let (mut fields, mut cutter) = (Fields::gather(func, survey, &pins), Cutter::new());
        let budget = survey.share(func);
        let (mut joins, mut live_ranges) = (Joins::new(flow, &budget), Vec::new());
        for (slot, pinned) in pins.candidates() {
            let uses = &survey.slots[slot];
            let mut split = cutter.split(uses, pinned, fields.of(slot));
            if !frees_an_access(uses, &split.kept) {
                plan.refusals[slot].get_or_insert(Refusal::Bulk);
                continue;
            }
            let verdict = check_size(uses, &split, piece_limit, &budget)
                .and_then(|()| check_profit(survey, uses, &split, &pins))
                .and_then(|()| place_params(uses, &mut split, &mut joins, &mut live_ranges))
                .and_then(|()| pressure::check(survey, uses, &split));
            match verdict {
                Ok(()) => plan.slots[slot] = Some(split),
                Err(refusal) => plan.refusals[slot] = Some(refusal),
            }
        }
        plan
    }

    pub fn is_empty(&self) -> bool {
        self.slots.values().all(Option::is_none)
    }
}

/// Checks the limit on pieces, and charges the budget for the copies, which are rewritten piece by
/// piece.
fn check_size(
    uses: &SlotUses,
    split: &Split,
    limit: usize,
    budget: &Budget,
) -> Result<(), Refusal> {
    let pieces = split.pieces.len();
    if limit != 0 && pieces > limit {
        let (pieces, limit) = (pieces as u32, limit as u32);
        return Err(Refusal::TooManyPieces { pieces, limit });
    }
    if !uses.has_bulk {
        return Ok(());
    }
    let copies = uses.accesses.iter().filter(|a| a.manner == Manner::Bulk);
    for access in copies {
        let work = split.touching(access.bytes).len() + split.kept.within(access.bytes).count();
        budget.spend(work).map_err(|_| Refusal::Budget)?;
    }
    Ok(())
}

/// Checks that the split pays. A copy from or to memory becomes a move for each piece, and a spill
/// too for each that finds no register.
fn check_profit(
    survey: &Survey,
    uses: &SlotUses,
    split: &Split,
    pins: &Pins,
) -> Result<(), Refusal> {
    let ([first, .., last], true) = (&uses.accesses[..], uses.has_bulk) else {
        return Ok(());
    };
    let registers = match survey.timeline.has_call_between(first.time, last.time) {
        true => pressure::registers_across_calls(survey.machine),
        false => 2 * pressure::registers_in_class(survey.machine),
    };
    let reaches_memory = |access: &Access| match survey.operation(access) {
        Some(&Operation::Copy {
            to, from, bytes, ..
        }) => {
            let other = if access.effect == Effect::Read {
                to
            } else {
                from
            };
            !survey
                .bytes(other, 0, bytes)
                .is_some_and(|(slot, bytes)| pins.is_free(slot, bytes))
        }
        _ => false,
    };
    let (mut gain, mut loss) = (0, 0);
    for access in &uses.accesses {
        let weight = survey.weight(access.block);
        match access.manner {
            Manner::Opaque(_) => {}
            Manner::Scalar => gain += weight,
            Manner::Bulk => {
                let calls = split.kept.within(access.bytes).count() as u64;
                let freed = split.touching(access.bytes).len() as u64;
                gain += weight * (CALL_COST + freed * 8 / BYTES_PER_INSTRUCTION);
                loss += weight * calls * CALL_COST;
                if reaches_memory(access) {
                    loss += weight * (freed + freed.saturating_sub(registers));
                }
            }
        }
    }
    (loss <= gain).then_some(()).ok_or(Refusal::Unprofitable)
}

#[derive(Clone, Default)]
struct LiveRange {
    assigned: SmallVec<[Block; 4]>,
    crosses_blocks: bool,
}

/// Finds the joins of each piece whose value passes from one block to another.
fn place_params(
    uses: &SlotUses,
    split: &mut Split,
    joins: &mut Joins,
    live_ranges: &mut Vec<LiveRange>,
) -> Result<(), Refusal> {
    live_ranges.clear();
    live_ranges.resize_with(split.pieces.len(), LiveRange::default);
    for access in &uses.accesses {
        for index in split.touching(access.bytes) {
            let life = &mut live_ranges[index];
            if life.assigned.last() == Some(&access.block) {
                continue;
            }
            let is_read = access.effect == Effect::Read;
            life.crosses_blocks |= is_read || !access.bytes.contains(split.pieces[index].bytes);
            if !is_read {
                life.assigned.push(access.block);
            }
        }
    }
    for (piece, life) in split.pieces.iter_mut().zip(live_ranges) {
        if life.crosses_blocks {
            piece.joins = joins.of(&life.assigned).ok_or(Refusal::Budget)?;
        }
    }
    Ok(())
}
