//! A quick legality check that refuses most loops before the full analysis.

use super::PollSite;
use super::operation::{self, Class};
use crate::host::Host;
use crate::ir::flow::Loop;
use crate::loops::Refusal;
use cranelift_codegen::ir::{Block, Function, Inst, Type, types};

const MAX_BLOCKS: usize = 64;
const MAX_INSTS: usize = 1200;

pub(crate) fn precheck(func: &Function, host: &dyn Host, lp: &Loop) -> Result<(), Refusal> {
    precheck_frequency(func, host, lp.blocks())?;
    if lp.blocks().len() > MAX_BLOCKS {
        return Err(Refusal::TooLarge("blocks"));
    }
    if lp.insts(func).nth(MAX_INSTS).is_some() {
        return Err(Refusal::TooLarge("instructions"));
    }
    let polls = PollSite::all_in(func, host, lp);
    let slow: Vec<_> = polls.iter().flat_map(|poll| poll.slow_path(func)).collect();
    let insts = || {
        let blocks = lp.blocks().iter().filter(|block| !slow.contains(block));
        blocks.flat_map(|&block| func.layout.block_insts(block))
    };
    if insts().any(|inst| func.dfg.insts[inst].opcode().is_call()) {
        return Err(Refusal::Call);
    }
    insts().try_for_each(|inst| precheck_inst(func, inst))
}

/// Whether `blocks`, which are entered at the first, may run often enough to be worth a fast copy.
pub(crate) fn precheck_frequency(
    func: &Function,
    host: &dyn Host,
    blocks: &[Block],
) -> Result<(), Refusal> {
    match host.profile() {
        _ if func.layout.is_cold(blocks[0]) => Err(Refusal::Cold),
        Some(profile) if profile.are_rare(blocks) => Err(Refusal::Rare),
        _ => Ok(()),
    }
}

/// Whether the loop analyses know `inst` and its types.
pub(crate) fn precheck_inst(func: &Function, inst: Inst) -> Result<(), Refusal> {
    let opcode = func.dfg.insts[inst].opcode();
    if opcode.is_call() {
        return Err(Refusal::Call);
    }
    if operation::classify(opcode) == Class::Unknown {
        return Err(Refusal::Instruction(opcode));
    }
    let values = func
        .dfg
        .inst_args(inst)
        .iter()
        .chain(func.dfg.inst_results(inst));
    let mut types = values.map(|&value| func.dfg.value_type(value));
    types
        .find(|&ty| !is_plain(ty))
        .map_or(Ok(()), |ty| Err(Refusal::Type(ty)))
}

/// Whether expressions can have this type.
pub(crate) fn is_plain(ty: Type) -> bool {
    use types::{F32, F64, I8, I16, I32, I64};
    matches!(ty, I8 | I16 | I32 | I64 | F32 | F64)
}
