//! Confirms that a rewritten function cannot leave its sandbox, whatever the passes believed.
//!
//! It shares no analysis with them, and trusts no test that they put before a loop. Every access
//! must be one of these:
//!
//! - an access of the original, with its address computed as before ([`kept`]);
//! - a load of runtime state that the original also loads, of a heap's length, or of the stack's limit;
//! - a heap access in a form that is safe by itself ([`added`]);
//! - an access of a fast copy's own [`scratch`] memory.
//!
//! A loop that polls for fuel or epochs must go on doing so ([`polls`]).
//!
//! A pass that runs after Cranelift's optimizer has a check of its own ([`late`]).

mod added;
mod kept;
pub(crate) mod late;
#[cfg(test)]
mod late_tests;
mod numbers;
mod polls;
mod scratch;
#[cfg(test)]
mod scratch_tests;
#[cfg(test)]
mod tests;

use crate::host::Host;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value};
use std::fmt;

/// What the checker will not accept, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Objection(Inst, Fault);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Altered,
    Reordered,
    NewEffect,
    UnknownAddress,
    Unchecked,
    StaleBase,
    Undefined,
    Unpolled,
    LooseScratch,
    StaleScratch,
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let fault = match self.1 {
            Fault::Altered => "an existing access has a different address",
            Fault::Reordered => "an effect is new, or does not follow the one that it followed",
            Fault::NewEffect => "a new instruction is a call, or no plain load or store",
            Fault::UnknownAddress => "a new access is not at a heap's base plus an index",
            Fault::Unchecked => "a new access has neither guard pages nor a check that covers it",
            Fault::StaleBase => "a call may move the heap after its base was loaded",
            Fault::Unpolled => "a loop that polled has a cycle without a poll",
            Fault::LooseScratch => "an address of scratch memory is not masked to it, or escapes",
            Fault::StaleScratch => "scratch memory is read before it is cleared",
            Fault::Undefined => "the definition of an operand does not dominate its use",
        };
        write!(f, "{}: {fault}", self.0)
    }
}

/// Checks `after`, which a pass made by editing a copy of `before`.
pub(crate) fn check(before: &Function, after: &Function, host: &dyn Host) -> Result<(), Objection> {
    let Some(sandbox) = host.sandbox() else {
        return Ok(());
    };
    let scratch = scratch::accesses(before, after)?;
    let mut kept = kept::Checker::new(before, after);
    let mut added = added::Checker::new(before, after, host, sandbox);
    for inst in after
        .layout
        .blocks()
        .flat_map(|block| after.layout.block_insts(block))
    {
        let opcode = after.dfg.insts[inst].opcode();
        let existed = before.dfg.inst_is_valid(inst) && before.layout.inst_block(inst).is_some();
        let verdict = if !opcode.can_load() && !opcode.can_store() && !opcode.is_call()
            || scratch.contains(inst)
        {
            Ok(())
        } else if !existed {
            added.check(inst)
        } else if kept.is_unchanged(inst) {
            Ok(())
        } else {
            added.check(inst).map_err(|_| Fault::Altered)
        };
        verdict.map_err(|fault| Objection(inst, fault))?;
    }
    polls::unpolled_cycle(before, after, host)
        .map_or(Ok(()), |inst| Err(Objection(inst, Fault::Unpolled)))
}

/// The operand of `inst` that is its address, if it has one.
fn address_of(func: &Function, inst: Inst) -> Option<Value> {
    let position = match func.dfg.insts[inst] {
        InstructionData::Store { .. } | InstructionData::StoreNoOffset { .. } => 1,
        data if data.memflags().is_some() => 0,
        _ => return None,
    };
    Some(func.dfg.inst_args(inst)[position])
}

/// The operands of the instruction that defines `value`, if it has this opcode and that many.
fn operands<const N: usize>(func: &Function, value: Value, opcode: Opcode) -> Option<[Value; N]> {
    let inst = func.dfg.value_def(value).inst()?;
    let args = <[Value; N]>::try_from(func.dfg.inst_args(inst)).ok()?;
    (func.dfg.insts[inst].opcode() == opcode).then(|| args.map(|arg| func.dfg.resolve_aliases(arg)))
}

fn constant(func: &Function, value: Value) -> Option<i64> {
    match func.dfg.insts[func.dfg.value_def(value).inst()?] {
        InstructionData::UnaryImm { imm, .. } => Some(imm.bits()),
        _ => None,
    }
}
