//! The addresses of slots, in scratch and in registers.

use super::Selector;
use super::builder::Scope;
use crate::gpu::CompileError;
use crate::gpu::isa::{Cond, MAX_SCRATCH_BYTES, Op, Operand, Ty};
use crate::gpu::slots::RegisterSlots;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, StackSlot, TrapCode};

/// The address that every lane has for every slot in registers, so that it may be uniform. It is
/// far from zero, so that a pointer just before the slot compares as one in memory would.
const NOTIONAL_ADDRESS: i64 = 1 << 32;

/// An offset beyond any register file.
const NO_REGISTER: u64 = 0xffff;

/// The offset in a lane's scratch of each slot that is there, and the size of all.
pub(super) fn lay_out(
    func: &Function,
    in_registers: &RegisterSlots,
) -> Result<(SecondaryMap<StackSlot, u32>, u32), CompileError> {
    let (mut offsets, mut end) = (SecondaryMap::new(), 0u64);
    let slots = func.sized_stack_slots.iter();
    for (slot, data) in slots.filter(|&(slot, _)| in_registers.start(slot).is_none()) {
        // Cranelift's own back ends align every slot to a word.
        let alignment = 1 << data.align_shift.clamp(3, 32);
        let start = end.next_multiple_of(alignment);
        end = start + u64::from(data.size);
        if end.max(alignment) > MAX_SCRATCH_BYTES.into() {
            return Err(CompileError::TooLarge(format!(
                "the slots of {} need more than {MAX_SCRATCH_BYTES} bytes for each lane",
                func.name
            )));
        }
        offsets[slot] = start as u32;
    }
    Ok((offsets, end as u32))
}

impl Selector<'_> {
    /// Computes where in the register file each lane's part of each slot starts.
    pub(super) fn locate_register_slots(&mut self) {
        for (slot, data) in &self.func.sized_stack_slots {
            if let Some(start) = self.register_slots.start(slot) {
                let (b, size) = (&mut self.b, u64::from(data.size));
                let lane = b.temporary(Ty::Uw);
                b.emit(Op::Lane, lane, &[]);
                let skipped = b.value(Op::Mul, &[lane, lane.like(size)]);
                let own = b.value(Op::Add, &[skipped, lane.like(start.into())]);
                self.slot_starts[slot] = Some(own);
            }
        }
    }

    /// Selects code for a slot's address. None if `inst` is of another kind, or gives a narrow
    /// address.
    pub(super) fn slot_address(&mut self, inst: Inst, dsts: &[Operand]) -> Option<()> {
        let InstructionData::StackAddr {
            stack_slot, offset, ..
        } = self.func.dfg.insts[inst]
        else {
            return None;
        };
        let (b, offset) = (&mut self.b, i64::from(offset));
        let dst = Some(dsts[0]).filter(|dst| dst.ty() == Ty::Uq)?;
        let address = if self.register_slots.start(stack_slot).is_some() {
            dst.like((NOTIONAL_ADDRESS + offset) as u64)
        } else {
            let offset = i64::from(self.scratch_slots[stack_slot]) + offset;
            let (start, ahead) = (b.temporary(Ty::Uq), offset.max(0) as u64);
            b.emit(Op::Slot, start, &[Operand::imm(ahead, Ty::Ud)]);
            b.displaced(start, offset.min(0))
        };
        b.assign(dst, address);
        Some(())
    }

    /// The `ty` at `address + offset` in `slot`, which is in registers. A lane that would leave the
    /// slot traps or fails the dispatch, so that it never touches the bytes of another.
    pub(super) fn slot_element(
        &mut self,
        slot: StackSlot,
        address: Operand,
        offset: i64,
        ty: Ty,
        code: Option<TrapCode>,
    ) -> Operand {
        let b = &mut self.b;
        b.scope = Scope::for_uniform(address.region().is_some() && address.is_scalar());
        let position = b.displaced(address, offset - NOTIONAL_ADDRESS);
        b.scope = Scope::Lanes;
        let places = (self.func.sized_stack_slots[slot].size + 1).saturating_sub(ty.bytes());
        let outside = b.compare(Cond::GE, position, position.like(places.into()));
        let start = self.slot_starts[slot].expect("the slot is in registers");
        let byte = b.value(Op::Add, &[start, position.part(0, Ty::Uw)]);
        match code {
            Some(code) => b.control(Op::Trap(code), Some(outside)),
            None => b.emit_if(outside, Op::Mov, byte, &[byte.like(NO_REGISTER)]),
        }
        Operand::Indirect(byte.region().expect("it is a variable"), ty)
    }
}
