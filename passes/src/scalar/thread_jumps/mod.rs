//! Sends a jump past a branch that its constant arguments decide.
//!
//! ```text
//!     v1 = iconst.i32 1
//!     jump block1(v1)                     =>     jump block3
//! block1(v2: i32):
//!     br_table v2, block9, [block2, block3]
//! ```
//!
//! Wasm has no `goto`, so Go's compiler spells every jump in this way, and LLVM those that do not
//! nest. The block that is skipped has no effects, and its parameters are put back into SSA form.
//! The cost is linear, plus a budget for the new parameters.

mod plan;
#[cfg(test)]
mod tests;

use crate::budget::Budget;
use crate::ir::flow::{Flow, make_editable};
use crate::ir::ssa::{self, Joins, Variables, params};
use crate::ir::stack::scratch_key;
use crate::pass::{Interest, Pass, PassContext, RemarkKind};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockArg, Function, InstBuilder, Value};
use plan::{Bypass, Refusal};

pub(crate) const PASS: Pass = Pass {
    name: "thread-jumps",
    summary: "sends a jump past a branch that its constant arguments decide",
    interest: Interest::Loops,
    run,
};

/// The steps and branch arguments that restoring SSA form may take, for each instruction.
const STEPS_PER_INST: usize = 64;

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    if !plan::has_candidates(func) {
        return None;
    }
    // The sandbox checker sees by the shape of the control flow that scratch memory is cleared.
    if (func.sized_stack_slots.values()).any(|slot| slot.key == scratch_key()) {
        cx.remark(RemarkKind::Missed, func, None, Refusal::HasScratch);
        return None;
    }
    let flow = Flow::of(func);
    let mut bypasses = Vec::new();
    for (block, verdict) in plan::build(func, &flow, cx.host, cx.budget) {
        match verdict {
            Ok(bypass) => bypasses.push(bypass),
            Err(refusal) => cx.remark(RemarkKind::Missed, func, Some(block), refusal),
        }
    }
    bypasses.first()?;

    let mut output = func.clone();
    make_editable(&mut output, &flow);
    let stubs = Vec::from_iter(bypasses.iter().map(|b| add_stubs(&mut output, b)));
    if restore_ssa(&mut output, &bypasses, &stubs, cx.budget).is_none() {
        cx.remark(RemarkKind::Missed, func, None, Refusal::TooManyJoins);
        return None;
    }
    for bypass in &bypasses {
        let count = bypass.jumps.len();
        let message = format!("{count} of the jumps here now go past its branch");
        cx.remark(RemarkKind::Applied, func, Some(bypass.block), message);
        cx.count("jumps threaded", count);
    }
    Some(output)
}

/// Leads each jump to a new block, which has the parameters of the skipped one and goes where that
/// one would.
fn add_stubs(func: &mut Function, bypass: &Bypass) -> Vec<Block> {
    let skipped = func.dfg.block_params(bypass.block).to_vec();
    let stubs = bypass.jumps.iter().map(|jump| {
        let stub = func.dfg.make_block();
        func.layout.insert_block_after(stub, jump.edge.source);
        if func.layout.is_cold(jump.edge.source) {
            func.layout.set_cold(stub);
        }
        for &param in &skipped {
            let ty = func.dfg.value_type(param);
            func.dfg.append_block_param(stub, ty);
        }
        let args = Vec::from_iter(jump.args.iter().map(|&arg| BlockArg::from(arg)));
        let mut pos = FuncCursor::new(func).at_bottom(stub);
        pos.ins().jump(jump.target, &args);
        jump.edge
            .edit(func, |call, pool| call.set_block(stub, pool));
        stub
    });
    stubs.collect()
}

/// Makes each parameter of a skipped block a variable, which that block and its stubs assign.
fn restore_ssa(
    func: &mut Function,
    bypasses: &[Bypass],
    stubs: &[Vec<Block>],
    budget: &Budget,
) -> Option<()> {
    let flow = Flow::of(func);
    make_editable(func, &flow);
    let budget = budget.linear_share(func, STEPS_PER_INST);
    let mut joins = Joins::new(&flow, &budget);
    let mut variables = Variables::new(func, 0);
    let mut variable_of = SecondaryMap::<Value, Option<_>>::new();
    let mut assigned_in = SecondaryMap::<Block, Vec<_>>::new();
    for (bypass, stubs) in bypasses.iter().zip(stubs) {
        let mut blocks = [&[bypass.block], &stubs[..]].concat();
        blocks.retain(|&block| flow.domtree.is_reachable(block));
        let joins = joins.of(&blocks)?;
        let edges: usize = joins.iter().map(|&join| flow.incoming(join).len()).sum();
        for (index, &param) in func.dfg.block_params(bypass.block).iter().enumerate() {
            budget.spend(edges + blocks.len()).ok()?;
            // The variable's initial value reaches only parameters that nothing reads, and those
            // are pruned.
            let variable = variables.next();
            variables.declare(func.dfg.value_type(param), param, &joins);
            variable_of[param] = Some(variable);
            for &block in &blocks {
                assigned_in[block].push((variable, func.dfg.block_params(block)[index]));
            }
        }
    }
    ssa::rename(func, &flow, variables, |func, block, variables| {
        for &(variable, value) in &assigned_in[block] {
            variables.set(variable, value);
        }
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            let current = |value| variable_of[value].map_or(value, |v| variables.get(v));
            func.dfg.map_inst_values(inst, current);
        }
    });
    params::simplify(func, &flow);
    Some(())
}
