//! Gives operands the shapes that lowering folds, so that fewer values need a register.

use super::branches::is_comparison;
use crate::analysis::frequency::BlockFrequency;
use crate::analysis::machine::Machine;
use crate::ir::flow::{Flow, defining_block};
use crate::ir::insts;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, Opcode, Value, ValueDef,
};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// This many CLIF instructions make about a dozen of the machine's.
const TIGHT_LOOP: usize = 24;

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

/// Keeps an index and its 64-bit extension in one register: the index is extended where it is
/// defined, and its other users take the low half of that. Returns how many.
pub(super) fn widen_indexes(func: &mut Function, frequency: &BlockFrequency) -> usize {
    let all = Vec::from_iter(insts::all(func));
    let extended = |func: &Function, inst| match func.dfg.insts[inst] {
        InstructionData::Unary {
            opcode: Opcode::Uextend,
            arg,
        } if func.dfg.value_type(arg) == I32 && func.dfg.ctrl_typevar(inst) == I64 => Some(arg),
        _ => None,
    };
    let counts = insts::use_counts(func);
    // For an index and for each old extension of it, what takes its place.
    let mut replacement = SecondaryMap::<Value, PackedOption<Value>>::new();
    let mut wide = FxHashMap::default();
    let weight = |func: &Function, inst| {
        func.layout
            .inst_block(inst)
            .map_or(0, |b| frequency.weight(b))
    };
    let mut saved = FxHashMap::<Value, u64>::default();
    let extensions = (all.iter()).filter_map(|&inst| Some((inst, extended(func, inst)?)));
    let extensions = Vec::from_iter(extensions);
    for &(inst, index) in &extensions {
        *saved.entry(index).or_default() += weight(func, inst);
    }
    for (inst, index) in extensions {
        let def = func.dfg.value_def(index);
        if counts[index] < 2 {
            continue;
        }
        let place = match def {
            ValueDef::Result(def, _) if insts::is_constant(func, def) => None,
            ValueDef::Result(def, _) => func.layout.next_inst(def),
            ValueDef::Param(block, _) if is_tight_loop(func, block) => None,
            ValueDef::Param(block, _) => func.layout.first_inst(block),
            ValueDef::Union(..) => None,
        };
        let Some(place) = place else {
            continue;
        };
        // These clear the upper half anyway.
        let is_free = def.inst().is_some_and(|def| {
            use Opcode::*;
            matches!(
                insts::opcode(func, def),
                Load | Uload8 | Uload16 | Iadd | Isub | Imul | Band | Bor | Bxor | Ishl | Ushr
            )
        });
        if !is_free && 4 * saved[&index] < 3 * weight(func, place) {
            continue;
        }
        let extension = *wide.entry(index).or_insert_with(|| {
            let extension = extend(func, index, place);
            replacement[index] = insts::before(func, place)
                .ins()
                .ireduce(I32, extension)
                .into();
            extension
        });
        replacement[func.dfg.first_result(inst)] = extension.into();
    }
    for inst in all {
        // That `lea` is slower than an addition, but a brief loop gains more by the register.
        let around =
            (func.layout.inst_block(inst)).and_then(|block| frequency.forest.innermost(block));
        if !(around.is_some_and(|lp| frequency.is_brief(lp)) && is_one_lea(func, inst)) {
            (func.dfg).map_inst_values(inst, |value| replacement[value].expand().unwrap_or(value));
        }
    }
    wide.len()
}

/// Whether `block` is a loop that could run in under two cycles, unless an extension in place
/// lengthens the recurrence of its counter.
fn is_tight_loop(func: &Function, block: Block) -> bool {
    func.layout.block_insts(block).nth(TIGHT_LOOP).is_none()
        && func.block_successors(block).any(|next| next == block)
}

/// Whether `inst` adds a constant to `base + i`, for a parameter `i` of its block and an older `base`.
/// Lowering makes one `lea` of those two, which frees the register of their sum.
fn is_one_lea(func: &Function, inst: Inst) -> bool {
    let is_sum = insts::opcode(func, inst) == Opcode::Iadd && func.dfg.ctrl_typevar(inst) == I32;
    let inner = is_sum.then(|| insts::as_sum(func, func.dfg.first_result(inst)));
    let terms = inner
        .flatten()
        .and_then(|(sum, _)| insts::operands(func, sum, Opcode::Iadd));
    let is_local = |term| defining_block(func, term) == func.layout.inst_block(inst);
    let is_counter = |term| is_local(term) && func.dfg.value_def(term).inst().is_none();
    terms.is_some_and(|[a, b]| is_counter(a) && !is_local(b) || is_counter(b) && !is_local(a))
}

/// The extension of `index`, which is defined just before `place`. A load extends for free.
fn extend(func: &mut Function, index: Value, place: Inst) -> Value {
    if let Some(load) = func.dfg.value_def(index).inst()
        && let InstructionData::Load { opcode, .. } = &mut func.stencil.dfg.insts[load]
        && matches!(opcode, Opcode::Load | Opcode::Uload8 | Opcode::Uload16)
    {
        if *opcode == Opcode::Load {
            *opcode = Opcode::Uload32;
        }
        let extension = func.dfg.replace_result(index, I64);
        let mut pos = FuncCursor::new(func).at_inst(place);
        pos.ins().with_result(index).ireduce(I32, extension);
        return extension;
    }
    insts::before(func, place).ins().uextend(I64, index)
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
