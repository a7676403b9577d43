//! Floating-point operations and conversions. Each lane does exactly what the scalar code does.

use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Node, Range, Sign};
use crate::loops::cost::vector::zip;
use crate::loops::kernel::vector::{Op, Vector};
use cranelift_codegen::ir::types::{F32, F32X4, F64X2, I8X16, I32X4};
use cranelift_codegen::ir::{Opcode, Type};

impl Lowering<'_> {
    pub(super) fn float(&mut self, e: Expr) -> Option<Lanes> {
        use Opcode::*;
        let (ty, bits) = (self.vector_of(self.g.ty(e)), self.g.bits(e));
        let sign_bit = 1u64 << (bits - 1);
        let opcode = match self.g.node(e) {
            Node::Unary(Bitcast, a) => return self.low(a, bits),
            Node::Unary(FcvtFromSint, a) => return self.integer_to_float(a, bits, Sign::Signed),
            Node::Unary(FcvtFromUint, a) => return self.integer_to_float(a, bits, Sign::Unsigned),
            Node::Unary(Fpromote, a) => {
                let lanes = self.low(a, 32)?;
                return self.by_halves(Op::Apply(FvpromoteLow), F32X4, &lanes);
            }
            Node::Unary(Fdemote, a) => return self.join_halves(Op::Apply(Fvdemote), a),
            // With a constant of our own, x86 need not rebuild the mask each time.
            Node::Unary(Fabs, a) => return self.sign_logic(Band, a, !sign_bit),
            Node::Unary(Fneg, a) => return self.sign_logic(Bxor, a, sign_bit),
            Node::Binary(Fcopysign, a, b) => {
                let magnitude = self.sign_logic(Band, a, !sign_bit)?;
                let sign = self.sign_logic(Band, b, sign_bit)?;
                return self.apply(Bor, bits, &[&magnitude, &sign]);
            }
            Node::Unary(opcode, _) | Node::Binary(opcode, ..) => opcode,
            Node::Fma(..) => Fma,
            _ => return None,
        };
        let operands = self.g.operands(e).into_iter().map(|e| self.low(e, bits));
        let operands = operands.collect::<Option<Vec<_>>>()?;
        self.each(Op::Apply(opcode), ty, &operands.iter().collect::<Vec<_>>())
    }

    /// An operation from the float `a` to an integer of `bits`.
    pub(super) fn float_to_integer(&mut self, opcode: Opcode, a: Expr, bits: u32) -> Option<Lanes> {
        use Opcode::{Bitcast, FcvtToSintSat, FcvtToUintSat, X86Cvtt2dq};
        if opcode == Bitcast {
            return self.low(a, bits);
        }
        if bits != 32 {
            let lanes = (bits == self.g.bits(a)).then(|| self.low(a, bits))??;
            return self.each(Op::Apply(opcode), F64X2, &[&lanes]);
        }
        // All conversions agree on numbers that each can represent. The quotient of a division asks
        // for `x86_cvtt2dq`, because it is always such a number.
        let lowest = if opcode == FcvtToUintSat { 0.0 } else { -2e9 };
        let tame = opcode == X86Cvtt2dq || self.g.float_bounds(a).within(lowest, 2e9);
        let choices = if tame {
            vec![X86Cvtt2dq, FcvtToSintSat]
        } else {
            vec![opcode]
        };
        choices
            .into_iter()
            .find_map(|opcode| self.convert_to_words(opcode, a))
    }

    pub(super) fn convert_to_words(&mut self, opcode: Opcode, a: Expr) -> Option<Lanes> {
        if self.g.ty(a) == F32 {
            let lanes = self.low(a, 32)?;
            return self.each(Op::Apply(opcode), F32X4, &[&lanes]);
        }
        self.join_halves(Op::DoublesToLowInts(opcode), a)
    }

    /// The low byte of LLVM's guarded conversion of an `f32` to `u32`, which is zero out of range.
    /// From 2^31 on, both that and x86's signed conversion are multiples of 256.
    pub(super) fn guarded_byte(&mut self, [condition, a, b]: [Expr; 3]) -> Option<Lanes> {
        let Node::Unary(Opcode::FcvtToUintSat, x) = self.g.node(a) else {
            return None;
        };
        let guarded = (self.g.ty(x), self.g.bits(a), self.g.as_const(b)) == (F32, 32, Some(0))
            && condition == self.g.converts(x, 32, Sign::Unsigned);
        let (lanes, zero) = (guarded.then(|| self.low(x, 32))??, self.splat_const(0, 32)?);
        let natural = self.each(Op::PseudoMax, F32X4, &[&lanes, &zero])?;
        let words = self.each(Op::Apply(Opcode::X86Cvtt2dq), F32X4, &[&natural])?;
        self.truncate(words, 32, 8, Range::of_type(32, Sign::Signed))
    }

    fn integer_to_float(&mut self, a: Expr, bits: u32, sign: Sign) -> Option<Lanes> {
        let bounds = self.g.bounds(a, sign);
        let mut options = Vec::new();
        for lanes in Sign::BOTH
            .into_iter()
            .filter(|&s| bounds.within(Range::of_type(bits, s)))
        {
            let opcode = lanes.pick(Opcode::FcvtFromUint, Opcode::FcvtFromSint);
            let operand = self.operand(a, bits, sign)?;
            options.push(self.each(Op::Apply(opcode), self.ints(bits), &[&operand]));
        }
        if bits == 64 && bounds.within(Range::of_type(32, Sign::Signed)) {
            let words = self.operand(a, 32, sign);
            options
                .push(words.and_then(|words| self.by_halves(Op::LowIntsToDoubles, I32X4, &words)));
        }
        self.cheapest(options)
    }

    fn sign_logic(&mut self, opcode: Opcode, a: Expr, bits: u64) -> Option<Lanes> {
        let width = self.g.bits(a);
        let (lanes, bits) = (self.low(a, width)?, self.splat_const(bits, width)?);
        self.apply(opcode, width, &[&lanes, &bits])
    }

    /// `op`, which reads the low half of a vector, on both halves of each.
    fn by_halves(&mut self, op: Op, ty: Type, lanes: &Lanes) -> Option<Lanes> {
        let highs = self.each(Op::Shuffle(zip(8, 8)), I8X16, &[lanes, lanes])?;
        let halves = lanes
            .iter()
            .copied()
            .zip(highs)
            .flat_map(<[Vector; 2]>::from);
        halves.map(|half| self.code.push(op, ty, &[half])).collect()
    }

    /// `op`, which writes the low half of a vector, on the doubles `a`.
    fn join_halves(&mut self, op: Op, a: Expr) -> Option<Lanes> {
        let doubles = self.low(a, 64)?;
        let halves = self.each(op, F64X2, &[&doubles])?;
        self.in_pairs(Op::Shuffle(zip(8, 0)), I8X16, &halves)
    }
}
