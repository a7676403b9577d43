//! Integer and bitwise operations.

use super::Selector;
use super::builder::Builder;
use crate::gpu::isa::{Cond, Op, Operand, Ty};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Inst, InstructionData, Opcode, TrapCode};

/// How an operation sees its operands.
type View = fn(Operand) -> Operand;
const SIGNED: View = Operand::signed;
const UNSIGNED: View = Operand::unsigned;

impl Selector<'_> {
    /// Selects code for an integer operation. None if `inst` is of another kind.
    pub(super) fn integer(&mut self, inst: Inst, dsts: &[Operand], args: &[Operand]) -> Option<()> {
        use Opcode::*;
        let (data, b) = (&self.func.dfg.insts[inst], &mut self.b);
        let opcode = data.opcode();
        if let Some((op, view)) = counterpart(opcode) {
            let args: Vec<_> = args.iter().copied().map(view).collect();
            if matches!(op, Op::Div | Op::Rem) {
                b.check_division(op, args[0], args[1]);
            }
            b.emit(op, view(dsts[0]), &args);
            return Some(());
        }
        match (opcode, dsts, args) {
            (Icmp, _, &[x, y]) => {
                let (cond, view) = condition(data.cond_code()?);
                self.comparison(inst, cond, view(x), view(y));
            }
            (Ineg, &[dst], &[x]) => b.emit(Op::Sub, dst, &[x.like(0), x]),
            (Cls, &[dst], &[x]) => {
                let sign = b.value(Op::Shr, &[x.signed(), x.like(!0)]);
                let flipped = b.value(Op::Xor, &[x, sign]);
                let zeros = b.value(Op::Clz, &[flipped]);
                b.emit(Op::Sub, dst, &[zeros, x.like(1)]);
            }
            (Bitselect, &[dst], &[mask, x, y]) => b.blend(dst, mask, x, y),
            (Isplit, &[low, high], &[x]) => {
                b.emit(Op::Mov, low, &[x.part(0, low.ty())]);
                b.emit(Op::Mov, high, &[x.part(low.ty().bytes(), low.ty())]);
            }
            (Iconcat, &[dst], &[low, high]) => {
                b.emit(Op::Mov, dst.part(0, low.ty()), &[low]);
                b.emit(Op::Mov, dst.part(low.ty().bytes(), low.ty()), &[high]);
            }
            (UaddOverflowTrap, &[dst], &[x, y]) => {
                let InstructionData::IntAddTrap { code, .. } = *data else {
                    return None;
                };
                b.emit(Op::Add, dst, &[x, y]);
                b.trap_if(Cond::LT, dst, x, code);
            }
            (_, &[dst, overflow], &[x, y, ref carry @ ..]) => {
                let (op, view) = checked_counterpart(opcode)?;
                let (dst, x, y) = (view(dst), view(x), view(y));
                match *carry {
                    [carry] => b.checked_with_carry(op, [dst, overflow], [x, y, carry]),
                    _ => b.checked(op, [dst, overflow], [x, y]),
                }
            }
            _ => return None,
        }
        Some(())
    }
}

impl Builder {
    fn check_division(&mut self, op: Op, x: Operand, y: Operand) {
        let may_be = |bits| !matches!(y, Operand::Imm(..)) || y == y.like(bits);
        if may_be(0) {
            self.trap_if(Cond::EQ, y, y.like(0), TrapCode::INTEGER_DIVISION_BY_ZERO);
        }
        if op == Op::Div && y.ty().is_signed() && may_be(!0) {
            let (not_least, not_minus_one) = (
                self.value(Op::Xor, &[x, x.sign_bit()]),
                self.value(Op::Not, &[y]),
            );
            let either = self.value(Op::Or, &[not_least, not_minus_one]);
            self.trap_if(Cond::EQ, either, x.like(0), TrapCode::INTEGER_OVERFLOW);
        }
    }

    /// The bits of `x` where `mask` has ones, and those of `y` elsewhere.
    pub(super) fn blend(&mut self, dst: Operand, mask: Operand, x: Operand, y: Operand) {
        let different = self.value(Op::Xor, &[x.unsigned(), y.unsigned()]);
        let flips = self.value(Op::And, &[different, mask.unsigned()]);
        self.emit(Op::Xor, dst.unsigned(), &[flips, y.unsigned()]);
    }

