//! The arithmetic of an iteration: plain operations, and the idioms that a vectorizer looks for.

use super::builder::Builder;
use super::kernel::{Access, Expr, Role, Sign, Stmt};
use super::plan::{Plan, Stream};
use crate::fuzz::dice::float_bits;
use cranelift_codegen::ir::Opcode::{self, *};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};

const WASM_FLOAT_CCS: [FloatCC; 6] = [
    FloatCC::Equal,
    FloatCC::NotEqual,
    FloatCC::LessThan,
    FloatCC::LessThanOrEqual,
    FloatCC::GreaterThan,
    FloatCC::GreaterThanOrEqual,
];

impl Builder {
    /// A value of type `ty` that is at most `depth` idioms deep.
    pub fn value(&mut self, plan: &Plan, ty: Type, depth: u32) -> Expr {
        if depth == 0 || self.dice.percent(8) {
            return self.leaf(plan, ty);
        }
        let depth = depth - 1;
        let value = match self.dice.below(100) {
            0..=6 => {
                let condition = self.condition(plan, depth);
                condition.select(self.value(plan, ty, depth), self.operand(plan, ty, depth))
            }
            7..=26 if plan.style.branches => self.diamond(plan, ty, depth),
            27..=41 if plan.style.mixed_types => {
                let other = self.element_type(plan);
                let value = self.value(plan, self.promoted(plan, other), depth);
                self.cast(plan, value, ty)
            }
            _ if ty.is_float() => self.float_operation(plan, ty, depth),
            42..=71 if plan.style.costly_operations => self.costly_operation(plan, ty, depth),
            _ if self.dice.percent(35) => self.idiom(plan, ty, depth),
            _ => self.integer_operation(plan, ty, depth),
        };
        if !self.dice.percent(15) {
            return value;
        }
        let var = self.define(value);
        self.values.push(var);
        var.into()
    }

    pub fn condition(&mut self, plan: &Plan, depth: u32) -> Expr {
        if depth > 0 && self.dice.percent(15) {
            let opcode = self.dice.pick(&[Band, Bor, Bxor]);
            return self.condition(plan, 0).op(opcode, self.condition(plan, 0));
        }
        let ty = self.element_type(plan);
        let ty = self.promoted(plan, ty);
        let left = self.value(plan, ty, depth.min(1));
        if ty == I32 && self.dice.percent(12) {
            return left.op_imm(Band, self.dice.pick(&[1, 3, 0x80, 0x100, -1]));
        }
        let right = self.operand(plan, ty, 0);
        match ty.is_float() {
            true if self.is_native() => left.fcmp(self.dice.pick(FloatCC::all()), right),
            true => left.fcmp(self.dice.pick(&WASM_FLOAT_CCS), right),
            false => left.icmp(self.dice.pick(IntCC::all()), right),
        }
    }

    /// A constant or a scalar parameter.
    pub fn invariant(&mut self, ty: Type) -> Expr {
        if self.dice.percent(self.constants) {
            return Expr::Const(ty, self.dice.scalar(ty));
        }
        let role = Role::Scalar(self.dice.below(2));
        self.parameter(role, ty).into()
    }

    /// Reads the current element of `stream`, or one near it.
    pub fn read(&mut self, plan: &Plan, stream: &Stream, ty: Type) -> Expr {
        let is_neighbour = plan.style.neighbours && self.dice.percent(50);
        let ahead = if is_neighbour {
            self.dice.between(-2, 3)
        } else {
            0
        };
        let field = self.dice.between(0, stream.group - 1);
        let sign = if self.dice.percent(92) {
            stream.sign
        } else {
            self.sign()
        };
        self.load(plan, self.element(plan, stream, ahead, field), sign, ty)
    }

    pub fn load(&mut self, plan: &Plan, access: Access, sign: Sign, ty: Type) -> Expr {
        let extends = ty.is_int() && access.ty.is_int() && access.ty.bits() <= ty.bits();
        let loaded = if extends {
            ty
        } else {
            self.promoted(plan, access.ty)
        };
        self.cast(plan, Expr::Load(loaded, sign, Box::new(access)), ty)
    }

