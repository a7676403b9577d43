//! Makes the slow copies, the branches to them, and the shared guards.

use super::access::{Access, Accesses};
use super::plan::{Plan, Range, Region};
use crate::ir::flow::stretch::{add_join, escaping, split_before};
use crate::ir::insts;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, InstructionData, Opcode, TrapCode, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// Where a failed check enters its slow copy, and with what.
type Entries = FxHashMap<Inst, (Block, Vec<BlockArg>)>;

pub(super) fn apply(func: &mut Function, accesses: &Accesses, plan: &Plan) {
    let branching = plan.guards.iter().filter(|guard| guard.branches);
    let checks = FxHashSet::from_iter(branching.map(|guard| guard.users[0]));
    let counts = insts::use_counts(func);
    // The escaping values are found before any slow copy adds uses.
    let escaping = Vec::from_iter(
        plan.regions
            .iter()
            .map(|r| escaping(func, &r.insts, &counts)),
    );
    let mut entries = Entries::default();
    // A split moves the rest of its block, so the last one comes first, here and below.
    for (region, escaping) in plan.regions.iter().zip(escaping).rev() {
        let join = region
            .rejoins
            .then(|| add_join(func, &region.insts, &escaping));
        add_slow_copy(func, accesses, region, join, &checks, &mut entries);
    }

    let mut branches = Vec::new();
    for guard in &plan.guards {
        let first = guard.users[0];
        let access = &accesses[&first];
        let index = func.dfg.inst_args(access.extension)[0];
        let mut pos = insts::before(func, first);
        let (outside, pointer) = check(&mut pos, access, index, guard.range);
        let guarded = guarded(&mut pos, outside, pointer);
        if let Some(entry) = entries.remove(&first) {
            branches.push((func.dfg.value_def(guarded).unwrap_inst(), outside, entry));
        }
        for &user in &guard.users {
            let Access { shift, offset, .. } = accesses[&user];
            let offset = shift.wrapping_sub(guard.range.shift) + offset;
            set_address(func, user, guarded, offset);
        }
    }
    for (place, outside, (slow, args)) in branches.into_iter().rev() {
        let (block, fast) = split_before(func, place);
        let mut pos = FuncCursor::new(func).at_bottom(block);
        pos.ins().brif(outside, slow, &args, fast, &[]);
    }
}

/// Copies `region` into a chain of cold blocks, one for each of its `checks`.
fn add_slow_copy(
    func: &mut Function,
    accesses: &Accesses,
    region: &Region,
    join: Option<(Block, Vec<Value>)>,
    checks: &FxHashSet<Inst>,
    entries: &mut Entries,
) {
    let results = region.insts.iter().flat_map(|&i| func.dfg.inst_results(i));
    let own = FxHashSet::from_iter(results.copied());
    let index_of = |func: &Function, access: &Access| func.dfg.inst_args(access.extension)[0];

    // Backwards, to find what is needed and what is live at each check.
    let mut live = BTreeSet::from_iter(join.iter().flat_map(|(_, values)| values).copied());
    let mut needed = Vec::new();
    for &inst in region.insts.iter().rev() {
        let results = func.dfg.inst_results(inst).iter();
        let is_used = results.filter(|result| live.remove(result)).count() > 0;
        let access = accesses.get(&inst);
        if !(is_used || access.is_some() || insts::opcode(func, inst).can_trap()) {
            continue;
        }
        let args = func.dfg.inst_args(inst);
        // An access's address is its last operand, and is made anew.
        let data = &args[..args.len() - usize::from(access.is_some())];
        let operands = data
            .iter()
            .copied()
            .chain(access.map(|a| index_of(func, a)));
        live.extend(operands.filter(|value| own.contains(value)));
        let entering = checks
            .contains(&inst)
            .then(|| Vec::from_iter(live.iter().copied()));
        needed.push((inst, entering));
    }

    let mut copies = FxHashMap::<Value, Value>::default();
    let copy_of = |copies: &FxHashMap<_, _>, value| *copies.get(&value).unwrap_or(&value);
    let mut pos = FuncCursor::new(func);
    for (inst, entering) in needed.into_iter().rev() {
        pos.set_srcloc(pos.func.srcloc(inst));
        if let Some(values) = entering {
            let block = pos.func.dfg.make_block();
            if pos.current_block().is_some() {
                let args = as_args(values.iter().map(|&value| copy_of(&copies, value)));
                pos.ins().jump(block, &args);
            }
            pos.func.layout.append_block(block);
            pos.func.layout.set_cold(block);
            pos.goto_bottom(block);
            for &value in &values {
                let ty = pos.func.dfg.value_type(value);
                copies.insert(value, pos.func.dfg.append_block_param(block, ty));
            }
            entries.insert(inst, (block, as_args(values.into_iter())));
        }
        let copy = pos.func.dfg.clone_inst(inst);
        (pos.func.dfg).map_inst_values(copy, |value| copy_of(&copies, value));
        if let Some(access) = accesses.get(&inst) {
            let index = copy_of(&copies, index_of(pos.func, access));
            let address = own_address(&mut pos, access, index);
            set_address(pos.func, copy, address, 0);
        }
        pos.insert_inst(copy);
        let srcloc = pos.srcloc();
        if !srcloc.is_default() {
            pos.func.set_srcloc(copy, srcloc);
        }
        let [old, new] = [inst, copy].map(|inst| pos.func.dfg.inst_results(inst).iter().copied());
        copies.extend(old.zip(new));
    }
    match join {
        Some((join, values)) => {
            let args = as_args(values.into_iter().map(|value| copy_of(&copies, value)));
            pos.ins().jump(join, &args)
        }
        None => pos.ins().trap(TrapCode::HEAP_OUT_OF_BOUNDS),
    };
}

