//! Saves the moves with which x86-64 extends a 32-bit index to an address.

use crate::analysis::frequency::BlockFrequency;
use crate::ir::flow::{Edge, Flow, defining_block};
use crate::ir::insts::{self, constant};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Value, ValueDef,
};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;

/// This many CLIF instructions make about a dozen of the machine's.
const TIGHT_LOOP: usize = 24;
/// The most edges that get an extension for one parameter.
const MAX_EDGES: usize = 8;

/// Keeps an index and its 64-bit extension in one register: the index is extended where it is
/// defined, and its other users take the low half of that. Returns how many.
pub(super) fn widen_indexes(func: &mut Function, frequency: &BlockFrequency) -> usize {
    let all = Vec::from_iter(insts::all(func));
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
        // Lowering fuses a load with its one extension only if no effect lies between them.
        if counts[index] < 2 && insts::defined_by(func, index, Opcode::Load).is_none() {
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
        if !extends_for_free(func, index) && 4 * saved[&index] < 3 * weight(func, place) {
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

/// The index that `inst` extends from 32 bits to 64, if it does.
fn extended(func: &Function, inst: Inst) -> Option<Value> {
    match func.dfg.insts[inst] {
        InstructionData::Unary {
            opcode: Opcode::Uextend,
            arg,
        } if func.dfg.value_type(arg) == I32 && func.dfg.ctrl_typevar(inst) == I64 => Some(arg),
        _ => None,
    }
}

/// Whether the instruction that defines `index` clears the upper half anyway.
fn extends_for_free(func: &Function, index: Value) -> bool {
    use Opcode::*;
    insts::definition(func, index).is_some_and(|(opcode, _)| {
        matches!(
            opcode,
            Load | Uload8 | Uload16 | Iadd | Isub | Imul | Band | Bor | Bxor | Ishl | Ushr
        )
    })
}

/// Has a block take an index already extended, where its edges can do that more cheaply. A pointer
/// that a loop advances or chases then needs no move. Returns each old parameter with its new one.
pub(super) fn widen_params(
    func: &mut Function,
    flow: &Flow,
    frequency: &BlockFrequency,
) -> Vec<(Value, Value)> {
    let mut widened = Vec::new();
    for &block in flow.domtree.cfg_rpo().skip(1) {
        let edges = flow.incoming(block);
        if func.dfg.num_block_params(block) == 0 || edges.len() > MAX_EDGES {
            continue;
        }
        for inst in Vec::from_iter(func.layout.block_insts(block)) {
            let Some(index) = extended(func, inst) else {
                continue;
            };
            let ValueDef::Param(home, position) = func.dfg.value_def(index) else {
                continue;
            };
            let cost = |edge: &Edge| {
                let arg = edge.args(func).nth(position)?.as_value()?;
                let is_free = arg == index || is_ready(func, arg);
                Some(u64::from(!is_free) * frequency.weight(edge.source))
            };
            let cost = (home == block).then(|| edges.iter().map(cost).sum::<Option<u64>>());
            if cost
                .flatten()
                .is_none_or(|cost| 2 * cost >= frequency.weight(block))
            {
                continue;
            }
            let wide = func.dfg.replace_block_param(index, I64);
            let mut pos = FuncCursor::new(func).at_first_inst(block);
            pos.ins().with_result(index).ireduce(I32, wide);
            func.replace(inst).bitcast(I64, MemFlagsData::new(), wide);
            widened.push((index, wide));
            for edge in edges {
                let mut args = Vec::from_iter(edge.args(func));
                let arg = args[position].as_value().expect("it has a cost");
                args[position] = if arg == index {
                    wide
                } else {
                    wide_argument(func, arg, edge.inst)
                }
                .into();
                edge.set_args(func, args);
            }
        }
    }
    widened
}

/// Whether [`wide_argument`] makes no instruction of the machine's for `index`.
fn is_ready(func: &Function, index: Value) -> bool {
    let index = uncast(func, index);
    constant::bits(func, index).is_some()
        || extends_for_free(func, index)
        || extension_of(func, index).is_some()
}

fn wide_argument(func: &mut Function, index: Value, branch: Inst) -> Value {
    let index = uncast(func, index);
    if let Some(bits) = constant::bits(func, index) {
        return insts::before(func, branch).ins().iconst(I64, bits);
    }
    let load = func
        .dfg
        .value_def(index)
        .inst()
        .filter(|&def| insts::opcode(func, def).can_load());
    let place = load.and_then(|load| func.layout.next_inst(load));
    extension_of(func, index).unwrap_or_else(|| extend(func, index, place.unwrap_or(branch)))
}

/// The extension of which `index` is the lower half.
fn extension_of(func: &Function, index: Value) -> Option<Value> {
    use Opcode::{Uextend, Uload8, Uload16, Uload32};
    let [wide] = insts::operands(func, index, Opcode::Ireduce)?;
    let (opcode, args) = insts::definition(func, wide)?;
    let is_narrow = matches!(opcode, Uload8 | Uload16 | Uload32)
        || opcode == Uextend && func.dfg.value_type(args[0]).bits() <= 32;
    (is_narrow && func.dfg.value_type(wide) == I64).then_some(wide)
}

/// `index` without the cast that hides it from lowering.
fn uncast(func: &Function, index: Value) -> Value {
    let inner = insts::operands(func, index, Opcode::Bitcast).map(|[inner]| inner);
    inner
        .filter(|&inner| func.dfg.value_type(inner) == I32)
        .unwrap_or(index)
}
