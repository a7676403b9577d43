//! Operations on floats, and conversions.

use super::Selector;
use super::builder::Builder;
use crate::gpu::isa::{Cond, Op, Operand, Ty};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{Inst, Opcode, TrapCode};

impl Selector<'_> {
    /// Selects code for a float operation. None if `inst` is of another kind.
    pub(super) fn float(&mut self, inst: Inst, dsts: &[Operand], args: &[Operand]) -> Option<()> {
        use Opcode::*;
        let (data, b) = (&self.func.dfg.insts[inst], &mut self.b);
        let (dst, x) = (*dsts.first()?, *args.first()?);
        let (bits, sign) = (x.unsigned(), x.unsigned().sign_bit());
        match data.opcode() {
            Fcmp => self.comparison(inst, condition(data.fp_cond_code()?), x, args[1]),
            Fneg => b.emit(Op::Xor, dst.unsigned(), &[bits, sign]),
            Fabs => b.emit(
                Op::And,
                dst.unsigned(),
                &[bits, bits.like(x.ty().ones() >> 1)],
            ),
            Fcopysign => b.blend(dst, sign, args[1], x),
            opcode @ (Fmin | Fmax) => {
                b.emit(if opcode == Fmin { Op::Min } else { Op::Max }, dst, args);
                // The machine passes over a NaN, where CLIF gives one.
                let unordered = b.compare(Cond::UN, x, args[1]);
                b.emit_if(unordered, Op::Add, dst, args);
            }
            FcvtFromSint => b.emit(Op::Mov, dst, &[x.signed()]),
            FcvtToSintSat => b.emit(Op::Mov, dst.signed(), args),
            FcvtToSint => b.convert_or_trap(dst.signed(), x),
            FcvtToUint => b.convert_or_trap(dst, x),
            opcode => b.emit(counterpart(opcode)?, dst, args),
        }
        Some(())
    }
}

impl Builder {
    fn convert_or_trap(&mut self, dst: Operand, x: Operand) {
        let constant = |value: f64| match x.ty() {
            Ty::F => x.like((value as f32).to_bits().into()),
            _ => x.like(value.to_bits()),
        };
        let signed = dst.ty().is_signed();
        let beyond = (1u128 << (dst.ty().bits() - u32::from(signed))) as f64;
        let least = if signed { -beyond } else { 0.0 };
        self.trap_if(Cond::UN, x, x, TrapCode::BAD_CONVERSION_TO_INTEGER);
        let whole = self.value(Op::Trunc, &[x]);
        self.trap_if(Cond::LT, whole, constant(least), TrapCode::INTEGER_OVERFLOW);
        self.trap_if(
            Cond::GE,
            whole,
            constant(beyond),
            TrapCode::INTEGER_OVERFLOW,
        );
        self.emit(Op::Mov, dst, &[whole]);
    }
}

fn counterpart(opcode: Opcode) -> Option<Op> {
    use Opcode::*;
    Some(match opcode {
        Fadd => Op::Add,
        Fsub => Op::Sub,
        Fmul => Op::Mul,
        Fdiv => Op::Div,
        Sqrt => Op::Sqrt,
        Fma => Op::Fma,
        Floor => Op::Floor,
        Ceil => Op::Ceil,
        Trunc => Op::Trunc,
        Nearest => Op::Round,
        Fpromote | Fdemote | FcvtFromUint | FcvtToUintSat => Op::Mov,
        _ => return None,
    })
}

fn condition(cc: FloatCC) -> Cond {
    match cc {
        FloatCC::Ordered => !Cond::UN,
        FloatCC::Unordered => Cond::UN,
        FloatCC::Equal => Cond::EQ,
        FloatCC::NotEqual => Cond::NE,
        FloatCC::OrderedNotEqual => Cond::LG,
        FloatCC::UnorderedOrEqual => !Cond::LG,
        FloatCC::LessThan => Cond::LT,
        FloatCC::LessThanOrEqual => Cond::LE,
        FloatCC::GreaterThan => Cond::GT,
        FloatCC::GreaterThanOrEqual => Cond::GE,
        FloatCC::UnorderedOrLessThan => !Cond::GE,
        FloatCC::UnorderedOrLessThanOrEqual => !Cond::GT,
        FloatCC::UnorderedOrGreaterThan => !Cond::LE,
        FloatCC::UnorderedOrGreaterThanOrEqual => !Cond::LT,
    }
}