    /// The minimum or maximum that `opcode` names, or some other binary operation.
    pub fn combine(&mut self, opcode: Opcode, a: Expr, b: Expr) -> Expr {
        let strict = match opcode {
            Smin => IntCC::SignedLessThan,
            Smax => IntCC::SignedGreaterThan,
            Umin => IntCC::UnsignedLessThan,
            Umax => IntCC::UnsignedGreaterThan,
            _ => return a.op(opcode, b),
        };
        if self.is_native() && self.dice.percent(60) {
            return a.op(opcode, b);
        }
        let (a, b) = (self.share(a), self.share(b));
        // LLVM compares with a neighbour of the constant that it selects.
        let compared = match b {
            Expr::Const(ty, bits) => Expr::int(ty, self.dice.around(bits as i64)),
            _ => b.clone(),
        };
        let cc = self.dice.pick(&[strict, strict.swap_args().complement()]);
        match self.dice.below(3) {
            0 => a.clone().icmp(cc, compared).select(a, b),
            1 => compared.icmp(cc.swap_args(), a.clone()).select(a, b),
            _ => a.clone().icmp(cc.complement(), compared).select(b, a),
        }
    }

    /// Keeps the low 8, 16 or 32 bits of an integer, and extends them again.
    pub fn wrap_narrow(&mut self, value: Expr) -> Expr {
        let ty = value.ty();
        let narrow = self.dice.pick(&[I8, I8, I16, I16, I32]);
        if narrow.bits() >= ty.bits() {
            return value;
        }
        let spare = i64::from(ty.bits() - narrow.bits());
        match self.dice.below(5) {
            0 | 1 => value.op_imm(Band, (1 << narrow.bits()) - 1),
            2 => value
                .op_imm(Ishl, spare)
                .op_imm(Sshr, self.dice.around(spare)),
            _ => value.convert(Ireduce, narrow).convert(Sextend, ty),
        }
    }

    fn operand(&mut self, plan: &Plan, ty: Type, depth: u32) -> Expr {
        match self.dice.percent(45) {
            true => self.invariant(ty),
            false => self.value(plan, ty, depth),
        }
    }

    fn leaf(&mut self, plan: &Plan, ty: Type) -> Expr {
        let style = &plan.style;
        let value = match self.dice.below(100) {
            0..=24 if !self.values.is_empty() => self.dice.pick(&self.values).into(),
            25..=54 if !plan.recurrence.is_empty() => self.dice.pick(&plan.recurrence).into(),
            55..=69 if !plan.ramps.is_empty() => self.dice.pick(&plan.ramps).0.into(),
            55..=79 if style.counter_as_data => plan.counter.ahead(self.copy),
            80..=99 if style.invariant_loads => {
                let (index, stored) = (self.dice.below(5), self.element_type(plan));
                let (cell, sign) = (self.cell(Role::Cells, index, stored), self.sign());
                self.load(plan, cell, sign, ty)
            }
            _ if plan.inputs.is_empty() => self.invariant(ty),
            _ if style.table_lookups && self.dice.percent(40) => self.lookup(plan, ty),
            _ => {
                let stream = self.dice.pick(&plan.inputs);
                self.read(plan, &stream, ty)
            }
        };
        self.cast(plan, value, ty)
    }

    fn lookup(&mut self, plan: &Plan, ty: Type) -> Expr {
        let (pointer, stored) = (self.pointer(Role::Table), self.element_type(plan));
        let counter = plan
            .counter
            .ahead(self.copy)
            .resize(pointer.ty, Sign::Unsigned);
        let (index, offset) = match self.dice.below(10) {
            0 | 1 => (counter.op_imm(Band, self.dice.pick(&[1, 3, 7, 31])), 0),
            // A counter may start anywhere, and a native table must not be left.
            2 if !self.is_native() => (
                counter.op_imm(self.dice.pick(&[Ushr, Sshr]), self.dice.between(1, 6)),
                0,
            ),
            3 | 4 if !self.is_native() => {
                let size = Expr::from(self.parameter(Role::Scalar(1), pointer.ty)).op_imm(Band, 31);
                (counter.op(self.dice.pick(&[Udiv, Sdiv]), size.plus(12)), 0)
            }
            5 => (
                self.value(plan, pointer.ty, 1).op_imm(Band, 127).plus(-60),
                60,
            ),
            _ => (
                self.read(plan, &plan.inputs[0], pointer.ty)
                    .op_imm(Band, 255),
                0,
            ),
        };
        let size = i64::from(stored.bytes());
        let access = Access {
            pointer,
            address: index.times(size).op(Iadd, pointer),
            offset: offset * size,
            ty: stored,
        };
        self.load(plan, access, Sign::Unsigned, ty)
    }

