//! Which slots others know by number, and dropping the unused ones around them.

use super::refusal::Refusal;
use crate::Host;
use cranelift_codegen::entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{
    DebugTag, Function, Inst, InstructionData, StackSlot, StackSlotData, StackSlotKind,
};

/// For each slot that something outside the code can find, what that is.
pub(super) type FixedSlots = SecondaryMap<StackSlot, Option<Refusal>>;

pub(super) fn fixed_slots(func: &Function, host: &dyn Host) -> FixedSlots {
    let mut fixed = FixedSlots::new();
    for (slot, data) in &func.sized_stack_slots {
        if data.key.is_some() {
            fixed[slot] = Some(Refusal::Debug);
        } else if host.slot_is_volatile(func, slot) {
            fixed[slot] = Some(Refusal::Volatile);
        }
    }
    let has_tags = !func.debug_tags.is_empty();
    for inst in insts(func) {
        for entry in func.dfg.user_stack_map_entries(inst).unwrap_or_default() {
            fixed[entry.slot] = Some(Refusal::StackMap);
        }
        for tag in if has_tags {
            func.debug_tags.get(inst)
        } else {
            &[]
        } {
            if let DebugTag::StackSlot(slot) = *tag {
                fixed[slot] = Some(Refusal::Debug);
            }
        }
    }
    fixed
}

pub(super) fn used_slots(func: &Function) -> EntitySet<StackSlot> {
    let mut used = EntitySet::new();
    used.extend(insts(func).filter_map(|inst| func.dfg.insts[inst].stack_slot()));
    used
}

/// Drops the slots that are neither used nor fixed. A fixed slot keeps its number, so empty slots
/// may be left before it.
pub(super) fn compact(func: &mut Function, used: &EntitySet<StackSlot>, fixed: &FixedSlots) {
    let old = std::mem::take(&mut func.sized_stack_slots);
    let mut free = old.keys().filter(|&slot| fixed[slot].is_none());
    let mut numbers = SecondaryMap::with_default(StackSlot::new(0));
    let mut slots = Vec::new();
    for (slot, data) in &old {
        let number = match fixed[slot] {
            Some(_) => slot,
            None if used.contains(slot) => free.next().expect("its own number is free"),
            None => continue,
        };
        let empty = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 0);
        slots.resize(slots.len().max(number.index() + 1), empty);
        slots[number.index()] = data.clone();
        numbers[slot] = number;
    }
    func.sized_stack_slots = PrimaryMap::from_iter(slots);

    let stencil = &mut func.stencil;
    for block in stencil.layout.blocks() {
        for inst in stencil.layout.block_insts(block) {
            if let InstructionData::StackAddr { stack_slot, .. } = &mut stencil.dfg.insts[inst] {
                *stack_slot = numbers[*stack_slot];
            }
        }
    }
}

fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    let blocks = func.layout.blocks();
    blocks.flat_map(|block| func.layout.block_insts(block))
}
