//! Edits around a *stretch*: instructions that follow each other in one block, before its last.

use crate::ir::insts;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, InstBuilder, Opcode, Value};
use rustc_hash::FxHashMap;

/// The values of `stretch` that are used after it. `counts` are the function's [`insts::use_counts`].
pub(crate) fn escaping(
    func: &Function,
    stretch: &[Inst],
    counts: &SecondaryMap<Value, u32>,
) -> Vec<Value> {
    let mut own = FxHashMap::<Value, u32>::default();
    for &arg in stretch.iter().flat_map(|&inst| func.dfg.inst_args(inst)) {
        *own.entry(arg).or_default() += 1;
    }
    let results = stretch.iter().flat_map(|&inst| func.dfg.inst_results(inst));
    let escapes = |value: &Value| counts[*value] > own.get(value).copied().unwrap_or(0);
    results.copied().filter(escapes).collect()
}

/// Starts a block after `stretch`, and makes its `escaping` values the parameters of that, so that
/// their later users stay as they are. Returns the block, and the values that it is given.
pub(crate) fn add_join(
    func: &mut Function,
    stretch: &[Inst],
    escaping: &[Value],
) -> (Block, Vec<Value>) {
    let next = stretch.last().and_then(|&last| func.layout.next_inst(last));
    let (block, join) = split_before(func, next.expect("a stretch holds no terminator"));
    let mut renamed = FxHashMap::default();
    let mut values = Vec::new();
    for &value in escaping {
        // A constant stays one, before both copies.
        if let Some(constant) = insts::defined_by(func, value, Opcode::Iconst) {
            insts::move_before(func, constant, stretch[0]);
            continue;
        }
        let ty = func.dfg.value_type(value);
        let inner = func.dfg.replace_result(value, ty);
        renamed.insert(value, inner);
        values.push(inner);
        func.dfg.attach_block_param(join, value);
    }
    for &inst in stretch {
        (func.dfg).map_inst_values(inst, |value| *renamed.get(&value).unwrap_or(&value));
    }
    let args = Vec::from_iter(values.iter().copied().map(BlockArg::from));
    FuncCursor::new(func)
        .at_bottom(block)
        .ins()
        .jump(join, &args);
    (join, values)
}

/// Starts a new block at `inst`. Returns the old one, which has lost its terminator, and the new one.
pub(crate) fn split_before(func: &mut Function, inst: Inst) -> (Block, Block) {
    let old = (func.layout.inst_block(inst)).expect("the instruction is in the layout");
    let new = func.dfg.make_block();
    func.layout.split_block(new, inst);
    if func.layout.is_cold(old) {
        func.layout.set_cold(new);
    }
    (old, new)
}
