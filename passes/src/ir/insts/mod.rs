//! Questions about single instructions, and the small edits that go with them.

pub(crate) mod constant;
mod edit;
pub(crate) mod labels;

pub(crate) use edit::{
    before, blank_old_branches, cast, detached_copy, iconst, move_before, opaque, repeat, sweep,
};

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    ExceptionTableItem, Function, Inst, InstructionData, Opcode, Type, Value, types,
};

/// Every instruction, in the layout's order.
pub(crate) fn all(func: &Function) -> impl Iterator<Item = Inst> {
    let (layout, mut blocks) = (&func.layout, func.layout.blocks());
    let mut next = None;
    std::iter::from_fn(move || {
        let inst = next.or_else(|| blocks.find_map(|block| layout.first_inst(block)))?;
        next = layout.next_inst(inst);
        Some(inst)
    })
}

pub(crate) fn opcode(func: &Function, inst: Inst) -> Opcode {
    func.dfg.insts[inst].opcode()
}

/// Whether it does more than compute and read memory. Whether a read counts is up to the caller.
pub(crate) fn has_effect(opcode: Opcode) -> bool {
    opcode.is_terminator()
        || opcode.is_call()
        || opcode.can_trap()
        || opcode.can_store()
        || opcode.other_side_effects()
}

/// Whether `inst` only computes one value from its operands, so that it may move or be repeated.
pub(crate) fn is_pure(func: &Function, inst: Inst) -> bool {
    let op = opcode(func, inst);
    !(has_effect(op) || op.can_load()) && func.dfg.inst_results(inst).len() == 1
}

pub(crate) fn is_constant(func: &Function, inst: Inst) -> bool {
    is_scalar_constant(func, inst) || opcode(func, inst) == Opcode::Vconst
}

pub(crate) fn is_scalar_constant(func: &Function, inst: Inst) -> bool {
    use Opcode::{F32const, F64const, Iconst};
    matches!(opcode(func, inst), Iconst | F32const | F64const)
}

/// The opcode and the operands of the instruction that defines `value`, if one does.
pub(crate) fn definition(func: &Function, value: Value) -> Option<(Opcode, &[Value])> {
    let inst = func.dfg.value_def(value).inst()?;
    Some((func.dfg.insts[inst].opcode(), func.dfg.inst_args(inst)))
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

/// What a plain load or store of a `value` has in memory, which is narrower if it extends or cuts.
#[inline]
pub(crate) fn memory_type(opcode: Opcode, value: Type) -> Option<Type> {
    use Opcode::*;
    Some(match opcode {
        Load | Store => value,
        Uload8 | Sload8 | Istore8 => types::I8,
        Uload16 | Sload16 | Istore16 => types::I16,
        Uload32 | Sload32 | Istore32 => types::I32,
        Uload8x8 | Sload8x8 => types::I8X8,
        Uload16x4 | Sload16x4 => types::I16X4,
        Uload32x2 | Sload32x2 => types::I32X2,
        _ => return None,
    })
}

/// How many bytes a plain load or store touches.
pub(crate) fn access_size(func: &Function, inst: Inst) -> Option<u32> {
    address_position(func, inst)?;
    Some(memory_type(opcode(func, inst), func.dfg.ctrl_typevar(inst))?.bytes())
}

/// Which operand of a plain load or store is its address.
pub(crate) fn address_position(func: &Function, inst: Inst) -> Option<usize> {
    match func.dfg.insts[inst] {
        InstructionData::Load { .. } => Some(0),
        InstructionData::Store { .. } => Some(1),
        _ => None,
    }
}

/// The operands that a `try_call` keeps in its exception table, apart from those of its edges.
pub(crate) fn exception_contexts(func: &Function, inst: Inst) -> impl Iterator<Item = Value> {
    let table = func.dfg.insts[inst].exception_table();
    let items = table
        .into_iter()
        .flat_map(|table| func.dfg.exception_tables[table].items());
    items.filter_map(|item| match item {
        ExceptionTableItem::Context(context) => Some(context),
        _ => None,
    })
}

/// Visits what `dfg.inst_values` gives. That chain of iterators costs several times as much as the
/// one slice that most instructions have.
pub(crate) fn visit_operands(func: &Function, inst: Inst, visit: impl FnMut(Value)) {
    match opcode(func, inst).is_branch() {
        true => func.dfg.inst_values(inst).for_each(visit),
        false => func.dfg.inst_args(inst).iter().copied().for_each(visit),
    }
}

/// How many times each value is used as an operand.
pub(crate) fn use_counts(func: &Function) -> SecondaryMap<Value, u32> {
    let mut counts = SecondaryMap::new();
    counts.resize(func.dfg.num_values());
    for inst in all(func) {
        visit_operands(func, inst, |value| match func.dfg.value_is_alias(value) {
            true => counts[func.dfg.resolve_aliases(value)] += 1,
            false => counts[value] += 1,
        });
    }
    counts
}
