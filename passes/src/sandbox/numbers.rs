//! Numbers the values of a function and of its rewritten copy, so that equal numbers mean equal
//! values.
//!
//! An integer is taken as a natural number, so extending it with zeros changes nothing.

use crate::ir::insts;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::instructions::ValueListPool;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Type, Value};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Before,
    After,
}

pub(super) type Number = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    /// A parameter, or the result of an effect.
    Leaf(Value),
    /// What a load that extends with zeros, or not at all, has read.
    Loaded(Inst),
    Constant(u64),
    /// A number plus a constant, in so many bits.
    Sum(Number, u64, u32),
    /// An instruction with numbers for operands, its controlling type, and the type of its first
    /// operand.
    Operation(InstructionData, Type, Type),
}

pub(super) struct Numbers<'a> {
    funcs: [&'a Function; 2],
    /// The values of the original that stand for others.
    pub stand_ins: FxHashMap<Value, (Side, Value)>,
    /// The new parameters, each with the narrower one of the original whose place it has taken.
    pub widened: FxHashMap<Value, Value>,
    known: [SecondaryMap<Value, Option<Number>>; 2],
    /// Each number's node, and the bits that hold it.
    nodes: Vec<(Node, u32)>,
    numbers: FxHashMap<Node, Number>,
    stack: Vec<(Side, Value)>,
}

impl<'a> Numbers<'a> {
    pub fn new(before: &'a Function, after: &'a Function) -> Self {
        let size = after.dfg.num_values();
        Self {
            funcs: [before, after],
            stand_ins: FxHashMap::default(),
            widened: FxHashMap::default(),
            known: [(); 2].map(|()| SecondaryMap::with_capacity(size)),
            nodes: Vec::with_capacity(size),
            numbers: FxHashMap::with_capacity_and_hasher(size / 2, Default::default()),
            stack: Vec::new(),
        }
    }

    /// None if the value depends on itself.
    pub fn of(&mut self, side: Side, value: Value) -> Option<Number> {
        let limit = self.funcs.iter().map(|func| func.dfg.num_values()).sum();
        self.stack.clear();
        self.stack.push((side, value));
        while let Some(&(side, value)) = self.stack.last() {
            match self.compute(side, value) {
                Ok(number) => {
                    self.known[side as usize][value] = Some(number);
                    self.stack.pop();
                }
                Err(_) if self.stack.len() > limit => return None,
                Err(needed) => self.stack.push(needed),
            }
        }
        self.known[side as usize][value]
    }

    /// The number of `value + offset`, in the type of `value`.
    pub fn address(&mut self, side: Side, value: Value, offset: i32) -> Option<Number> {
        let bits = self.funcs[side as usize].dfg.value_type(value).bits();
        let number = self.of(side, value)?;
        Some(self.sum(number, i64::from(offset).cast_unsigned(), bits))
    }

    /// What a branch on `number` tests, and whether it tests the opposite.
    pub fn truth(&mut self, mut number: Number) -> (Number, bool) {
        let mut negated = false;
        while let (Node::Operation(mut data, ctrl, ty), bits) = self.nodes[number as usize] {
            let flips = match &mut data {
                InstructionData::IntCompare { cond, args, .. }
                    if matches!(cond, IntCC::Equal | IntCC::NotEqual)
                        && self.nodes[args[1].as_u32() as usize].0 == Node::Constant(0) =>
                {
                    negated ^= *cond == IntCC::Equal;
                    number = args[0].as_u32();
                    continue;
                }
                InstructionData::IntCompare { cond, .. } => canonical(cond, |cc| cc as u8),
                InstructionData::FloatCompare { cond, .. } => canonical(cond, |cc| cc as u8),
                _ => break,
            };
            return (
                self.intern(Node::Operation(data, ctrl, ty), bits),
                negated ^ flips,
            );
        }
        (number, negated)
    }

