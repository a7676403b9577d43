//! Turns invariant expressions and the formulas of statements into scalar CLIF.

use super::{Expr, Graph, Node, Space, sign_extend};
use crate::ir::insts;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{
    InstBuilder, InstBuilderBase, MemFlagsData, Opcode, Type, Value, types,
};
use rustc_hash::FxHashMap;

/// Emits the loads of an [`Emitter`], which does not know what makes one safe.
pub(crate) trait Leaves {
    fn load(
        &self,
        emitter: &mut Emitter,
        pos: &mut FuncCursor,
        place: (Space, Expr),
        ty: Type,
    ) -> Value;
}

/// Emits each expression once. Each place that it emits at must dominate the next: clone it where
/// paths part.
#[derive(Clone)]
pub(crate) struct Emitter<'a> {
    pub graph: &'a Graph,
    leaves: &'a dyn Leaves,
    values: FxHashMap<Expr, Value>,
    /// The value of each [`Node::Operand`].
    pub operands: Vec<Value>,
}

impl<'a> Emitter<'a> {
    pub fn new(graph: &'a Graph, leaves: &'a dyn Leaves) -> Self {
        Self {
            graph,
            leaves,
            values: FxHashMap::default(),
            operands: Vec::new(),
        }
    }

    /// Supplies a [`Node::Later`].
    pub fn bind(&mut self, e: Expr, value: Value) {
        self.values.insert(e, value);
    }

    pub fn value(&mut self, pos: &mut FuncCursor, e: Expr) -> Value {
        if let Some(&value) = self.values.get(&e).or(self.graph.held_by.get(&e)) {
            return value;
        }
        let value = self.compute(pos, e);
        self.values.insert(e, value);
        value
    }

    fn compute(&mut self, pos: &mut FuncCursor, e: Expr) -> Value {
        let (node, ty) = (self.graph.node(e), self.graph.ty(e));
        if let Node::Load(space, address) = node {
            return self.leaves.load(self, pos, (space, address), ty);
        }
        if let Some(Node::Compare(cc, a, b)) = self.graph.as_negation(e).map(|e| self.graph.node(e))
        {
            let (a, b) = (self.value(pos, a), self.value(pos, b));
            return pos.ins().icmp(cc.complement(), a, b);
        }
        let mut args = Vec::new();
        for operand in self.graph.operands(e) {
            args.push(self.value(pos, operand));
        }
        match (node, &args[..]) {
            (Node::Const(bits), _) => constant(pos, ty, bits),
            (Node::Value(value), _) => value,
            (Node::Operand(number), _) => self.operands[number as usize],
            (Node::Nullary(inst), _) => {
                let data = pos.func.dfg.insts[inst];
                let (inst, dfg) = pos.ins().build(data, ty);
                dfg.first_result(inst)
            }
            (Node::Sum(id), _) => sum(pos, ty, &self.graph.sums[id], &args),
            (Node::Unary(Opcode::Bitcast, _), &[a]) => {
                pos.ins().bitcast(ty, MemFlagsData::new(), a)
            }
            (Node::Unary(opcode, _), &[a]) => {
                let (inst, dfg) = pos.ins().Unary(opcode, ty, a);
                dfg.first_result(inst)
            }
            (Node::Binary(opcode, ..), &[a, b]) => binary(pos, opcode, a, b),
            (Node::Compare(cc, ..), &[a, b]) => pos.ins().icmp(cc, a, b),
            (Node::FloatCompare(cc, ..), &[a, b]) => pos.ins().fcmp(cc, a, b),
            (Node::Select(..), &[condition, a, b]) => pos.ins().select(condition, a, b),
            (Node::Fma(..), &[a, b, c]) => pos.ins().fma(a, b, c),
            _ => unreachable!("{e} has no value outside the loop"),
        }
    }
}

/// The integer or float with these bits.
pub(crate) fn constant(pos: &mut FuncCursor, ty: Type, bits: u64) -> Value {
    match ty {
        types::F32 => pos.ins().f32const(Ieee32::with_bits(bits as u32)),
        types::F64 => pos.ins().f64const(Ieee64::with_bits(bits)),
        _ => insts::iconst(pos, ty, bits.cast_signed()),
    }
}

fn sum(pos: &mut FuncCursor, ty: Type, linear: &super::Linear, atoms: &[Value]) -> Value {
    let factors = linear.terms.iter().map(|t| sign_extend(t.1, ty.bits()));
    let mut terms: Vec<_> = factors.zip(atoms.iter().copied()).collect();
    terms.sort_by_key(|&(factor, _)| factor < 0);
    let mut total = None;
    for (factor, mut term) in terms {
        if factor.unsigned_abs() != 1 {
            let by = constant(pos, ty, factor.unsigned_abs());
            term = pos.ins().imul(term, by);
        }
        total = Some(match (total, factor < 0) {
            (None, false) => term,
            (None, true) => pos.ins().ineg(term),
            (Some(total), false) => pos.ins().iadd(total, term),
            (Some(total), true) => pos.ins().isub(total, term),
        });
    }
    match total {
        Some(total) if linear.constant == 0 => total,
        _ => {
            let offset = constant(pos, ty, linear.constant);
            total.map_or(offset, |total| pos.ins().iadd(total, offset))
        }
    }
}

fn binary(pos: &mut FuncCursor, opcode: Opcode, a: Value, mut b: Value) -> Value {
    let ty = pos.func.dfg.value_type(a);
    match opcode {
        Opcode::UsubSat => {
            let larger = pos.ins().umax(a, b);
            return pos.ins().isub(larger, b);
        }
        // The original may never have reached this division, so it must not trap.
        Opcode::Udiv | Opcode::Urem | Opcode::Sdiv | Opcode::Srem => {
            let [zero, one, minus_one, lowest] =
                [0, 1, u64::MAX, 1 << (ty.bits() - 1)].map(|bits| constant(pos, ty, bits));
            let mut traps = pos.ins().icmp(IntCC::Equal, b, zero);
            if opcode == Opcode::Sdiv {
                let negates = pos.ins().icmp(IntCC::Equal, b, minus_one);
                let is_lowest = pos.ins().icmp(IntCC::Equal, a, lowest);
                let overflows = pos.ins().band(negates, is_lowest);
                traps = pos.ins().bor(traps, overflows);
            }
            b = pos.ins().select(traps, one, b);
        }
        _ => {}
    }
    let (inst, dfg) = pos.ins().Binary(opcode, ty, a, b);
    dfg.first_result(inst)
}
