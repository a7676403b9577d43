//! Gives operands the shapes that lowering folds, so that fewer values need a register.

use super::branches::is_comparison;
use crate::analysis::frequency::BlockFrequency;
use crate::analysis::machine::Machine;
use crate::ir::flow::{Flow, defining_block};
use crate::ir::insts::{self, constant};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode, Value};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;

/// Moves the constant term of each address into its access. Lowering finds it there by itself,
/// except in a load that it fuses.
pub(super) fn fold_offsets(func: &mut Function) {
    for inst in Vec::from_iter(insts::all(func)) {
        let Some(position) = insts::address_position(func, inst) else {
            continue;
        };
        let Some((rest, term)) = insts::as_sum(func, func.dfg.inst_args(inst)[position]) else {
            continue;
        };
        if let InstructionData::Load { offset, .. } | InstructionData::Store { offset, .. } =
            &mut func.dfg.insts[inst]
            && let Some(sum) = offset.try_add_i64(term)
        {
            *offset = sum;
            func.dfg.inst_args_mut(inst)[position] = rest;
        }
    }
}

/// Adds the negative of a constant where it was subtracted. On x86-64 that is a `lea`, which needs
/// no copy of its operand.
pub(super) fn prefer_sums(func: &mut Function) {
    for inst in Vec::from_iter(insts::all(func)) {
        if insts::opcode(func, inst) == Opcode::Isub
            && let result = func.dfg.first_result(inst)
            && let Some((rest, term)) = insts::as_sum(func, result)
            && i32::try_from(term).is_ok()
        {
            let ty = func.dfg.value_type(result);
            let term = insts::iconst(&mut insts::before(func, inst), ty, term);
            func.replace(inst).iadd(rest, term);
        }
    }
}

/// Puts first the operand that dies in a commutative operation. x86-64 overwrites that one, and
/// copies it before if it is still wanted. Returns how many were swapped.
pub(super) fn commute(
    func: &mut Function,
    frequency: &BlockFrequency,
    mut uses_left: SecondaryMap<Value, u32>,
) -> usize {
    use Opcode::{Band, Bor, Bxor, Imul};
    let mut swaps = Vec::new();
    for block in func.layout.blocks() {
        let around = frequency.forest.innermost(block);
        for inst in func.layout.block_insts(block) {
            insts::visit_operands(func, inst, |value| {
                uses_left[value] = uses_left[value].saturating_sub(1)
            });
            let dies = |value| {
                uses_left[value] == 0
                    && defining_block(func, value)
                        .is_some_and(|home| frequency.forest.innermost(home) == around)
            };
            if let InstructionData::Binary {
                opcode: Band | Bor | Bxor | Imul,
                args: [first, second],
            } = func.dfg.insts[inst]
                && dies(second)
                && !dies(first)
                && constant::bits(func, second).is_none()
            {
                swaps.push(inst);
            }
        }
    }
    (swaps.iter()).for_each(|&inst| func.dfg.inst_args_mut(inst).swap(0, 1));
    swaps.len()
}

/// Repeats, after each call and in each block, what lowering folds into its user or makes in one
/// step: addresses, comparisons and scalar constants.
///
/// The values that are then live in CLIF are those that regalloc2 will see.
pub(super) fn localize(
    func: &mut Function,
    flow: &Flow,
    frequency: &BlockFrequency,
    machine: Machine,
) {
    let mut local = Local {
        machine,
        frequency,
        stretch: 0,
        copies: SecondaryMap::new(),
    };
    local.copies.resize(func.dfg.num_values());
    for &block in flow.domtree.cfg_rpo() {
        local.stretch += 1;
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            local.operands(func, inst);
            local.stretch += u32::from(insts::opcode(func, inst).is_call());
            if let &[result] = func.dfg.inst_results(inst) {
                local.copies[result] = (local.stretch, result.into());
            }
        }
    }
}

struct Local<'a> {
    machine: Machine,
    frequency: &'a BlockFrequency,
    /// The number of the current stretch of code. Each block and each call starts a new one.
    stretch: u32,
    /// Each value's latest copy, and the stretch of that.
    copies: SecondaryMap<Value, (u32, PackedOption<Value>)>,
}

impl Local<'_> {
    fn operands(&mut self, func: &mut Function, inst: Inst) {
        use Opcode::{Brif, Select, SelectSpectreGuard, Trapnz, Trapz};
        let folded = match insts::opcode(func, inst) {
            Brif | Select | SelectSpectreGuard | Trapnz | Trapz => {
                is_comparison(func, func.dfg.inst_args(inst)[0]).then_some(0)
            }
            _ => insts::address_position(func, inst).filter(|&position| {
                let address = func.dfg.inst_args(inst)[position];
                let by = |op| insts::defined_by(func, address, op).is_some();
                let has_offset = func.dfg.insts[inst].load_store_offset() != Some(0);
                by(Opcode::StackAddr)
                    || (by(Opcode::Iadd) && (self.machine.is_x86() || !has_offset))
            }),
        };
        if let Some(position) = folded {
            let copy = self.copy(func, func.dfg.inst_args(inst)[position], inst);
            func.dfg.inst_args_mut(inst)[position] = copy;
        }
        self.leaves(func, inst, false);
    }

    fn leaves(&mut self, func: &mut Function, inst: Inst, is_address: bool) {
        if insts::opcode(func, inst).is_branch() {
            let mut values = SmallVec::<[Value; 8]>::from_iter(func.dfg.inst_values(inst));
            for value in &mut values {
                *value = self.leaf(func, *value, inst, is_address);
            }
            return func.dfg.overwrite_inst_values(inst, values.into_iter());
        }
        for position in 0..func.dfg.inst_args(inst).len() {
            let value = func.dfg.inst_args(inst)[position];
            let local = self.leaf(func, value, inst, is_address);
            if local != value {
                func.dfg.inst_args_mut(inst)[position] = local;
            }
        }
    }

    fn leaf(&mut self, func: &mut Function, value: Value, user: Inst, is_address: bool) -> Value {
        use Opcode::{F32const, F64const, Iconst, Uextend};
        let def = func.dfg.value_def(value).inst();
        match def.map(|def| insts::opcode(func, def)) {
            Some(F32const | F64const) if self.is_hoisted(func, value, user) => value,
            Some(Iconst | F32const | F64const) => self.copy(func, value, user),
            Some(Uextend) if is_address && !self.machine.is_x86() => self.copy(func, value, user),
            _ => value,
        }
    }

    /// Whether `value` is made before a quiet loop around `user`. A float constant that is not folded
    /// takes two instructions, and such a loop has a register for it.
    fn is_hoisted(&self, func: &Function, value: Value, user: Inst) -> bool {
        let forest = &self.frequency.forest;
        let around = (func.layout.inst_block(user)).and_then(|block| forest.innermost(block));
        (around.zip(defining_block(func, value)))
            .is_some_and(|(lp, home)| self.frequency.is_quiet(lp) && !forest.contains(lp, home))
    }

    /// `value` as it is defined in this stretch, before `place`.
    fn copy(&mut self, func: &mut Function, value: Value, place: Inst) -> Value {
        if let (stretch, copy) = self.copies[value]
            && stretch == self.stretch
        {
            return copy.unwrap();
        }
        let inst = insts::repeat(func, func.dfg.value_def(value).unwrap_inst(), place);
        self.leaves(func, inst, insts::opcode(func, inst) == Opcode::Iadd);
        let copy = func.dfg.first_result(inst);
        self.copies[value] = (self.stretch, copy.into());
        self.copies[copy] = self.copies[value];
        copy
    }
}
