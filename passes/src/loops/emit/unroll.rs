//! Unrolls an original loop, and keeps the exits of every copy.

use crate::ir::flow::{Edge, Loop};
use crate::ir::insts;
use cranelift_codegen::ir::{Block, Function, Value};
use rustc_hash::FxHashMap;

/// Chains `copies` copies of the body of `lp`, its own included, and returns the new back edge.
///
/// The loop is in [form](crate::loops::form), and has neither a call nor a jump table.
pub(super) fn unroll(func: &mut Function, lp: &Loop, back_edge: Edge, copies: i64) -> Edge {
    let mut place = back_edge.source;
    let each = (1..copies).map(|_| copy_body(func, lp, back_edge, &mut place));
    let mut last = back_edge;
    for (header, edge) in Vec::from_iter(each) {
        last.edit(func, |call, pool| call.set_block(header, pool));
        last = edge;
    }
    last
}

/// Lays a copy of `lp` out after `place`. Returns its first block, and its edge to the loop's own header.
fn copy_body(func: &mut Function, lp: &Loop, back_edge: Edge, place: &mut Block) -> (Block, Edge) {
    let blocks = Vec::from_iter(lp.blocks().iter().map(|_| func.dfg.make_block()));
    let mut names = FxHashMap::<Value, Value>::default();
    for (&old, &new) in lp.blocks().iter().zip(&blocks) {
        func.layout.insert_block_after(new, *place);
        *place = new;
        if func.layout.is_cold(old) {
            func.layout.set_cold(new);
        }
        for param in func.dfg.block_params(old).to_vec() {
            let ty = func.dfg.value_type(param);
            names.insert(param, func.dfg.append_block_param(new, ty));
        }
        for inst in Vec::from_iter(func.layout.block_insts(old)) {
            let copy = insts::detached_copy(func, inst);
            func.layout.append_inst(copy, new);
            let used = func.dfg.inst_values(inst).map(|value| {
                let value = func.dfg.resolve_aliases(value);
                names.get(&value).copied().unwrap_or(value)
            });
            let used = Vec::from_iter(used);
            func.dfg.overwrite_inst_values(copy, used.into_iter());
            let [from, to] = [inst, copy].map(|own| func.dfg.inst_results(own).iter().copied());
            names.extend(from.zip(to));
        }
        for edge in Edge::leaving(func, new) {
            match lp.position(edge.target(func)) {
                Some(0) => {}
                Some(at) => edge.edit(func, |call, pool| call.set_block(blocks[at], pool)),
                // An exit's moves would else lie in line, where staying must jump over them.
                None => {
                    let moves = edge.split(func).source;
                    func.layout.set_cold(moves);
                }
            }
        }
    }
    let latch = blocks[lp.position(back_edge.source).expect("a block of the loop")];
    let edge = Edge::leaving(func, latch).nth(back_edge.index);
    (blocks[0], edge.expect("a copy of the back edge"))
}
