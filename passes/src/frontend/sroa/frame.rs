//! Which slots others know by number, and dropping the unused ones around them.

use super::refusal::Refusal;
use super::survey::Survey;
use crate::host::Host;
use cranelift_codegen::entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{
    DebugTag, Function, Inst, InstructionData, StackSlot, StackSlotData, StackSlotKind,
};

/// For each slot that something outside the code can find, what that is.
pub(super) type FixedSlots = SecondaryMap<StackSlot, Option<Refusal>>;

/// Offsets into the slots that are touched, and the sum of any two, then fit an `i32`.
const MAX_BYTES: u32 = (1 << 30) - 1;

pub(super) fn fixed_slots(func: &Function, host: &dyn Host) -> FixedSlots {
    let mut fixed = FixedSlots::new();
    for (slot, data) in &func.sized_stack_slots {
        if data.key.is_some() {
            fixed[slot] = Some(Refusal::Debug);
        } else if host.slot_is_volatile(func, slot) {
            fixed[slot] = Some(Refusal::Volatile);
        } else if data.size > MAX_BYTES {
            fixed[slot] = Some(Refusal::Huge);
        }
    }
    // Not a walk of the layout, which would cost several times as much.
    let insts = (0..func.dfg.num_insts()).map(Inst::new);
    let is_placed = |inst| func.layout.inst_block(inst).is_some();
    for inst in insts.clone() {
        if let Some(entries) = func.dfg.user_stack_map_entries(inst)
            && is_placed(inst)
        {
            for entry in entries {
                fixed[entry.slot] = Some(Refusal::StackMap);
            }
        }
    }
    if !func.debug_tags.is_empty() {
        for tag in insts
            .filter(|&inst| is_placed(inst))
            .flat_map(|inst| func.debug_tags.get(inst))
        {
            if let DebugTag::StackSlot(slot) = *tag {
                fixed[slot] = Some(Refusal::Debug);
            }
        }
    }
    fixed
}

/// The `stack_addr` instructions that are left. None may have been added since `survey`.
pub(super) fn addresses(func: &Function, survey: &Survey) -> Vec<Inst> {
    let all = survey
        .slots
        .values()
        .flat_map(|uses| &uses.addresses)
        .copied();
    all.filter(|&inst| func.layout.inst_block(inst).is_some())
        .collect()
}

pub(super) fn used_slots(func: &Function, addresses: &[Inst]) -> EntitySet<StackSlot> {
    let mut used = EntitySet::new();
    used.extend(
        addresses
            .iter()
            .filter_map(|&inst| func.dfg.insts[inst].stack_slot()),
    );
    used
}

/// Drops the slots that are neither used nor fixed. A fixed slot keeps its number, so empty slots
/// may be left before it. Returns the old number of each slot.
pub(super) fn compact(
    func: &mut Function,
    addresses: &[Inst],
    fixed: &FixedSlots,
) -> Vec<StackSlot> {
    let used = used_slots(func, addresses);
    let old = std::mem::take(&mut func.sized_stack_slots);
    let mut free = old.keys().filter(|&slot| fixed[slot].is_none());
    let mut numbers = SecondaryMap::with_default(StackSlot::new(0));
    let (mut slots, mut origins) = (Vec::new(), Vec::from_iter(old.keys()));
    for (slot, data) in &old {
        let number = match fixed[slot] {
            Some(_) => slot,
            None if used.contains(slot) => free.next().expect("its own number is free"),
            None => continue,
        };
        let empty = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 0);
        slots.resize(slots.len().max(number.index() + 1), empty);
        slots[number.index()] = data.clone();
        (numbers[slot], origins[number.index()]) = (number, slot);
    }
    origins.truncate(slots.len());
    func.sized_stack_slots = PrimaryMap::from_iter(slots);

    for &inst in addresses {
        if let InstructionData::StackAddr { stack_slot, .. } = &mut func.dfg.insts[inst] {
            *stack_slot = numbers[*stack_slot];
        }
    }
    origins
}
