//! Proposes smaller CLIF programs. The verifier sorts out the edits that make no sense.

use super::Proposal;
use crate::panics;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, TrapCode, Type, Value, types};
use cranelift_codegen::settings;
use flyjib::{Facts, Host};
use std::collections::HashSet;

/// Each leaves fewer blocks, edges, parameters, instructions or operands.
#[derive(Clone, Copy)]
enum Edit {
    RemoveFunction,
    /// Removes the instruction, and makes its results zero.
    Remove(Inst),
    /// Replaces the only result with this operand.
    Forward(Inst, Value),
    /// Keeps only the edge at this position.
    Straighten(Inst, usize),
    Trap(Inst),
    /// Appends to a jump's block the one to which it leads.
    Merge(Inst),
    /// Removes the parameter, and uses zero instead.
    RemoveParameter(Block, usize),
}

/// The valid programs that the edit `first`, or a later one, makes of `text`.
pub fn proposals(text: &str, first: usize) -> impl Iterator<Item = Proposal> {
    let functions = cranelift_reader::parse_functions(text).unwrap_or_default();
    let facts = Facts::parse(text).unwrap_or_default();
    let each = functions.iter().enumerate();
    let edits: Vec<_> = each
        .flat_map(|(index, func)| edits(func, &facts).into_iter().map(move |e| (index, e)))
        .collect();
    // Facts about the host are comments, which parsing drops.
    let comments: String = text
        .split_inclusive('\n')
        .filter(|line| line.starts_with(';'))
        .collect();
    edits
        .into_iter()
        .enumerate()
        .skip(first)
        .filter_map(move |(site, (index, edit))| {
            let mut functions = functions.clone();
            let mut lost_parameter = None;
            if let Edit::RemoveParameter(block, position) = edit
                && functions[index].layout.entry_block() == Some(block)
            {
                lost_parameter = (index == 0).then_some(position);
            }
            match edit {
                Edit::RemoveFunction if functions.len() == 1 => return None,
                Edit::RemoveFunction => drop(functions.remove(index)),
                _ => panics::catch(|| apply(&mut functions[index], edit)).ok()??,
            }
            Some(Proposal {
                site,
                program: functions
                    .iter()
                    .fold(comments.clone(), |text, func| text + &print(func)),
                lost_parameter,
            })
        })
}

/// Branches come first, since they take whole blocks with them, and users before what they use.
fn edits(func: &Function, facts: &Facts) -> Vec<Edit> {
    let (dfg, layout) = (&func.dfg, &func.layout);
    let mut edits = vec![Edit::RemoveFunction];
    // An edit could make false what the host says of its pointers, and so justify any difference.
    let mut args = 0..func.signature.params.len();
    if facts
        .definition(func)
        .is_some_and(|facts| args.any(|arg| facts.pointer(arg).is_some()))
    {
        return edits;
    }
    for inst in layout.blocks().filter_map(|block| layout.last_inst(block)) {
        match destinations(func, inst).len() {
            0 => {}
            1 => edits.extend([Edit::Trap(inst), Edit::Merge(inst)]),
            edges => edits.extend((0..edges).map(|edge| Edit::Straighten(inst, edge))),
        }
    }
    for block in Vec::from_iter(layout.blocks()).into_iter().rev() {
        for inst in layout.block_insts(block).rev().skip(1) {
            edits.push(Edit::Remove(inst));
            if let [result] = *dfg.inst_results(inst) {
                let fits = |&&arg: &&Value| dfg.value_type(arg) == dfg.value_type(result);
                let operands = dfg.inst_args(inst).iter().filter(fits);
                edits.extend(operands.map(|&arg| Edit::Forward(inst, arg)));
            }
        }
        let positions = (0..dfg.num_block_params(block)).rev();
        edits.extend(positions.map(|position| Edit::RemoveParameter(block, position)));
    }
    edits
}

fn destinations(func: &Function, inst: Inst) -> Vec<cranelift_codegen::ir::BlockCall> {
    let dfg = &func.dfg;
    dfg.insts[inst]
        .branch_destination(&dfg.jump_tables, &dfg.exception_tables)
        .to_vec()
}

fn instructions(func: &Function) -> Vec<Inst> {
    let blocks = func.layout.blocks();
    blocks
        .flat_map(|block| func.layout.block_insts(block))
        .collect()
}

fn is_used(func: &Function, value: Value) -> bool {
    let mut operands = instructions(func)
        .into_iter()
        .flat_map(|inst| func.dfg.inst_values(inst));
    operands.any(|operand| func.dfg.resolve_aliases(operand) == value)
}

