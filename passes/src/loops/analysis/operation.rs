//! Translates single CLIF instructions, and values from before the loop, into expressions.

use super::precheck::is_plain;
use crate::analysis::expr::{Expr, Graph, Memo, Node, Range, Sign, int};
use crate::budget::Budget;
use crate::ir::insts::is_scalar_constant;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Type, Value, types};
use rustc_hash::FxHashMap;

/// How far back the definitions of a value from before the loop are followed.
const OUTER_DEPTH: u32 = 6;

/// The kinds of instruction that the loop analyses tell apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Pure,
    /// An instruction that is pure, unless its operands make it trap.
    Partial,
    /// A load, with the type in memory and its extension if the access is narrow.
    Load(Option<(Type, Sign)>),
    Store(Option<Type>),
    Control,
    Unknown,
}

pub(crate) fn classify(opcode: Opcode) -> Class {
    use Opcode::*;
    use Sign::{Signed, Unsigned};
    use types::{I8, I16, I32};
    match opcode {
        Iconst | F32const | F64const | StackAddr | SymbolValue | Iadd | Isub | Ineg | Iabs
        | Imul | Smin | Smax | Umin | Umax | Band | Bor | Bxor | Bnot | Rotl | Rotr | Ishl
        | Ushr | Sshr | Clz | Ctz | Popcnt | Bswap | Icmp | Select | SelectSpectreGuard | Bmask
        | Ireduce | Uextend | Sextend | Bitcast | Fcmp | Fadd | Fsub | Fmul | Fdiv | Sqrt | Fma
        | Fneg | Fabs | Fcopysign | Fmin | Fmax | Ceil | Floor | Trunc | Nearest | Fpromote
        | Fdemote | FcvtToUintSat | FcvtToSintSat | FcvtFromUint | FcvtFromSint => Class::Pure,
        Udiv | Sdiv | Urem | Srem | FcvtToUint | FcvtToSint => Class::Partial,
        Load => Class::Load(None),
        Uload8 => Class::Load(Some((I8, Unsigned))),
        Sload8 => Class::Load(Some((I8, Signed))),
        Uload16 => Class::Load(Some((I16, Unsigned))),
        Sload16 => Class::Load(Some((I16, Signed))),
        Uload32 => Class::Load(Some((I32, Unsigned))),
        Sload32 => Class::Load(Some((I32, Signed))),
        Store => Class::Store(None),
        Istore8 => Class::Store(Some(I8)),
        Istore16 => Class::Store(Some(I16)),
        Istore32 => Class::Store(Some(I32)),
        Jump | Brif | BrTable | Trapz | Trapnz | Nop => Class::Control,
        _ => Class::Unknown,
    }
}

/// The expression graph of one loop, with the expressions for values from before the loop.
#[derive(Clone)]
pub(crate) struct Translator {
    pub graph: Graph,
    /// Invariants that are taken to be constants. The caller tests them.
    pub guesses: Memo,
    outer: FxHashMap<Value, Expr>,
    nullary: FxHashMap<InstructionData, Inst>,
}

impl Translator {
    pub fn new(budget: Budget) -> Self {
        Self {
            graph: Graph::new(budget),
            guesses: Memo::default(),
            outer: FxHashMap::default(),
            nullary: FxHashMap::default(),
        }
    }

    /// As [`Graph::instruction`], and equal instructions with no operands give one expression.
    pub fn apply(&mut self, func: &Function, mut inst: Inst, args: &[Expr]) -> Expr {
        if args.is_empty() && !is_scalar_constant(func, inst) {
            inst = *self.nullary.entry(func.dfg.insts[inst]).or_insert(inst);
        }
        self.graph.instruction(func, inst, args)
    }

    /// A condition under which a partial instruction does not trap.
    pub fn domain(&mut self, func: &Function, inst: Inst, args: &[Expr]) -> Expr {
        let g = &mut self.graph;
        let bits = func.dfg.ctrl_typevar(inst).bits();
        match (func.dfg.insts[inst].opcode(), args) {
            (Opcode::Sdiv, &[a, b]) => {
                let not_lowest = g.compare_const(IntCC::NotEqual, a, 1u64 << (bits - 1));
                let not_negation = g.compare_const(IntCC::NotEqual, b, -1);
                let (fits, divisor) = (g.or(not_lowest, not_negation), g.truth(b));
                g.and(fits, divisor)
            }
            (_, &[_, divisor]) => g.truth(divisor),
            (Opcode::FcvtToSint, _) => g.converts(args[0], bits, Sign::Signed),
            _ => g.converts(args[0], bits, Sign::Unsigned),
        }
    }

    /// A value from before the loop. Its definition may relate it to others, or bound it.
    pub fn outer(&mut self, func: &Function, value: Value) -> Expr {
        let e = self.outer_within(func, value, OUTER_DEPTH);
        self.guessed(e)
    }

