//! Turns each `br_table` into a binary search.

use crate::cfg::hub::{Constants, continuation};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, BlockArg, Function, InstBuilder, InstructionData, Value};

/// A block and its arguments.
type Destination = (Block, Vec<BlockArg>);

/// The first of some consecutive indexes, and their one destination.
type Run = (usize, Destination);

pub(super) fn lower(func: &mut Function, constants: &mut Constants) {
    let layout = &func.layout;
    let endings = layout
        .blocks()
        .filter_map(|b| Some((b, layout.last_inst(b)?)));
    for (block, inst) in endings.collect::<Vec<_>>() {
        let InstructionData::BranchTable { arg, table, .. } = func.dfg.insts[inst] else {
            continue;
        };
        let (table, pool) = (&func.dfg.jump_tables[table], &func.dfg.value_lists);
        let calls = table
            .as_slice()
            .iter()
            .copied()
            .chain([table.default_block()]);
        let destinations = calls.map(|call| (call.block(pool), call.args(pool).collect()));
        let mut runs: Vec<Run> = destinations.enumerate().collect();
        runs.dedup_by(|next, first| next.1 == first.1);

        let srcloc = func.srcloc(inst);
        search(func, constants, block, arg, &runs);
        func.layout.remove_inst(inst);
        if let Some(branch) = func
            .layout
            .last_inst(block)
            .filter(|_| !srcloc.is_default())
        {
            func.set_srcloc(branch, srcloc);
        }
    }
}

/// Ends `block` with a branch to the run that holds `index`. Each call halves the runs.
fn search(
    func: &mut Function,
    constants: &mut Constants,
    block: Block,
    index: Value,
    runs: &[Run],
) {
    if let [(_, (target, args))] = runs {
        let mut pos = FuncCursor::new(func).at_bottom(block);
        pos.ins().jump(*target, args);
        return;
    }
    let (low, high) = runs.split_at(runs.len() / 2);
    let bound = constants.int(func, I32, high[0].0);
    let [high, low] = [high, low].map(|half| match half {
        [(_, only)] => only.clone(),
        _ => {
            let next = continuation(func, block);
            search(func, constants, next, index, half);
            (next, Vec::new())
        }
    });
    let mut pos = FuncCursor::new(func).at_bottom(block);
    let is_low = pos.ins().icmp(IntCC::UnsignedLessThan, index, bound);
    pos.ins().brif(is_low, low.0, &low.1, high.0, &high.1);
}