fn apply(func: &mut Function, edit: Edit) -> Option<()> {
    match edit {
        Edit::RemoveFunction => return None,
        Edit::Remove(inst) => {
            let results = func.dfg.inst_results(inst).to_vec();
            func.dfg.clear_results(inst);
            for result in results {
                // A constant in place of a constant is no progress.
                if func.dfg.inst_args(inst).is_empty() && is_used(func, result) {
                    return None;
                }
                replace_with_zero(func, result, inst)?;
            }
            func.layout.remove_inst(inst);
        }
        Edit::Forward(inst, operand) => {
            let result = func.dfg.first_result(inst);
            func.dfg.clear_results(inst);
            func.dfg.change_to_alias(result, operand);
            func.layout.remove_inst(inst);
        }
        Edit::Straighten(inst, edge) => {
            let (call, pool) = (destinations(func, inst)[edge], &func.dfg.value_lists);
            let (block, args) = (call.block(pool), Vec::from_iter(call.args(pool)));
            func.replace(inst).jump(block, &args);
        }
        Edit::Trap(inst) => _ = func.replace(inst).trap(TrapCode::unwrap_user(1)),
        Edit::Merge(inst) => merge(func, inst)?,
        Edit::RemoveParameter(block, position) => remove_parameter(func, block, position)?,
    }
    remove_dead_blocks(func);
    func.dfg.resolve_all_aliases();
    // The text has none of the tables that the edit left unused.
    *func = cranelift_reader::parse_functions(&print(func))
        .ok()?
        .pop()?;
    cranelift_codegen::verify_function(func, &settings::Flags::new(settings::builder())).ok()
}

/// `value` must no longer be defined. A constant that takes its place goes before `inst`.
fn replace_with_zero(func: &mut Function, value: Value, inst: Inst) -> Option<()> {
    if is_used(func, value) {
        let ty = func.dfg.value_type(value);
        let zero = zero(&mut FuncCursor::new(func).at_inst(inst), ty)?;
        func.dfg.change_to_alias(value, zero);
    }
    Some(())
}

fn zero(pos: &mut FuncCursor, ty: Type) -> Option<Value> {
    Some(match ty {
        types::F32 => pos.ins().f32const(Ieee32::with_bits(0)),
        types::F64 => pos.ins().f64const(Ieee64::with_bits(0)),
        _ if ty.is_vector() => {
            let bytes = pos
                .func
                .dfg
                .constants
                .insert(vec![0; ty.bytes() as usize].into());
            pos.ins().vconst(ty, bytes)
        }
        _ if ty.is_int() && ty.bits() <= 64 => pos.ins().iconst(ty, 0),
        _ => return None,
    })
}

fn merge(func: &mut Function, jump: Inst) -> Option<()> {
    let (call, pool) = (destinations(func, jump)[0], &func.dfg.value_lists);
    let (block, next) = (func.layout.inst_block(jump)?, call.block(pool));
    let args = call
        .args(pool)
        .map(|arg| arg.as_value())
        .collect::<Option<Vec<_>>>()?;
    if next == block
        || ControlFlowGraph::with_function(func)
            .pred_iter(next)
            .count()
            != 1
    {
        return None;
    }
    let parameters = func.dfg.block_params(next).to_vec();
    func.dfg.detach_block_params(next);
    for (parameter, arg) in parameters.into_iter().zip(args) {
        func.dfg.change_to_alias(parameter, arg);
    }
    func.layout.remove_inst(jump);
    while let Some(inst) = func.layout.first_inst(next) {
        func.layout.remove_inst(inst);
        func.layout.append_inst(inst, block);
    }
    func.layout.remove_block(next);
    Some(())
}

fn remove_parameter(func: &mut Function, block: Block, position: usize) -> Option<()> {
    let parameter = func.dfg.block_params(block)[position];
    func.dfg.remove_block_param(parameter);
    replace_with_zero(func, parameter, func.layout.first_inst(block)?)?;
    if func.layout.entry_block() == Some(block) {
        func.signature.params.remove(position);
    }
    for inst in instructions(func) {
        let dfg = &mut func.stencil.dfg;
        let calls =
            dfg.insts[inst].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
        for call in calls {
            if call.block(&dfg.value_lists) == block {
                call.remove(position, &mut dfg.value_lists);
            }
        }
    }
    Some(())
}

fn remove_dead_blocks(func: &mut Function) {
    let tree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
    for block in Vec::from_iter(
        func.layout
            .blocks()
            .filter(|&block| !tree.is_reachable(block)),
    ) {
        while let Some(inst) = func.layout.first_inst(block) {
            func.layout.remove_inst(inst);
        }
        func.layout.remove_block(block);
    }
}

/// The function's text, without comments and without declarations that nothing names.
fn print(func: &Function) -> String {
    let text = func.to_string();
    let code = text
        .lines()
        .map(|line| line.split("  ;").next().unwrap_or(line));
    let mut named = HashSet::new();
    let mut kept = Vec::new();
    for line in code.rev() {
        let mut words = line
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty());
        let declared = words.clone().next().filter(|word| {
            let prefix = word.trim_end_matches(|c: char| c.is_ascii_digit());
            matches!(prefix, "ss" | "sig" | "fn" | "const" | "gv") && line.contains(" = ")
        });
        if declared.is_none_or(|name| named.contains(name)) {
            named.extend(&mut words);
            kept.extend(["\n", line]);
        }
    }
    kept.into_iter().rev().collect()
}
