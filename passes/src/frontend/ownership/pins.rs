//! Instructions that forbid freeing anything earlier, anywhere in their function.

use super::names::Names;
use cranelift_codegen::ir::{Function, Inst, Opcode, Value};

/// How many loads may lead from a parameter to a table of constants.
const MAX_HOPS: usize = 4;

/// Whether `inst` has a stack map. A release may run a collector, and nothing says what its stack
/// map would be somewhere else.
pub(crate) fn is_safepoint(func: &Function, inst: Inst) -> bool {
    func.dfg.user_stack_map_entries(inst).is_some()
}

/// Whether `inst` may read from an object, and Cranelift is free to sink it to its uses.
pub(super) fn may_sink(
    func: &Function,
    names: &Names,
    inst: Inst,
    is_object: impl Fn(Value) -> bool,
) -> bool {
    let floating_base = |load: Inst| {
        let data = &func.dfg.insts[load];
        let floats = data.opcode() == Opcode::Load && data.memflags_data(&func.dfg)?.can_move();
        floats.then(|| names.base(func, func.dfg.inst_args(load)[0]).0)
    };
    let next = |&base: &Value| floating_base(func.dfg.value_def(base).inst()?);
    let Some(base) = floating_base(inst) else {
        return false;
    };
    let bases = std::iter::successors(Some(base), next).take(MAX_HOPS);
    let mut bases = bases.take_while(|&base| !is_object(base));
    !bases.any(|base| names.is_portable(func, base))
}
