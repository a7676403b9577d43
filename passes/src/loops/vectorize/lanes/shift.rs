//! Shifts. Neither target's instructions for a different amount in each lane can be had from Cranelift.

use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Sign, int};
use crate::loops::kernel::vector::Op;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};

/// The bits of an `f32` below its exponent, and the exponent of 1.
const MANTISSA: u32 = 23;
const BIAS: u32 = 127;

impl Lowering<'_> {
    pub(super) fn shift_by(
        &mut self,
        opcode: Opcode,
        a: Expr,
        amount: Expr,
        width: u32,
    ) -> Option<Lanes> {
        let sign = Sign::of(opcode);
        let lanes = match opcode {
            _ if !self.g.is_invariant(amount) => {
                return self.shift_by_lanes(opcode, a, amount, width);
            }
            Opcode::Ishl => self.low(a, width)?,
            _ => self
                .g
                .fits(a, width, sign)
                .then(|| self.operand(a, width, sign))??,
        };
        // The original wraps its amount at its own width, and a vector shift at the lanes'.
        let (ty, bits) = (self.ints(width), self.g.bits(a));
        let all_sign = self
            .g
            .as_const(amount)
            .is_some_and(|by| by + 1 >= width.into());
        if opcode == Opcode::Sshr && all_sign && matches!(width, 8 | 64) {
            let zero = self.splat_const(0, width)?;
            return self.each(Op::Compare(IntCC::SignedLessThan), ty, &[&lanes, &zero]);
        }
        if width == bits {
            return self.each(Op::Shift(opcode, amount), ty, &[&lanes]);
        }
        let amount = self.g.resize(amount, int(32), Sign::Unsigned);
        let amount = self.g.binary_const(Opcode::Band, amount, bits - 1);
        let capped = self.g.binary_const(Opcode::Umin, amount, width - 1);
        let shifted = self.each(Op::Shift(opcode, capped), ty, &[&lanes])?;
        let within = self.g.compare_const(IntCC::UnsignedLessThan, amount, width);
        match self.g.as_const(within) {
            _ if opcode == Opcode::Sshr => Some(shifted),
            Some(0) => self.splat_const(0, width),
            Some(_) => Some(shifted),
            None => {
                let keep = self.mask(within, width)?;
                self.apply(Opcode::Band, width, &[&shifted, &keep])
            }
        }
    }

    fn shift_by_lanes(
        &mut self,
        opcode: Opcode,
        a: Expr,
        amount: Expr,
        width: u32,
    ) -> Option<Lanes> {
        let bits = self.g.bits(a);
        let amount = self.g.binary_const(Opcode::Band, amount, bits - 1);
        let amount = self.g.resize(amount, self.g.ty(a), Sign::Unsigned);
        let most = self.g.bounds(amount, Sign::Unsigned).hi as u32;
        // A barrel shifter has a stage for each bit of the amount.
        let mut staged = a;
        for stage in (0..6)
            .map(|bit| 1 << bit)
            .take_while(|&stage| stage <= most)
        {
            let bit = self.g.binary_const(Opcode::Band, amount, stage);
            let is_clear = self.g.compare_const(IntCC::Equal, bit, 0);
            let shifted = self.g.binary_const(opcode, staged, stage);
            staged = self.g.select(is_clear, staged, shifted);
        }
        let by_floats = (bits == 32).then(|| self.shift_by_floats(opcode, a, amount, width));
        let options = [by_floats.flatten(), self.low(staged, width)];
        self.cheapest(options)
    }

    /// A shift of words, with a power of two that is made from its exponent.
    fn shift_by_floats(
        &mut self,
        opcode: Opcode,
        a: Expr,
        amount: Expr,
        width: u32,
    ) -> Option<Lanes> {
        let (g, is_x86) = (&mut *self.g, self.code.target.is_x86());
        let bias = g.constant(types::I32, BIAS);
        let exponent = match opcode {
            Opcode::Ishl => g.add(bias, amount),
            _ => g.sub(bias, amount),
        };
        let power = g.binary_const(Opcode::Ishl, exponent, MANTISSA);
        let power = g.unary(Opcode::Bitcast, power, types::F32);
        // Both give 2^31 its own bits.
        let convert = if is_x86 {
            Opcode::X86Cvtt2dq
        } else {
            Opcode::FcvtToUintSat
        };
        let result = if opcode == Opcode::Ishl {
            let factor = g.unary(convert, power, types::I32);
            g.mul(a, factor)
        } else {
            g.fits(a, MANTISSA + 1, Sign::Unsigned).then_some(())?;
            let exact = g.unary(Opcode::FcvtFromSint, a, types::F32);
            let scaled = g.binary(Opcode::Fmul, exact, power);
            g.unary(convert, scaled, types::I32)
        };
        self.low(result, width)
    }
}
