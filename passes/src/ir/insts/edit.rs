//! Small edits of single instructions.

use super::{all, is_pure, opcode, use_counts};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Endianness, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value,
};

/// A cursor that inserts before `inst`, at its source location.
pub(crate) fn before(func: &mut Function, inst: Inst) -> FuncCursor<'_> {
    let srcloc = func.srcloc(inst);
    FuncCursor::new(func).at_inst(inst).with_srcloc(srcloc)
}

/// Repeats the pure `original` before `place`.
pub(crate) fn repeat(func: &mut Function, original: Inst, place: Inst) -> Inst {
    let copy = detached_copy(func, original);
    func.layout.insert_inst(copy, place);
    copy
}

/// A copy of `original` with its source location, which is not yet in the layout.
pub(crate) fn detached_copy(func: &mut Function, original: Inst) -> Inst {
    let copy = func.dfg.clone_inst(original);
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

/// The same bits as another type.
pub(crate) fn cast(pos: &mut FuncCursor, value: Value, ty: Type) -> Value {
    if pos.func.dfg.value_type(value) == ty {
        return value;
    }
    let flags = MemFlagsData::new().with_endianness(Endianness::Little);
    pos.ins().bitcast(ty, flags, value)
}

/// `value` in the same register, behind a cast that no lowering rule looks through.
pub(crate) fn opaque(pos: &mut FuncCursor, value: Value) -> Value {
    let ty = pos.func.dfg.value_type(value);
    pos.ins().bitcast(ty, MemFlagsData::new(), value)
}

/// Removes the pure instructions that nothing uses. Returns the [`use_counts`] that are left.
pub(crate) fn sweep(func: &mut Function) -> SecondaryMap<Value, u32> {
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
    counts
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
