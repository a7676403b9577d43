//! What an instruction does besides giving results.

use cranelift_codegen::ir::Opcode;

/// Whether it does more than compute and read memory. Whether a read counts is up to the caller.
pub(crate) fn has_effect(opcode: Opcode) -> bool {
    opcode.is_terminator()
        || opcode.is_call()
        || opcode.can_trap()
        || opcode.can_store()
        || opcode.other_side_effects()
}
