//! The operations of which a single loop's work is made.

use crate::fuzz::dice::float_bits;
use crate::fuzz::generate::loops::kernel::{Expr, Sign};
use crate::fuzz::generate::nests::nest::Function;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use std::fmt;

const fn function(name: &'static str, build: fn(Expr) -> Expr) -> Function {
    Function { name, build }
}

pub const OF_INTEGERS: &[Function] = &[
    function("add", |x| x.plus(77)),
    function("scale", |x| x.times(29)),
    function("hash", |x| x.times(0x45d9_f3b1)),
    function("square", |x| x.clone().op(Imul, x)),
    function("shift", |x| x.op_imm(Ushr, 3)),
    function("halve", |x| x.op_imm(Sshr, 1)),
    function("xorshift", |x| x.clone().op_imm(Ishl, 5).op(Bxor, x)),
    function("rotate", |x| x.op_imm(Rotl, 7)),
    function("mask", |x| x.op_imm(Band, 0x3f7f)),
    function("quotient", |x| x.op_imm(Udiv, 255)),
    function("signed-quotient", |x| x.op_imm(Sdiv, 10)),
    function("remainder", |x| x.op_imm(Urem, 1000)),
    function("reciprocal", |x| {
        let divisor = x.op_imm(Band, 0xff).plus(1);
        Expr::int(divisor.ty(), 65535).op(Udiv, divisor)
    }),
    function("popcount", |x| x.unary(Popcnt)),
    function("abs", |x| {
        let sign = x.clone().op_imm(Sshr, i64::from(x.ty().bits()) - 1);
        x.op(Bxor, sign.clone()).op(Isub, sign)
    }),
    function("cap", |x| {
        let cap = Expr::int(x.ty(), 100);
        let is_less = x.clone().icmp(IntCC::SignedLessThan, cap.clone());
        is_less.select(x, cap)
    }),
    function("fold", |x| {
        let is_odd = x.clone().op_imm(Band, 1).icmp_imm(IntCC::NotEqual, 0);
        is_odd.select(x.clone().op_imm(Bxor, 0x1021), x)
    }),
    function("fixed-point", |x| {
        let (ty, wide) = (x.ty(), x.resize(I64, Sign::Signed));
        wide.times(46341).op_imm(Sshr, 16).resize(ty, Sign::Signed)
    }),
    function("as-float", |x| {
        let (ty, x) = (x.ty(), x.convert(FcvtFromSint, F32));
        with(x, Fmul, 0.7).convert(FcvtToSintSat, ty)
    }),
];

pub const OF_FLOATS: &[Function] = &[
    function("add", |x| with(x, Fadd, 0.3)),
    function("scale", |x| with(x, Fmul, 0.9)),
    function("square", |x| x.clone().op(Fmul, x)),
    function("divide", |x| with(x, Fdiv, 1.7)),
    function("root", |x| x.unary(Fabs).unary(Sqrt)),
    function("abs", |x| x.unary(Fabs)),
    function("negate", |x| x.unary(Fneg)),
    function("floor", |x| with(x, Fmul, 9.0).unary(Floor)),
    function("fmin", |x| with(x, Fmin, 0.5)),
    function("cap", |x| {
        let cap = Expr::Const(x.ty(), float_bits(x.ty(), 0.95));
        let is_less = x.clone().fcmp(FloatCC::LessThan, cap.clone());
        is_less.select(x, cap)
    }),
    function("as-integer", |x| {
        let (ty, x) = (x.ty(), with(x, Fmul, 9.0));
        x.convert(FcvtToSintSat, I32).convert(FcvtFromSint, ty)
    }),
    function("other-precision", |x| match x.ty() {
        F32 => with(x.convert(Fpromote, F64), Fmul, 0.9).convert(Fdemote, F32),
        _ => with(x.convert(Fdemote, F32), Fmul, 0.9).convert(Fpromote, F64),
    }),
];

fn with(x: Expr, opcode: cranelift_codegen::ir::Opcode, constant: f64) -> Expr {
    let ty = x.ty();
    x.op(opcode, Expr::Const(ty, float_bits(ty, constant)))
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}