    fn checked(&mut self, op: Op, [dst, overflow]: [Operand; 2], [x, y]: [Operand; 2]) {
        self.emit(op, dst, &[x, y]);
        let (cond, a, b) = match (op, dst.ty().is_signed()) {
            (Op::Add, false) => (Cond::LT, dst, x),
            (Op::Sub, false) => (Cond::LT, x, y),
            (Op::Mul, signed) => {
                let expected = match signed {
                    true => self.value(Op::Shr, &[dst, x.like(!0)]),
                    false => x.like(0),
                };
                (Cond::NE, self.value(Op::Mulh, &[x, y]), expected)
            }
            _ => {
                // The sign of the sum differs from those of both of its terms.
                let (sum, term) = if op == Op::Add { (dst, x) } else { (x, dst) };
                let first = self.value(Op::Xor, &[sum, term]);
                let second = self.value(Op::Xor, &[sum, y]);
                (Cond::LT, self.value(Op::And, &[first, second]), x.like(0))
            }
        };
        self.emit(Op::Cmp(cond), overflow, &[a, b]);
    }

    fn checked_with_carry(&mut self, op: Op, [dst, overflow]: [Operand; 2], args: [Operand; 3]) {
        let [x, y, carry] = args;
        let [partial, one] = [(); 2].map(|()| self.temporary(dst.ty()));
        let [first, second] = [(); 2].map(|()| self.temporary(Ty::Ub));
        self.emit(Op::Cmp(Cond::NE), one, &[carry, carry.like(0)]);
        self.checked(op, [partial, first], [x, y]);
        self.checked(op, [dst, second], [partial, one]);
        // A second overflow can only undo the first.
        self.emit(Op::Xor, overflow, &[first, second]);
    }
}

fn counterpart(opcode: Opcode) -> Option<(Op, View)> {
    use Opcode::*;
    Some(match opcode {
        Iadd => (Op::Add, UNSIGNED),
        Isub => (Op::Sub, UNSIGNED),
        Imul => (Op::Mul, UNSIGNED),
        Umulhi => (Op::Mulh, UNSIGNED),
        Smulhi => (Op::Mulh, SIGNED),
        Udiv => (Op::Div, UNSIGNED),
        Sdiv => (Op::Div, SIGNED),
        Urem => (Op::Rem, UNSIGNED),
        Srem => (Op::Rem, SIGNED),
        Umin => (Op::Min, UNSIGNED),
        Smin => (Op::Min, SIGNED),
        Umax => (Op::Max, UNSIGNED),
        Smax => (Op::Max, SIGNED),
        Iabs => (Op::Abs, SIGNED),
        Band => (Op::And, UNSIGNED),
        Bor => (Op::Or, UNSIGNED),
        Bxor => (Op::Xor, UNSIGNED),
        Bnot => (Op::Not, UNSIGNED),
        Ishl => (Op::Shl, UNSIGNED),
        Ushr => (Op::Shr, UNSIGNED),
        Sshr => (Op::Shr, SIGNED),
        Rotl => (Op::Rol, UNSIGNED),
        Rotr => (Op::Ror, UNSIGNED),
        Clz => (Op::Clz, UNSIGNED),
        Ctz => (Op::Ctz, UNSIGNED),
        Popcnt => (Op::Popcnt, UNSIGNED),
        Bitrev => (Op::Bitrev, UNSIGNED),
        Bswap => (Op::Bswap, UNSIGNED),
        Uextend | Ireduce => (Op::Mov, UNSIGNED),
        Sextend => (Op::Mov, SIGNED),
        _ => return None,
    })
}

fn checked_counterpart(opcode: Opcode) -> Option<(Op, View)> {
    use Opcode::*;
    Some(match opcode {
        UaddOverflow | UaddOverflowCin => (Op::Add, UNSIGNED),
        SaddOverflow | SaddOverflowCin => (Op::Add, SIGNED),
        UsubOverflow | UsubOverflowBin => (Op::Sub, UNSIGNED),
        SsubOverflow | SsubOverflowBin => (Op::Sub, SIGNED),
        UmulOverflow => (Op::Mul, UNSIGNED),
        SmulOverflow => (Op::Mul, SIGNED),
        _ => return None,
    })
}

fn condition(cc: IntCC) -> (Cond, View) {
    match cc {
        IntCC::Equal => (Cond::EQ, UNSIGNED),
        IntCC::NotEqual => (Cond::NE, UNSIGNED),
        IntCC::SignedLessThan => (Cond::LT, SIGNED),
        IntCC::SignedLessThanOrEqual => (Cond::LE, SIGNED),
        IntCC::SignedGreaterThan => (Cond::GT, SIGNED),
        IntCC::SignedGreaterThanOrEqual => (Cond::GE, SIGNED),
        IntCC::UnsignedLessThan => (Cond::LT, UNSIGNED),
        IntCC::UnsignedLessThanOrEqual => (Cond::LE, UNSIGNED),
        IntCC::UnsignedGreaterThan => (Cond::GT, UNSIGNED),
        IntCC::UnsignedGreaterThanOrEqual => (Cond::GE, UNSIGNED),
    }
}
