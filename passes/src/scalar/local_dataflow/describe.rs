//! Describes CLIF to the chains: memory by its bytes, and values by their bytes and lanes.

use super::places::{MemoryEffect, Places};
use crate::analysis::chains::{Chains, Divergence, Effects, Region, Var};
use crate::host::Host;
use crate::ir::insts;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};
use rustc_hash::FxHashMap;
use std::fmt::Write;

/// What is asked of the chains of memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Question {
    /// What a load finds. A load counts as a write too, since it tells what its bytes hold.
    Contents,
    /// Who may see a store. A possible trap is a barrier then.
    Observers,
}

/// Describes an instruction's effect on memory. Its access is its first use or definition.
pub(super) fn memory(effects: &mut Effects, step: MemoryEffect, question: Question) {
    let observers = question == Question::Observers;
    match step {
        MemoryEffect::Access(access) => {
            if !access.is_store {
                effects.read(access.bytes);
            }
            if access.is_store || !observers {
                effects.write(access.bytes);
            }
            if observers && (access.may_trap || access.sees_others) {
                effects.barrier();
            }
        }
        MemoryEffect::Trap if observers => effects.barrier(),
        MemoryEffect::Barrier => effects.barrier(),
        MemoryEffect::Trap | MemoryEffect::Nothing => {}
    }
}

/// The variables of one block's values.
///
/// An `insertlane` that is the only user of another one writes a lane of the same variable.
pub(super) struct Values {
    shared: FxHashMap<Value, Var>,
    /// The variables of vectors that are not used after the block.
    ending: Vec<Var>,
}

impl Values {
    pub fn of(func: &Function, block: Block, counts: &SecondaryMap<Value, u32>) -> Self {
        let (mut shared, mut unseen) = (FxHashMap::default(), FxHashMap::default());
        let mut latest = std::collections::BTreeMap::new();
        for inst in func.layout.block_insts(block) {
            for arg in func.dfg.inst_args(inst) {
                unseen.entry(*arg).and_modify(|uses| *uses -= 1);
            }
            if insts::opcode(func, inst) == Opcode::Insertlane {
                let (old, new) = (func.dfg.inst_args(inst)[0], func.dfg.first_result(inst));
                let inherited = shared.get(&old).copied().filter(|_| counts[old] == 1);
                let var = inherited.unwrap_or(Var(new.as_u32()));
                shared.insert(new, var);
                unseen.insert(new, counts[new]);
                latest.insert(var, new);
            }
        }
        let ending = latest.into_iter().filter(|(_, value)| unseen[value] == 0);
        Self {
            shared,
            ending: ending.map(|(var, _)| var).collect(),
        }
    }

    /// Describes what `inst` does to values. The lane that an `insertlane` writes is its last
    /// definition.
    pub fn describe(&self, effects: &mut Effects, func: &Function, inst: Inst) {
        let var = |value: Value| *self.shared.get(&value).unwrap_or(&Var(value.as_u32()));
        let bytes = |value| func.dfg.value_type(value).bytes();
        let whole = |value| Region::contiguous(var(value), 0, bytes(value));
        let lane = |vector, lane: u8| {
            let size = func.dfg.value_type(vector).lane_type().bytes();
            Region::contiguous(var(vector), u32::from(lane) * size, size)
        };
        let results = func.dfg.inst_results(inst);
        match func.dfg.insts[inst] {
            InstructionData::TernaryImm8 {
                opcode: Opcode::Insertlane,
                args: [old, scalar],
                imm,
            } => {
                if var(old) != var(results[0]) {
                    effects.read(whole(old));
                    effects.write(whole(results[0]));
                }
                effects.read(whole(scalar));
                effects.write(lane(results[0], imm));
                return;
            }
            InstructionData::BinaryImm8 {
                opcode: Opcode::Extractlane,
                arg,
                imm,
            } => drop(effects.read(lane(arg, imm))),
            InstructionData::Unary {
                opcode: Opcode::Ireduce,
                arg,
            } => drop(effects.read(Region::contiguous(var(arg), 0, bytes(results[0])))),
            _ => (func.dfg.inst_values(inst)).for_each(|value| _ = effects.read(whole(value))),
        }
        results.iter().for_each(|&v| _ = effects.write(whole(v)));
        if insts::opcode(func, inst).is_terminator() {
            self.ending.iter().for_each(|&var| effects.lifetime(var));
        }
    }
}

/// Each block of `func`, with its def-use chains as `local-dataflow` sees them on a CPU.
///
/// A value's variable has its number. Those of memory come after the last value, and their offsets
/// count from 2^31.
pub fn listing(func: &Function, host: &dyn Host) -> String {
    let mut func = func.clone();
    func.dfg.resolve_all_aliases();
    super::operands::fold_offsets(&mut func);
    let (func, counts) = (&func, insts::use_counts(&func));
    let (mut text, mut chains) = (String::new(), Chains::default());
    for block in func.layout.blocks() {
        let (mut places, values) = (Places::new(func, host), Values::of(func, block, &counts));
        let body = || func.layout.block_insts(block);
        chains.rebuild(Divergence::Uniform, body(), |inst, effects| {
            memory(effects, places.step(func, inst), Question::Contents);
            values.describe(effects, func, inst);
        });
        _ = writeln!(text, "{block}:");
        for (position, inst) in body().enumerate() {
            _ = writeln!(text, "; {position}: {}", func.dfg.display_inst(inst));
        }
        _ = write!(text, "{chains}");
    }
    text
}
