//! Questions about single instructions, and the small edits that go with them.

use crate::effects::has_effect;
use crate::{Heap, Host, constant};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value,
};

/// Every instruction, in the layout's order.
pub(crate) fn all(func: &Function) -> impl Iterator<Item = Inst> {
    let blocks = func.layout.blocks();
    blocks.flat_map(|block| func.layout.block_insts(block))
}

pub(crate) fn opcode(func: &Function, inst: Inst) -> Opcode {
    func.dfg.insts[inst].opcode()
}

/// Whether `inst` only computes one value from its operands, so that it may move or be repeated.
pub(crate) fn is_pure(func: &Function, inst: Inst) -> bool {
    let op = opcode(func, inst);
    !(has_effect(op) || op.can_load()) && func.dfg.inst_results(inst).len() == 1
}

pub(crate) fn is_constant(func: &Function, inst: Inst) -> bool {
    use Opcode::{F32const, F64const, Iconst, Vconst};
    matches!(opcode(func, inst), Iconst | F32const | F64const | Vconst)
}

/// The instruction that defines `value`, if it has this opcode.
pub(crate) fn defined_by(func: &Function, value: Value, op: Opcode) -> Option<Inst> {
    let inst = func.dfg.value_def(value).inst()?;
    (opcode(func, inst) == op).then_some(inst)
}

/// The operands of the instruction that defines `value`, if it has this opcode and that many.
pub(crate) fn operands<const N: usize>(
    func: &Function,
    value: Value,
    op: Opcode,
) -> Option<[Value; N]> {
    let args = <[Value; N]>::try_from(func.dfg.inst_args(defined_by(func, value, op)?)).ok()?;
    Some(args.map(|arg| func.dfg.resolve_aliases(arg)))
}

/// `value` as another one plus a constant, if that is how it is defined.
pub(crate) fn as_sum(func: &Function, value: Value) -> Option<(Value, i64)> {
    if let Some([a, b]) = operands(func, value, Opcode::Isub) {
        return Some((a, constant::signed(func, b)?.wrapping_neg()));
    }
    let [a, b] = operands(func, value, Opcode::Iadd)?;
    let plus = |rest, term| Some((rest, constant::signed(func, term)?));
    plus(a, b).or_else(|| plus(b, a))
}

/// How many bytes a plain load or store touches.
pub(crate) fn access_size(func: &Function, inst: Inst) -> Option<u32> {
    use Opcode::*;
    Some(match opcode(func, inst) {
        Load | Store => func.dfg.ctrl_typevar(inst).bytes(),
        Uload8 | Sload8 | Istore8 => 1,
        Uload16 | Sload16 | Istore16 => 2,
        Uload32 | Sload32 | Istore32 => 4,
        Uload8x8 | Sload8x8 | Uload16x4 | Sload16x4 | Uload32x2 | Sload32x2 => 8,
        _ => return None,
    })
}

/// Which operand of a plain load or store is its address.
pub(crate) fn address_position(func: &Function, inst: Inst) -> Option<usize> {
    match func.dfg.insts[inst] {
        InstructionData::Load { .. } => Some(0),
        InstructionData::Store { .. } => Some(1),
        _ => None,
    }
}

/// How many operands each value is.
pub(crate) fn use_counts(func: &Function) -> SecondaryMap<Value, u32> {
    let mut counts = SecondaryMap::with_capacity(func.dfg.num_values());
    for inst in all(func) {
        for value in func.dfg.inst_values(inst) {
            counts[func.dfg.resolve_aliases(value)] += 1;
        }
    }
    counts
}

/// A cursor that inserts before `inst`, at its source location.
pub(crate) fn before(func: &mut Function, inst: Inst) -> FuncCursor<'_> {
    let srcloc = func.srcloc(inst);
    FuncCursor::new(func).at_inst(inst).with_srcloc(srcloc)
}

/// Repeats the pure `original` before `place`.
pub(crate) fn repeat(func: &mut Function, original: Inst, place: Inst) -> Inst {
    let copy = func.dfg.clone_inst(original);
    func.layout.insert_inst(copy, place);
    let srcloc = func.srcloc(original);
    if !srcloc.is_default() {
        func.set_srcloc(copy, srcloc);
    }
    copy
}

pub(crate) fn move_before(func: &mut Function, inst: Inst, place: Inst) {
    func.layout.remove_inst(inst);
    func.layout.insert_inst(inst, place);
}

/// `constant`, cut to the width of `ty`.
pub(crate) fn iconst(pos: &mut FuncCursor, ty: Type, constant: i64) -> Value {
    let mask = u64::MAX >> (64 - ty.bits());
    pos.ins().iconst(ty, constant & mask.cast_signed())
}

/// `value` in the same register, behind a cast that no lowering rule looks through.
pub(crate) fn opaque(pos: &mut FuncCursor, value: Value) -> Value {
    let ty = pos.func.dfg.value_type(value);
    pos.ins().bitcast(ty, MemFlagsData::new(), value)
}

/// Removes the pure instructions that nothing uses.
pub(crate) fn sweep(func: &mut Function) {
    let mut counts = use_counts(func);
    let is_dead = |func: &Function, counts: &SecondaryMap<Value, u32>, inst| {
        matches!(func.dfg.inst_results(inst), &[value] if counts[value] == 0) && is_pure(func, inst)
    };
    let mut dead = Vec::from_iter(all(func).filter(|&inst| is_dead(func, &counts, inst)));
    while let Some(inst) = dead.pop() {
        func.layout.remove_inst(inst);
        for &arg in func.dfg.inst_args(inst) {
            counts[arg] -= 1;
            let def = func.dfg.value_def(arg).inst();
            dead.extend(def.filter(|&def| is_dead(func, &counts, def)));
        }
    }
}

/// Blanks the branches that the e-graph took out of the layout. They share their arguments with the
/// branches that replaced them, and Cranelift still visits them after we have edited those.
pub(crate) fn blank_old_branches(func: &mut Function) {
    for inst in (0..func.dfg.num_insts()).map(|index| Inst::from_u32(index as u32)) {
        if opcode(func, inst).is_branch() && func.layout.inst_block(inst).is_none() {
            func.dfg.insts[inst] = InstructionData::NullAry {
                opcode: Opcode::Nop,
            };
        }
    }
}

/// The heap that `address` is in, if it is a heap's base plus something, perhaps under a guard.
pub(crate) fn heap_of(func: &Function, host: &dyn Host, address: Value) -> Option<Heap> {
    let guarded = operands(func, address, Opcode::SelectSpectreGuard);
    let address = guarded.map_or(address, |[_, _, address]| address);
    let address = as_sum(func, address).map_or(address, |(rest, _)| rest);
    let terms = operands(func, address, Opcode::Iadd).unwrap_or([address; 2]);
    let mut loads = terms
        .into_iter()
        .filter_map(|term| defined_by(func, term, Opcode::Load));
    loads.find_map(|load| host.heap(func, load))
}