    fn diamond(&mut self, plan: &Plan, ty: Type, depth: u32) -> Expr {
        let (condition, var) = (self.condition(plan, depth), self.variable(ty));
        let then = self.block(|b| {
            let value = b.value(plan, ty, depth);
            let value = b.sometimes_costly(plan, value);
            b.set(var, value);
        });
        let mut otherwise = self.block(|b| {
            let value = b.operand(plan, ty, depth);
            b.set(var, value);
        });
        if self.dice.percent(40) {
            self.kernel.body.append(&mut otherwise);
        }
        self.push(Stmt::If(condition, then, otherwise));
        var.into()
    }

    /// In a loop with branches, often a polynomial of `value`, so that an arm is worth skipping.
    pub fn sometimes_costly(&mut self, plan: &Plan, value: Expr) -> Expr {
        if !(plan.style.branches && self.dice.percent(30)) {
            return value;
        }
        let (ty, x) = (value.ty(), self.share(value));
        let [times, plus] = if ty.is_int() {
            [Imul, Iadd]
        } else {
            [Fmul, Fadd]
        };
        let degree = self.dice.between(2, 1 + 8 / plan.style.unroll);
        (0..degree).fold(x.clone(), |sum, _| {
            sum.op(times, x.clone()).op(plus, self.leaf(plan, ty))
        })
    }

    fn shift_amount(&mut self, ty: Type) -> Expr {
        let bits = i64::from(ty.bits());
        match self.dice.below(10) {
            0 | 1 => self.parameter(Role::Scalar(0), ty).into(),
            2 | 3 => Expr::int(
                ty,
                self.dice.pick(&[7, 8, 15, 16, bits - 1, bits, bits + 1]),
            ),
            4 => Expr::int(ty, self.dice.between(0, bits - 1)),
            _ => Expr::int(ty, self.dice.between(1, 8)),
        }
    }

    fn integer_operation(&mut self, plan: &Plan, ty: Type, depth: u32) -> Expr {
        let value = self.value(plan, ty, depth);
        match self.dice.below(20) {
            0..=10 => {
                let opcode = self
                    .dice
                    .pick(&[Iadd, Iadd, Isub, Imul, Imul, Band, Bor, Bxor]);
                let other = self.operand(plan, ty, depth);
                match self.dice.percent(75) {
                    true => value.op(opcode, other),
                    false => other.op(opcode, value),
                }
            }
            11..=15 => value.op(self.dice.pick(&[Ishl, Ushr, Sshr]), self.shift_amount(ty)),
            16 | 17 => self.wrap_narrow(value),
            18 if self.is_native() => value.unary(self.dice.pick(&[Ineg, Bnot])),
            _ => {
                let flag = self.condition(plan, depth).resize(ty, Sign::Unsigned);
                match self.dice.percent(60) {
                    true => value.op(self.dice.pick(&[Iadd, Isub, Imul]), flag),
                    false => Expr::int(ty, 0).op(Isub, flag).op(Band, value),
                }
            }
        }
    }

    fn costly_operation(&mut self, plan: &Plan, ty: Type, depth: u32) -> Expr {
        let value = self.value(plan, ty, depth);
        match self.dice.below(11) {
            0..=4 => {
                let divisor = match self.dice.below(10) {
                    0..=4 if plan.style.trapping_operations => self.leaf(plan, ty),
                    0..=3 => self.invariant(ty),
                    _ => Expr::int(ty, self.dice.pick(&[2, 3, 5, 7, 10, 16, 255, 1000, -1, -3])),
                };
                value.op(self.dice.pick(&[Udiv, Sdiv, Urem, Srem]), divisor)
            }
            5 | 6 => value.op(self.dice.pick(&[Rotl, Rotr]), self.shift_amount(ty)),
            7 => value.op(
                self.dice.pick(&[Ishl, Ushr, Sshr, Rotl]),
                self.leaf(plan, ty),
            ),
            8 if self.is_native() => match self.dice.pick(&[Umulhi, Smulhi, Bswap, Bitrev]) {
                opcode @ (Umulhi | Smulhi) => value.op(opcode, self.operand(plan, ty, 0)),
                _ if ty == I8 => value.unary(Bitrev),
                opcode => value.unary(opcode),
            },
            _ => value.unary(self.dice.pick(&[Popcnt, Popcnt, Clz, Ctz])),
        }
    }