    /// The invariant `e`, if the guesses are right.
    pub fn guessed(&mut self, e: Expr) -> Expr {
        match self.guesses.is_empty() {
            true => e,
            false => self.graph.substitute(e, &mut self.guesses),
        }
    }

    fn outer_within(&mut self, func: &Function, value: Value, depth: u32) -> Expr {
        if let Some(&known) = self.outer.get(&value) {
            return known;
        }
        let ty = func.dfg.value_type(value);
        let def = func.dfg.value_def(value).inst();
        let e = match def.map(|inst| (inst, classify(func.dfg.insts[inst].opcode()))) {
            Some((inst, Class::Pure)) if is_followed(func, inst, depth) => {
                let args = func.dfg.inst_args(inst).iter();
                let args: Vec<_> = args
                    .map(|&a| self.outer_within(func, a, depth - 1))
                    .collect();
                let e = self.apply(func, inst, &args);
                if self.graph.as_const(e).is_none() {
                    self.graph.set_holder(e, value);
                }
                e
            }
            Some((_, Class::Load(Some((narrow, sign))))) => {
                let range = Range::of_type(narrow.bits(), sign);
                self.graph.opaque(value, ty, range)
            }
            _ => self.graph.leaf(Node::Value(value), ty),
        };
        self.outer.insert(value, e);
        e
    }
}

fn is_followed(func: &Function, inst: Inst, depth: u32) -> bool {
    let mut types = func
        .dfg
        .inst_args(inst)
        .iter()
        .map(|&a| func.dfg.value_type(a));
    let spectre_guard = func.dfg.insts[inst].opcode() == Opcode::SelectSpectreGuard;
    !spectre_guard && types.all(|ty| depth > 0 && ty.is_int() && is_plain(ty))
}

impl Graph {
    /// The result of a pure or partial instruction, where it has one.
    pub fn instruction(&mut self, func: &Function, inst: Inst, args: &[Expr]) -> Expr {
        let (g, data) = (self, func.dfg.insts[inst]);
        let ty = func.dfg.value_type(func.dfg.first_result(inst));
        match (data, args) {
            (InstructionData::UnaryImm { imm, .. }, _) => g.constant(ty, imm.bits()),
            (InstructionData::UnaryIeee32 { imm, .. }, _) => g.constant(ty, imm.bits()),
            (InstructionData::UnaryIeee64 { imm, .. }, _) => g.constant(ty, imm.bits()),
            (InstructionData::IntCompare { cond, .. }, &[a, b]) => g.compare(cond, a, b),
            (InstructionData::FloatCompare { cond, .. }, &[a, b]) => g.float_compare(cond, a, b),
            (_, &[a]) => match data.opcode() {
                Opcode::FcvtToUint => g.unary(Opcode::FcvtToUintSat, a, ty),
                Opcode::FcvtToSint => g.unary(Opcode::FcvtToSintSat, a, ty),
                Opcode::Bmask => {
                    let set = g.truth(a);
                    let bit = g.resize(set, ty, Sign::Unsigned);
                    g.neg(bit)
                }
                opcode => g.unary(opcode, a, ty),
            },
            (_, &[a, b]) => g.binary(data.opcode(), a, b),
            (_, &[a, b, c]) if data.opcode() == Opcode::Fma => g.fma(a, b, c),
            (_, &[condition, a, b]) => {
                let condition = g.truth(condition);
                g.select(condition, a, b)
            }
            _ => g.leaf(Node::Nullary(inst), ty),
        }
    }

    /// The test with which LLVM guards the conversion of `x` to an integer of `bits`.
    pub fn converts(&mut self, x: Expr, bits: u32, sign: Sign) -> Expr {
        let top = self.float(self.ty(x), 2f64.powi(sign.pick(bits, bits - 1) as i32));
        if sign == Sign::Signed {
            let magnitude = self.unary(Opcode::Fabs, x, self.ty(x));
            return self.float_compare(FloatCC::LessThan, magnitude, top);
        }
        let zero = self.float(self.ty(x), 0.0);
        let below = self.float_compare(FloatCC::LessThan, x, top);
        let above = self.float_compare(FloatCC::LessThanOrEqual, zero, x);
        self.and(below, above)
    }

    pub fn float(&mut self, ty: Type, value: f64) -> Expr {
        match ty {
            types::F32 => self.constant(ty, (value as f32).to_bits()),
            _ => self.constant(ty, value.to_bits()),
        }
    }

    /// The bits of `e`, as an integer.
    pub fn as_integer(&mut self, e: Expr) -> Expr {
        self.unary(Opcode::Bitcast, e, int(self.bits(e)))
    }
}
