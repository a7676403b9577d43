//! Loads, stores and atomics.

use super::Selector;
use super::builder::Builder;
use crate::gpu::isa::{Cond, Op, Operand, Ty};
use cranelift_codegen::ir::{AtomicRmwOp, Endianness, Inst, InstructionData, Opcode, TrapCode};

/// The bytes that an instruction accesses.
#[derive(Clone, Copy)]
enum Place {
    Memory(Operand, Option<TrapCode>),
    Atomic(Operand, Option<TrapCode>),
    /// An indirect operand.
    Registers(Operand),
}

impl Selector<'_> {
    /// Selects code for a memory access. None if `inst` is of another kind, or has a narrow
    /// address.
    pub(super) fn memory(&mut self, inst: Inst, dsts: &[Operand], args: &[Operand]) -> Option<()> {
        let data = &self.func.dfg.insts[inst];
        let flags = self.func.dfg.mem_flags[data.memflags()?];
        let (address, value) = match (dsts, args) {
            (&[dst], &[address, ..]) => (address, dst),
            ([], &[value, address]) => (address, value),
            _ => return None,
        };
        if address.ty() != Ty::Uq {
            return None;
        }
        let ty = narrowed(data.opcode()).unwrap_or(value.ty().unsigned());
        let swapped = flags.explicit_endianness() == Some(Endianness::Big) && ty.bytes() > 1;
        let offset = i64::from(data.load_store_offset().unwrap_or(0));
        let code = flags.trap_code();
        let place = match self.register_slots.accessed_by(inst) {
            Some(slot) => Place::Registers(self.slot_element(slot, address, offset, ty, code)),
            None if matches!(data.opcode(), Opcode::AtomicLoad | Opcode::AtomicStore) => {
                Place::Atomic(address, code)
            }
            None => Place::Memory(self.b.displaced(address, offset), code),
        };

        let b = &mut self.b;
        match (data, args) {
            (&InstructionData::AtomicRmw { op, .. }, &[_, x]) if swapped => {
                b.update_big_endian(op, value, [address, x], code);
            }
            (&InstructionData::AtomicRmw { op, .. }, _) => {
                b.emit(Op::Atomic((op, code)), value, args);
            }
            (InstructionData::AtomicCas { .. }, &[_, old, new]) if swapped => {
                let [old, new] = [old, new].map(|x| b.value(Op::Bswap, &[x]));
                let found = b.temporary(ty);
                b.emit(Op::Cas(code), found, &[address, old, new]);
                b.emit(Op::Bswap, value, &[found]);
            }
            (InstructionData::AtomicCas { .. }, _) => b.emit(Op::Cas(code), value, args),
            (_, [_]) => b.load(place, ty, swapped, value),
            _ if swapped => {
                let reversed = b.value(Op::Bswap, &[value.part(0, ty)]);
                b.write(place, reversed);
            }
            _ => b.write(place, value.part(0, ty)),
        }
        Some(())
    }
}

impl Builder {
    pub(super) fn displaced(&mut self, address: Operand, offset: i64) -> Operand {
        match offset {
            0 => address,
            _ => self.value(Op::Add, &[address, Operand::imm(offset as u64, Ty::Q)]),
        }
    }

    fn read(&mut self, place: Place, dst: Operand) {
        match place {
            Place::Memory(address, code) => self.emit(Op::Gather(code), dst, &[address]),
            Place::Atomic(address, code) => self.emit(Op::AtomicLoad(code), dst, &[address]),
            Place::Registers(element) => self.emit(Op::Mov, dst, &[element]),
        }
    }

    fn write(&mut self, place: Place, value: Operand) {
        match place {
            Place::Memory(address, code) => self.effect(Op::Scatter(code), &[address, value]),
            Place::Atomic(address, code) => self.effect(Op::AtomicStore(code), &[address, value]),
            Place::Registers(element) => self.emit(Op::Mov, element, &[value]),
        }
    }

    /// Reads a `ty`, and extends it.
    fn load(&mut self, place: Place, ty: Ty, swapped: bool, dst: Operand) {
        let dst = dst.unsigned();
        if !swapped && ty == dst.ty() {
            return self.read(place, dst);
        }
        let mut value = self.temporary(ty);
        self.read(place, value);
        if swapped {
            value = self.value(Op::Bswap, &[value]);
        }
        match ty == dst.ty() {
            true => self.assign(dst, value),
            false => self.emit(Op::Mov, dst, &[value]),
        }
    }

    /// A big-endian atomic update. The machine's atomics are little-endian, so each lane tries a
    /// `cas` until it wins. At each address, one lane wins in every iteration.
    fn update_big_endian(
        &mut self,
        op: AtomicRmwOp,
        dst: Operand,
        [address, x]: [Operand; 2],
        code: Option<TrapCode>,
    ) {
        let [seen, found] = [(); 2].map(|()| self.temporary(dst.ty()));
        self.emit(Op::AtomicLoad(code), seen, &[address]);
        self.control(Op::Do, None);
        self.emit(Op::Bswap, dst, &[seen]);
        let new = self.updated(op, dst, x);
        let new = self.value(Op::Bswap, &[new.unsigned()]);
        self.emit(Op::Cas(code), found, &[address, seen, new]);
        let won = self.compare(Cond::EQ, found, seen);
        self.assign(seen, found);
        self.control(Op::If, Some(won));
        for op in [Op::Break, Op::Else, Op::EndIf, Op::Loop] {
            self.control(op, None);
        }
    }

    fn updated(&mut self, op: AtomicRmwOp, old: Operand, x: Operand) -> Operand {
        let (unsigned, signed) = ([old, x], [old.signed(), x.signed()]);
        match op {
            AtomicRmwOp::Add => self.value(Op::Add, &unsigned),
            AtomicRmwOp::Sub => self.value(Op::Sub, &unsigned),
            AtomicRmwOp::And => self.value(Op::And, &unsigned),
            AtomicRmwOp::Or => self.value(Op::Or, &unsigned),
            AtomicRmwOp::Xor => self.value(Op::Xor, &unsigned),
            AtomicRmwOp::Umin => self.value(Op::Min, &unsigned),
            AtomicRmwOp::Umax => self.value(Op::Max, &unsigned),
            AtomicRmwOp::Smin => self.value(Op::Min, &signed),
            AtomicRmwOp::Smax => self.value(Op::Max, &signed),
            AtomicRmwOp::Xchg => x,
            AtomicRmwOp::Nand => {
                let both = self.value(Op::And, &unsigned);
                self.value(Op::Not, &[both])
            }
        }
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