    fn idiom(&mut self, plan: &Plan, ty: Type, depth: u32) -> Expr {
        let a = self.value(plan, ty, depth);
        let b = self.operand(plan, ty, 0);
        match self.dice.below(12) {
            0 | 1 => {
                let opcode = self.dice.pick(&[Smin, Smax, Umin, Umax]);
                self.combine(opcode, a, b)
            }
            2..=5 => {
                let opcode = self.dice.pick(&[Iadd, Iadd, Isub, Isub, Imul]);
                let value = if self.dice.percent(75) {
                    a.op(opcode, b)
                } else {
                    a
                };
                self.clamp(value)
            }
            6 => self.absolute(a),
            7 => self.absolute(a.op(Isub, b)),
            8 => {
                let sum = a.op(Iadd, b).plus(self.dice.around(1));
                sum.op_imm(self.dice.pick(&[Ushr, Sshr]), self.dice.around(1))
            }
            // A fixed-point product, which may be rounded.
            9 => {
                let shift = self.dice.pick(&[7, 8, 14, 15, 15, 16, 16, 31, 32]);
                let half = self.dice.pick(&[0, 1 << (shift - 1)]);
                let product = a.op(Imul, b).plus(self.dice.around(half));
                product.op_imm(self.dice.pick(&[Ushr, Sshr]), shift)
            }
            // Unsigned saturation, found by comparing.
            _ => {
                let (a, b) = (self.share(a), self.share(b));
                if self.dice.percent(50) {
                    let cc = self
                        .dice
                        .pick(&[IntCC::UnsignedGreaterThan, IntCC::SignedGreaterThan]);
                    let floor = Expr::int(ty, self.dice.around(0));
                    return a.clone().icmp(cc, b.clone()).select(a.op(Isub, b), floor);
                }
                let sum = self.share(a.clone().op(Iadd, b));
                let wrapped = sum.clone().icmp(IntCC::UnsignedLessThan, a);
                wrapped.select(Expr::int(ty, self.dice.around(-1)), sum)
            }
        }
    }

    /// Limits an integer to about the range of some narrow type.
    pub fn clamp(&mut self, value: Expr) -> Expr {
        let ty = value.ty();
        let bits = match self.dice.percent(70) {
            true => self.kernel.element.bits().min(32),
            false => self.dice.pick(&[8, 16, 32]),
        };
        let bits = bits.min(ty.bits() / 2).max(8);
        let half = 1i64 << (bits - 1);
        let (low, high) = self.dice.pick(&[(0, 2 * half - 1), (-half, half - 1)]);
        let mut steps = [(Smax, low), (self.dice.pick(&[Smin, Smin, Umin]), high)];
        self.dice.shuffle(&mut steps);
        let steps = &steps[..self.dice.pick(&[1, 2, 2])];
        steps.iter().fold(value, |value, &(opcode, limit)| {
            let limit = Expr::int(ty, self.dice.around(limit));
            self.combine(opcode, value, limit)
        })
    }

    fn absolute(&mut self, value: Expr) -> Expr {
        let ty = value.ty();
        if self.is_native() && self.dice.percent(60) {
            return value.unary(Iabs);
        }
        let value = self.share(value);
        if self.dice.percent(50) {
            let negated = Expr::int(ty, 0).op(Isub, value.clone());
            let is_negative = value
                .clone()
                .icmp_imm(IntCC::SignedLessThan, self.dice.around(0));
            return is_negative.select(negated, value);
        }
        let top = self.dice.around(i64::from(ty.bits()) - 1);
        let sign = self.share(value.clone().op_imm(Sshr, top));
        match self.dice.percent(50) {
            true => value.op(Bxor, sign.clone()).op(Isub, sign),
            false => value.op(Iadd, sign.clone()).op(Bxor, sign),
        }
    }