    /// The number of `value`, or another value whose number is needed first.
    fn compute(&mut self, side: Side, value: Value) -> Result<Number, (Side, Value)> {
        let func = self.funcs[side as usize];
        let known = |side: Side, value| self.known[side as usize][value].ok_or((side, value));
        if let Ok(number) = known(side, value) {
            return Ok(number);
        }
        if let Some(&(side, other)) = self.stand_ins.get(&value).filter(|_| side == Side::Before) {
            return known(side, other);
        }
        if func.dfg.value_is_alias(value) {
            return known(side, func.dfg.resolve_aliases(value));
        }
        let ty = func.dfg.value_type(value);
        let Some(inst) = func.dfg.value_def(value).inst() else {
            return match self.widened.get(&value) {
                Some(&narrow) => known(Side::Before, narrow),
                None => Ok(self.intern(Node::Leaf(value), ty.bits())),
            };
        };
        if !insts::is_pure(func, inst) {
            return Ok(match unsigned_size(func, inst) {
                Some(bytes) => self.intern(Node::Loaded(inst), 8 * bytes),
                None => self.intern(Node::Leaf(value), ty.bits()),
            });
        }

        let mut data = func.dfg.insts[inst];
        let mut no_lists = ValueListPool::new();
        let args = data.arguments_mut(&mut no_lists);
        let first_type = args.first().map_or(ty, |&arg| func.dfg.value_type(arg));
        let mut operands = [0; 3];
        for (arg, operand) in args.iter_mut().zip(&mut operands) {
            *operand = known(side, *arg)?;
            *arg = Value::from_u32(*operand);
        }
        let ([a, b, _], bits) = (operands, ty.bits());
        let is_word = ty.is_int() && bits <= 64;
        Ok(match data {
            InstructionData::UnaryImm { imm, .. } => {
                self.constant(imm.bits().cast_unsigned(), bits)
            }
            _ => match (data.opcode(), self.nodes.get(b as usize)) {
                (Opcode::Uextend, _) => a,
                (Opcode::Bitcast, _) if first_type == ty => a,
                (Opcode::Ireduce, _) if self.nodes[a as usize].1 <= bits => a,
                (Opcode::Bor, _) if a == b => a,
                (Opcode::Isub, Some(&(Node::Constant(term), _))) if is_word => {
                    self.sum(a, term.wrapping_neg(), bits)
                }
                (Opcode::Iadd, _) if is_word => self.add(a, b, ty),
                (opcode, _) => {
                    if matches!(
                        opcode,
                        Opcode::Band | Opcode::Bor | Opcode::Bxor | Opcode::Imul
                    ) {
                        data.arguments_mut(&mut no_lists).sort_unstable();
                    }
                    let ctrl = func.dfg.ctrl_typevar(inst);
                    self.intern(Node::Operation(data, ctrl, first_type), bits)
                }
            },
        })
    }

    fn add(&mut self, a: Number, b: Number, ty: Type) -> Number {
        let bits = ty.bits();
        match (self.nodes[a as usize].0, self.nodes[b as usize].0) {
            (_, Node::Constant(term)) => self.sum(a, term, bits),
            (Node::Constant(term), _) => self.sum(b, term, bits),
            _ => {
                let (opcode, args) = (Opcode::Iadd, [a, b].map(Value::from_u32));
                let data = InstructionData::Binary { opcode, args };
                self.intern(Node::Operation(data, ty, ty), bits)
            }
        }
    }

    fn sum(&mut self, number: Number, term: u64, bits: u32) -> Number {
        let (number, term) = match self.nodes[number as usize].0 {
            Node::Constant(other) => return self.constant(other.wrapping_add(term), bits),
            Node::Sum(inner, other, width) if width == bits => (inner, other.wrapping_add(term)),
            _ => (number, term),
        };
        match term << (64 - bits) >> (64 - bits) {
            0 => number,
            term => self.intern(Node::Sum(number, term, bits), bits),
        }
    }

    fn constant(&mut self, value: u64, bits: u32) -> Number {
        let value = value << (64 - bits) >> (64 - bits);
        self.intern(Node::Constant(value), 64 - value.leading_zeros())
    }

    fn intern(&mut self, node: Node, bits: u32) -> Number {
        *self.numbers.entry(node).or_insert_with(|| {
            self.nodes.push((node, bits));
            self.nodes.len() as Number - 1
        })
    }
}

/// Picks the same one of a condition and its opposite, and tells whether that is the opposite.
fn canonical<C: CondCode>(cond: &mut C, rank: fn(C) -> u8) -> bool {
    let flips = rank(cond.complement()) < rank(*cond);
    if flips {
        *cond = cond.complement();
    }
    flips
}

/// The size of a load of an integer that is not extended with its sign.
pub(super) fn unsigned_size(func: &Function, inst: Inst) -> Option<u32> {
    use Opcode::{Load, Uload8, Uload16, Uload32};
    let is_unsigned = matches!(insts::opcode(func, inst), Load | Uload8 | Uload16 | Uload32);
    let is_integer = || func.dfg.value_type(func.dfg.first_result(inst)).is_int();
    (is_unsigned && is_integer()).then(|| insts::access_size(func, inst))?
}