/// Whether `range` is out of bounds, and its address. `index` is that of `access`.
fn check(pos: &mut FuncCursor, access: &Access, index: Value, range: Range) -> (Value, Value) {
    let start = match range.shift.wrapping_sub(access.shift) {
        0 => index,
        distance => {
            let distance = pos.ins().iconst(I32, i64::from(distance));
            pos.ins().iadd(index, distance)
        }
    };
    let start = pos.ins().uextend(I64, start);
    let reach = pos.ins().iconst(I64, i64::from(range.reach));
    let end = pos.ins().iadd(start, reach);
    let (length, base) = (read_again(pos, access.length), read_again(pos, access.base));
    let outside = pos.ins().icmp(IntCC::UnsignedGreaterThan, end, length);
    (outside, pos.ins().iadd(base, start))
}

fn guarded(pos: &mut FuncCursor, outside: Value, pointer: Value) -> Value {
    let null = pos.ins().iconst(I64, 0);
    pos.ins().select_spectre_guard(outside, null, pointer)
}

/// The guarded address of `access` alone. The offset goes under the guard, so that a fault is at
/// null itself.
fn own_address(pos: &mut FuncCursor, access: &Access, index: Value) -> Value {
    let (shift, reach) = (access.shift, access.end);
    let (outside, pointer) = check(pos, access, index, Range { shift, reach });
    let offset = pos.ins().iconst(I64, i64::from(access.offset));
    let pointer = pos.ins().iadd(pointer, offset);
    guarded(pos, outside, pointer)
}

/// Repeats a constant, or the one or two loads of a field.
fn read_again(pos: &mut FuncCursor, original: Inst) -> Value {
    let copy = pos.func.dfg.clone_inst(original);
    if let &[pointer] = pos.func.dfg.inst_args(copy)
        && let Some(load) = insts::defined_by(pos.func, pointer, Opcode::Load)
    {
        pos.func.dfg.inst_args_mut(copy)[0] = read_again(pos, load);
    }
    pos.insert_inst(copy);
    pos.func.dfg.first_result(copy)
}

fn set_address(func: &mut Function, access: Inst, address: Value, to: u32) {
    match &mut func.dfg.insts[access] {
        InstructionData::Load { arg, offset, .. }
        | InstructionData::Store {
            args: [_, arg],
            offset,
            ..
        } => (*arg, *offset) = (address, to.cast_signed().into()),
        _ => unreachable!("an access is a plain load or store"),
    }
}

/// The block of `inst`, which is left with no terminator, and a new one that starts with `inst`.
fn as_args(values: impl Iterator<Item = Value>) -> Vec<BlockArg> {
    values.map(BlockArg::from).collect()
}