    fn float_operation(&mut self, plan: &Plan, ty: Type, depth: u32) -> Expr {
        let a = self.value(plan, ty, depth);
        match self.dice.below(20) {
            0..=10 => {
                let opcode = self
                    .dice
                    .pick(&[Fadd, Fadd, Fsub, Fmul, Fmul, Fdiv, Fmin, Fmax]);
                a.op(opcode, self.operand(plan, ty, depth))
            }
            11..=13 => a.unary(self.dice.pick(&[Sqrt, Sqrt, Ceil, Floor, Trunc, Nearest])),
            14 | 15 => self.determined(a).unary(self.dice.pick(&[Fneg, Fabs])),
            16 => {
                let b = self.operand(plan, ty, depth);
                self.determined(a).op(Fcopysign, self.determined(b))
            }
            _ => {
                let b = self.operand(plan, ty, depth);
                let (a, b) = (self.share(a), self.share(b));
                let test = a
                    .clone()
                    .fcmp(self.dice.pick(&WASM_FLOAT_CCS[2..]), b.clone());
                match self.dice.percent(50) {
                    true => test.select(a, b),
                    false => test.select(b, a),
                }
            }
        }
    }

    /// Converts `value` in one of the ways that lead to `ty`.
    pub fn cast(&mut self, plan: &Plan, value: Expr, ty: Type) -> Expr {
        let from = value.ty();
        if from == ty {
            return value;
        }
        if from.bits() == ty.bits() && self.dice.percent(15) {
            return self.determined(value).convert(Bitcast, ty);
        }
        let sign = self.sign();
        let word = |ty: Type| if ty == I64 { I64 } else { I32 };
        match (from, ty) {
            (F32, F64) => value.convert(Fpromote, ty),
            (F64, F32) => value.convert(Fdemote, ty),
            (F32 | F64, _) => self.truncate_float(plan, value, word(ty)).resize(ty, sign),
            (_, F32 | F64) => {
                let opcode = self.dice.pick(&[FcvtFromSint, FcvtFromSint, FcvtFromUint]);
                value.resize(word(from), sign).convert(opcode, ty)
            }
            _ => value.resize(ty, sign),
        }
    }

    fn truncate_float(&mut self, plan: &Plan, value: Expr, ty: Type) -> Expr {
        if plan.style.trapping_operations {
            return value.convert(self.dice.pick(&[FcvtToSint, FcvtToUint]), ty);
        }
        if self.dice.percent(55) {
            let opcode = self
                .dice
                .pick(&[FcvtToSintSat, FcvtToSintSat, FcvtToUintSat]);
            return value.convert(opcode, ty);
        }

        // Clang's way: a trapping conversion behind a test of the range.
        let (from, value) = (value.ty(), self.share(value));
        let power = |exponent: u32| float_bits(from, 2f64.powi(exponent as i32)) as i64;
        let below = self
            .dice
            .weighted(&[(9, FloatCC::LessThan), (1, FloatCC::LessThanOrEqual)]);
        let (in_range, opcode, fallback) = if self.dice.percent(65) {
            let limit = Expr::int(from, self.dice.around(power(ty.bits() - 1)));
            let in_range = value.clone().unary(Fabs).fcmp(below, limit);
            (in_range, FcvtToSint, 1 << (ty.bits() - 1))
        } else {
            let limit = Expr::int(from, self.dice.around(power(ty.bits())));
            let positive = value
                .clone()
                .fcmp(FloatCC::GreaterThanOrEqual, Expr::Const(from, 0));
            (
                value.clone().fcmp(below, limit).op(Band, positive),
                FcvtToUint,
                0,
            )
        };
        let var = self.variable(ty);
        let convert = vec![Stmt::Set(var, value.convert(opcode, ty))];
        let give_up = vec![Stmt::Set(var, Expr::int(ty, fallback))];
        let diamond = match self.dice.percent(50) {
            true => Stmt::If(in_range, convert, give_up),
            false => Stmt::If(in_range.icmp_imm(IntCC::Equal, 0), give_up, convert),
        };
        self.push(diamond);
        var.into()
    }
}
