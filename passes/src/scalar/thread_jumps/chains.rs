//! Merges a join with the blocks that only it jumps to, so that it ends in the branch that it decides.

use super::plan::MAX_INSTS;
use crate::ir::flow::{Edge, Flow, make_editable};
use crate::ir::insts::{self, constant, labels};
use cranelift_codegen::ir::{Block, Function, Opcode};

/// The most blocks that one join takes in.
const MAX_LENGTH: usize = 16;

/// `func` with the chains merged that start at a short join with a constant argument, if it has any.
pub(super) fn merge(func: &Function) -> Option<Function> {
    let edges = func
        .layout
        .blocks()
        .flat_map(|block| Edge::leaving(func, block));
    let is_constant = |edge: &Edge| {
        let mut args = edge.args(func).filter_map(|arg| arg.as_value());
        args.any(|arg| constant::bits(func, arg).is_some())
    };
    let joins = edges.filter(is_constant).map(|edge| edge.target(func));
    let mut joins = Vec::from_iter(joins.filter(|&join| jump_of(func, join).is_some()));
    joins.sort_unstable();
    joins.dedup();
    joins.first()?;

    let (flow, mut output, mut count) = (Flow::of(func), func.clone(), 0);
    make_editable(&mut output, &flow);
    for join in joins {
        for _ in 0..MAX_LENGTH {
            let Some(edge) = jump_of(&output, join) else {
                break;
            };
            let next = edge.target(&output);
            let is_colder = func.layout.is_cold(next) && !func.layout.is_cold(join);
            if flow.incoming(next).len() > 1 || is_colder || !is_short(&output, next) {
                break;
            }
            absorb(&mut output, edge);
            count += 1;
        }
    }
    labels::resolve_aliases(&mut output);
    (count > 0).then_some(output)
}

/// The edge of the jump that ends `block`, if that is short.
fn jump_of(func: &Function, block: Block) -> Option<Edge> {
    let edge = Edge::leaving(func, block).next()?;
    (insts::opcode(func, edge.inst) == Opcode::Jump && is_short(func, block)).then_some(edge)
}

fn is_short(func: &Function, block: Block) -> bool {
    let body = func.layout.block_insts(block).rev().skip(1);
    (body.enumerate()).all(|(index, inst)| index + 1 < MAX_INSTS && insts::is_pure(func, inst))
}

/// Moves the target of `jump`, which has no other way in, to the end of its source.
fn absorb(func: &mut Function, jump: Edge) {
    let (next, args) = (jump.target(func), Vec::from_iter(jump.args(func)));
    let params = func.dfg.detach_block_params(next);
    let params = params.as_slice(&func.dfg.value_lists).to_vec();
    for (param, arg) in params.into_iter().zip(args) {
        func.dfg
            .change_to_alias(param, arg.as_value().expect("a jump passes values"));
    }
    func.layout.remove_inst(jump.inst);
    while let Some(inst) = func.layout.first_inst(next) {
        func.layout.remove_inst(inst);
        func.layout.append_inst(inst, jump.source);
    }
    func.layout.remove_block(next);
}
