//! Shortens the live ranges of the values that will not get a register.
//!
//! regalloc2 splits a range at most twice. After that it reloads the value at every use, even in a
//! loop that has registers to spare. So we guess which values it will spill, and give their users
//! something nearer: the value computed again, or a copy that lives only in a loop.

use super::spill_estimate::SpillEstimate;
use crate::analysis::frequency::BlockFrequency;
use crate::analysis::machine::{Machine, class_of};
use crate::ir::flow::{Flow, LoopId, defining_block};
use crate::ir::insts;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, InstBuilder, Opcode, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cmp::Reverse;

/// How many levels of a nest, from the inside, get copies.
const MAX_NEST: usize = 4;
/// How many loops may get their copies from one block. It makes them all, whichever loop is next.
const MAX_SERVED: u32 = 4;
/// How deep an expression may be, and still be computed again.
const MAX_RECOMPUTED: u32 = 3;

/// Computes a cheap value again in each block that uses it, if it would be spilled and its operands
/// are live there anyway, or if only cold blocks use it. Returns how often.
pub(super) fn rematerialize(
    func: &mut Function,
    frequency: &BlockFrequency,
    estimate: &SpillEstimate,
) -> usize {
    let mut wanted = SecondaryMap::<Block, SmallVec<[Value; 2]>>::new();
    for range in &estimate.liveness.ranges {
        let is_spilled = estimate.spilled.contains(range.value);
        let is_cold = |&block: &Block| frequency.weight(block) == 0;
        let is_for_cold = !is_cold(&range.home) && range.users.iter().all(is_cold);
        if !(is_spilled || is_for_cold) {
            continue;
        }
        let possible = |&block: &Block| {
            // A quiet loop is better served by a copy before it.
            let around = frequency
                .forest
                .innermost(block)
                .filter(|_| !is_cold(&block));
            !around.is_some_and(|lp| {
                frequency.is_quiet(lp) && !frequency.forest.contains(lp, range.home)
            }) && is_recomputable(func, estimate, range.value, block, MAX_RECOMPUTED)
        };
        if range.users.iter().all(possible) {
            (range.users.iter()).for_each(|&block| wanted[block].push(range.value));
        }
    }

    let mut count = 0;
    let mut copies = FxHashMap::default();
    for (block, values) in wanted.iter().filter(|(_, values)| !values.is_empty()) {
        copies.clear();
        copies.extend(values.iter().map(|&value| (value, None)));
        count += values.len();
        for inst in Vec::from_iter(func.layout.block_insts(block)) {
            let mut operands = SmallVec::<[Value; 8]>::from_iter(func.dfg.inst_values(inst));
            for value in &mut operands {
                if let Some(copy) = copies.get_mut(value) {
                    *value = *copy.get_or_insert_with(|| {
                        recompute(func, estimate, *value, inst, MAX_RECOMPUTED)
                    });
                }
            }
            func.dfg.overwrite_inst_values(inst, operands.into_iter());
        }
    }
    count
}

fn cheap_definition(func: &Function, value: Value) -> Option<Inst> {
    use Opcode::*;
    let inst = func.dfg.value_def(value).inst()?;
    let is_cheap = match insts::opcode(func, inst) {
        Iconst | F32const | F64const | Vconst | StackAddr | Splat => true,
        Uextend | Sextend | Ireduce | Iadd | Isub | Band | Bor | Bxor | Ishl | Ushr | Icmp => {
            func.dfg.ctrl_typevar(inst).bits() <= 64
        }
        _ => false,
    };
    is_cheap.then_some(inst)
}

fn is_recomputable(
    func: &Function,
    estimate: &SpillEstimate,
    value: Value,
    block: Block,
    depth: u32,
) -> bool {
    let Some(inst) = cheap_definition(func, value).filter(|_| depth > 0) else {
        return false;
    };
    func.dfg.inst_args(inst).iter().all(|&arg| {
        estimate.is_at_hand(arg, block) || is_recomputable(func, estimate, arg, block, depth - 1)
    })
}

fn recompute(
    func: &mut Function,
    estimate: &SpillEstimate,
    value: Value,
    place: Inst,
    depth: u32,
) -> Value {
    let block = (func.layout.inst_block(place)).expect("a user is in the layout");
    let Some(original) = cheap_definition(func, value).filter(|_| depth > 0) else {
        return value;
    };
    let copy = insts::repeat(func, original, place);
    for position in 0..func.dfg.inst_args(copy).len() {
        let arg = func.dfg.inst_args(copy)[position];
        if !estimate.is_at_hand(arg, block) {
            func.dfg.inst_args_mut(copy)[position] =
                recompute(func, estimate, arg, copy, depth - 1);
        }
    }
    func.dfg.first_result(copy)
}

