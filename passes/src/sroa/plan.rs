//! Decides which slots to promote, and in which pieces.

use super::fields;
use super::operation::Operation;
use super::pieces::{self, Ranges, Split};
use super::refusal::Refusal;
use super::survey::{Access, Bytes, Effect, Manner, SlotUses, Survey};
use crate::flow::Flow;
use crate::ssa::Joins;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, StackSlot};
use smallvec::SmallVec;

/// About how many values stay in registers across a call, and how many do elsewhere.
const REGISTERS_ACROSS_CALLS: u64 = 4;
const REGISTERS: u64 = 24;

/// In instructions: a call of `memcpy`, and the bytes that it moves with each further one.
const CALL_COST: u64 = 12;
const BYTES_PER_INSTRUCTION: u64 = 16;

#[derive(Default)]
pub(super) struct Plan {
    pub slots: SecondaryMap<StackSlot, Option<Split>>,
    /// Why a slot, or the rest of one, stays.
    pub refusals: SecondaryMap<StackSlot, Option<Refusal>>,
}

impl Plan {
    /// A `piece_limit` of zero is none.
    pub fn of(func: &Function, flow: &Flow, survey: &Survey, piece_limit: usize) -> Self {
        let mut plan = Self::default();
        let mut pinned = SecondaryMap::<StackSlot, Option<Ranges>>::new();
        let mut candidates = Vec::new();
        for (slot, uses) in survey.slots.iter() {
            plan.refusals[slot] = uses.refusal.or_else(|| reason_for_memory(uses));
            if uses.accesses.is_empty() {
                // An address that leads to no access is dead code, and goes with the rest.
                let is_idle = plan.refusals[slot].is_none() && !uses.addresses.is_empty();
                plan.slots[slot] = is_idle.then(Split::default);
            } else if uses.refusal.is_none() {
                let ranges = pieces::pinned(uses);
                if frees_an_access(uses, &ranges) {
                    pinned[slot] = Some(ranges);
                    candidates.push(slot);
                }
            }
        }
        if candidates.is_empty() {
            return plan;
        }

        let is_free = |slot, bytes| {
            pinned[slot]
                .as_ref()
                .is_some_and(|p: &Ranges| !p.overlaps(bytes))
        };
        let fields = fields::gather(func, survey, &candidates, &is_free);
        let mut joins = Joins::new(flow, survey.budget());
        let mut budget = survey.budget();
        for (slot, pinned) in pinned.iter() {
            let (uses, Some(pinned)) = (&survey.slots[slot], pinned) else {
                continue;
            };
            let mut split = pieces::split(uses, pinned, &fields[slot]);
            if !frees_an_access(uses, &split.kept) {
                plan.refusals[slot].get_or_insert(Refusal::Bulk);
                continue;
            }
            let verdict = check_size(uses, &split, piece_limit, &mut budget)
                .and_then(|()| check_profit(func, survey, uses, &split, &is_free))
                .and_then(|()| place_params(uses, &mut split, &mut joins));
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

fn reason_for_memory(uses: &SlotUses) -> Option<Refusal> {
    let first = uses.accesses.iter().find_map(|access| match access.manner {
        Manner::Opaque(reason) => Some(reason),
        _ => None,
    });
    first.or(uses.lent_as.map(Refusal::Lent))
}

fn frees_an_access(uses: &SlotUses, kept: &Ranges) -> bool {
    uses.accesses.iter().any(|access| match access.manner {
        Manner::Opaque(_) => false,
        _ => access.bytes.len() == 0 || !kept.contains(access.bytes),
    })
}

/// A copy is rewritten piece by piece, so many copies of many pieces must be paid for.
fn check_size(
    uses: &SlotUses,
    split: &Split,
    limit: usize,
    budget: &mut usize,
) -> Result<(), Refusal> {
    let pieces = split.pieces.len();
    if limit != 0 && pieces > limit {
        return Err(Refusal::TooManyPieces { pieces, limit });
    }
    let copies = uses.accesses.iter().filter(|a| a.manner == Manner::Bulk);
    for access in copies {
        let work = split.touching(access.bytes).len() + split.kept.within(access.bytes).count();
        *budget = budget.saturating_sub(work);
        if *budget == 0 {
            return Err(Refusal::Budget);
        }
    }
    Ok(())
}

/// A load or store never costs less than a spilled value does. But a copy from or to memory
/// becomes a move for each piece, and a spill too for each that finds no register.
fn check_profit(
    func: &Function,
    survey: &Survey,
    uses: &SlotUses,
    split: &Split,
    is_free: &dyn Fn(StackSlot, Bytes) -> bool,
) -> Result<(), Refusal> {
    let [first, .., last] = &uses.accesses[..] else {
        return Ok(());
    };
    let registers = match survey.timeline.has_call_between(first.time, last.time) {
        true => REGISTERS_ACROSS_CALLS,
        false => REGISTERS,
    };
    let reaches_memory = |access: &Access| match Operation::of(func, access.inst) {
        Some(Operation::Copy {
            to, from, bytes, ..
        }) => {
            let other = if access.effect == Effect::Read {
                to
            } else {
                from
            };
            !survey
                .bytes(other, 0, bytes)
                .is_some_and(|(slot, bytes)| is_free(slot, bytes))
        }
        _ => false,
    };
    let (mut gain, mut loss) = (0, 0);
    for access in &uses.accesses {
        let weight = survey.weight(access);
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

/// Finds the joins of each piece whose value passes from one block to another.
fn place_params(uses: &SlotUses, split: &mut Split, joins: &mut Joins) -> Result<(), Refusal> {
    #[derive(Clone, Default)]
    struct Life {
        assigned: SmallVec<[Block; 4]>,
        crosses_blocks: bool,
    }
    let mut lives: SmallVec<[Life; 8]> = smallvec::smallvec![Life::default(); split.pieces.len()];
    for access in &uses.accesses {
        for index in split.touching(access.bytes) {
            let life = &mut lives[index];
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
    for (piece, life) in split.pieces.iter_mut().zip(lives) {
        if life.crosses_blocks {
            piece.joins = joins.of(&life.assigned).ok_or(Refusal::Budget)?;
        }
    }
    Ok(())
}
