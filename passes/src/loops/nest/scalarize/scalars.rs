//! Builds the scalar instructions that change a lane's width or type, or choose by a mask.

use super::check_access;
use super::lanes::{Lane, Lanes};
use crate::analysis::expr::{Range, Sign, int, mask};
use crate::ir::insts::{self, constant, defined_by, operands};
use crate::loops::Refusal;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{Inst, InstBuilder, Opcode, Type, Value, types};

impl Lanes<'_> {
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let bits = bits & mask(ty.bits());
        *self.constants.entry((ty, bits)).or_insert_with(|| {
            let pos = &mut insts::before(&mut self.func, self.top);
            match ty {
                types::F32 => pos.ins().f32const(Ieee32::with_bits(bits as u32)),
                types::F64 => pos.ins().f64const(Ieee64::with_bits(bits)),
                _ => pos.ins().iconst(ty, bits.cast_signed()),
            }
        })
    }

    pub fn binary(&mut self, at: Inst, opcode: Opcode, [a, b]: [Value; 2]) -> Value {
        let ty = self.func.dfg.value_type(a);
        let inst = self.before(at).ins().Binary(opcode, ty, a, b).0;
        self.func.dfg.first_result(inst)
    }

    pub fn cast(&mut self, at: Inst, lane: Lane, ty: Type) -> Result<Value, Refusal> {
        let scalar = self.get(lane)?;
        Ok(insts::cast(&mut self.before(at), scalar, ty))
    }

    /// The bytes of `scalar` from `offset`, as a `ty`.
    pub fn part(
        &mut self,
        at: Inst,
        scalar: Value,
        offset: u32,
        ty: Type,
    ) -> Result<Value, Refusal> {
        let own = self.func.dfg.value_type(scalar);
        if own == ty {
            return Ok(scalar);
        }
        // Reading the element itself lets it match the loads of the loop's remainder.
        if let Some(load) = defined_by(&self.func, scalar, Opcode::Load)
            && !self.is_new(scalar)
            && self.is_inner(scalar)
            && check_access(self.region, load, self.budget).is_ok()
        {
            return self.load(load, offset, ty);
        }
        let mut bits = insts::cast(&mut self.before(at), scalar, int(own.bits()));
        if offset > 0 {
            let amount = self.constant(types::I32, (8 * offset).into());
            bits = self.binary(at, Opcode::Ushr, [bits, amount]);
        }
        let bits = self.resize(at, bits, int(ty.bits()), Sign::Unsigned);
        Ok(insts::cast(&mut self.before(at), bits, ty))
    }

    /// `lane`, put together from its halves.
    pub fn concatenate(&mut self, at: Inst, lane: Lane) -> Result<Value, Refusal> {
        let (half, whole) = (int(lane.ty.bits() / 2), int(lane.ty.bits()));
        let low = self.get(Lane::of(lane.vector, half, 2 * lane.index()))?;
        let high = self.get(Lane::of(lane.vector, half, 2 * lane.index() + 1))?;
        let mut bits = self.resize(at, low, whole, Sign::Unsigned);
        if constant::bits(&self.func, high) != Some(0) {
            let high = self.resize(at, high, whole, Sign::Unsigned);
            let amount = self.constant(types::I32, half.bits().into());
            let high = self.binary(at, Opcode::Ishl, [high, amount]);
            bits = self.binary(at, Opcode::Bor, [bits, high]);
        }
        Ok(insts::cast(&mut self.before(at), bits, lane.ty))
    }

    pub fn resize(&mut self, at: Inst, value: Value, ty: Type, sign: Sign) -> Value {
        let own = self.func.dfg.value_type(value);
        let (condition, is_zero) = (
            self.condition(value),
            constant::bits(&self.func, value) == Some(0),
        );
        match condition {
            _ if own == ty => value,
            _ if is_zero => self.constant(ty, 0),
            Some(condition) if own.bits() > ty.bits() || sign == Sign::Signed => {
                self.before(at).ins().bmask(ty, condition)
            }
            _ if own.bits() > ty.bits() => self.before(at).ins().ireduce(ty, value),
            _ if sign == Sign::Signed => self.before(at).ins().sextend(ty, value),
            _ => self.before(at).ins().uextend(ty, value),
        }
    }

    /// `wide`, clamped to `ty` as the narrowing `opcode` does.
    pub fn saturate(&mut self, at: Inst, opcode: Opcode, mut wide: Value, ty: Type) -> Value {
        let sign = if opcode == Opcode::Snarrow {
            Sign::Signed
        } else {
            Sign::Unsigned
        };
        let (Range { lo, hi }, own) = (
            Range::of_type(ty.bits(), sign),
            self.func.dfg.value_type(wide),
        );
        let bounds: &[_] = match opcode {
            Opcode::Uunarrow => &[(Opcode::Umin, hi)],
            _ => &[(Opcode::Smax, lo), (Opcode::Smin, hi)],
        };
        for &(opcode, bound) in bounds {
            let bound = self.constant(own, bound as u64);
            wide = self.binary(at, opcode, [wide, bound]);
        }
        self.resize(at, wide, ty, sign)
    }

    /// The comparison of which `mask` is all ones or all zeros.
    fn condition(&self, mask: Value) -> Option<Value> {
        let [condition] = operands(&self.func, mask, Opcode::Bmask)?;
        // Those of the original may test any integer.
        self.is_new(mask).then_some(condition)
    }

    /// Masks are combined as conditions, so that a selection by the result stays one.
    pub fn bitwise(&mut self, at: Inst, opcode: Opcode, pair: [Value; 2]) -> Value {
        let ty = self.func.dfg.value_type(pair[0]);
        let conditions = pair.map(|mask| match constant::signed(&self.func, mask) {
            Some(-1) => Some(self.constant(types::I8, 1)),
            _ => self.condition(mask),
        });
        let [Some(a), Some(b)] = conditions else {
            return self.binary(at, opcode, pair);
        };
        let condition = self.binary(at, opcode, [a, b]);
        self.before(at).ins().bmask(ty, condition)
    }

    /// The bits of `a` where `mask` is set, and else those of `b`.
    pub fn blend(&mut self, at: Inst, mask: Value, [a, b]: [Lane; 2]) -> Result<Value, Refusal> {
        if let Some(condition) = self.condition(mask) {
            let (a, b) = (self.get(a)?, self.get(b)?);
            return Ok(self.before(at).ins().select(condition, a, b));
        }
        let (ty, bits) = (a.ty, int(a.ty.bits()));
        let (a, b) = (self.cast(at, a, bits)?, self.cast(at, b, bits)?);
        let differing = self.binary(at, Opcode::Bxor, [a, b]);
        let flipped = self.binary(at, Opcode::Band, [differing, mask]);
        let blended = self.binary(at, Opcode::Bxor, [b, flipped]);
        Ok(insts::cast(&mut self.before(at), blended, ty))
    }
}
