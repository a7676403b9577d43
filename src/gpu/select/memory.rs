//! Loads, stores, atomics and slots.

use super::Selector;
use super::builder::Builder;
use crate::gpu::CompileError;
use crate::gpu::isa::{MAX_SCRATCH_BYTES, Op, Operand, Ty};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Endianness, Function, Inst, InstructionData, Opcode, StackSlot};

/// The offset of each slot in a lane's scratch, and the size of all.
pub(super) fn lay_out_slots(
    func: &Function,
) -> Result<(SecondaryMap<StackSlot, u32>, u32), CompileError> {
    let (mut offsets, mut end) = (SecondaryMap::new(), 0u64);
    for (slot, data) in &func.sized_stack_slots {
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
    /// None if `inst` is of another kind, has a narrow address, or is a big-endian atomic update.
    pub(super) fn memory(&mut self, inst: Inst, dsts: &[Operand], args: &[Operand]) -> Option<()> {
        let (dfg, b) = (&self.func.dfg, &mut self.b);
        let data = &dfg.insts[inst];
        let offset = i64::from(data.load_store_offset().unwrap_or(0));
        if let InstructionData::StackAddr {
            stack_slot, offset, ..
        } = *data
        {
            let dst = Some(dsts[0]).filter(|dst| dst.ty() == Ty::Uq)?;
            let offset = i64::from(self.slots[stack_slot]) + i64::from(offset);
            let start = b.temporary(Ty::Uq);
            b.emit(
                Op::Slot,
                start,
                &[Operand::imm(offset.max(0) as u64, Ty::Ud)],
            );
            let address = b.displaced(start, offset.min(0))?;
            b.assign(dst, address);
            return Some(());
        }
        let flags = dfg.mem_flags[data.memflags()?];
        let code = flags.trap_code();
        let swapped = flags.explicit_endianness() == Some(Endianness::Big);
        match (data, dsts, args) {
            (&InstructionData::AtomicRmw { op, .. }, &[dst], &[address, x]) if !swapped => {
                let address = b.displaced(address, 0)?;
                b.emit(Op::Atomic((op, code)), dst, &[address, x]);
            }
            (InstructionData::AtomicCas { .. }, &[dst], &[address, old, new]) if !swapped => {
                let address = b.displaced(address, 0)?;
                b.emit(Op::Cas(code), dst, &[address, old, new]);
            }
            (_, &[dst], &[address]) if !swapped && narrowed(data.opcode()).is_none() => {
                let address = b.displaced(address, offset)?;
                b.emit(Op::Gather(code), dst, &[address]);
            }
            (_, &[dst], &[address]) => {
                let address = b.displaced(address, offset)?;
                let mut value = b.temporary(narrowed(data.opcode()).unwrap_or(dst.ty().unsigned()));
                b.emit(Op::Gather(code), value, &[address]);
                if swapped {
                    value = b.value(Op::Bswap, &[value]);
                }
                match value.ty().bytes() == dst.ty().bytes() {
                    true => b.assign(dst, value),
                    false => b.emit(Op::Mov, dst, &[value]),
                }
            }
            (_, [], &[value, address]) => {
                let address = b.displaced(address, offset)?;
                let mut value = value.part(0, narrowed(data.opcode()).unwrap_or(value.ty()));
                if swapped {
                    value = b.value(Op::Bswap, &[value.unsigned()]);
                }
                b.effect(Op::Scatter(code), &[address, value]);
            }
            _ => return None,
        }
        Some(())
    }
}

impl Builder {
    fn displaced(&mut self, address: Operand, offset: i64) -> Option<Operand> {
        (address.ty() == Ty::Uq).then(|| match offset {
            0 => address,
            _ => self.value(Op::Add, &[address, Operand::imm(offset as u64, Ty::D)]),
        })
    }
}

/// The type in memory, if it is not that of the value.
fn narrowed(opcode: Opcode) -> Option<Ty> {
    Some(match opcode {
        Opcode::Uload8 | Opcode::Istore8 => Ty::Ub,
        Opcode::Uload16 | Opcode::Istore16 => Ty::Uw,
        Opcode::Uload32 | Opcode::Istore32 => Ty::Ud,
        Opcode::Sload8 => Ty::B,
        Opcode::Sload16 => Ty::W,
        Opcode::Sload32 => Ty::D,
        _ => return None,
    })
}
