//! The integer that an `iconst` gives a value.

use cranelift_codegen::ir::{Function, InstructionData, Value};

/// The immediate as CLIF holds it: that of a narrow type is extended with zeros.
pub(crate) fn bits(func: &Function, value: Value) -> Option<i64> {
    match func.dfg.insts[func.dfg.value_def(value).inst()?] {
        InstructionData::UnaryImm { imm, .. } => Some(imm.bits()),
        _ => None,
    }
}

/// The immediate, extended with its sign.
pub(crate) fn signed(func: &Function, value: Value) -> Option<i64> {
    let bits = bits(func, value)?;
    let spare = 64 - func.dfg.value_type(value).bits();
    Some(bits << spare >> spare)
}
