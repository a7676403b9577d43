//! Checks that scratch memory confines its accesses, and shows a guest nothing of the host's.
//!
//! - Its address goes only into `address + (index & mask)`, and that sum only into the address of a
//!   plain load or store that ends inside the slot.
//! - A loop that writes all of the slot has run before each load. That loop is entered if some value
//!   is true, by a branch that dominates the load, and so does a later test of the same value.

use super::{Fault, Objection, constant, operands};
use crate::ir::flow::{Edge, Flow};
use crate::ir::insts;
use crate::ir::stack::{MAX_SCRATCH, scratch_key};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, StackSlot, Value};

/// An access of scratch memory, at `(index & mask) + offset`.
struct Access {
    slot: StackSlot,
    index: Value,
    mask: i64,
    offset: i64,
    size: i64,
}

/// The accesses of `func` to scratch memory, if all are safe. `before` is the function that a pass
/// made it from.
pub(super) fn accesses(before: &Function, func: &Function) -> Result<EntitySet<Inst>, Objection> {
    let is_scratch = |slot: StackSlot| {
        let (data, old) = (
            &func.sized_stack_slots[slot],
            before.sized_stack_slots.get(slot),
        );
        data.key == scratch_key() && data.size <= MAX_SCRATCH && old.is_none_or(|old| old == data)
    };
    let mut found = EntitySet::new();
    if !func.sized_stack_slots.keys().any(is_scratch) {
        return Ok(found);
    }
    let slot_of = |value| start_of(func, value).filter(|&slot| is_scratch(slot));
    let is_address = |value| {
        let first = operands(func, value, Opcode::Iadd).map_or(value, |[start, _]| start);
        slot_of(first).is_some()
    };
    let mut loads = Vec::new();
    for inst in insts::all(func) {
        let mut addresses = 0;
        insts::visit_operands(func, inst, |value| {
            addresses += u32::from(is_address(value))
        });
        let access = access(func, inst).filter(|access| is_scratch(access.slot));
        let is_sum = |&result: &Value| {
            operands(func, result, Opcode::Iadd).is_some_and(|[start, _]| slot_of(start).is_some())
        };
        let may_use_one = access.is_some() || func.dfg.inst_results(inst).iter().any(is_sum);
        let is_stray = func.dfg.insts[inst].stack_slot().is_some_and(is_scratch)
            && slot_of(func.dfg.first_result(inst)).is_none();
        if is_stray || addresses > u32::from(may_use_one) {
            return Err(Objection(inst, Fault::LooseScratch));
        }
        if let Some(access) = access {
            found.insert(inst);
            loads.extend(
                insts::opcode(func, inst)
                    .can_load()
                    .then_some((inst, access.slot)),
            );
        }
    }

    let flow = Flow::of(func);
    let clearings = func.layout.blocks();
    let clearings = Vec::from_iter(clearings.filter_map(|block| clearing(func, &flow, block)));
    let is_cleared = |&(load, slot): &(Inst, StackSlot)| {
        let mut own = clearings.iter().filter(|own| own.0 == slot);
        own.any(|&(_, branch)| follows(func, &flow, branch, load))
    };
    match loads.into_iter().find(|load| !is_cleared(load)) {
        Some((load, _)) => Err(Objection(load, Fault::StaleScratch)),
        None => Ok(found),
    }
}

/// The slot whose first byte `value` points to.
fn start_of(func: &Function, value: Value) -> Option<StackSlot> {
    match func.dfg.insts[func.dfg.value_def(value).inst()?] {
        InstructionData::StackAddr {
            stack_slot, offset, ..
        } if i32::from(offset) == 0 => Some(stack_slot),
        _ => None,
    }
}

/// `inst`, if it is a load or a store that a mask keeps inside a slot.
fn access(func: &Function, inst: Inst) -> Option<Access> {
    let address = func.dfg.inst_args(inst)[insts::address_position(func, inst)?];
    let [start, masked] = operands(func, address, Opcode::Iadd)?;
    let [index, mask] = operands(func, masked, Opcode::Band)?;
    let access = Access {
        slot: start_of(func, start)?,
        index,
        mask: u32::try_from(constant(func, mask)?).ok()?.into(),
        offset: u32::try_from(func.dfg.insts[inst].load_store_offset()?)
            .ok()?
            .into(),
        size: insts::access_size(func, inst)?.into(),
    };
    let bytes = func.sized_stack_slots[access.slot].size;
    (access.mask + access.offset + access.size <= bytes.into()).then_some(access)
}

/// The slot that `block` clears if it is such a loop, and the branch that leads into it when true.
fn clearing(func: &Function, flow: &Flow, block: Block) -> Option<(StackSlot, Inst)> {
    let (&[index], &[a, b]) = (func.dfg.block_params(block), flow.incoming(block)) else {
        return None;
    };
    let (entry, back) = if a.source == block { (b, a) } else { (a, b) };
    let argument = |edge: Edge| {
        Some(
            func.dfg
                .resolve_aliases(edge.args(func).next()?.as_value()?),
        )
    };
    let is_true_edge =
        |edge: Edge| edge.index == 0 && insts::opcode(func, edge.inst) == Opcode::Brif;
    (back.source == block && is_true_edge(back)).then_some(())?;
    let (next, more) = (argument(back)?, func.dfg.inst_args(back.inst)[0]);
    let ([previous, step], [tested, end]) = (
        operands(func, next, Opcode::Iadd)?,
        operands(func, more, Opcode::Icmp)?,
    );
    let (step, end) = (constant(func, step)?, constant(func, end)?);
    let condition = func.dfg.insts[func.dfg.value_def(more).inst()?].cond_code();

    let mut stores = (func.layout.block_insts(block))
        .filter(|&inst| insts::opcode(func, inst).can_store())
        .map(|inst| access(func, inst))
        .peekable();
    let slot = stores.peek()?.as_ref()?.slot;
    let written = stores.try_fold(0, |written, store| {
        let store = store.filter(|own| (own.slot, own.index) == (slot, index))?;
        (store.mask == end - step && store.offset == written).then_some(written + store.size)
    })?;
    let &[guard] = flow.incoming(entry.source) else {
        return None;
    };
    let is_whole = (previous, tested, condition) == (index, next, Some(IntCC::NotEqual))
        && constant(func, argument(entry)?) == Some(0)
        && (written, end) == (step, func.sized_stack_slots[slot].size.into())
        && [step, end].iter().all(|bytes| bytes.count_ones() == 1)
        && insts::opcode(func, entry.inst) == Opcode::Jump
        && is_true_edge(guard);
    is_whole.then_some((slot, guard.inst))
}

/// Whether `load` runs only after `branch` has found its condition true.
fn follows(func: &Function, flow: &Flow, branch: Inst, load: Inst) -> bool {
    let condition = |inst| func.dfg.resolve_aliases(func.dfg.inst_args(inst)[0]);
    let mut dominators =
        std::iter::successors(func.layout.inst_block(load), |&b| flow.domtree.idom(b));
    dominators.any(|block| match *flow.incoming(block) {
        [Edge { inst, index: 0, .. }] if insts::opcode(func, inst) == Opcode::Brif => {
            inst != branch
                && condition(inst) == condition(branch)
                && flow.domtree.dominates(branch, inst, &func.layout)
        }
        _ => false,
    })
}