/// Gives each quiet loop its own copy of the spilled values that it uses most. Returns how many.
pub(super) fn copy_into_loops(
    func: &mut Function,
    flow: &Flow,
    frequency: &BlockFrequency,
    estimate: &mut SpillEstimate,
    machine: Machine,
) -> usize {
    let forest = &frequency.forest;
    // The blocks of each quiet loop, with those of the loops in it.
    let mut bodies = SecondaryMap::<LoopId, Vec<Block>>::new();
    for &block in flow.domtree.cfg_rpo().filter(|&&b| frequency.weight(b) > 0) {
        let around = std::iter::successors(forest.innermost(block), |&lp| forest.parent(lp));
        for lp in around
            .take_while(|&lp| frequency.is_quiet(lp))
            .take(MAX_NEST)
        {
            bodies[lp].push(block);
        }
    }

    let entry_of = |lp| {
        let header = forest.header(lp);
        // A block of an earlier loop would make the copies in each of its own iterations.
        let is_outside = |&block: &Block| forest.left_by(block, header).next().is_none();
        flow.domtree.idom(header).filter(is_outside)
    };
    let mut served = SecondaryMap::<Block, u32>::new();
    let quiet = forest
        .outermost_first()
        .filter(|&lp| frequency.is_quiet(lp));
    (quiet.filter_map(entry_of)).for_each(|block| served[block] += 1);

    let mut count = 0;
    for lp in forest.outermost_first() {
        let (header, body) = (forest.header(lp), &bodies[lp]);
        let entry = entry_of(lp).filter(|&block| served[block] <= MAX_SERVED);
        let Some(place) = entry.and_then(|block| func.layout.last_inst(block)) else {
            continue;
        };
        // Explicit bounds checks need more registers for a moment than the estimate sees, and
        // copies would take them from the loop's counters.
        let mut insts = body
            .iter()
            .flat_map(|&block| func.layout.block_insts(block));
        if insts.any(|inst| insts::opcode(func, inst) == Opcode::SelectSpectreGuard) {
            continue;
        }
        let operands = outer_operands(func, frequency, lp, body);
        let is_innermost = body.iter().all(|&b| forest.innermost(b) == Some(lp));
        let mut copies = FxHashMap::default();
        for (class, operands) in operands.into_iter().enumerate() {
            let spare = body.iter().map(|&block| estimate.spare[block][class]).min();
            let mut room = spare.unwrap_or(0);
            let is_spilled = |&value: &Value| estimate.spilled.contains(value);
            // A loop that is short of one value is often short of others than we foresee. If all get
            // copies, regalloc2 takes the registers of what only passes through. A brief loop would
            // not earn back that cost.
            let takes_all = is_innermost
                && !frequency.is_brief(lp)
                && operands.iter().any(is_spilled)
                && operands.len() as i32 <= room + estimate.held[header][class];
            let before = room;
            for value in operands {
                if (takes_all || room > 0 && is_spilled(&value))
                    && let Some(copy) = copy(func, value, place, machine)
                {
                    room -= 1;
                    copies.insert(value, copy);
                }
            }
            (body.iter()).for_each(|&block| estimate.spare[block][class] -= before - room);
        }
        count += copies.len();
        if is_innermost && !frequency.is_brief(lp) {
            count += copy_starts(func, flow, header, estimate, machine);
        }
        for &block in body.iter().filter(|_| !copies.is_empty()) {
            let mut next = func.layout.first_inst(block);
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                (func.dfg).map_inst_values(inst, |value| *copies.get(&value).unwrap_or(&value));
            }
        }
    }
    count
}

/// Copies the integers with which the loop at `header` starts, if they cross a call. Its counters
/// would otherwise share their fate. Returns how many.
fn copy_starts(
    func: &mut Function,
    flow: &Flow,
    header: Block,
    estimate: &SpillEstimate,
    machine: Machine,
) -> usize {
    let mut count = 0;
    let edges = flow.incoming(header).iter();
    for edge in edges.filter(|edge| !flow.dominates(header, edge.source)) {
        let mut args = Vec::from_iter(edge.args(func));
        for arg in &mut args {
            if let BlockArg::Value(value) = arg
                && func.dfg.value_type(*value).is_int()
                && estimate.crosses_calls.contains(*value)
                && let Some(copy) = copy(func, *value, edge.inst, machine)
            {
                *value = copy;
                count += 1;
            }
        }
        edge.set_args(func, args);
    }
    count
}

/// For each class of register, the values from before `lp` that `body` uses, the most used first.
fn outer_operands(
    func: &Function,
    frequency: &BlockFrequency,
    lp: LoopId,
    body: &[Block],
) -> [Vec<Value>; 2] {
    let mut uses = FxHashMap::<Value, u64>::default();
    for &block in body {
        for inst in func.layout.block_insts(block) {
            insts::visit_operands(func, inst, |value| {
                if defining_block(func, value).is_some_and(|b| !frequency.forest.contains(lp, b)) {
                    *uses.entry(value).or_default() += frequency.weight(block);
                }
            });
        }
    }
    let mut ranked = Vec::from_iter(uses);
    ranked.sort_unstable_by_key(|&(value, weight)| (Reverse(weight), value));
    let mut operands = [Vec::new(), Vec::new()];
    for (value, _) in ranked {
        operands[class_of(func.dfg.value_type(value))].push(value);
    }
    operands
}

/// `value` in a register of its own, made before `place`.
///
/// CLIF has no copy, and regalloc2 would merge one made by a block parameter. It does not merge the
/// operand and the result of an instruction that has room for both.
pub(super) fn copy(
    func: &mut Function,
    value: Value,
    place: Inst,
    machine: Machine,
) -> Option<Value> {
    if let Some(def) = func.dfg.value_def(value).inst()
        && insts::is_constant(func, def)
    {
        let again = insts::repeat(func, def, place);
        return Some(func.dfg.first_result(again));
    }
    let ty = func.dfg.value_type(value);
    let mut pos = insts::before(func, place);
    match ty.bits() {
        32 | 64 if ty.is_int() => {
            let hidden = insts::opaque(&mut pos, value);
            let zero = pos.ins().iconst(ty, 0);
            let sum = pos.ins().iadd(hidden, zero);
            Some(insts::opaque(&mut pos, sum))
        }
        _ if ty.is_int() || ty.is_dynamic_vector() || machine.is_legacy_sse => None,
        128 if ty.is_vector() => Some(pos.ins().bor(value, value)),
        32 | 64 if ty.is_float() => Some(pos.ins().bor(value, value)),
        _ => None,
    }
}
